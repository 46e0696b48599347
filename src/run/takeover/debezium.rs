//! The position among Debezium's offsets.
//!
//! An offset is a JSON object, wherever it is kept: between the bytes of Java's serialisation in an offsets file, in
//! Kafka Connect's answer, or in what is printed of its topic, of Redis or of a table.

use std::path::Path;

use serde_json::{Deserializer, Value};

use crate::base::error::{Error, Remedy, Result};
use crate::binlog::position::{BinlogName, Bound, GtidSet};

const GIVE_OFFSETS: Remedy = Remedy::new(
    "Stop the connector, and give its offset.storage.file.filename, or a file with the answer of GET \
     /connectors/NAME/offsets, or with its one latest offset",
);
const END_SNAPSHOT: Remedy = Remedy::new("Let Debezium end it, or start with SNAPSHOT=initial and no START_FROM");

/// Inside a transaction the offset is that of its start, so at most one transaction comes again.
pub fn position_of_debezium(file: &Path) -> Result<Bound> {
    let wrong =
        |problem: &str| Error::usage(format!("START_FROM: {} {problem}", file.display())).with_remedy(GIVE_OFFSETS);
    let content = std::fs::read(file).map_err(|error| wrong(&format!("cannot be read: {error}")))?;
    let offset = match &offsets_in(&content)[..] {
        [] => return Err(wrong("has no offset of a MySQL or MariaDB connector")),
        [only] => only.clone(),
        several => return Err(wrong(&format!("has {} offsets", several.len()))),
    };
    let is_set = |name: &str| !matches!(offset[name], Value::Null | Value::Bool(false)) && offset[name] != "false";
    if is_set("snapshot") && !is_set("snapshot_completed") || is_set("incremental_snapshot_collections") {
        return Err(wrong("is from the middle of a snapshot, so some rows were never sent").with_remedy(END_SNAPSHOT));
    }
    // Debezium goes by them too, so its file and offset may be another server's.
    let gtids = offset["gtids"].as_str();
    if let Some(gtids) =
        gtids.and_then(|text| GtidSet::parse_mysql(text).or_else(|| text.parse().ok())).filter(|set| !set.is_empty())
    {
        return Ok(Bound::Gtids(gtids));
    }
    let place = offset["file"].as_str().and_then(BinlogName::parse).zip(offset["pos"].as_u64());
    place.map(|(log, offset)| Bound::Offset(log, offset)).ok_or_else(|| wrong("has an offset that names no binlog"))
}

fn offsets_in(content: &[u8]) -> Vec<Value> {
    let object_at = |start: usize| Deserializer::from_slice(&content[start..]).into_iter::<Value>().next()?.ok();
    let objects = memchr::memchr_iter(b'{', content).filter_map(object_at);
    objects.filter(|object| object.get("file").is_some() && object.get("pos").is_some()).collect()
}
