//! The URL, body and headers of one request, in each style.

use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, RequestBuilder, Url};

use super::{Settings, Style};
use crate::sink::{BatchSlice, Common};

/// The tilde is escaped too, since go-dmux separates entries with it.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub struct Request {
    url: Url,
    body: Bytes,
    content_type: &'static str,
    idempotency_key: String,
    gtid: Option<String>,
}

fn escaped(text: impl AsRef<[u8]>) -> String {
    match text.as_ref() {
        // These would be steps in the path, even as %2E.
        dots @ (b"." | b"..") => "%252E".repeat(dots.len()),
        text => percent_encode(text, ESCAPED).to_string(),
    }
}

impl Request {
    /// `parcels` holds one message each, and is not empty.
    pub fn new(settings: &Settings, common: &Common, lane: usize, parcels: &[&BatchSlice]) -> Self {
        let (first, last) = (parcels[0], parcels[parcels.len() - 1]);
        let (batched, topic) = (common.batch_rows > 1, escaped(&common.queue));
        let key = |parcel: &BatchSlice| escaped(parcel.batch.key(parcel.range.start));
        let entries = |entry: &dyn Fn(&BatchSlice) -> String| {
            parcels.iter().map(|parcel| entry(parcel)).collect::<Vec<_>>().join("~")
        };
        let values = || parcels.iter().map(|parcel| parcel.payload(false));
        let length = |bytes: &[u8]| (bytes.len() as u32).to_be_bytes();
        let count = (parcels.len() as u32).to_be_bytes();

        let (path, query, body) = match (settings.style, batched) {
            (Style::Json, _) => {
                (String::new(), None, parcels.iter().map(|parcel| parcel.payload(batched)).collect::<Vec<_>>().concat())
            }
            (Style::DmuxV1, false) => {
                (format!("/{topic}/{lane}/{}/{}", key(first), first.sequence), None, first.payload(false).to_vec())
            }
            (Style::DmuxV1, true) => {
                let framed = values().flat_map(|value| [&length(value), value].concat());
                let list = entries(&|parcel| format!("{lane},{},{}", key(parcel), parcel.sequence));
                (format!("/{topic}"), Some(format!("batch={list}")), count.into_iter().chain(framed).collect())
            }
            (Style::DmuxV2, _) => {
                let framed = parcels.iter().flat_map(|parcel| {
                    let (key, value) = (parcel.batch.key(parcel.range.start), parcel.payload(false));
                    [&length(value)[..], &parcel.sequence.to_be_bytes(), &length(key), key, value].concat()
                });
                (
                    format!("/{topic}"),
                    None,
                    (lane as u32).to_be_bytes().into_iter().chain(count).chain(framed).collect(),
                )
            }
            (Style::Foxtrot, false) => {
                (String::new(), Some(format!("debug={topic},{lane},{}", first.sequence)), first.payload(false).to_vec())
            }
            (Style::Foxtrot, true) => {
                let list = entries(&|parcel| format!("{lane},{}", parcel.sequence));
                let array = [b"[", &values().collect::<Vec<_>>().join(&b","[..])[..], b"]"].concat();
                ("/bulk".into(), Some(format!("topic={topic}&batch={list}")), array)
            }
        };

        let mut url = settings.url.clone();
        let mut base = if path.is_empty() { url.path() } else { url.path().trim_end_matches('/') }.to_owned();
        if settings.style == Style::Foxtrot {
            base = base.replacen("__KEY_NAME__", &escaped(&first.batch.table(first.range.start).table), 1);
        }
        url.set_path(&(base + &path));
        if let Some(query) = query {
            url.set_query(Some(&settings.url.query().map_or(query.clone(), |given| format!("{given}&{query}"))));
        }
        let content_type = match (settings.style, batched) {
            (Style::Json, true) => "application/x-ndjson",
            (Style::Json | Style::Foxtrot, _) => "application/json",
            (Style::DmuxV1 | Style::DmuxV2, _) => "application/octet-stream",
        };
        // After a restart a batch may be cut otherwise, so its key names all that it holds.
        let idempotency_key = match parcels.len() {
            1 => first.first_id(),
            _ => format!(
                "{}..{}-{:08x}",
                first.first_id(),
                last.first_id(),
                crc32fast::hash(entries(&BatchSlice::first_id).as_bytes())
            ),
        };
        Self { url, body: body.into(), content_type, idempotency_key, gtid: first.gtid().filter(|_| !batched) }
    }

    pub fn build(&self, client: &Client, settings: &Settings) -> RequestBuilder {
        let mut request =
            client.request(settings.method.clone(), self.url.clone()).header(CONTENT_TYPE, self.content_type);
        if let Some(gtid) = self.gtid.as_ref().filter(|gtid| gtid.bytes().all(|byte| byte.is_ascii_graphic())) {
            request = request.header("Binferry-Gtid", gtid);
        }
        request
            .header("Idempotency-Key", &self.idempotency_key)
            .headers(settings.headers.clone())
            .body(self.body.clone())
    }
}
