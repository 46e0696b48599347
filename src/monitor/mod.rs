//! The read-only status page, metrics and health check. They show names and counts, never values or secrets.

mod metrics;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use serde_json::{Value, json};

use crate::change::{Operation, Warnings};
use crate::error::{Error, Result};
use crate::metrics::{SharedMetrics, unix_now};

const PAGE_POLICY: &str =
    "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; connect-src 'self'; img-src data:";

#[derive(Clone)]
pub struct Monitor {
    pub stats: SharedMetrics,
    pub warnings: Arc<Warnings>,
    /// How long a backlog may stand still before the health check fails.
    pub patience: Duration,
}

impl Monitor {
    pub fn serve(self, address: SocketAddr, runtime: &tokio::runtime::Handle) -> Result<()> {
        let listener = runtime.block_on(tokio::net::TcpListener::bind(address));
        let listener =
            listener.map_err(|error| Error::usage(format!("MONITOR_ADDR: cannot listen on {address}: {error}")))?;
        let routes = Router::new()
            .route("/", get(async || reply("text/html; charset=utf-8", include_str!("page.html").into())))
            .route("/page.js", get(async || reply("text/javascript; charset=utf-8", include_str!("page.js").into())))
            .route(
                "/metrics",
                get(async |State(monitor): State<Self>| {
                    reply("text/plain; version=0.0.4; charset=utf-8", monitor.metrics())
                }),
            )
            .route(
                "/stats",
                get(async |State(monitor): State<Self>| reply("application/json", monitor.json().to_string())),
            )
            .route("/healthz", get(async |State(monitor): State<Self>| monitor.health()));
        log::info!("status page at http://{address}/");
        runtime.spawn(axum::serve(listener, routes.with_state(self)).into_future());
        Ok(())
    }

    fn health(&self) -> (StatusCode, String) {
        let figures = self.stats.lock();
        if figures.is_healthy(self.patience) {
            return (StatusCode::OK, "ok\n".into());
        }
        let reason = figures.waiting_for.clone().unwrap_or_else(|| format!("{} bytes are unread", figures.lag_bytes()));
        (StatusCode::SERVICE_UNAVAILABLE, format!("no progress for over {} s: {reason}\n", self.patience.as_secs()))
    }

    fn json(&self) -> Value {
        const MOST_FILES: usize = 50;
        let figures = self.stats.lock().clone();
        let tables = figures.by_table.iter().map(|(name, counts)| {
            let mut table =
                json!({ "database": name.database, "table": name.table, "rows": counts.iter().sum::<u64>() });
            Operation::ALL.iter().zip(counts).for_each(|(operation, count)| table[operation.name()] = json!(count));
            table
        });
        let position = figures.position.as_ref();
        let unread = figures
            .files
            .iter()
            .filter(|(log, _)| position.is_none_or(|at| log.number >= at.log.number))
            .take(MOST_FILES);
        let files = unread.map(|(log, size)| json!({ "name": log.name, "size": size, "read": position.filter(|at| at.log == *log).map_or(0, |at| at.offset) }));
        json!({
            "version": env!("CARGO_PKG_VERSION"),
            "time": unix_now(),
            "healthy": figures.is_healthy(self.patience),
            "waiting_for": figures.waiting_for,
            "rows": figures.rows,
            "bytes": figures.bytes,
            "dead_letters": figures.dead_letters,
            "retries": figures.retries,
            "lag_seconds": figures.lag_seconds(),
            "lag_bytes": figures.lag_bytes(),
            "confirm_latency": { "count": figures.latency_counts.iter().sum::<u64>(), "sum_seconds": figures.latency_sum },
            "last_good_pass": figures.last_good_pass,
            "position": position.map(ToString::to_string),
            "files": files.collect::<Vec<_>>(),
            "tables": tables.collect::<Vec<_>>(),
            "tables_without_names": self.warnings.unnamed_tables().iter().map(ToString::to_string).collect::<Vec<_>>(),
            "warnings": figures.warnings.iter().map(|(time, text)| json!({ "time": time, "text": text })).collect::<Vec<_>>(),
        })
    }
}

fn reply(content_type: &'static str, body: String) -> impl IntoResponse {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, PAGE_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, body)
}
