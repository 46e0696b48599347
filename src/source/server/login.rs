//! The handshake: TLS as DATABASE_SSL_MODE asks, then the server's authentication plugin.

use mysql_common::constants::CapabilityFlags as Can;
use mysql_common::io::ParseBuf;
use mysql_common::packets::{AuthPlugin, HandshakePacket, HandshakeResponse, SslRequest};
use mysql_common::proto::MySerialize;
use mysql_common::proto::sync_framed::MySyncFramed;
use openssl::rsa::{Padding, Rsa};
use openssl::ssl::{HandshakeError, SslConnector, SslMethod, SslVerifyMode};
use openssl::x509::X509VerifyResult;

use super::connection::{Connection, Stream};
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

    let mut capabilities =
        Can::CLIENT_LONG_PASSWORD | Can::CLIENT_PROTOCOL_41 | Can::CLIENT_SECURE_CONNECTION | Can::CLIENT_PLUGIN_AUTH;
    let encrypted = greeting.capabilities().contains(Can::CLIENT_SSL) && settings.ssl_mode != SslMode::Disabled;
    if encrypted {
        capabilities |= Can::CLIENT_SSL;
        connection.send(&serialized(&SslRequest::new(capabilities, MAX_PACKET, UTF8MB4_GENERAL_CI)))?;
        let (input, output, codec, stream) = connection.framed.destruct();
        connection.framed = MySyncFramed::construct(input, output, codec, start_tls(stream, settings)?);
    } else if settings.ssl_mode >= SslMode::Required {
        return Err(Error::usage(format!(
            "the database server {address} offers no TLS, which DATABASE_SSL_MODE asks for"
        )));
    }

    let mut exchange = Exchange { connection, settings, encrypted, nonce: greeting.nonce() };
    let plugin = match greeting.auth_plugin() {
        Some(AuthPlugin::CachingSha2Password) => AuthPlugin::CachingSha2Password,
        _ => AuthPlugin::MysqlNativePassword,
    };
    let (proof, user) = (exchange.proof(&plugin)?, settings.user.as_bytes());
    let response = HandshakeResponse::new(
        Some(proof),
        (5, 6, 0),
        Some(user),
        None::<&[u8]>,
        Some(plugin),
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

fn start_tls(stream: Box<dyn Stream>, settings: &Settings) -> Result<Box<dyn Stream>> {
    let address = settings.address();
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
    let configured =
        builder.build().configure().map_err(unusable)?.verify_hostname(settings.ssl_mode == SslMode::VerifyIdentity);
    match configured.connect(&settings.host, stream) {
        Ok(stream) => Ok(Box::new(stream)),
        Err(HandshakeError::Failure(failed))
            if settings.ssl_mode >= SslMode::VerifyCa && failed.ssl().verify_result() != X509VerifyResult::OK =>
        {
            Err(Error::usage(format!(
                "the certificate of the database server {address} is not trusted: {}; check DATABASE_SSL_CA and DATABASE_HOST",
                failed.ssl().verify_result()
            )))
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
    nonce: Vec<u8>,
}

impl Exchange<'_> {
    fn proof(&self, plugin: &AuthPlugin) -> Result<Vec<u8>> {
        let nonce_length = match plugin {
            AuthPlugin::MysqlNativePassword | AuthPlugin::CachingSha2Password => 20,
            AuthPlugin::Ed25519 => 32,
            other => {
                return Err(Error::usage(format!(
                    "DATABASE_USER logs in with the plugin {}; binferry has mysql_native_password, caching_sha2_password and ed25519",
                    String::from_utf8_lossy(other.as_bytes())
                )));
            }
        };
        let nonce =
            self.nonce.get(..nonce_length).ok_or_else(|| self.connection.broken("its challenge is too short"))?;
        Ok(plugin
            .gen_data(Some(self.settings.password.expose()), nonce)
            .map(|proof| proof.to_vec())
            .unwrap_or_default())
    }

    fn finish(mut self) -> Result<Connection> {
        const ASK_FOR_PUBLIC_KEY: u8 = 2;
        let password = [self.settings.password.expose().as_bytes(), b"\0"].concat();
        for _round in 0..8 {
            self.connection.receive()?.map_err(|refusal| refusal.into_error(&self.connection.address))?;
            let reply = match &std::mem::take(&mut self.connection.packet)[..] {
                [0, ..] => return Ok(self.connection),
                [0xFE, switch @ ..] => {
                    let mut parts = switch.splitn(2, |&byte| byte == 0);
                    let plugin = AuthPlugin::from_bytes(parts.next().unwrap_or_default());
                    self.nonce = parts.next().unwrap_or_default().to_vec();
                    self.proof(&plugin)?
                }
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
