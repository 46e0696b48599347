//! Writes MariaDB binlogs of shapes that a real server would take hours to make.

use std::fs::File;
use std::io::{BufWriter, Write};

use crate::support::binferry::{Binferry, fixture};

const QUERY: u8 = 2;
const ROTATE: u8 = 4;
const USER_VAR: u8 = 14;
const XID: u8 = 16;
const TABLE_MAP: u8 = 19;
const WRITE_ROWS: u8 = 23;
const XA_PREPARE: u8 = 38;
const ANNOTATE_ROWS: u8 = 160;
const GTID: u8 = 162;

const MAGIC_LEN: usize = 4;
const HEADER_LEN: usize = 19;
const CHECKSUM_LEN: usize = 4;

/// The types and the metadata of a table's columns, as a Table_map has them.
struct Columns {
    types: &'static [u8],
    metadata: &'static [u8],
}

const INT_AND_VARCHAR: Columns = Columns { types: &[3, 15], metadata: &[80, 0] };
const LONGBLOB: Columns = Columns { types: &[252], metadata: &[4] };

pub struct LogWriter {
    out: BufWriter<File>,
    offset: usize,
    sequence: u64,
}

impl LogWriter {
    /// Those of the tables that [`Self::insert`] writes to.
    pub const COLUMNS: &str = "(id INT PRIMARY KEY, name VARCHAR(20)) CHARSET utf8mb4";

    /// A binferry with no state, whose folder has one file that begins by creating the database `d`.
    pub fn log_of(write: impl FnOnce(&mut Self)) -> Binferry {
        let binferry = Binferry::on("logs").with("MAX_CONSUMERS", "2");
        let mut log = Self::new(File::create(binferry.write("logs/mariadb-bin.000001", "")).unwrap());
        log.ddl("CREATE DATABASE d");
        write(&mut log);
        log.event(ROTATE, &[&4u64.to_le_bytes(), b"mariadb-bin.000002"]);
        log.out.flush().unwrap();
        binferry
    }

    /// The format description is that of a real file.
    fn new(file: File) -> Self {
        const LENGTH_AT: usize = MAGIC_LEN + 9;
        let real = std::fs::read(fixture("values-people").join("mariadb-bin.000001")).unwrap();
        let offset = MAGIC_LEN + usize::from(u16::from_le_bytes([real[LENGTH_AT], real[LENGTH_AT + 1]]));
        let mut out = BufWriter::new(file);
        out.write_all(&real[..offset]).unwrap();
        Self { out, offset, sequence: 0 }
    }

    pub fn ddl(&mut self, sql: &str) {
        self.gtid(true);
        self.query(sql);
    }

    pub fn insert(&mut self, table_id: u64, table: &str) {
        self.gtid(false);
        self.small_row(table_id, table);
        self.commit();
    }

    pub fn insert_blobs(&mut self, table: &str, bytes: usize, rows: usize) {
        self.gtid(false);
        for _ in 0..rows {
            self.row(0, table, &LONGBLOB, &[&(bytes as u32).to_le_bytes(), &vec![0xA5; bytes]]);
        }
        self.commit();
    }

    /// One statement that has a variable in each of its tuples.
    pub fn insert_variables(&mut self, table: &str, count: u64) {
        const NOT_NULL_INTEGER: [u8; 10] = [0, 2, 8, 0, 0, 0, 8, 0, 0, 0];
        self.gtid(false);
        for number in 0..count {
            let name = format!("v{number}");
            let length = (name.len() as u32).to_le_bytes();
            self.event(USER_VAR, &[&length, name.as_bytes(), &NOT_NULL_INTEGER, &number.to_le_bytes()]);
        }
        let tuples: Vec<_> = (0..count).map(|number| format!("(@v{number}, 'name')")).collect();
        self.query(&format!("INSERT {table} VALUES {}", tuples.join(",")));
        self.commit();
    }

    pub fn prepare_xa(&mut self, xid: u32, table: &str) {
        const TWO_PHASES: [u8; 1] = [0];
        self.gtid(false);
        self.small_row(0, table);
        self.query(&format!("XA END X'{xid:08x}',X'',1"));
        let format_and_lengths = [1u32, 4, 0].map(u32::to_le_bytes).concat();
        self.event(XA_PREPARE, &[&TWO_PHASES, &format_and_lengths, &xid.to_be_bytes()]);
    }

    pub fn commit_xa(&mut self, xid: u32) {
        self.gtid(true);
        self.query(&format!("XA COMMIT X'{xid:08x}',X'',1"));
    }

    fn small_row(&mut self, table_id: u64, table: &str) {
        let id = self.sequence as u32;
        self.event(ANNOTATE_ROWS, &[format!("INSERT {table} (id, name) VALUES ({id}, 'name')").as_bytes()]);
        self.row(table_id, table, &INT_AND_VARCHAR, &[&id.to_le_bytes(), b"\x04name"]);
    }

    fn row(&mut self, table_id: u64, table: &str, columns: &Columns, values: &[&[u8]]) {
        const ENDS_STATEMENT: u64 = 1 << 48;
        const ALL_PRESENT_NONE_NULL: [u8; 2] = [0xFF, 0];
        let id_and_flags = ((table_id + 1) | ENDS_STATEMENT).to_le_bytes();
        let counted = |bytes: &[u8]| [&[bytes.len() as u8], bytes].concat();
        let names = [counted(b"d"), vec![0], counted(table.as_bytes()), vec![0]].concat();
        let nullable = [0xFE];
        self.event(TABLE_MAP, &[&id_and_flags, &names, &counted(columns.types), &counted(columns.metadata), &nullable]);
        let column_count = [columns.types.len() as u8];
        self.event(WRITE_ROWS, &[&[&id_and_flags[..], &column_count, &ALL_PRESENT_NONE_NULL], values].concat());
    }

    fn gtid(&mut self, is_standalone: bool) {
        self.sequence += 1;
        let domain = [0; 4];
        self.event(GTID, &[&self.sequence.to_le_bytes(), &domain, &[is_standalone.into()], &[0; 6]]);
    }

    fn query(&mut self, sql: &str) {
        /// A thread id, no time, a database name of one byte, no error and no status variables.
        const POST_HEADER: [u8; 13] = [1, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0];
        self.event(QUERY, &[&POST_HEADER, b"d\0", sql.as_bytes()]);
    }

    fn commit(&mut self) {
        self.event(XID, &[&self.sequence.to_le_bytes()]);
    }

    fn event(&mut self, kind: u8, body: &[&[u8]]) {
        const TIME: u32 = 1_800_000_000;
        const SERVER_ID: u32 = 1;
        let length = HEADER_LEN + body.iter().map(|part| part.len()).sum::<usize>() + CHECKSUM_LEN;
        self.offset += length;
        let words = [SERVER_ID, length as u32, self.offset as u32].map(u32::to_le_bytes).concat();
        let header = [&TIME.to_le_bytes()[..], &[kind], &words, &[0, 0]].concat();
        let mut checksum = crc32fast::Hasher::new();
        for part in [&header[..]].iter().chain(body) {
            checksum.update(part);
            self.out.write_all(part).unwrap();
        }
        self.out.write_all(&checksum.finalize().to_le_bytes()).unwrap();
    }
}
