//! The frames that a publisher sends and gets, as the stream plugin's PROTOCOL.adoc gives them. Numbers are big-endian.

use std::collections::BTreeMap;
use std::fmt;

use bytes::BufMut;
use nom::combinator::{map_res, opt};
use nom::multi::{length_count, length_data};
use nom::number::complete::{be_u8, be_u16, be_u32, be_u64};
use nom::{IResult, Parser};

use super::settings::Address;

mod key {
    pub const DECLARE_PUBLISHER: u16 = 0x01;
    pub const PUBLISH: u16 = 0x02;
    pub const PUBLISH_CONFIRM: u16 = 0x03;
    pub const PUBLISH_ERROR: u16 = 0x04;
    pub const QUERY_PUBLISHER_SEQUENCE: u16 = 0x05;
    pub const STORE_OFFSET: u16 = 0x0A;
    pub const QUERY_OFFSET: u16 = 0x0B;
    pub const CREATE: u16 = 0x0D;
    pub const METADATA: u16 = 0x0F;
    pub const METADATA_UPDATE: u16 = 0x10;
    pub const PEER_PROPERTIES: u16 = 0x11;
    pub const SASL_HANDSHAKE: u16 = 0x12;
    pub const SASL_AUTHENTICATE: u16 = 0x13;
    pub const TUNE: u16 = 0x14;
    pub const OPEN: u16 = 0x15;
    pub const CLOSE: u16 = 0x16;
    pub const HEARTBEAT: u16 = 0x17;
    pub const PARTITIONS: u16 = 0x19;
    pub const EXCHANGE_COMMAND_VERSIONS: u16 = 0x1B;
    pub const CREATE_SUPER_STREAM: u16 = 0x1D;
    /// Set in the key of an answer.
    pub const RESPONSE: u16 = 0x8000;
}

const VERSION: u16 = 1;
/// Each request is answered before the next is sent, so one id serves them all.
const CORRELATION_ID: u32 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Code(pub u16);

impl Code {
    pub const OK: Self = Self(0x01);
    pub const NO_STREAM: Self = Self(0x02);
    pub const STREAM_EXISTS: Self = Self(0x05);
    pub const STREAM_NOT_AVAILABLE: Self = Self(0x06);
    pub const MECHANISM_NOT_SUPPORTED: Self = Self(0x07);
    pub const AUTHENTICATION_FAILURE: Self = Self(0x08);
    pub const SASL_ERROR: Self = Self(0x09);
    pub const LOOPBACK_ONLY: Self = Self(0x0B);
    pub const VHOST_ACCESS_FAILURE: Self = Self(0x0C);
    pub const FRAME_TOO_LARGE: Self = Self(0x0E);
    pub const ACCESS_REFUSED: Self = Self(0x10);
    pub const PRECONDITION_FAILED: Self = Self(0x11);
    pub const NO_PUBLISHER: Self = Self(0x12);
    pub const NO_OFFSET: Self = Self(0x13);
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "response code {}", self.0)
    }
}

/// A connection's limits. In either, 0 means none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tuning {
    pub frame_bytes: u32,
    pub heartbeat_seconds: u32,
}

/// What not every broker can do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Abilities {
    pub filters: bool,
    pub creates_super_streams: bool,
}

