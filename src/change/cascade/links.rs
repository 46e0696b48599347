//! Works out, once for a parent, which keys act and how far the values of their rows are known.

use std::sync::Arc;

use crate::binlog::value::{Codec, Temporal};
use crate::change::mask::Mask;
use crate::change::{FurtherKey, Policy, TablePlan};
use crate::schema::layout::RowLayout;
use crate::schema::sql::ddl::{Cascade, DataType, ReferentialAction};
use crate::schema::sql::{TableName, same_name};
use crate::schema::{Printer, Schema, TableDef};

/// An id has room for this many messages of one row. Any further key is left to the consumer.
const MOST_LINKS: usize = 4000;

/// One foreign key.
pub struct Link<P> {
    /// Counts the links of one parent, each before those that follow from it.
    pub(super) number: u16,
    /// In the key's columns it reads the parent's cells.
    pub(super) child: Arc<TablePlan>,
    /// `None` if the filters or the masks keep its messages back.
    pub(super) prepared: Option<P>,
    /// The positions of the known columns, in the parent and in the child.
    pub(super) columns: Vec<[usize; 2]>,
    pub(super) on_delete: Option<ReferentialAction>,
    pub(super) on_update: Option<ReferentialAction>,
    pub(super) next: Vec<Self>,
    pub(super) further: Vec<FurtherKey>,
}

impl<P> Link<P> {
    /// Those that lead to any message.
    pub fn all_from(
        parent: &TablePlan,
        policy: &Policy,
        schema: &Schema,
        prepare: &dyn Fn(&Arc<TablePlan>) -> P,
    ) -> Vec<Self> {
        if !policy.publishes_cascades || !parent.is_published() && !policy.follows_filtered_parents {
            return Vec::new();
        }
        let mut planner = Planner { policy, schema, prepare, path: Vec::new(), count: 0 };
        keys_in_order(&parent.name, schema)
            .filter_map(|(child, key)| planner.link(parent, None, &parent.masks, child, key))
            .filter(Self::is_heard)
            .collect()
    }

    fn is_heard(&self) -> bool {
        self.prepared.is_some() || self.next.iter().any(Self::is_heard)
    }
}

struct Planner<'a, P> {
    policy: &'a Policy,
    schema: &'a Schema,
    prepare: &'a dyn Fn(&Arc<TablePlan>) -> P,
    path: Vec<&'a Cascade>,
    count: usize,
}

impl<'a, P> Planner<'a, P> {
    /// `known` are the parent's columns whose values are known; `None` for all. `masks` are those that its values have
    /// had on their way. `None` if the known values do not tell the child's rows.
    fn link(
        &mut self,
        parent: &TablePlan,
        known: Option<&[usize]>,
        masks: &[Option<Mask>],
        name: &TableName,
        key: &'a Cascade,
    ) -> Option<Link<P>> {
        if self.count == MOST_LINKS || self.path.iter().any(|earlier| std::ptr::eq(*earlier, key)) {
            return None;
        }
        let definition = self.schema.table(name)?;
        let columns = known_columns(parent, known, definition, key)?;
        let mut layout = RowLayout::of_printed(definition, Printer::Select);
        for &[from, to] in &columns {
            let (source, column) = (&parent.layout.columns[from], layout.columns.get_mut(to)?);
            (column.codec, column.uncertainty) =
                (as_child_reads(&source.codec, &definition.columns[to].data_type), source.uncertainty);
        }
        layout.row_end = None;
        let child = Arc::new(TablePlan::new(name.clone(), layout, self.policy, self.schema));
        // Without the value, a consumer would find every row.
        let is_blank = |to: usize| matches!(child.masks[to], Some(Mask::Drop | Mask::Blank));
        // The value is the parent's, which the child may have no row with.
        let is_hidden =
            |&[from, to]: &[usize; 2]| is_blank(to) || masks[from].is_some() && masks[from] != child.masks[to];
        let mut passed_masks = vec![None; child.masks.len()];
        columns.iter().for_each(|&[from, to]| passed_masks[to] = masks[from].clone());
        let prepared = (child.is_published() && !columns.iter().any(is_hidden)).then(|| (self.prepare)(&child));
        let number = self.count as u16;
        self.count += 1;
        self.path.push(key);
        let known: Vec<_> = columns.iter().map(|&[_, to]| to).collect();
        let next: Vec<_> = keys_in_order(name, self.schema)
            .map(|(next, key)| self.link(&child, Some(&known), &passed_masks, next, key))
            .collect();
        self.path.pop();
        let further = if next.iter().any(Option::is_none) { self.keys_below(name) } else { Vec::new() };
        let next = next.into_iter().flatten().filter(Link::is_heard).collect();
        Some(Link {
            number,
            child,
            prepared,
            columns,
            on_delete: key.on_delete,
            on_update: key.on_update,
            next,
            further,
        })
    }

