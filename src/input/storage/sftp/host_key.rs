//! Decides whether the machine that answered is the one meant.
//!
//! known_hosts is read here and not by libssh2, which ignores `@revoked`, knows no wildcards, and lets a key that
//! was recorded for port 22 vouch for any other port.

use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sign::Signer;

use super::settings::{Settings, in_ssh_folder};
use crate::base::error::{Error, Remedy, Result};

const CHECK_KNOWN_HOSTS: Remedy = Remedy::new("Check SSH_KNOWN_HOSTS");

/// Key types as known_hosts names them, each with the algorithms that ask a server for it.
const KEY_TYPES: [(&str, &str); 3] = [
    ("ecdsa", "ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,ecdsa-sha2-nistp521"),
    ("ssh-rsa", "rsa-sha2-512,rsa-sha2-256"),
    ("ssh-ed25519", "ssh-ed25519"),
];

pub enum Trust {
    Pinned(String),
    Known { files: Vec<PathBuf>, entries: Vec<Entry> },
}

pub struct Entry {
    revoked: bool,
    key_type: String,
    key: Vec<u8>,
}

impl Trust {
    pub fn load(settings: &Settings) -> Result<Self> {
        if let Some(fingerprint) = &settings.fingerprint {
            return Ok(Self::Pinned(fingerprint.trim_end_matches('=').to_owned()));
        }
        let defaults = || in_ssh_folder("known_hosts").into_iter().chain(["/etc/ssh/ssh_known_hosts".into()]).collect();
        let files: Vec<PathBuf> = settings.known_hosts.clone().map_or_else(defaults, |file| vec![file]);
        let host = settings.host.to_lowercase();
        let name = if settings.port == 22 { host } else { format!("[{host}]:{}", settings.port) };
        let mut entries = Vec::new();
        for file in &files {
            match std::fs::read(file) {
                Ok(text) => entries.extend(
                    String::from_utf8_lossy(&text)
                        .trim_start_matches('\u{FEFF}')
                        .lines()
                        .filter_map(|line| Entry::for_host(line, &name)),
                ),
                Err(error) if settings.known_hosts.is_some() => {
                    let message = format!("cannot read {}: {error}", file.display());
                    return Err(Error::usage(message).with_remedy(CHECK_KNOWN_HOSTS));
                }
                Err(_) => {}
            }
        }
        Ok(Self::Known { files, entries })
    }

    /// The orders of algorithms to connect with. A server has several keys and shows the first that is asked for; a
    /// fingerprint does not say which it is of, so each is asked for in turn, ending with OpenSSH's favourite.
    pub fn key_algorithms(&self) -> Vec<String> {
        let preferring = |is_first: &dyn Fn(&str) -> bool| {
            let mut types = KEY_TYPES;
            types.reverse();
            types.sort_by_key(|(name, _)| !is_first(name));
            types.map(|(_, algorithms)| algorithms).join(",")
        };
        match self {
            Self::Pinned(_) => KEY_TYPES.iter().map(|(first, _)| preferring(&|name| name == *first)).collect(),
            Self::Known { entries, .. } => {
                vec![preferring(&|name| entries.iter().any(|entry| entry.key_type.starts_with(name)))]
            }
        }
    }

    pub fn verify(&self, session: &ssh2::Session, settings: &Settings) -> Result<()> {
        let key = session.host_key().ok_or_else(|| settings.unreachable("it showed no host key"))?.0;
        let shown = format!("SHA256:{}", STANDARD_NO_PAD.encode(openssl::sha::sha256(key)));
        let host = &settings.host;
        let port = settings.port;
        let problem = match self {
            Self::Pinned(pinned) if *pinned == shown => return Ok(()),
            Self::Pinned(_) => "is not the one whose fingerprint was given".into(),
            Self::Known { files, entries } => {
                let has = |revoked| entries.iter().any(|entry| entry.revoked == revoked && entry.key == key);
                let files = files.iter().map(|file| file.display().to_string()).collect::<Vec<_>>().join(" or ");
                match (has(true), has(false)) {
                    (true, _) => format!("is revoked in {files}"),
                    (_, true) => return Ok(()),
                    _ if entries.iter().any(|entry| !entry.revoked) => {
                        format!("has changed from the one in {files}, so this may be another machine")
                    }
                    _ => format!("is unknown: it is not in {files}"),
                }
            }
        };
        let message = format!("the host key of {host}:{port} {problem}. Its fingerprint is {shown}");
        Err(Error::usage(message).with_remedy(trust_host_key(&host.clone(), port, &shown)))
    }
}

impl Entry {
    fn for_host(line: &str, name: &str) -> Option<Self> {
        let mut words = line.split_whitespace().peekable();
        let marker = words.next_if(|word| word.starts_with('@'));
        let hosts = words.next()?;
        let key_type = words.next()?;
        let key = words.next()?;
        let applies =
            !hosts.starts_with('#') && marker.is_none_or(|marker| marker == "@revoked") && names_host(hosts, name)?;
        applies.then_some(Self {
            revoked: marker.is_some(),
            key_type: key_type.to_owned(),
            key: STANDARD.decode(key).ok()?,
        })
    }
}

fn names_host(hosts: &str, name: &str) -> Option<bool> {
    if let Some((salt, hash)) = hosts.strip_prefix("|1|").and_then(|hashed| hashed.split_once('|')) {
        let key = PKey::hmac(&STANDARD.decode(salt).ok()?).ok()?;
        let digest = Signer::new(MessageDigest::sha1(), &key).ok()?.sign_oneshot_to_vec(name.as_bytes()).ok()?;
        return Some(STANDARD.encode(digest) == hash);
    }
    let matches = |pattern: &str| {
        let source = regex::escape(&pattern.to_lowercase()).replace(r"\*", ".*").replace(r"\?", ".");
        regex::Regex::new(&format!("^{source}$")).is_ok_and(|regex| regex.is_match(name))
    };
    let denied = hosts.split(',').filter_map(|pattern| pattern.strip_prefix('!')).any(matches);
    Some(!denied && hosts.split(',').any(matches))
}

fn trust_host_key(host: &str, port: u16, fingerprint: &str) -> Remedy {
    format!(
        "If `ssh-keygen -lf` on that machine's key shows the same, set SSH_HOST_FINGERPRINT={fingerprint} or \
         record the key with `ssh-keyscan -p {port} {host}`"
    )
    .into()
}
