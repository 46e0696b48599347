//! Stops a first start at a receiver that an earlier state has fed. It would send everything again, or pass changes over.
//!
//! A state leaves its mark only once it has saved that it delivered something, so it never stops at its own.

use crate::base::error::{Error, Result};
use crate::messages::sink::Sink;
use crate::state::Delivered;

pub fn require_no_earlier_state(sink: &mut dyn Sink, delivered: &Delivered, accepted_gaps: &[String]) -> Result<()> {
    let Some(positioned) = sink.as_positioned().filter(|_| delivered.count == 0) else { return Ok(()) };
    let Some(mark) = positioned.find_mark()? else { return Ok(()) };
    let token = format!("state@{mark:08x}");
    if accepted_gaps.contains(&token) {
        return Ok(());
    }
    let problem = format!(
        "{} has had changes under this CLIENT_ID, and this state has sent none, so an earlier state is missing",
        sink.describe()
    );
    let remedy = format!(
        "Bring it back by STATE_DIR or STATE_URL, or give another pipeline its own CLIENT_ID. To begin anew at START_FROM, \
         with repeats or a gap, set ACCEPT_GAP={token}"
    );
    Err(Error::usage(problem).with_remedy(remedy.into()))
}
