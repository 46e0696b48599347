//! `binferry rewind`.

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::output::say;
use crate::base::settings::Pairs;
use crate::binlog::position::local_time;
use crate::pipeline::driver::Start;
use crate::pipeline::progress::LogBar;
use crate::run::config::{read_options, source_settings, state_store};
use crate::run::rewind::{self, Rewind};
use crate::state::{Checkpoint, Delivered, HeldState, ResumePoint};
use crate::tables::remedy::REPAIR_COPY;

pub fn rewind(pairs: &Pairs, place: &str, is_dry_run: bool) -> Result<()> {
    let place: Start = place.parse().map_err(|problem| Error::usage(format!("{place}: {problem}")))?;
    let store = state_store(pairs)?;
    let no_state = || {
        let folder = store.describe();
        Error::usage(format!(
            "{folder} has no saved position; check STATE_DIR and CLIENT_ID, or set START_FROM for a first start"
        ))
    };
    // Taking the state would make its store.
    let checkpoint = Checkpoint::load(&*store)?.ok_or_else(no_state)?;
    if checkpoint.delivered.stamp().is_some() {
        return Err(Error::usage("the state is a copy's, which takes each change once").with_remedy(REPAIR_COPY));
    }
    let mut state = HeldState::take(&store).map_err(|error| match error.kind() {
        ErrorKind::Unavailable => {
            Error::unavailable(format!("nothing was rewound: {}; stop it first", error.message()))
        }
        _ => error,
    })?;
    let options = read_options(pairs)?;
    let saved = state.resume_point(&options.reader.keys, options.schema.name_case()?)?.ok_or_else(no_state)?;

    let source = source_settings(pairs)?;
    let mut bar = LogBar::new(std::slice::from_ref(&source), false)?;
    let found = rewind::find(&source, &options, &store, &saved, place, |item| bar.follow(item))?;
    drop(bar);
    describe(&saved, &found)?;
    if is_dry_run {
        return say("This was a dry run, so the state is unchanged.");
    }
    // The count and the sink's position go on, since what is sent again is added to what the sink has.
    let delivered = state.delivered();
    let rewound_at = Some(delivered.count);
    let mut delivered = Delivered { partly_sent: None, event_time: None, rewound_at, ..delivered };
    delivered.forget_past_point();
    state.rewind(&saved, &found.point, &delivered)?;
    say("The position is moved. Start binferry to send them.")
}

fn describe(saved: &ResumePoint, found: &Rewind) -> Result<()> {
    for (label, point) in [("From", saved), ("To  ", &found.point)] {
        let bookmark = &point.progress.bookmark;
        let time = Some(bookmark.latest_time).filter(|&time| time > 0);
        say(format!("{label} {bookmark}{}", time.map(|time| format!(", {}", local_time(time))).unwrap_or_default()))?;
    }
    say(format!(
        "The changes in {} bytes of the log will be sent again. They keep their ids, so a consumer that drops repeats \
         must forget those first.",
        found.bytes
    ))?;
    if !found.has_past {
        say(
            "The state has no schema from that far back. Until it has, names come from the log, SCHEMA_FILE or the server.",
        )?;
    }
    Ok(())
}
