//! Finds the range's changes whose rows and columns a later change has touched too.
//!
//! Both sides can be larger than memory. So they are spread over temporary files by a hash of the row, and each file
//! is joined by itself.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};

use bytes::Buf;
use rustc_hash::FxHashMap;
use twox_hash::XxHash3_64;

use super::stack::{no_room, temporary_file};
use super::tables::UndoneTable;
use crate::base::error::Result;
use crate::change::{Image, RowChange};
use crate::recovery::sql_text::writable;

const PARTITIONS: u64 = 64;
const MOST_RESERVED_ROWS: u64 = 100_000;
const MOST_EXAMPLES: usize = 100;

/// Some columns of a row, as bits.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Columns(u64);

impl Columns {
    pub const ALL: Self = Self(u64::MAX);
    /// Every later update has this bit. It meets only a change that needs the whole row as it was.
    pub const ANY: Self = Self(1 << 63);

    /// `index` is one of [`UndoneTable::updated_columns`]. From the 63rd on they share a bit.
    pub fn with(self, index: usize) -> Self {
        Self(self.0 | 1 << index.min(62))
    }

    fn meet(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

/// A row before and after a change, each known by a hash of its key, or of all its values if it has none.
pub struct RowIds {
    pub before: Option<u64>,
    pub after: Option<u64>,
}

impl RowIds {
    pub fn of(change: &RowChange, table: &UndoneTable) -> Self {
        // A partial image lacks a key that has not changed.
        let after = change.after.map(|after| row_id(&after, table, |column| change.latest(column)?.raw(column)));
        Self { before: change.before.map(|before| row_id(&before, table, |column| before.raw(column))), after }
    }
}

fn row_id<'a>(image: &Image, table: &UndoneTable, cell: impl Fn(usize) -> Option<&'a [u8]>) -> u64 {
    let add = |hash: u64, column| {
        cell(column).map_or(hash.rotate_left(1) ^ 1, |raw| XxHash3_64::oneshot_with_seed(hash, raw))
    };
    match &image.table.layout.primary_key[..] {
        [] => writable(image).fold(table.number as u64, add),
        key => key.iter().copied().fold(table.number as u64, add),
    }
}

#[derive(Clone, Copy)]
struct Touch {
    row: u64,
    columns: Columns,
    /// The number of a change in the range, or where the description of a later transaction is.
    source: u64,
}

struct Partition {
    /// The range's touches, and then the later ones.
    file: BufWriter<File>,
    in_range: u64,
    later: u64,
}

/// What the touches of one row come to.
#[derive(Default)]
struct Overlap {
    in_range: Columns,
    touches_in_range: u64,
    /// The first later transaction that touched one of those columns.
    first_later: Option<u64>,
}

pub struct Touches {
    partitions: BTreeMap<u64, Partition>,
    /// A line for each later transaction.
    descriptions: BufWriter<File>,
    description_start: u64,
    description_end: u64,
}

/// Some of the range's changes, by their numbers.
#[derive(Default)]
pub struct ChangeSet {
    bits: Vec<u64>,
    pub count: u64,
}

#[derive(Default)]
pub struct Conflicts {
    /// If one change of a row is in conflict, all are, so that no row is undone halfway.
    pub changes: ChangeSet,
    /// For the first few of them, a later transaction that touched the row.
    pub examples: BTreeMap<u64, String>,
    /// The changes whose row has another in the range.
    pub chained: ChangeSet,
}

impl Conflicts {
    /// A change and the logged cascades before it stand or fall together. `count` is that of all changes.
    pub fn join_families(&mut self, cascaded: &ChangeSet, count: u64) {
        let mut first = 0;
        for parent in (0..count).filter(|&change| !cascaded.contains(change)) {
            let family = std::mem::replace(&mut first, parent + 1)..=parent;
            if *family.start() < parent {
                let is_conflict = family.clone().any(|change| self.changes.contains(change));
                family
                    .for_each(|change| if is_conflict { &mut self.changes } else { &mut self.chained }.insert(change));
            }
        }
    }
}

impl ChangeSet {
    pub fn contains(&self, change: u64) -> bool {
        self.bits.get(change as usize / 64).is_some_and(|word| word >> (change % 64) & 1 == 1)
    }

    pub fn insert(&mut self, change: u64) {
        self.count += u64::from(!self.contains(change));
        let word = change as usize / 64;
        self.bits.resize(self.bits.len().max(word + 1), 0);
        self.bits[word] |= 1 << (change % 64);
    }
}

impl Touches {
    pub fn new() -> Result<Self> {
        Ok(Self {
            partitions: BTreeMap::new(),
            descriptions: temporary_file()?,
            description_start: 0,
            description_end: 0,
        })
    }

