//! The HTTP routes.

use std::net::SocketAddr;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::runtime::Handle;

use super::exposition::prometheus_text;
use super::report::Monitor;
use crate::error::{Error, Remedy, Result};

const PAGE_POLICY: &str =
    "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; connect-src 'self'; img-src data:";

/// Returns once it listens, and serves for as long as the runtime lives.
pub fn serve(monitor: Monitor, address: SocketAddr, runtime: &Handle) -> Result<()> {
    let listener = runtime.block_on(TcpListener::bind(address)).map_err(|error| {
        Error::usage(format!("cannot listen on {address}: {error}")).with_remedy(Remedy::ChangeMonitorAddress)
    })?;
    let routes = Router::new()
        .route("/", get(async || reply("text/html; charset=utf-8", include_str!("page.html").into())))
        .route("/page.js", get(async || reply("text/javascript; charset=utf-8", include_str!("page.js").into())))
        .route("/metrics", get(metrics))
        .route("/stats", get(json))
        .route("/healthz", get(health));
    log::info!("status page at http://{address}/");
    runtime.spawn(axum::serve(listener, routes.with_state(monitor)).into_future());
    Ok(())
}

async fn metrics(State(monitor): State<Monitor>) -> Response {
    reply("text/plain; version=0.0.4; charset=utf-8", prometheus_text(&monitor))
}

async fn json(State(monitor): State<Monitor>) -> Response {
    reply("application/json", monitor.json().to_string())
}

async fn health(State(monitor): State<Monitor>) -> (StatusCode, String) {
    match monitor.health() {
        Ok(()) => (StatusCode::OK, "ok\n".into()),
        Err(reason) => (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")),
    }
}

fn reply(content_type: &'static str, body: String) -> Response {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, PAGE_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, body).into_response()
}
