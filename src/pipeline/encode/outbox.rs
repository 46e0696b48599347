//! The encoder's work for an outbox: each insert is an event, whose body is its payload.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, json};

use super::address::subject_of;
use crate::base::error::{Error, Remedy};
use crate::binlog::value::{Scratch, Value};
use crate::change::addressing::{Addressing, Outbox, OutboxColumn, header_name};
use crate::change::mask::Mask;
use crate::change::{EmitError, EmitResult, Operation, Origin, RowChange, StatementChange, plain_bytes, plain_text};
use crate::pipeline::message::{Batch, Encoding, Header, Route};
use crate::pipeline::routing::kafka_hash;
use crate::schema::sql::TableName;

const ONLY_INSERT: Remedy =
    Remedy::new("Write a new event in its place. To pass over updates, set INCLUDE_OPERATIONS=insert");
const LOG_ROWS: Remedy = Remedy::new(
    "Set binlog_format=ROW on the server. To go on without those events, run once with STATEMENT_EVENTS=skip; \
     `binferry snapshot` sends the ones that are still in the table",
);
const NAME_COLUMNS: Remedy = Remedy::new("Give its name in OUTBOX_COLUMNS, and do not exclude it");

const REMOVE_MASK: Remedy =
    Remedy::new("Take it out of MASK_COLUMNS, and also any column whose values are copied into it");

const TEXT: &str = "text/plain; charset=utf-8";

fn stop(what: &str, table: &TableName, origin: &Origin, remedy: Remedy) -> EmitError {
    Error::lasting(format!("the outbox {table} has {what} in {} at offset {}", origin.file, origin.offset))
        .with_remedy(remedy)
        .into()
}

pub(super) fn outbox_statement(origin: &Origin, change: &StatementChange) -> EmitResult {
    match change.operation {
        Operation::Insert => Err(stop("an insert that is logged as SQL text", change.name, origin, LOG_ROWS)),
        Operation::Update => Err(stop("an update", change.name, origin, ONLY_INSERT)),
        _ => Ok(()),
    }
}

/// Whether the change is an event. One that could lose an event is an error.
pub(super) fn is_event(origin: &Origin, change: &RowChange, outbox: &Outbox) -> Result<bool, EmitError> {
    let table = change.table;
    if change.after.is_none() {
        return Ok(false);
    } else if change.before.is_some() {
        return Err(stop("an update", &table.name, origin, ONLY_INSERT));
    }
    let needed = OutboxColumn::ALL.iter().filter(|(_, column)| *column != OutboxColumn::Type);
    if let Some(name) =
        needed.map(|&(_, column)| outbox.column(column)).find(|name| table.addressed.position(name).is_none())
    {
        return Err(stop(&format!("no column {}", name.escape_debug()), &table.name, origin, NAME_COLUMNS));
    }
    let is_blanked =
        |name: &&str| table.addressed.position(name).is_some_and(|at| table.masks[at] == Some(Mask::Blank));
    if let Some(name) =
        [OutboxColumn::Id, OutboxColumn::Payload].map(|column| outbox.column(column)).into_iter().find(is_blanked)
    {
        return Err(stop(
            &format!("an event whose {} a mask blanks", name.escape_debug()),
            &table.name,
            origin,
            REMOVE_MASK,
        ));
    }
    Ok(true)
}

/// Writes the body, the headers and the key of the batch's next message.
pub(super) fn write_event(
    origin: &Origin,
    change: &RowChange,
    addressing: &Addressing,
    outbox: &Outbox,
    scratch: &mut Scratch,
    batch: &mut Batch,
) -> Result<Route, EmitError> {
    let subject = subject_of(origin, change);
    let mut text_of = |column| Ok::<_, EmitError>(subject.value(outbox.column(column), scratch)?.and_then(plain_text));
    let [id, kind, key] =
        [text_of(OutboxColumn::Id)?, text_of(OutboxColumn::Type)?, text_of(OutboxColumn::AggregateId)?];
    let mut topic = Vec::new();
    addressing.write_topic(subject, scratch, &mut topic)?;
    let facts = [
        (header_name::ID, id),
        (header_name::TYPE, kind),
        (header_name::TOPIC, Some(String::from_utf8_lossy(&topic).into_owned())),
        (header_name::KEY, key.clone()),
    ];
    let payload = subject.value(outbox.column(OutboxColumn::Payload), scratch)?;
    if outbox.is_wrapped {
        let mut event: Map<_, _> = facts.into_iter().map(|(name, value)| (name.to_owned(), json!(value))).collect();
        let headers = batch
            .headers(batch.len())
            .map(|header| (header.name.to_string(), json!(String::from_utf8_lossy(&header.value))));
        event.insert("headers".into(), headers.collect::<Map<_, _>>().into());
        match payload {
            Some(Value::Bytes(bytes)) => event.insert("payload_base64".into(), BASE64_STANDARD.encode(bytes).into()),
            _ => event.insert("payload".into(), json!(payload.and_then(plain_text))),
        };
        batch.body_buffer().extend_from_slice(serde_json::Value::from(event).to_string().as_bytes());
    } else {
        let (body, content_type) = match payload {
            Some(Value::Bytes(bytes)) => (bytes.into(), Encoding::BINARY.media_type),
            _ => {
                let text = payload.and_then(plain_bytes).unwrap_or_default();
                let is_json = serde_json::from_slice::<serde::de::IgnoredAny>(&text).is_ok();
                (text, if is_json { Encoding::JSON.media_type } else { TEXT })
            }
        };
        batch.body_buffer().extend_from_slice(&body);
        for (name, value) in facts.into_iter().chain([(header_name::CONTENT_TYPE, Some(content_type.into()))]) {
            if let Some(value) = value.filter(|_| batch.header(batch.len(), name).is_none()) {
                batch.add_header(Header { name: name.into(), value: value.into() });
            }
        }
    }
    let key = key.unwrap_or_default();
    batch.key_buffer().extend_from_slice(key.as_bytes());
    Ok(Route::to(kafka_hash(key.as_bytes())))
}
