//! What every sink does. Retries, size limits and the checkpoint are the caller's.

use std::time::Duration;

use super::positioned::PositionedSink;
use crate::base::error::Result;
use crate::pipeline::message::BatchSlice;

/// What a sink says of the oldest slice that it has not answered for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reply {
    /// The receiver has the messages for good. For a [`PositionedSink`], it will have once `sync` has returned.
    Confirmed,
    /// The receiver will never take them, for this reason.
    Refused(String),
    /// There is no answer yet.
    Pending,
    /// There is no answer yet, and this is why. The sink goes on trying.
    Blocked(String),
}

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// How many slices may wait for their replies.
    pub window: usize,
    /// How many messages they may hold together, which is how many a crash can repeat.
    pub window_messages: u64,
    pub slice_messages: usize,
    /// A single message may be larger.
    pub slice_bytes: usize,
    pub one_address_per_slice: bool,
    /// The largest message that the receiver is known to take.
    pub message_bytes: usize,
    /// A sink that gives no reply for this long is opened again. `None` if it notices a silent receiver by itself.
    pub reply_timeout: Option<Duration>,
}

impl Default for Limits {
    /// One slice at a time, of any size.
    fn default() -> Self {
        Self {
            window: 1,
            window_messages: u64::MAX,
            slice_messages: usize::MAX,
            slice_bytes: usize::MAX,
            one_address_per_slice: false,
            message_bytes: usize::MAX,
            reply_timeout: None,
        }
    }
}

/// - Slices are sent in order. Each gets one `Confirmed` or `Refused`, in that order.
/// - The receiver gets the messages of any one key in the order sent.
/// - An error of kind `Unavailable` is retried: the caller opens the sink again, and sends anew from the first slice
///   that was not answered for. So the receiver may get a message twice. Any other error ends the run.
pub trait Sink {
    /// The receiver's name in log lines, without its secrets.
    fn describe(&self) -> String;

    /// Connects, and forgets every slice that was not answered for.
    fn open(&mut self) -> Result<()>;

    /// Need not wait for the receiver.
    fn send(&mut self, slice: BatchSlice) -> Result<()>;

    /// Waits at most `timeout` for the answer. It is called only while a slice that was sent has none.
    fn reply(&mut self, timeout: Duration) -> Result<Reply>;

    /// It is asked before each slice, so limits may change.
    fn limits(&self) -> Limits {
        Limits::default()
    }

    /// Whether some of what was sent leaves only in a later call of `reply`.
    fn holds_back(&self) -> bool {
        false
    }

    /// False once the receiver is known to have gone. It is asked between passes, even with nothing to send.
    fn is_connected(&self) -> bool {
        true
    }

    fn close(&mut self) {}

    fn as_positioned(&mut self) -> Option<&mut dyn PositionedSink> {
        None
    }
}
