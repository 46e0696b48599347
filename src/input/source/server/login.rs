//! The handshake: TLS as the settings ask, then the server's authentication plugin.

use mysql_common::constants::CapabilityFlags as Can;
use mysql_common::io::ParseBuf;
use mysql_common::packets::{AuthPlugin, HandshakePacket, HandshakeResponse, SslRequest};
use mysql_common::proto::MySerialize;
use mysql_common::proto::sync_framed::MySyncFramed;
use openssl::rsa::{Padding, Rsa};

use super::connection::{CHECK_DATABASE_LOGIN, Connection, Socket};
use super::proof::{ParsecKey, Plugin};
use super::tls::{start_tls, untrusted};
use super::{Settings, SslMode, proof};
use crate::base::error::{Error, Remedy, Result};
use crate::base::net;
use crate::binlog::event::MAX_EVENT_LEN;
use crate::binlog::format::Flavour;

const CHECK_DATABASE_ADDRESS: Remedy = Remedy::new("Check that it runs, and DATABASE_HOST and DATABASE_PORT");

const UTF8MB4_GENERAL_CI: u8 = 45;

const MAX_PACKET: u32 = 1 << 30;

/// A session in which names and definitions are shown the same way on every server.
pub fn connect(settings: &Settings) -> Result<Connection> {
    let mut connection = log_in(settings)?;
    connection.rows(
        "SET NAMES utf8mb4, SESSION sql_mode = '', SESSION sql_quote_show_create = 1, SESSION autocommit = 1, \
         SESSION sql_select_limit = 18446744073709551615, SESSION sql_big_selects = 1",
    )?;
    Ok(connection)
}

fn log_in(settings: &Settings) -> Result<Connection> {
    let address = settings.address();
    let stream = net::connect(&settings.host, settings.port, settings.timeout).map_err(|error| {
        Error::unavailable(format!("the database server {address} does not answer: {error}"))
            .with_remedy(CHECK_DATABASE_ADDRESS)
    })?;
    let socket =
        stream.try_clone().map_err(|error| Error::io(format_args!("keep the connection to {address}"), &error))?;
    let mut framed = MySyncFramed::new(Box::new(stream) as Box<dyn Socket>);
    framed.codec_mut().max_allowed_packet = MAX_EVENT_LEN as usize;
    let mut connection =
        Connection { framed, socket, packet: Vec::new(), flavour: Flavour::MariaDb, address: address.clone() };
    let greeted = connection.receive().map_err(|error| error.with_remedy(CHECK_DATABASE_ADDRESS))?;
    connection.require(greeted)?;
    let greeting = ParseBuf(&connection.packet).parse::<HandshakePacket>(()).map(HandshakePacket::into_owned);
    let greeting = greeting.map_err(|_| {
        Error::usage(format!("{address} is no MariaDB or MySQL server")).with_remedy(CHECK_DATABASE_ADDRESS)
    })?;
    // A version's text can be set to anything. MariaDB also leaves this capability out, which MySQL always has.
    if greeting.capabilities().contains(Can::CLIENT_LONG_PASSWORD) {
        connection.flavour = Flavour::of_version(&greeting.server_version_str());
    }

    let mut capabilities = Can::CLIENT_LONG_PASSWORD
        | Can::CLIENT_PROTOCOL_41
        | Can::CLIENT_SECURE_CONNECTION
        | Can::CLIENT_PLUGIN_AUTH
        | Can::CLIENT_MULTI_RESULTS;
    let encrypted = greeting.capabilities().contains(Can::CLIENT_SSL) && settings.tls_mode() != SslMode::Disabled;
    let mut unproved_certificate = None;
    if encrypted {
        capabilities |= Can::CLIENT_SSL;
        connection.send(&serialized(&SslRequest::new(capabilities, MAX_PACKET, UTF8MB4_GENERAL_CI)))?;
        let (input, output, codec, stream) = connection.framed.destruct();
        let tls = start_tls(stream, settings, connection.flavour)?;
        unproved_certificate = tls.unproved_certificate;
        connection.framed = MySyncFramed::construct(input, output, codec, tls.stream);
    } else if settings.tls_mode() >= SslMode::Required {
        let message = format!("the database server {address} offers no TLS, which is required");
        return Err(Error::usage(message).with_remedy(CHECK_DATABASE_LOGIN));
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
            let message = format!("the user logs in with the plugin {name}; binferry has {}", Plugin::NAMES);
            Error::usage(message).with_remedy(CHECK_DATABASE_LOGIN)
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
            let answer = self.connection.receive()?;
            self.connection.require(answer)?;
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
