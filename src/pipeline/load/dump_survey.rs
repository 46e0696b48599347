//! What a dump's statements say of the dump itself, and of how much it has of each table.

use std::collections::HashMap;

use memchr::memmem::find;

use super::dump_rows::InsertHead;
use crate::base::error::Remedy;
use crate::binlog::charset::Charset;
use crate::change::mask::Mask;
use crate::change::{EXCLUDE_COLUMN, Policy, UnfitValues, substitute_remedy};
use crate::schema::dump::DumpReader;
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::DataType;
use crate::schema::sql::script::ScriptItem;
use crate::schema::{ColumnDef, Schema};

pub const MAKE_SNAPSHOT_FILE: Remedy = Remedy::new(
    "Give SNAPSHOT_FILE or --dump the whole output of `mariadb-dump --single-transaction --master-data=2 \
     --default-character-set=utf8mb4 --databases NAME`, or of mysqldump with --source-data=2",
);

/// How many of a table's rows a dump has. A table with neither was dumped without its rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Share {
    All,
    /// Those that met a condition.
    Some,
}

/// Why a dump cannot be loaded.
pub struct Flaw {
    /// It completes a sentence that starts with the file's name.
    pub problem: String,
    pub remedy: Remedy,
}

impl From<&str> for Flaw {
    fn from(problem: &str) -> Self {
        Self { problem: problem.to_owned(), remedy: MAKE_SNAPSHOT_FILE }
    }
}

#[derive(Default)]
pub struct Survey {
    pub statements: u64,
    pub bytes: u64,
    pub shares: HashMap<TableName, Share>,
    /// The dump programs save the session's mode at the start, and put it back at the end.
    has_opening: bool,
    has_closing: bool,
    is_in_utc: bool,
    /// The table that was created last, whose rows follow if the dump has them.
    table: Option<TableName>,
    /// The first in the rows of a table that is published.
    flaw_in_rows: Option<Flaw>,
}

impl Survey {
    pub fn take(&mut self, item: &ScriptItem, created: Option<TableName>, reader: &DumpReader, policy: &Policy) {
        if let Some(name) = created {
            self.table = Some(reader.schema().key(&name).into_owned());
        }
        let starts_rows = match *item {
            ScriptItem::Comment(text) => {
                if let Some(table) = self.table.clone().filter(|_| text.starts_with(b"-- WHERE:")) {
                    self.shares.insert(table, Share::Some);
                }
                text.starts_with(b"-- Dumping data for table")
            }
            ScriptItem::Data(sql, _) => {
                self.bytes += sql.len() as u64;
                self.flaw_in_rows = self.flaw_in_rows.take().or_else(|| flaw_in_rows(sql, reader, policy));
                true
            }
            ScriptItem::Statement(sql, _) => {
                if find(sql, b"@OLD_SQL_MODE=@@SQL_MODE").is_some() {
                    self.has_opening = true;
                    self.has_closing = false;
                }
                self.has_closing |= find(sql, b"SET SQL_MODE=@OLD_SQL_MODE").is_some();
                self.is_in_utc |= find(sql, b"SET TIME_ZONE='+00:00'").is_some();
                sql.starts_with(b"LOCK TABLES") || sql.ends_with(b"DISABLE KEYS */")
            }
        };
        if let Some(table) = self.table.clone().filter(|_| starts_rows) {
            self.shares.entry(table).or_insert(Share::All);
        }
        self.statements += u64::from(!matches!(item, ScriptItem::Comment(_)));
    }

    pub fn take_flaw(&mut self, schema: &Schema, policy: &Policy) -> Option<Flaw> {
        let published =
            schema.tables().filter(|(name, _)| policy.filter.for_table(name, schema.folds_case()).is_some());
        let mut columns = published.flat_map(|(_, table)| &table.columns);
        Some(Flaw::from(if !self.has_opening {
            "lacks the opening lines of a dump, as with --compact, so it may not be whole"
        } else if !self.has_closing {
            "is cut short: it lacks the closing lines of a dump"
        } else if self.bytes == 0 && self.shares.is_empty() {
            "has no rows, as with --no-data"
        } else if !self.is_in_utc && columns.any(|column| matches!(column.data_type, DataType::Timestamp { .. })) {
            "has TIMESTAMP values in an unknown zone, as with --skip-tz-utc"
        } else {
            return self.flaw_in_rows.take();
        }))
    }
}

fn flaw_in_rows(sql: &[u8], reader: &DumpReader, policy: &Policy) -> Option<Flaw> {
    let schema = reader.schema();
    let head = InsertHead::parse(sql, &reader.database)?;
    let name = &*schema.key(&head.table);
    policy.filter.for_table(name, schema.folds_case())?;
    let charset = reader.names;
    if head.ignores {
        return Some("was made with --insert-ignore".into());
    } else if !charset.is_utf8() && charset != Charset::Binary {
        return Some(format!("has its text in {}, which lacks characters", charset.name()).as_str().into());
    }
    let table = schema.table(name)?;
    let Some(given) = head.columns(table) else {
        let cause = if table.versioned { ", as with --dump-history" } else { "" };
        return Some(format!("has rows with a column that {name} lacks{cause}").as_str().into());
    };
    let mask_of = |column: &ColumnDef| policy.masks.of(name, &column.name, schema);
    let mut left_out = table.columns.iter().enumerate().filter(|(index, _)| !given.contains(index));
    if policy.requires_whole_rows
        && let Some((_, column)) = left_out.find(|(_, column)| mask_of(column) != Some(Mask::Drop))
    {
        let column = column.name.escape_debug();
        let problem = format!("lacks the column {column} of {name}, and the format cannot express a partial row");
        return Some(Flaw { problem, remedy: EXCLUDE_COLUMN });
    }
    let may_hold_emoji =
        |column: &ColumnDef| column.data_type.has_charset() && column.charset.is_none_or(|own| own.max_char_len() == 4);
    let may_have_lost_emoji =
        charset.max_char_len() == 3 && sql.contains(&b'?') && table.columns.iter().any(may_hold_emoji);
    (may_have_lost_emoji && policy.unfit_values == UnfitValues::Stop).then(|| Flaw {
        problem: format!("is in utf8mb3, so a ? in the rows of {name} may stand for an emoji"),
        remedy: substitute_remedy("as ?", Some(MAKE_SNAPSHOT_FILE)),
    })
}
