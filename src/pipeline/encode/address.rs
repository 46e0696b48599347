//! Puts a message's address and headers into its batch.

use crate::binlog::value::Scratch;
use crate::change::addressing::Addressing;
use crate::change::{EmitResult, Origin, RowChange, Subject};
use crate::pipeline::message::{Batch, Header};

#[inline(always)]
pub fn subject_of<'a>(origin: &Origin, change: &'a RowChange<'a>) -> Subject<'a> {
    Subject {
        name: &change.table.name,
        operation: change.operation(),
        row: Some(change),
        is_partial: origin.cascade.is_some(),
    }
}

pub fn address_next(addressing: &Addressing, subject: Subject, scratch: &mut Scratch, batch: &mut Batch) -> EmitResult {
    addressing.write_address(subject, scratch, batch.address_buffer())?;
    for rule in &addressing.headers {
        if let Some(value) = addressing.header(&rule.value, subject, scratch)? {
            batch.add_header(Header { name: rule.name.clone(), value });
        }
    }
    Ok(())
}
