//! Turns what went wrong into an error that says whether to try again.

use std::io;

use crate::base::error::{Error, Remedy};
use crate::base::tls_failure::classify_tls;
use crate::pipeline::destination::CHECK_DESTINATION;

const CHECK_REDIS_ACCOUNT: Remedy = Remedy::new(
    "Check the user, the password and the database in PRODUCER_HOST. The user needs scripts and the keys \
     binferry:ledger:* too, unless REDIS_EXACTLY_ONCE=false",
);
/// The key holds another type of value.
const CHOOSE_REDIS_KEY: Remedy = Remedy::new("Set another PRODUCER_QUEUE_NAME, or the REDIS_TYPE that fits the key");
const AVOID_REDIS_CLUSTER: Remedy = Remedy::new("PRODUCER_HOST must be a single Redis; Redis Cluster is not supported");

pub enum Failure {
    Link(io::Error),
    /// The server's error, whose first word is its code.
    Refusal(String),
    /// The same, for the password or the number of the database.
    LoginRefusal(String),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Link(error)
    }
}

impl Failure {
    pub fn refusal(error: &str) -> Self {
        // An unknown command is repeated with its first arguments, which can be a row or a password.
        Self::Refusal(error.split(", with args").next().unwrap_or_default().to_owned())
    }

    /// A full server says so under the same code as a wrong login, in answer to whatever comes first.
    pub fn at_login(self) -> Self {
        match self {
            Self::Refusal(error) if error.starts_with("ERR") && !error.contains("max number of clients") => {
                Self::LoginRefusal(error)
            }
            other => other,
        }
    }

    pub fn into_error(self, server: &str) -> Error {
        match self {
            Self::Link(error) => classify_tls(&error.to_string(), server).unwrap_or_else(|| {
                Error::unavailable(format!("{server} cannot be reached: {error}")).with_remedy(CHECK_DESTINATION)
            }),
            Self::LoginRefusal(error) => {
                Error::usage(format!("{server} refuses: {error}")).with_remedy(CHECK_REDIS_ACCOUNT)
            }
            Self::Refusal(error) => {
                let message = format!("{server} refuses: {error}");
                let remedy = match error.split(' ').next().unwrap_or_default() {
                    "NOAUTH" | "WRONGPASS" | "NOPERM" | "DENIED" => CHECK_REDIS_ACCOUNT,
                    "WRONGTYPE" => CHOOSE_REDIS_KEY,
                    "MOVED" | "ASK" | "CROSSSLOT" | "CLUSTERDOWN" => AVOID_REDIS_CLUSTER,
                    // It may be full, loading, busy, or no longer the primary.
                    _ => return Error::unavailable(message),
                };
                Error::usage(message).with_remedy(remedy)
            }
        }
    }
}
