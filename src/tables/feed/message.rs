//! The bytes of a message. A row is a mark, its flags, its layout's fingerprint, the length of the first of its two
//! tuples, and those. Anything else is an instruction.

use std::hash::BuildHasher;

use crate::tables::model::{Layout, Tuple};

const ROW_MARK: u8 = 0;

#[derive(Clone, Copy)]
pub struct RowMessage<'a> {
    pub flags: RowFlags,
    pub fingerprint: u64,
    /// Each is there even if the filters leave it out, since its cascades may reach rows that they keep.
    pub before: Option<Tuple<'a>>,
    pub after: Option<Tuple<'a>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct RowFlags(u8);

impl RowFlags {
    /// The filters keep the row as it was.
    pub const KEEPS_BEFORE: Self = Self(1);
    pub const KEEPS_AFTER: Self = Self(1 << 1);
    /// The source carried out no cascade, or logged what it did.
    pub const NO_CASCADES: Self = Self(1 << 2);
    /// The log lacks a generated column.
    pub const LACKS_GENERATED: Self = Self(1 << 3);
    /// The log lacks another column.
    pub const LACKS_STORED: Self = Self(1 << 4);
    /// It belongs to a load of some of its table's rows.
    pub const OF_PARTIAL_LOAD: Self = Self(1 << 5);
    /// A unique column has text that reads as other bytes of its charset do.
    pub const AMBIGUOUS_KEY: Self = Self(1 << 6);

    #[inline]
    pub fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    #[inline]
    pub fn add_if(&mut self, holds: bool, flag: Self) {
        if holds {
            self.0 |= flag.0;
        }
    }
}

/// It holds only within a process.
pub fn fingerprint(layout: &Layout) -> u64 {
    std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default().hash_one(layout)
}

impl<'a> RowMessage<'a> {
    /// `None` for an instruction.
    #[inline]
    pub fn read(body: &'a [u8]) -> Option<Self> {
        let [ROW_MARK, flags, rest @ ..] = body else { return None };
        let (fingerprint, rest) = rest.split_first_chunk()?;
        let (length, rest) = rest.split_first_chunk()?;
        let (before, after) = rest.split_at_checked(u64::from_le_bytes(*length) as usize)?;
        let tuple = |bytes: &'a [u8]| (!bytes.is_empty()).then_some(Tuple(bytes));
        Some(Self {
            flags: RowFlags(*flags),
            fingerprint: u64::from_le_bytes(*fingerprint),
            before: tuple(before),
            after: tuple(after),
        })
    }
}

/// A row message whose tuples are being appended.
pub(super) struct RowWriter {
    start: usize,
    before_length: usize,
}

impl RowWriter {
    const HEAD_BYTES: usize = 18;

    #[inline]
    pub fn begin(out: &mut Vec<u8>) -> Self {
        let start = out.len();
        out.extend_from_slice(&[ROW_MARK; Self::HEAD_BYTES]);
        Self { start, before_length: 0 }
    }

    #[inline]
    pub fn end_before(&mut self, out: &[u8]) {
        self.before_length = out.len() - self.start - Self::HEAD_BYTES;
    }

    #[inline]
    pub fn end(self, flags: RowFlags, fingerprint: u64, out: &mut [u8]) {
        let head = &mut out[self.start..][..Self::HEAD_BYTES];
        head[1] = flags.0;
        head[2..10].copy_from_slice(&fingerprint.to_le_bytes());
        head[10..].copy_from_slice(&(self.before_length as u64).to_le_bytes());
    }
}