    /// All of these come before the first later touch.
    pub fn add_in_range(&mut self, row: u64, columns: Columns, change: u64) -> Result<()> {
        let partition = match self.partitions.entry(row % PARTITIONS) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Partition { file: temporary_file()?, in_range: 0, later: 0 }),
        };
        partition.in_range += 1;
        Touch { row, columns, source: change }.write(&mut partition.file).map_err(no_room)
    }

    /// The later touches from now on are of this transaction.
    pub fn begin_later_transaction(&mut self, description: &str) -> Result<()> {
        let line = description.replace('\n', " ") + "\n";
        self.description_start = self.description_end;
        self.description_end += line.len() as u64;
        self.descriptions.write_all(line.as_bytes()).map_err(no_room)
    }

    pub fn add_later(&mut self, row: u64, columns: Columns) -> Result<()> {
        let Some(partition) = self.partitions.get_mut(&(row % PARTITIONS)) else { return Ok(()) };
        partition.later += 1;
        Touch { row, columns, source: self.description_start }.write(&mut partition.file).map_err(no_room)
    }

    pub fn conflicts(&mut self) -> Result<Conflicts> {
        self.join().map_err(no_room)
    }

    fn join(&mut self) -> io::Result<Conflicts> {
        let mut conflicts = Conflicts::default();
        let mut examples = BTreeMap::new();
        for partition in std::mem::take(&mut self.partitions).into_values() {
            partition.each_change(|change, row| {
                if row.touches_in_range > 1 {
                    conflicts.chained.insert(change);
                }
                let Some(description_start) = row.first_later else { return };
                conflicts.changes.insert(change);
                examples.insert(change, description_start);
                if examples.len() > MOST_EXAMPLES {
                    examples.pop_last();
                }
            })?;
        }
        self.descriptions.flush()?;
        let mut descriptions = BufReader::new(self.descriptions.get_ref());
        for (change, start) in examples {
            descriptions.seek(SeekFrom::Start(start))?;
            let mut line = String::new();
            descriptions.read_line(&mut line)?;
            conflicts.examples.insert(change, line.trim_end().to_owned());
        }
        Ok(conflicts)
    }
}

impl Partition {
    /// `visit` gets the change's number, and what the touches of its row come to.
    fn each_change(self, mut visit: impl FnMut(u64, &Overlap)) -> io::Result<()> {
        let mut input = BufReader::new(self.file.into_inner()?);
        let mut rows: FxHashMap<u64, Overlap> = FxHashMap::default();
        rows.reserve(self.in_range.min(MOST_RESERVED_ROWS) as usize);
        input.rewind()?;
        for _ in 0..self.in_range {
            let touch = Touch::read(&mut input)?;
            let row = rows.entry(touch.row).or_default();
            row.in_range.0 |= touch.columns.0;
            row.touches_in_range += 1;
        }
        for _ in 0..self.later {
            let touch = Touch::read(&mut input)?;
            if let Some(row) = rows.get_mut(&touch.row).filter(|row| row.in_range.meet(touch.columns)) {
                row.first_later.get_or_insert(touch.source);
            }
        }
        input.rewind()?;
        for _ in 0..self.in_range {
            let touch = Touch::read(&mut input)?;
            visit(touch.source, &rows[&touch.row]);
        }
        Ok(())
    }
}

impl Touch {
    fn write(self, out: &mut impl Write) -> io::Result<()> {
        out.write_all([self.row, self.columns.0, self.source].map(u64::to_le_bytes).as_flattened())
    }

    fn read(input: &mut impl Read) -> io::Result<Self> {
        let mut bytes = [0; 24];
        input.read_exact(&mut bytes)?;
        let mut bytes = &bytes[..];
        Ok(Self { row: bytes.get_u64_le(), columns: Columns(bytes.get_u64_le()), source: bytes.get_u64_le() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_conflict_needs_the_same_row_and_a_shared_column() {
        let only = |index| Columns::default().with(index);
        let mut touches = Touches::new().unwrap();
        for (change, (row, columns)) in
            (0..).zip([(1, only(0)), (1, only(1)), (65, only(0)), (2, Columns::ALL), (3, only(0))])
        {
            touches.add_in_range(row, columns, change).unwrap();
        }
        for (name, row, columns) in
            [("a", 1, Columns::ANY), ("b", 1, Columns::ANY.with(1)), ("c", 2, Columns::ANY), ("d", 9, Columns::ALL)]
        {
            touches.begin_later_transaction(name).unwrap();
            touches.add_later(row, columns).unwrap();
        }
        let conflicts = touches.conflicts().unwrap();
        assert_eq!(conflicts.examples, BTreeMap::from([(0, "b".into()), (1, "b".into()), (3, "c".into())]));
        let members = |set: &ChangeSet| (0..70).filter(|&change| set.contains(change)).collect::<Vec<_>>();
        assert_eq!((members(&conflicts.changes), members(&conflicts.chained)), (vec![0, 1, 3], vec![0, 1]));
    }
}
