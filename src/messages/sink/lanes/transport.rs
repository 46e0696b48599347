//! What lanes need from a sink.

use std::time::Duration;

use crate::base::error::Error;
use crate::base::settings::value::Choice;
use crate::pipeline::message::BatchSlice;
use crate::pipeline::retry::RetryPolicy;

/// How one request ended.
pub enum Attempt {
    Confirmed,
    /// The receiver will never take these messages together, for this reason.
    Refused(String),
    /// The error's kind says whether to try again. The receiver may have asked for a pause.
    Failed {
        error: Error,
        retry_after: Option<Duration>,
    },
}

pub trait Transport: Send + Sync + 'static {
    /// The receiver's name in log lines, without its secrets.
    fn describe(&self) -> String;

    /// Whether `next` may go in the same request as these. Each slice holds one message.
    fn may_join(&self, request: &[BatchSlice], next: &BatchSlice) -> bool;

    /// Makes one request of at least one message. It must not wait for ever.
    fn attempt(&self, lane: usize, request: &[BatchSlice]) -> impl Future<Output = Attempt> + Send;
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Distribution {
    #[default]
    Hash,
    /// Keys are not kept in order.
    RoundRobin,
}

impl Choice for Distribution {
    const WORDS: &[(&str, Self)] = &[("hash", Self::Hash), ("round_robin", Self::RoundRobin)];
}

#[derive(Clone, Copy)]
pub struct LaneOptions {
    pub count: usize,
    pub distribution: Distribution,
    pub retry: RetryPolicy,
}
