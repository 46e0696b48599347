//! The key file of the server's `file_key_management` plugin.

use std::collections::BTreeMap;

use openssl::hash::MessageDigest;
use openssl::pkcs5;
use openssl::symm::{self, Cipher};

/// The versions of key 1, the one that encrypts binlogs.
#[derive(Clone, Default)]
pub struct Keys(BTreeMap<u32, Vec<u8>>);

/// How a password-protected key file was made; the file records none of it.
pub struct Protection<'a> {
    pub password: Option<&'a str>,
    pub pbkdf2_iterations: Option<usize>,
}

impl Keys {
    /// The error completes the sentence "the key file ...".
    pub fn parse(file: &[u8], protection: &Protection) -> Result<Self, String> {
        let Some((salt, encrypted)) = file.strip_prefix(b"Salted__").and_then(|rest| rest.split_at_checked(8)) else {
            return Self::parse_text(file);
        };
        let password = protection
            .password
            .ok_or("is password-protected; set BINLOG_KEY_PASSWORD to the server's file_key_management_filekey")?;
        use MessageDigest as Digest;
        [Digest::sha1(), Digest::sha256(), Digest::sha512(), Digest::sha384(), Digest::sha224()]
            .into_iter()
            .filter_map(|digest| decrypt(encrypted, password.as_bytes(), salt, digest, protection.pbkdf2_iterations))
            .find_map(|text| Self::parse_text(&text).ok())
            .ok_or_else(|| {
                "does not open with BINLOG_KEY_PASSWORD; check the password, and set BINLOG_KEY_PBKDF2 if the server \
                 has file_key_management_use_pbkdf2"
                    .into()
            })
    }

    fn parse_text(file: &[u8]) -> Result<Self, String> {
        let mut keys = Self::default();
        for (index, line) in String::from_utf8_lossy(file).trim_start_matches('\u{FEFF}').lines().enumerate() {
            let line = line.trim();
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let (id, version, key) = parse_line(line).ok_or_else(|| {
                format!("has a wrong line {}; expected an id, a semicolon and 32, 48 or 64 hex digits", index + 1)
            })?;
            if id == 1 {
                keys.0.insert(version, key);
            }
        }
        if keys.0.is_empty() { Err("has no key 1, which is the one that encrypts binlogs".into()) } else { Ok(keys) }
    }

    pub fn version(&self, version: u32) -> Option<&[u8]> {
        self.0.get(&version).map(Vec::as_slice)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// `id;key` or `id;version;key`, with anything after the key ignored.
fn parse_line(line: &str) -> Option<(u32, u32, Vec<u8>)> {
    let (id, rest) = line.split_once(';')?;
    let (version, rest) = match rest.split_once(';') {
        Some((version, key)) if version.len() <= 10 => (version.parse().ok()?, key),
        _ => (1, rest),
    };
    let digits: Vec<u8> = rest.chars().map_while(|digit| digit.to_digit(16)).map(|digit| digit as u8).collect();
    let key = [32, 48, 64].contains(&digits.len()).then(|| digits.chunks(2).map(|pair| pair[0] << 4 | pair[1]))?;
    Some((id.parse().ok()?, version, key.collect()))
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
