//! The unique key by which a table is cut into ranges, and the SQL that compares with it.
//!
//! The server does all comparing. Ranges that meet at a literal cover each row once, as long as the index has its rows
//! in the order in which the server compares them. That does not hold for every index, so a key is used only if all of
//! its parts are of kinds that the tests have compared with SELECT.

use crate::binlog::charset::Charset;
use crate::binlog::format::Flavour;
use crate::schema::sql::ddl::DataType;
use crate::schema::sql::quote_identifier;
use crate::schema::{ColumnDef, TableDef};

pub struct Key {
    /// Quoted.
    pub index: String,
    parts: Vec<KeyPart>,
}

struct KeyPart {
    position: usize,
    column: ColumnDef,
    is_descending: bool,
}

/// Each is that of utf8mb4, utf8mb3, latin1 or ascii, where the charset has it.
const PROVED_COLLATIONS: &[&str] = &[
    "bin",
    "general_ci",
    "swedish_ci",
    "unicode_ci",
    "unicode_520_ci",
    "uca1400_ai_ci",
    "uca1400_as_cs",
    "0900_ai_ci",
    "0900_as_ci",
    "0900_as_cs",
    "0900_bin",
];

/// Whether an index on all of this column is known to keep the order in which its values compare.
fn has_proved_order(column: &ColumnDef, collation: &str, flavour: Flavour) -> bool {
    use DataType::*;
    match column.data_type {
        Integer { .. } | Decimal | Float | Double | Bit | Year { two_digits: false } | Enum(_) | Set(_) => true,
        Date | Time { .. } | DateTime { .. } | Timestamp { .. } | Uuid | Inet4 | Inet6 => true,
        // MariaDB orders such an index with the padding, and compares without it.
        Char { .. } if flavour == Flavour::MariaDb && collation.contains("_0900_") => false,
        Char { .. } | VarChar { .. } => {
            let (charset, order) = collation.split_once('_').unwrap_or_default();
            column.charset == Some(Charset::Binary)
                || ["utf8mb4", "utf8mb3", "utf8", "latin1", "ascii"].contains(&charset)
                    && PROVED_COLLATIONS.contains(&order)
        }
        _ => false,
    }
}

/// The columns of `SHOW INDEX`.
mod shown {
    pub const NON_UNIQUE: usize = 1;
    pub const INDEX: usize = 2;
    pub const COLUMN: usize = 4;
    pub const DIRECTION: usize = 5;
    pub const PREFIX: usize = 7;
    pub const NULLABLE: usize = 9;
    pub const KIND: usize = 10;
    /// `Ignored` on MariaDB, and `Visible` on MySQL.
    pub const USE: usize = 13;
}

impl Key {
    /// The first index in the rows of `SHOW INDEX` that tells all rows apart and keeps them in order.
    /// `columns` are the rows of `SHOW FULL COLUMNS`.
    pub fn choose(
        indexes: &[Vec<String>],
        columns: &[Vec<String>],
        table: &TableDef,
        flavour: Flavour,
    ) -> Option<Self> {
        let cell = |row: &[String], column: usize| row.get(column).cloned().unwrap_or_default();
        let part = |row: &Vec<String>| {
            let is_unused = cell(row, shown::USE) == if flavour == Flavour::MariaDb { "YES" } else { "NO" };
            let is_unique = cell(row, shown::NON_UNIQUE) == "0" && cell(row, shown::NULLABLE) != "YES";
            let position = table.position(&cell(row, shown::COLUMN))?;
            let column = table.columns[position].clone();
            let collation = columns.iter().find(|shown| cell(shown, 0) == column.name).map(|shown| cell(shown, 2))?;
            let is_ordered = cell(row, shown::KIND) == "BTREE"
                && cell(row, shown::PREFIX).is_empty()
                && has_proved_order(&column, &collation, flavour);
            let is_descending = cell(row, shown::DIRECTION) == "D";
            (is_unique && !is_unused && is_ordered).then_some(KeyPart { position, column, is_descending })
        };
        let is_hidden = |row: &&Vec<String>| table.has_implicit_period() && cell(row, shown::COLUMN) == "row_end";
        indexes.chunk_by(|a, b| a.get(shown::INDEX) == b.get(shown::INDEX)).find_map(|rows| {
            let parts = rows.iter().filter(|row| !is_hidden(row)).map(part).collect::<Option<_>>()?;
            Some(Self { index: quote_identifier(&cell(&rows[0], shown::INDEX)), parts })
        })
    }

