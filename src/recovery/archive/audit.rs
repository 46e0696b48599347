//! Reads an archive through, to check it or to make its indexes again.

use std::sync::Arc;

use super::archiver::store_index;
use super::indexer::index_of;
use crate::base::error::{Error, Result};
use crate::binlog::position::local_time;
use crate::change::Policy;
use crate::change::filter::Filter;
use crate::input::options::ReadOptions;
use crate::input::reader::ReaderOptions;
use crate::input::source::index::Index;
use crate::input::source::stored::StoredLog;
use crate::input::source::{FileHeader, Files, Repository, Source, SourceSettings};
use crate::pipeline::driver::LogRange;
use crate::pipeline::scan::ChunkSizer;

/// Gives each log with the index that it should have, and whether that may be stored.
fn each_log(
    archive: &Repository,
    settings: &SourceSettings,
    options: &ReaderOptions,
    mut visit: impl FnMut(&StoredLog, Index, bool) -> Result<()>,
) -> Result<()> {
    for history in settings.each_history()? {
        let mut files =
            Files::new(archive.clone(), None, history.history.map(|history| history.id), settings.spool.clone());
        settings.require_logs(&files.list(None)?)?;
        for stored in files.logs().to_vec() {
            let header =
                FileHeader::parse(&files.head(&stored.log)?, &files.describe(&stored.log), &stored.log, &options.keys)?;
            // Whether a log with no event may be passed over is for the reader of the whole series to say.
            if let Some(header) = header {
                let is_storable = header.cipher.is_none() && stored.parts.is_empty();
                visit(&stored, index_of(&mut files, &stored.log, options)?, is_storable)?;
            }
        }
    }
    Ok(())
}

/// An accepted gap takes the outline from an index that is made now, and not from one that was stored.
fn fits(found: &Index, right: &Index) -> bool {
    let outline = found.outline.clone().filter(|_| right.outline.is_some());
    Index { outline, ..found.clone() } == *right
}

/// Fails on damage, on a gap and on a wrong index. Returns what the archive covers.
pub fn check(archive: &Repository, settings: &SourceSettings, reader: &ReaderOptions) -> Result<String> {
    let (mut logs, mut unindexed, mut first_time, mut last_time) = (0, 0, u32::MAX, 0);
    each_log(archive, settings, reader, |stored, right, is_storable| {
        logs += 1;
        (first_time, last_time) = (first_time.min(right.first_time), last_time.max(right.last_time));
        match Index::load(archive, stored)?.filter(|_| is_storable) {
            Some(found) if !fits(&found, &right) => {
                let shown = archive.storage.describe(&stored.index_path());
                return Err(Error::lasting(format!("{shown} does not fit its log; run `binferry archive --reindex`")));
            }
            Some(_) => {}
            None => unindexed += u32::from(is_storable),
        }
        Ok(())
    })?;
    // The indexes have been proved, so they may stand for their logs in the search for gaps.
    let policy = Arc::new(Policy { filter: Filter::of_tables(&[]), ..Policy::default() });
    let options = ReadOptions { reader: reader.clone(), policy, leaps_over_filtered: true, ..ReadOptions::default() };
    let whole = LogRange { sources: vec![settings.clone()], from: None, to: None, is_exact: false };
    whole.scan(&options, &ChunkSizer::single_threaded(), &mut |_| Ok(()))?;
    if unindexed > 0 {
        log::warn!("{unindexed} logs have no index, so questions take longer; `binferry archive --reindex` makes them");
    }
    Ok(format!("the archive is whole: {logs} logs, from {} to {}", local_time(first_time), local_time(last_time)))
}

/// Returns how many indexes it has made.
pub fn reindex(archive: &Repository, settings: &SourceSettings, reader: &ReaderOptions) -> Result<u64> {
    let mut count = 0;
    each_log(archive, settings, reader, |stored, right, is_storable| {
        if is_storable && Index::load(archive, stored)?.as_ref() != Some(&right) {
            archive.storage.remove(&stored.index_path())?;
            store_index(archive, stored, &right)?;
            count += 1;
        }
        Ok(())
    })?;
    Ok(count)
}
