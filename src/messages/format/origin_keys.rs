//! The members of a JSON message that say where in the log its change is.

use super::json::{Keys, Snippet, write_key, write_number};
use crate::base::escape;
use crate::binlog::gtid::Gtid;
use crate::change::Origin;

/// Which of them the user has asked for.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub position: bool,
    pub gtid: bool,
    pub id: bool,
}

/// Keeps the text that one message shares with the next.
#[derive(Clone)]
pub struct OriginKeys {
    wanted: Wanted,
    keys: &'static Keys,
    /// From the comma to the colon before the offset, for a file of this name.
    position_start: Cached<String>,
    gtid_member: Cached<Option<Gtid>>,
    /// From the comma to the opening quote.
    id_start: Snippet,
}

#[derive(Clone, Default)]
struct Cached<T> {
    /// `None` before the first message.
    source: Option<T>,
    text: Vec<u8>,
}

impl OriginKeys {
    pub fn new(wanted: Wanted, keys: &'static Keys) -> Self {
        let mut id_start = Vec::new();
        write_key(keys.id, &mut id_start);
        id_start.push(b'"');
        Self {
            wanted,
            keys,
            position_start: Cached::default(),
            gtid_member: Cached::default(),
            id_start: Snippet::new(id_start),
        }
    }

    #[inline]
    pub fn write(&mut self, origin: &Origin, out: &mut Vec<u8>) {
        if self.wanted.position {
            self.write_position(origin, out);
        }
        if self.wanted.gtid {
            self.write_gtid(&origin.transaction.gtid, out);
        }
        self.write_id(origin, out);
    }

    /// The id alone, if it is wanted.
    #[inline]
    pub fn write_id(&self, origin: &Origin, out: &mut Vec<u8>) {
        if self.wanted.id {
            self.id_start.write(out);
            origin.id().write(out);
            out.push(b'"');
        }
    }

    fn write_position(&mut self, origin: &Origin, out: &mut Vec<u8>) {
        let Cached { source, text } = &mut self.position_start;
        if source.as_deref() != Some(origin.file) {
            *source = Some(origin.file.to_owned());
            text.clear();
            write_key(self.keys.position, text);
            text.push(b'"');
            escape::json(origin.file.as_bytes(), text);
            text.push(b':');
        }
        out.extend_from_slice(text);
        write_number(origin.offset, out);
        out.push(b'"');
    }

    fn write_gtid(&mut self, gtid: &Option<Gtid>, out: &mut Vec<u8>) {
        let Cached { source, text } = &mut self.gtid_member;
        if source.as_ref() != Some(gtid) {
            *source = Some(gtid.clone());
            text.clear();
            write_key(self.keys.gtid, text);
            match gtid {
                Some(gtid) => escape::json_string(gtid.to_string(), text),
                None => text.extend_from_slice(b"null"),
            }
        }
        out.extend_from_slice(text);
    }
}
