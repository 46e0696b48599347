//! A change as a stream stores it, which is as an AMQP 1.0 message: its properties, its headers and its body.

use std::sync::Arc;

use bytes::BufMut;

use super::protocol::{begin_sized, fill_in_size};
use crate::binlog::gtid::Gtid;
use crate::change::KeyColumns;
use crate::change::addressing::header_name;
use crate::messages::sink::rabbitmq::header;
use crate::pipeline::message::Batch;

/// All but the body takes at most this much. Nearly all of it is for the longest names that a key can have.
pub const MOST_OVERHEAD_BYTES: usize = 8 << 10;

const MESSAGE_ANNOTATIONS: [u8; 3] = [0x00, 0x53, 0x72];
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

/// The broker shows this as the type to a consumer of AMQP 0-9-1. It takes it from the annotations, but before 3.13
/// from the application's properties.
const BASIC_TYPE: &str = "x-basic-type";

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
        let own_id = batch.header(index, header_name::ID);
        let kind = own_id.and_then(|_| batch.header(index, header_name::TYPE));
        if let Some(kind) = kind {
            write_type(kind, out);
        }
        write_properties(batch, index, own_id, out);
        self.write_headers(batch, index, kind, out);
        let body = batch.body(index);
        out.put_slice(&DATA);
        out.put_u8(BINARY_32);
        out.put_u32(body.len() as u32);
        out.put_slice(body);
    }

    fn write_headers(&mut self, batch: &Batch, index: usize, kind: Option<&[u8]>, out: &mut Vec<u8>) {
        let gtid = self.gtid.get(header::GTID, batch.transaction(index).gtid.as_ref(), Gtid::to_string);
        let key = self.key_columns.get(header::PRIMARY_KEY, batch.key_columns(index), |columns| columns.to_json());
        let own = batch.headers(index).filter(|header| *header.name != *header_name::CONTENT_TYPE);
        let own = own.map(|header| (&*header.name, &*header.value)).chain(kind.map(|kind| (BASIC_TYPE, kind)));
        let count = 1 + u32::from(!gtid.is_empty()) + u32::from(!key.is_empty()) + own.clone().count() as u32;
        out.put_slice(&APPLICATION_PROPERTIES);
        out.put_u8(MAP_32);
        let size_at = begin_sized(out);
        // A map counts its names and its values.
        out.put_u32(2 * count);
        out.put_slice(gtid);
        out.put_slice(key);
        for (name, value) in own {
            put_string(name, out);
            put_string(&String::from_utf8_lossy(value), out);
        }
        put_string(header::COMMIT, out);
        out.put_u8(if batch.envelope(index).ends_transaction { TRUE } else { FALSE });
        fill_in_size(size_at, out);
    }
}

fn write_type(kind: &[u8], out: &mut Vec<u8>) {
    out.put_slice(&MESSAGE_ANNOTATIONS);
    out.put_u8(MAP_32);
    let size_at = begin_sized(out);
    out.put_u32(2);
    out.put_slice(&[SYMBOL_8, BASIC_TYPE.len() as u8]);
    out.put_slice(BASIC_TYPE.as_bytes());
    put_string(&String::from_utf8_lossy(kind), out);
    fill_in_size(size_at, out);
}

/// Properties are a list. The message id is its first item, and the content type its seventh.
fn write_properties(batch: &Batch, index: usize, own_id: Option<&[u8]>, out: &mut Vec<u8>) {
    out.put_slice(&PROPERTIES);
    out.put_u8(LIST_32);
    let size_at = begin_sized(out);
    out.put_u32(7);

    if let Some(id) = own_id {
        put_string(&String::from_utf8_lossy(id), out);
    } else {
        out.put_slice(&[STRING_8, 0]);
        let id_at = out.len();
        batch.envelope(index).id.write(out);
        out[id_at - 1] = (out.len() - id_at) as u8;
    }

    out.put_slice(&[NULL; 5]);
    let media_type = batch.header(index, header_name::CONTENT_TYPE).unwrap_or(batch.encoding().media_type.as_bytes());
    out.put_slice(&[SYMBOL_8, media_type.len() as u8]);
    out.put_slice(media_type);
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
