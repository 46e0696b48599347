//! The columns and indexes that a table has in a copy. The target's ledger holds them, so they are a stored format.

use serde::{Deserialize, Serialize};

use super::column::{Column, MaskKind};
use crate::base::random;
use crate::binlog::charset::Charset;
use crate::change::TablePlan;
use crate::schema::TableDef;
use crate::schema::sql::ddl::{self, Cascade, DataType, IndexKind, KeyPart};
use crate::schema::sql::same_name;

/// The index of a table that has no key.
pub const ROWS_INDEX: &str = "binferry_rows";

/// InnoDB's limit.
const MOST_KEY_BYTES: u64 = 3072;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Shape {
    pub columns: Vec<Column>,
    /// The source's columns that a mask leaves out.
    pub hidden: Vec<String>,
    /// The positions of the columns that tell rows apart. It is empty if rows can be equal.
    pub key: Vec<usize>,
    pub indexes: Vec<Index>,
    /// Stands for the filters on its rows' values. It is empty if there are none.
    pub row_filter: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Index {
    pub name: String,
    pub kind: IndexKind,
    pub parts: Vec<KeyPart>,
    /// Random. It sets the name apart on a target whose indexes share one namespace.
    pub id: u32,
}

/// What a definition in the log lacks, as the source has it now. No row depends on its being from the same moment.
#[derive(Default)]
pub struct Details {
    /// Each column's name, with its collation.
    pub collations: Vec<(String, String)>,
    /// Each generated column's name, with its expression.
    pub expressions: Vec<(String, String)>,
    /// The indexes that are not unique, with those that the server made for foreign keys. `None` if the table is gone.
    pub plain_indexes: Option<Vec<Index>>,
}

/// The names and masks of the cells of a row.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Layout(pub Vec<(String, Option<MaskKind>)>);

impl Layout {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|(known, _)| same_name(known, name))
    }
}

impl Index {
    pub fn new(name: &str, kind: IndexKind, parts: Vec<KeyPart>) -> Self {
        Self { name: name.to_owned(), kind, parts, id: random::number() as u32 }
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.parts.iter().any(|part| same_name(&part.column, name))
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.name == other.name && self.kind == other.kind && self.parts == other.parts
    }
}

impl Shape {
    /// `None` if the table's definition is not known.
    pub fn of(plan: &TablePlan) -> Option<Self> {
        Self::of_columns(plan, |_| true)
    }

    /// With only the columns at the positions that `keeps` takes.
    pub fn of_columns(plan: &TablePlan, keeps: impl Fn(usize) -> bool) -> Option<Self> {
        let table = plan.layout.definition.as_ref()?;
        let mut shape = Self {
            row_filter: plan.row_filter().map(|filter| filter.describe()).unwrap_or_default(),
            ..Self::default()
        };
        for (position, mask) in plan.masks.iter().enumerate() {
            let column = Column::of(table, position, mask.as_ref());
            if column.mask == Some(MaskKind::Drop) || !keeps(position) {
                shape.hidden.push(column.name);
            } else {
                shape.columns.push(column);
            }
        }
        // An index that may repeat and uses a hash only stands for a hidden column in the log.
        for index in table.indexes.iter().filter(|index| !(index.may_repeat && index.using_hash)) {
            shape.add_index(index_of(index, table));
        }
        shape.key = shape.choose_key();
        Some(shape)
    }

    /// Whether the definition settles every column's type.
    pub fn is_certain(table: &TableDef) -> bool {
        !table.is_uncertain() && table.columns.iter().all(|column| column.not_null.is_some())
    }

