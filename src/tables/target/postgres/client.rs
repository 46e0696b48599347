//! A connection to PostgreSQL that blocks, and what its errors mean for a copy.

use std::error::Error as _;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{SinkExt, TryStreamExt};
use postgres_native_tls::MakeTlsConnector;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio_postgres::config::SslMode as Encryption;
use tokio_postgres::{Config, SimpleQueryMessage, SimpleQueryRow};

use crate::base::error::{Error, Remedy, Result};
use crate::base::tls::Tls;
use crate::base::tls_failure::classify_tls;
use crate::input::source::server::{self, SslMode};
use crate::pipeline::destination::CHECK_DESTINATION;
use crate::tables::target::contract::{Attempt, CHECK_TARGET_LOGIN, Failure, MAKE_ROOM_ON_TARGET};
use crate::tables::target::silence::Silence;

const CREATE_TARGET_DATABASE: Remedy =
    Remedy::new("Check its name in PRODUCER_HOST, or make it there with CREATE DATABASE");

pub struct Client {
    link: Link,
    /// The server's process for the open transaction. Behind a pooler, each can have another.
    pub process_id: String,
    dialer: Dialer,
    runtime: Handle,
}

struct Link {
    client: tokio_postgres::Client,
    connection: JoinHandle<Result<(), tokio_postgres::Error>>,
}

struct Dialer {
    config: Config,
    tls: MakeTlsConnector,
    address: String,
    timeout: Duration,
}

impl Client {
    pub fn connect(server: &server::Settings, database: &str, tls: &Tls, runtime: &Handle) -> Result<Self> {
        let connector = tls.connector_with(|builder| {
            builder.danger_accept_invalid_certs(server.tls_mode() < SslMode::VerifyCa);
            builder.danger_accept_invalid_hostnames(server.tls_mode() < SslMode::VerifyIdentity);
            builder.disable_built_in_roots(tls.authority.is_some());
        })?;
        let mut config = Config::new();
        config.host(&server.host).port(server.port).dbname(database).application_name("binferry");
        config.user(&server.user).password(server.password.expose());
        config.ssl_mode(match server.tls_mode() {
            SslMode::Disabled => Encryption::Disable,
            SslMode::Preferred => Encryption::Prefer,
            _ => Encryption::Require,
        });
        let dialer = Dialer {
            config,
            tls: MakeTlsConnector::new(connector),
            address: server.address(),
            timeout: server.timeout,
        };
        let link = runtime.block_on(dialer.dial())?;
        Ok(Self { link, process_id: "0".into(), dialer, runtime: runtime.clone() })
    }

    /// Returns how many rows the last statement has touched.
    pub fn run(&self, sql: &str, visit: &mut dyn FnMut(&SimpleQueryRow) -> Result<()>) -> Attempt<u64> {
        self.runtime.block_on(async {
            let mut messages = pin!(self.watched(self.link.client.simple_query_raw(sql)).await?);
            let mut count = 0;
            while let Some(message) = self.watched(messages.try_next()).await? {
                match message {
                    SimpleQueryMessage::Row(row) => visit(&row)?,
                    SimpleQueryMessage::CommandComplete(rows) => count = rows,
                    _ => {}
                }
            }
            Ok(count)
        })
    }

    pub fn copy_in(&self, sql: &str, data: Vec<u8>) -> Attempt<()> {
        let copying = async {
            let mut sink = pin!(self.link.client.copy_in(sql).await?);
            let mut rest = Bytes::from(data);
            // The client copies each piece.
            while !rest.is_empty() {
                sink.send(rest.split_to(rest.len().min(1 << 20))).await?;
            }
            sink.finish().await
        };
        self.runtime.block_on(self.watched(copying)).map(drop)
    }

    /// Waits for as long as the server is at work, and does not itself wait for this client.
    async fn watched<T>(&self, work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Attempt<T> {
        let Dialer { address, timeout, .. } = &self.dialer;
        let mut work = pin!(work);
        let mut silence = Silence::begin();
        loop {
            if let Ok(outcome) = tokio::time::timeout(*timeout, &mut work).await {
                return outcome.map_err(|error| classify(&error, address));
            }
            let look = format!(
                "SELECT 1 FROM pg_stat_activity WHERE pid = {} AND state = 'active' AND wait_event_type IS DISTINCT FROM 'Client'",
                self.process_id
            );
            let other = self.dialer.dial().await?;
            silence.bear(self.dialer.value(&other, &look).await?.is_some(), address)?;
        }
    }
}

impl Dialer {
    async fn dial(&self) -> Attempt<Link> {
        let (client, connection) = self.in_time(self.config.connect(self.tls.clone())).await?;
        Ok(Link { client, connection: tokio::spawn(connection) })
    }

