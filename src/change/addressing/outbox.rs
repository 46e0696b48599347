//! A table whose inserts are events that an application has written.

use crate::change::pattern::ColumnPattern;
use crate::schema::sql::{TableName, quote_identifier};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OutboxColumn {
    Id,
    AggregateType,
    AggregateId,
    Type,
    Payload,
}

impl OutboxColumn {
    /// With Debezium's names.
    pub const ALL: [(&str, Self); 5] = [
        ("id", Self::Id),
        ("aggregatetype", Self::AggregateType),
        ("aggregateid", Self::AggregateId),
        ("type", Self::Type),
        ("payload", Self::Payload),
    ];
}

#[derive(Debug, Clone)]
pub struct Outbox {
    pub table: TableName,
    columns: [String; 5],
    pub(in crate::change) rules: Vec<ColumnPattern>,
    /// The receiver takes lines, so each event is a JSON object with its payload as text.
    pub is_wrapped: bool,
}

impl Outbox {
    pub const TOPIC_PREFIX: &str = "outbox.event.";

    /// `table` is spelled as in a mask.
    pub fn new(table: &str, renames: &[(OutboxColumn, String)], is_wrapped: bool) -> Result<Self, String> {
        const EXPECTED: &str = "expected one table, as in shop.outbox";
        let renamed = |column| renames.iter().find(|(renamed, _)| *renamed == column).map(|(_, name)| name.clone());
        let columns = OutboxColumn::ALL.map(|(usual, column)| renamed(column).unwrap_or(usual.into()));
        let mut rules = Vec::new();
        for (name, (_, column)) in columns.iter().zip(OutboxColumn::ALL) {
            // Debezium does without it too.
            let mark = if column == OutboxColumn::Type && renamed(column).is_none() { "?" } else { "" };
            let rule = ColumnPattern::list(&format!("{table}.{}{mark}", quote_identifier(name)));
            rules.extend(rule.map_err(|_| EXPECTED)?);
        }
        let names = rules[0].database.literal().zip(rules[0].table.literal()).filter(|_| rules.len() == columns.len());
        let (database, table) = names.ok_or(EXPECTED)?;
        Ok(Self { table: TableName::new(database, table), columns, rules, is_wrapped })
    }

    pub fn column(&self, column: OutboxColumn) -> &str {
        &self.columns[column as usize]
    }
}
