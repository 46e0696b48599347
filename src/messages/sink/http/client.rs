//! Makes one request, and reads what its answer means.

use std::time::Duration;

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url, redirect};

use super::request::{Request, idempotency_key};
use super::settings::{Method, Settings, Style};
use crate::base::error::{Error, Result};
use crate::base::http_client::new_client;
use crate::base::net::reason;
use crate::base::tls::Tls;
use crate::base::tls_failure::TRUST_DESTINATION;
use crate::change::addressing::header_name;
use crate::messages::sink::SinkSettings;
use crate::messages::sink::lanes::{Attempt, Distribution, Transport};
use crate::pipeline::message::{BatchSlice, Header};

const MOST_REDIRECTS: usize = 5;

pub struct HttpTransport {
    client: Client,
    url: Url,
    settings: Settings,
    common: SinkSettings,
}

impl HttpTransport {
    pub fn new(url: &Url, settings: &Settings, tls: &Tls, common: &SinkSettings) -> Result<Self> {
        let client = new_client(tls, common.timeout, redirects(url))?;
        Ok(Self { client, url: url.clone(), settings: settings.clone(), common: common.clone() })
    }

    fn build_request(&self, lane: usize, slices: &[BatchSlice]) -> RequestBuilder {
        let is_batch = self.common.batch_rows > 1;
        let request = Request::new(&self.settings, &self.common.queue, lane, slices, is_batch);
        let url = request.url(&self.url);
        let mut builder = match self.settings.http_method {
            Method::Post => self.client.post(url),
            Method::Put => self.client.put(url),
        };
        let own_type = slices[0].first_header(header_name::CONTENT_TYPE);
        builder = builder.header(CONTENT_TYPE, own_type.as_deref().unwrap_or(request.content_type));
        if !is_batch
            && let Some(gtid) = slices[0].first_gtid()
            && gtid.bytes().all(|byte| byte.is_ascii_graphic())
        {
            builder = builder.header("Binferry-Gtid", gtid);
        }
        for header in slices[0].first_headers().filter(|header| !is_batch && *header.name != *header_name::CONTENT_TYPE)
        {
            builder = builder.header(&*header.name, header_text(header));
        }
        builder = builder.header("Idempotency-Key", idempotency_key(slices));
        builder.headers(self.settings.http_headers.clone()).body(request.body)
    }

    fn unreachable(&self, error: reqwest::Error) -> Error {
        let message = format!("{} cannot be reached: {}", self.describe(), reason(error));
        // The client passes OpenSSL's errors on as text.
        if message.contains("certificate verify failed") {
            Error::usage(message).with_remedy(TRUST_DESTINATION)
        } else {
            Error::unavailable(message)
        }
    }
}

impl Transport for HttpTransport {
    /// A path or a query can hold a token, so only the origin is shown.
    fn describe(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// go-dmux's receivers may work on a batch in parallel, since it never holds a key twice.
    fn may_join(&self, request: &[BatchSlice], next: &BatchSlice) -> bool {
        let repeats_key = || request.iter().any(|slice| slice.first().route.hash == next.first().route.hash);
        match self.settings.http_style {
            Style::Json => true,
            Style::Foxtrot if request[0].first_table() != next.first_table() => false,
            _ => self.settings.http_distribution == Distribution::RoundRobin || !repeats_key(),
        }
    }

    async fn attempt(&self, lane: usize, request: &[BatchSlice]) -> Attempt {
        let mut response = match self.build_request(lane, request).send().await {
            Ok(response) => response,
            Err(error) => return Attempt::Failed { error: self.unreachable(error), retry_after: None },
        };
        // A connection serves again only if its response was read to the end.
        while let Ok(Some(_)) = response.chunk().await {}
        let status = response.status();
        if status.is_success() {
            Attempt::Confirmed
        } else if self.settings.http_dead_letter_statuses.contains(&status.as_u16()) {
            Attempt::Refused(format!("the receiver answered {status}"))
        } else {
            let error = Error::unavailable(format!("{} answers {status}", self.describe()));
            Attempt::Failed { error, retry_after: retry_after(&response) }
        }
    }
}

fn header_text(Header { name, value }: &Header) -> String {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b' ');
    if name.starts_with("__debezium") {
        // It is JSON, and this is the one character that JSON allows and a header does not.
        return String::from_utf8_lossy(value).replace('\x7F', "\\u007F");
    }
    percent_encode(value, ESCAPED).to_string()
}

fn redirects(url: &Url) -> redirect::Policy {
    let origin = url.origin();
    // Any other redirect would turn the POST into a GET, or take the changes and the headers to another host.
    redirect::Policy::custom(move |attempt| {
        let keeps_method = matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
        if keeps_method && attempt.url().origin() == origin && attempt.previous().len() < MOST_REDIRECTS {
            attempt.follow()
        } else {
            attempt.stop()
        }
    })
}

/// The header holds seconds or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    if let Ok(seconds) = text.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = chrono::DateTime::parse_from_rfc2822(text).ok()?;
    (date.to_utc() - chrono::Utc::now()).to_std().ok()
}