    /// The first value of the first row, if there is one.
    async fn value(&self, link: &Link, sql: &str) -> Attempt<Option<String>> {
        let first = |message: &SimpleQueryMessage| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
            _ => None,
        };
        Ok(self.in_time(link.client.simple_query(sql)).await?.iter().find_map(first))
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Attempt<T> {
        let outcome = tokio::time::timeout(self.timeout, work).await.map_err(|_| Silence::broken(&self.address))?;
        outcome.map_err(|error| classify(&error, &self.address))
    }
}

impl Drop for Link {
    /// The connection would otherwise wait for answers that may never come.
    fn drop(&mut self) {
        self.connection.abort();
    }
}

fn classify(error: &tokio_postgres::Error, address: &str) -> Failure {
    let Some(refusal) = error.as_db_error() else { return classify_break(error, address).into() };
    let code = refusal.code().code();
    let message = refusal.message();
    let error = match (code, code.get(..2).unwrap_or_default()) {
        ("23505", _) => return Failure::Duplicate,
        ("54000", _) if message.contains("index") => return Failure::KeyTooLong,
        ("55P03", _) => return Failure::Blocked(message.into()),
        ("53100", _) => {
            Error::unavailable(format!("the target {address} is full: {message}")).with_remedy(MAKE_ROOM_ON_TARGET)
        }
        ("42501", _) if refusal.routine() == Some("check_enable_rls") => {
            return Failure::Blocked(format!(
                "{message}; give binferry's account BYPASSRLS, or do not force the policy"
            ));
        }
        ("42501", _) => Error::usage(format!(
            "the target {address} refused a statement: {message}; the user needs CREATE on the database, and must own the \
             copy's schemas and tables"
        )),
        ("3D000", _) => Error::usage(format!("the target {address} refused the login: {message}"))
            .with_remedy(CREATE_TARGET_DATABASE),
        (_, "28") => {
            Error::usage(format!("the target {address} refused the login: {message}")).with_remedy(CHECK_TARGET_LOGIN)
        }
        // A standby; the connection; a timeout; a deadlock; resources; a shutdown; the system.
        ("25006" | "25P03" | "25P04", _) | (_, "08" | "40" | "53" | "57" | "58") => {
            Error::unavailable(format!("the target {address} is not available: {message}"))
        }
        // The detail names what depends on the table.
        ("2BP01" | "0A000", _) => {
            let dependents = refusal.detail().unwrap_or_default().replace('\n', ", ");
            return Failure::Rejected(format!("{message}: {dependents} (SQLSTATE {code})"));
        }
        // These can quote a value.
        ("42601", _) | (_, "22" | "P0") => return Failure::Rejected(format!("{} (SQLSTATE {code})", meaning_of(code))),
        _ => return Failure::Rejected(format!("{message} (SQLSTATE {code})")),
    };
    error.into()
}

fn meaning_of(code: &str) -> &'static str {
    match code {
        "22001" => "a text is too long for its column",
        "22003" => "a number is out of its column's range",
        "22007" | "22008" => "a date or a time is not valid",
        "22P05" => "a value has a character that its type cannot hold",
        "42601" => "the statement is not understood",
        _ if code.starts_with("P0") => "a trigger or a function has raised an error",
        _ => "a value does not fit its column's type",
    }
}

/// The client tells its own failures apart only by their text.
fn classify_break(error: &tokio_postgres::Error, address: &str) -> Error {
    let reason = error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"));
    if let Some(error) = classify_tls(&reason, &format!("the target {address}")) {
        error
    } else if reason.contains("does not support TLS") || reason.contains("password missing") {
        Error::usage(format!("cannot log in to the target {address}: {reason}")).with_remedy(CHECK_TARGET_LOGIN)
    } else {
        Error::unavailable(format!("the connection to the target {address} failed: {reason}"))
            .with_remedy(CHECK_DESTINATION)
    }
}
