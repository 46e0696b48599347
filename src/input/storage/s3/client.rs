//! Gives `object_store` this program's HTTP client, hashes and chain of credentials, and says what its errors mean.

use std::collections::HashMap;
use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use hmac::{Hmac, Mac};
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsCredential};
use object_store::client::{
    CryptoProvider, DigestAlgorithm, DigestContext, HmacContext, HttpClient, HttpConnector, SigningAlgorithm,
};
use object_store::{ClientOptions, CredentialProvider, RetryConfig, RetryError};
use reqsign_aws_v4::{Credential, DefaultCredentialProvider, RequestSigner, SharedConfig};
use reqsign_core::Signer;
use reqwest::redirect;
use sha2::{Digest, Sha256};
use url::Url;

use crate::base::error::{Error, Remedy, Result};
use crate::base::http_client::new_client;
use crate::base::tls::Tls;
use crate::base::{aws, tls_failure};

const CHECK_CREDENTIALS: Remedy = Remedy::new(
    "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or the machine's role, and its rights on the bucket",
);
const CHECK_ADDRESS: Remedy = Remedy::new("Check the bucket's name, AWS_REGION and AWS_ENDPOINT_URL");
const TRUST_SERVICE: Remedy = Remedy::new("Check AWS_ENDPOINT_URL, or set AWS_CA_BUNDLE to the service's authority");

#[derive(Clone)]
pub struct Settings {
    pub bucket: String,
    /// With no `/` at either end.
    pub prefix: String,
    /// `None` for AWS itself.
    pub endpoint: Option<Url>,
    pub variables: HashMap<String, String>,
    pub tls: Tls,
    pub timeout: Duration,
}

pub async fn connect(settings: &Settings) -> Result<AmazonS3> {
    let http = new_client(&settings.tls, settings.timeout, redirect::Policy::none())?;
    let context = aws::context(&settings.variables, &http);
    let region = SharedConfig::new().resolve_region(&context).await.ok().flatten().unwrap_or("us-east-1".into());
    let chain = Chain(Signer::new(context, DefaultCredentialProvider::new(), RequestSigner::new("s3", &region)));
    let mut builder = AmazonS3Builder::new()
        .with_bucket_name(&settings.bucket)
        .with_region(region)
        .with_credentials(Arc::new(chain))
        .with_crypto_provider(Arc::new(Hashes))
        .with_http_connector(Connector(http))
        .with_disable_bulk_delete(true)
        // A longer outage is for the caller, which says that it waits.
        .with_retry(RetryConfig { max_retries: 3, retry_timeout: settings.timeout, ..RetryConfig::default() });
    if let Some(endpoint) = &settings.endpoint {
        builder = builder.with_endpoint(endpoint.as_str().trim_end_matches('/')).with_allow_http(true);
    }
    builder.build().map_err(|error| Error::usage(format!("S3 cannot be set up: {error}")).with_remedy(CHECK_ADDRESS))
}

/// `url` is what was asked for.
pub fn explain(url: &str, error: &object_store::Error) -> Error {
    let causes = || std::iter::successors(error.source(), |&cause| cause.source());
    if let Some(own) = causes().find_map(|cause| cause.downcast_ref::<Error>()) {
        return own.clone().about(url);
    }
    let request = causes().find_map(|cause| cause.downcast_ref::<RetryError>());
    let reason = causes().last().map_or_else(|| error.to_string(), ToString::to_string);
    let Some(status) = request.and_then(RetryError::status) else {
        return match tls_failure::classify_tls(&reason, url) {
            Some(error) => error.with_remedy(TRUST_SERVICE),
            None => Error::unavailable(format!("{url} cannot be reached: {reason}")).with_remedy(CHECK_ADDRESS),
        };
    };
    // The rest of the answer can quote the request with its token.
    let code = request.and_then(|request| request.body()?.split_once("<Code>")?.1.split('<').next());
    let problem =
        format!("{url}: the service answers {status}{}", code.map(|code| format!(" ({code})")).unwrap_or_default());
    match (status.as_u16(), code) {
        (408 | 429 | 500.., _) | (_, Some("RequestTimeout" | "ExpiredToken")) => Error::unavailable(problem),
        (401 | 403, _) => Error::usage(problem).with_remedy(CHECK_CREDENTIALS),
        _ => Error::usage(problem).with_remedy(CHECK_ADDRESS),
    }
}

/// It fetches new credentials before the old ones expire.
#[derive(Debug)]
struct Chain(Signer<Credential>);

#[async_trait::async_trait]
impl CredentialProvider for Chain {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let found = self.0.credential_for(None).await.map_err(|error| {
            let problem = format!("no credentials for AWS were found: {error}");
            let error = if error.is_retryable() { Error::unavailable(problem) } else { Error::usage(problem) };
            object_store::Error::Generic { store: "S3", source: error.with_remedy(CHECK_CREDENTIALS).into() }
        })?;
        Ok(Arc::new(AwsCredential {
            key_id: found.access_key_id,
            secret_key: found.secret_access_key,
            token: found.session_token,
        }))
    }
}

#[derive(Debug)]
struct Connector(reqwest::Client);

impl HttpConnector for Connector {
    fn connect(&self, _options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

/// The crate's own providers would each build a second crypto library.
#[derive(Debug)]
struct Hashes;

/// A hash with room for its result.
struct Running<H>(H, [u8; 32]);

impl CryptoProvider for Hashes {
    fn digest(&self, _sha256: DigestAlgorithm) -> object_store::Result<Box<dyn DigestContext>> {
        Ok(Box::new(Running(Sha256::new(), [0; 32])))
    }

    fn hmac(&self, _sha256: DigestAlgorithm, secret: &[u8]) -> object_store::Result<Box<dyn HmacContext>> {
        Ok(Box::new(Running(Hmac::<Sha256>::new_from_slice(secret).expect("a key of any length will do"), [0; 32])))
    }

    fn sign(&self, _: SigningAlgorithm, _: &[u8]) -> object_store::Result<Box<dyn object_store::client::Signer>> {
        Err(object_store::Error::NotSupported { source: "S3 needs no signature by a private key".into() })
    }
}

impl DigestContext for Running<Sha256> {
    fn update(&mut self, data: &[u8]) {
        self.0.update(data);
    }

    fn finish(&mut self) -> object_store::Result<&[u8]> {
        self.1 = self.0.clone().finalize().into();
        Ok(&self.1)
    }
}

impl HmacContext for Running<Hmac<Sha256>> {
    fn update(&mut self, data: &[u8]) {
        self.0.update(data);
    }

    fn finish(&mut self) -> object_store::Result<&[u8]> {
        self.1 = self.0.clone().finalize().into_bytes().into();
        Ok(&self.1)
    }
}
