//! Message keys and hashes, for the sinks that spread messages over partitions or lanes.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::encoder::close;
use super::escape;
use super::maxwell::value;
use crate::binlog::Decoded;
use crate::binlog::value::{Scratch, Value, write_uuid};
use crate::change::{Image, Origin, RowChange, StatementChange, plain_text};
use crate::sql::{TableName, same_name};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyFormat {
    Hash,
    Array,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PartitionBy {
    Database,
    Table,
    PrimaryKey,
    TransactionId,
    ThreadId,
    Column,
    Random,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PartitionHash {
    Java,
    Murmur3,
}

/// Maxwell's way of choosing a Kafka partition.
#[derive(Debug, Clone)]
pub struct Partitioning {
    pub by: PartitionBy,
    pub columns: Vec<String>,
    pub fallback: PartitionBy,
    pub hash: PartitionHash,
}

#[derive(Debug, Clone)]
pub enum Routing {
    None,
    Partitions(Partitioning, KeyFormat),
    /// By table and primary key; with message keys if a format is given.
    Lanes(Option<KeyFormat>),
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Route {
    pub hash: u32,
    /// The hash of the row's key before an update, which is `hash` again unless the key changed.
    pub former_hash: u32,
}

impl Route {
    fn to(hash: u32) -> Self {
        Self { hash, former_hash: hash }
    }

    /// Java's `abs(hash % count)`.
    #[cfg(any(test, feature = "kafka"))]
    pub fn partition(self, count: u32) -> u32 {
        self.hash.cast_signed().unsigned_abs() % count.max(1)
    }
}

/// A change's columns by name, whether it came from a row or from a statement.
trait Subject {
    fn name(&self) -> &TableName;
    fn key_columns(&self) -> Vec<&str>;
    /// Calls `visit` with the column's published value, or with NULL if there is none.
    fn with_value(&mut self, column: &str, visit: &mut dyn FnMut(Value)) -> Decoded<()>;
}

impl Subject for (&RowChange<'_>, &mut Scratch) {
    fn name(&self) -> &TableName {
        &self.0.table.name
    }

    fn key_columns(&self) -> Vec<&str> {
        let table = self.0.table;
        table
            .layout
            .primary_key
            .iter()
            .filter(|at| table.published.contains(at))
            .map(|&at| table.layout.columns[at].name.as_str())
            .collect()
    }

    fn with_value(&mut self, column: &str, visit: &mut dyn FnMut(Value)) -> Decoded<()> {
        let table = self.0.table;
        let at = table.published.iter().copied().find(|&at| same_name(&table.layout.columns[at].name, column));
        let value = at.and_then(|at| Some(self.0.latest(at)?.value(at, self.1))).transpose()?;
        visit(value.unwrap_or(Value::Null));
        Ok(())
    }
}

impl Subject for &StatementChange<'_> {
    fn name(&self) -> &TableName {
        self.name
    }

    /// None, unless the statement gives them all.
    fn key_columns(&self) -> Vec<&str> {
        let names = self
            .definition
            .map(|table| table.primary_key().into_iter().map(|at| table.columns[at].name.as_str()).collect::<Vec<_>>());
        names.filter(|names| names.iter().all(|name| self.latest(name).is_some())).unwrap_or_default()
    }

    fn with_value(&mut self, column: &str, visit: &mut dyn FnMut(Value)) -> Decoded<()> {
        visit(self.latest(column).map_or(Value::Null, |literal| literal.value()));
        Ok(())
    }
}

impl Routing {
    #[inline]
    pub(super) fn of_row(
        &self,
        origin: &Origin,
        change: &RowChange,
        scratch: &mut Scratch,
        key: &mut Vec<u8>,
    ) -> Decoded<Route> {
        match self {
            Self::None => Ok(Route::default()),
            Self::Partitions(..) => self.of_subject(origin, &mut (change, scratch), key),
            Self::Lanes(_) => {
                self.of_subject(origin, &mut (change, scratch), key)?;
                let hash = lane_hash(change, |column| change.latest(column));
                Ok(Route {
                    hash,
                    former_hash: change.before.as_ref().map_or(hash, |before| lane_hash(change, |_| Some(before))),
                })
            }
        }
    }

    pub(super) fn of_statement(&self, origin: &Origin, mut change: &StatementChange, key: &mut Vec<u8>) -> Route {
        // Only the cells of a row can fail to decode.
        self.of_subject(origin, &mut change, key).unwrap_or_default()
    }

    pub(super) fn of_ddl(&self, origin: &Origin, name: &TableName, key: &mut Vec<u8>) -> Route {
        if matches!(self, Self::Partitions(..) | Self::Lanes(Some(_))) {
            write_stand_in_uuid(origin, key);
        }
        let Self::Partitions(partitioning, _) = self else { return Route::default() };
        let by_table = partitioning.by == PartitionBy::Table && !name.table.is_empty();
        Route::to(partitioning.hash.of(if by_table { &name.table } else { &name.database }))
    }

    fn of_subject(&self, origin: &Origin, subject: &mut dyn Subject, key: &mut Vec<u8>) -> Decoded<Route> {
        if let Self::Partitions(_, format) | Self::Lanes(Some(format)) = self {
            write_key(*format, origin, subject, key)?;
        }
        let Self::Partitions(partitioning, _) = self else { return Ok(Route::default()) };
        let mut text = partitioning.text(partitioning.by, origin, subject)?;
        if text.is_empty() && partitioning.by == PartitionBy::Column {
            text = partitioning.text(partitioning.fallback, origin, subject)?;
        }
        Ok(Route::to(partitioning.hash.of(&text)))
    }
}

fn lane_hash<'a>(change: &RowChange, image_of: impl Fn(usize) -> Option<&'a Image<'a>>) -> u32 {
    let mut hasher = DefaultHasher::new();
    change.table.name.hash(&mut hasher);
    for &column in &change.table.layout.primary_key {
        image_of(column).and_then(|image| image.raw(column)).hash(&mut hasher);
    }
    hasher.finish() as u32
}

fn owned_key_columns(subject: &dyn Subject) -> Vec<String> {
    subject.key_columns().into_iter().map(str::to_lowercase).collect()
}

fn write_key(format: KeyFormat, origin: &Origin, subject: &mut dyn Subject, out: &mut Vec<u8>) -> Decoded<()> {
    let as_array = format == KeyFormat::Array;
    out.extend_from_slice(if as_array { b"[" } else { b"{\"database\":" });
    escape::json_string(&subject.name().database, out);
    out.extend_from_slice(if as_array { b"," } else { b",\"table\":" });
    escape::json_string(&subject.name().table, out);
    out.extend_from_slice(if as_array { b",[" } else { b"," });
    let columns = owned_key_columns(subject);
    for column in &columns {
        out.extend_from_slice(if as_array { b"{\"" } else { b"\"pk." });
        escape::json(column.as_bytes(), out);
        out.extend_from_slice(b"\":");
        subject.with_value(column, &mut |value| value::write(value, out))?;
        out.extend_from_slice(if as_array { b"}," } else { b"," });
    }
    if as_array {
        close(b']', out);
    } else if columns.is_empty() {
        out.extend_from_slice(b"\"_uuid\":\"");
        write_stand_in_uuid(origin, out);
        out.push(b'"');
    }
    close(if as_array { b']' } else { b'}' }, out);
    Ok(())
}

/// Where Maxwell takes a random UUID. This one is as unique, and a repeat of the message has the same.
fn write_stand_in_uuid(origin: &Origin, out: &mut Vec<u8>) {
    let mut digest = openssl::sha::sha256(origin.id().to_string().as_bytes());
    (digest[6], digest[8]) = (digest[6] & 0x0F | 0x40, digest[8] & 0x3F | 0x80);
    write_uuid(&digest[..16], out);
}

impl Partitioning {
    fn text(&self, by: PartitionBy, origin: &Origin, subject: &mut dyn Subject) -> Decoded<String> {
        let joined = |subject: &mut dyn Subject, columns: &[String]| {
            let mut text = String::new();
            columns
                .iter()
                .try_for_each(|column| subject.with_value(column, &mut |value| text.extend(plain_text(value))))?;
            Ok(text)
        };
        let number = |number: Option<u64>| number.map_or("null".into(), |number| number.to_string());
        Ok(match by {
            PartitionBy::Database => subject.name().database.clone(),
            PartitionBy::Table => subject.name().table.clone(),
            PartitionBy::TransactionId => number(origin.commit.xid),
            PartitionBy::ThreadId => number(origin.thread_id.map(u64::from)),
            PartitionBy::Random => origin.id().to_string(),
            PartitionBy::Column => return joined(subject, &self.columns),
            PartitionBy::PrimaryKey => match owned_key_columns(subject) {
                columns if columns.is_empty() => [subject.name().database.as_str(), &subject.name().table].concat(),
                columns => Some(joined(subject, &columns)?).filter(|text| !text.is_empty()).unwrap_or("None".into()),
            },
        })
    }
}

impl PartitionHash {
    fn of(self, text: &str) -> u32 {
        const MAXWELL_SEED: u32 = 25342;
        match self {
            Self::Java => {
                text.encode_utf16().fold(0, |hash: u32, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
            }
            Self::Murmur3 => murmur3::murmur3_32(&mut text.as_bytes(), MAXWELL_SEED).unwrap_or_default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_hashes_choose_maxwells_partitions() {
        for (text, java, murmur) in [("shop", 10, 8), ("inventory", 4, 10), ("42", 6, 8), ("café", 9, 1)] {
            assert_eq!(Route::to(PartitionHash::Java.of(text)).partition(12), java, "{text}");
            assert_eq!(Route::to(PartitionHash::Murmur3.of(text)).partition(12), murmur, "{text}");
        }
    }
}
