//! What each authentication plugin sends to prove the password, and what the server keeps of it.

use curve25519_dalek::EdwardsPoint;
use mysql_common::packets::AuthPlugin;
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::pkey::{Id, PKey, Private};
use openssl::sha::{sha1, sha256, sha512};
use openssl::sign::Signer;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Plugin {
    Native,
    CachingSha2,
    Ed25519,
    Parsec,
}

impl Plugin {
    pub const NAMES: &str = "mysql_native_password, caching_sha2_password, ed25519 and parsec";

    pub fn named(name: &[u8]) -> Option<Self> {
        match name {
            b"mysql_native_password" => Some(Self::Native),
            b"caching_sha2_password" => Some(Self::CachingSha2),
            b"client_ed25519" => Some(Self::Ed25519),
            b"parsec" => Some(Self::Parsec),
            _ => None,
        }
    }

    pub fn nonce_length(self) -> usize {
        match self {
            Self::Native | Self::CachingSha2 => 20,
            Self::Ed25519 | Self::Parsec => 32,
        }
    }

    /// The answer to the server's challenge. For parsec it is empty, which asks for the salt.
    pub fn first_answer(self, password: &str, nonce: &[u8]) -> Vec<u8> {
        let plugin = match self {
            Self::Native => AuthPlugin::MysqlNativePassword,
            Self::CachingSha2 => AuthPlugin::CachingSha2Password,
            Self::Ed25519 => AuthPlugin::Ed25519,
            Self::Parsec => return Vec::new(),
        };
        plugin.gen_data(Some(password), nonce).map(|proof| proof.to_vec()).unwrap_or_default()
    }

    /// What the server stores for the password, where the password alone decides that.
    pub fn stored_hash(self, password: &str) -> Option<Vec<u8>> {
        match self {
            Self::Native => Some(sha1(&sha1(password.as_bytes())).to_vec()),
            Self::Ed25519 => {
                let secret = *sha512(password.as_bytes()).first_chunk()?;
                Some(EdwardsPoint::mul_base_clamped(secret).compress().to_bytes().to_vec())
            }
            Self::CachingSha2 | Self::Parsec => None,
        }
    }
}

/// The signing key that parsec derives from a password and the server's salt.
pub struct ParsecKey {
    extended_salt: Vec<u8>,
    key: PKey<Private>,
}

impl ParsecKey {
    /// `None` if the packet is no extended salt: the letter P, the base-2 logarithm of the kilo-rounds, and the salt.
    pub fn derive(password: &str, packet: &[u8]) -> Result<Option<Self>, ErrorStack> {
        let extended_salt = packet.strip_prefix(&[1]).unwrap_or(packet);
        let [b'P', factor @ 0..=20, salt @ ..] = extended_salt else { return Ok(None) };
        let mut seed = [0; 32];
        openssl::pkcs5::pbkdf2_hmac(password.as_bytes(), salt, 1024 << factor, MessageDigest::sha512(), &mut seed)?;
        let key = PKey::private_key_from_raw_bytes(&seed, Id::ED25519)?;
        Ok(Some(Self { extended_salt: extended_salt.to_vec(), key }))
    }

    /// A nonce of our own, and the signature of both.
    pub fn answer(&self, server_nonce: &[u8]) -> Result<Vec<u8>, ErrorStack> {
        let mut nonce = [0; 32];
        openssl::rand::rand_bytes(&mut nonce)?;
        let signature = Signer::new_without_digest(&self.key)?.sign_oneshot_to_vec(&[server_nonce, &nonce].concat())?;
        Ok([&nonce[..], &signature].concat())
    }

    pub fn stored_hash(&self) -> Result<Vec<u8>, ErrorStack> {
        Ok([self.extended_salt.clone(), self.key.raw_public_key()?].concat())
    }
}

/// Whether the server's OK packet vouches for its self-signed certificate, as from MariaDB 11.4. It ends in a digest
/// that only one who has both the account's stored hash and that very certificate would make.
pub fn vouches_for(ok_packet: &[u8], stored_hash: &[u8], scramble: &[u8], fingerprint: &[u8]) -> bool {
    let digest = sha256(&[stored_hash, scramble, fingerprint].concat());
    ok_packet.ends_with(const_hex::encode_upper(digest).as_bytes())
}