/// Every text in it has fewer than 32,768 bytes.
pub enum Request<'a> {
    PeerProperties(&'a BTreeMap<String, String>),
    SaslHandshake,
    SaslAuthenticate { mechanism: &'a str, data: &'a [u8] },
    Tune(Tuning),
    Open { vhost: &'a str },
    Metadata { stream: &'a str },
    Create { stream: &'a str, arguments: &'a BTreeMap<String, String> },
    DeclarePublisher { id: u8, name: &'a str, stream: &'a str },
    QueryPublisherSequence { name: &'a str, stream: &'a str },
    StoreOffset { name: &'a str, stream: &'a str, offset: u64 },
    QueryOffset { name: &'a str, stream: &'a str },
    Partitions { super_stream: &'a str },
    CreateSuperStream { name: &'a str, partitions: usize, arguments: &'a BTreeMap<String, String> },
    ExchangeCommandVersions,
    Heartbeat,
    Close,
}

impl Request<'_> {
    pub fn to_frame(&self) -> Vec<u8> {
        let mut frame = Vec::new();
        let out = &mut frame;
        match *self {
            Self::PeerProperties(properties) => {
                begin_request(key::PEER_PROPERTIES, out);
                put_map(properties, out);
            }
            Self::SaslHandshake => begin_request(key::SASL_HANDSHAKE, out),
            Self::SaslAuthenticate { mechanism, data } => {
                begin_request(key::SASL_AUTHENTICATE, out);
                put_text(mechanism, out);
                out.put_u32(data.len() as u32);
                out.put_slice(data);
            }
            Self::Tune(tuning) => {
                begin_frame(key::TUNE, out);
                out.put_u32(tuning.frame_bytes);
                out.put_u32(tuning.heartbeat_seconds);
            }
            Self::Open { vhost } => {
                begin_request(key::OPEN, out);
                put_text(vhost, out);
            }
            Self::Metadata { stream } => {
                begin_request(key::METADATA, out);
                out.put_u32(1);
                put_text(stream, out);
            }
            Self::Create { stream, arguments } => {
                begin_request(key::CREATE, out);
                put_text(stream, out);
                put_map(arguments, out);
            }
            Self::DeclarePublisher { id, name, stream } => {
                begin_request(key::DECLARE_PUBLISHER, out);
                out.put_u8(id);
                put_text(name, out);
                put_text(stream, out);
            }
            Self::QueryPublisherSequence { name, stream } => {
                begin_request(key::QUERY_PUBLISHER_SEQUENCE, out);
                put_text(name, out);
                put_text(stream, out);
            }
            Self::StoreOffset { name, stream, offset } => {
                begin_frame(key::STORE_OFFSET, out);
                put_text(name, out);
                put_text(stream, out);
                out.put_u64(offset);
            }
            Self::QueryOffset { name, stream } => {
                begin_request(key::QUERY_OFFSET, out);
                put_text(name, out);
                put_text(stream, out);
            }
            Self::Partitions { super_stream } => {
                begin_request(key::PARTITIONS, out);
                put_text(super_stream, out);
            }
            Self::CreateSuperStream { name, partitions, arguments } => {
                begin_request(key::CREATE_SUPER_STREAM, out);
                put_text(name, out);
                // The names of the streams, and then their binding keys.
                for prefix in [&format!("{name}-"), ""] {
                    out.put_u32(partitions as u32);
                    (0..partitions).for_each(|index| put_text(&format!("{prefix}{index}"), out));
                }
                put_map(arguments, out);
            }
            Self::ExchangeCommandVersions => {
                begin_request(key::EXCHANGE_COMMAND_VERSIONS, out);
                out.put_u32(0);
            }
            Self::Heartbeat => begin_frame(key::HEARTBEAT, out),
            Self::Close => {
                begin_request(key::CLOSE, out);
                out.put_u16(Code::OK.0);
                put_text("done", out);
            }
        }
        fill_in_size(0, out);
        frame
    }
}

/// A frame of messages, built one by one.
pub struct PublishFrame {
    bytes: Vec<u8>,
    count: u32,
    has_filters: bool,
}

impl PublishFrame {
    const COUNT_AT: usize = 9;

    /// Either all of its messages have a place for a filter value, or none has.
    pub fn new(publisher: u8, has_filters: bool, capacity: usize) -> Self {
        let mut bytes = Vec::with_capacity(capacity);
        begin_sized(&mut bytes);
        bytes.put_u16(key::PUBLISH);
        bytes.put_u16(if has_filters { 2 } else { VERSION });
        bytes.put_u8(publisher);
        bytes.put_u32(0);
        Self { bytes, count: 0, has_filters }
    }

    /// Returns false, and adds nothing, if the message would take a frame that has others above `most_bytes`.
    pub fn push(
        &mut self,
        number: u64,
        filter: Option<&[u8]>,
        most_bytes: usize,
        write_message: impl FnOnce(&mut Vec<u8>),
    ) -> bool {
        let start = self.bytes.len();
        self.bytes.put_u64(number);
        if self.has_filters {
            self.bytes.put_i16(filter.map_or(-1, |filter| filter.len() as i16));
            self.bytes.put_slice(filter.unwrap_or_default());
        }
        let size_at = begin_sized(&mut self.bytes);
        write_message(&mut self.bytes);
        fill_in_size(size_at, &mut self.bytes);
        if self.count > 0 && self.bytes.len() > most_bytes {
            self.bytes.truncate(start);
            return false;
        }
        self.count += 1;
        true
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.bytes[Self::COUNT_AT..][..4].copy_from_slice(&self.count.to_be_bytes());
        fill_in_size(0, &mut self.bytes);
        self.bytes
    }
}

/// Leaves room for the size of what follows, and returns where.
pub fn begin_sized(out: &mut Vec<u8>) -> usize {
    out.put_u32(0);
    out.len() - 4
}

pub fn fill_in_size(at: usize, out: &mut [u8]) {
    let size = (out.len() - at - 4) as u32;
    out[at..at + 4].copy_from_slice(&size.to_be_bytes());
}

fn begin_frame(key: u16, out: &mut Vec<u8>) {
    begin_sized(out);
    out.put_u16(key);
    out.put_u16(VERSION);
}

fn begin_request(key: u16, out: &mut Vec<u8>) {
    begin_frame(key, out);
    out.put_u32(CORRELATION_ID);
}

fn put_text(text: &str, out: &mut Vec<u8>) {
    out.put_u16(text.len() as u16);
    out.put_slice(text.as_bytes());
}

fn put_map(map: &BTreeMap<String, String>, out: &mut Vec<u8>) {
    out.put_u32(map.len() as u32);
    for (name, value) in map {
        put_text(name, out);
        put_text(value, out);
    }
}

/// What the broker sends.
#[derive(Debug, PartialEq, Eq)]
pub enum Frame {
    /// An answer that says no more than its code, or that is a refusal.
    Answer(Code),
    /// The broker's release, as its first two numbers.
    Release([u32; 2]),
    Abilities(Abilities),
    Partitions(Vec<String>),
    Mechanisms(Vec<String>),
    Tune(Tuning),
    /// The address under which the node is known in its cluster.
    Opened(Option<Address>),
    /// `None` while the stream has no leader.
    Leader(Option<Address>),
    /// The number of a producer's last message, or 0; or a stored offset.
    Sequence(u64),
    /// The numbers of messages that a majority of the stream's nodes have written.
    Confirms(Vec<u64>),
    /// The lowest number among messages that were turned down.
    PublishError {
        number: u64,
        code: Code,
    },
    /// The stream's leader has gone, and with it this connection's publishers.
    MetadataUpdate,
    Close {
        code: Code,
        reason: String,
    },
    Heartbeat,
}

type Parsed<'a, T> = IResult<&'a [u8], T, ()>;

impl Frame {
    /// `bytes` are those after the frame's size. `None` if they are no frame that a publisher gets.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (body, (key, _version)) = (be_u16::<_, ()>, be_u16).parse(bytes).ok()?;
        let parsed = match key & !key::RESPONSE {
            key::TUNE => tune(body),
            key::PUBLISH_CONFIRM => confirms(body),
            key::PUBLISH_ERROR => publish_error(body),
            key::METADATA => metadata(body),
            key::METADATA_UPDATE => return Some(Self::MetadataUpdate),
            key::HEARTBEAT => return Some(Self::Heartbeat),
            key::CLOSE if key & key::RESPONSE == 0 => close(body),
            // RabbitMQ 3.10 does not mark this as an answer.
            key::PARTITIONS => answer(key::PARTITIONS, body),
            request if key & key::RESPONSE != 0 => answer(request, body),
            _ => return None,
        };
        parsed.ok().map(|(_, frame)| frame)
    }
}

fn code(input: &[u8]) -> Parsed<'_, Code> {
    be_u16.map(Code).parse(input)
}

