//! Gives each change the key and the route that its sink asks for.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::columns::Columns;
use super::key::{KeyFormat, write_stand_in_uuid};
use super::partition::{PartitionHash, Partitioning};
use crate::binlog::Decoded;
use crate::binlog::value::Scratch;
use crate::change::{Image, Origin, RowChange, StatementChange};
use crate::message::Route;
use crate::sql::TableName;

#[derive(Debug, Clone)]
pub enum Routing {
    None,
    #[cfg_attr(not(feature = "kafka"), allow(dead_code))]
    Partitions(Partitioning, PartitionHash, Option<KeyFormat>),
    /// The key is the text that chooses the partition, for a receiver that hashes it.
    PartitionKeys(Partitioning),
    /// By table and primary key; with message keys if a format is given.
    Lanes(Option<KeyFormat>),
}

impl Routing {
    /// The key, if one is asked for, is appended to `key`.
    #[inline]
    pub fn of_row(
        &self,
        origin: &Origin,
        change: &RowChange,
        scratch: &mut Scratch,
        key: &mut Vec<u8>,
    ) -> Decoded<Route> {
        match self {
            Self::None => Ok(Route::default()),
            Self::Partitions(..) | Self::PartitionKeys(_) => {
                self.of_columns(origin, &mut Columns::Row(change, scratch), key)
            }
            Self::Lanes(_) => {
                self.of_columns(origin, &mut Columns::Row(change, scratch), key)?;
                let hash = lane_hash(change, |column| change.latest(column));
                let former_hash = change.before.as_ref().map_or(hash, |before| lane_hash(change, |_| Some(before)));
                Ok(Route { hash, former_hash })
            }
        }
    }

    pub fn of_statement(&self, origin: &Origin, change: &StatementChange, key: &mut Vec<u8>) -> Decoded<Route> {
        self.of_columns(origin, &mut Columns::Statement(change), key)
    }

    pub fn of_ddl(&self, origin: &Origin, name: &TableName, key: &mut Vec<u8>) -> Route {
        if self.key_format().is_some() {
            write_stand_in_uuid(origin, key);
        }
        match self {
            Self::Partitions(partitioning, hash, _) => Route::to(hash.of(partitioning.text_of_ddl(name))),
            Self::PartitionKeys(partitioning) => {
                key.extend_from_slice(partitioning.text_of_ddl(name).as_bytes());
                Route::default()
            }
            _ => Route::default(),
        }
    }

    fn of_columns(&self, origin: &Origin, columns: &mut Columns, key: &mut Vec<u8>) -> Decoded<Route> {
        if let Some(format) = self.key_format() {
            format.write(origin, columns, key)?;
        }
        match self {
            Self::Partitions(partitioning, hash, _) => Ok(Route::to(hash.of(&partitioning.text_of(origin, columns)?))),
            Self::PartitionKeys(partitioning) => {
                key.extend_from_slice(partitioning.text_of(origin, columns)?.as_bytes());
                Ok(Route::default())
            }
            _ => Ok(Route::default()),
        }
    }

    fn key_format(&self) -> Option<KeyFormat> {
        match self {
            Self::None | Self::PartitionKeys(_) => None,
            Self::Partitions(_, _, format) | Self::Lanes(format) => *format,
        }
    }
}

fn lane_hash<'a>(change: &RowChange, image_of: impl Fn(usize) -> Option<&'a Image<'a>>) -> u32 {
    let mut hasher = DefaultHasher::new();
    change.table.name.hash(&mut hasher);
    for &column in &change.table.layout.primary_key {
        let cell = image_of(column).and_then(|image| image.raw(column));
        cell.hash(&mut hasher);
    }
    hasher.finish() as u32
}
