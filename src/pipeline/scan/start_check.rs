//! Tells of a start whose logs are gone.

use crate::base::error::{Error, Result};
use crate::binlog::position::Bound;
use crate::input::reader::FileStart;
use crate::input::source::CHECK_START;

/// A time that is too early is an error only if `is_required`, since it is a common way of saying "all".
pub fn check_start(start: &Bound, oldest: &FileStart, is_required: bool) -> Result<()> {
    if !start.is_before_file(oldest.time, oldest.gtids_before.as_ref()) {
        return Ok(());
    }
    let before = oldest.gtids_before.clone().unwrap_or_default();
    let refusal = |problem: String| Err(Error::usage(problem).with_remedy(CHECK_START));
    let log = &oldest.log;
    if let Bound::Gtids(gtids) = start {
        if let Some(gone) = gtids.missing(&before).find(|gone| gtids.has_stream_of(gone)) {
            return refusal(format!("reading cannot start after {start}: the oldest file begins after {gone}"));
        }
        if let Some(gone) = gtids.first_missing(&before) {
            log::warn!("the start {start} does not name the stream of {gone}, whose changes before {log} are gone");
        }
    } else if log.number > 1 || !before.is_empty() {
        let began = Bound::Time(oldest.time.into());
        let problem =
            format!("the oldest log at hand, {log}, begins at {began}, so earlier changes from {start} on are gone");
        if is_required {
            return refusal(problem);
        }
        log::warn!("{problem}");
    }
    Ok(())
}
