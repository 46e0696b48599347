//! The HTTP client of the parts that make requests.

use std::time::Duration;

use reqwest::{Certificate, Client, Identity, redirect};

use crate::base::error::{Error, Result};
use crate::base::net::reason;
use crate::base::tls::Tls;
use crate::base::tls_failure::TRUST_DESTINATION;

pub fn new_client(tls: &Tls, timeout: Duration, redirects: redirect::Policy) -> Result<Client> {
    build(tls, timeout, redirects).map_err(|error| {
        Error::usage(format!("HTTP cannot be set up: {}", reason(error))).with_remedy(TRUST_DESTINATION)
    })
}

fn build(tls: &Tls, timeout: Duration, redirects: redirect::Policy) -> reqwest::Result<Client> {
    let certificates = match &tls.authority {
        Some(pem) => Certificate::from_pem_bundle(pem.as_bytes())?,
        None => Vec::new(),
    };
    let mut builder = Client::builder();
    if let Some(identity) = &tls.identity {
        builder = builder.identity(Identity::from_pkcs8_pem(&identity.chain, &identity.key)?);
    }
    builder
        .user_agent(concat!("binferry/", env!("CARGO_PKG_VERSION")))
        .timeout(timeout)
        .redirect(redirects)
        .referer(false)
        .tls_certs_merge(certificates)
        .build()
}
