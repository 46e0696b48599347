//! `binferry finish`.

use std::time::Duration;

use super::verify::compare;
use crate::base::error::{Error, Result};
use crate::base::output::say;
use crate::base::settings::Pairs;
use crate::run::copy_command::CopyCommand;
use crate::tables::finish::Handover;
use crate::tables::ledger::Ending;
use crate::tables::verify::Verifier;

/// The source counts as quiet if no copied table changes from this long before the comparison until its end.
const QUIET: Duration = Duration::from_secs(3);

/// `is_forced` goes on while the source is being written, and past statements that the target refuses.
pub fn finish(pairs: &Pairs, is_forced: bool) -> Result<()> {
    let command = CopyCommand::new(pairs)?;
    let mut handover = Handover::connect(&command.context)?;
    match handover.ending()? {
        None => catch_up(CopyCommand::new(pairs)?, is_forced)?,
        Some(Ending::Begun) if !is_forced && command.is_behind_source()? => {
            return Err(Error::lasting(
                "the source has been written since `finish` first began, and the copy can no longer follow it; add \
                 --force to leave those changes behind, or make a new copy",
            ));
        }
        Some(Ending::Begun) => log::info!("going on with a finish that has not come to its end"),
        Some(Ending::Done) => return say("the migration is finished already"),
    }
    let lacks = handover.complete_tables()?;
    for (verdict, lines) in [("not translated", &lacks.untranslated), ("refused", &lacks.refused)] {
        lines.iter().try_for_each(|line| say(format!("{verdict}: {}", line.replace(char::is_control, "\u{FFFD}"))))?;
    }
    if !lacks.refused.is_empty() && !is_forced {
        return Err(Error::lasting(
            "the target has refused the statements above; remove the causes on the target and run `binferry finish` again, or add \
             --force to go without them",
        ));
    }
    handover.end()?;
    say("the migration is finished, and the target follows the source no more")
}

fn catch_up(command: CopyCommand, is_forced: bool) -> Result<()> {
    let mut verifier = command.verifier()?;
    let names = verifier.tables(&[])?;
    let state = command.take_state()?.ok_or_else(|| Error::unavailable("a poller runs on this copy; stop it first"))?;
    let (metrics, options) = (command.context.metrics.clone(), command.context.options.clone());
    command.beside_poller(state, || {
        let changes = || {
            let metrics = metrics.lock();
            metrics.rows - metrics.loaded_rows
        };
        verifier.await_poller()?;
        let before = changes();
        let require_quiet = |verifier: &mut Verifier| {
            verifier.await_poller()?;
            if is_forced || changes() == before {
                return Ok(());
            }
            Err(Error::unavailable("the source is still being written; stop its writers, or add --force to leave their later changes behind"))
        };
        options.sleep(if is_forced { Duration::ZERO } else { QUIET });
        require_quiet(&mut verifier)?;
        compare(&mut verifier, &names, false)?;
        require_quiet(&mut verifier)
    })
}