    /// All that can be reached through published tables.
    fn keys_below(&self, top: &TableName) -> Vec<FurtherKey> {
        let (mut tables, mut keys, mut visited) = (vec![top], Vec::new(), 0);
        while let Some(&parent) = tables.get(visited) {
            visited += 1;
            let is_published =
                |(child, _): &(&TableName, _)| self.policy.filter.for_table(child, self.schema.folds_case()).is_some();
            for (child, key) in keys_in_order(parent, self.schema).filter(is_published) {
                keys.push(FurtherKey { child: child.clone(), key: self.spelled_as_defined(child, key, parent) });
                if !tables.contains(&child) {
                    tables.push(child);
                }
            }
        }
        keys
    }

    /// A key may name its columns in another case than messages do.
    fn spelled_as_defined(&self, child: &TableName, key: &Cascade, parent: &TableName) -> Cascade {
        let respelled = |table: &TableName, names: &[String]| {
            let defined = |name: &str| {
                self.schema.table(table).and_then(|table| Some(table.columns[table.position(name)?].name.clone()))
            };
            names.iter().map(|name| defined(name).unwrap_or(name.clone())).collect()
        };
        Cascade {
            parent: parent.clone(),
            columns: respelled(child, &key.columns),
            parent_columns: respelled(parent, &key.parent_columns),
            ..key.clone()
        }
    }
}

/// Those that the child's engine keeps. A key that leads back to the table comes last. It can name the very row that has gone, which the server leaves
/// alone; by then, that row's own children have followed it.
fn keys_in_order<'a>(
    table: &TableName,
    schema: &'a Schema,
) -> impl Iterator<Item = (&'a TableName, &'a Cascade)> + use<'a> {
    let leads_back = |child: &'a TableName| {
        let (mut reached, mut visited) = (vec![child], 0);
        while let Some(&next) = reached.get(visited) {
            visited += 1;
            for (child, _) in schema.children_of(next) {
                if !reached.contains(&child) {
                    reached.push(child);
                }
            }
        }
        reached.contains(&&*schema.key(table))
    };
    let is_kept = |(child, _): &(&TableName, _)| schema.table(child).is_some_and(|child| !child.ignores_rollback());
    let mut keys: Vec<_> = schema.children_of(table).filter(is_kept).collect();
    keys.sort_by_cached_key(|&(child, _)| leads_back(child));
    keys.into_iter()
}

/// The server compares and copies the stored bytes, which the child's type may read otherwise.
fn as_child_reads(codec: &Codec, child: &DataType) -> Codec {
    match (codec, child) {
        (Codec::Enum(_), DataType::Enum(labels)) => Codec::Enum(labels.iter().cloned().collect()),
        (Codec::Set(_), DataType::Set(labels)) => Codec::Set(labels.iter().cloned().collect()),
        (Codec::Temporal(own), _) => {
            let theirs = match (own, child) {
                (Temporal::Time(_), DataType::Time { digits }) => Temporal::Time(*digits),
                (Temporal::DateTime(_), DataType::DateTime { digits }) => Temporal::DateTime(*digits),
                (Temporal::Timestamp(_), DataType::Timestamp { digits }) => Temporal::Timestamp(*digits),
                _ => *own,
            };
            Codec::Temporal(if theirs.size() == own.size() { theirs } else { *own })
        }
        _ => codec.clone(),
    }
}

/// The parent's changed rows are all that have the known values. So the child's rows with those values are all affected,
/// if the key has each of those columns, and no NULL in another can free a row from it.
fn known_columns(
    parent: &TablePlan,
    known: Option<&[usize]>,
    child: &TableDef,
    key: &Cascade,
) -> Option<Vec<[usize; 2]>> {
    let mut columns = Vec::new();
    for (own, referenced) in key.columns.iter().zip(&key.parent_columns) {
        let from = parent.layout.columns.iter().position(|column| same_name(&column.name, referenced))?;
        let to = child.position(own)?;
        if known.is_none_or(|known| known.contains(&from)) {
            columns.push([from, to]);
        } else if child.columns[to].not_null != Some(true) {
            return None;
        }
    }
    (!columns.is_empty() && known.is_none_or(|known| known.len() == columns.len())).then_some(columns)
}
