//! Waits for a state that another process has, or whose server is away.

use std::time::Duration;

use crate::base::error::{Cause, Error, Result};
use crate::base::stop::Stop;
use crate::pipeline::metrics::{Role, SharedMetrics};
use crate::state::{HeldState, SharedStore};

const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// Whether a poller that has ended so may get the state again.
pub fn has_lost_state(error: &Error) -> bool {
    matches!(error.cause(), Cause::Fenced | Cause::StateHeld | Cause::StoreAway)
}

/// `None` if a stop is requested first.
pub fn await_state(store: &SharedStore, metrics: &SharedMetrics, stop: &Stop) -> Result<Option<HeldState>> {
    let mut told = None;
    while !stop.is_requested() {
        let error = match HeldState::take(store) {
            Ok(state) => {
                if told.is_some() {
                    log::info!(role = "holder"; "taking over the state in {}", store.describe());
                }
                metrics.lock().note_role(Role::Holder, None);
                return Ok(Some(state));
            }
            Err(error) => error,
        };
        let is_new = told.replace(error.cause().clone()).as_ref() != Some(error.cause());
        match error.cause() {
            Cause::StateHeld => {
                metrics.lock().note_role(Role::Standby, None);
                if is_new {
                    log::info!(role = "standby"; "waiting as a standby, as {}", error.message());
                }
            }
            Cause::StoreAway => {
                metrics.lock().note_role(Role::Seeking, Some(error.to_string()));
                if is_new {
                    log::warn!("waiting: {error}");
                }
                stop.sleep(RETRY_PAUSE);
            }
            _ => return Err(error),
        }
    }
    Ok(None)
}
