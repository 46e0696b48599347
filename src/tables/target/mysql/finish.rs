//! What a table on MariaDB or MySQL needs before an application writes to it: the source's own items.

use std::sync::LazyLock;

use regex::Regex;

use super::server::MySql;
use crate::binlog::format::Flavour;
use crate::schema::sql::ddl::DataType;
use crate::schema::sql::quote_identifier;
use crate::tables::model::ROWS_INDEX;
use crate::tables::target::contract::{Attempt, Target};
use crate::tables::target::successor::{Addition, Blueprint, ForeignKey, Successor, items_of, name_of_item};

/// A column's name and type, the charset and collation that may follow those, and the rest.
static COLUMN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(`(?:[^`]|``)+` \w+(?:\((?:[^')]|'[^']*')*\))?)(?: CHARACTER SET \w+)?(?: COLLATE \w+)?(.*)$")
        .expect("it is valid")
});

impl Successor for MySql {
    fn completions(&mut self, table: &Blueprint, _referenced: &[&str]) -> Attempt<Vec<Addition>> {
        self.definition_for(&table.shape)?;
        let alter = format!("ALTER TABLE {}", self.table_name(&table.place));
        let present = self.creation(&table.place)?;
        let has_item = |name: &str| items_of(&present).any(|item| !item.starts_with('`') && name_of_item(item) == name);
        let mut additions = Vec::new();
        for column in table.columns.iter().map(|facts| &table.shape.columns[facts.position]) {
            let name = quote_identifier(&column.name);
            let item = items_of(&table.creation).find(|item| item.starts_with(&format!("{name} ")));
            let Some(parts) = item.and_then(|item| COLUMN.captures(item)) else { continue };
            // The copy has the nearest collation that the target knows.
            let declared = self.definitions().declared_type(column);
            let charset = declared
                .find(" CHARACTER SET ")
                .filter(|_| column.data_type.has_charset())
                .map_or("", |start| &declared[start..]);
            let item = match column.data_type {
                DataType::Json if self.flavour == Flavour::MySql => {
                    format!("{name} json {}", if column.is_nullable { "NULL" } else { "NOT NULL" })
                }
                DataType::Json => format!("{}{}", &parts[1], &parts[2]),
                _ => format!("{}{charset}{}", &parts[1], &parts[2]),
            };
            let is_virtual = column.generation.is_some() && parts[2].contains(" VIRTUAL");
            let sql = if is_virtual {
                let previous = table.shape.position(&column.name).and_then(|position| position.checked_sub(1));
                let place = previous
                    .map_or("FIRST".into(), |at| format!("AFTER {}", quote_identifier(&table.shape.columns[at].name)));
                format!("{alter} DROP COLUMN {name}, ADD COLUMN {item} {place}")
            } else {
                format!("{alter} MODIFY COLUMN {item}")
            };
            additions.push(Addition::new(format!("the definition of {name}"), sql));
        }
        let rows_index = quote_identifier(ROWS_INDEX);
        if has_item(&rows_index) {
            additions
                .push(Addition::new(format!("the index {rows_index}"), format!("{alter} DROP INDEX {rows_index}")));
        }
        for item in items_of(&table.creation).filter(|item| !item.starts_with('`') && !item.contains("` FOREIGN KEY ("))
        {
            let name = name_of_item(item);
            let is_same = items_of(&present).any(|known| known == item);
            let is_check = item.starts_with("CONSTRAINT");
            if !(is_same || has_item(name) && is_check) {
                let removal = if has_item(name) { format!("DROP INDEX {name}, ") } else { String::new() };
                let subject = format!("the {} {name}", if is_check { "check" } else { "index" });
                additions.push(Addition::new(subject, format!("{alter} {removal}ADD {item}")));
            }
        }
        if let Some(next) = table.next_id {
            additions.push(Addition::new("the next id", format!("{alter} AUTO_INCREMENT = {next}")));
        }
        Ok(additions)
    }

    fn foreign_key(&mut self, table: &Blueprint, key: &ForeignKey) -> Attempt<Option<Addition>> {
        let name = quote_identifier(&key.name);
        if self.creation(&table.place)?.contains(&format!("CONSTRAINT {name} FOREIGN KEY")) {
            return Ok(None);
        }
        let list = |names: &[String]| names.iter().map(|name| quote_identifier(name)).collect::<Vec<_>>().join(", ");
        let sql = format!(
            "ALTER TABLE {} ADD CONSTRAINT {name} FOREIGN KEY ({}) REFERENCES {} ({}) {}",
            self.table_name(&table.place),
            list(&key.columns),
            self.table_name(&key.parent),
            list(&key.parent_columns),
            key.actions
        );
        Ok(Some(Addition::new(format!("the foreign key {name}"), sql)))
    }

    /// A column that becomes AUTO_INCREMENT would give a row with 0 another id.
    fn try_statement(&mut self, sql: &str) -> Attempt<()> {
        self.execute(b"SET SESSION sql_mode = CONCAT(@@sql_mode, ',NO_AUTO_VALUE_ON_ZERO')")?;
        self.execute(sql.as_bytes()).map(drop)
    }
}
