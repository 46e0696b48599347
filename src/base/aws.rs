//! What AWS's chain of credentials needs from the machine: files, HTTP, programs and hashes.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, Result, StaticEnv};
use reqwest::Client;
use url::Url;

use crate::base::net::reason;
use crate::base::settings::{AWS_PREFIX, Pairs};

/// Off AWS, nothing answers at the address of the instance's metadata.
const METADATA_TIMEOUT: Duration = Duration::from_secs(3);

pub fn variables(pairs: &Pairs) -> HashMap<String, String> {
    pairs.with_prefix(AWS_PREFIX).map(|(name, value)| (format!("{AWS_PREFIX}{name}"), value.to_owned())).collect()
}

/// `None` for that of the region.
pub fn endpoint(pairs: &Pairs, service: &str) -> crate::base::error::Result<Option<Url>> {
    for name in [&format!("AWS_ENDPOINT_URL_{service}"), "AWS_ENDPOINT_URL"] {
        if let Some(text) = pairs.get(name) {
            let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            return url.map(Some).ok_or_else(|| pairs.invalid(name, "expected a URL such as http://localhost:4566"));
        }
    }
    Ok(None)
}

/// The chain sees these variables in place of the process's, so that each pipeline can have its own.
pub fn context(variables: &HashMap<String, String>, client: &Client) -> Context {
    Context::new()
        .with_env(StaticEnv { home_dir: std::env::home_dir(), envs: variables.clone() })
        .with_http_send(Network(client.clone()))
        .with_file_read(Machine)
        .with_command_execute(Machine)
        .with_crypto(Machine)
}

#[derive(Debug)]
struct Network(Client);

impl HttpSend for Network {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let failed = |error| Error::unexpected(reason(error)).set_retryable(true);
        let mut request = reqwest::Request::try_from(request).map_err(failed)?;
        if request.url().scheme() == "http" {
            *request.timeout_mut() = Some(METADATA_TIMEOUT);
        }
        let response = self.0.execute(request).await.map_err(failed)?;
        let mut answer = http::Response::new(Bytes::new());
        *answer.status_mut() = response.status();
        *answer.headers_mut() = response.headers().clone();
        *answer.body_mut() = response.bytes().await.map_err(failed)?;
        Ok(answer)
    }
}

#[derive(Debug)]
struct Machine;

impl FileRead for Machine {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        std::fs::read(path)
            .map_err(|error| Error::unexpected(format!("cannot read {path}: {error}")).with_source(error))
    }
}

impl CommandExecute for Machine {
    async fn command_execute(&self, program: &str, arguments: &[&str]) -> Result<CommandOutput> {
        let ran = tokio::process::Command::new(program).args(arguments).kill_on_drop(true).output().await;
        let output = ran.map_err(|error| Error::unexpected(format!("cannot run {program}: {error}")))?;
        Ok(CommandOutput { status: output.status.code().unwrap_or(-1), stdout: output.stdout, stderr: output.stderr })
    }
}

impl CryptoProvider for Machine {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        Ok(openssl::sha::sha1(input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        Ok(openssl::sha::sha256(input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        hmac(MessageDigest::sha1(), key, input)
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        hmac(MessageDigest::sha256(), key, input)
    }
}

fn hmac<const BYTES: usize>(digest: MessageDigest, key: &[u8], input: &[u8]) -> Result<[u8; BYTES]> {
    let mut code = [0; BYTES];
    let signed =
        PKey::hmac(key).and_then(|key| openssl::sign::Signer::new(digest, &key)?.sign_oneshot(&mut code, input));
    signed.map(|_| code).map_err(|error| Error::unexpected(error.to_string()))
}
