//! A message's key, as Maxwell writes it.

use super::value;
use crate::base::escape;
use crate::base::settings::value::Choice;
use crate::binlog::Decoded;
use crate::change::Origin;
use crate::messages::format::close;
use crate::pipeline::routing::{Columns, KeyWriter, write_stand_in_uuid};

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
    pub fn writer(self) -> KeyWriter {
        match self {
            Self::Hash => write_hash,
            Self::Array => |_, columns, out| write_array(columns, out),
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
