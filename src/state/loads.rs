//! How far the loads have come. All of this is in the checkpoint, so it is a stored format.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::schema::sql::TableName;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Loads {
    /// While this is set, the stream waits at its start.
    pub dump: Option<DumpLoad>,
    pub active: Option<TableLoad>,
    /// The latest of the loads that were asked for, oldest first.
    pub ended: Vec<EndedLoad>,
    /// How many chunks have been sent. It numbers their ids.
    pub chunks: u64,
}

impl Loads {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// How the request has ended, if it has.
    pub fn end_of(&self, id: RequestId) -> Option<&EndedLoad> {
        self.ended.iter().find(|ended| ended.request.id == id && !ended.is_withdrawn)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RequestId {
    /// Nobody asked for it: the table is not complete.
    Initial,
    File(u64),
    /// A row of Maxwell's `bootstrap` table.
    Bootstrap(u64),
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Initial => f.write_str("initial"),
            Self::File(number) => number.fmt(f),
            Self::Bootstrap(number) => write!(f, "bootstrap-{number}"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub id: RequestId,
    pub table: TableName,
    /// SQL that chooses the rows.
    pub condition: Option<String>,
    pub comment: Option<String>,
    /// It asks that the table's initial load be left out.
    pub skips_initial: bool,
    /// All rows are read at one position, and the stream waits for them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_one_piece: bool,
    /// In a repair: a condition, in the SQL of a copy's target, for the rows that the loaded ones replace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
    /// In a repair: a copy's table is not as it was made, so it is dropped and made anew.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub remakes_table: bool,
}

impl Request {
    pub fn new(id: RequestId, table: TableName) -> Self {
        Self {
            id,
            table,
            condition: None,
            comment: None,
            skips_initial: false,
            in_one_piece: false,
            replaces: None,
            remakes_table: false,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableLoad {
    pub request: Request,
    /// It follows a rename.
    pub table: TableName,
    /// The columns by which the table is cut into ranges, each with ` DESC` if it has that. Empty until its first marker is sent.
    pub key: Vec<String>,
    /// The SQL literals of the key up to which rows are sent. Empty before the first range.
    pub sent_through: Vec<String>,
    pub rows: u64,
    /// Counts the DDL on the table. What was read before one cannot be sent after it.
    pub revision: u64,
    pub was_dropped: bool,
    /// A consumer has emptied the table.
    #[serde(default)]
    pub has_sent_marker: bool,
}

impl TableLoad {
    pub fn new(request: Request, table: TableName) -> Self {
        Self {
            request,
            table,
            key: Vec::new(),
            sent_through: Vec::new(),
            rows: 0,
            revision: 0,
            was_dropped: false,
            has_sent_marker: false,
        }
    }

    pub fn start_over(&mut self) {
        self.key.clear();
        self.sent_through.clear();
        self.rows = 0;
        self.revision += 1;
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EndedLoad {
    pub request: Request,
    pub rows: u64,
    pub outcome: Outcome,
    /// The request is gone from where it was made, so one with the same id is a new one.
    pub is_withdrawn: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    Cancelled,
    TableDropped,
    Failed(String),
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DumpLoad {
    /// Of the file's content.
    pub checksum: u32,
    /// How many of its statements are sent.
    pub statements: u64,
    pub rows: u64,
}
