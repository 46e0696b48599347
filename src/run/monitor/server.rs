//! The HTTP routes.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::runtime::Handle;

use super::exposition::prometheus_text;
use super::report::{self, Monitor};
use crate::base::error::{Error, Remedy, Result};
use crate::pipeline::metrics::{Role, Trend, unix_now};

const CHANGE_MONITOR_ADDRESS: Remedy = Remedy::new("Set MONITOR_ADDR to a free address, or to off");

pub(super) const PROMETHEUS_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
const PAGE_POLICY: &str =
    "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; connect-src 'self'; img-src data:";

/// Returns once it listens, and serves for as long as the runtime lives.
pub fn serve(monitors: Arc<[Monitor]>, address: SocketAddr, runtime: &Handle) -> Result<()> {
    let routes = Router::new()
        .route("/", get(async || reply("text/html; charset=utf-8", include_str!("page.html").into())))
        .route("/page.js", get(async || reply("text/javascript; charset=utf-8", include_str!("page.js").into())))
        .route("/metrics", get(metrics))
        .route("/stats", get(json))
        .route("/livez", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/healthz", get(health))
        .route("/healthz/{pipeline}", get(health_of_one));
    runtime.spawn(keep_trends(monitors.clone()));
    listen(routes.with_state(monitors), address, runtime).map_err(|error| error.with_remedy(CHANGE_MONITOR_ADDRESS))?;
    log::info!("status page at http://{address}/");
    Ok(())
}

pub(super) fn listen(routes: Router, address: SocketAddr, runtime: &Handle) -> Result<()> {
    let bound = runtime.block_on(TcpListener::bind(address));
    let listener = bound.map_err(|error| Error::usage(format!("cannot listen on {address}: {error}")))?;
    runtime.spawn(axum::serve(listener, routes).into_future());
    Ok(())
}

async fn keep_trends(monitors: Arc<[Monitor]>) {
    loop {
        for monitor in &*monitors {
            let mut metrics = monitor.metrics.lock();
            let (rows, lag) = (metrics.rows, metrics.lag_seconds());
            metrics.trend.add(unix_now(), rows, lag);
        }
        tokio::time::sleep(Trend::STEP).await;
    }
}

async fn metrics(State(monitors): State<Arc<[Monitor]>>) -> Response {
    reply(PROMETHEUS_TYPE, prometheus_text(&monitors))
}

async fn json(State(monitors): State<Arc<[Monitor]>>) -> Response {
    reply("application/json", report::stats(&monitors).to_string())
}

async fn health(State(monitors): State<Arc<[Monitor]>>) -> (StatusCode, String) {
    health_answer(report::health(&monitors))
}

async fn readiness(State(monitors): State<Arc<[Monitor]>>) -> (StatusCode, String) {
    let is_seeking = monitors.iter().any(|monitor| monitor.metrics.lock().role == Role::Seeking);
    health_answer(if is_seeking { Err("the state has not been reached".into()) } else { Ok(()) })
}

async fn health_of_one(State(monitors): State<Arc<[Monitor]>>, Path(name): Path<String>) -> (StatusCode, String) {
    match monitors.iter().find(|monitor| monitor.name.as_ref() == Some(&name)) {
        Some(monitor) => health_answer(monitor.health()),
        None => (StatusCode::NOT_FOUND, "there is no such pipeline\n".into()),
    }
}

fn health_answer(health: Result<(), String>) -> (StatusCode, String) {
    match health {
        Ok(()) => (StatusCode::OK, "ok\n".into()),
        Err(reason) => (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")),
    }
}

pub(super) fn reply(content_type: &'static str, body: String) -> Response {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, PAGE_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, body).into_response()
}
