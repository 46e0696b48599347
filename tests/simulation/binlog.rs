//! Writes a log file as MariaDB does, for tables of integers.

use std::collections::BTreeMap;

use super::server::{Change, Content, Row, Transaction};
use crate::binlog::position::BinlogName;

/// Its format description serves for every file.
const SAMPLE: &[u8] = include_bytes!("../../testdata/values-people/binlog/mariadb-bin.000001");
const HEADER_BYTES: usize = 19;
const FIRST_TIME: u32 = 1_800_000_000;

mod kind {
    pub const QUERY: u8 = 2;
    pub const ROTATE: u8 = 4;
    pub const FORMAT: u8 = 15;
    pub const XID: u8 = 16;
    pub const TABLE_MAP: u8 = 19;
    pub const WRITE: u8 = 23;
    pub const UPDATE: u8 = 24;
    pub const DELETE: u8 = 25;
    pub const GTID: u8 = 162;
    pub const GTID_LIST: u8 = 163;
}

pub struct LogFile {
    pub name: BinlogName,
    pub bytes: Vec<u8>,
    /// That of the last transaction in it, or before it.
    pub last_sequence: usize,
    server_id: u32,
}

fn name_of(number: u64) -> BinlogName {
    BinlogName::parse(&format!("bin.{number:06}")).unwrap()
}

impl LogFile {
    pub fn first(server_id: u32) -> Self {
        Self::new(name_of(1), server_id, &[])
    }

    fn new(name: BinlogName, server_id: u32, earlier: &[Transaction]) -> Self {
        let mut file = Self { name, bytes: SAMPLE[..4].into(), last_sequence: earlier.len(), server_id };
        let length = u32::from_le_bytes(SAMPLE[13..17].try_into().unwrap()) as usize;
        let mut description = SAMPLE[4 + HEADER_BYTES..length].to_vec();
        // With a time of creation, it would follow a start of the server.
        description[52..56].fill(0);
        file.event(kind::FORMAT, server_id, &description);
        let mut latest: Vec<(u32, u64)> = earlier
            .iter()
            .zip(1..)
            .map(|(made, number)| (made.server_id, number))
            .collect::<BTreeMap<_, _>>()
            .into_iter()
            .collect();
        latest.sort_by_key(|&(_, number)| number);
        let mut list = (latest.len() as u32).to_le_bytes().to_vec();
        for (server_id, number) in latest {
            list.extend([&[0; 4][..], &server_id.to_le_bytes(), &number.to_le_bytes()].concat());
        }
        file.event(kind::GTID_LIST, server_id, &list);
        file
    }

    /// Closes it, and returns the next.
    pub fn rotate(&mut self, transactions: &[Transaction]) -> Self {
        let next = name_of(self.name.name[4..].parse::<u64>().unwrap() + 1);
        self.event(kind::ROTATE, self.server_id, &[&4u64.to_le_bytes(), next.name.as_bytes()].concat());
        Self::new(next, self.server_id, &transactions[..self.last_sequence])
    }

    pub fn append(&mut self, transactions: &[Transaction], sequence: usize) {
        const STANDALONE_DDL: u8 = 0x21;
        const TRANSACTIONAL: u8 = 0x04;
        let Transaction { server_id, content, .. } = &transactions[sequence - 1];
        self.last_sequence = sequence;
        let number = (sequence as u64).to_le_bytes();
        let flags = if matches!(content, Content::Ddl(_)) { STANDALONE_DDL } else { TRANSACTIONAL };
        self.event(kind::GTID, *server_id, &[&number[..], &[0; 4], &[flags], &[0; 6]].concat());
        match content {
            Content::Ddl(sql) => {
                // A thread, a duration, the database's length, an error, and no status variables.
                let opening = [&[0; 8][..], &[1], &[0; 4], b"d\0"].concat();
                self.event(kind::QUERY, *server_id, &[&opening, sql.as_bytes()].concat());
            }
            Content::Rows(changes) => {
                changes.iter().for_each(|change| self.statement(*server_id, change));
                self.event(kind::XID, *server_id, &number);
            }
        }
    }

    fn statement(&mut self, server_id: u32, Change { table, before, after }: &Change) {
        const LONG: u8 = 3;
        const TABLE_ID_AND_FLAGS: [u8; 8] = [9, 0, 0, 0, 0, 0, 1, 0];
        let images: Vec<&Row> = before.iter().chain(after).collect();
        let width = images[0].len();
        let bitmap = |byte| vec![byte; width.div_ceil(8)];
        let names = [b"\x01d\0", &[table.len() as u8][..], table.as_bytes(), &[0]].concat();
        let columns = [vec![width as u8], vec![LONG; width], vec![0], bitmap(0)].concat();
        self.event(kind::TABLE_MAP, server_id, &[&TABLE_ID_AND_FLAGS[..], &names, &columns].concat());
        let mut rows = [&TABLE_ID_AND_FLAGS[..], &[width as u8], &bitmap(0xFF).repeat(images.len())].concat();
        for image in images {
            rows.extend(bitmap(0));
            rows.extend(image.iter().flat_map(|value| value.to_le_bytes()));
        }
        let kind = match (before, after) {
            (None, _) => kind::WRITE,
            (_, None) => kind::DELETE,
            _ => kind::UPDATE,
        };
        self.event(kind, server_id, &rows);
    }

    fn event(&mut self, kind: u8, server_id: u32, body: &[u8]) {
        let start = self.bytes.len();
        let length = (HEADER_BYTES + body.len() + 4) as u32;
        self.bytes.extend((FIRST_TIME + self.last_sequence as u32).to_le_bytes());
        self.bytes.push(kind);
        self.bytes.extend([server_id, length, start as u32 + length].map(u32::to_le_bytes).as_flattened());
        self.bytes.extend([0, 0]);
        self.bytes.extend(body);
        self.bytes.extend(crc32fast::hash(&self.bytes[start..]).to_le_bytes());
    }
}
