//! The words for a message that cannot be delivered.

use std::sync::Arc;

use crate::base::error::{Error, Remedy, Result};
use crate::change::Operation;
use crate::pipeline::message::{Batch, BatchSlice};

pub const PUT_MESSAGES_ASIDE: Remedy = Remedy::new(
    "Raise MAX_MESSAGE_BYTES or the receiver's own limit, or set DEAD_LETTER_FILE to put such messages aside",
);

/// It is about the slice's first message.
pub fn describe(slice: &BatchSlice, reason: &str) -> String {
    let id = slice.first().id;
    let subject = match slice.first().operation {
        Operation::Transaction => "a transaction".to_owned(),
        _ => slice.first_table().to_string(),
    };
    format!(
        "a message of {subject}, committed at offset {} of binlog number {} (id {id}), cannot be delivered: {reason}",
        id.offset, id.file
    )
}

pub fn too_large(slice: &BatchSlice, limit: usize) -> String {
    format!("it has {} bytes, above the limit of {limit}", slice.first_size())
}

/// The slice's first message with its statement's text cut, if that makes it fit.
pub fn shortened(slice: &BatchSlice, limit: usize) -> Option<Batch> {
    let header_bytes = slice.first_size() - slice.first_body().len();
    slice.batch.shortened(slice.range.start, limit.saturating_sub(header_bytes))
}

/// Fails as delivery would at a message that is too large.
pub fn require_to_fit(batch: Batch, limit: usize) -> Result<()> {
    let mut slice = BatchSlice { range: 0..batch.len(), batch: Arc::new(batch), sequence: 0, routes_changed: false };
    while !slice.range.is_empty() {
        if slice.first_size() > limit && shortened(&slice, limit).is_none() {
            return Err(Error::lasting(describe(&slice, &too_large(&slice, limit))).with_remedy(PUT_MESSAGES_ASIDE));
        }
        slice.range.start += 1;
    }
    Ok(())
}
