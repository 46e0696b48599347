//! What a run would meet on the target. It makes the ledger's empty tables, and changes nothing else.

use std::sync::Arc;

use super::apply::{Applier, Identity};
use super::context::CopyContext;
use crate::base::error::{Error, Result};
use crate::schema::Schema;
use crate::state::{Checkpoint, Stamp};

/// Returns what it has found, for a line of `binferry check`.
pub fn check(context: &CopyContext, saved: &Checkpoint) -> Result<String> {
    let stamp = saved.delivered.stamp().unwrap_or_else(Stamp::fresh);
    let schema = Arc::new(Schema::new(context.options.schema.name_case()?));
    let mut session = Applier::connect(context, &stamp, schema)?;
    session.judge_position(&Identity { stamp, run: String::new(), has_claimed: false }, false)?;
    let tables = session.try_all()?;
    if let Some(parked) = session.describe_parked() {
        return Err(Error::lasting(parked));
    }
    let mut finding =
        format!("{}, with {tables} table{}", context.config.target.describe(), if tables == 1 { "" } else { "s" });
    if let incomplete @ 1.. = session.incomplete_count() {
        finding += &format!(", {incomplete} of them still to be loaded");
    }
    Ok(finding)
}
