//! Compressed events, compressed columns and MySQL's compressed transactions.

use std::cell::RefCell;
use std::io::{self, BufRead, Read};

use flate2::{Decompress, FlushDecompress, Status};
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

/// The length that a compressed tail or value claims, before it is inflated. 0 if it is not compressed.
pub fn claimed_len(input: &[u8]) -> u64 {
    match input.split_first() {
        Some((header, rest)) if header >> 4 == 8 => rest.get(..usize::from(header & 7)).map_or(0, big_endian),
        _ => 0,
    }
}

thread_local! {
    /// Making one costs more than inflating a small value.
    static INFLATER: RefCell<Decompress> = RefCell::new(Decompress::new(true));
}

/// `out` grows with what the stream really yields, never by the length that it claims.
fn inflate(input: &[u8], length_width: u8, bare: bool, out: &mut Vec<u8>) -> Decoded<()> {
    const LEAST_STEP: usize = 64 << 10;
    let (stream, length) = bytes(input, length_width.into())?;
    let length = big_endian(length);
    if length > MAX_INFLATED_LEN {
        return Err(Malformed::because(format!("it claims to inflate to {length} bytes, above the limit of 1 GiB")));
    }
    out.clear();
    INFLATER.with_borrow_mut(|inflater| {
        inflater.reset(!bare);
        loop {
            let filled = out.len();
            let consumed = inflater.total_in() as usize;
            // One byte beyond the stated length shows a stream that is too long.
            out.resize((length as usize + 1).min(2 * filled + LEAST_STEP), 0);
            let status = inflater.decompress(&stream[consumed..], &mut out[filled..], FlushDecompress::None);
            out.truncate(inflater.total_out() as usize);
            match status {
                Ok(Status::StreamEnd) if out.len() as u64 == length => return Ok(()),
                Ok(Status::Ok) if out.len() > filled && out.len() as u64 <= length => {}
                _ => return Err(Malformed::new("compressed data does not inflate to its stated length")),
            }
        }
    })
}

/// What a Transaction_payload event holds.
pub struct Payload<'a> {
    is_compressed: bool,
    /// As the event states it.
    pub inflated_len: u64,
    /// It ends where the event's body does.
    pub stream: &'a [u8],
}

impl<'a> Payload<'a> {
    pub fn parse(body: &'a [u8]) -> Decoded<Self> {
        const ZSTD: u64 = 0;
        const NONE: u64 = 255;
        const COMPRESSION_TYPE_FIELD: u64 = 2;
        const UNCOMPRESSED_SIZE_FIELD: u64 = 3;
        let mut rest = body;
        let mut algorithm = NONE;
        let mut inflated_len = body.len() as u64;
        while rest.first() != Some(&0) {
            let (after, (field, value)) = (packed, packed_bytes).parse(rest)?;
            match field {
                COMPRESSION_TYPE_FIELD => algorithm = packed(value)?.1,
                UNCOMPRESSED_SIZE_FIELD => inflated_len = packed(value)?.1,
                _ => {}
            }
            rest = after;
        }
        if !matches!(algorithm, ZSTD | NONE) {
            return Err(Malformed::new("the transaction's compression method is unknown"));
        }
        Ok(Self { is_compressed: algorithm == ZSTD, inflated_len, stream: &rest[1..] })
    }

    /// Its events, up to the stated length. `stream` must give the bytes of [`Self::stream`].
    pub fn events<'b>(&self, stream: impl BufRead + 'b) -> Decoded<Box<dyn Read + 'b>> {
        if !self.is_compressed {
            return Ok(Box::new(stream));
        }
        let decoder = zstd::Decoder::with_buffer(stream).map_err(|error| Malformed::library("zstd", error))?;
        Ok(Box::new(decoder.take(self.inflated_len)))
    }

    /// All its events at once. This takes room for the stated length, so that must be known to be small.
    pub fn small_events(&self, inflater: &mut zstd::bulk::Decompressor) -> io::Result<Vec<u8>> {
        if !self.is_compressed {
            return Ok(self.stream.to_vec());
        }
        inflater.decompress(self.stream, self.inflated_len as usize)
    }
}
