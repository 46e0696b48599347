//! Decides what the end of a file's bytes means, and whether the next file may follow it. Nothing here does I/O.

use crate::binlog::gtid::Gtid;
use crate::binlog::position::{BinlogName, Bookmark, GtidCoverage, GtidSet};

/// Where the bytes stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tail {
    /// After the Rotate or Stop event with which a server ends a file.
    AfterClosingEvent,
    BetweenTransactions,
    InsideTransaction,
    InsideEvent,
}

#[derive(Debug, Clone, Copy)]
pub struct FileEnd {
    pub tail: Tail,
    pub is_newest: bool,
    /// No more bytes are expected, and the server's flag says that it closed the file.
    pub is_closed: bool,
    pub is_relay: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// This is the end of the log for now.
    EndOfLog,
    /// The file is whole.
    Closed,
    /// The file lacks its closing event. Either the server crashed, or the copy is cut short.
    Unclosed,
    /// The same, and its last transaction was never committed.
    Unfinished,
    /// A relay log's open transaction goes on in the next file.
    Continued,
    Damaged(&'static str),
}

impl FileEnd {
    pub fn ending(self) -> Ending {
        match self.tail {
            Tail::InsideEvent if self.is_closed => {
                Ending::Damaged("the file ends inside an event, though the server had closed it")
            }
            Tail::InsideTransaction if self.is_closed && !self.is_relay => {
                Ending::Damaged("the file ends inside a transaction, though the server had closed it")
            }
            _ if self.is_newest => Ending::EndOfLog,
            Tail::InsideTransaction if self.is_relay => Ending::Continued,
            Tail::InsideEvent | Tail::InsideTransaction => Ending::Unfinished,
            Tail::BetweenTransactions => Ending::Unclosed,
            Tail::AfterClosingEvent => Ending::Closed,
        }
    }
}

/// What came before a file that is about to be opened.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Predecessor {
    /// Nothing that it must follow on from.
    None,
    Closed,
    Unclosed(BinlogName),
    /// A file with no event.
    Empty(BinlogName),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum FirstTransaction {
    #[default]
    NotWritten,
    Anonymous,
    With(Gtid),
}

/// What the first events of a file say about the log before it.
#[derive(Debug, Clone, Default)]
pub struct Preamble {
    /// The server began the file as it started.
    pub at_startup: bool,
    pub is_relay: bool,
    pub gtids_before: Option<GtidSet>,
    pub first_transaction: FirstTransaction,
}

impl Preamble {
    /// Whether GTIDs show that the file starts exactly where reading stands.
    pub fn is_level_with(&self, bookmark: &Bookmark) -> bool {
        // A MySQL without GTIDs lists the same set in every file, so there an equal set proves nothing.
        let counts_all = bookmark.gtid_coverage == GtidCoverage::Complete
            && self.first_transaction != FirstTransaction::Anonymous
            && !bookmark.gtids.is_empty();
        counts_all && self.gtids_before.as_ref().is_some_and(|before| before.is_level_with(&bookmark.gtids))
    }

    /// Why changes may be missing between the bookmark and this file; it completes a sentence that starts with its name.
    pub fn gap_after(&self, predecessor: &Predecessor, bookmark: &Bookmark) -> Option<String> {
        if *predecessor == Predecessor::None || self.is_relay || self.is_level_with(bookmark) {
            return None;
        }
        if let Some(gap) = self.gtids_before.as_ref().and_then(|before| unread_gtids(before, bookmark)) {
            return Some(gap);
        }
        match predecessor {
            Predecessor::Unclosed(log) if !self.at_startup => Some(format!(
                "follows {log}, which lacks the Rotate or Stop event that ends a file, though the server did not \
                 restart: it is cut short or out of date"
            )),
            Predecessor::Empty(log) => {
                Some(format!("follows {log}, which is empty, and no GTIDs show that it always was"))
            }
            _ => None,
        }
    }
}

/// Describes the GTIDs that a file lists before it and that were never read, if there are any.
pub fn unread_gtids(before: &GtidSet, bookmark: &Bookmark) -> Option<String> {
    let missing = bookmark.first_unread(before)?;
    let read = if bookmark.gtids.is_empty() { "none".to_owned() } else { bookmark.gtids.to_string() };
    Some(format!(
        "follows GTID {missing}, which is not in the files before it (GTIDs read so far: {read}): one of them is \
         missing, cut short or out of date"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_closed_file_that_is_cut_is_damaged() {
        use Tail::*;
        const DAMAGED: Ending = Ending::Damaged("");
        for (tail, facts, expected) in [
            (InsideEvent, "newest", Ending::EndOfLog),
            (InsideTransaction, "newest", Ending::EndOfLog),
            (BetweenTransactions, "newest closed", Ending::EndOfLog),
            (InsideEvent, "newest closed", DAMAGED),
            (InsideEvent, "closed relay", DAMAGED),
            (InsideTransaction, "closed", DAMAGED),
            (InsideTransaction, "closed relay", Ending::Continued),
            (InsideEvent, "relay", Ending::Unfinished),
            (InsideTransaction, "", Ending::Unfinished),
            (BetweenTransactions, "closed", Ending::Unclosed),
            (AfterClosingEvent, "", Ending::Closed),
        ] {
            let end = FileEnd {
                tail,
                is_newest: facts.contains("newest"),
                is_closed: facts.contains("closed"),
                is_relay: facts.contains("relay"),
            };
            let found = if matches!(end.ending(), Ending::Damaged(_)) { DAMAGED } else { end.ending() };
            assert_eq!(found, expected, "{tail:?} {facts}");
        }
    }

    #[test]
    fn a_file_follows_only_what_is_proved_whole() {
        use GtidCoverage::*;
        let log = BinlogName::parse("bin.000001").unwrap();
        let unclosed = Predecessor::Unclosed(log.clone());
        let empty = Predecessor::Empty(log);
        for (predecessor, coverage, before, at_startup, gap) in [
            (&Predecessor::Closed, Complete, "0-1-5", false, None),
            (&Predecessor::Closed, Complete, "0-1-6", false, Some("follows GTID 0-1-6")),
            (&Predecessor::Closed, Unknown, "0-1-6", false, None),
            (&Predecessor::None, Complete, "0-1-6", false, None),
            (&unclosed, Complete, "0-1-5", false, None),
            (&unclosed, Complete, "0-1-6", true, Some("follows GTID 0-1-6")),
            (&unclosed, Anonymous, "0-1-5", true, None),
            (&unclosed, Anonymous, "0-1-5", false, Some("Rotate or Stop")),
            (&empty, Complete, "0-1-5", true, None),
            (&empty, Anonymous, "0-1-5", true, Some("is empty")),
        ] {
            let bookmark = Bookmark { gtids: "0-1-5".parse().unwrap(), gtid_coverage: coverage, ..Bookmark::default() };
            let preamble = Preamble { at_startup, gtids_before: before.parse().ok(), ..Preamble::default() };
            let found = preamble.gap_after(predecessor, &bookmark);
            assert_eq!(found.is_some(), gap.is_some(), "{predecessor:?} {coverage:?} {before}: {found:?}");
            assert!(found.unwrap_or_default().contains(gap.unwrap_or_default()));
        }
    }
}
