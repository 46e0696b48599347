//! Starts the reporters that the configuration asks for.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::runtime::Handle;

use super::figures::{Figures, TICK};
use super::routes::routes;
use super::settings::{Reporter, Settings};
use super::{datadog, text};
use crate::base::error::{Remedy, Result};
use crate::pipeline::metrics::Samples;
use crate::run::monitor::periodic::Periodic;
use crate::run::monitor::report::Monitor;
use crate::run::monitor::server::listen;

const CHANGE_MAXWELL_PORT: Remedy =
    Remedy::new("Set http_port and http_bind_address to a free address, apart from MONITOR_ADDR");

/// The routes are served for as long as the runtime lives, which must be longer than what this returns.
pub fn start(monitor: &Monitor, settings: Settings, runtime: &Handle) -> Result<Vec<Periodic>> {
    monitor.metrics.lock().samples = Some(Samples::with_age_limit(settings.metrics_age_slo));
    let figures = Arc::new(Figures::new(monitor.clone(), &settings.metrics_prefix));
    if settings.has(Reporter::Http) || settings.http_diagnostic {
        let address = SocketAddr::new(settings.http_bind_address, settings.http_port as u16);
        let listening = listen(routes(figures.clone(), &settings), address, runtime);
        listening.map_err(|error| error.with_remedy(CHANGE_MAXWELL_PORT))?;
        log::info!("Maxwell's routes at http://{address}{}/", settings.http_path_prefix);
    }
    let mut reporters = Vec::new();
    if settings.has(Reporter::Log) {
        let figures = figures.clone();
        reporters.push(Periodic::start(settings.metrics_slf4j_interval, move || {
            figures.all().iter().for_each(|figure| log::info!("{}", text::log_line(figure)));
            Ok(())
        }));
    }
    if settings.has(Reporter::Datadog) {
        let figures = figures.clone();
        let runtime = runtime.clone();
        let interval = settings.metrics_datadog_interval;
        reporters.push(Periodic::start(interval, move || datadog::push(&figures.all(), &settings, &runtime)));
    }
    reporters.push(Periodic::start(TICK, move || {
        figures.tick();
        Ok(())
    }));
    Ok(reporters)
}
