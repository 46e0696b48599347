//! A row change, borrowed from its event, and the per-table plan that reads it.

use super::plan::TablePlan;
use super::row_filter::{FilteredCell, Verdict};
use super::{EmitError, Operation, Policy};
use crate::base::error::{Error, Remedy};
use crate::binlog::Decoded;
use crate::binlog::rows::Cell;
use crate::binlog::value::{Scratch, Value};

const MAKE_FILTER_TESTABLE: Remedy = Remedy::new(
    "Set binlog_row_image=FULL on the server, and test a column that is not generated. To get past this row, \
     change FILTER",
);

/// One side of a row change.
#[derive(Clone, Copy)]
pub struct Image<'a> {
    pub table: &'a TablePlan,
    pub cells: &'a [Cell],
    pub images: &'a [u8],
    pub rebuilt: &'a [u8],
}

impl<'a> Image<'a> {
    #[inline]
    pub fn has(&self, column: usize) -> bool {
        self.cells[column] != Cell::Absent
    }

    /// The cell's bytes; `None` if it is NULL or absent.
    #[inline]
    pub fn raw(&self, column: usize) -> Option<&'a [u8]> {
        match self.cells[column] {
            Cell::Stored(start, end) => self.images.get(start..end),
            Cell::Rebuilt(start, end) => self.rebuilt.get(start..end),
            Cell::Null | Cell::Absent => None,
        }
    }

    /// Whether both images have the same bytes in this column, and so the same value. NULL has no bytes.
    #[inline]
    pub fn stores_same_as(&self, other: &Self, column: usize) -> bool {
        match (self.cells[column], other.cells[column]) {
            (Cell::Stored(start, end), Cell::Stored(from, to)) => self.images[start..end] == other.images[from..to],
            _ => false,
        }
    }

    /// The value as it is published, so masked if a rule says so. The column must be present.
    #[inline(always)]
    pub fn value<'b>(&self, column: usize, scratch: &'b mut Scratch) -> Decoded<Value<'b>>
    where
        'a: 'b,
    {
        let Some(mask) = &self.table.masks[column] else { return self.true_value(column, scratch) };
        let Some(replacement) = mask.replacement(self.true_value(column, scratch)?) else { return Ok(Value::Null) };
        let buffer = scratch.buffer();
        buffer.extend_from_slice(replacement.as_str().as_bytes());
        Ok(Value::Text(buffer))
    }

    #[inline(always)]
    pub fn true_value<'b>(&self, column: usize, scratch: &'b mut Scratch) -> Decoded<Value<'b>>
    where
        'a: 'b,
    {
        match self.cells[column] {
            Cell::Stored(start, end) => {
                self.table.layout.columns[column].codec.decode(&self.images[start..end], scratch)
            }
            Cell::Rebuilt(start, end) => Ok(Value::Json(&self.rebuilt[start..end])),
            Cell::Null | Cell::Absent => Ok(Value::Null),
        }
    }

    /// Whether this version of a system-versioned row is the one that SELECT shows. Its period ends at the greatest
    /// value, which in every format is all ones but for a sign bit and the microseconds.
    fn is_current(&self, row_end: usize) -> bool {
        self.raw(row_end).is_none_or(|end| matches!(end, [0x7F | 0xFF, 0xFF, 0xFF, 0xFF, ..]))
    }
}

#[derive(Clone, Copy)]
pub struct RowChange<'a> {
    pub table: &'a TablePlan,
    pub before: Option<Image<'a>>,
    pub after: Option<Image<'a>>,
}

impl<'a> RowChange<'a> {
    #[inline]
    pub fn operation(&self) -> Operation {
        match (self.before.is_some(), self.after.is_some()) {
            (true, true) => Operation::Update,
            (true, false) => Operation::Delete,
            _ => Operation::Insert,
        }
    }

