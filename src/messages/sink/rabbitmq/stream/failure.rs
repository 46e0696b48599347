//! Names the cause of a failure on a connection, and decides whether a retry may mend it.

use std::io;

use super::protocol::{Code, Frame};
use crate::base::error::{Error, Remedy};
use crate::base::tls_failure::classify_tls;
use crate::messages::sink::rabbitmq::remedy::{CHECK_BROKER_ACCOUNT, CREATE_QUEUE, GRANT_OR_DO_NOT_DECLARE};
use crate::pipeline::destination::CHECK_DESTINATION;

const GIVE_BROKER_USER: Remedy = Remedy::new("Upgrade RabbitMQ, or put a user and a password in PRODUCER_HOST");
/// Nothing speaks the stream protocol at that address.
const ENABLE_STREAM_PLUGIN: Remedy = Remedy::new(
    "Check that it runs, that `rabbitmq-plugins enable rabbitmq_stream` was run, and that PRODUCER_HOST has the \
     plugin's port: usually 5552, or 5551 with rabbitmq-stream+tls://",
);
const CHOOSE_STREAM_NAME: Remedy = Remedy::new(
    "Check PRODUCER_QUEUE_NAME, which must not be the name of a queue of another type, and \
     RABBITMQ_QUEUE_ARGUMENTS",
);

const ADD_SUPER_STREAM: Remedy = Remedy::new(
    "Run `rabbitmq-streams add_super_stream NAME --partitions N`; from RabbitMQ 3.13, binferry can make it",
);
const KEEP_PARTITIONS: Remedy = Remedy::new(
    "Set RABBITMQ_STREAM_PARTITIONS to that. Another number would move keys, so it needs a super stream of another name",
);

#[derive(Debug)]
pub enum Failure {
    /// No connection came about, or it ended before the first answer.
    Unreachable(io::Error),
    /// Something else than the stream plugin has answered. This says what it speaks.
    OtherProtocol(&'static str),
    Broken(io::Error),
    Silent,
    /// The broker has no such way to log in. It has these.
    Mechanism {
        wanted: &'static str,
        offered: Vec<String>,
    },
    ClosedAtCertificateLogin,
    Refused(Purpose, Code),
    /// The stream is missing, and must not be made.
    NoStream,
    NoSuperStream,
    /// The super stream has this many.
    OtherPartitions(usize),
    NoLeader,
    Unexpected(Frame),
}

/// What the broker was asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Login,
    Lookup,
    Create,
    DeclarePublisher,
    Publish,
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Broken(error)
    }
}

impl Failure {
    /// `broker` names the node and the stream.
    pub fn to_error(&self, broker: &str) -> Error {
        let passing = |problem: &str| Error::unavailable(format!("{broker} {problem}"));
        match self {
            Self::Unreachable(error) => classify_tls(&error.to_string(), broker)
                .unwrap_or_else(|| passing(&format!("is not available: {error}")).with_remedy(ENABLE_STREAM_PLUGIN)),
            Self::OtherProtocol(protocol) => {
                Error::usage(format!("{broker} speaks {protocol} on that port, and not the stream protocol"))
                    .with_remedy(ENABLE_STREAM_PLUGIN)
            }
            Self::Broken(error) => passing(&format!("is not available: {error}")),
            Self::Silent => passing("does not answer").with_remedy(CHECK_DESTINATION),
            Self::Mechanism { wanted, offered } => {
                let offered = offered.join(", ");
                Error::usage(format!("{broker} has no login by {wanted}; its auth_mechanisms are {offered}"))
                    .with_remedy(CHECK_BROKER_ACCOUNT)
            }
            Self::ClosedAtCertificateLogin => {
                passing("closed the connection at the login by certificate, which releases before 3.12.1 may not take")
                    .with_remedy(GIVE_BROKER_USER)
            }
            Self::Refused(step, code) => refusal(*step, *code, broker),
            Self::NoStream => passing("has no such stream").with_remedy(CREATE_QUEUE),
            Self::NoSuperStream => {
                passing("has no such super stream, and cannot be asked to make it").with_remedy(ADD_SUPER_STREAM)
            }
            Self::OtherPartitions(count) => {
                Error::usage(format!("{broker} has {count} partitions")).with_remedy(KEEP_PARTITIONS)
            }
            Self::NoLeader => passing("has no leader for the stream now; most of its nodes must be up"),
            Self::Unexpected(Frame::MetadataUpdate) => passing("has lost the stream's leader, or the stream"),
            Self::Unexpected(Frame::Close { code: Code::FRAME_TOO_LARGE, .. }) => {
                Error::lasting(format!("{broker} refused a message as too large; raise its stream.frame_max"))
            }
            Self::Unexpected(Frame::Close { reason, .. }) => passing(&format!("closed the connection: {reason}")),
            Self::Unexpected(frame) => passing(&format!("sent {frame:?} out of turn")),
        }
    }
}

fn refusal(step: Purpose, code: Code, broker: &str) -> Error {
    let refused = |what: &str, remedy| Error::usage(format!("{broker} refused {what}")).with_remedy(remedy);
    match (step, code) {
        (_, Code::AUTHENTICATION_FAILURE | Code::SASL_ERROR | Code::MECHANISM_NOT_SUPPORTED) => {
            refused("the login", CHECK_BROKER_ACCOUNT)
        }
        (_, Code::LOOPBACK_ONLY) => {
            refused("the user, who may connect only from its own machine", CHECK_BROKER_ACCOUNT)
        }
        (_, Code::VHOST_ACCESS_FAILURE) => refused("access to the vhost", CHECK_BROKER_ACCOUNT),
        (Purpose::Create, Code::ACCESS_REFUSED) => {
            refused("the permission to create the stream", GRANT_OR_DO_NOT_DECLARE)
        }
        (Purpose::Create, Code::PRECONDITION_FAILED) => refused("to create the stream", CHOOSE_STREAM_NAME),
        (_, Code::ACCESS_REFUSED) => refused("the write permission on the stream", CHECK_BROKER_ACCOUNT),
        (Purpose::DeclarePublisher, Code::PRECONDITION_FAILED) => {
            Error::unavailable(format!("{broker} blocks publishers because of a memory or disk alarm"))
        }
        (_, Code::NO_STREAM | Code::STREAM_NOT_AVAILABLE | Code::NO_PUBLISHER) => Failure::NoLeader.to_error(broker),
        _ => Error::unavailable(format!("{broker} failed at the step {step:?}, with {code}")),
    }
}
