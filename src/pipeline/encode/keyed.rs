//! The encoder's work for a format whose messages have keys and headers of their own.

use std::any::Any;

use super::address::subject_of;
use super::encoder::{Encoder, envelope};
use crate::binlog::Decoded;
use crate::change::{EmitResult, Origin, RowChange};
use crate::pipeline::format::RowPart;
use crate::pipeline::message::{Envelope, Header, Route, Spans};
use crate::schema::sql::TableName;

/// All of a message's headers must fit one frame of AMQP's, or the head of a request.
const MOST_HEADER_BYTES: usize = 16 << 10;

impl Encoder {
    #[inline]
    pub(super) fn keyed_row(&mut self, origin: &Origin, change: &RowChange, table: &dyn Any) -> EmitResult {
        let (Some(format), Some(routing)) = (self.format.as_keyed(), &self.keyed) else { return Ok(()) };
        let takes_tombstones = routing.takes_tombstones;
        for (&part, number) in format.parts(origin, change, table).iter().zip(origin.part..) {
            let side = part.of(change);
            let written = match part {
                RowPart::Tombstone => takes_tombstones.then(Spans::default),
                _ => self.write_message(|format, message| format.row(origin, &side, table, message))?,
            };
            let Some(spans) = written else { continue };
            let route = self.add_row_key(origin, &side, table)?;
            self.add_header(origin, change, part, table)?;
            self.address(subject_of(origin, &side))?;
            let envelope =
                Envelope { id: origin.id().with_part(number), ..envelope(origin, side.operation(), route, spans) };
            self.end_message(envelope, origin, &change.table.name, change.table.key_columns.as_ref())?;
        }
        Ok(())
    }

    #[inline]
    fn add_row_key(&mut self, origin: &Origin, change: &RowChange, table: &dyn Any) -> Decoded<Route> {
        let keys = self.open.batch.key_buffer();
        let route = self.routing.of_row(origin, change, &mut self.scratch, keys)?;
        let Some(routing) = self.keyed.as_ref().filter(|routing| routing.wants_keys) else { return Ok(route) };
        let start = keys.len();
        if let (Some(format), Some(row)) = (self.format.as_keyed(), change.after.or(change.before)) {
            format.write_row_key(origin, &row, table, &mut self.scratch, keys)?;
        }
        Ok(routing.route(route, &keys[start..], &change.table.name))
    }

    #[inline]
    fn add_header(&mut self, origin: &Origin, change: &RowChange, part: RowPart, table: &dyn Any) -> Decoded<()> {
        let Some(other) = part.other_image(change) else { return Ok(()) };
        let Some(format) = self.format.as_keyed() else { return Ok(()) };
        let mut header = Header { name: format.header_name(part).into(), value: Vec::new() };
        format.write_row_key(origin, &other, table, &mut self.scratch, &mut header.value)?;
        if header.value.len() <= MOST_HEADER_BYTES {
            self.open.batch.add_header(header);
        } else {
            log::warn!(
                "a changed key of {} is too long for the header {}, which is left out",
                change.table.name,
                header.name
            );
        }
        Ok(())
    }

    pub(super) fn add_ddl_key(&mut self, origin: &Origin, name: &TableName, route: Route) -> Route {
        let routing = self.keyed.as_ref().filter(|routing| routing.wants_keys);
        let (Some(format), Some(routing)) = (self.format.as_keyed(), routing) else { return route };
        let keys = self.open.batch.key_buffer();
        let start = keys.len();
        format.write_ddl_key(origin, name, keys);
        routing.route(route, &keys[start..], name)
    }
}
