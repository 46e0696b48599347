//! The threads on which network clients, the monitor and the signal handler run.

use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

use crate::base::error::{Error, Result};
use crate::pipeline::metrics::PipelineLabel;

pub fn start() -> Result<Runtime> {
    let label = PipelineLabel::current();
    let built =
        Builder::new_multi_thread().worker_threads(2).on_thread_start(move || label.apply()).enable_all().build();
    built.map_err(|error| Error::lasting(format!("cannot start threads: {error}")))
}

/// Does not wait for a task that hangs, such as a look-up of a name.
pub fn end(runtime: Runtime) {
    runtime.shutdown_timeout(Duration::from_millis(100));
}
