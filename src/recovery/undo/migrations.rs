//! The DDL that an undo can reach across, and where it leaves the columns that the range knew.
//!
//! That is an ALTER TABLE that keeps the table's name, its primary key and its rows. Everything else is an obstacle.

use std::sync::Arc;

use super::sql_row::SqlValue;
use crate::change::DdlChange;
use crate::recovery::literal::Comparison;
use crate::schema::sql::ddl::{DataType, DdlKind, DdlObject, DdlVerb};
use crate::schema::sql::{name_key, same_name};
use crate::schema::{ColumnDef, ColumnOrigin, TableChange, TableDef};

const ALTER_TABLE: DdlKind = DdlKind(DdlVerb::Alter, DdlObject::Table);

/// What has become of a table since the range.
pub struct Migrations {
    /// As in the range, and at the end of the log.
    original: Option<Arc<TableDef>>,
    pub present: Option<Arc<TableDef>>,
    /// For each column of the range, its present name. `None` if it was dropped.
    pub names: Vec<Option<String>>,
    /// The columns that have come since, with the value that the rows of that time got, if it is known.
    pub added: Vec<(String, Option<SqlValue>)>,
    /// One of those that has been changed again, so that the log does not tell what an earlier row would have in it.
    pub reworked: Option<String>,
    /// The columns of the range that now take no negative fractions.
    clipped: Vec<bool>,
    /// The last DDL and its position.
    pub last: Option<String>,
    /// DDL that cannot be reached across, and its position.
    pub obstacle: Option<String>,
    /// The first statement that took rows away wholesale, and its position.
    pub removal: Option<String>,
}

impl Migrations {
    pub fn new(columns: Vec<String>, definition: Option<Arc<TableDef>>) -> Self {
        Self {
            original: definition.clone(),
            present: definition,
            clipped: vec![false; columns.len()],
            names: columns.into_iter().map(Some).collect(),
            added: Vec::new(),
            reworked: None,
            last: None,
            obstacle: None,
            removal: None,
        }
    }

    pub fn follow(&mut self, change: &DdlChange, text: &[u8], position: &str) {
        let effect = change.effect;
        let statement = format!("{} at {position}", change.kind);
        match (&effect.change, &effect.after) {
            (TableChange::None, _) => return,
            _ if effect.renamed_to.is_some() => _ = self.obstacle.get_or_insert(statement.clone()),
            (TableChange::Altered(summary), Some(after)) => {
                for name in &mut self.names {
                    *name = name.as_deref().and_then(|name| effect.later_name(name)).map(str::to_owned);
                }
                self.note_reworked(change, text);
                self.added.retain_mut(|(name, _)| effect.later_name(name).map(|later| *name = later.into()).is_some());
                summary.columns.iter().zip(&after.columns).for_each(|(origin, column)| self.note(origin, column));
                self.present = Some(after.clone());
            }
            (TableChange::Unknown { .. }, _) if change.kind == ALTER_TABLE && effect.removal.is_some() => {
                self.removal.get_or_insert(statement.clone());
            }
            // With no definition to follow, it is enough that names keep their meaning. Each step reads its row back.
            (TableChange::Unknown { .. }, None) if effect.before.is_none() && keeps_names(change.kind, text) => {}
            _ => _ = self.obstacle.get_or_insert(statement.clone()),
        }
        self.last = Some(statement);
    }

    fn note_reworked(&mut self, change: &DdlChange, text: &[u8]) {
        let effect = change.effect;
        let definition = |table: &Option<Arc<TableDef>>, name: &str| {
            table.as_ref().and_then(|table| table.columns.get(table.position(name)?).cloned())
        };
        let text = String::from_utf8_lossy(text).to_lowercase();
        for (name, value) in &mut self.added {
            let new = effect.later_name(name).and_then(|name| definition(&effect.after, name));
            let Some((old, new)) = definition(&effect.before, name).zip(new) else { continue };
            let is_reworked = match value {
                Some(value) => !value.is_null() && !holds(&new, &old),
                // The row will get the default, which no definition has.
                None => text
                    .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
                    .any(|word| name_key(name) == word),
            };
            if is_reworked {
                *value = None;
                self.reworked = Some(new.name);
            }
        }
    }

