//! Finds the resume point for an earlier place in the log, with the schema that the state had there.

use std::ops::Range;
use std::sync::Arc;

use crate::base::error::{Error, ErrorKind, Result};
use crate::binlog::position::{Bound, Coordinates, Position};
use crate::input::options::{PastSchemas, ReadOptions};
use crate::input::source::{Backlog, FileHeader, Listing, SourceSettings};
use crate::pipeline::driver::{Driver, Start};
use crate::pipeline::scan::{ChunkSizer, ScanItem};
use crate::schema::{Mark, Record, Schema, SchemaHistory};
use crate::state::{Progress, ResumePoint, SharedStore, StoredArchive};

pub struct Rewind {
    pub point: ResumePoint,
    /// How much of the log lies between it and the saved position.
    pub bytes: u64,
    /// Whether the state has been there, and so remembers a schema for it.
    pub has_past: bool,
}

fn with_own_past(options: &ReadOptions, store: &SharedStore) -> Result<ReadOptions> {
    let mut options = options.clone();
    let archive = StoredArchive::open(store)?;
    options.schema.past = archive.map(|archive| PastSchemas { archive: Arc::new(archive), restores_loads: true });
    Ok(options)
}

/// After a rewind, the scan needs the definitions that the state had from outside the log.
pub fn with_past_if_rewound(
    options: &ReadOptions,
    progress: &Progress,
    store: Option<&SharedStore>,
) -> Result<ReadOptions> {
    match store {
        Some(store) if progress.rewound_from.is_some() => with_own_past(options, store),
        _ => Ok(options.clone()),
    }
}

fn refusal(reason: impl std::fmt::Display) -> Error {
    Error::usage(format!("nothing was rewound: {reason}"))
}

/// Scans from the oldest binlog, as that also finds the XA transactions that were prepared at the place.
/// `inspect` sees how far it has come.
pub fn find(
    source: &SourceSettings,
    options: &ReadOptions,
    store: &SharedStore,
    saved: &ResumePoint,
    place: Start,
    mut inspect: impl FnMut(&ScanItem),
) -> Result<Rewind> {
    let present = saved.position().ok_or_else(|| refusal("no position is saved"))?;
    require_settled(&saved.progress)?;
    let not_earlier =
        || refusal(format!("no change before the saved position {} lies after that place", saved.progress.bookmark));
    match &place {
        Start::Latest => return Err(not_earlier()),
        Start::At(bound) if bound.is_ahead_of(&saved.progress.bookmark) => return Err(not_earlier()),
        _ => {}
    }

    let mut options = with_own_past(options, store)?;
    options.reader.requires_start = true;
    let is_earliest = matches!(place, Start::Earliest);
    let until = Bound::Offset(present.log.clone(), present.offset);
    let mut driver = Driver::new(source, &options, Some(place)).until(Some(until)).stopping_at_start();
    driver.list(Some(present))?;
    // A source has no log with this number, so it also gives those in its archive.
    let listing = driver.source().list(Some(&present.log.numbered(0)))?;
    require_same_log(&mut driver, &listing, present, &options)?;
    let has_other_history = driver.has_histories();
    let elsewhere = || {
        refusal(format!(
            "that place is not in the logs that the present server has written since {}, and a rewind stays within those. To \
             send earlier changes, run once with --replay and START_FROM",
            listing.logs[0]
        ))
    };
    if has_other_history && is_earliest {
        return Err(elsewhere());
    }
    let mut point = ResumePoint::empty(saved.schema.name_case());
    let scanned = driver.scan(&listing, point.clone(), &ChunkSizer::single_threaded(), &mut |item| {
        inspect(&item);
        if let Some(reached) = item.resume_point {
            point = reached;
        }
        Ok(())
    });
    scanned.map_err(|error| match error.kind() {
        ErrorKind::Usage if has_other_history => elsewhere(),
        ErrorKind::Usage => refusal(error.message()),
        _ => error,
    })?;
    // A saved offset can lie past events that mean nothing, so offsets would take the same place for an earlier one.
    let earlier = point.position().filter(|earlier| Mark::of(earlier).coordinates() < Mark::of(present).coordinates());
    let earlier = earlier.ok_or_else(not_earlier)?.clone();

    let backlog = Backlog::measure(driver.source(), &listing, Some(&earlier))?;
    let has_past = remembers(&options, Mark::of(&earlier))?;
    if !has_past && !options.policy.masks.is_empty() && saved.schema.lineages().next().is_some() {
        return Err(refusal(
            "the state has no schema from that far back, so masks could miss tables and columns that were renamed or \
             copied before; choose a later place",
        ));
    }
    Ok(Rewind {
        point: carry_over(saved, point, earlier.coordinates()..present.coordinates(), Mark::of(present)),
        bytes: backlog.bytes_past(Some(&earlier)).saturating_sub(backlog.bytes_past(Some(present))),
        has_past,
    })
}

/// Whether the state has a mark in that file, at the place or before it.
fn remembers(options: &ReadOptions, place: Mark) -> Result<bool> {
    let Some(PastSchemas { archive, .. }) = &options.schema.past else { return Ok(false) };
    let Some(volume) = archive.first_volume_of(place.file) else { return Ok(false) };
    let mut marks = archive.read_volume(volume)?.into_iter().flatten().filter_map(|step| step.mark);
    Ok(marks.any(|mark| mark.file == place.file && mark.coordinates() <= place.coordinates()))
}

fn require_settled(progress: &Progress) -> Result<()> {
    if progress.loads.active.is_some() || progress.loads.dump.is_some() {
        return Err(refusal("a load is under way; let binferry run until it has ended"));
    }
    if !progress.bookmark.read_elsewhere.is_empty() {
        return Err(refusal("a failover is under way; let binferry run until it has caught up"));
    }
    Ok(())
}

fn require_same_log(driver: &mut Driver, listing: &Listing, present: &Position, options: &ReadOptions) -> Result<()> {
    if !listing.logs.contains(&present.log) {
        return Err(refusal(format!("the file of the saved position {present} is purged, and so is all before it")));
    }
    let source = driver.source();
    let head = source.head(&present.log)?;
    let header = FileHeader::parse(&head, &source.describe(&present.log), &present.log, &options.reader.keys)?;
    if header.is_none_or(|header| header.identity != present.identity) {
        return Err(refusal(format!("the saved position {present} is of another log than the source has")));
    }
    Ok(())
}

/// Adds what the saved point has that the remaining binlogs cannot show. `reread` lies between the two points.
fn carry_over(saved: &ResumePoint, mut point: ResumePoint, reread: Range<Coordinates>, present: Mark) -> ResumePoint {
    point.progress.loads = saved.progress.loads.clone();
    point.progress.rewound_from = saved.progress.rewound_from.or(Some(present));
    for (xid, prepared) in &saved.prepared {
        let comes_again = prepared.ranges.last().is_some_and(|events| {
            reread.contains(&events.segment.log.at(events.segment.file_offset(events.range.start)))
        });
        if !comes_again && !point.prepared.contains_key(xid) {
            point.prepared.insert_mut(xid.clone(), prepared.clone());
        }
    }
    // A lineage can only add masks, so one from too late a time does no harm.
    let mut history = SchemaHistory::new(Schema::clone(&point.schema));
    for record in saved.schema.records() {
        if let Record::Lineage { name, lineage } = record {
            history.add_lineage(&name, lineage);
        }
    }
    ResumePoint { schema: history.schema().clone(), ..point }
}
