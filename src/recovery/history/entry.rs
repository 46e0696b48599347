//! One change in a row's history, as JSON and as lines of a table.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};

use crate::binlog::Decoded;
use crate::binlog::position::local_time;
use crate::binlog::value::{Scratch, Value};
use crate::change::{Image, Origin, RowChange, StatementChange, plain_text};
use crate::recovery::literal::write_value;
use crate::schema::sql::TableName;

const WIDEST_VALUE: usize = 40;
const WIDEST_STATEMENT: usize = 200;

/// Values are SQL literals, as in the default message.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    time: String,
    position: String,
    gtid: Option<String>,
    server_id: u32,
    thread_id: Option<u32>,
    /// These two are left out where they were asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    table: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key: Option<Map<String, Json>>,
    #[serde(rename = "type")]
    kind: String,
    /// For each column, its value `from` and `to`. A side that the change or the log lacks is left out.
    changes: Map<String, Json>,
    /// `None` if the log lacks it, or if it might show a masked value.
    statement: Option<String>,
}

fn literal(value: Value) -> Json {
    if let Value::Float(_) | Value::Double(_) = value {
        return plain_text(value).into();
    }
    let mut text = Vec::new();
    write_value(if value == Value::NoLabel { Value::Text(b"") } else { value }, &mut text);
    String::from_utf8_lossy(&text).into()
}

impl Entry {
    /// It names no column.
    pub fn new(origin: &Origin, kind: &str) -> Self {
        Self {
            time: local_time(origin.timestamp),
            position: format!("{}:{}", origin.file, origin.offset),
            gtid: origin.transaction.gtid.as_ref().map(ToString::to_string),
            server_id: origin.server_id,
            thread_id: origin.thread_id.or(origin.transaction.thread_id),
            table: None,
            key: None,
            kind: kind.to_uppercase(),
            changes: Map::new(),
            statement: (!origin.sql.bytes.is_empty()).then(|| origin.sql.to_utf8().into_owned()),
        }
    }

    pub fn of_row(origin: &Origin, change: &RowChange, scratch: &mut Scratch) -> Decoded<Self> {
        let mut entry = Self::new(origin, change.operation().name());
        for &column in &change.table.published {
            let [from, to] =
                [change.before, change.after].map(|image: Option<Image>| image.filter(|image| image.has(column)));
            let is_kept = change.after.is_some() && (to.is_none() || from.is_some() && !change.differs(column));
            if is_kept {
                continue;
            }
            for (side, image) in [("from", from), ("to", to)] {
                if let Some(image) = image {
                    entry.set(&change.table.layout.columns[column].name, side, image.value(column, scratch)?);
                }
            }
        }
        Ok(entry)
    }

    pub fn in_table(self, name: &TableName) -> Self {
        Self { table: Some(name.to_string()), ..self }
    }

    /// Adds the row's primary key, as far as it is published.
    pub fn with_key(mut self, change: &RowChange, scratch: &mut Scratch) -> Decoded<Self> {
        let key = self.key.insert(Map::new());
        for column in change.table.published_key() {
            if let Some(image) = change.latest(column) {
                key.insert(change.table.layout.columns[column].name.clone(), literal(image.value(column, scratch)?));
            }
        }
        Ok(self)
    }

    /// It says what was asked, and not what the row had.
    pub fn of_statement(origin: &Origin, change: &StatementChange) -> Self {
        let mut entry = Self::new(origin, &format!("{} statement", change.operation.name()));
        for field in change.data {
            entry.set(&field.name, "to", field.literal.value());
        }
        entry
    }

    fn set(&mut self, column: &str, side: &str, value: Value) {
        self.changes.entry(column).or_insert_with(|| json!({}))[side] = literal(value);
    }

    /// One for each column. Only the first says when and by whom.
    pub fn table_rows(&self) -> Vec<Json> {
        let shown =
            |sides: &Json, side: &str| sides[side].as_str().map_or(String::new(), |text| cut(text, WIDEST_VALUE));
        let row = |column: &str, sides: &Json| {
            let mut row = json!({
                "time": "", "gtid": "", "thread": "", "table": "", "key": "", "type": "",
                "column": column, "from": shown(sides, "from"), "to": shown(sides, "to"), "statement": "",
            });
            if let (None, Some(cells)) = (&self.table, row.as_object_mut()) {
                cells.retain(|name, _| name != "table" && name != "key");
            }
            row
        };
        let mut rows: Vec<_> = self.changes.iter().map(|(column, sides)| row(column, sides)).collect();
        if rows.is_empty() {
            rows.push(row("", &Json::Null));
        }
        let first = &mut rows[0];
        first["time"] = json!(self.time);
        first["gtid"] = json!(self.gtid.as_ref().unwrap_or(&self.position));
        first["thread"] = json!(self.thread_id.map(|id| id.to_string()));
        if let Some(table) = &self.table {
            let parts = self
                .key
                .iter()
                .flatten()
                .map(|(column, value)| format!("{column}={}", value.as_str().unwrap_or_default()));
            first["table"] = json!(table);
            first["key"] = json!(cut(&parts.collect::<Vec<_>>().join(","), WIDEST_VALUE));
        }
        first["type"] = json!(self.kind);
        first["statement"] = json!(self.statement.as_deref().map(|text| cut(text, WIDEST_STATEMENT)));
        rows
    }
}

fn cut(text: &str, characters: usize) -> String {
    text.char_indices().nth(characters).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
