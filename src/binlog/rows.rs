//! Rows events, and the cutting of their images into cells.

use nom::Parser;
use nom::number::complete::{le_u8, le_u16, le_u32};

use super::event::{Event, kind};
use super::value::Width;
use super::{Decoded, Malformed, bit, bytes, compress, little_endian, packed, uint};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RowsKind {
    Write,
    Update,
    Delete,
}

#[derive(Debug, Clone, Copy)]
pub struct Rows<'a> {
    pub kind: RowsKind,
    pub table_id: u64,
    pub ends_statement: bool,
    /// The session had `foreign_key_checks` off.
    pub skips_foreign_keys: bool,
    /// The rows that foreign keys change are in the log too (MySQL 9.6).
    pub logs_cascades: bool,
    pub column_count: usize,
    /// Which columns the first image of each row holds.
    pub present: &'a [u8],
    /// The same for an update's after image.
    pub present_after: &'a [u8],
    /// After images may hold changes to JSON documents in place of the documents (MySQL).
    pub partial_json: bool,
    compressed: bool,
    tail: &'a [u8],
}

impl<'a> Rows<'a> {
    #[inline(always)]
    pub fn parse(event: &Event<'a>) -> Decoded<Self> {
        use kind::*;
        let code = event.header.kind;
        let kind = match code {
            WRITE_ROWS_V1 | WRITE_ROWS | WRITE_ROWS_COMPRESSED_V1 | WRITE_ROWS_COMPRESSED => RowsKind::Write,
            DELETE_ROWS_V1 | DELETE_ROWS | DELETE_ROWS_COMPRESSED_V1 | DELETE_ROWS_COMPRESSED => RowsKind::Delete,
            _ => RowsKind::Update,
        };
        let (rest, table_id) = uint(event.body, 6)?;
        let (mut rest, flags) = uint(rest, 2)?;
        if matches!(code, WRITE_ROWS..=PARTIAL_UPDATE_ROWS | WRITE_ROWS_COMPRESSED..=DELETE_ROWS_COMPRESSED) {
            let (_, extra_length) = le_u16(rest)?;
            (rest, _) = bytes(rest, extra_length.max(2).into())?;
        }
        let (rest, column_count) = packed(rest)?;
        let bitmap_length = column_count.div_ceil(8);
        let (rest, present) = bytes(rest, bitmap_length)?;
        let (tail, present_after) = bytes(rest, if kind == RowsKind::Update { bitmap_length } else { 0 })?;
        Ok(Self {
            kind,
            table_id,
            ends_statement: flags & 1 != 0,
            skips_foreign_keys: flags & 2 != 0,
            logs_cascades: flags & 0x10 != 0,
            column_count: column_count as usize,
            present,
            present_after,
            partial_json: code == PARTIAL_UPDATE_ROWS,
            compressed: code >= WRITE_ROWS_COMPRESSED_V1,
            tail,
        })
    }

    /// Whether the event only closes a statement, and so needs no table map.
    pub fn is_marker(&self) -> bool {
        self.tail.is_empty() && self.table_id & 0xFF_FFFF == 0xFF_FFFF
    }

    /// The size of the images, as the event states it.
    #[inline]
    pub fn images_len(&self) -> u64 {
        if self.compressed { compress::claimed_len(self.tail) } else { self.tail.len() as u64 }
    }

    /// The images, back to back. `inflated` receives those of a compressed event.
    #[inline]
    pub fn images<'b>(&self, inflated: &'b mut Vec<u8>) -> Decoded<&'b [u8]>
    where
        'a: 'b,
    {
        if !self.compressed {
            return Ok(self.tail);
        }
        compress::inflate_event(self.tail, inflated)?;
        Ok(inflated)
    }
}

/// One column of one image, as offsets so that a buffer of cells can serve every event.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cell {
    Absent,
    Null,
    /// A range of the images, without the length prefix.
    Stored(usize, usize),
    /// A range of the side buffer that holds documents rebuilt from partial JSON updates.
    Rebuilt(usize, usize),
}

