//! Finds the server, through Sentinel or at its address, and logs in.

use std::time::Duration;

use tokio_native_tls::native_tls::TlsConnector;

use super::connection::Connection;
use super::failure::Failure;
use super::resp::{Answer, Resp2Frame, items};
use super::settings::Address;
use crate::base::error::{Error, Remedy, Result};
use crate::base::settings::Secret;

const CHECK_SENTINELS: Remedy =
    Remedy::new("Check REDIS_SENTINELS, REDIS_SENTINEL_MASTER_NAME and REDIS_SENTINEL_PASSWORD");

#[derive(Clone)]
pub struct Server {
    pub location: Location,
    pub tls: Option<TlsConnector>,
    pub user: Option<String>,
    pub password: Option<Secret>,
    pub database: u32,
}

#[derive(Clone)]
pub enum Location {
    Fixed(Address),
    Watched(Sentinels),
}

#[derive(Clone)]
pub struct Sentinels {
    /// There is at least one.
    pub addresses: Vec<Address>,
    pub primary_name: String,
    pub password: Option<Secret>,
}

impl Server {
    pub fn describe(&self) -> String {
        match &self.location {
            Location::Fixed(address) => format!("Redis at {address}"),
            Location::Watched(sentinels) => format!("the Redis primary {}", sentinels.primary_name),
        }
    }

    pub fn connect(&self, timeout: Duration) -> Result<Connection> {
        let sentinels = match &self.location {
            Location::Fixed(address) => {
                return self.log_in(address, timeout).map_err(|failure| failure.into_error(&self.describe()));
            }
            Location::Watched(sentinels) => sentinels,
        };
        let mut errors = Vec::new();
        for sentinel in &sentinels.addresses {
            match self.connect_through(sentinel, sentinels, timeout) {
                Ok(connection) => return Ok(connection),
                Err(error) => errors.push(error),
            }
        }
        // While one of them is away, it may yet give the answer that the others lack.
        let passing = errors.iter().position(|error| error.kind() == crate::base::error::ErrorKind::Unavailable);
        Err(errors.swap_remove(passing.unwrap_or(0)))
    }

    fn connect_through(&self, sentinel: &Address, sentinels: &Sentinels, timeout: Duration) -> Result<Connection> {
        let name = &sentinels.primary_name;
        let asked = self.ask_sentinel(sentinel, sentinels, timeout).map_err(|failure| {
            failure.into_error(&format!("the Sentinel at {sentinel}")).with_remedy(CHECK_SENTINELS)
        })?;
        let address = asked.ok_or_else(|| {
            Error::usage(format!("the Sentinel at {sentinel} knows no primary {name}")).with_remedy(CHECK_SENTINELS)
        })?;
        let server = format!("Redis at {address}");
        let mut connection = self.log_in(&address, timeout).map_err(|failure| failure.into_error(&server))?;
        let role = connection.ask(&[b"ROLE"]).map_err(|failure| failure.into_error(&server))?;
        if items(&role).first().and_then(Answer::as_str) != Some("master") {
            return Err(Error::unavailable(format!("{server} is a replica, though {sentinel} names it as {name}")));
        }
        log::info!("the Redis primary {name} is at {address}");
        Ok(connection)
    }

    fn ask_sentinel(&self, at: &Address, sentinels: &Sentinels, timeout: Duration) -> Result<Option<Address>, Failure> {
        let mut connection = Connection::open(at, self.tls.as_ref(), timeout)?;
        if let Some(password) = &sentinels.password {
            connection.ask(&[b"AUTH", password.expose().as_bytes()]).map_err(Failure::at_login)?;
        }
        let answer = connection.ask(&[b"SENTINEL", b"GET-MASTER-ADDR-BY-NAME", sentinels.primary_name.as_bytes()])?;
        let [host, port] = items(&answer) else { return Ok(None) };
        let port = port.as_str().and_then(|port| port.parse().ok());
        Ok(host.as_str().zip(port).map(|(host, port)| Address { host: host.to_owned(), port }))
    }

    fn log_in(&self, address: &Address, timeout: Duration) -> Result<Connection, Failure> {
        let mut connection = Connection::open(address, self.tls.as_ref(), timeout)?;
        let password = self.password.as_ref().map(|password| password.expose().as_bytes());
        let login = match (&self.user, password) {
            (Some(user), _) => connection.ask(&[b"AUTH", user.as_bytes(), password.unwrap_or_default()]),
            (None, Some(password)) => connection.ask(&[b"AUTH", password]),
            (None, None) => connection.ask(&[b"PING"]),
        };
        login.map_err(Failure::at_login)?;
        if self.database != 0 {
            connection.ask(&[b"SELECT", self.database.to_string().as_bytes()]).map_err(Failure::at_login)?;
        }
        Ok(connection)
    }
}
