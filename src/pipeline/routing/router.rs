//! Gives each change the key and the route that its sink asks for.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::columns::Columns;
use super::partition::{PartitionHash, Partitioning};
use crate::binlog::Decoded;
use crate::binlog::value::{Scratch, write_uuid};
use crate::change::{Image, Origin, RowChange, StatementChange};
use crate::pipeline::message::Route;
use crate::schema::sql::TableName;

/// Appends a message's key.
pub type KeyWriter = fn(&Origin, &mut Columns, &mut Vec<u8>) -> Decoded<()>;

#[derive(Debug, Clone)]
pub enum Routing {
    None,
    #[cfg_attr(not(feature = "kafka"), allow(dead_code))]
    Partitions(Partitioning, PartitionHash, Option<KeyWriter>),
    /// The key is the text that chooses the partition, for a receiver that hashes it.
    PartitionKeys(Partitioning),
    /// By table and primary key; with message keys if a format is given.
    Lanes(Option<KeyWriter>),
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
        if self.key_writer().is_some() {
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
        if let Some(write_key) = self.key_writer() {
            write_key(origin, columns, key)?;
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

    fn key_writer(&self) -> Option<KeyWriter> {
        match self {
            Self::None | Self::PartitionKeys(_) => None,
            Self::Partitions(_, _, writer) | Self::Lanes(writer) => *writer,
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

/// Maxwell takes a random UUID where there is no key. This one is as unique, and a repeat of the message has the same.
pub fn write_stand_in_uuid(origin: &Origin, out: &mut Vec<u8>) {
    let digest = openssl::sha::sha256(origin.id().to_string().as_bytes());
    let uuid = uuid::Builder::from_random_bytes(std::array::from_fn(|index| digest[index])).into_uuid();
    write_uuid(uuid.as_bytes(), out);
}
