//! Tables as a destination.

use super::check::check;
use super::context::{CopyConfig, CopyContext};
use super::copier::Copier;
use super::feed::CopyFormat;
use crate::base::error::Result;
use crate::pipeline::checkpointer::Checkpointer;
use crate::pipeline::destination::{Destination, DestinationConfig, RunContext, Tried, USE_OWN_STATE, foreign_state};
use crate::pipeline::format::AnyFormat;
use crate::pipeline::retry::Waiter;
use crate::state::{Checkpoint, Delivered, StateStore};

impl DestinationConfig for CopyConfig {
    fn format(&self) -> Box<dyn AnyFormat> {
        Box::new(CopyFormat {
            layouts: self.layouts.clone(),
            keeps_charsets: self.target.keeps_charsets(),
            is_restore: self.restoring.is_some(),
        })
    }

    fn can_be_held(&self) -> bool {
        true
    }

    fn require_own_state(&self, store: &dyn StateStore, delivered: &Delivered) -> Result<()> {
        if delivered.stamp().is_none() && delivered.count > 0 {
            return Err(foreign_state(store, "a run that sends messages", USE_OWN_STATE));
        }
        Ok(())
    }

    fn build(
        &self,
        context: &RunContext,
        checkpointer: Checkpointer,
        waiter: Waiter,
    ) -> Result<(Box<dyn Destination>, String)> {
        Ok((Box::new(Copier::new(CopyContext::new(self, context), checkpointer, waiter)), self.target.describe()))
    }

    fn check(&self, context: &RunContext, saved: &Checkpoint) -> Result<Tried> {
        Ok(Tried { description: check(&CopyContext::new(self, context), saved)?, most_message_bytes: usize::MAX })
    }
}
