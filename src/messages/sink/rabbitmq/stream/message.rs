//! A change as a stream stores it, which is as an AMQP 1.0 message: its properties, its headers and its body.

use std::sync::Arc;

use bytes::BufMut;

use super::protocol::{begin_sized, fill_in_size};
use crate::binlog::gtid::Gtid;
use crate::change::KeyColumns;
use crate::messages::sink::rabbitmq::header;
use crate::pipeline::message::Batch;

/// All but the body takes at most this much. Nearly all of it is for the longest names that a key can have.
pub const MOST_OVERHEAD_BYTES: usize = 8 << 10;

const PROPERTIES: [u8; 3] = [0x00, 0x53, 0x73];
const APPLICATION_PROPERTIES: [u8; 3] = [0x00, 0x53, 0x74];
const DATA: [u8; 3] = [0x00, 0x53, 0x75];

const NULL: u8 = 0x40;
const TRUE: u8 = 0x41;
const FALSE: u8 = 0x42;
const STRING_8: u8 = 0xA1;
const SYMBOL_8: u8 = 0xA3;
const BINARY_32: u8 = 0xB0;
const STRING_32: u8 = 0xB1;
const LIST_32: u8 = 0xD0;
const MAP_32: u8 = 0xD1;

/// Keeps the headers that one message shares with the next.
#[derive(Default)]
pub struct MessageEncoder {
    gtid: CachedHeader<Gtid>,
    key_columns: CachedHeader<Arc<KeyColumns>>,
}

struct CachedHeader<T> {
    value: Option<T>,
    /// The name and the value; empty if there is no value.
    bytes: Vec<u8>,
}

impl<T> Default for CachedHeader<T> {
    fn default() -> Self {
        Self { value: None, bytes: Vec::new() }
    }
}

impl<T: Clone + PartialEq> CachedHeader<T> {
    fn get(&mut self, name: &str, value: Option<&T>, spell: impl FnOnce(&T) -> String) -> &[u8] {
        if self.value.as_ref() != value {
            self.value = value.cloned();
            self.bytes.clear();
            if let Some(value) = value {
                put_string(name, &mut self.bytes);
                put_string(&spell(value), &mut self.bytes);
            }
        }
        &self.bytes
    }
}

impl MessageEncoder {
    pub fn write(&mut self, batch: &Batch, index: usize, out: &mut Vec<u8>) {
        write_properties(batch, index, out);
        self.write_headers(batch, index, out);
        let body = batch.body(index);
        out.put_slice(&DATA);
        out.put_u8(BINARY_32);
        out.put_u32(body.len() as u32);
        out.put_slice(body);
    }

    fn write_headers(&mut self, batch: &Batch, index: usize, out: &mut Vec<u8>) {
        let gtid = self.gtid.get(header::GTID, batch.transaction(index).gtid.as_ref(), Gtid::to_string);
        let key = self.key_columns.get(header::PRIMARY_KEY, batch.key_columns(index), |columns| columns.to_json());
        let own = batch.header(index);
        let count = 1 + u32::from(!gtid.is_empty()) + u32::from(!key.is_empty()) + u32::from(own.is_some());
        out.put_slice(&APPLICATION_PROPERTIES);
        out.put_u8(MAP_32);
        let size_at = begin_sized(out);
        // A map counts its names and its values.
        out.put_u32(2 * count);
        out.put_slice(gtid);
        out.put_slice(key);
        if let Some(own) = own {
            put_string(own.name, out);
            put_string(&String::from_utf8_lossy(&own.value), out);
        }
        put_string(header::COMMIT, out);
        out.put_u8(if batch.envelope(index).ends_transaction { TRUE } else { FALSE });
        fill_in_size(size_at, out);
    }
}

/// Properties are a list. The message id is its first item, and the content type its seventh.
fn write_properties(batch: &Batch, index: usize, out: &mut Vec<u8>) {
    out.put_slice(&PROPERTIES);
    out.put_u8(LIST_32);
    let size_at = begin_sized(out);
    out.put_u32(7);

    out.put_slice(&[STRING_8, 0]);
    let id_at = out.len();
    batch.envelope(index).id.write(out);
    out[id_at - 1] = (out.len() - id_at) as u8;

    out.put_slice(&[NULL; 5]);
    let media_type = batch.encoding().media_type;
    out.put_slice(&[SYMBOL_8, media_type.len() as u8]);
    out.put_slice(media_type.as_bytes());
    fill_in_size(size_at, out);
}

fn put_string(text: &str, out: &mut Vec<u8>) {
    if let Ok(length) = u8::try_from(text.len()) {
        out.put_slice(&[STRING_8, length]);
    } else {
        out.put_u8(STRING_32);
        out.put_u32(text.len() as u32);
    }
    out.put_slice(text.as_bytes());
}
