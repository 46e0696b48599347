//! `binferry state`.

use super::arguments::StateCommand;
use crate::base::error::Result;
use crate::base::output::say;
use crate::base::settings::Pairs;
use crate::run::config::store_at;
use crate::state::copy_state;

pub fn state(pairs: &Pairs, StateCommand::Copy { from, to }: &StateCommand) -> Result<()> {
    let (from, to) = (store_at(from, pairs)?, store_at(to, pairs)?);
    copy_state(&from, &to)?;
    say(format!("copied the state in {} to {}", from.describe(), to.describe()))
}
