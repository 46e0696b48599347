//! Names the cause of a client's error, and decides whether a retry may mend it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rdkafka::ClientContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use crate::base::error::{Error, Remedy};
use crate::pipeline::destination::CHECK_DESTINATION;

const CHECK_KAFKA_ACCESS: Remedy = Remedy::new("Check PRODUCER_QUEUE_NAME, the KAFKA_PROPERTY_* settings and the ACLs");
const TRUST_KAFKA: Remedy = Remedy::new("Check KAFKA_PROPERTY_SSL_CA_LOCATION and PRODUCER_HOST");

#[derive(Clone)]
pub struct Report {
    code: Code,
    reason: String,
}

/// The client's latest report of why it cannot reach the cluster. Its calls themselves only time out.
#[derive(Clone, Default)]
pub struct LatestReport(Arc<Mutex<Option<Report>>>);

impl LatestReport {
    pub fn take(&self) -> Option<Report> {
        self.lock().take()
    }

    fn lock(&self) -> MutexGuard<'_, Option<Report>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The error of a call, explained by the report if there is one.
    pub fn explain(&self, error: &KafkaError, cluster: &str) -> Error {
        let Some(Report { code, reason }) = self.lock().clone() else {
            return classify(error.rdkafka_error_code(), &error.to_string(), cluster);
        };
        match code {
            // The one code stands for all of OpenSSL's errors.
            Code::SSL if reason.contains("certificate verify failed") => {
                let message = format!("the certificate of {cluster} is not trusted: {reason}");
                Error::usage(message).with_remedy(TRUST_KAFKA)
            }
            Code::Authentication => classify(Some(code), &reason, cluster),
            _ => classify(error.rdkafka_error_code(), &format!("{error} ({reason})"), cluster),
        }
    }
}

impl ClientContext for LatestReport {
    fn error(&self, error: KafkaError, reason: &str) {
        if let Some(code) = error.rdkafka_error_code().filter(|&code| code != Code::AllBrokersDown) {
            *self.lock() = Some(Report { code, reason: reason.to_owned() });
        }
    }
}

pub fn classify(code: Option<Code>, reason: &str, cluster: &str) -> Error {
    match code {
        Some(
            Code::TopicAuthorizationFailed
            | Code::ClusterAuthorizationFailed
            | Code::SaslAuthenticationFailed
            | Code::Authentication
            | Code::InvalidTopic,
        ) => Error::usage(format!("{cluster} refused: {reason}")).with_remedy(CHECK_KAFKA_ACCESS),
        _ => Error::unavailable(format!("{cluster} is not available: {reason}")).with_remedy(CHECK_DESTINATION),
    }
}

pub fn refused_properties(error: KafkaError) -> Error {
    match error {
        // The error's own text would show the value, which may be a password.
        KafkaError::ClientConfig(_, reason, name, value) => {
            let reason = reason.replace(&format!("\"{value}\""), "its value");
            Error::usage(format!("the Kafka property {name} is refused: {reason}"))
        }
        other => Error::usage(format!("the Kafka properties are refused: {other}")),
    }
}
