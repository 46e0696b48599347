//! Rows that were read from a table or a dump, and the markers around them.

use std::sync::Arc;

use super::plan::TablePlan;
use super::row::Image;
use crate::binlog::rows::Cell;
use crate::binlog::{Decoded, packed_bytes};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MarkerKind {
    Begin,
    End,
}

/// The start or the end of a table's load.
#[derive(Debug, Clone, Copy)]
pub struct LoadMarker {
    pub kind: MarkerKind,
    /// The load has a condition, so a consumer must keep the table's other rows.
    pub is_partial: bool,
}

/// Rows as the server's text protocol has them: each value is a length and its bytes, or the mark of a NULL.
#[derive(Default)]
pub struct PrintedRows {
    pub bytes: Vec<u8>,
    pub count: u64,
    /// Which of the table's columns a row has, in the order of its values.
    pub columns: Arc<[usize]>,
}

const NULL: u8 = 0xFB;

impl PrintedRows {
    pub fn push_value(&mut self, value: Option<&[u8]>) {
        const EIGHT_BYTES_FOLLOW: u8 = 0xFE;
        let Some(value) = value else { return self.bytes.push(NULL) };
        if value.len() < usize::from(NULL) {
            self.bytes.push(value.len() as u8);
        } else {
            self.bytes.push(EIGHT_BYTES_FOLLOW);
            self.bytes.extend((value.len() as u64).to_le_bytes());
        }
        self.bytes.extend_from_slice(value);
    }

    /// `visit` gets each row's image, and its bytes.
    #[inline]
    pub fn each_row<E: From<crate::binlog::Malformed>>(
        &self,
        table: &TablePlan,
        mut visit: impl FnMut(Image, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut cells = vec![Cell::Absent; table.layout.columns.len()];
        let mut start = 0;
        for _ in 0..self.count {
            let end = self.split_row(start, &mut cells)?;
            visit(Image { table, cells: &cells, images: &self.bytes, rebuilt: &[] }, &self.bytes[start..end])?;
            start = end;
        }
        Ok(())
    }

    /// Returns where the row ends.
    #[inline]
    fn split_row(&self, mut offset: usize, cells: &mut [Cell]) -> Decoded<usize> {
        for &column in self.columns.iter() {
            if self.bytes.get(offset) == Some(&NULL) {
                offset += 1;
                cells[column] = Cell::Null;
            } else {
                let (rest, value) = packed_bytes(&self.bytes[offset..])?;
                offset = self.bytes.len() - rest.len();
                cells[column] = Cell::Stored(offset - value.len(), offset);
            }
        }
        Ok(offset)
    }
}