    /// The newest image that has this column.
    #[inline]
    pub fn latest(&self, column: usize) -> Option<&Image<'a>> {
        self.after.as_ref().filter(|image| image.has(column)).or(self.before.as_ref().filter(|image| image.has(column)))
    }

    /// Whether both images have this column, with different values.
    #[inline]
    pub fn differs(&self, column: usize) -> bool {
        match (&self.before, &self.after) {
            (Some(before), Some(after)) => {
                before.has(column) && after.has(column) && before.raw(column) != after.raw(column)
            }
            _ => false,
        }
    }

    /// Whether an update may have changed this column. The log can leave out a generated one that did change.
    fn may_differ(&self, column: usize) -> bool {
        match [&self.before, &self.after].map(|image| image.as_ref().is_some_and(|image| image.has(column))) {
            [true, true] => self.differs(column),
            [false, true] => true,
            [_, false] => self.table.layout.columns[column].generated,
        }
    }

    /// Leaves out history rows, and applies the filters that look at the row. Returns whether anything is left.
    #[inline]
    pub fn screen(&mut self, policy: &Policy, scratch: &mut Scratch) -> Result<bool, EmitError> {
        let table = self.table;
        if let Some(row_end) = table.layout.row_end {
            self.before = self.before.filter(|image| image.is_current(row_end));
            self.after = self.after.filter(|image| image.is_current(row_end));
        }
        if self.before.is_none() && self.after.is_none() || !self.is_wanted_kind(policy) {
            return Ok(false);
        }
        if policy.feeds_copy { Ok(true) } else { self.passes_value_rules(scratch) }
    }

    #[inline]
    fn is_wanted_kind(&self, policy: &Policy) -> bool {
        let watched = self.table.tested.watched.as_ref().filter(|_| self.operation() == Operation::Update);
        policy.filter.passes_operation(self.operation())
            && watched.is_none_or(|watched| watched.iter().any(|&index| self.may_differ(index)))
    }

    /// For a row that stands for many: whether the filters could pass any of them.
    pub(super) fn may_pass(&self, policy: &Policy, scratch: &mut Scratch) -> Decoded<bool> {
        let held = RowChange { after: None, ..*self };
        Ok(self.is_wanted_kind(policy)
            && !matches!(
                [held.judge(scratch)?, self.judge(scratch)?],
                [Verdict::Passes(false), Verdict::Passes(false)]
            ))
    }

    #[inline]
    fn judge(&self, scratch: &mut Scratch) -> Decoded<Verdict<'a>> {
        let table = self.table;
        let Some(filter) = table.filter.as_ref().filter(|filter| !filter.passes_all()) else {
            return Ok(Verdict::Passes(true));
        };
        filter.judge(|rule| match table.tested.filtered[rule] {
            Some(column) => self.filtered_cell(column, scratch),
            None => Ok(FilteredCell::NoColumn),
        })
    }

    #[inline]
    pub fn passes_value_rules(&self, scratch: &mut Scratch) -> Result<bool, EmitError> {
        match self.judge(scratch)? {
            Verdict::Passes(passes) => Ok(passes),
            Verdict::Open(rule) => {
                let problem = format!(
                    "the filter's rule {} cannot be tested, as the log does not give that value of a row of {} for certain",
                    rule.text, self.table.name
                );
                Err(Error::lasting(problem).with_remedy(MAKE_FILTER_TESTABLE).into())
            }
        }
    }

    fn filtered_cell(&self, column: usize, scratch: &mut Scratch) -> Decoded<FilteredCell> {
        let layout = &self.table.layout.columns[column];
        let is_left_out = layout.generated && self.after.is_some_and(|after| !after.has(column));
        let Some(image) = self.latest(column).filter(|_| !is_left_out) else { return Ok(FilteredCell::Unknown) };
        let value = image.true_value(column, scratch)?;
        let is_uncertain = layout.uncertainty.is_some_and(|uncertainty| uncertainty.concerns(value));
        Ok(if is_uncertain { FilteredCell::Unknown } else { FilteredCell::of(value) })
    }
}
