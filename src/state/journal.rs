//! `schema-N.jsonl`: the schema as a list of steps. A DDL statement appends a line, so it never costs a whole copy.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::disk;
use super::stored_lineage::{ReadLists, StoredLineage, WrittenLists};
use crate::error::Result;
use crate::schema::{NameCase, Record, Schema};

/// How much of which journal a checkpoint vouches for. Whatever a crash has left beyond it is written over.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JournalPoint {
    /// 0 while there is no journal.
    generation: u64,
    length: u64,
    records: usize,
    crc32: u32,
}

impl JournalPoint {
    pub const PREFIX: &str = "schema-";

    pub fn file_name(&self) -> String {
        format!("{}{}.jsonl", Self::PREFIX, self.generation)
    }

    fn path(&self, folder: &Path) -> PathBuf {
        folder.join(self.file_name())
    }

    fn count(&mut self, line: &[u8]) {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.crc32);
        hasher.update(line);
        self.length += line.len() as u64;
        self.records += 1;
        self.crc32 = hasher.finalize();
    }

    fn write(&mut self, record: Record, written: &mut WrittenLists, out: &mut impl Write) -> io::Result<()> {
        let stored = record.map_lineage(|lineage| io::Result::Ok(written.store(&lineage)))?;
        let mut line = serde_json::to_vec(&stored)?;
        line.push(b'\n');
        self.count(&line);
        out.write_all(&line)
    }

    pub fn load(&self, folder: &Path, name_case: NameCase) -> Result<Schema> {
        let mut schema = Schema::new(name_case);
        if self.generation > 0 {
            let path = self.path(folder);
            self.replay(&path, &mut schema).map_err(|error| disk::unreadable(&path, &error))?;
        }
        Ok(schema)
    }

    fn replay(&self, path: &Path, schema: &mut Schema) -> io::Result<()> {
        let mut input = BufReader::new(File::open(path)?.take(self.length));
        let mut found = Self { generation: self.generation, ..Self::default() };
        let mut line = Vec::new();
        let mut lists = ReadLists::default();
        let invalid = |reason| io::Error::new(io::ErrorKind::InvalidData, reason);
        while input.read_until(b'\n', &mut line)? > 0 {
            found.count(&line);
            let stored: Record<StoredLineage> = serde_json::from_slice(&line)?;
            let restore = |lineage| lists.restore(lineage).ok_or_else(|| invalid("a line refers to one that it lacks"));
            schema.replay(&stored.map_lineage(restore)?);
            line.clear();
        }
        if found != *self {
            return Err(invalid("its length or checksum does not match the checkpoint"));
        }
        Ok(())
    }

    fn append(&mut self, folder: &Path, records: &[Record], written: &mut WrittenLists) -> io::Result<()> {
        let start = self.length;
        let mut lines = Vec::new();
        for record in records {
            self.write(record.clone(), written, &mut lines)?;
        }
        let file = disk::private().open(self.path(folder))?;
        file.write_all_at(&lines, start)?;
        file.set_len(self.length)?;
        file.sync_all()
    }

    /// Adds `records`, which lead to `schema`, and syncs them. A journal that is mostly history is replaced by a new
    /// one, and the old one stays valid until a checkpoint says otherwise.
    pub fn extended(
        mut self,
        folder: &Path,
        records: &[Record],
        schema: &Schema,
        written: &mut WrittenLists,
    ) -> Result<Self> {
        let outcome = if records.is_empty() {
            Ok(())
        } else if self.generation == 0 || self.records + records.len() > 2 * schema.record_count() + 256 {
            self = Self { generation: self.generation + 1, ..Self::default() };
            *written = WrittenLists::default();
            disk::replace(&self.path(folder), |out| {
                schema.records().try_for_each(|record| self.write(record, written, out))
            })
        } else {
            self.append(folder, records, written)
        };
        outcome.map(|()| self).map_err(|error| disk::unwritable(&self.path(folder), &error))
    }
}
