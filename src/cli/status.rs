//! `binferry status` and `binferry health`. Neither takes the lock, so both work beside a running poller.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use serde_json::{Value, json};

use super::settings::Variables;
use super::{local_time, say};
use crate::driver::poller::unread_files;
use crate::error::{Error, Result};
use crate::metrics::backlog;
use crate::state::Checkpoint;

pub fn status(variables: &Variables, as_json: bool) -> Result<()> {
    let folder = variables.state_folder()?;
    let saved = Checkpoint::load(&folder)?.unwrap_or_default();
    let position = saved.progress.bookmark.position.as_ref();
    let unread = variables.source().and_then(|settings| {
        let mut source = settings.open();
        let listing = source.list(position.map(|position| &position.log))?;
        if let Some(position) = position.filter(|position| !listing.logs.contains(&position.log)) {
            log::warn!("{} is not in the source any more", position.log);
        }
        unread_files(&mut *source, &listing, position)
    });
    let files = unread.as_ref().ok();
    // Without the saved file, as after RESET MASTER, all that is there is unread.
    let read_to = position.filter(|at| files.is_some_and(|files| files.iter().any(|(log, _)| *log == at.log)));
    let facts = json!({
        "state": folder.display().to_string(),
        "position": position.map(ToString::to_string),
        "gtids": saved.progress.bookmark.gtids.to_string(),
        "awaited_start": saved.progress.awaited_start().map(ToString::to_string),
        "delivered": saved.delivered.count,
        "last_change": saved.delivered.event_time.map(local_time),
        "prepared_xa": saved.prepared_count(),
        "backlog_bytes": files.map(|files| backlog(files, read_to)),
        "backlog_files": files.map(|files| files.chunks(1).filter(|file| backlog(file, read_to) > 0).count()),
    });
    if as_json {
        say(&facts)?;
    }
    for (name, value) in facts.as_object().into_iter().flatten().filter(|_| !as_json) {
        let shown = match value {
            Value::String(text) if !text.is_empty() => text.clone(),
            Value::Number(number) => number.to_string(),
            _ if name.starts_with("backlog") => "unknown".into(),
            _ => "none".into(),
        };
        say(format!("{:14} {shown}", name.replace('_', " ")))?;
    }
    unread.map(drop)
}

pub fn health(variables: &Variables) -> Result<()> {
    const TIMEOUT: Duration = Duration::from_secs(3);
    let mut address = variables
        .monitor_address()?
        .ok_or_else(|| Error::lasting("MONITOR_ADDR is not set, so there is nothing to ask"))?;
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let mut response = String::new();
    let mut ask = || {
        let mut stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.write_all(b"GET /healthz HTTP/1.0\r\n\r\n")?;
        stream.read_to_string(&mut response)
    };
    ask().map_err(|error| Error::lasting(format!("no binferry answers at {address}: {error}")))?;
    let (head, body) = response.split_once("\r\n\r\n").unwrap_or_default();
    if head.split(' ').nth(1) == Some("200") { say(body.trim()) } else { Err(Error::lasting(body.trim())) }
}
