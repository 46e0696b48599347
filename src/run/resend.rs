//! Sends dead letters again, one by one and beside any poller. It touches no state.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use crate::base::error::{Error, Result};
use crate::messages::config::MessagesConfig;
use crate::messages::delivery::dead_letter::{Letter, each_waiting, note_resent};
use crate::messages::sink::{Reply, Sink};
use crate::pipeline::destination::RunContext;
use crate::pipeline::message::BatchSlice;

#[derive(Default)]
pub struct Tally {
    pub sent: u64,
    pub refused: u64,
}

pub fn resend(path: &Path, config: &MessagesConfig, context: &RunContext) -> Result<Tally> {
    if let Some(file) = config.sink.file() {
        let problem = format!(
            "only the poller may write to {}; send them with PRODUCER_HOST=stdout, or to another receiver",
            file.display()
        );
        return Err(Error::usage(problem));
    }
    let mut sink = config.build_sink(context, config.sink_settings.clone(), false)?;
    let mut tally = Tally::default();
    sink.open()?;
    let outcome = each_waiting(path, |letter| {
        if let Some(reason) = send(&letter, &mut *sink, config)? {
            log::warn!("{} is not sent: {reason}", letter.id.escape_debug());
            tally.refused += 1;
            return Ok(());
        }
        tally.sent += 1;
        note_resent(path, &letter)
    });
    sink.close();
    outcome.map(|()| tally)
}

/// Returns why it stays, if it does.
fn send(letter: &Letter, sink: &mut dyn Sink, config: &MessagesConfig) -> Result<Option<String>> {
    let Some(batch) = letter.to_batch(config.format.encoding()) else { return Ok(Some("its line is damaged".into())) };
    let slice = BatchSlice { batch: Arc::new(batch), range: 0..1, sequence: 0, routes_changed: false };
    let limit = sink.limits().message_bytes.min(config.delivery.max_message_bytes);
    if slice.first_size() > limit {
        return Ok(Some(format!("it has {} bytes, above the limit of {limit}", slice.first_size())));
    } else if config.addressing.address.is_some() == letter.envelope.address.is_empty() && config.sink.is_receiver() {
        return Ok(Some("it was put aside under other settings for its queue or its key".into()));
    }
    sink.send(slice)?;
    let (started, timeout) = (Instant::now(), config.sink_settings.timeout);
    loop {
        let problem = match sink.reply(timeout / 10)? {
            Reply::Confirmed => return Ok(None),
            Reply::Refused(reason) => return Ok(Some(reason)),
            Reply::Blocked(reason) => reason,
            Reply::Pending => format!("{} does not answer", sink.describe()),
        };
        if started.elapsed() > timeout {
            return Err(Error::unavailable(problem));
        }
    }
}
