//! `binferry health`, for an image that has no curl.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use crate::base::error::{Error, Result};
use crate::base::output::say;
use crate::base::settings::Pairs;
use crate::pipeline::runtime;
use crate::run::config::MonitorSettings;

struct Answer {
    is_healthy: bool,
    text: String,
}

pub fn health(pairs: &Pairs) -> Result<()> {
    let Some(mut address) = pairs.parse::<MonitorSettings>()?.monitor_addr else {
        return Err(Error::lasting("MONITOR_ADDR is not set, so there is nothing to ask"));
    };
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let answer = runtime::start()?.block_on(ask(address)).map_err(|error| {
        let cause = std::iter::successors(Some(&error as &dyn std::error::Error), |&error| error.source()).last();
        Error::lasting(format!("no binferry answers at {address}: {}", cause.unwrap_or(&error)))
    })?;
    if answer.is_healthy { say(answer.text.trim()) } else { Err(Error::lasting(answer.text.trim())) }
}

async fn ask(address: SocketAddr) -> reqwest::Result<Answer> {
    let client = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(3)).build()?;
    let response = client.get(format!("http://{address}/healthz")).send().await?;
    Ok(Answer { is_healthy: response.status().is_success(), text: response.text().await? })
}
