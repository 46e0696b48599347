//! Joins a table map with a definition into the way to read and name each column.

use std::sync::Arc;

use super::codec_choice::{KnownCharset, codec_and_width};
use super::fit::{fits, proves_assumed_charset, refuted_charsets, stores};
use super::sql::ddl::DataType;
use super::uncertainty::ColumnUncertainty;
use super::{TableDef, sql_type};
use crate::binlog::charset::Charset;
use crate::binlog::format::Flavour;
use crate::binlog::table_map::{MappedColumn, Storage, TableMap};
use crate::binlog::value::{Codec, SureText, Width};

pub struct ColumnLayout {
    pub name: String,
    /// Such as `varchar`; `None` where the log cannot tell.
    pub sql_type: Option<String>,
    pub is_nullable: bool,
    /// `None` for a row that was printed.
    pub storage: Option<Storage>,
    pub codec: Codec,
    pub generated: bool,
    pub auto_updated: bool,
    pub uncertainty: Option<ColumnUncertainty>,
}

/// Why a table's columns are numbered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TableUncertainty {
    /// No source has the table.
    Unknown,
    /// The known definition does not fit the table map.
    Misfit,
}

pub struct RowLayout {
    /// `None` if no known one fits the rows.
    pub definition: Option<Arc<TableDef>>,
    /// The columns that SELECT can show; they are the first of the row.
    pub columns: Vec<ColumnLayout>,
    /// One for every column of the row, hidden ones too.
    pub widths: Vec<Width>,
    pub primary_key: Vec<usize>,
    /// The column that tells current rows from history.
    pub row_end: Option<usize>,
    pub sequence: bool,
    pub uncertainty: Option<TableUncertainty>,
    /// Only MySQL minds a value for such a column, and its metadata does not show which they are.
    pub may_hide_generated: bool,
    /// With no definition, it is taken for a system-versioned table by its columns' names.
    pub assumes_versioning: bool,
    /// Old temporal columns were taken to have no fraction, so rows must be proved to fit before they are used.
    pub assumes_no_fractions: bool,
}

