//! The handshake: TLS as DATABASE_SSL_MODE asks, then the server's authentication plugin.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use mysql_common::constants::CapabilityFlags as Can;
use mysql_common::io::ParseBuf;
use mysql_common::packets::{AuthPlugin, HandshakePacket, HandshakeResponse, SslRequest};
use mysql_common::proto::MySerialize;
use mysql_common::proto::sync_framed::MySyncFramed;
use openssl::hash::MessageDigest;
use openssl::rsa::{Padding, Rsa};
use openssl::ssl::{HandshakeError, SslConnector, SslMethod, SslVerifyMode};
use openssl::x509::X509VerifyResult;

use super::connection::{Connection, Stream};
use super::proof::{self, ParsecKey, Plugin};
use super::{Settings, SslMode};
use crate::binlog::event::MAX_EVENT_LEN;
use crate::binlog::format::Flavour;
use crate::error::{Error, Result};
use crate::source::net;

const UTF8MB4_GENERAL_CI: u8 = 45;
const MAX_PACKET: u32 = 1 << 30;
const CURE: &str = "check that it runs, and DATABASE_HOST and DATABASE_PORT";

pub fn connect(settings: &Settings) -> Result<Connection> {
    let address = settings.address();
    let stream = net::connect(&settings.host, settings.port, settings.timeout).map_err(|error| {
        Error::unavailable(format!("the database server {address} does not answer: {error}; {CURE}"))
    })?;
    let mut framed = MySyncFramed::new(Box::new(stream) as Box<dyn Stream>);
    framed.codec_mut().max_allowed_packet = MAX_EVENT_LEN as usize;
    let mut connection = Connection { framed, packet: Vec::new(), flavour: Flavour::MariaDb, address: address.clone() };
    let greeted = connection.receive().map_err(|error| Error::unavailable(format!("{error}; {CURE}")))?;
    greeted.map_err(|refusal| refusal.into_error(&address))?;
    let greeting = ParseBuf(&connection.packet).parse::<HandshakePacket>(()).map(HandshakePacket::into_owned);
    let greeting = greeting.map_err(|_| {
        Error::usage(format!("{address} is no MariaDB or MySQL server; check DATABASE_HOST and DATABASE_PORT"))
    })?;
    connection.flavour = Flavour::of_version(&greeting.server_version_str());

    let mut capabilities = Can::CLIENT_LONG_PASSWORD
        | Can::CLIENT_PROTOCOL_41
        | Can::CLIENT_SECURE_CONNECTION
        | Can::CLIENT_PLUGIN_AUTH
        | Can::CLIENT_MULTI_RESULTS;
    let encrypted = greeting.capabilities().contains(Can::CLIENT_SSL) && settings.ssl_mode != SslMode::Disabled;
    let mut unproved_certificate = None;
    if encrypted {
        capabilities |= Can::CLIENT_SSL;
        connection.send(&serialized(&SslRequest::new(capabilities, MAX_PACKET, UTF8MB4_GENERAL_CI)))?;
        let (input, output, codec, stream) = connection.framed.destruct();
        let tls = start_tls(stream, settings, connection.flavour)?;
        unproved_certificate = tls.unproved_certificate;
        connection.framed = MySyncFramed::construct(input, output, codec, tls.stream);
    } else if settings.ssl_mode >= SslMode::Required {
        return Err(Error::usage(format!(
            "the database server {address} offers no TLS, which DATABASE_SSL_MODE asks for"
        )));
    }

    let (plugin, plugin_name) = match greeting.auth_plugin() {
        Some(name @ AuthPlugin::CachingSha2Password) => (Plugin::CachingSha2, name),
        _ => (Plugin::Native, AuthPlugin::MysqlNativePassword),
    };
    let mut exchange = Exchange {
        connection,
        settings,
        encrypted,
        unproved_certificate,
        scramble: greeting.nonce(),
        plugin,
        nonce: greeting.nonce(),
        stored_hash: None,
    };
    let proof = exchange.begin(plugin, &greeting.nonce())?;
    let user = settings.user.as_bytes();
    let response = HandshakeResponse::new(
        Some(proof),
        (5, 6, 0),
        Some(user),
        None::<&[u8]>,
        Some(plugin_name),
        capabilities,
        None,
        MAX_PACKET,
    );
    exchange.connection.send(&serialized(&response))?;
    exchange.finish()
}