    pub fn names(&self) -> Vec<String> {
        self.parts.iter().map(|part| part.column.name.clone()).collect()
    }

    pub fn positions(&self) -> Vec<usize> {
        self.parts.iter().map(|part| part.position).collect()
    }

    /// Its columns with their directions. Ranges of two keys fit together only if these are the same.
    pub fn order(&self) -> Vec<String> {
        self.parts.iter().map(|part| format!("{}{}", part.column.name, part.direction())).collect()
    }

    pub fn order_by(&self) -> String {
        let term = |part: &KeyPart| format!("{}{}", part.name(), part.direction());
        format!("ORDER BY {}", self.parts.iter().map(term).collect::<Vec<_>>().join(", "))
    }

    /// What to select for [`Self::literals`].
    pub fn select_list(&self) -> String {
        self.parts.iter().map(KeyPart::selected).collect::<Vec<_>>().join(", ")
    }

    pub fn literals(&self, selected: Vec<String>) -> Vec<String> {
        let literal = |(part, text): (&KeyPart, String)| match part.column.data_type {
            // Without an exponent it would be a DECIMAL.
            DataType::Float | DataType::Double if !text.contains('e') => format!("{text}e0"),
            _ => text,
        };
        self.parts.iter().zip(selected).map(literal).collect()
    }

    /// The rows that follow the one with these literals.
    pub fn after(&self, literals: &[String]) -> String {
        self.alternatives(literals, true).join(" OR ")
    }

    /// The rows up to the one with these literals, and that one.
    pub fn through(&self, literals: &[String]) -> String {
        let mut alternatives = self.alternatives(literals, false);
        alternatives.push(self.equalities(literals).join(" AND "));
        alternatives.join(" OR ")
    }

    /// They are spelled out, because `(a, b) > (x, y)` makes the server scan from the start.
    fn alternatives(&self, literals: &[String], is_later: bool) -> Vec<String> {
        let alternative = |(index, (part, literal)): (usize, (&KeyPart, &String))| {
            let mut terms = self.equalities(&literals[..index]);
            terms.push(part.beyond(literal, is_later != part.is_descending));
            terms.join(" AND ")
        };
        self.parts.iter().zip(literals).enumerate().map(alternative).collect()
    }

    fn equalities(&self, literals: &[String]) -> Vec<String> {
        self.parts.iter().zip(literals).map(|(part, literal)| format!("{} = {literal}", part.compared())).collect()
    }
}

impl KeyPart {
    fn name(&self) -> String {
        quote_identifier(&self.column.name)
    }

    fn direction(&self) -> &'static str {
        if self.is_descending { " DESC" } else { "" }
    }

    fn compared(&self) -> String {
        match self.column.data_type {
            DataType::Set(_) => format!("CAST({} AS UNSIGNED)", self.name()),
            _ => self.name(),
        }
    }

    fn selected(&self) -> String {
        use DataType::*;
        let name = self.name();
        match self.column.data_type {
            Set(_) => self.compared(),
            Integer { .. } | Decimal | Bit | Year { .. } | Enum(_) => format!("{name} + 0"),
            Float | Double => format!("{name} * 1e0"),
            Date | Time { .. } | DateTime { .. } | Timestamp { .. } | Uuid | Inet4 | Inet6 => {
                format!("QUOTE(CAST({name} AS CHAR))")
            }
            _ => format!("CONCAT('_', CHARSET({name}), ' X''', HEX({name}), '''')"),
        }
    }

    fn beyond(&self, literal: &str, is_greater: bool) -> String {
        // An index on an ENUM serves equalities only.
        if let (DataType::Enum(labels), Ok(number)) = (&self.column.data_type, literal.parse::<usize>()) {
            let numbers = if is_greater { number + 1..labels.len() + 1 } else { 0..number };
            let list: Vec<_> = numbers.map(|number| number.to_string()).collect();
            return if list.is_empty() { "FALSE".into() } else { format!("{} IN ({})", self.name(), list.join(", ")) };
        }
        format!("{} {} {literal}", self.compared(), if is_greater { '>' } else { '<' })
    }
}
