//! Maxwell's HTTP routes, on a port of their own.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{MethodRouter, get};
use serde_json::json;

use super::figures::Figures;
use super::settings::{Reporter, Settings};
use super::text;
use crate::run::monitor::server::{PROMETHEUS_TYPE, reply};

pub fn routes(figures: Arc<Figures>, settings: &Settings) -> Router {
    let mut handlers: Vec<(&str, MethodRouter<Arc<Figures>>)> = Vec::new();
    if settings.has(Reporter::Http) {
        handlers.push(("metrics", get(metrics)));
        handlers.push(("prometheus", get(prometheus)));
        handlers.push(("healthcheck", get(health)));
        handlers.push(("ping", get(async || "pong\n")));
    }
    if settings.http_diagnostic {
        handlers.push(("diagnostic", get(diagnostic)));
        // Maxwell's manual spells it so.
        handlers.push(("diagnostics", get(diagnostic)));
    }
    let prefix = &settings.http_path_prefix;
    let index: String = handlers.iter().map(|(name, _)| format!("{prefix}/{name}\n")).collect();
    let mut router = Router::new().route(&format!("{prefix}/"), get(async || index));
    for (name, handler) in handlers {
        router = router.route(&format!("{prefix}/{name}"), handler);
    }
    router.with_state(figures)
}

async fn metrics(State(figures): State<Arc<Figures>>) -> Response {
    reply("application/json", text::json(&figures.all()).to_string())
}

async fn prometheus(State(figures): State<Arc<Figures>>) -> Response {
    reply(PROMETHEUS_TYPE, text::prometheus(&figures.all()))
}

async fn health(State(figures): State<Arc<Figures>>) -> (StatusCode, Response) {
    let (status, check) = match figures.health() {
        Ok(()) => (StatusCode::OK, json!({ "healthy": true })),
        Err(reason) => (StatusCode::INTERNAL_SERVER_ERROR, json!({ "healthy": false, "message": reason })),
    };
    (status, reply("application/json", json!({ "MaxwellHealth": check }).to_string()))
}

/// Maxwell writes a heartbeat to the server and times it. binferry writes nothing there, so this gives what it knows.
async fn diagnostic(State(figures): State<Arc<Figures>>) -> (StatusCode, Response) {
    let health = figures.health();
    let success = health.is_ok();
    let message = health.err().unwrap_or_else(|| format!("Binlog replication lag is {}ms", figures.lag_milliseconds()));
    let check =
        json!({ "name": "binlog-connector", "success": success, "mandatory": true, "info": { "message": message } });
    let body = json!({ "success": success, "mandatoryFailed": !success, "checks": [check] });
    let status = if success { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, reply("application/json", body.to_string()))
}
