//! What the first events of a file say about the rest.

use super::segment::damage;
use crate::binlog::Malformed;
use crate::binlog::cipher::{Cipher, Encryption, Mode};
use crate::binlog::event::{Event, HEADER_LEN, Header, flag, kind};
use crate::binlog::format::{FIRST_EVENT, FormatDescription, check_magic};
use crate::binlog::key_file::{Keys, Protection};
use crate::error::{Cause, Error, Result};
use crate::position::BinlogName;

pub struct FileHeader {
    pub description: FormatDescription,
    pub identity: u32,
    /// Where the format description ends.
    pub end: u64,
    /// With the offset of the first encrypted event.
    pub cipher: Option<(u64, Cipher)>,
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
    pub fn parse(bytes: &[u8], place: &str, log: &BinlogName, keys: &Keys) -> Result<Option<Self>> {
        let refusal = |reason| Error::lasting(format!("{place} {reason}")).caused_by(Cause::UnreadableLog);
        check_magic(bytes).map_err(refusal)?;
        let damaged = |at: usize, reason: Malformed| damage(place, log, at as u64, &reason);
        let header_at = |at: usize| bytes.get(at..).and_then(Header::parse);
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
        let Some(second) = header_at(end)
            .filter(|second| second.kind == kind::START_ENCRYPTION && second.flags & flag::IGNORABLE == 0)
        else {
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
            let (cipher, mut clear) = (cipher_for(Encryption { mode, ..encryption }, keys, place)?, Vec::new());
            cipher.decrypt(sample, start as u64, &mut clear).map_err(|reason| damaged(start, reason))?;
            let starts_a_relay = |found: Header| {
                head.description.relay
                    && matches!(found.kind, kind::ROTATE | kind::FORMAT_DESCRIPTION)
                    && found.flags < 0x100
            };
            if Header::parse(&clear).is_some_and(|found| found.server_id == header.server_id || starts_a_relay(found)) {
                head.cipher = Some((start as u64, cipher));
                return Ok(Some(head));
            }
        }
        Err(Error::usage(format!(
            "{place} is encrypted, and key 1 of BINLOG_KEY_FILE is the wrong key for it; give the key file of the server that wrote it"
        )))
    }
}

pub fn cipher_for(encryption: Encryption, keys: &Keys, place: &str) -> Result<Cipher> {
    match keys.version(encryption.key_version) {
        Some(key) => Ok(Cipher { encryption, key: key.to_vec() }),
        None if keys.is_empty() => Err(Error::usage(format!(
            "{place} is encrypted and the key is missing; set BINLOG_KEY_FILE to the server's file_key_management key file"
        ))),
        None => Err(Error::usage(format!(
            "{place} is encrypted with version {} of key 1, which is missing from BINLOG_KEY_FILE",
            encryption.key_version
        ))),
    }
}

pub fn load_keys(path: &std::path::Path, password: Option<&str>, pbkdf2_iterations: Option<usize>) -> Result<Keys> {
    let keys = std::fs::read(path)
        .map_err(|error| format!("cannot be read: {error}"))
        .and_then(|file| Keys::parse(&file, &Protection { password, pbkdf2_iterations }));
    keys.map_err(|problem| Error::usage(format!("BINLOG_KEY_FILE {} {problem}", path.display())))
}
