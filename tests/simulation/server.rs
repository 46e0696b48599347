//! The source server: an application's random writes, the tables after each, and the log files that hold them.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::binlog::LogFile;

pub const TABLES: [&str; 3] = ["a", "b", "keyless"];

/// An id, a version that no other row has ever had, and the values of further columns.
pub type Row = Vec<i32>;

pub type Tables = BTreeMap<&'static str, Table>;

#[derive(Clone)]
pub struct Table {
    pub name: &'static str,
    pub columns: Vec<String>,
    /// By their ids.
    pub rows: BTreeMap<i32, Row>,
}

pub struct Change {
    pub table: &'static str,
    pub before: Option<Row>,
    pub after: Option<Row>,
}

pub enum Content {
    Rows(Vec<Change>),
    Ddl(String),
}

pub struct Transaction {
    /// That of the server on which it was made.
    pub server_id: u32,
    pub content: Content,
    pub tables_after: Tables,
}

pub struct Server {
    pub id: u32,
    /// The one with the sequence number N has the index N - 1.
    pub transactions: Vec<Transaction>,
    pub files: Vec<LogFile>,
    last_version: i32,
}

impl Table {
    fn new(name: &'static str) -> Self {
        Self { name, columns: vec!["id".into(), "version".into()], rows: BTreeMap::new() }
    }

    pub fn has_key(&self) -> bool {
        self.name != "keyless"
    }

    pub fn creation(&self, verb: &str) -> String {
        let columns: Vec<_> = self.columns.iter().map(|name| format!("{name} INT NOT NULL")).collect();
        let key = if self.has_key() { ", PRIMARY KEY (id)" } else { "" };
        format!("{verb} TABLE {} ({}{key}) ENGINE=InnoDB", self.name, columns.join(", "))
    }
}

impl Server {
    pub fn new() -> Self {
        let mut server = Self { id: 1, transactions: Vec::new(), files: vec![LogFile::first(1)], last_version: 0 };
        let mut tables = Tables::new();
        for table in TABLES.map(Table::new) {
            let creation = table.creation("CREATE");
            tables.insert(table.name, table);
            server.commit(Content::Ddl(creation), tables.clone());
        }
        server
    }

    pub fn tables(&self) -> &Tables {
        &self.transactions.last().unwrap().tables_after
    }

    pub fn any_table(&self, random: &mut Rng) -> &'static str {
        random.choice(TABLES).unwrap()
    }

    /// Returns what it did, and whether that was DDL.
    pub fn write(&mut self, random: &mut Rng) -> (String, bool) {
        if random.u8(..8) == 0 {
            self.rotate();
        }
        let mut tables = self.tables().clone();
        let content = if random.u8(..8) == 0 {
            Content::Ddl(self.alter(tables.get_mut(self.any_table(random)).unwrap(), random))
        } else {
            Content::Rows((0..random.u8(1..5)).map(|_| self.change_row(&mut tables, random)).collect())
        };
        let (what, is_ddl) = match &content {
            Content::Ddl(sql) => (sql.clone(), true),
            Content::Rows(changes) => {
                let describe = |Change { table, before, after }: &Change| format!("{table} {before:?} to {after:?}");
                (changes.iter().map(describe).collect::<Vec<_>>().join(", "), false)
            }
        };
        self.commit(content, tables);
        (format!("{} {what}", self.transactions.len()), is_ddl)
    }

    fn alter(&self, table: &mut Table, random: &mut Rng) -> String {
        let name = table.name;
        match random.u8(..6) {
            0 => {
                table.rows.clear();
                format!("TRUNCATE TABLE {name}")
            }
            1 => {
                *table = Table::new(name);
                table.creation("CREATE OR REPLACE")
            }
            2 | 3 if table.columns.len() > 2 => {
                table.rows.values_mut().for_each(|row| _ = row.remove(2));
                format!("ALTER TABLE {name} DROP {}", table.columns.remove(2))
            }
            _ => {
                let number = self.transactions.len() as i32;
                table.columns.push(format!("c{number}"));
                table.rows.values_mut().for_each(|row| row.push(number));
                // A copy can fill the first by itself, and must load the table for the second.
                let default = if random.bool() { number.to_string() } else { format!("({number} + 0)") };
                format!("ALTER TABLE {name} ADD c{number} INT NOT NULL DEFAULT {default}")
            }
        }
    }

    fn change_row(&mut self, tables: &mut Tables, random: &mut Rng) -> Change {
        let table = tables.get_mut(self.any_table(random)).unwrap();
        let id = random.i32(0..8);
        let before = table.rows.remove(&id);
        let moved = random.i32(0..30);
        let id = if moved < 8 && !table.rows.contains_key(&moved) { moved } else { id };
        self.last_version += 1;
        let mut row = vec![self.last_version; table.columns.len()];
        row[0] = id;
        let after = (before.is_none() || random.u8(..4) > 0).then_some(row);
        table.rows.extend(after.clone().map(|row| (id, row)));
        Change { table: table.name, before, after }
    }

    fn commit(&mut self, content: Content, tables_after: Tables) {
        self.transactions.push(Transaction { server_id: self.id, content, tables_after });
        self.files.last_mut().unwrap().append(&self.transactions, self.transactions.len());
    }

    fn rotate(&mut self) {
        let next = self.files.last_mut().unwrap().rotate(&self.transactions);
        self.files.push(next);
    }

    /// A replica takes its place, which has the same transactions in other files.
    pub fn fail_over(&mut self, random: &mut Rng) {
        self.id += 1;
        self.files = vec![LogFile::first(self.id)];
        for sequence in 1..=self.transactions.len() {
            if random.u8(..6) == 0 {
                self.rotate();
            }
            self.files.last_mut().unwrap().append(&self.transactions, sequence);
        }
    }

    /// Removes the closed files that have no transaction after this one. Returns whether there were any.
    pub fn purge_through(&mut self, sequence: usize) -> bool {
        let closed = &self.files[..self.files.len() - 1];
        let count = closed.iter().take_while(|file| file.last_sequence <= sequence).count();
        self.files.drain(..count).count() > 0
    }
}
