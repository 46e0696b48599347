//! Stops the run when a receiver has lost messages that it had confirmed.
//!
//! They are not sent again unasked. A receiver cannot say which of them its consumers had taken, and often not how far
//! back the loss goes, so that could replay the whole log into a working system.

use crate::base::error::{Error, Remedy, Result};
use crate::messages::sink::Sink;
use crate::state::Delivered;

/// Returns whether there is a loss that the operator has answered for.
pub fn check_receiver(sink: &mut dyn Sink, delivered: &Delivered, accepted_gaps: &[String]) -> Result<bool> {
    let Some((positioned, position)) = sink.as_positioned().zip(delivered.sink.as_ref()) else { return Ok(false) };
    let Some(loss) = positioned.find_loss(position)? else { return Ok(false) };
    let token = format!("lost@{}", delivered.count);
    if delivered.rewound_at == Some(delivered.count) || accepted_gaps.contains(&token) {
        return Ok(true);
    }
    Err(Error::lasting(format!("{} {loss}", sink.describe())).with_remedy(send_again(&token)))
}

/// The receiver has lost messages. The token goes on without them.
fn send_again(token: &str) -> Remedy {
    format!(
        "To send them again, run `binferry rewind` with a time before them or with earliest, and `binferry \
         snapshot` for loaded tables. To go on without them, set ACCEPT_GAP={token}"
    )
    .into()
}