fn serialized(packet: &impl MySerialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    packet.serialize(&mut bytes);
    bytes
}

struct Tls {
    stream: Box<dyn Stream>,
    /// The fingerprint of a self-signed certificate, which the login must still prove to be the server's.
    unproved_certificate: Option<Vec<u8>>,
}

fn untrusted(settings: &Settings, reason: impl std::fmt::Display) -> Error {
    Error::usage(format!(
        "the certificate of the database server {} is not trusted: {reason}; check DATABASE_SSL_CA and DATABASE_HOST",
        settings.address()
    ))
}

fn start_tls(stream: Box<dyn Stream>, settings: &Settings, flavour: Flavour) -> Result<Tls> {
    const SELF_SIGNED: i32 = 18;
    let address = settings.address();
    let verifies = settings.ssl_mode >= SslMode::VerifyCa;
    // With no authority given, MariaDB can prove a certificate of its own making by the account's password.
    let may_be_proved_later =
        verifies && settings.ssl_ca.is_none() && flavour == Flavour::MariaDb && !settings.password.expose().is_empty();
    let is_self_signed = Arc::new(AtomicBool::new(false));
    let unusable = |error| Error::usage(format!("TLS cannot be set up; check DATABASE_SSL_CA: {error}"));
    let mut builder = SslConnector::builder(SslMethod::tls_client()).map_err(unusable)?;
    if settings.ssl_mode < SslMode::VerifyCa {
        builder.set_verify(SslVerifyMode::NONE);
    } else if let Some(file) = &settings.ssl_ca {
        // As in MySQL's clients, the given authority takes the place of the system's.
        builder.set_cert_store(openssl::x509::store::X509StoreBuilder::new().map_err(unusable)?.build());
        builder.set_ca_file(file).map_err(unusable)?;
    } else {
        let system = openssl_probe::probe();
        let _ = system.cert_file.map(|file| builder.set_ca_file(file));
    }
    if may_be_proved_later {
        let is_self_signed = is_self_signed.clone();
        builder.set_verify_callback(SslVerifyMode::PEER, move |is_good, context| {
            is_self_signed.fetch_or(context.error().as_raw() == SELF_SIGNED, Ordering::Relaxed);
            is_good || is_self_signed.load(Ordering::Relaxed)
        });
    }
    let configured =
        builder.build().configure().map_err(unusable)?.verify_hostname(settings.ssl_mode == SslMode::VerifyIdentity);
    match configured.connect(&settings.host, stream) {
        Ok(stream) if is_self_signed.load(Ordering::Relaxed) => {
            let certificate = stream.ssl().peer_certificate().ok_or_else(|| untrusted(settings, "there is none"))?;
            let fingerprint = certificate.digest(MessageDigest::sha256()).map_err(unusable)?;
            Ok(Tls { stream: Box::new(stream), unproved_certificate: Some(fingerprint.to_vec()) })
        }
        Ok(stream) => Ok(Tls { stream: Box::new(stream), unproved_certificate: None }),
        Err(HandshakeError::Failure(failed)) if verifies && failed.ssl().verify_result() != X509VerifyResult::OK => {
            Err(untrusted(settings, failed.ssl().verify_result()))
        }
        Err(HandshakeError::SetupFailure(error)) => Err(unusable(error)),
        Err(HandshakeError::Failure(failed) | HandshakeError::WouldBlock(failed)) => {
            Err(Error::unavailable(format!("TLS with the database server {address} failed: {}", failed.error())))
        }
    }
}

struct Exchange<'a> {
    connection: Connection,
    settings: &'a Settings,
    encrypted: bool,
    unproved_certificate: Option<Vec<u8>>,
    /// The challenge of the server's greeting.
    scramble: Vec<u8>,
    plugin: Plugin,
    /// The present plugin's challenge.
    nonce: Vec<u8>,
    stored_hash: Option<Vec<u8>>,
}