    pub fn layout(&self) -> Layout {
        Layout(self.columns.iter().map(|column| (column.name.clone(), column.mask.clone())).collect())
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| same_name(&column.name, name))
    }

    /// `None` if it lacks one of them.
    pub fn positions(&self, names: &[String]) -> Option<Vec<usize>> {
        names.iter().map(|name| self.position(name)).collect()
    }

    pub fn columns_at(&self, positions: &[usize]) -> Vec<&Column> {
        positions.iter().map(|&position| &self.columns[position]).collect()
    }

    /// Each part of one of its indexes, with its column.
    pub fn parts_of<'a>(&'a self, index: &'a Index) -> impl Iterator<Item = (&'a KeyPart, &'a Column)> {
        index.parts.iter().filter_map(|part| Some((part, &self.columns[self.position(&part.column)?])))
    }

    /// Whether InnoDB could not make the index as it is. The source has shown that it can make a primary key.
    pub fn is_oversize(&self, index: &Index) -> bool {
        let bytes: u64 = self.parts_of(index).map(|(part, column)| column.key_bytes(part.prefix)).sum();
        bytes > MOST_KEY_BYTES && index.kind != IndexKind::Primary
    }

    /// The columns that some unique index has.
    pub fn unique_positions(&self) -> Vec<usize> {
        let is_unique =
            |name: &str| self.indexes.iter().any(|index| index.kind != IndexKind::Plain && index.has_column(name));
        (0..self.columns.len()).filter(|&position| is_unique(&self.columns[position].name)).collect()
    }

    /// Whether a unique index has a label that is empty, and so reads as the value that has no label.
    pub fn has_ambiguous_label(&self) -> bool {
        let columns = self.columns_at(&self.unique_positions());
        columns.iter().any(|column| column.data_type.labels().unwrap_or_default().iter().any(String::is_empty))
    }

    /// Takes in the source's details, and adds the indexes that applying changes needs.
    /// `lacks_key` makes every index a plain one.
    pub fn complete(&mut self, details: Details, cascades: &[Cascade], lacks_key: bool) {
        for column in self.columns.iter_mut().filter(|column| column.mask.is_none()) {
            let find = |pairs: &[(String, String)]| {
                pairs.iter().find(|(name, _)| same_name(name, &column.name)).map(|(_, text)| text.clone())
            };
            // MariaDB's `utf8` is one of two charsets, and the larger holds both.
            if column.charset == Some(Charset::Utf8) {
                let is_smaller = find(&details.collations)
                    .is_some_and(|name| Charset::of_collation_name(&name) == Some(Charset::Utf8mb3));
                column.charset = Some(if is_smaller { Charset::Utf8mb3 } else { Charset::Utf8mb4 });
            }
            let fits = |collation: &String| Charset::of_collation_name(collation) == column.charset;
            column.collation = find(&details.collations).filter(fits).or(column.collation.take());
            if let Some(generation) = &mut column.generation {
                generation.expression = generation.expression.take().or(find(&details.expressions));
            }
        }
        if let Some(plain_indexes) = details.plain_indexes {
            self.indexes.retain(|index| index.kind != IndexKind::Plain);
            plain_indexes.into_iter().for_each(|index| self.add_index(index));
        }
        if lacks_key {
            self.indexes.retain(|index| index.kind == IndexKind::Plain);
            self.key.clear();
        }
        for cascade in cascades {
            let serves = |index: &Index| {
                index
                    .parts
                    .first()
                    .zip(cascade.columns.first())
                    .is_some_and(|(part, name)| same_name(&part.column, name))
            };
            if !self.indexes.iter().any(serves) {
                self.add_index(Index::new(
                    &cascade.name,
                    IndexKind::Plain,
                    cascade.columns.iter().map(KeyPart::whole).collect(),
                ));
            }
        }
        if self.key.is_empty() {
            self.add_index(Index::new(ROWS_INDEX, IndexKind::Plain, self.parts_to_find_rows()));
        }
    }

    pub fn add_plain_indexes(&mut self, table: &TableDef) {
        for index in
            table.indexes.iter().map(|index| index_of(index, table)).filter(|index| index.kind == IndexKind::Plain)
        {
            if !self.indexes.iter().any(|known| known.parts == index.parts) {
                self.add_index(index);
            }
        }
    }

    /// Leaves out an index whose name is taken, or whose columns are not all in the copy with their values.
    fn add_index(&mut self, mut index: Index) {
        for part in &mut index.parts {
            let Some(column) = self.position(&part.column).map(|position| &self.columns[position]) else { return };
            if column.mask == Some(MaskKind::Blank)
                || column.is_unbounded() && !column.is_string() && part.prefix.is_none()
            {
                return;
            }
            part.column.clone_from(&column.name);
            part.prefix = part.prefix.filter(|&prefix| match column.data_type {
                DataType::Char { length } | DataType::VarChar { length } => prefix < length && column.mask.is_none(),
                _ => column.is_unbounded(),
            });
        }
        if self.is_oversize(&index) {
            index.kind = IndexKind::Plain;
        }
        if !index.parts.is_empty() && !self.indexes.iter().any(|known| same_name(&known.name, &index.name)) {
            self.indexes.push(index);
        }
    }

    fn choose_key(&self) -> Vec<usize> {
        let tells_rows_apart = |index: &&Index| {
            let is_comparable = |column: &Column| !column.is_nullable && (column.is_string() || !column.is_unbounded());
            index.kind != IndexKind::Plain && self.parts_of(index).all(|(_, column)| is_comparable(column))
        };
        let key = self.indexes.iter().filter(tells_rows_apart).min_by_key(|index| index.kind != IndexKind::Primary);
        key.iter().flat_map(|index| &index.parts).filter_map(|part| self.position(&part.column)).collect()
    }

    /// Without a key, each changed row would cost a scan of the table.
    fn parts_to_find_rows(&self) -> Vec<KeyPart> {
        const MOST_PARTS: usize = 16;
        const SHORTEST_PREFIX: u64 = 16;
        let mut room: u64 = 2000;
        let mut parts = Vec::new();
        let columns =
            self.columns.iter().filter(|column| column.mask != Some(MaskKind::Blank) && column.key_bytes(None) > 0);
        let (short, long): (Vec<_>, Vec<_>) = columns.partition(|column| column.key_bytes(None) <= 256);
        for column in short {
            if column.key_bytes(None) <= room && parts.len() < MOST_PARTS {
                room -= column.key_bytes(None);
                parts.push(KeyPart::whole(&column.name));
            }
        }
        let long: Vec<_> =
            long.into_iter().filter(|column| column.is_string()).take(MOST_PARTS - parts.len()).collect();
        let prefix = (room / 4 / long.len().max(1) as u64).min(191);
        if prefix >= SHORTEST_PREFIX {
            parts
                .extend(long.iter().map(|column| KeyPart { column: column.name.clone(), prefix: Some(prefix as u32) }));
        }
        parts
    }
}

/// A copy has only the current rows of a versioned table, so the end of their period tells none apart.
fn index_of(index: &ddl::Index, table: &TableDef) -> Index {
    let is_row_end =
        |part: &&KeyPart| table.position(&part.column).is_some_and(|position| table.columns[position].row_end);
    let parts = index.parts.iter().filter(|part| !is_row_end(part)).cloned().collect();
    Index::new(&index.name, if index.may_repeat { IndexKind::Plain } else { index.kind }, parts)
}
