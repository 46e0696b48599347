//! Finds the series in which a server went on after the base name of its logs changed, as with a new host name.

use crate::base::error::Result;
use crate::binlog::format::{FormatDescription, has_magic};
use crate::binlog::position::BinlogName;
use crate::input::source::{FileHeader, Listing, Source, innodb_refusal, is_innodb_log};

/// A file of that series. Call this only once the listed series has been read to its end.
pub fn find_successor(source: &mut dyn Source, listing: &Listing) -> Result<Option<BinlogName>> {
    if let Some(log) = listing.others.iter().find(|log| is_innodb_log(&log.name)) {
        return Err(innodb_refusal(&source.describe(log)));
    }
    let Some(newest) = listing.logs.last() else { return Ok(None) };
    for other in &listing.others {
        let head = source.head(other)?;
        if !has_magic(&head) {
            continue;
        }
        let Some(theirs) = FileHeader::description(&head).filter(|description| !description.relay) else { continue };
        let ours = FileHeader::description(&source.head(newest)?);
        if ours.is_some_and(|ours| !ours.relay && is_later(&theirs, &ours)) {
            return Ok(Some(other.clone()));
        }
    }
    Ok(None)
}

fn is_later(theirs: &FormatDescription, ours: &FormatDescription) -> bool {
    theirs.timestamp > ours.timestamp || theirs.timestamp == ours.timestamp && theirs.in_use && !ours.in_use
}
