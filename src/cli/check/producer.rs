//! Tries the producer without sending a message.

use std::time::Duration;

use super::files::try_file;
use crate::cli::run;
use crate::cli::settings::Variables;
use crate::error::{Error, Result};
use crate::sink::Target;

pub fn try_producer(variables: &Variables) -> Result<String> {
    let mut producer = variables.producer()?;
    let runtime = run::runtime()?;
    producer.common.timeout = producer.common.timeout.min(Duration::from_secs(10));
    let mut sink = producer.target.build(&producer.common, runtime.handle());
    let outcome = match &producer.target {
        // Any request would be a message, so only the connection is tried.
        Target::Http(http) => {
            let host = http.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
            let port = http.url.port_or_known_default().unwrap_or(80);
            crate::source::net::connect(host, port, producer.common.timeout).map(drop).map_err(|error| {
                Error::unavailable(format!("{} cannot be reached: {error}; check PRODUCER_HOST", sink.describe()))
            })
        }
        Target::File(file) => try_file(&file.path)
            .map_err(|problem| Error::usage(format!("PRODUCER_HOST names {}, and {problem}", file.path.display()))),
        _ => sink.open(),
    };
    sink.close();
    outcome.map(|()| sink.describe())
}
