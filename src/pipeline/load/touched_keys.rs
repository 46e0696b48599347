//! The keys for which the stream has sent a whole row or a delete, so that an older loaded row must not follow.

use std::collections::HashSet;
use std::sync::Arc;

use crate::binlog::Decoded;
use crate::binlog::value::Scratch;
use crate::change::{
    DdlChange, EmitResult, Emitter, Image, Origin, PrintedRows, RowChange, StatementChange, TablePlan, plain_text,
};
use crate::input::options::ReadOptions;
use crate::pipeline::decode::Decoder;
use crate::pipeline::scan::Chunk;
use crate::schema::sql::{TableName, same_name};

/// Beyond this, reading the range again costs less than the memory.
const MOST_BYTES: usize = 2 << 20;

pub struct TouchedKeys {
    /// `None` once they are not all known.
    keys: Option<HashSet<Vec<u8>>>,
    bytes: usize,
}

impl Default for TouchedKeys {
    fn default() -> Self {
        Self { keys: Some(HashSet::new()), bytes: 0 }
    }
}

impl TouchedKeys {
    pub fn is_unknown(&self) -> bool {
        self.keys.is_none()
    }

    fn add(&mut self, key: Vec<u8>) {
        let bytes = key.len() + size_of::<Vec<u8>>();
        if self.keys.as_mut().is_some_and(|keys| keys.insert(key)) {
            self.bytes += bytes;
        }
        if self.bytes > MOST_BYTES {
            self.keys = None;
        }
    }

    pub fn merge(&mut self, other: &Self) {
        match &other.keys {
            Some(keys) => keys.iter().cloned().for_each(|key| self.add(key)),
            None => self.keys = None,
        }
    }

    /// `key` has the positions of the key's columns.
    pub fn remove_from(&self, rows: PrintedRows, table: &TablePlan, key: &[usize]) -> Decoded<PrintedRows> {
        let Some(touched) = self.keys.as_ref().filter(|keys| !keys.is_empty()) else { return Ok(rows) };
        let mut kept = PrintedRows { columns: rows.columns.clone(), ..PrintedRows::default() };
        let mut scratch = Scratch::default();
        rows.each_row(table, |image, bytes| -> Decoded<()> {
            if !touched.contains(&key_bytes(&image, key, &mut scratch)?) {
                kept.bytes.extend_from_slice(bytes);
                kept.count += 1;
            }
            Ok(())
        })?;
        Ok(kept)
    }
}

/// Images hold the stored values, so equal bytes are enough: an update from `a` to `A` touches both.
fn key_bytes(image: &Image, key: &[usize], scratch: &mut Scratch) -> Decoded<Vec<u8>> {
    let mut bytes = Vec::new();
    for &column in key {
        let text = plain_text(image.true_value(column, scratch)?).unwrap_or_default();
        bytes.extend(text.len().to_le_bytes());
        bytes.extend(text.into_bytes());
    }
    Ok(bytes)
}

/// Finds the keys of one table that a chunk of the log publishes changes for.
pub struct KeyFinder {
    decoder: Decoder<KeyEmitter>,
    emitter: KeyEmitter,
}

impl KeyFinder {
    pub fn new(options: &ReadOptions, table: TableName, key: Vec<String>) -> Self {
        let emitter = KeyEmitter { table, key, found: TouchedKeys::default(), scratch: Scratch::default() };
        Self { decoder: Decoder::new(options), emitter }
    }

    pub fn find(&mut self, chunk: &Chunk) -> TouchedKeys {
        // The worker that gets the chunk reports what is wrong with it, in its turn.
        if self.decoder.run(chunk, &mut self.emitter).is_err() {
            self.emitter.found.keys = None;
        }
        std::mem::take(&mut self.emitter.found)
    }
}

struct KeyEmitter {
    table: TableName,
    key: Vec<String>,
    found: TouchedKeys,
    scratch: Scratch,
}

impl Emitter for KeyEmitter {
    /// The positions of as many of the key's columns as the table has; `None` for another table.
    type Prepared = Option<Vec<usize>>;

    fn prepare(&self, table: &Arc<TablePlan>) -> Self::Prepared {
        let position = |name: &String| table.layout.columns.iter().position(|column| same_name(&column.name, name));
        (*table.name == self.table).then(|| self.key.iter().filter_map(position).collect())
    }

    fn row(&mut self, _origin: &Origin, change: &RowChange, key: &Self::Prepared) -> EmitResult {
        let Some(key) = key else { return Ok(()) };
        let is_whole = |image: &Image| change.table.published.iter().chain(key).all(|&column| image.has(column));
        if key.len() < self.key.len() || !change.after.iter().all(is_whole) {
            self.found.keys = None;
        }
        for image in change.before.iter().chain(&change.after) {
            self.found.add(key_bytes(image, key, &mut self.scratch)?);
        }
        Ok(())
    }

    fn statement(&mut self, _origin: &Origin, change: &StatementChange) -> EmitResult {
        if **change.name == self.table {
            self.found.keys = None;
        }
        Ok(())
    }

    fn ddl(&mut self, _origin: &Origin, _change: &DdlChange) -> EmitResult {
        Ok(())
    }
}
