//! Names the cause of a failure in TLS. The clients pass OpenSSL's errors on as text.

use super::error::{Error, Remedy};

pub const TRUST_DESTINATION: Remedy = Remedy::new("Check the host in PRODUCER_HOST, or set PRODUCER_CA_FILE");
const USE_TLS_PORT: Remedy = Remedy::new(
    "Set PRODUCER_HOST to its TLS port, on RabbitMQ usually 5671 or for streams 5551, or to a scheme without TLS",
);
const GIVE_CLIENT_CERTIFICATE: Remedy = Remedy::new("Check PRODUCER_CERT_FILE and PRODUCER_KEY_FILE");

/// The alerts with which a server turns down a client's certificate, or the lack of one.
const CLIENT_REFUSALS: &[&str] = &[
    "alert certificate",
    "alert bad certificate",
    "alert unsupported certificate",
    "alert unknown ca",
    "alert handshake failure",
];

/// `None` if the failure is not known to be of TLS.
pub fn classify_tls(reason: &str, receiver: &str) -> Option<Error> {
    if reason.contains("certificate verify failed") {
        let message = format!("the certificate of {receiver} is not trusted: {reason}");
        Some(Error::usage(message).with_remedy(TRUST_DESTINATION))
    } else if CLIENT_REFUSALS.iter().any(|alert| reason.contains(alert)) {
        let message = format!("{receiver} wants a client certificate that it trusts: {reason}");
        Some(Error::usage(message).with_remedy(GIVE_CLIENT_CERTIFICATE))
    } else if reason.contains("wrong version number") {
        let message = format!("{receiver} does not speak TLS on that port");
        Some(Error::unavailable(message).with_remedy(USE_TLS_PORT))
    } else {
        None
    }
}
