//! Names the cause of a failure in TLS. The clients pass OpenSSL's errors on as text.

use super::error::{Error, Remedy};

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
        Some(Error::usage(message).with_remedy(Remedy::TrustDestination))
    } else if CLIENT_REFUSALS.iter().any(|alert| reason.contains(alert)) {
        let message = format!("{receiver} wants a client certificate that it trusts: {reason}");
        Some(Error::usage(message).with_remedy(Remedy::GiveClientCertificate))
    } else if reason.contains("wrong version number") {
        let message = format!("{receiver} does not speak TLS on that port");
        Some(Error::unavailable(message).with_remedy(Remedy::UseTlsPort))
    } else {
        None
    }
}
