//! Compressed events, compressed columns and MySQL's compressed transactions.

use std::io::Read;

use flate2::bufread::{DeflateDecoder, ZlibDecoder};
use nom::Parser;
use nom::number::complete::le_u8;

use super::{Decoded, Malformed, big_endian, bytes, packed, packed_bytes};

/// The server refuses to inflate more than this, too.
pub const MAX_INFLATED_LEN: u64 = 1 << 30;

/// The tail of a compressed Query or rows event.
pub fn inflate_event(input: &[u8], out: &mut Vec<u8>) -> Decoded<()> {
    match le_u8(input)? {
        (rest, header) if header & 0xF0 == 0x80 => inflate(rest, header & 7, false, out),
        _ => Err(Malformed::new("the event's compression method is unknown")),
    }
}

/// The value of a column declared COMPRESSED.
pub fn inflate_column<'a>(input: &'a [u8], out: &'a mut Vec<u8>) -> Decoded<&'a [u8]> {
    match input.split_first() {
        None => Ok(input),
        Some((header, rest)) if header >> 4 == 0 => Ok(rest),
        Some((header, rest)) if header >> 4 == 8 => {
            inflate(rest, header & 7, header & 8 != 0, out)?;
            Ok(out)
        }
        Some(_) => Err(Malformed::new("a column's compression method is unknown")),
    }
}

/// `out` grows with what the stream really yields, never by the length that it claims.
fn inflate(input: &[u8], length_width: u8, bare: bool, out: &mut Vec<u8>) -> Decoded<()> {
    let (stream, length) = bytes(input, length_width.into())?;
    let length = big_endian(length);
    if length > MAX_INFLATED_LEN {
        return Err(Malformed::because(format!("it claims to inflate to {length} bytes, above the limit of 1 GiB")));
    }
    out.clear();
    let inflated = if bare {
        DeflateDecoder::new(stream).take(length + 1).read_to_end(out)
    } else {
        ZlibDecoder::new(stream).take(length + 1).read_to_end(out)
    };
    match inflated {
        Ok(count) if count as u64 == length => Ok(()),
        _ => Err(Malformed::new("compressed data does not inflate to its stated length")),
    }
}

/// The events inside a Transaction_payload event, as a stream that ends at the stated size.
pub fn payload(body: &[u8]) -> Decoded<Box<dyn Read + '_>> {
    const ZSTD: u64 = 0;
    const NONE: u64 = 255;
    const COMPRESSION_TYPE_FIELD: u64 = 2;
    const UNCOMPRESSED_SIZE_FIELD: u64 = 3;
    let mut rest = body;
    let mut algorithm = NONE;
    let mut size = body.len() as u64;
    while rest.first() != Some(&0) {
        let (after, (field, value)) = (packed, packed_bytes).parse(rest)?;
        match field {
            COMPRESSION_TYPE_FIELD => algorithm = packed(value)?.1,
            UNCOMPRESSED_SIZE_FIELD => size = packed(value)?.1,
            _ => {}
        }
        rest = after;
    }
    let stream = &rest[1..];
    match algorithm {
        NONE => Ok(Box::new(stream)),
        ZSTD => match zstd::Decoder::with_buffer(stream) {
            Ok(decoder) => Ok(Box::new(decoder.take(size))),
            Err(error) => Err(Malformed::library("zstd", error)),
        },
        _ => Err(Malformed::new("the transaction's compression method is unknown")),
    }
}
