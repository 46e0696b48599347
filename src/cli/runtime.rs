//! The threads on which network clients, the monitor and the signal handler run.

use tokio::runtime::{Builder, Runtime};

use crate::error::{Error, Result};

pub fn start() -> Result<Runtime> {
    let built = Builder::new_multi_thread().worker_threads(2).enable_all().build();
    built.map_err(|error| Error::lasting(format!("cannot start threads: {error}")))
}
