//! Where a client starts that has delivered nothing yet.

use std::str::FromStr;

use crate::position::Bound;
use crate::schema::{NameCase, Record};
use crate::source::Listing;
use crate::state::{Delivered, ResumePoint};

#[derive(Debug, Clone)]
pub enum Start {
    Earliest,
    Latest,
    At(Bound),
}

impl FromStr for Start {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            _ => text.parse().map(Self::At).map_err(|problem| format!("{problem}, or earliest or latest")),
        }
    }
}

impl Start {
    /// `None` if nothing is passed over.
    pub(super) fn bound_in(&self, listing: &Listing) -> Option<Bound> {
        match self {
            Self::Earliest => None,
            Self::Latest => listing.logs.last().map(|newest| Bound::Offset(newest.clone(), listing.newest_size)),
            Self::At(bound) => Some(bound.clone()),
        }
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
pub fn first_resume_point(
    saved: Option<ResumePoint>,
    delivered: &Delivered,
    start: Option<&Start>,
    name_case: NameCase,
) -> ResumePoint {
    let Some(saved) = saved else { return ResumePoint::empty(name_case) };
    match (saved.progress.awaited_start(), start) {
        (Some(awaited), Some(start)) if delivered.count == 0 && start.differs_from(awaited) => {
            log::info!("the start {awaited} was never reached, so the one that is set now takes its place");
            ResumePoint { records: vec![Record::Forget], ..ResumePoint::empty(name_case) }
        }
        _ => saved,
    }
}
