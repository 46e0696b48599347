//! Cuts the images of a rows event into cells.

use super::plan::REFRESH_DEFINITION;
use crate::base::error::Error;
use crate::binlog::rows::{Cell, PresentColumns, Rows, RowsKind};
use crate::binlog::value::{Codec, Scratch, json};
use crate::binlog::{Decoded, Malformed, rows, shrink_buffer};
use crate::change::{EmitResult, Image, RowChange, TablePlan, Warnings};

#[derive(Default)]
pub(super) struct Buffers {
    first: Vec<Cell>,
    second: Vec<Cell>,
    rebuilt: Vec<u8>,
    scratch: Scratch,
}

impl Buffers {
    pub fn shrink(&mut self) {
        shrink_buffer(&mut self.rebuilt);
        self.scratch.shrink();
    }
}

pub(super) struct RowReader<'a> {
    rows: &'a Rows<'a>,
    images: &'a [u8],
    table: &'a TablePlan,
    /// `None` if a value that the log gives only a part of is an error.
    warnings: Option<&'a Warnings>,
}

impl<'a> RowReader<'a> {
    pub fn new(rows: &'a Rows<'a>, images: &'a [u8], table: &'a TablePlan, warnings: Option<&'a Warnings>) -> Self {
        Self { rows, images, table, warnings }
    }

    #[inline]
    pub fn each_row(
        &self,
        buffers: &mut Buffers,
        mut visit: impl FnMut(RowChange, &mut Scratch) -> EmitResult,
    ) -> EmitResult {
        let Self { rows, images, table, .. } = *self;
        let widths = &table.layout.widths;
        let first = PresentColumns::new(rows.present, widths.len());
        let second = PresentColumns::new(rows.present_after, widths.len());
        // A row of nothing but defaults takes no bytes under a minimal image.
        let mut is_due = first.count == 0 && rows.kind == RowsKind::Write;
        let mut offset = 0;
        while offset < images.len() || is_due {
            is_due = false;
            let start = offset;
            offset = rows::split_image(images, offset, widths, first, &mut buffers.first)?;
            if rows.partial_json {
                offset = self.split_partial(offset, second, buffers)?;
            } else if rows.kind == RowsKind::Update {
                offset = rows::split_image(images, offset, widths, second, &mut buffers.second)?;
            }
            if offset == start && offset < images.len() {
                return Err(Malformed::new("a rows event has bytes but no columns").into());
            }
            let image = |cells| Some(Image { table, cells, images, rebuilt: &buffers.rebuilt });
            let (before, after) = match rows.kind {
                RowsKind::Write => (None, image(&buffers.first)),
                RowsKind::Update => (image(&buffers.first), image(&buffers.second)),
                RowsKind::Delete => (image(&buffers.first), None),
            };
            visit(RowChange { table, before, after }, &mut buffers.scratch)?;
        }
        Ok(())
    }

    /// An after image in which JSON columns may hold changes to the old document.
    #[cold]
    fn split_partial(&self, offset: usize, present: PresentColumns, buffers: &mut Buffers) -> Decoded<usize> {
        let images = self.images;
        let layout = &self.table.layout;
        let json_columns =
            || layout.columns.iter().enumerate().filter(|(_, column)| matches!(column.codec, Codec::BinaryJson));
        let (marks, offset) = rows::partial_json_bitmap(images, offset, json_columns().count())?;
        let end = rows::split_image(images, offset, &layout.widths, present, &mut buffers.second)?;
        buffers.rebuilt.clear();
        for (_, (index, column)) in json_columns().enumerate().filter(|(mark, _)| crate::binlog::bit(marks, *mark)) {
            let Cell::Stored(from, to) = buffers.second[index] else { continue };
            buffers.second[index] = if let Cell::Stored(old_from, old_to) = buffers.first[index] {
                let start = buffers.rebuilt.len();
                json::write(&images[old_from..old_to], &images[from..to], &mut buffers.rebuilt)?;
                Cell::Rebuilt(start, buffers.rebuilt.len())
            } else {
                let lack =
                    Malformed::new("binlog_row_value_options has logged a part of a JSON value, without the old one");
                self.warnings.ok_or(lack)?.warn_once("partial JSON", &self.table.name, || {
                    format!(
                        "{}: a partial update of the JSON column {} comes without the old document, so the column is \
                         left out; set binlog_row_image=FULL, or clear binlog_row_value_options",
                        self.table.name,
                        column.name.escape_debug()
                    )
                });
                Cell::Absent
            };
        }
        Ok(end)
    }

    /// Decodes every value once, to see that old temporal columns without a fraction explain all of the bytes.
    #[cold]
    pub fn prove_fit(&self, buffers: &mut Buffers) -> EmitResult {
        let fits = self.each_row(buffers, |change, scratch| {
            for image in [change.before, change.after].into_iter().flatten() {
                for column in 0..self.table.layout.columns.len() {
                    image.value(column, scratch)?;
                }
            }
            Ok(())
        });
        let name = &self.table.name;
        if fits.is_err() {
            let message = format!("{name} has times in an old format, whose precision is not in the log");
            return Err(Error::lasting(message).with_remedy(REFRESH_DEFINITION).into());
        }
        Ok(())
    }
}