impl RowLayout {
    /// `assumed` is the charset that the user gives to columns whose own is in doubt.
    pub fn new(map: &TableMap, known: Option<&Arc<TableDef>>, assumed: Option<Charset>, flavour: Flavour) -> Self {
        let fitting = known.filter(|definition| fits(definition, map));
        let is_assumption_proved = fitting.is_some_and(|definition| proves_assumed_charset(definition, map));
        let settled = fitting.map(|definition| match assumed {
            Some(charset) if !is_assumption_proved && definition.is_uncertain() => definition.assuming(charset).into(),
            _ => definition.clone(),
        });
        let definition = settled.as_deref();
        let has_names = definition.is_some() || map.columns.iter().all(|column| column.name.is_some());
        let lacks_definition = definition.is_none() && flavour == Flavour::MariaDb;
        let assumes_versioning = lacks_definition && has_period_names(map);
        let shown = match definition {
            Some(definition) => definition.columns.len(),
            None => shown_by_name(map) - if assumes_versioning { 2 } else { 0 },
        };
        let has_period = assumes_versioning || definition.is_some_and(TableDef::has_implicit_period);
        let period = has_period.then_some(shown..shown + 2);

        let refuted = definition.map(|definition| refuted_charsets(definition, map)).unwrap_or_default();
        let mut columns = Vec::new();
        let mut widths = Vec::new();
        for (position, mapped) in map.columns.iter().enumerate() {
            let defined = definition.and_then(|definition| definition.columns.get(position));
            let in_period = period.as_ref().is_some_and(|period| period.contains(&position));
            let charset = mapped
                .charset
                .or(defined.and_then(|column| column.charset).filter(|charset| !refuted.contains(charset)));
            let data_type = defined.map(|column| &column.data_type);
            let is_assumed = mapped.charset.is_none() && defined.is_some_and(|column| column.assumed_charset);
            let sure_text = match charset {
                None => has_names.then_some(SureText::Ascii),
                Some(_) if !is_assumed => None,
                Some(charset) if charset.is_utf8() && is_assumption_proved => Some(SureText::Utf8),
                Some(charset) if charset.extends_ascii() && charset != Charset::Binary => Some(SureText::Ascii),
                Some(_) => Some(SureText::Empty),
            };
            let digits = if in_period { 6 } else { 0 };
            let (codec, width) = codec_and_width(mapped, defined, KnownCharset { charset, sure_text }, digits, flavour);
            widths.push(width);
            if position < shown {
                let name = mapped.name.as_ref().or(defined.map(|column| &column.name));
                columns.push(ColumnLayout {
                    name: name.cloned().unwrap_or_else(|| format!("@{}", position + 1)),
                    uncertainty: match codec.uncompressed() {
                        Codec::PartlyLabelled(_) => Some(ColumnUncertainty::Label),
                        Codec::UnsureText { .. } => Some(ColumnUncertainty::Charset),
                        _ => uncertainty_of_undefined(mapped).filter(|_| lacks_definition),
                    },
                    sql_type: sql_type::name_of_mapped(mapped.storage, data_type, charset).map(str::to_owned),
                    is_nullable: mapped.is_nullable,
                    storage: Some(mapped.storage),
                    codec,
                    generated: defined.is_some_and(|column| column.generated),
                    auto_updated: defined.is_some_and(|column| column.auto_updated),
                });
            }
        }

        let explicit_end = definition
            .filter(|table| table.versioned)
            .and_then(|table| table.columns.iter().position(|column| column.row_end));
        let row_end = period.map(|period| period.end - 1).or(explicit_end);
        let mut primary_key =
            definition.map_or_else(|| map.primary_key.clone().unwrap_or_default(), TableDef::primary_key);
        primary_key.retain(|&position| position < shown && Some(position) != row_end);
        let is_old = |column: &MappedColumn| {
            matches!(column.storage, Storage::OldTime | Storage::OldDateTime | Storage::OldTimestamp)
        };
        Self {
            uncertainty: match (has_names, known) {
                (true, _) => None,
                (false, Some(_)) => Some(TableUncertainty::Misfit),
                (false, None) => Some(TableUncertainty::Unknown),
            },
            sequence: known.is_some_and(|table| table.sequence) || has_sequence_names(map),
            may_hide_generated: definition.is_none() && flavour == Flavour::MySql,
            assumes_no_fractions: definition.is_none() && flavour == Flavour::MariaDb && map.columns.iter().any(is_old),
            definition: settled,
            columns,
            widths,
            assumes_versioning,
            primary_key,
            row_end,
        }
    }

    pub fn has_names(&self) -> bool {
        self.uncertainty.is_none()
    }
}

fn uncertainty_of_undefined(mapped: &MappedColumn) -> Option<ColumnUncertainty> {
    match mapped.storage {
        Storage::Char { max_bytes: 4 | 16 } if mapped.name.is_some() && mapped.charset == Some(Charset::Binary) => {
            Some(ColumnUncertainty::Type)
        }
        Storage::Timestamp { digits: 6 } => Some(ColumnUncertainty::RowEnd),
        _ => None,
    }
}

/// Whether the columns end as those of a system-versioned table with no period of its own do. Its key, if it has one,
/// then holds the row end.
fn has_period_names(map: &TableMap) -> bool {
    let shown = shown_by_name(map);
    let [_, .., start, end] = &map.columns[..shown] else { return false };
    let is = |column: &MappedColumn, name: &str| {
        column.name.as_deref() == Some(name) && stores(&DataType::Timestamp { digits: 6 }, column.storage)
    };
    is(start, "row_start")
        && is(end, "row_end")
        && map.primary_key.as_ref().is_none_or(|key| key.contains(&(shown - 1)))
}

/// Without a definition, only the hash columns give themselves away, by a name that the server reserves in effect.
fn shown_by_name(map: &TableMap) -> usize {
    let is_hash = |column: &&MappedColumn| {
        column.storage == Storage::Integer { bytes: 8 }
            && column.name.as_ref().is_some_and(|name| name.starts_with("DB_ROW_HASH_"))
    };
    map.columns.len() - map.columns.iter().rev().take_while(is_hash).count()
}

fn has_sequence_names(map: &TableMap) -> bool {
    const NAMES: &str =
        "next_not_cached_value minimum_value maximum_value start_value increment cache_size cycle_option cycle_count";
    map.columns.iter().map(|column| column.name.as_deref()).eq(NAMES.split(' ').map(Some))
}
