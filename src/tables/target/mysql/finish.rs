//! What a table on MariaDB or MySQL needs before an application writes to it: the source's own items.

use std::sync::LazyLock;

use regex::Regex;

use super::server::MySql;
use crate::base::escape::quoted;
use crate::binlog::format::Flavour;
use crate::schema::sql::ddl::DataType;
use crate::schema::sql::quote_identifier;
use crate::tables::model::{Column, ROWS_INDEX};
use crate::tables::target::contract::{Attempt, Target};
use crate::tables::target::successor::{
    Addition, Blueprint, ColumnFacts, DefaultValue, ForeignKey, NAME, Successor, ZERO_DATE, items_of, may_be_garbled,
    name_of_item,
};

/// A column's name and type, the charset and collation that may follow those, and the rest.
static COLUMN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"^({NAME} \w+(?:\((?:[^')]|'[^']*')*\))?)(?: CHARACTER SET \w+)?(?: COLLATE \w+)?(.*)$"))
        .expect("it is valid")
});

/// What comes before a column's default, and the default if it is a literal.
static LITERAL_DEFAULT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^([^']*? DEFAULT )(x?'(?:[^'\\]|''|\\.)*'|0x[0-9A-Fa-f]*|[-\d][-+.\de]*)").expect("it is valid")
});

static COLLATION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\n\)[^']* COLLATE=(\w+)").expect("it is valid"));

impl Successor for MySql {
    fn completions(&mut self, table: &Blueprint, _referenced: &[&str]) -> Attempt<Vec<Addition>> {
        self.definition_for(&table.shape)?;
        let alter = format!("ALTER TABLE {}", self.table_name(&table.place));
        let present = self.creation(&table.place)?;
        let has_item = |name: &str| {
            items_of(&present)
                .any(|item| !item.starts_with('`') && !item.starts_with("PERIOD") && name_of_item(item) == name)
        };
        let mut additions = Vec::new();
        for facts in &table.columns {
            let column = &table.shape.columns[facts.position];
            let name = quote_identifier(&column.name);
            let mut nearest = None;
            if let Some(own) = column.collation.as_ref().filter(|_| column.data_type != DataType::Json)
                && !self.has_collation(own)?
            {
                nearest = self.collation_like(own)?;
                let stand_in = nearest.as_deref().unwrap_or("a binary one");
                additions
                    .push(Addition::new(format!("the collation {own} of {name}, for which it has {stand_in}"), None));
            }
            if self.flavour == Flavour::MySql
                && matches!(&facts.default, Some(DefaultValue::Text(text)) if text.starts_with(ZERO_DATE))
            {
                additions.push(Addition::new(format!("the default of {name} in a session with NO_ZERO_DATE"), None));
            }
            let step = self.column_step(table, facts, nearest.as_deref()).map(|step| format!("{alter} {step}"));
            additions.push(Addition::new(format!("the definition of {name}"), step));
        }
        let rows_index = quote_identifier(ROWS_INDEX);
        if has_item(&rows_index) {
            additions
                .push(Addition::new(format!("the index {rows_index}"), format!("{alter} DROP INDEX {rows_index}")));
        }
        for item in items_of(&table.creation).filter(|item| !item.starts_with('`') && !item.contains("` FOREIGN KEY ("))
        {
            // MariaDB numbers the checks of each table, and MySQL needs names that no other table has.
            let item = &match item.strip_prefix("CONSTRAINT `CONSTRAINT_").filter(|_| self.flavour == Flavour::MySql) {
                Some(rest) => format!("CONSTRAINT `{:.54}_check_{rest}", table.place.table.replace('`', "")),
                None => item.to_owned(),
            };
            let name = name_of_item(item);
            let is_same = items_of(&present).any(|known| known == item);
            let (kind, step) = match item.split(' ').next() {
                _ if is_same => continue,
                Some("CONSTRAINT") if has_item(name) => continue,
                Some("CONSTRAINT") => ("check", self.can_check(item).then(|| format!("ADD {item}"))),
                Some("PERIOD") => ("period", (!item.contains("FOR SYSTEM_TIME")).then(|| format!("ADD {item}"))),
                // The server takes an index that is dropped and added at once as unchanged if its columns are.
                _ if has_item(name) && item.contains(" WITHOUT OVERLAPS") => {
                    additions.push(Addition::new(format!("the index {name}"), format!("{alter} DROP INDEX {name}")));
                    ("index", Some(format!("ADD {item}")))
                }
                _ if has_item(name) => ("index", Some(format!("DROP INDEX {name}, ADD {item}"))),
                _ => ("index", Some(format!("ADD {item}"))),
            };
            additions.push(Addition::new(format!("the {kind} {name}"), step.map(|step| format!("{alter} {step}"))));
        }
        if let Some(found) = COLLATION.captures(&table.creation) {
            let sql = self.has_collation(&found[1])?.then(|| format!("{alter} DEFAULT COLLATE = {}", &found[1]));
            additions.push(Addition::new("its default collation", sql));
        }
        if !table.comment.is_empty() {
            additions.push(Addition::new("its comment", format!("{alter} COMMENT = {}", quoted(&table.comment))));
        }
        if !table.creation.contains("\n) ENGINE=InnoDB") {
            additions.push(Addition::new("its engine", None));
        }
        Ok(additions)
    }

    fn next_id(&self, table: &Blueprint) -> Option<Addition> {
        let sql = format!("ALTER TABLE {} AUTO_INCREMENT = {}", self.table_name(&table.place), table.next_id?);
        Some(Addition::new("the next id", sql))
    }

    fn foreign_key(&mut self, table: &Blueprint, key: &ForeignKey) -> Attempt<Option<Addition>> {
        let name = quote_identifier(&key.name);
        if self.creation(&table.place)?.contains(&format!("CONSTRAINT {name} FOREIGN KEY")) {
            return Ok(None);
        }
        let list = |names: &[String]| names.iter().map(|name| quote_identifier(name)).collect::<Vec<_>>().join(", ");
        // MariaDB fails to add it in place beside a generated column.
        let has_generated = table.shape.columns.iter().any(|column| column.generation.is_some());
        let algorithm = if has_generated { ", ALGORITHM = COPY" } else { "" };
        let sql = format!(
            "ALTER TABLE {} ADD CONSTRAINT {name} FOREIGN KEY ({}) REFERENCES {} ({}) {}{algorithm}",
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

impl MySql {
    /// In MySQL's usual mode, a check that has the zero date refuses every row.
    fn can_check(&self, condition: &str) -> bool {
        !(may_be_garbled(condition) || self.flavour == Flavour::MySql && condition.contains(ZERO_DATE))
    }

    /// One that this server has, and that also ignores case.
    fn collation_like(&mut self, collation: &str) -> Attempt<Option<String>> {
        let charset = collation.split('_').next().unwrap_or_default();
        let accents = if collation.ends_with("_as_ci") { "as" } else { "ai" };
        for suffix in [format!("0900_{accents}_ci"), format!("uca1400_{accents}_ci"), "general_ci".into()] {
            let choice = format!("{charset}_{suffix}");
            if collation.ends_with("_ci") && self.has_collation(&choice)? {
                return Ok(Some(choice));
            }
        }
        Ok(None)
    }

    /// The part of an ALTER TABLE that gives a column the source's definition, if that can be known.
    /// `collation` takes the place of the copy's.
    fn column_step(&self, table: &Blueprint, facts: &ColumnFacts, collation: Option<&str>) -> Option<String> {
        let column = &table.shape.columns[facts.position];
        let name = quote_identifier(&column.name);
        let parts = COLUMN.captures(items_of(&table.creation).find(|item| item.starts_with(&format!("{name} ")))?)?;
        let check = parts[2].rsplit_once(" CHECK (").map_or("", |(_, condition)| condition);
        if !self.can_check(check) || column.generation.is_some() && may_be_garbled(&parts[2]) {
            return None;
        }
        let rest = self.with_default(&parts[2], column, facts.default.as_ref())?;
        // The copy has the right labels, and the nearest collation that the target knows.
        let declared = self.definitions().declared_type(column);
        let collation = collation.map(|collation| format!(" COLLATE {collation}"));
        let (own_type, charset) = declared.split_at(declared.find(" CHARACTER SET ").unwrap_or(declared.len()));
        let charset = collation.map_or(charset.into(), |collate| {
            format!("{}{collate}", charset.split(" COLLATE ").next().unwrap_or_default())
        });
        let item = match &column.data_type {
            // MySQL's own type would round MariaDB's numbers.
            DataType::Json if parts[1].ends_with(" json") => format!("{}{rest}", &parts[1]),
            DataType::Json => format!("{} CHARACTER SET utf8mb4 COLLATE utf8mb4_bin{rest}", &parts[1]),
            DataType::Enum(_) | DataType::Set(_) | DataType::Uuid | DataType::Inet4 | DataType::Inet6 => {
                format!("{name} {own_type}{charset}{rest}")
            }
            data_type if data_type.has_charset() => format!("{}{charset}{rest}", &parts[1]),
            _ => format!("{}{rest}", &parts[1]),
        };
        if column.generation.is_none() || !rest.contains(" VIRTUAL") {
            return Some(format!("MODIFY COLUMN {item}"));
        }
        let previous = facts.position.checked_sub(1).map(|previous| &table.shape.columns[previous].name);
        let place = previous.map_or("FIRST".into(), |previous| format!("AFTER {}", quote_identifier(previous)));
        Some(format!("DROP COLUMN {name}, ADD COLUMN {item} {place}"))
    }

    /// A column's attributes, with its default as this server needs it.
    fn with_default(&self, attributes: &str, column: &Column, default: Option<&DefaultValue>) -> Option<String> {
        let printed = LITERAL_DEFAULT.captures(attributes);
        let literal = match (default, &printed) {
            (Some(DefaultValue::Unknown), _) | (Some(DefaultValue::Exact(_)), None) => return None,
            (Some(DefaultValue::Exact(bytes)), _) if column.is_binary() => format!("X'{}'", const_hex::encode(bytes)),
            // MariaDB rounds a literal to six digits at the table's next ALTER.
            (Some(DefaultValue::Exact(digits)), _) if column.data_type == DataType::Float => {
                format!("({} + 0)", str::from_utf8(digits).ok()?)
            }
            (Some(DefaultValue::Exact(text)), _) => quoted(str::from_utf8(text).ok()?),
            // MySQL takes any function but the present time only in parentheses.
            (Some(DefaultValue::Expression(call)), _) if !call.to_lowercase().starts_with("current_timestamp") => {
                return Some(attributes.replacen(&format!(" DEFAULT {call}"), &format!(" DEFAULT ({call})"), 1));
            }
            (_, Some(printed)) => printed[2].into(),
            (_, None) => return Some(attributes.into()),
        };
        let printed = printed?;
        // MySQL takes the default of a TEXT, a BLOB or JSON only as an expression.
        let literal =
            if column.is_unbounded() && self.flavour == Flavour::MySql { format!("({literal})") } else { literal };
        Some(format!("{}{literal}{}", &printed[1], &attributes[printed[0].len()..]))
    }
}
