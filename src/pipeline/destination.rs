//! Where a poller's changes go. Its two kinds are messages and tables.
//!
//! A destination takes a pass's batches and resume points in the log's order, and owns the [`Checkpointer`]. After a
//! crash at any moment, a caller may rely on this:
//!
//! - The saved resume point is one before which the receiver has every change for good.
//! - A pass from that point leaves the receiver with every later change too, in order. Whether it has any of them twice
//!   is the destination's own promise.
//! - A load's rows count as sent only if a saved resume point follows them.

use std::path::Path;

use tokio::runtime::Handle;

use super::checkpointer::Checkpointer;
use super::format::AnyFormat;
use super::metrics::SharedMetrics;
use super::retry::Waiter;
use super::routing::Routing;
use super::workers::BatchConsumer;
use crate::base::error::{Error, Remedy, Result};
use crate::change::addressing::Addressing;
use crate::input::options::ReadOptions;
use crate::schema::sql::TableName;
use crate::state::loads::Request;
use crate::state::{Checkpoint, Delivered, ResumePoint, StateStore};

pub const CHECK_DESTINATION: Remedy = Remedy::new("Check that it runs, and the scheme, host and port in PRODUCER_HOST");
/// The state belongs to another destination.
pub const USE_OWN_STATE: Remedy = Remedy::new("Give each destination its own CLIENT_ID");

pub trait Destination: BatchConsumer {
    fn checkpointer(&self) -> &Checkpointer;

    /// Is called before each pass, and waits out failures that may pass. With nothing to send, it is what notices that
    /// the receiver has gone.
    fn connect(&mut self) -> Result<()>;

    /// Returns where the pass starts.
    fn begin_pass(&mut self, resumes_by_gtid: bool) -> ResumePoint;

    /// If a pass has failed and this has not, what it has taken can still be drained.
    fn has_failed(&self) -> bool;

    /// Is called after a pass has failed. Returns whether another pass may mend that.
    fn recover(&mut self) -> Result<bool> {
        Ok(false)
    }

    /// Waits until the receiver has all up to the last resume point, and saves.
    fn drain(&mut self) -> Result<()>;

    /// Takes no more, and saves what the receiver confirms soon.
    fn shut_down(&mut self) -> Result<()>;

    /// Whether the receiver has exactly the changes up to the confirmed point.
    fn is_level(&self) -> bool {
        false
    }

    /// Is asked when the stream has caught up, and no load is active or waiting.
    fn wanted_load(&mut self) -> Result<WantedLoad> {
        Ok(WantedLoad::Unknown)
    }

    /// Whether the rest of a load would be passed over or refused.
    fn has_given_up_load(&self, _table: &TableName, _has_begun: bool) -> bool {
        false
    }
}

pub enum WantedLoad {
    /// The receiver cannot tell what it lacks, so the settings and the state decide.
    Unknown,
    Nothing,
    Table(Request),
}

/// A destination whose settings are valid. It has connected to nothing.
pub trait DestinationConfig {
    /// How the workers write changes for it.
    fn format(&self) -> Box<dyn AnyFormat>;

    fn routing(&self) -> Routing {
        Routing::None
    }

    fn addressing(&self) -> Addressing {
        Addressing::default()
    }

    /// The files that it writes, each with the setting that names it.
    fn files(&self) -> Vec<(&'static str, &Path)> {
        Vec::new()
    }

    /// Whether it keeps what it gets, and does not just print or count it.
    fn is_receiver(&self) -> bool {
        true
    }

    /// Whether `verify` may ask its poller to hold it at a position.
    fn can_be_held(&self) -> bool {
        false
    }

    /// Fails if the state is that of another destination, which would miss what this one takes.
    fn require_own_state(&self, store: &dyn StateStore, delivered: &Delivered) -> Result<()>;

    /// Connects to nothing yet. The text is its name in log lines, without its secrets.
    fn build(
        &self,
        context: &RunContext,
        checkpointer: Checkpointer,
        waiter: Waiter,
    ) -> Result<(Box<dyn Destination>, String)>;

    /// For `binferry check`: it meets what a run from this checkpoint would meet, and sends nothing.
    fn check(&self, context: &RunContext, saved: &Checkpoint) -> Result<Tried>;
}

/// What a run gives its destination.
#[derive(Clone)]
pub struct RunContext {
    pub options: ReadOptions,
    pub metrics: SharedMetrics,
    pub runtime: Handle,
}

pub struct Tried {
    pub description: String,
    /// A larger message would stop the run.
    pub most_message_bytes: usize,
}

/// The error for a state that belongs to `owner`.
pub fn foreign_state(store: &dyn StateStore, owner: &str, remedy: Remedy) -> Error {
    let place = store.describe_in_full();
    Error::usage(format!("the state in {place} is that of {owner}, which would miss the changes that this run takes"))
        .with_remedy(remedy)
}
