//! The URL and body of one request, in each style.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use url::Url;

use super::settings::{DmuxVersion, Settings, Style};
use crate::pipeline::message::BatchSlice;

const OCTET_STREAM: &str = "application/octet-stream";

#[derive(Default)]
pub struct Request {
    /// Added to the path of the destination's URL.
    path: String,
    /// Added to its query.
    query: Option<String>,
    /// Takes the place of `__KEY_NAME__` in its path.
    table: Option<String>,
    pub content_type: &'static str,
    pub body: Vec<u8>,
}

impl Request {
    /// `slices` holds one message each, and is not empty. With `is_batch` even a single one is framed as a batch.
    pub fn new(settings: &Settings, topic: &str, lane: usize, slices: &[BatchSlice], is_batch: bool) -> Self {
        let topic = escaped(topic);
        match (settings.http_style, settings.http_dmux_version) {
            (Style::Json, _) => Self::plain(slices, is_batch),
            (Style::Dmux, DmuxVersion::One) if is_batch => Self::dmux_1_batch(&topic, lane, slices),
            (Style::Dmux, DmuxVersion::One) => Self::dmux_1(&topic, lane, &slices[0]),
            (Style::Dmux, DmuxVersion::Two) => Self::dmux_2(&topic, lane, slices),
            (Style::Foxtrot, _) => Self::foxtrot(&topic, lane, slices, is_batch),
        }
    }

    pub fn url(&self, destination: &Url) -> Url {
        let mut base = destination.path().to_owned();
        if !self.path.is_empty() {
            base.truncate(base.trim_end_matches('/').len());
        }
        if let Some(table) = &self.table {
            base = base.replacen("__KEY_NAME__", table, 1);
        }
        let mut url = destination.clone();
        url.set_path(&(base + &self.path));
        match (destination.query(), &self.query) {
            (Some(given), Some(added)) => url.set_query(Some(&format!("{given}&{added}"))),
            (None, Some(added)) => url.set_query(Some(added)),
            (_, None) => {}
        }
        url
    }

    fn plain(slices: &[BatchSlice], is_batch: bool) -> Self {
        let encoding = slices[0].batch.encoding();
        if !is_batch {
            return Self {
                content_type: encoding.media_type,
                body: slices[0].first_body().to_vec(),
                ..Self::default()
            };
        }
        let lines: Vec<_> = slices.iter().map(BatchSlice::lines).collect();
        Self { content_type: encoding.lines_media_type, body: lines.concat(), ..Self::default() }
    }

    fn dmux_1(topic: &str, lane: usize, slice: &BatchSlice) -> Self {
        let path = format!("/{topic}/{lane}/{}/{}", escaped(slice.first_key()), slice.sequence);
        Self { path, content_type: OCTET_STREAM, body: slice.first_body().to_vec(), ..Self::default() }
    }

    fn dmux_1_batch(topic: &str, lane: usize, slices: &[BatchSlice]) -> Self {
        let mut body = Vec::new();
        write_u32(slices.len(), &mut body);
        for slice in slices {
            write_u32(slice.first_body().len(), &mut body);
            body.extend_from_slice(slice.first_body());
        }
        let entries = joined(slices, |slice| format!("{lane},{},{}", escaped(slice.first_key()), slice.sequence));
        let query = Some(format!("batch={entries}"));
        Self { path: format!("/{topic}"), query, content_type: OCTET_STREAM, body, table: None }
    }

    fn dmux_2(topic: &str, lane: usize, slices: &[BatchSlice]) -> Self {
        let mut body = Vec::new();
        write_u32(lane, &mut body);
        write_u32(slices.len(), &mut body);
        for slice in slices {
            write_u32(slice.first_body().len(), &mut body);
            body.extend_from_slice(&slice.sequence.to_be_bytes());
            write_u32(slice.first_key().len(), &mut body);
            body.extend_from_slice(slice.first_key());
            body.extend_from_slice(slice.first_body());
        }
        Self { path: format!("/{topic}"), content_type: OCTET_STREAM, body, ..Self::default() }
    }

    fn foxtrot(topic: &str, lane: usize, slices: &[BatchSlice], is_batch: bool) -> Self {
        let first = &slices[0];
        let table = Some(escaped(&first.first_table().table));
        let content_type = first.batch.encoding().media_type;
        if !is_batch {
            let query = Some(format!("debug={topic},{lane},{}", first.sequence));
            return Self { path: String::new(), query, table, content_type, body: first.first_body().to_vec() };
        }
        let entries = joined(slices, |slice| format!("{lane},{}", slice.sequence));
        let query = Some(format!("topic={topic}&batch={entries}"));
        let messages: Vec<_> = slices.iter().map(BatchSlice::first_body).collect();
        let body = [b"[", &messages.join(&b',')[..], b"]"].concat();
        Self { path: "/bulk".into(), query, table, content_type, body }
    }
}

/// After a restart a batch may be cut elsewhere, so its key stands for all that it holds.
pub fn idempotency_key(slices: &[BatchSlice]) -> String {
    let first = slices[0].first().id;
    let [_, .., last] = slices else { return first.to_string() };
    let all = joined(slices, |slice| slice.first().id.to_string());
    format!("{first}..{}-{:08x}", last.first().id, crc32fast::hash(all.as_bytes()))
}

/// go-dmux separates the entries of a batch with a tilde.
fn joined(slices: &[BatchSlice], entry: impl Fn(&BatchSlice) -> String) -> String {
    slices.iter().map(entry).collect::<Vec<_>>().join("~")
}

fn write_u32(number: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&(number as u32).to_be_bytes());
}

fn escaped(text: impl AsRef<[u8]>) -> String {
    // The tilde is escaped too, as it separates entries.
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    match text.as_ref() {
        // These would be steps in the path, even as %2E.
        dots @ (b"." | b"..") => "%252E".repeat(dots.len()),
        text => percent_encode(text, ESCAPED).to_string(),
    }
}
