//! One connection to a node: the login, and requests that wait for their answers.

use std::collections::BTreeMap;
use std::io;

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::net::TcpStream;

use super::failure::{Failure, Purpose};
use super::protocol::{Abilities, Code, Frame, Request, Tuning};
use super::settings::{Address, Login, Stream};

/// Far above any list of confirms.
const MOST_INCOMING_BYTES: usize = 16 << 20;
const LONGEST_HEARTBEAT_SECONDS: u32 = 60;

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub struct Connection {
    pub reader: FrameReader,
    pub writer: FrameWriter,
    /// It always has a heartbeat.
    pub tuning: Tuning,
    /// Where it was made to, which may be a load balancer.
    pub address: Address,
    /// The address under which the cluster knows the node that answered.
    pub advertised: Option<Address>,
    pub abilities: Abilities,
}

pub struct FrameReader {
    socket: ReadHalf<Box<dyn Socket>>,
    buffer: BytesMut,
}

pub struct FrameWriter(WriteHalf<Box<dyn Socket>>);

impl FrameReader {
    pub async fn next(&mut self) -> Result<Frame, Failure> {
        loop {
            if let Some(&head) = self.buffer.first_chunk::<4>() {
                let size = u32::from_be_bytes(head) as usize;
                if size > MOST_INCOMING_BYTES {
                    return Err(Failure::OtherProtocol(protocol_that_starts(head)));
                }
                if let Some(bytes) = self.buffer.get(4..4 + size) {
                    let frame = Frame::parse(bytes);
                    self.buffer.advance(4 + size);
                    return frame.ok_or_else(|| io::Error::other("it sent a frame that cannot be read").into());
                }
            }
            self.buffer.reserve(16 << 10);
            if self.socket.read_buf(&mut self.buffer).await? == 0 {
                return Err(io::Error::other("the connection was closed").into());
            }
        }
    }
}

/// A server that meets another protocol answers in its own.
fn protocol_that_starts(head: [u8; 4]) -> &'static str {
    match &head {
        b"AMQP" => "AMQP",
        b"HTTP" => "HTTP",
        [0x15, 0x03, ..] => "TLS",
        _ => "something else",
    }
}

impl FrameWriter {
    pub async fn write(&mut self, frame: &[u8]) -> io::Result<()> {
        self.0.write_all(frame).await?;
        self.0.flush().await
    }
}

impl Connection {
    pub async fn open(address: &Address, stream: &Stream) -> Result<Self, Failure> {
        let socket = connect(address, stream).await.map_err(Failure::Unreachable)?;
        let (reading, writing) = tokio::io::split(socket);
        let mut connection = Self {
            reader: FrameReader { socket: reading, buffer: BytesMut::new() },
            writer: FrameWriter(writing),
            tuning: Tuning::default(),
            address: address.clone(),
            advertised: None,
            abilities: Abilities::default(),
        };
        let release = connection.greet().await.map_err(|failure| match failure {
            Failure::Broken(error) => Failure::Unreachable(error),
            other => other,
        })?;
        connection.log_in(&stream.login).await?;
        connection.tune().await?;
        match connection.ask(Request::Open { vhost: &stream.vhost }, Purpose::Login).await? {
            Frame::Opened(advertised) => connection.advertised = advertised,
            other => return Err(Failure::Unexpected(other)),
        }
        // An older one ends the connection at that question.
        if matches!(release, Frame::Release(release) if release >= [3, 13])
            && let Frame::Abilities(abilities) =
                connection.ask(Request::ExchangeCommandVersions, Purpose::Login).await?
        {
            connection.abilities = abilities;
        }
        Ok(connection)
    }

    /// A refusal is an error.
    pub async fn ask(&mut self, request: Request<'_>, step: Purpose) -> Result<Frame, Failure> {
        self.writer.write(&request.to_frame()).await?;
        loop {
            match self.reader.next().await? {
                Frame::Heartbeat => {}
                Frame::Answer(code) if code != Code::OK => return Err(Failure::Refused(step, code)),
                frame @ (Frame::Close { .. } | Frame::MetadataUpdate) => return Err(Failure::Unexpected(frame)),
                frame => return Ok(frame),
            }
        }
    }

    /// Says goodbye, which keeps a warning out of the broker's log. Nothing depends on its arrival.
    pub async fn close(mut self) {
        let _ = self.writer.write(&Request::Close.to_frame()).await;
    }

    async fn greet(&mut self) -> Result<Frame, Failure> {
        let properties =
            [("product", "binferry"), ("connection_name", "binferry"), ("version", env!("CARGO_PKG_VERSION"))];
        let properties = BTreeMap::from(properties.map(|(name, value)| (name.to_owned(), value.to_owned())));
        self.ask(Request::PeerProperties(&properties), Purpose::Login).await
    }

    async fn log_in(&mut self, login: &Login) -> Result<(), Failure> {
        let (mechanism, data) = match login {
            Login::Password { user, password } => ("PLAIN", format!("\0{user}\0{}", password.expose())),
            Login::Certificate => ("EXTERNAL", String::new()),
        };
        if let Frame::Mechanisms(offered) = self.ask(Request::SaslHandshake, Purpose::Login).await?
            && !offered.iter().any(|name| name == mechanism)
        {
            return Err(Failure::Mechanism { wanted: mechanism, offered });
        }
        match self.ask(Request::SaslAuthenticate { mechanism, data: data.as_bytes() }, Purpose::Login).await {
            Err(Failure::Broken(_)) if matches!(login, Login::Certificate) => Err(Failure::ClosedAtCertificateLogin),
            answer => answer.map(drop),
        }
    }

    async fn tune(&mut self) -> Result<(), Failure> {
        self.tuning = match self.reader.next().await? {
            Frame::Tune(offered) => offered,
            other => return Err(Failure::Unexpected(other)),
        };
        if !(1..=LONGEST_HEARTBEAT_SECONDS).contains(&self.tuning.heartbeat_seconds) {
            self.tuning.heartbeat_seconds = LONGEST_HEARTBEAT_SECONDS;
        }
        Ok(self.writer.write(&Request::Tune(self.tuning).to_frame()).await?)
    }
}

async fn connect(address: &Address, stream: &Stream) -> io::Result<Box<dyn Socket>> {
    let socket = TcpStream::connect((address.host.as_str(), address.port)).await?;
    socket.set_nodelay(true)?;
    match &stream.tls {
        Some(tls) => Ok(Box::new(tls.connect(&address.host, socket).await.map_err(io::Error::other)?)),
        None => Ok(Box::new(socket)),
    }
}
