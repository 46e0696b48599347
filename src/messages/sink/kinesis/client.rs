//! Signed requests to one stream, and what their answers mean.

use std::collections::HashMap;
use std::time::Duration;

use reqsign_aws_v4::{Credential, DefaultCredentialProvider, IMDSv2RegionProvider, RequestSigner, SharedConfig};
use reqsign_core::Signer;
use reqwest::{Client, StatusCode, redirect};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::record::{Record, USUAL_RECORD_BYTES};
use crate::base::aws;
use crate::base::error::{Error, Remedy, Result};
use crate::base::http_client::new_client;
use crate::base::net::reason;
use crate::base::tls::Tls;
use crate::base::tls_failure::classify_tls;

const GIVE_AWS_REGION: Remedy = Remedy::new("Set AWS_REGION");
const CHECK_AWS_CREDENTIALS: Remedy = Remedy::new(
    "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or the machine's role, and that it may do \
     kinesis:PutRecords on the stream in PRODUCER_HOST",
);
const CHECK_AWS_ENDPOINT: Remedy = Remedy::new("Check the network, AWS_REGION and AWS_ENDPOINT_URL");
const CREATE_KINESIS_STREAM: Remedy = Remedy::new("Create it, or check PRODUCER_HOST and AWS_REGION");

#[derive(Clone)]
pub struct StreamAccess {
    pub name: String,
    /// `None` for that of the region.
    pub endpoint: Option<Url>,
    pub variables: HashMap<String, String>,
    pub tls: Tls,
}

impl StreamAccess {
    pub fn describe(&self) -> String {
        format!("the Kinesis stream {}", self.name)
    }
}

pub struct KinesisClient {
    stream: StreamAccess,
    endpoint: Url,
    http: Client,
    /// It fetches new credentials before the old ones expire.
    signer: Signer<Credential>,
    /// The largest record that the stream takes.
    pub record_bytes: usize,
    timeout: Duration,
}

