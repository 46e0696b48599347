//! One table's definition.

use serde::{Deserialize, Serialize};

use crate::binlog::charset::Charset;
use crate::sql::ddl::{CharsetChoice, ColumnSpec, DataType, Index, IndexKind};
use crate::sql::same_name;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnDef {
    pub name: String,
    #[serde(rename = "type")]
    pub data_type: DataType,
    /// `None` for a type without one, and where it comes from a database whose own is unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charset: Option<Charset>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub auto_increment: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub invisible: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub generated: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub row_end: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableDef {
    /// Without the columns that the server adds for itself.
    pub columns: Vec<ColumnDef>,
    pub indexes: Vec<Index>,
    pub charset: Option<Charset>,
    /// In lower case; `None` for the server's default.
    pub engine: Option<String>,
    pub versioned: bool,
    pub sequence: bool,
}

impl ColumnDef {
    pub(super) fn new(spec: &ColumnSpec, table_charset: Option<Charset>) -> Self {
        let charset = spec.charset.resolve(table_charset, table_charset);
        let data_type = spec.data_type(charset);
        Self {
            name: spec.name.clone(),
            charset: charset.filter(|_| data_type.has_charset()),
            data_type,
            auto_increment: spec.auto_increment,
            invisible: spec.invisible,
            generated: spec.generated,
            row_end: spec.row_end,
        }
    }

    /// The column as `CONVERT TO CHARACTER SET` makes it, which overrules any charset but the binary one.
    pub(super) fn converted(spec: &ColumnSpec, charset: Option<Charset>) -> Self {
        let mut spec = spec.clone();
        if spec.charset != CharsetChoice::Named(Charset::Binary) {
            spec.charset = CharsetChoice::Unstated;
        }
        Self::new(&spec, charset)
    }
}

impl TableDef {
    pub fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|known| same_name(&known.name, column))
    }

    pub fn primary_key(&self) -> Vec<usize> {
        let key = self.indexes.iter().filter(|index| index.kind == IndexKind::Primary).flat_map(|index| &index.parts);
        key.filter_map(|(name, _)| self.position(name)).collect()
    }

    /// Whether a change to this table survives a rollback.
    pub fn ignores_rollback(&self) -> bool {
        const ENGINES: &[&str] =
            &["myisam", "aria", "maria", "memory", "heap", "csv", "archive", "merge", "mrg_myisam"];
        self.engine.as_deref().is_some_and(|engine| ENGINES.contains(&engine))
    }

    pub fn lacks_charsets(&self) -> bool {
        self.columns.iter().any(|column| column.data_type.has_charset() && column.charset.is_none())
    }

    pub fn has_same_names(&self, other: &Self) -> bool {
        self.columns.iter().map(|column| &column.name).eq(other.columns.iter().map(|column| &column.name))
    }

    /// Whether rows end in the period columns `row_start` and `row_end`, which SELECT does not show.
    pub fn has_implicit_period(&self) -> bool {
        self.versioned && !self.columns.iter().any(|column| column.row_end)
    }

    /// How many hidden hash columns the unique keys may have added. A key gets one when it is too long for its engine,
    /// which also depends on the page size, so the table map settles the number.
    pub fn most_hash_columns(&self) -> usize {
        // InnoDB's limit with its smallest pages, and MyISAM's.
        let longest_plain_key = if self.engine.as_deref() == Some("innodb") { 1173 } else { 1000 };
        let part_bytes = |(name, prefix): &(String, Option<u32>)| {
            let Some(column) = self.position(name).map(|at| &self.columns[at]) else { return 0 };
            let characters = match (prefix, &column.data_type) {
                (Some(length), _) | (None, DataType::Char { length } | DataType::VarChar { length }) => *length,
                (None, DataType::Text { .. } | DataType::Json | DataType::Geometry(_)) => u32::MAX,
                _ => 8,
            };
            u64::from(characters) * u64::from(column.charset.map_or(4, Charset::max_char_len))
        };
        let may_hash =
            |index: &&Index| index.using_hash || index.parts.iter().map(part_bytes).sum::<u64>() > longest_plain_key;
        self.indexes.iter().filter(|index| index.kind == IndexKind::Unique).filter(may_hash).count()
    }

    pub(super) fn has_index(&self, name: &str) -> bool {
        self.indexes.iter().any(|index| same_name(&index.name, name))
    }

    /// Adds an index, named as the server names it.
    pub(super) fn add_index(&mut self, mut index: Index) {
        if index.kind == IndexKind::Primary {
            self.indexes.retain(|known| known.kind != IndexKind::Primary);
            index.name = "PRIMARY".into();
        } else if index.name.is_empty() {
            let first = index.parts.first().map_or("functional_index", |(name, _)| name);
            let mut names = (1..).map(|n| if n == 1 { first.to_owned() } else { format!("{first}_{n}") });
            index.name = names.find(|name| !self.has_index(name) && !same_name(name, "PRIMARY")).unwrap_or_default();
        }
        self.indexes.push(index);
    }
}