fn text(input: &[u8]) -> Parsed<'_, String> {
    length_data(be_u16).map(|bytes| String::from_utf8_lossy(bytes).into_owned()).parse(input)
}

fn tune(input: &[u8]) -> Parsed<'_, Frame> {
    let (rest, (frame_bytes, heartbeat_seconds)) = (be_u32, be_u32).parse(input)?;
    Ok((rest, Frame::Tune(Tuning { frame_bytes, heartbeat_seconds })))
}

fn confirms(input: &[u8]) -> Parsed<'_, Frame> {
    let (rest, (_publisher, numbers)) = (be_u8, length_count(be_u32, be_u64)).parse(input)?;
    Ok((rest, Frame::Confirms(numbers)))
}

fn publish_error(input: &[u8]) -> Parsed<'_, Frame> {
    let (rest, (_publisher, errors)) = (be_u8, length_count(be_u32, (be_u64, code))).parse(input)?;
    let (number, code) = errors.into_iter().min_by_key(|(number, _)| *number).ok_or(nom::Err::Error(()))?;
    Ok((rest, Frame::PublishError { number, code }))
}

fn close(input: &[u8]) -> Parsed<'_, Frame> {
    let (rest, (_correlation_id, code, reason)) = (be_u32, code, text).parse(input)?;
    Ok((rest, Frame::Close { code, reason }))
}