struct Answer {
    status: StatusCode,
    body: bytes::Bytes,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Refusal {
    #[serde(rename = "__type")]
    code: String,
    #[serde(alias = "Message")]
    message: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct PutAnswer {
    records: Vec<RecordAnswer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct RecordAnswer {
    sequence_number: Option<String>,
    error_code: Option<String>,
}

impl Answer {
    fn refusal(&self) -> Refusal {
        let refusal: Refusal = serde_json::from_slice(&self.body).unwrap_or_default();
        // The code may have a namespace before it.
        Refusal { code: refusal.code.rsplit('#').next().unwrap_or_default().to_owned(), ..refusal }
    }
}

impl KinesisClient {
    /// Finds the region and the credentials, and looks for the stream.
    pub async fn connect(stream: &StreamAccess, timeout: Duration) -> Result<Self> {
        let http = new_client(&stream.tls, timeout, redirect::Policy::none())?;
        let context = aws::context(&stream.variables, &http);
        let found = SharedConfig::new().with_imds(IMDSv2RegionProvider::new()).resolve_region(&context).await;
        let no_region = |cause: String| {
            Error::usage(format!("the region of {} is not known{cause}", stream.describe()))
                .with_remedy(GIVE_AWS_REGION)
        };
        let region = found.map_err(|error| no_region(format!(": {error}")))?.ok_or_else(|| no_region(String::new()))?;
        let endpoint = stream.endpoint.clone().or_else(|| regional_endpoint(&region));
        let mut client = Self {
            record_bytes: USUAL_RECORD_BYTES,
            stream: stream.clone(),
            endpoint: endpoint.ok_or_else(|| no_region(format!(": {region:?} is none")))?,
            http,
            signer: Signer::new(context, DefaultCredentialProvider::new(), RequestSigner::new("kinesis", &region)),
            timeout,
        };
        let body = json!({ "StreamName": stream.name }).to_string();
        let answer = client.call("DescribeStreamSummary", body.into_bytes()).await?;
        let summary: serde_json::Value = serde_json::from_slice(&answer.body).unwrap_or_default();
        if let Some(kibibytes @ 1024..=10240) = summary["StreamDescriptionSummary"]["MaxRecordSizeInKiB"].as_u64() {
            client.record_bytes = kibibytes as usize * 1024;
        }
        // An account that may only write has still shown that its credentials are good.
        if answer.status.is_success() || answer.refusal().code == "AccessDeniedException" {
            return Ok(client);
        }
        Err(client.refused(&answer))
    }

    /// For each record, the code of its failure if it has one.
    pub async fn put_records(&self, records: &[Record]) -> Result<Vec<Option<String>>> {
        let body = serde_json::to_vec(&PutRequest { stream_name: &self.stream.name, records }).expect("it is text");
        let answer = self.call("PutRecords", body).await?;
        if !answer.status.is_success() {
            return Err(self.refused(&answer));
        }
        let parsed = serde_json::from_slice::<PutAnswer>(&answer.body).ok();
        let Some(parsed) = parsed.filter(|parsed| parsed.records.len() == records.len()) else {
            let message = format!("the answer for {} does not say what became of each record", self.stream.describe());
            return Err(Error::unavailable(message).with_remedy(CHECK_AWS_ENDPOINT));
        };
        let failure = |record: RecordAnswer| match record.sequence_number {
            Some(_) => record.error_code,
            None => record.error_code.or(Some("no sequence number".into())),
        };
        Ok(parsed.records.into_iter().map(failure).collect())
    }

    async fn call(&self, action: &str, body: Vec<u8>) -> Result<Answer> {
        let request = http::Request::post(self.endpoint.as_str())
            .header("content-type", "application/x-amz-json-1.1")
            .header("x-amz-target", format!("Kinesis_20131202.{action}"))
            .header("x-amz-content-sha256", const_hex::encode(openssl::sha::sha256(&body)))
            .body(body)
            .map_err(|error| {
                Error::usage(format!("the endpoint is no URL: {error}")).with_remedy(CHECK_AWS_ENDPOINT)
            })?;
        let (mut head, body) = request.into_parts();
        self.sign(&mut head).await?;
        let sent = self.http.post(self.endpoint.clone()).headers(head.headers).body(body).send().await;
        let response = sent.map_err(|error| self.unreachable(error))?;
        let status = response.status();
        Ok(Answer { status, body: response.bytes().await.map_err(|error| self.unreachable(error))? })
    }

    /// The service that gives out credentials may be away for a moment, so the lack of them is waited out.
    async fn sign(&self, head: &mut http::request::Parts) -> Result<()> {
        let cause = match tokio::time::timeout(self.timeout, self.signer.sign(head, None)).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "none came in time".to_owned(),
        };
        let message = format!("there are no credentials for {}: {cause}", self.stream.describe());
        Err(Error::unavailable(message).with_remedy(CHECK_AWS_CREDENTIALS))
    }

    fn unreachable(&self, error: reqwest::Error) -> Error {
        let service = format!("Kinesis at {}", self.endpoint.origin().ascii_serialization());
        let reason = reason(error);
        classify_tls(&reason, &service).unwrap_or_else(|| {
            Error::unavailable(format!("{service} cannot be reached: {reason}")).with_remedy(CHECK_AWS_ENDPOINT)
        })
    }

    /// The service's own words are shown only where they cannot hold a partition key or a session's token.
    fn refused(&self, answer: &Answer) -> Error {
        let Refusal { code, message } = answer.refusal();
        let problem = format!("{} answers {} {code}", self.stream.describe(), answer.status.as_u16());
        match code.as_str() {
            "ResourceNotFoundException" => {
                Error::usage(format!("{problem}: {message}")).with_remedy(CREATE_KINESIS_STREAM)
            }
            "AccessDeniedException" | "KMSAccessDeniedException" => {
                Error::usage(format!("{problem}: {message}")).with_remedy(CHECK_AWS_CREDENTIALS)
            }
            "UnrecognizedClientException"
            | "InvalidClientTokenId"
            | "SignatureDoesNotMatch"
            | "ExpiredTokenException" => Error::usage(problem).with_remedy(CHECK_AWS_CREDENTIALS),
            "InvalidSignatureException" => {
                Error::usage(format!("{problem}, as for a wrong secret or clock")).with_remedy(CHECK_AWS_CREDENTIALS)
            }
            "ValidationException" | "InvalidArgumentException" | "SerializationException" => Error::lasting(problem),
            "" if answer.status == StatusCode::FORBIDDEN => {
                Error::usage(problem.trim_end()).with_remedy(CHECK_AWS_CREDENTIALS)
            }
            "" => Error::unavailable(problem.trim_end()).with_remedy(CHECK_AWS_ENDPOINT),
            _ => Error::unavailable(problem),
        }
    }
}

#[derive(serde::Serialize)]
#[serde(rename_all = "PascalCase")]
struct PutRequest<'a> {
    stream_name: &'a str,
    records: &'a [Record],
}

fn regional_endpoint(region: &str) -> Option<Url> {
    if !region.chars().all(|character| character.is_ascii_alphanumeric() || character == '-') {
        return None;
    }
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    Url::parse(&format!("https://kinesis.{region}.{domain}")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_region_gives_an_endpoint_of_aws_or_none() {
        let endpoint = |region| regional_endpoint(region).map(String::from);
        assert_eq!(endpoint("eu-west-1").unwrap(), "https://kinesis.eu-west-1.amazonaws.com/");
        assert_eq!(endpoint("cn-north-1").unwrap(), "https://kinesis.cn-north-1.amazonaws.com.cn/");
        assert_eq!(endpoint("example.com/"), None);
    }
}
