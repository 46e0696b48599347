//! Where a client starts that has delivered nothing yet.

use std::sync::Arc;

use crate::position::Bound;
use crate::scan::ReadOptions;
use crate::schema::{NameCase, Record, Schema};
use crate::source::Listing;
use crate::state::{Delivered, Progress, ResumePoint};

#[derive(Debug, Clone)]
pub enum Start {
    Earliest,
    Latest,
    At(Bound),
}

impl Start {
    /// Puts the start into a progress that has no position, and returns the index of the first file to read.
    pub fn apply(start: Option<&Self>, progress: &mut Progress, listing: &Listing, reading: &ReadOptions) -> usize {
        let (None, Some(newest)) = (&progress.bookmark.position, listing.logs.last()) else { return 0 };
        progress.start = match start {
            None | Some(Self::Earliest) => None,
            Some(Self::At(bound)) => Some(bound.clone()),
            Some(Self::Latest) => Some(Bound::Offset(newest.clone(), listing.newest_size)),
        };
        // Older files are read for their DDL alone, which a live server makes needless.
        let skips_older = matches!(start, Some(Self::Latest)) && reading.schema.server.is_some();
        if skips_older { listing.logs.len() - 1 } else { 0 }
    }

    fn differs_from(&self, awaited: &Bound) -> bool {
        match self {
            Self::Earliest => true,
            // An offset may be what `latest` meant at the first start, and changes since then are owed.
            Self::Latest => !matches!(awaited, Bound::Offset(..)),
            Self::At(bound) => bound != awaited,
        }
    }
}

/// The saved point, or an empty one. A start that is still being waited for gives way to a corrected setting.
pub fn resume_point(
    saved: Option<ResumePoint>,
    delivered: &Delivered,
    start: Option<&Start>,
    name_case: NameCase,
) -> ResumePoint {
    let fresh = ResumePoint { schema: Arc::new(Schema::new(name_case)), ..ResumePoint::default() };
    let Some(saved) = saved else { return fresh };
    match (saved.progress.awaited_start(), start) {
        (Some(awaited), Some(start)) if delivered.count == 0 && start.differs_from(awaited) => {
            log::info!("the start {awaited} was never reached, so the one that is set now takes its place");
            ResumePoint { records: vec![Record::Forget], ..fresh }
        }
        _ => saved,
    }
}
