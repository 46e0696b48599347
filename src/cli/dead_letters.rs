//! `binferry dead-letters`.

use serde_json::json;

use crate::base::error::{Error, Result};
use crate::base::output::say;
use crate::base::settings::Pairs;
use crate::messages::delivery::DeliverySettings;
use crate::messages::delivery::dead_letter::each_waiting;
use crate::pipeline::destination::RunContext;
use crate::pipeline::runtime;
use crate::run::config::messages_config;
use crate::run::resend::{Tally, resend};

pub fn dead_letters(pairs: &Pairs, sends: bool, as_json: bool) -> Result<()> {
    let path = pairs.parse::<DeliverySettings>()?.dead_letter_file;
    let path = path.ok_or_else(|| pairs.invalid("DEAD_LETTER_FILE", "it is not set"))?;
    if !sends {
        return each_waiting(&path, |letter| {
            let (id, table, bytes, reason) =
                (letter.id, letter.envelope.table().to_string(), letter.message.get().len(), letter.reason);
            match as_json {
                true => say(json!({ "id": id, "table": table, "bytes": bytes, "reason": reason })),
                false => say(format!("{id}  {table}  {bytes} bytes  {reason}")),
            }
        });
    }
    let runtime = runtime::start()?;
    let context =
        RunContext { options: Default::default(), metrics: Default::default(), runtime: runtime.handle().clone() };
    let outcome = resend(&path, &messages_config(pairs)?, &context);
    runtime::end(runtime);
    let Tally { sent, refused } = outcome?;
    log::info!(sent, refused; "dead letters: sent={sent} refused={refused}");
    if refused > 0 {
        Err(Error::lasting(format!("{refused} dead letters still wait in {}", path.display())))
    } else {
        Ok(())
    }
}
