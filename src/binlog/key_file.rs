//! The key file of the server's `file_key_management` plugin.

use std::collections::BTreeMap;

use openssl::hash::MessageDigest;
use openssl::pkcs5;
use openssl::symm::{self, Cipher};

/// The versions of key 1, the one that encrypts binlogs.
#[derive(Clone, Default)]
pub struct Keys(BTreeMap<u32, Vec<u8>>);

/// How a password-protected key file was made; the file records none of it.
#[derive(Default)]
pub struct Protection<'a> {
    pub password: Option<&'a str>,
    pub pbkdf2_iterations: Option<usize>,
}

/// Its text completes the sentence "the key file ...".
#[derive(Debug, thiserror::Error)]
pub enum KeyFileError {
    #[error("is password-protected")]
    NeedsPassword,
    #[error("does not open with the password")]
    WrongPassword,
    #[error("has a wrong line {0}; expected an id, a semicolon and 32, 48 or 64 hex digits")]
    WrongLine(usize),
    #[error("has no key 1, which is the one that encrypts binlogs")]
    NoBinlogKey,
}

impl Keys {
    pub fn parse(file: &[u8], protection: &Protection) -> Result<Self, KeyFileError> {
        let Some((salt, encrypted)) = file.strip_prefix(b"Salted__").and_then(|rest| rest.split_at_checked(8)) else {
            return Self::parse_text(file);
        };
        let password = protection.password.ok_or(KeyFileError::NeedsPassword)?;
        use MessageDigest as Digest;
        [Digest::sha1(), Digest::sha256(), Digest::sha512(), Digest::sha384(), Digest::sha224()]
            .into_iter()
            .filter_map(|digest| decrypt(encrypted, password.as_bytes(), salt, digest, protection.pbkdf2_iterations))
            .find_map(|text| Self::parse_text(&text).ok())
            .ok_or(KeyFileError::WrongPassword)
    }

    fn parse_text(file: &[u8]) -> Result<Self, KeyFileError> {
        let mut keys = Self::default();
        for (index, line) in String::from_utf8_lossy(file).trim_start_matches('\u{FEFF}').lines().enumerate() {
            let line = line.trim();
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let entry = parse_line(line).ok_or(KeyFileError::WrongLine(index + 1))?;
            if entry.id == 1 {
                keys.0.insert(entry.version, entry.key);
            }
        }
        if keys.0.is_empty() { Err(KeyFileError::NoBinlogKey) } else { Ok(keys) }
    }

    pub fn version(&self, version: u32) -> Option<&[u8]> {
        self.0.get(&version).map(Vec::as_slice)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

struct Entry {
    id: u32,
    version: u32,
    key: Vec<u8>,
}

/// `id;key` or `id;version;key`, with anything after the key ignored.
fn parse_line(line: &str) -> Option<Entry> {
    let (id, rest) = line.split_once(';')?;
    let (version, rest) = match rest.split_once(';') {
        Some((version, key)) if version.len() <= 10 => (version.parse().ok()?, key),
        _ => (1, rest),
    };
    let digits = rest.split(|character: char| !character.is_ascii_hexdigit()).next()?;
    let key = const_hex::decode(digits).ok().filter(|key| matches!(key.len(), 16 | 24 | 32))?;
    Some(Entry { id: id.parse().ok()?, version, key })
}

fn decrypt(data: &[u8], password: &[u8], salt: &[u8], digest: MessageDigest, rounds: Option<usize>) -> Option<Vec<u8>> {
    let cipher = Cipher::aes_256_cbc();
    let mut secret = vec![0; 48];
    match rounds {
        Some(rounds) => pkcs5::pbkdf2_hmac(password, salt, rounds, digest, &mut secret).ok()?,
        None => {
            let pair = pkcs5::bytes_to_key(cipher, digest, password, Some(salt), 1).ok()?;
            secret = [pair.key, pair.iv?].concat();
        }
    }
    symm::decrypt(cipher, &secret[..32], Some(&secret[32..]), data).ok()
}