impl Exchange<'_> {
    /// Starts on a plugin, and returns the answer to its challenge.
    fn begin(&mut self, plugin: Plugin, challenge: &[u8]) -> Result<Vec<u8>> {
        // This plugin can ask for the password itself, which no unproved server may have.
        if plugin == Plugin::CachingSha2 && self.unproved_certificate.is_some() {
            return Err(untrusted(self.settings, "it is self-signed"));
        }
        let password = self.settings.password.expose();
        let nonce = challenge.get(..plugin.nonce_length());
        self.nonce = nonce.ok_or_else(|| self.connection.broken("its challenge is too short"))?.to_vec();
        self.plugin = plugin;
        self.stored_hash = plugin.stored_hash(password);
        Ok(plugin.first_answer(password, &self.nonce))
    }

    fn switch_plugin(&mut self, request: &[u8]) -> Result<Vec<u8>> {
        let mut parts = request.splitn(2, |&byte| byte == 0);
        let name = parts.next().unwrap_or_default();
        let plugin = Plugin::named(name).ok_or_else(|| {
            let name = String::from_utf8_lossy(name);
            Error::usage(format!("DATABASE_USER logs in with the plugin {name}; binferry has {}", Plugin::NAMES))
        })?;
        self.begin(plugin, parts.next().unwrap_or_default())
    }

    fn answer_parsec(&mut self, packet: &[u8]) -> Result<Vec<u8>> {
        let failed = |error| Error::lasting(format!("the parsec login cannot be signed: {error}"));
        let key = ParsecKey::derive(self.settings.password.expose(), packet).map_err(failed)?;
        let key = key.ok_or_else(|| self.connection.broken("its salt is garbled"))?;
        self.stored_hash = Some(key.stored_hash().map_err(failed)?);
        key.answer(&self.nonce).map_err(failed)
    }

    fn accept(self, ok_packet: &[u8]) -> Result<Connection> {
        let Some(fingerprint) = &self.unproved_certificate else { return Ok(self.connection) };
        let scramble = self.scramble.get(..20).unwrap_or_default();
        match &self.stored_hash {
            Some(hash) if proof::vouches_for(ok_packet, hash, scramble, fingerprint) => Ok(self.connection),
            _ => Err(untrusted(self.settings, "it is self-signed, and the server did not prove it to be its own")),
        }
    }

    fn finish(mut self) -> Result<Connection> {
        const ASK_FOR_PUBLIC_KEY: u8 = 2;
        let password = [self.settings.password.expose().as_bytes(), b"\0"].concat();
        for _round in 0..8 {
            self.connection.receive()?.map_err(|refusal| refusal.into_error(&self.connection.address))?;
            let reply = match &std::mem::take(&mut self.connection.packet)[..] {
                ok_packet @ [0, ..] => return self.accept(ok_packet),
                [0xFE, request @ ..] => self.switch_plugin(request)?,
                salt if self.plugin == Plugin::Parsec => self.answer_parsec(salt)?,
                _ if self.plugin != Plugin::CachingSha2 => break,
                // caching_sha2_password: the proof was enough, or the server needs the password itself.
                [1, 3] => continue,
                [1, 4] if self.encrypted => password.clone(),
                [1, 4] => vec![ASK_FOR_PUBLIC_KEY],
                [1, key @ ..] => self.sealed(&password, key).map_err(|error| self.connection.broken(error))?,
                _ => break,
            };
            self.connection.send(&reply)?;
        }
        Err(self.connection.broken("its answer to the login is garbled"))
    }

    fn sealed(&self, password: &[u8], public_key: &[u8]) -> Result<Vec<u8>, openssl::error::ErrorStack> {
        let masked: Vec<u8> =
            password.iter().zip(self.nonce.iter().take(20).cycle()).map(|(byte, mask)| byte ^ mask).collect();
        let key = Rsa::public_key_from_pem(public_key)?;
        let mut sealed = vec![0; key.size() as usize];
        key.public_encrypt(&masked, &mut sealed, Padding::PKCS1_OAEP)?;
        Ok(sealed)
    }
}
