//! A message's key, as Maxwell writes it.

use super::columns::Columns;
use crate::binlog::Decoded;
use crate::binlog::value::write_uuid;
use crate::change::Origin;
use crate::format::maxwell::value;
use crate::format::{close, escape};
use crate::settings::value::Choice;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum KeyFormat {
    /// `{"database":"d","table":"t","pk.id":1}`
    #[default]
    Hash,
    /// `["d","t",[{"id":1}]]`
    Array,
}

impl Choice for KeyFormat {
    const WORDS: &[(&str, Self)] = &[("hash", Self::Hash), ("array", Self::Array)];
}

impl KeyFormat {
    pub(super) fn write(self, origin: &Origin, columns: &mut Columns, out: &mut Vec<u8>) -> Decoded<()> {
        match self {
            Self::Hash => write_hash(origin, columns, out),
            Self::Array => write_array(columns, out),
        }
    }
}

fn write_hash(origin: &Origin, columns: &mut Columns, out: &mut Vec<u8>) -> Decoded<()> {
    out.extend_from_slice(b"{\"database\":");
    escape::json_string(&columns.table().database, out);
    out.extend_from_slice(b",\"table\":");
    escape::json_string(&columns.table().table, out);
    let names = columns.key_names();
    for name in &names {
        out.extend_from_slice(b",\"pk.");
        escape::json(name.as_bytes(), out);
        out.extend_from_slice(b"\":");
        value::write(columns.value(name)?, out);
    }
    if names.is_empty() {
        out.extend_from_slice(b",\"_uuid\":\"");
        write_stand_in_uuid(origin, out);
        out.push(b'"');
    }
    out.push(b'}');
    Ok(())
}

fn write_array(columns: &mut Columns, out: &mut Vec<u8>) -> Decoded<()> {
    out.push(b'[');
    escape::json_string(&columns.table().database, out);
    out.push(b',');
    escape::json_string(&columns.table().table, out);
    out.extend_from_slice(b",[");
    for name in columns.key_names() {
        out.push(b'{');
        escape::json_string(&name, out);
        out.push(b':');
        value::write(columns.value(&name)?, out);
        out.extend_from_slice(b"},");
    }
    close(b']', out);
    out.push(b']');
    Ok(())
}

/// Maxwell takes a random UUID where there is no key. This one is as unique, and a repeat of the message has the same.
pub(super) fn write_stand_in_uuid(origin: &Origin, out: &mut Vec<u8>) {
    let digest = openssl::sha::sha256(origin.id().to_string().as_bytes());
    let uuid = uuid::Builder::from_random_bytes(std::array::from_fn(|index| digest[index])).into_uuid();
    write_uuid(uuid.as_bytes(), out);
}
