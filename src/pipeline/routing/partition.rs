//! Maxwell's way of choosing a partition: some text of the change, which Kafka's sink hashes.

use super::columns::Columns;
use crate::base::settings::value::Choice;
use crate::binlog::Decoded;
use crate::change::{Origin, plain_text};
use crate::schema::sql::TableName;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum PartitionBy {
    #[default]
    Database,
    Table,
    PrimaryKey,
    TransactionId,
    ThreadId,
    Random,
    Column,
}

impl Choice for PartitionBy {
    const WORDS: &[(&str, Self)] = &[
        ("database", Self::Database),
        ("table", Self::Table),
        ("primary_key", Self::PrimaryKey),
        ("transaction_id", Self::TransactionId),
        ("thread_id", Self::ThreadId),
        ("random", Self::Random),
        ("column", Self::Column),
    ];
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum PartitionHash {
    /// `String.hashCode`.
    #[default]
    Java,
    Murmur3,
}

impl Choice for PartitionHash {
    const WORDS: &[(&str, Self)] = &[("default", Self::Java), ("murmur3", Self::Murmur3)];
}

#[derive(Debug, Clone)]
pub struct Partitioning {
    pub by: PartitionBy,
    /// The user has chosen `by`.
    pub is_stated: bool,
    pub columns: Vec<String>,
    /// For a change that has none of `columns`.
    pub fallback: PartitionBy,
}

impl Partitioning {
    /// A table's TRUNCATE and cascades then stay in order with its rows.
    pub fn by_table_unless_stated(self) -> Self {
        Self { by: if self.is_stated { self.by } else { PartitionBy::Table }, ..self }
    }

    pub(super) fn text_of(&self, origin: &Origin, columns: &mut Columns) -> Decoded<String> {
        let text = self.text(self.by, origin, columns)?;
        if text.is_empty() && self.by == PartitionBy::Column {
            return self.text(self.fallback, origin, columns);
        }
        Ok(text)
    }

    pub(super) fn text_of_ddl<'a>(&self, name: &'a TableName) -> &'a str {
        if self.by == PartitionBy::Table && !name.table.is_empty() { &name.table } else { &name.database }
    }

    fn text(&self, by: PartitionBy, origin: &Origin, columns: &mut Columns) -> Decoded<String> {
        let number = |number: Option<u64>| number.map_or("null".into(), |number| number.to_string());
        Ok(match by {
            PartitionBy::Database => columns.table().database.clone(),
            PartitionBy::Table => columns.table().table.clone(),
            PartitionBy::TransactionId => number(origin.transaction.xid),
            PartitionBy::ThreadId => number(origin.thread_id.map(u64::from)),
            PartitionBy::Random => origin.id().to_string(),
            PartitionBy::Column => joined_values(columns, &self.columns)?,
            PartitionBy::PrimaryKey => key_text(columns)?,
        })
    }
}

fn key_text(columns: &mut Columns) -> Decoded<String> {
    let names = columns.key_names();
    if names.is_empty() {
        let name = columns.table();
        return Ok(format!("{}{}", name.database, name.table));
    }
    let text = joined_values(columns, &names)?;
    Ok(if text.is_empty() { "None".into() } else { text })
}

fn joined_values(columns: &mut Columns, names: &[String]) -> Decoded<String> {
    let mut text = String::new();
    for name in names {
        text += &plain_text(columns.value(name)?).unwrap_or_default();
    }
    Ok(text)
}

impl PartitionHash {
    pub(super) fn of(self, text: &str) -> u32 {
        const MAXWELL_SEED: u32 = 25342;
        match self {
            Self::Java => {
                text.encode_utf16().fold(0, |hash: u32, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
            }
            Self::Murmur3 => murmur3::murmur3_32(&mut text.as_bytes(), MAXWELL_SEED).expect("a slice can be read"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pipeline::message::Route;

    #[test]
    fn both_hashes_choose_maxwells_partitions() {
        for (text, java, murmur) in [("shop", 10, 8), ("inventory", 4, 10), ("42", 6, 8), ("café", 9, 1)] {
            assert_eq!(Route::to(PartitionHash::Java.of(text)).partition(12), java, "{text}");
            assert_eq!(Route::to(PartitionHash::Murmur3.of(text)).partition(12), murmur, "{text}");
        }
    }
}
