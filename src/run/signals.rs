//! SIGTERM and SIGINT.

use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

use crate::base::error::{Error, Result};
use crate::base::stop::Stop;

/// The first signal drains. The position is saved within the drain's time, so whatever still hangs after that, or
/// after a second signal, can be cut off with nothing lost.
pub fn stop_on_signals(runtime: &Runtime, stop: Stop, drain_timeout: Duration, is_single_pass: bool) -> Result<()> {
    let _inside = runtime.enter();
    let listen = |kind| signal(kind).map_err(|error| Error::lasting(format!("cannot listen for signals: {error}")));
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    runtime.spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        log::info!("stopping");
        stop.request();
        let code = tokio::select! {
            _ = interrupt.recv() => 130,
            () = tokio::time::sleep(drain_timeout + Duration::from_millis(1500)) => if is_single_pass { 75 } else { 0 },
        };
        log::warn!("exiting without waiting any longer; messages after the saved position will be sent again");
        std::process::exit(code);
    });
    Ok(())
}
