//! Starts TLS on a connection to the server, and checks its certificate.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use openssl::hash::MessageDigest;
use openssl::ssl::{HandshakeError, SslConnector, SslMethod, SslVerifyMode};
use openssl::x509::X509VerifyResult;

use super::connection::Socket;
use super::{Settings, SslMode};
use crate::base::error::{Error, Remedy, Result};
use crate::binlog::format::Flavour;

const TRUST_DATABASE: Remedy = Remedy::new("Check DATABASE_SSL_MODE, DATABASE_SSL_CA and DATABASE_HOST");

pub(super) struct Tls {
    pub stream: Box<dyn Socket>,
    /// The fingerprint of a self-signed certificate, which the login must still prove to be the server's.
    pub unproved_certificate: Option<Vec<u8>>,
}

pub(super) fn untrusted(settings: &Settings, reason: impl std::fmt::Display) -> Error {
    let message = format!("the certificate of the database server {} is not trusted: {reason}", settings.address());
    Error::usage(message).with_remedy(TRUST_DATABASE)
}

pub(super) fn start_tls(stream: Box<dyn Socket>, settings: &Settings, flavour: Flavour) -> Result<Tls> {
    const SELF_SIGNED: i32 = 18;
    let address = settings.address();
    let verifies = settings.tls_mode() >= SslMode::VerifyCa;
    // With no authority given, MariaDB can prove a certificate of its own making by the account's password.
    let may_be_proved_later =
        verifies && settings.ssl_ca.is_none() && flavour == Flavour::MariaDb && !settings.password.expose().is_empty();
    let is_self_signed = Arc::new(AtomicBool::new(false));
    let unusable = |error| Error::usage(format!("TLS cannot be set up: {error}")).with_remedy(TRUST_DATABASE);
    let mut builder = SslConnector::builder(SslMethod::tls_client()).map_err(unusable)?;
    if settings.tls_mode() < SslMode::VerifyCa {
        builder.set_verify(SslVerifyMode::NONE);
    } else if let Some(file) = &settings.ssl_ca {
        // As in MySQL's clients, the given authority takes the place of the system's.
        builder.set_cert_store(openssl::x509::store::X509StoreBuilder::new().map_err(unusable)?.build());
        builder.set_ca_file(file).map_err(unusable)?;
    } else if let Some(file) = openssl_probe::probe().cert_file {
        // If it cannot be read, the handshake reports the certificate as untrusted.
        let _ = builder.set_ca_file(file);
    }
    if may_be_proved_later {
        let is_self_signed = is_self_signed.clone();
        builder.set_verify_callback(SslVerifyMode::PEER, move |is_good, context| {
            is_self_signed.fetch_or(context.error().as_raw() == SELF_SIGNED, Ordering::Relaxed);
            is_good || is_self_signed.load(Ordering::Relaxed)
        });
    }
    let configured =
        builder.build().configure().map_err(unusable)?.verify_hostname(settings.tls_mode() == SslMode::VerifyIdentity);
    match configured.connect(&settings.host, stream) {
        Ok(stream) if is_self_signed.load(Ordering::Relaxed) => {
            let certificate = stream.ssl().peer_certificate().ok_or_else(|| untrusted(settings, "there is none"))?;
            let fingerprint = certificate.digest(MessageDigest::sha256()).map_err(unusable)?;
            Ok(Tls { stream: Box::new(stream), unproved_certificate: Some(fingerprint.to_vec()) })
        }
        Ok(stream) => Ok(Tls { stream: Box::new(stream), unproved_certificate: None }),
        Err(HandshakeError::Failure(failed)) if verifies && failed.ssl().verify_result() != X509VerifyResult::OK => {
            Err(untrusted(settings, failed.ssl().verify_result()))
        }
        Err(HandshakeError::SetupFailure(error)) => Err(unusable(error)),
        Err(HandshakeError::Failure(failed) | HandshakeError::WouldBlock(failed)) => {
            Err(Error::unavailable(format!("TLS with the database server {address} failed: {}", failed.error())))
        }
    }
}
