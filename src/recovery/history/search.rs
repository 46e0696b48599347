//! Reads the log once, or twice if the row had another key before.

use std::io::{BufRead, BufReader, Seek};
use std::sync::Arc;

use super::finder::Finder;
use super::key::WantedKey;
use super::moves::EarlierKey;
use crate::base::error::{Error, Result};
use crate::change::filter::Filter;
use crate::change::{GIVE_DEFINITIONS, Policy, TablePlan};
use crate::input::options::ReadOptions;
use crate::pipeline::driver::LogRange;
use crate::pipeline::progress::LogBar;
use crate::recovery::undo::stack::no_room;
use crate::schema::sql::ddl::Cascade;
use crate::schema::sql::{TableName, same_name};
use crate::schema::{Schema, TableDef};

/// Gives each [`Entry`](super::Entry) as a line of JSON.
pub fn search_history(
    mut options: ReadOptions,
    log_range: LogRange,
    table: &str,
    key: &[String],
) -> Result<impl Iterator<Item = Result<String>> + use<>> {
    let name = TableName::from_typed(table).ok_or_else(|| {
        Error::usage(format!("{table}: expected DB.TABLE, with backticks around a name that has a dot"))
    })?;
    let wanted = WantedKey::parse(key)?;
    // The filters choose what a stream gets, and would only hide changes here.
    let masks = options.policy.masks.clone();
    options.policy = Arc::new(Policy {
        filter: Filter::of_tables(&[&name]),
        masks,
        publishes_ddl: true,
        publishes_removals: true,
        ..Policy::default()
    });

    options.leaps_over_filtered = true;
    let (mut finder, schema) = search(&options, &log_range, &wanted, Vec::new())?;
    require_table_and_key(&name, &wanted, &finder, &schema)?;
    let earlier_keys = finder.moves.earlier_keys()?;
    if !earlier_keys.is_empty() {
        (finder, _) = search(&options, &log_range, &wanted, earlier_keys)?;
    }
    warn_of_blind_spots(&name, &finder);
    if let Some(Cascade { parent, .. }) = schema.table(&name).and_then(|definition| definition.cascades.first()) {
        log::warn!("a foreign key cascades from {parent} to {name}, and what it changed may not be in the log");
    }
    let mut file = finder.entries.into_inner().map_err(|error| no_room(error.into_error()))?;
    file.rewind().map_err(no_room)?;
    Ok(BufReader::new(file).lines().map(|line| line.map_err(no_room)))
}

/// Also gives the schema at the end of the range.
fn search<'a>(
    options: &ReadOptions,
    log_range: &LogRange,
    wanted: &'a WantedKey,
    earlier_keys: Vec<EarlierKey>,
) -> Result<(Finder<'a>, Arc<Schema>)> {
    let mut finder = Finder::new(wanted, earlier_keys)?;
    let mut bar = LogBar::new(&log_range.sources, false)?;
    let remainder = log_range.emit_to(options, &mut finder, |item, _| bar.follow(item))?;
    Ok((finder, remainder.map(|remainder| remainder.from.schema).unwrap_or_default()))
}

/// The names in one form that the table has had.
struct Shape<'a> {
    columns: Vec<&'a str>,
    key: Vec<usize>,
    has_names: bool,
}

impl<'a> Shape<'a> {
    fn of_plan(plan: &'a TablePlan) -> Self {
        let columns = plan.layout.columns.iter().map(|column| column.name.as_str()).collect();
        Self { columns, key: plan.layout.primary_key.clone(), has_names: plan.layout.has_names() }
    }

    fn of_definition(definition: &'a TableDef) -> Self {
        let columns = definition.columns.iter().map(|column| column.name.as_str()).collect();
        Self { columns, key: definition.primary_key(), has_names: true }
    }

    /// Why the wanted key is none of this shape.
    fn objection(&self, name: &TableName, wanted: &WantedKey) -> Option<Error> {
        let position = |column: &str| self.columns.iter().position(|known| same_name(known, column));
        let key: Vec<_> = self.key.iter().map(|&column| self.columns[column]).collect();
        if let Some(part) = wanted.parts.iter().find(|part| position(&part.column).is_none()) {
            let error =
                Error::usage(format!("{name} has no column {}; it has {}", part.column, self.columns.join(", ")));
            return Some(if self.has_names { error } else { error.with_remedy(GIVE_DEFINITIONS) });
        }
        let is_key = wanted.parts.len() == key.len()
            && wanted.parts.iter().all(|part| key.iter().any(|column| same_name(column, &part.column)));
        let error = || {
            Error::usage(format!(
                "the primary key of {name} is ({}); give --key for each of its columns, and no other",
                key.join(", ")
            ))
        };
        (!is_key && !key.is_empty()).then(error)
    }
}

fn require_table_and_key(name: &TableName, wanted: &WantedKey, finder: &Finder, schema: &Schema) -> Result<()> {
    let mut shapes: Vec<_> = finder.plans.iter().map(|plan| Shape::of_plan(plan)).collect();
    shapes.extend(schema.table(name).map(|definition| Shape::of_definition(definition)));
    if shapes.is_empty() && !finder.has_statements {
        let distance = |known: &&TableName| {
            strsim::damerau_levenshtein(&known.to_string().to_lowercase(), &name.to_string().to_lowercase())
        };
        let similar = schema.tables().map(|(known, _)| known).filter(|known| distance(known) <= 2).min_by_key(distance);
        let hint = similar.map(|known| format!("; did you mean {known}?")).unwrap_or_default();
        return Err(Error::usage(format!(
            "no table {name} is known, and this part of the log has no change of one{hint}"
        )));
    }
    let objections: Option<Vec<_>> = shapes.iter().map(|shape| shape.objection(name, wanted)).collect();
    objections.and_then(|mut all| all.pop()).map_or(Ok(()), Err)
}

fn warn_of_blind_spots(name: &TableName, finder: &Finder) {
    if finder.unreadable_rows > 0 {
        let count = finder.unreadable_rows;
        log::warn!("{count} changes of {name} have no columns of the key's names, so they could not be searched");
    }
    if finder.vague_statements > 0 {
        let count = finder.vague_statements;
        log::warn!(
            "{count} changes of {name} were logged as statements that name no key, and may have changed the row"
        );
    }
    if finder.entry_count == 0 {
        log::warn!("this part of the log has no change of that row; text in --key must match exactly, in its case too");
    }
}
