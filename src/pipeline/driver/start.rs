//! Where a client starts that has delivered nothing yet.

use std::path::Path;
use std::str::FromStr;

use crate::base::error::Result;
use crate::binlog::position::Bound;
use crate::input::options::ReadOptions;
use crate::input::source::Listing;
use crate::pipeline::load::DumpFile;
use crate::schema::{NameCase, Record, Schema, SchemaHistory};
use crate::state::loads::DumpLoad;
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

/// How a run begins.
pub struct Beginning {
    pub point: ResumePoint,
    /// It counts only while the point has no position.
    pub start: Option<Start>,
    /// The dump whose rows come first, if this is a first start with one.
    pub dump: Option<DumpFile>,
}

impl Beginning {
    /// `start` is the one that is set, over which a dump's own position wins.
    pub fn find(
        saved: Option<ResumePoint>,
        delivered: &Delivered,
        start: Option<&Start>,
        dump: Option<&Path>,
        options: &ReadOptions,
        name_case: NameCase,
    ) -> Result<Self> {
        let mut point = first_resume_point(saved, delivered, start.filter(|_| dump.is_none()), name_case);
        forget_filtered_tables(&mut point, options);
        let Some(path) = dump.filter(|_| point.position().is_none()) else {
            return Ok(Self { point, start: start.cloned(), dump: None });
        };
        let dump = DumpFile::survey(path, options, name_case)?;
        let given = if let Some(Start::At(bound)) = start { Some(bound) } else { None };
        point.progress.loads.dump = Some(DumpLoad { checksum: dump.checksum, ..DumpLoad::default() });
        Ok(Self { point, start: Some(Start::At(dump.start(given)?)), dump: Some(dump) })
    }
}

/// A table that the filters leave out misses changes from now on, so it needs a load if it comes back.
fn forget_filtered_tables(point: &mut ResumePoint, options: &ReadOptions) {
    let mut history = SchemaHistory::new(Schema::clone(&point.schema));
    for name in point.schema.complete_tables() {
        history.set_complete(name, options.policy.filter.for_table(name, point.schema.folds_case()).is_some());
    }
    point.records.extend(history.collect());
    point.schema = history.schema().clone();
}

/// The saved point, or an empty one. A start that is still being waited for gives way to a corrected setting.
fn first_resume_point(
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
