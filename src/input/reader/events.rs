//! The reader's loop over events.

use std::sync::Arc;

use super::log_reader::{Arrival, Encounter, LogReader};
use super::transaction::{Attention, ScannedTransaction, pass_data};
use crate::base::error::Result;
use crate::binlog::event::{Event, Role, kind};
use crate::binlog::format::{Flavour, FormatDescription};
use crate::binlog::gtid::GtidEvent;
use crate::binlog::position::{Anchor, GtidSet};
use crate::binlog::{Decoded, Malformed, table_map};
use crate::input::source::Segment;

/// What ends a run of ordinary events. The event borrows the open file, so anything that may change that is left to
/// the caller.
enum Met {
    EndOfTransaction,
    EndOfBytes,
    UnknownEvent {
        code: u8,
    },
    Format {
        description: FormatDescription,
        event: SkippedEvent,
    },
    Incident(SkippedEvent),
    GtidList {
        list: GtidSet,
        end: u64,
    },
    /// With its events, if they have been inflated ahead.
    CompressedTransaction(Option<Arc<Segment>>),
}

/// An event that belongs to no transaction.
#[derive(Clone, Copy)]
struct SkippedEvent {
    fingerprint: u32,
    end: u64,
}

impl LogReader<'_> {
    /// `scanned` must be the same from call to call: it holds the transaction that is being read, and its buffers.
    pub fn next(&mut self, scanned: &mut ScannedTransaction) -> Result<Encounter> {
        if self.take_sighting(scanned).is_some() {
            return Ok(Encounter::Transaction);
        }
        let mut arrival = if self.file.is_none() { Some(self.open_first()?) } else { None };
        loop {
            match arrival {
                Some(Arrival::AtEndOfLog) => return Ok(Encounter::End),
                // In a relay log, a transaction can go on in the next file.
                Some(Arrival::InFile) if !scanned.is_open => {
                    return Ok(Encounter::Boundary(std::mem::take(&mut self.boundary)));
                }
                _ => {}
            }
            arrival = match self.read_events(scanned) {
                Ok(Met::EndOfTransaction) => return Ok(Encounter::Transaction),
                Ok(Met::CompressedTransaction(inflated)) => {
                    self.read_compressed(scanned, inflated)?;
                    return Ok(Encounter::Transaction);
                }
                Ok(Met::EndOfBytes) => self.at_end_of_bytes(scanned)?,
                Ok(Met::Format { description, event }) => {
                    self.change_format(scanned, &description, event);
                    Some(Arrival::InFile)
                }
                Ok(Met::GtidList { list, end }) => {
                    self.take_gtid_list(&list, end)?;
                    Some(Arrival::InFile)
                }
                Ok(Met::Incident(event)) => {
                    self.pass_incident(scanned, event)?;
                    None
                }
                Ok(Met::UnknownEvent { code }) => return Err(self.unknown_event(scanned, code)),
                // A crash can leave a file longer than what was written to it.
                Err(_) if self.only_zeros_remain() => self.at_end_of_bytes(scanned)?,
                Err(reason) => return Err(self.damage(scanned, &reason)),
            };
        }
    }

    /// Takes the next transaction as the forerunner has found it.
    #[inline]
    fn take_sighting(&mut self, scanned: &mut ScannedTransaction) -> Option<()> {
        let file = self.file.as_ref().filter(|file| !scanned.is_open && !file.description.relay)?;
        let sighting = self.forerunner.take(&file.segment, self.offset, file.server());
        scanned.stretch = self.forerunner.stretch_number;
        let sighting = sighting?;
        self.pages.follow(&file.segment.mapping, self.offset);
        scanned.begin(file.segment.log.at(self.offset), GtidEvent::default());
        scanned.transaction = sighting.transaction;
        scanned.server_id = sighting.server_id;
        scanned.last_thread_id = sighting.last_thread_id;
        scanned.has_statements = sighting.has_statements;
        scanned.is_like_earlier = sighting.is_like_earlier;
        self.last_event = sighting.last_event;
        self.offset = sighting.range.end;
        self.close(scanned);
        Some(())
    }

    /// Only the events that decide something are verified here. The workers verify the rest.
    #[inline]
    fn read_events(&mut self, scanned: &mut ScannedTransaction) -> Decoded<Met> {
        let Some(file) = &self.file else { return Ok(Met::EndOfBytes) };
        let segment = &*file.segment;
        let is_relay = file.description.relay;
        let attention = if self.reported_maps.is_some() { Attention::Maps } else { Attention::None };
        while let Some(header) = pass_data(segment, &mut self.offset, &mut self.pages, scanned, attention)? {
            let role = header.role();
            let end = self.offset + u64::from(header.length);
            let Some(event) = segment.event(self.offset, &mut self.decrypted)? else { break };
            if !matches!(role, Role::TableMap | Role::Query | Role::Xid | Role::Payload) {
                event.verify()?;
            }
            let skipped = || SkippedEvent { fingerprint: event.fingerprint(), end };
            match role {
                Role::Housekeeping => {
                    if !is_relay && let Some(list) = GtidSet::listed_in(&event)? {
                        return Ok(Met::GtidList { list, end });
                    }
                    self.has_closing_event |= matches!(event.header.kind, kind::ROTATE | kind::STOP);
                    self.offset = end;
                    continue;
                }
                Role::Format => {
                    return Ok(Met::Format { description: FormatDescription::parse(event.raw)?, event: skipped() });
                }
                Role::Incident => return Ok(Met::Incident(skipped())),
                Role::Unknown => return Ok(Met::UnknownEvent { code: event.header.kind }),
                // A replica that lost its connection fetches the transaction again from its start.
                Role::Gtid if scanned.is_open && !is_relay => {
                    return Err(Malformed::new("a transaction begins before the one before it has ended"));
                }
                Role::Gtid => scanned.begin(segment.log.at(self.offset), GtidEvent::parse(&event)?),
                _ if scanned.is_open => {}
                _ => {
                    let opening = implied_opening(&event, segment, is_relay, &self.bookmark.gtids)?;
                    scanned.begin(segment.log.at(self.offset), opening);
                }
            }
            if role == Role::Payload {
                let inflated = self.inflater.take(&file.segment, self.offset);
                if inflated.is_none() {
                    segment.verify(&event)?;
                }
                return Ok(Met::CompressedTransaction(inflated));
            }
            if let (Role::TableMap, Some(reported)) = (role, &mut self.reported_maps) {
                let (id, description) = table_map::split_id(event.body)?;
                if reported.insert(id) {
                    event.verify()?;
                    scanned.new_maps.push(description.to_vec());
                }
            }
            if scanned.feed(&event, role, file.server(), &mut self.inflated)? {
                self.last_event = Anchor { offset: self.offset, fingerprint: event.fingerprint() };
                self.offset = end;
                scanned.transaction.timestamp = event.header.timestamp;
                scanned.server_id = event.header.server_id;
                self.close(scanned);
                return Ok(Met::EndOfTransaction);
            }
            self.offset = end;
        }
        Ok(Met::EndOfBytes)
    }

    /// In a relay log, the source's format description follows the replica's own.
    fn change_format(
        &mut self,
        scanned: &mut ScannedTransaction,
        description: &FormatDescription,
        event: SkippedEvent,
    ) {
        self.end_range(scanned, event.end);
        if let Some(file) = &mut self.file {
            Arc::make_mut(&mut file.segment).format = description.format;
        }
        self.skip(scanned, event);
        self.boundary.server_restarted |= description.at_startup;
    }

    fn pass_incident(&mut self, scanned: &ScannedTransaction, event: SkippedEvent) -> Result<()> {
        let segment = self.segment();
        let offset = self.offset;
        let problem =
            format!("{} has an Incident event at offset {offset}: the server failed to log some changes", segment.name);
        self.options.check_gap(&format!("incident@{}:{offset}", segment.log), &problem)?;
        self.skip(scanned, event);
        Ok(())
    }

    fn skip(&mut self, scanned: &ScannedTransaction, event: SkippedEvent) {
        let anchor = Anchor { offset: self.offset, fingerprint: event.fingerprint };
        self.offset = event.end;
        if !scanned.is_open {
            self.move_position(anchor);
        }
    }
}

/// How a transaction opens whose first event is no GTID event.
#[cold]
fn implied_opening(event: &Event, segment: &Segment, is_relay: bool, gtids_read: &GtidSet) -> Decoded<GtidEvent> {
    // MariaDB opens every transaction with a GTID, so before the first one a relay log can only hold the end of one.
    let may_be_a_tail = is_relay && gtids_read.is_empty() && segment.format.flavour == Flavour::MariaDb;
    if matches!(event.header.role(), Role::Query | Role::QueryContext) && !may_be_a_tail {
        return Ok(GtidEvent { standalone: true, ..GtidEvent::default() });
    }
    if !is_relay {
        return Err(Malformed::new("the event is outside any transaction"));
    }
    log::warn!("{} starts inside a transaction, which is left out", segment.name);
    Ok(GtidEvent { without_effect: true, ..GtidEvent::default() })
}
