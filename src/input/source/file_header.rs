//! What the first events of a file say about the rest.

use std::path::Path;

use super::segment::{FileCipher, damage};
use crate::base::error::{Cause, Error, Remedy, Result};
use crate::binlog::Malformed;
use crate::binlog::cipher::{Cipher, Encryption, Mode};
use crate::binlog::event::{Event, HEADER_LEN, Header, flag, kind};
use crate::binlog::format::{FIRST_EVENT, ForeignFile, FormatDescription, check_magic};
use crate::binlog::key_file::{KeyFileError, Keys, Protection};
use crate::binlog::position::BinlogName;

const GIVE_KEY_FILE: Remedy =
    Remedy::new("Set BINLOG_KEY_FILE to the file_key_management key file of the server that wrote the logs");
const GIVE_KEY_PASSWORD: Remedy = Remedy::new("Set BINLOG_KEY_PASSWORD to the server's file_key_management_filekey");
const CHECK_KEY_PASSWORD: Remedy = Remedy::new(
    "Check BINLOG_KEY_PASSWORD, and set BINLOG_KEY_PBKDF2 if the server has file_key_management_use_pbkdf2",
);
const READ_FROM_SERVER: Remedy = Remedy::new("Set BINLOG_SOURCE=server to have the server decrypt it");

pub struct FileHeader {
    pub description: FormatDescription,
    pub identity: u32,
    /// Where the format description ends.
    pub end: u64,
    pub cipher: Option<FileCipher>,
}

impl FileHeader {
    /// How much of a file's start a source provides.
    pub const LEN: usize = 1024;

    /// The format description alone, which needs no key; `None` if the bytes do not start with one.
    pub fn description(bytes: &[u8]) -> Option<FormatDescription> {
        let event = bytes.get(FIRST_EVENT as usize..)?;
        FormatDescription::parse(event.get(..Header::parse(event)?.length as usize)?).ok()
    }

    /// `None` while the file is too short to tell.
    pub fn parse(bytes: &[u8], name: &str, log: &BinlogName, keys: &Keys) -> Result<Option<Self>> {
        check_magic(bytes).map_err(|kind| foreign_file(name, kind))?;
        let damaged = |offset: usize, reason: Malformed| damage(name, log, offset as u64, &reason);
        let header_at = |offset: usize| bytes.get(offset..).and_then(Header::parse);
        let first = FIRST_EVENT as usize;
        let Some(header) = header_at(first) else { return Ok(None) };
        let end = first + header.length as usize;
        if end > Self::LEN / 2 {
            return Err(damaged(first, Malformed::new("the first event is too long to be a format description")));
        }
        let Some(raw) = bytes.get(first..end) else { return Ok(None) };
        let description = FormatDescription::parse(raw).map_err(|reason| damaged(first, reason))?;
        let identity = Event { header, raw, body: &[] }.fingerprint();
        let mut head = Self { description, identity, end: end as u64, cipher: None };

        // A server sends the event on to a replica as ignorable, and what follows it is then in clear.
        let starts_encryption =
            |second: &Header| second.kind == kind::START_ENCRYPTION && second.flags & flag::IGNORABLE == 0;
        let Some(second) = header_at(end).filter(starts_encryption) else {
            return Ok(Some(head));
        };
        let start = end + (second.length as usize).min(Self::LEN / 4);
        let Some(raw) = bytes.get(end..start) else { return Ok(None) };
        let event = Event::new(raw, head.description.format.checksummed);
        let encryption = event
            .and_then(|event| event.verify().and(Encryption::parse(event.body)))
            .map_err(|reason| damaged(end, reason))?;
        // Two blocks decrypt alike whatever follows them, and they hold the header.
        let sample_length = header_at(start).map(|sealed| (sealed.length as usize).clamp(HEADER_LEN, 4 + 32));
        let Some(sample) = sample_length.and_then(|length| bytes.get(start..start + length)) else { return Ok(None) };
        for mode in [Mode::Cbc, Mode::Ctr] {
            let cipher = cipher_for(Encryption { mode, ..encryption }, keys, name)?;
            let mut clear = Vec::new();
            cipher.decrypt(sample, start as u64, &mut clear).map_err(|reason| damaged(start, reason))?;
            let starts_a_relay = |found: Header| {
                head.description.relay
                    && matches!(found.kind, kind::ROTATE | kind::FORMAT_DESCRIPTION)
                    && found.flags < 0x100
            };
            if Header::parse(&clear).is_some_and(|found| found.server_id == header.server_id || starts_a_relay(found)) {
                head.cipher = Some(FileCipher { start: start as u64, cipher });
                return Ok(Some(head));
            }
        }
        Err(wrong_keys(format!("{name} is encrypted, and key 1 of the key file is the wrong key for it")))
    }
}

fn foreign_file(name: &str, kind: ForeignFile) -> Error {
    let error = Error::lasting(format!("{name} {kind}")).caused_by(Cause::UnreadableLog);
    if kind == ForeignFile::EncryptedByMySql { error.with_remedy(READ_FROM_SERVER) } else { error }
}

fn wrong_keys(message: String) -> Error {
    Error::usage(message).with_remedy(GIVE_KEY_FILE)
}

pub fn cipher_for(encryption: Encryption, keys: &Keys, name: &str) -> Result<Cipher> {
    let version = encryption.key_version;
    match keys.version(version).and_then(|key| Cipher::new(encryption, key)) {
        Some(cipher) => Ok(cipher),
        None if keys.is_empty() => Err(wrong_keys(format!("{name} is encrypted and the key is missing"))),
        None => {
            Err(wrong_keys(format!("{name} is encrypted with version {version} of key 1, which the key file lacks")))
        }
    }
}

pub fn load_keys(path: &Path, protection: &Protection) -> Result<Keys> {
    let shown = path.display();
    let file =
        std::fs::read(path).map_err(|error| wrong_keys(format!("the key file {shown} cannot be read: {error}")))?;
    Keys::parse(&file, protection).map_err(|problem| {
        let remedy = match problem {
            KeyFileError::NeedsPassword => GIVE_KEY_PASSWORD,
            KeyFileError::WrongPassword => CHECK_KEY_PASSWORD,
            KeyFileError::WrongLine(_) | KeyFileError::NoBinlogKey => GIVE_KEY_FILE,
        };
        Error::usage(format!("the key file {shown} {problem}")).with_remedy(remedy)
    })
}
