//! Where a poller's changes go: to a sink as messages, or into a copy.

use crate::base::error::Result;
use crate::messages::delivery::Delivery;
use crate::messages::sink::Sink;
use crate::pipeline::checkpointer::Checkpointer;
use crate::pipeline::workers::BatchConsumer;
use crate::state::ResumePoint;
use crate::tables::{Copier, CopyContext};

/// It has connected to nothing yet.
pub enum Receiver {
    Sink(Box<dyn Sink>),
    Copy(Box<CopyContext>),
}

impl Receiver {
    pub fn describe(&self) -> String {
        match self {
            Self::Sink(sink) => sink.describe(),
            Self::Copy(context) => context.config.target.describe(),
        }
    }
}

pub(super) enum Outlet {
    Sink(Box<Delivery>),
    Copy(Box<Copier>),
}

impl Outlet {
    pub fn checkpointer(&self) -> &Checkpointer {
        match self {
            Self::Sink(delivery) => &delivery.checkpointer,
            Self::Copy(copier) => &copier.checkpointer,
        }
    }

    pub fn consumer(&mut self) -> &mut dyn BatchConsumer {
        match self {
            Self::Sink(delivery) => &mut **delivery,
            Self::Copy(copier) => &mut **copier,
        }
    }

    pub fn copier(&mut self) -> Option<&mut Copier> {
        match self {
            Self::Sink(_) => None,
            Self::Copy(copier) => Some(copier),
        }
    }

    pub fn connect(&mut self) -> Result<()> {
        match self {
            Self::Sink(delivery) => delivery.connect(),
            Self::Copy(copier) => copier.connect(),
        }
    }

    pub fn begin_pass(&mut self, resumes_by_gtid: bool) -> ResumePoint {
        match self {
            Self::Sink(delivery) => delivery.checkpointer.begin_pass(resumes_by_gtid),
            Self::Copy(copier) => copier.begin_pass(resumes_by_gtid),
        }
    }

    pub fn has_failed(&self) -> bool {
        match self {
            Self::Sink(delivery) => delivery.has_failed(),
            Self::Copy(copier) => copier.has_failed(),
        }
    }

    pub fn drain(&mut self) -> Result<()> {
        match self {
            Self::Sink(delivery) => delivery.drain(),
            Self::Copy(copier) => copier.drain(),
        }
    }

    pub fn shut_down(&mut self) -> Result<()> {
        match self {
            Self::Sink(delivery) => delivery.shut_down(),
            Self::Copy(copier) => copier.shut_down(),
        }
    }

    /// A sink is retried with the messages at hand. A copy rolls back, and needs another pass. Returns whether that
    /// is why this one has ended.
    pub fn recover(&mut self) -> Result<bool> {
        match self.copier().filter(|copier| copier.has_failed()) {
            Some(copier) => copier.recover().map(|()| true),
            None => Ok(false),
        }
    }
}
