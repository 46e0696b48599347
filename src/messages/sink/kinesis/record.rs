//! One record: a partition key, and one or more messages.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use md5::{Digest, Md5};
use serde::Serialize;

use crate::base::settings::value::Choice;

const MOST_KEY_CHARACTERS: usize = 256;
const MOST_KEY_BYTES: usize = 4 * MOST_KEY_CHARACTERS;
/// What aggregation adds to each message at most, and to the record beside its key.
pub const MESSAGE_OVERHEAD: usize = 12;
const RECORD_OVERHEAD: usize = 32;
/// What a record with its key may have in every stream.
pub const USUAL_RECORD_BYTES: usize = 1 << 20;
/// What a record needs beside one message. An aggregated one has the key twice.
pub const MOST_OVERHEAD_BYTES: usize = 2 * MOST_KEY_BYTES + MESSAGE_OVERHEAD + RECORD_OVERHEAD;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Aggregation {
    #[default]
    None,
    /// Each message is followed by a newline.
    Lines,
    /// As the Kinesis Producer Library packs them.
    Kpl,
}

impl Choice for Aggregation {
    const WORDS: &[(&str, Self)] = &[("none", Self::None), ("lines", Self::Lines), ("kpl", Self::Kpl)];
}

#[derive(Clone, Copy)]
pub struct RecordForm {
    pub aggregation: Aggregation,
    pub hashes_keys: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Record {
    partition_key: String,
    /// In base64.
    data: String,
}

impl RecordForm {
    /// What a record counts towards a request's limit at most, beside its messages.
    pub fn overhead(key: &[u8]) -> usize {
        2 * key.len().clamp(32, MOST_KEY_BYTES) + RECORD_OVERHEAD
    }

    pub fn record(self, key: &[u8], messages: &[&[u8]]) -> Record {
        let partition_key = self.partition_key(key);
        let data = match (self.aggregation, messages) {
            (Aggregation::None | Aggregation::Kpl, [only]) => BASE64_STANDARD.encode(only),
            (Aggregation::Kpl, _) => BASE64_STANDARD.encode(kpl_record(&partition_key, messages)),
            _ => BASE64_STANDARD.encode([&messages.join(&b'\n')[..], b"\n"].concat()),
        };
        Record { partition_key, data }
    }

    /// A key that Kinesis would refuse is hashed too.
    fn partition_key(self, key: &[u8]) -> String {
        let text = String::from_utf8_lossy(key);
        if self.hashes_keys || !(1..=MOST_KEY_CHARACTERS).contains(&text.encode_utf16().count()) {
            return const_hex::encode(Md5::digest(key));
        }
        text.into_owned()
    }
}

/// Four marking bytes, a message of Protocol Buffers, and its MD5.
fn kpl_record(key: &str, messages: &[&[u8]]) -> Vec<u8> {
    const MARK: [u8; 4] = [0xF3, 0x89, 0x9A, 0xC2];
    const KEY_TABLE: u8 = 1;
    const RECORDS: u8 = 3;
    const DATA: u8 = 3;
    /// Field 1 with the number 0.
    const FIRST_KEY: [u8; 2] = [1 << 3, 0];
    let mut out = MARK.to_vec();
    write_field(KEY_TABLE, key.as_bytes(), &mut out);
    for message in messages {
        let mut record = FIRST_KEY.to_vec();
        write_field(DATA, message, &mut record);
        write_field(RECORDS, &record, &mut out);
    }
    let checksum = Md5::digest(&out[MARK.len()..]);
    out.extend_from_slice(&checksum);
    out
}

fn write_field(number: u8, bytes: &[u8], out: &mut Vec<u8>) {
    const HAS_LENGTH: u8 = 2;
    out.push(number << 3 | HAS_LENGTH);
    let mut length = bytes.len();
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
    out.extend_from_slice(bytes);
}
