//! `schema-N.jsonl`: the schema as a list of steps. A DDL statement appends a line, so it never costs a whole copy.
//! Marks among the lines say where in the log the schema up to there held.

use std::io::{self, BufRead, BufReader, Write};

use serde::{Deserialize, Serialize};

use super::contract::{Lease, StateStore};
use super::stored_lineage::{ReadLists, StoredLineage, WrittenLists};
use crate::base::error::Result;
use crate::schema::{FileId, Mark, NameCase, Record, Schema, SchemaStep};

/// How much of which journal a checkpoint vouches for. Whatever a crash has left beyond it is written over.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JournalPoint {
    /// 0 while there is no journal.
    pub generation: u64,
    length: u64,
    /// Counts the marks too.
    records: usize,
    crc32: u32,
    /// The binlog of its last mark.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    marked: Option<FileId>,
}

#[derive(Serialize, Deserialize)]
struct MarkLine {
    at: Mark,
}

enum Line {
    Record(Record),
    Mark(Mark),
}

impl JournalPoint {
    pub const PREFIX: &str = "schema-";

    pub fn file_name(&self) -> String {
        format!("{}{}.jsonl", Self::PREFIX, self.generation)
    }

    fn count(&mut self, line: &[u8]) {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.crc32);
        hasher.update(line);
        self.length += line.len() as u64;
        self.records += 1;
        self.crc32 = hasher.finalize();
    }

    fn write_line(&mut self, content: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
        let mut line = serde_json::to_vec(content)?;
        line.push(b'\n');
        self.count(&line);
        out.write_all(&line)
    }

    fn write_step(
        &mut self,
        records: impl Iterator<Item = Record>,
        mark: Option<Mark>,
        written: &mut WrittenLists,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let records_before = self.records;
        for record in records {
            self.write_line(&record.map_lineage(|lineage| io::Result::Ok(written.store(&lineage)))?, out)?;
        }
        // Each binlog gets a mark even if nothing has changed, as reading can start with any of them.
        if let Some(at) = mark.filter(|mark| self.records > records_before || self.marked != Some(mark.file)) {
            self.write_line(&MarkLine { at }, out)?;
            self.marked = Some(at.file);
        }
        Ok(())
    }

    pub fn load(&self, store: &dyn StateStore, name_case: NameCase) -> Result<Schema> {
        let mut schema = Schema::new(name_case);
        if self.generation > 0 {
            let name = self.file_name();
            let replay = |line| {
                if let Line::Record(record) = line {
                    schema.replay(&record);
                }
            };
            let read = store.read(&name).and_then(|file| self.read(BufReader::new(file), replay));
            read.map_err(|error| store.unreadable(&name, &error))?;
        }
        Ok(schema)
    }

    /// Each step has a mark. The records after the last one are left out.
    pub fn read_steps(&self, input: impl BufRead) -> io::Result<Vec<SchemaStep>> {
        let mut steps = Vec::new();
        let mut records = Vec::new();
        self.read(input, |line| match line {
            Line::Record(record) => records.push(record),
            Line::Mark(mark) => steps.push(SchemaStep { records: std::mem::take(&mut records), mark: Some(mark) }),
        })?;
        Ok(steps)
    }

    fn read(&self, input: impl BufRead, mut visit: impl FnMut(Line)) -> io::Result<()> {
        let mut input = input.take(self.length);
        let mut found = Self { generation: self.generation, ..Self::default() };
        let mut line = Vec::new();
        let mut lists = ReadLists::default();
        let invalid = |reason| io::Error::new(io::ErrorKind::InvalidData, reason);
        while input.read_until(b'\n', &mut line)? > 0 {
            found.count(&line);
            if line.starts_with(b"{\"at\":") {
                let MarkLine { at } = serde_json::from_slice(&line)?;
                found.marked = Some(at.file);
                visit(Line::Mark(at));
            } else {
                let stored: Record<StoredLineage> = serde_json::from_slice(&line)?;
                let restore =
                    |lineage| lists.restore(lineage).ok_or_else(|| invalid("a line refers to one that it lacks"));
                visit(Line::Record(stored.map_lineage(restore)?));
            }
            line.clear();
        }
        if found != *self {
            return Err(invalid("its length or checksum does not match the checkpoint"));
        }
        Ok(())
    }

    /// Adds the steps, and syncs them.
    pub fn extended(self, lease: &Lease, steps: &[SchemaStep], written: &mut WrittenLists) -> Result<Self> {
        let mut extended = Self { generation: self.generation.max(1), ..self };
        let name = extended.file_name();
        let mut append = || {
            let mut lines = Vec::new();
            for step in steps {
                extended.write_step(step.records.iter().cloned(), step.mark, written, &mut lines)?;
            }
            if lines.is_empty() {
                return Ok(self);
            }
            lease.writer.write_from(&name, self.length, &mut |out| out.write_all(&lines))?;
            lease.writer.sync()?;
            Ok(extended)
        };
        append().map_err(|error| lease.store.unwritable(&name, &error))
    }

    /// Then a start would spend most of its time on steps that no longer hold.
    pub fn is_mostly_past(&self, schema: &Schema) -> bool {
        self.records > 2 * schema.record_count() + 256
    }

    /// Writes the next journal, with only this schema. The old one stays valid until a checkpoint says otherwise.
    pub fn begin_next(
        &self,
        lease: &Lease,
        schema: &Schema,
        mark: Option<Mark>,
        written: &mut WrittenLists,
    ) -> Result<Self> {
        let mut next = Self { generation: self.generation + 1, ..Self::default() };
        let name = next.file_name();
        *written = WrittenLists::default();
        lease
            .writer
            .replace(&name, &mut |out| next.write_step(schema.records(), mark, written, out))
            .map_err(|error| lease.store.unwritable(&name, &error))?;
        Ok(next)
    }
}