/// The columns that an image holds.
#[derive(Clone, Copy)]
pub struct PresentColumns<'a> {
    bitmap: &'a [u8],
    pub count: usize,
}

impl<'a> PresentColumns<'a> {
    /// The bits past the table's last column are often set too, and do not count.
    #[inline]
    pub fn new(bitmap: &'a [u8], column_count: usize) -> Self {
        let used = |(index, byte): (usize, &u8)| {
            let bits = column_count.saturating_sub(index * 8).min(8);
            (u32::from(*byte) & ((1 << bits) - 1)).count_ones() as usize
        };
        Self { bitmap, count: bitmap.iter().enumerate().map(used).sum() }
    }
}

/// Cuts the image at `offset` into one cell per column, and returns where it ends.
#[inline]
pub fn split_image(
    images: &[u8],
    mut offset: usize,
    widths: &[Width],
    present: PresentColumns,
    cells: &mut Vec<Cell>,
) -> Decoded<usize> {
    const OVERRUN: Malformed = Malformed::new("a row runs past the end of its event");
    let nulls = images.get(offset..offset + present.count.div_ceil(8)).ok_or(OVERRUN)?;
    offset += nulls.len();
    cells.resize(widths.len(), Cell::Absent);
    let mut stored = |width: Width| {
        let length = match width {
            Width::Fixed(length) => usize::from(length),
            Width::Prefixed(size) => {
                let prefix = images.get(offset..offset + usize::from(size))?;
                offset += prefix.len();
                little_endian(prefix) as usize
            }
        };
        offset += length;
        Some(Cell::Stored(offset - length, offset))
    };
    let is_whole = present.count == widths.len();
    if is_whole && !has_any_bit(nulls, widths.len()) {
        for (cell, &width) in cells.iter_mut().zip(widths) {
            let Some(found) = stored(width) else { return Err(OVERRUN) };
            *cell = found;
        }
        return if offset > images.len() { Err(OVERRUN) } else { Ok(offset) };
    }
    let mut seen = 0;
    for (column, (cell, &width)) in cells.iter_mut().zip(widths).enumerate() {
        if !is_whole && !bit(present.bitmap, column) {
            *cell = Cell::Absent;
            continue;
        }
        *cell = if bit(nulls, seen) {
            Cell::Null
        } else if let Some(cell) = stored(width) {
            cell
        } else {
            return Err(OVERRUN);
        };
        seen += 1;
    }
    if offset > images.len() { Err(OVERRUN) } else { Ok(offset) }
}

/// Whether one of the first `count` bits is set. Servers set the spare bits after them.
#[inline]
fn has_any_bit(bitmap: &[u8], count: usize) -> bool {
    let Some((last, whole)) = bitmap.split_last() else { return false };
    let spare_bits = 8 * bitmap.len() - count;
    last << spare_bits != 0 || whole.iter().any(|&byte| byte != 0)
}

/// Reads what precedes an after image in a partial update: a bitmap with a bit per JSON column, and where it ends.
pub fn partial_json_bitmap(images: &[u8], offset: usize, json_columns: usize) -> Decoded<(&[u8], usize)> {
    let (rest, options) = packed(images.get(offset..).unwrap_or_default())?;
    let (rest, bitmap) = bytes(rest, if options & 1 == 1 { json_columns.div_ceil(8) as u64 } else { 0 })?;
    Ok((bitmap, images.len() - rest.len()))
}

/// A piece of a rows event that was too large to write whole (MariaDB 12.3).
pub struct Fragment<'a> {
    pub total: u32,
    /// Counted from 1.
    pub number: u32,
    pub data: &'a [u8],
}

impl<'a> Fragment<'a> {
    /// Two images of a row at the server's limit, with room to spare.
    pub const MAX_JOINED_LEN: u64 = 8 << 30;

    pub fn parse(body: &'a [u8]) -> Decoded<Self> {
        let (rest, (total, number, flags)) = (le_u32, le_u32, le_u8).parse(body)?;
        let (data, _original_size) = bytes(rest, if flags & 1 == 1 { 8 } else { 0 })?;
        Ok(Self { total, number, data })
    }
}
