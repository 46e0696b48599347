//! Names the cause of a client's error, and decides whether a retry may mend it.

use lapin::protocol::{AMQPErrorKind, AMQPHardError, AMQPSoftError};

use crate::base::error::Error;
use crate::base::tls_failure::classify_tls;
use crate::messages::sink::rabbitmq::remedy::{CHECK_BROKER_ACCOUNT, GRANT_OR_DO_NOT_DECLARE};
use crate::pipeline::destination::CHECK_DESTINATION;

pub fn reply_code(error: &lapin::Error) -> Option<&AMQPErrorKind> {
    match error.kind() {
        lapin::ErrorKind::ProtocolError(error) => Some(error.kind()),
        _ => None,
    }
}

/// The broker's limit on a message's size. The protocol tells it only in the words of a refusal.
pub fn size_limit_in(error: &lapin::Error) -> Option<usize> {
    let reason = error.to_string();
    let (_, rest) = reason.split_once("max size ")?;
    rest.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}

pub fn classify(error: &lapin::Error, broker: &str) -> Error {
    use AMQPErrorKind::{Hard, Soft};
    let text = error.to_string();
    let reason = text.trim_end_matches('.');
    match reply_code(error) {
        // The one code stands for a missing right and for a full broker, so only its words tell them apart.
        Some(Hard(AMQPHardError::NOTALLOWED)) if reason.contains("limit") => {
            Error::unavailable(format!("{broker} takes no more connections for now: {reason}"))
        }
        Some(Soft(AMQPSoftError::ACCESSREFUSED)) if reason.contains("access to queue") => {
            Error::usage(format!("{broker} refused: {reason}")).with_remedy(GRANT_OR_DO_NOT_DECLARE)
        }
        Some(Soft(AMQPSoftError::ACCESSREFUSED) | Hard(AMQPHardError::NOTALLOWED | AMQPHardError::COMMANDINVALID)) => {
            Error::usage(format!("{broker} refused: {reason}")).with_remedy(CHECK_BROKER_ACCOUNT)
        }
        Some(Soft(AMQPSoftError::PRECONDITIONFAILED)) if size_limit_in(error).is_none() => {
            Error::lasting(format!("{broker} refused: {reason}"))
        }
        _ => classify_transport(error, reason, broker),
    }
}

fn classify_transport(error: &lapin::Error, reason: &str, broker: &str) -> Error {
    use lapin::ErrorKind::{InvalidChannelState, InvalidConnectionState};
    if matches!(error.kind(), InvalidChannelState(..) | InvalidConnectionState(..)) {
        Error::unavailable(format!("{broker} is not available: the connection was closed"))
    } else if let Some(error) = classify_tls(reason, broker) {
        error
    } else {
        Error::unavailable(format!("{broker} is not available: {reason}")).with_remedy(CHECK_DESTINATION)
    }
}
