//! Whom a sink trusts, and the certificate that it shows.

use std::path::{Path, PathBuf};

use documented::DocumentedFieldsOpt;
use openssl::pkey::{PKey, Private};
use openssl::x509::X509;
use serde::Deserialize;
use tokio_native_tls::native_tls::{self, TlsConnector, TlsConnectorBuilder};

use super::error::{Error, Result};
use super::settings::value::{path, secret};
use super::settings::{Pairs, Secret};
use super::tls_failure::TRUST_DESTINATION;

#[derive(Default, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct TlsSettings {
    /// An authority to trust beside the system's. For a copy's target it is the only one.
    #[serde(deserialize_with = "path")]
    producer_ca_file: Option<PathBuf>,
    /// A client certificate, in PEM.
    #[serde(deserialize_with = "path")]
    producer_cert_file: Option<PathBuf>,
    /// Its key, unless that is in the same file.
    // `None` if the key is in the certificate's file.
    #[serde(deserialize_with = "path")]
    producer_key_file: Option<PathBuf>,
    /// For an encrypted key.
    #[serde(deserialize_with = "secret")]
    producer_key_password: Option<Secret>,
}

#[derive(Clone)]
pub struct Tls {
    /// Certificates in PEM to trust beside the system's.
    pub authority: Option<String>,
    pub identity: Option<Identity>,
}

/// Both parts are in PEM.
#[derive(Clone)]
pub struct Identity {
    /// The client's certificate, followed by those of any intermediate authorities.
    pub chain: Vec<u8>,
    /// Unencrypted PKCS #8, the one form that all clients take.
    pub key: Vec<u8>,
}

/// A file that a setting names.
struct PemFile<'a> {
    pairs: &'a Pairs,
    setting: &'static str,
    content: Vec<u8>,
}

impl Tls {
    pub fn load(pairs: &Pairs) -> Result<Self> {
        let settings: TlsSettings = pairs.parse()?;
        let mut authority = None;
        if let Some(path) = &settings.producer_ca_file {
            let file = PemFile::read(pairs, "PRODUCER_CA_FILE", path)?;
            authority = Some(String::from_utf8_lossy(&file.to_pem(&file.certificates()?)?).into_owned());
        }
        Ok(Self { authority, identity: Identity::load(pairs, &settings)? })
    }

    pub fn connector(&self) -> Result<TlsConnector> {
        self.connector_with(|_| {})
    }

    pub fn connector_with(&self, adjust: impl FnOnce(&mut TlsConnectorBuilder)) -> Result<TlsConnector> {
        self.build_connector(adjust)
            .map_err(|error| Error::usage(format!("TLS cannot be set up: {error}")).with_remedy(TRUST_DESTINATION))
    }

    fn build_connector(&self, adjust: impl FnOnce(&mut TlsConnectorBuilder)) -> native_tls::Result<TlsConnector> {
        let mut builder = TlsConnector::builder();
        for certificate in native_tls::Certificate::stack_from_pem(self.authority.as_deref().unwrap_or("").as_bytes())?
        {
            builder.add_root_certificate(certificate);
        }
        if let Some(identity) = &self.identity {
            builder.identity(native_tls::Identity::from_pkcs8(&identity.chain, &identity.key)?);
        }
        adjust(&mut builder);
        builder.build()
    }
}

impl Identity {
    fn load(pairs: &Pairs, settings: &TlsSettings) -> Result<Option<Self>> {
        let Some(path) = &settings.producer_cert_file else {
            if settings.producer_key_file.is_some() {
                return Err(pairs.invalid("PRODUCER_CERT_FILE", "PRODUCER_KEY_FILE needs it"));
            }
            return Ok(None);
        };
        let file = PemFile::read(pairs, "PRODUCER_CERT_FILE", path)?;
        let certificates = file.certificates()?;
        let chain = file.to_pem(&certificates)?;

        let key_file = match &settings.producer_key_file {
            Some(path) => PemFile::read(pairs, "PRODUCER_KEY_FILE", path)?,
            None => file,
        };
        let key = key_file.private_key(settings.producer_key_password.as_ref())?;
        if !certificates[0].public_key().is_ok_and(|public| public.public_eq(&key)) {
            return Err(key_file.invalid("its key is not that of the first certificate in PRODUCER_CERT_FILE"));
        }
        let key = key.private_key_to_pem_pkcs8().map_err(|error| key_file.invalid(error))?;
        Ok(Some(Self { chain, key }))
    }
}

impl<'a> PemFile<'a> {
    fn read(pairs: &'a Pairs, setting: &'static str, path: &Path) -> Result<Self> {
        let content = std::fs::read(path).map_err(|error| pairs.invalid(setting, error))?;
        Ok(Self { pairs, setting, content })
    }

    fn invalid(&self, problem: impl std::fmt::Display) -> Error {
        self.pairs.invalid(self.setting, problem)
    }

    /// There is at least one.
    fn certificates(&self) -> Result<Vec<X509>> {
        match X509::stack_from_pem(&self.content) {
            Ok(certificates) if !certificates.is_empty() => Ok(certificates),
            _ => Err(self.invalid("expected certificates in PEM")),
        }
    }

    fn to_pem(&self, certificates: &[X509]) -> Result<Vec<u8>> {
        let parts: Result<Vec<_>, _> = certificates.iter().map(|certificate| certificate.to_pem()).collect();
        parts.map(|parts| parts.concat()).map_err(|error| self.invalid(error))
    }

    fn private_key(&self, password: Option<&Secret>) -> Result<PKey<Private>> {
        // With no password at all, OpenSSL would ask for one on the terminal.
        let password = password.map_or("", Secret::expose);
        PKey::private_key_from_pem_passphrase(&self.content, password.as_bytes()).map_err(|_| {
            self.invalid(
                "it has no private key in PEM that can be read; check PRODUCER_KEY_FILE, and PRODUCER_KEY_PASSWORD if \
                 the key is encrypted",
            )
        })
    }
}