/// The answer for one stream.
fn metadata(input: &[u8]) -> Parsed<'_, Frame> {
    let address = (text, map_res(be_u32, u16::try_from)).map(|(host, port)| Address { host, port });
    let (rest, (_correlation_id, nodes)) = (be_u32, length_count(be_u32, (be_u16, address))).parse(input)?;
    let (rest, (_count, _stream, code, leader)) = (be_u32, text, code, be_u16).parse(rest)?;
    if code != Code::OK {
        return Ok((rest, Frame::Answer(code)));
    }
    let leader = nodes.into_iter().find(|(reference, _)| *reference == leader);
    Ok((rest, Frame::Leader(leader.map(|(_, address)| address))))
}

fn answer(request: u16, input: &[u8]) -> Parsed<'_, Frame> {
    let (rest, (_correlation_id, code)) = (be_u32, code).parse(input)?;
    match request {
        _ if code != Code::OK => Ok((rest, Frame::Answer(code))),
        key::SASL_HANDSHAKE => length_count(be_u32, text).map(Frame::Mechanisms).parse(rest),
        key::QUERY_PUBLISHER_SEQUENCE | key::QUERY_OFFSET => be_u64.map(Frame::Sequence).parse(rest),
        key::PARTITIONS => length_count(be_u32, text).map(Frame::Partitions).parse(rest),
        key::PEER_PROPERTIES => length_count(be_u32, (text, text)).map(release_among).parse(rest),
        key::EXCHANGE_COMMAND_VERSIONS => {
            length_count(be_u32, (be_u16, be_u16, be_u16)).map(abilities_among).parse(rest)
        }
        key::OPEN => {
            let (rest, properties) = opt(length_count(be_u32, (text, text))).parse(rest)?;
            Ok((rest, Frame::Opened(advertised_address(properties.into_iter().flatten().collect()))))
        }
        _ => Ok((rest, Frame::Answer(code))),
    }
}

fn release_among(properties: Vec<(String, String)>) -> Frame {
    let version = properties.into_iter().find(|(name, _)| name == "version").unwrap_or_default().1;
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    Frame::Release([(); 2].map(|()| numbers.next().unwrap_or(0)))
}

/// Each command comes with its least and its greatest version.
fn abilities_among(commands: Vec<(u16, u16, u16)>) -> Frame {
    let has = |wanted, version| commands.iter().any(|&(command, _, greatest)| command == wanted && greatest >= version);
    Frame::Abilities(Abilities {
        filters: has(key::PUBLISH, 2),
        creates_super_streams: has(key::CREATE_SUPER_STREAM, 1),
    })
}

fn advertised_address(mut properties: BTreeMap<String, String>) -> Option<Address> {
    let port = properties.get("advertised_port")?.parse().ok()?;
    Some(Address { host: properties.remove("advertised_host")?, port })
}

#[cfg(test)]
mod tests {
    use super::*;

    const METADATA: &[u8] = b"\x80\x0f\0\x01\0\0\0\x01\0\0\0\x02\0\0\0\x01a\0\0\x15\xb0\0\x01\0\x01b\0\0\x15\xb1\
        \0\0\0\x01\0\x01s\0\x01\0\x01";

    #[test]
    fn the_leader_is_found_by_its_reference() {
        let leader = Address { host: "b".into(), port: 5553 };
        assert_eq!(Frame::parse(METADATA), Some(Frame::Leader(Some(leader))));
    }

    #[test]
    fn a_frame_that_is_cut_short_or_claims_too_much_is_no_frame() {
        for length in 0..METADATA.len() {
            assert_eq!(Frame::parse(&METADATA[..length]), None);
        }
        assert_eq!(Frame::parse(b"\0\x03\0\x01\0\xff\xff\xff\xff\0\0\0\0\0\0\0\x01"), None);
    }
}
