//! The further contract of a sink that knows how far its receiver has come, and so can deliver exactly once.

use crate::base::error::Result;
use crate::pipeline::message::BatchSlice;
use crate::state::{Lease, SinkPosition};

/// Its position is saved in the checkpoint, together with the log's.
pub trait PositionedSink {
    /// Gives it the state for records of its own, before `restore`. A run that saves nothing has none.
    fn keep_records_in(&mut self, _state: &Lease) {}

    /// Takes the saved position, before the first `open`.
    fn restore(&mut self, position: &SinkPosition);

    /// Makes all that was confirmed durable, and gives the position to save. `None` while it has none.
    fn sync(&mut self) -> Result<Option<SinkPosition>>;

    /// What the receiver has lost of the messages up to this position, in words that follow its name. It changes
    /// nothing there, and is asked after each `open`.
    fn find_loss(&mut self, _position: &SinkPosition) -> Result<Option<String>> {
        Ok(None)
    }

    /// The mark that a state of this client has left at the receiver. It is asked after `open`.
    fn find_mark(&mut self) -> Result<Option<u32>> {
        Ok(None)
    }

    /// Returns false if it cannot just now.
    fn leave_mark(&mut self, _mark: u32) -> bool {
        true
    }

    /// The messages that were confirmed so far need not be at the receiver any more.
    fn accept_loss(&mut self) {}

    /// Called before each `send`. Returns whether the position changed, so that it must be saved first.
    fn begin_write(&mut self, _slice: &BatchSlice) -> bool {
        false
    }

    /// No more will be sent in this run. A last checkpoint follows.
    fn end_writes(&mut self) {}

    /// Whether the sink must see a checkpoint before it takes more.
    fn needs_checkpoint(&self) -> bool {
        false
    }

    /// The checkpoint has been saved. Returns whether the position changed, so that it must be saved again.
    fn after_checkpoint(&mut self) -> Result<bool>;
}
