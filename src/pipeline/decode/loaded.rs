//! Hands a load's rows to an emitter.

use super::decoder::make_room;
use crate::base::error::{Error, Result};
use crate::binlog::value::Scratch;
use crate::change::{EmitError, EmitResult, Emitter, Origin, RowChange, SqlText};
use crate::pipeline::scan::chunk::{LoadedChunk, LoadedContent};

/// The filters on values apply. Those on operations do not, since a load was asked for.
pub fn emit_loaded<E: Emitter>(chunk: &LoadedChunk, emitter: &mut E) -> Result<()> {
    emit(chunk, emitter).map_err(|error| match error {
        EmitError::Damaged(reason) => {
            Error::lasting(format!("a row of {} cannot be loaded: {reason}", chunk.table.name))
        }
        EmitError::Other(error) => error,
    })?;
    emitter.end_slice();
    Ok(())
}

fn emit<E: Emitter>(chunk: &LoadedChunk, emitter: &mut E) -> EmitResult {
    let mut origin = Origin {
        transaction: &chunk.transaction,
        flavour: chunk.flavour,
        file: &chunk.file,
        offset: chunk.transaction.end.offset,
        bytes: 0,
        event: chunk.number,
        row: 0,
        statement: chunk.number,
        timestamp: chunk.transaction.timestamp,
        server_id: 0,
        thread_id: None,
        skips_foreign_keys: false,
        logs_cascades: false,
        sql: SqlText::default(),
        load: Some(&chunk.origin),
        part: 0,
        cascade: None,
    };
    let rows = match &chunk.content {
        LoadedContent::Marker(marker) => return emitter.load_marker(&origin, &chunk.table, *marker),
        LoadedContent::Rows(rows) => rows,
    };
    // Only a single row makes a chunk larger than the sizer has allowed for.
    if rows.count == 1 {
        make_room(emitter, chunk.bytes())?;
    }
    let prepared = emitter.prepare(&chunk.table);
    let mut scratch = Scratch::default();
    rows.each_row(&chunk.table, |image, _| {
        let change = RowChange { table: &chunk.table, before: None, after: Some(image) };
        if change.passes_value_rules(&mut scratch)? {
            emitter.row(&origin, &change, &prepared)?;
        }
        origin.row += 1;
        Ok(())
    })
}