    fn note(&mut self, origin: &ColumnOrigin, column: &ColumnDef) {
        let is_it = |name: &Option<String>| name.as_ref().is_some_and(|name| same_name(name, &column.name));
        match (origin, self.names.iter().position(is_it)) {
            (ColumnOrigin::Added(default), _) if !column.generated => {
                self.added.push((column.name.clone(), SqlValue::of_added(column, default)));
            }
            (ColumnOrigin::Kept(_) | ColumnOrigin::Added(_), _) => {}
            (_, Some(index)) => self.clipped[index] = matches!(origin, ColumnOrigin::Clipped(_)),
            // The rows of that time had their value converted, as the server now does with the literal.
            (_, None) => self.added.retain(|(name, _)| !column.generated || !same_name(name, &column.name)),
        }
    }

    /// An added column that gave the rows of that time NULL, and no longer takes that.
    pub fn unfilled_column(&self) -> Option<&str> {
        let present = self.present.as_ref()?;
        let is_required = |name| present.position(name).is_some_and(|at| present.columns[at].not_null == Some(true));
        let mut emptied = self.added.iter().filter(|(_, value)| value.as_ref().is_some_and(SqlValue::is_null));
        emptied.find(|(name, _)| is_required(name)).map(|(name, _)| name.as_str())
    }

    /// Whether the rows are still told apart by the key that the range knew.
    pub fn keeps_key(&self) -> bool {
        let (Some(original), Some(present)) = (&self.original, &self.present) else { return true };
        let present_key: Vec<_> = present.primary_key().iter().map(|&at| name_key(&present.columns[at].name)).collect();
        let key: Vec<_> = original.primary_key().iter().map(|&at| self.names[at].as_deref().map(name_key)).collect();
        key.is_empty() || !present_key.is_empty() && present_key.into_iter().all(|name| key.contains(&Some(name)))
    }

    /// Whether the column of the range is still there, and would store this value as it is. Outside strict mode the
    /// server would cut it to fit.
    pub fn takes(&self, column: usize, value: &SqlValue) -> bool {
        let Some(name) = &self.names[column] else { return false };
        let (Some(original), Some(present), Some(_)) = (&self.original, &self.present, &self.last) else { return true };
        let (old, Some(position)) = (&original.columns[column], present.position(name)) else { return false };
        let new = &present.columns[position];
        match value.comparison {
            _ if new.generated => false,
            Some(Comparison::Null) => present.is_nullable(position) != Some(false),
            Some(Comparison::StoredText) if new.charset != old.charset => false,
            _ => holds(new, old) && !(self.clipped[column] && value.literal.starts_with('-')),
        }
    }
}

fn keeps_names(kind: DdlKind, text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(text).to_uppercase();
    let moves_names = ["RENAME", "CHANGE", "DROP"].iter().any(|word| text.contains(word));
    kind.1 == DdlObject::Index || kind == ALTER_TABLE && !text.is_empty() && !moves_names
}

/// Whether every value of the old column is in the new one with the same literal.
pub fn keeps_values(new: &ColumnDef, old: &ColumnDef) -> bool {
    let is_spelled_alike = match (&new.data_type, &old.data_type) {
        (DataType::Integer { .. } | DataType::VarChar { .. } | DataType::Text { .. }, _) => true,
        (DataType::Enum(_) | DataType::Set(_), _) => true,
        (new_type, old_type) => new_type == old_type && new.scale == old.scale,
    };
    holds(new, old) && is_spelled_alike && new.charset == old.charset && new.generated == old.generated
}

/// Whether the new column takes the literal of every value of the old one, NULL aside.
fn holds(new: &ColumnDef, old: &ColumnDef) -> bool {
    use DataType::{Bit, Char, Date, DateTime, Decimal, Double, Enum, Float, Integer, Text, VarChar};
    let (new, old) = (new.value_type(), old.value_type());
    let converts = match (old.data_type, new.data_type) {
        (Bit, Bit) => new.precision >= old.precision,
        (Float, Float) | (Double, Double) => new.precision == 0,
        (Char { .. }, Text { size: 2.. }) | (Date, DateTime { .. }) => true,
        (Enum(labels), VarChar { length }) => {
            labels.iter().all(|label| label.chars().count() as u64 <= u64::from(*length))
        }
        (Integer { bytes, .. }, Decimal) => {
            u32::from(new.whole_digits()) > (8.0 * f64::from(*bytes) * std::f64::consts::LOG10_2) as u32
        }
        _ => false,
    };
    new.widens(old) || converts && new.has_characters_of(old)
}
