//! The file beside an archived log that says what the log holds. It has no row values. It is a stored format.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::repository::Repository;
use super::stored::StoredLog;
use crate::base::error::Result;
use crate::binlog::position::{GtidCoverage, GtidSet};
use crate::input::storage::Damage;
use crate::schema::sql::TableName;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Index {
    pub version: u32,
    /// The size of the file as it is stored, and of the log.
    pub stored_bytes: u64,
    pub log_bytes: u64,
    /// When the server began the log, and the latest time of a commit in it. Both are in Unix seconds.
    pub first_time: u32,
    pub last_time: u32,
    pub gtids_before: GtidSet,
    pub gtids_after: GtidSet,
    pub coverage_after: GtidCoverage,
    /// Some of its transactions have no GTID.
    pub has_anonymous: bool,
    /// Those whose rows it changes.
    pub tables: Vec<TableName>,
    /// A statement does not say which tables it changes.
    pub has_unknown_tables: bool,
    /// `None` if the log cannot be passed over without reading it.
    pub outline: Option<Outline>,
}

/// All that a reader needs of a closed log if it wants none of its rows.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    /// The bytes before the first transaction.
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    pub start: Vec<u8>,
    pub ddl: Vec<OutlinedDdl>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OutlinedDdl {
    pub offset: u64,
    /// For people. Only `events` is read back.
    pub sql: String,
    pub gtids_before: GtidSet,
    /// The whole transaction.
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    pub events: Vec<u8>,
}

fn to_base64<S: Serializer>(bytes: &[u8], output: S) -> Result<S::Ok, S::Error> {
    output.serialize_str(&STANDARD.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<u8>, D::Error> {
    STANDARD.decode(String::deserialize(input)?).map_err(serde::de::Error::custom)
}

/// The file: the index, and a checksum of it as it is written.
#[derive(Serialize, Deserialize)]
struct Sealed {
    #[serde(flatten)]
    index: Index,
    checksum: u32,
}

impl Index {
    pub const VERSION: u32 = 1;
    pub const MOST_BYTES: u64 = 16 << 20;

    fn checksum(&self) -> u32 {
        crc32fast::hash(&serde_json::to_vec(self).expect("an index is plain data"))
    }

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(&Sealed { index: self.clone(), checksum: self.checksum() }).expect("an index is plain data")
    }

    /// `None` if there is none that can be trusted, so that the log itself must be read.
    pub fn load(repository: &Repository, stored: &StoredLog) -> Result<Option<Self>> {
        let Some(content) = repository.storage.read(&stored.index_path(), 0)? else { return Ok(None) };
        let mut json = Vec::new();
        content.take(Self::MOST_BYTES).read_to_end(&mut json).err().map(Damage::behind).transpose()?;
        let stored_bytes = repository.size(stored)?;
        let fits = |Sealed { index, checksum }: &Sealed| {
            index.version == Self::VERSION && index.stored_bytes == stored_bytes && index.checksum() == *checksum
        };
        Ok(serde_json::from_slice(&json).ok().filter(fits).map(|sealed| sealed.index))
    }
}
