//! Removes logs whose last change is older than a given age. It takes only those that binferry wrote, and from the old
//! end of each history, so that it never makes a gap.

use std::collections::HashSet;
use std::io::Read;
use std::time::Duration;

use super::packer::{Packer, SIGNATURE, Take, walk};
use super::tail::Tail;
use crate::base::error::Result;
use crate::input::source::index::Index;
use crate::input::source::stored::StoredLog;
use crate::input::source::{Files, Repository, Source, SpoolSettings};
use crate::input::storage::Damage;

/// Returns the paths of the logs that are gone. The archive's newest log always stays.
pub fn remove_old(archive: &Repository, spool: SpoolSettings, age: Duration) -> Result<HashSet<String>> {
    let limit = chrono::Utc::now().timestamp() - age.as_secs() as i64;
    let mut files = Files::new(archive.clone(), None, None, spool.clone());
    files.list(None)?;
    let mut removed = HashSet::new();
    for (number, run) in (1..).zip(files.runs()) {
        for (index, stored) in run.logs.iter().enumerate() {
            let ended = match run.logs.get(index + 1) {
                Some(next) => archive.birth(next)?.map(|birth| birth.time),
                None if number == files.runs().len() => None,
                None => last_time_of(archive, stored, &spool)?,
            };
            // A server may begin its next log long after the last change, as after a stop.
            let indexed = Index::load(archive, stored)?.map(|index| index.last_time).filter(|_| ended.is_some());
            if indexed.or(ended).is_none_or(|time| i64::from(time) >= limit) || !is_own(archive, stored)? {
                break;
            }
            remove(archive, stored)?;
            log::info!("removed {}, which is past ARCHIVE_MAX_AGE", archive.storage.describe(&stored.path));
            removed.insert(stored.path.clone());
        }
    }
    Ok(removed)
}

fn last_time_of(archive: &Repository, stored: &StoredLog, spool: &SpoolSettings) -> Result<Option<u32>> {
    let mut files = Files::picked(archive.clone(), vec![stored.clone()], spool.clone());
    let walked = walk(&mut files, Tail::before(&stored.log), Take::Nothing, &mut Packer::new()?)?;
    Ok(Some(walked.last_time).filter(|_| !walked.is_encrypted && walked.damage.is_none()))
}

fn is_own(archive: &Repository, stored: &StoredLog) -> Result<bool> {
    if !stored.parts.is_empty() {
        return Ok(true);
    }
    let start = archive.size(stored)?.saturating_sub(SIGNATURE.len() as u64);
    let Some(mut content) = archive.storage.read(&stored.path, start)? else { return Ok(false) };
    let mut ending = Vec::new();
    content.read_to_end(&mut ending).err().map(Damage::behind).transpose()?;
    Ok(ending == SIGNATURE)
}

fn remove(archive: &Repository, stored: &StoredLog) -> Result<()> {
    archive.storage.remove(&stored.index_path())?;
    if stored.parts.is_empty() {
        return archive.storage.remove(&stored.path);
    }
    stored.parts.iter().rev().try_for_each(|part| archive.storage.remove(&stored.part_path(part)))
}
