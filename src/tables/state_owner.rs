//! Keeps different kinds of destination from sharing a state. Each would move the position past changes that the other needs.

use std::path::Path;

use super::ledger::Stamp;
use crate::base::error::{Error, Remedy, Result};
use crate::base::files::shown_in_full;
use crate::state::Delivered;

#[derive(Clone, Copy)]
pub enum StateUser {
    Copy,
    Sink,
    /// It only prints or counts its messages.
    Viewer,
}

/// Fails if the state in `folder` has been used by the other kind.
pub fn require_own_state(user: StateUser, folder: &Path, delivered: &Delivered) -> Result<()> {
    let owner = match (user, Stamp::of(delivered.sink.as_ref())) {
        (StateUser::Sink | StateUser::Viewer, Some(stamp)) if stamp.commits > 0 => "a copy",
        (StateUser::Viewer, None) if delivered.feeds_receiver || delivered.sink.is_some() => "a receiver",
        (StateUser::Copy, None) if delivered.count > 0 => "a run that sends messages",
        _ => return Ok(()),
    };
    let problem = format!(
        "the state in {} is that of {owner}, which would miss the changes that this run takes",
        shown_in_full(folder)
    );
    let remedy = if matches!(user, StateUser::Viewer) { Remedy::ReplayOrUseOwnState } else { Remedy::UseOwnState };
    Err(Error::usage(problem).with_remedy(remedy))
}
