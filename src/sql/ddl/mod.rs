//! CREATE, ALTER, RENAME and DROP, reduced to what they do to columns, keys, charsets and names.

mod alter;
mod column;
mod constraint;
mod create;
mod data_type;
mod labels;

use serde::{Deserialize, Serialize};

use super::{Cursor, TableName};
use crate::binlog::charset::Charset;
use crate::binlog::format::Flavour;
pub use alter::{Alter, Alteration};
pub use column::{ColumnSpec, Place};
pub use constraint::{Cascade, Period};
pub use create::{Create, Origin, Selected, TableOptions};
pub use data_type::DataType;

pub struct Ddl {
    /// Such as `CREATE TABLE`.
    pub kind: String,
    pub action: Action,
}

pub enum Action {
    CreateDatabase {
        name: String,
        charset: CharsetChoice,
        if_not_exists: bool,
        or_replace: bool,
    },
    AlterDatabase {
        name: String,
        charset: CharsetChoice,
    },
    DropDatabase(String),
    CreateTable(Box<Create>),
    AlterTable(Box<Alter>),
    Rename {
        pairs: Vec<(TableName, TableName)>,
        if_exists: bool,
    },
    DropTables {
        names: Vec<TableName>,
        temporary: bool,
    },
    /// A view, routine, trigger or event, or a change to a sequence's numbers: no columns change.
    Other(TableName),
    /// The table is named, but what happened to it could not be read.
    Unreadable(TableName),
}

impl Action {
    /// The tables whose definitions it may change. A name without a table stands for a database's own charset.
    pub fn touches(&self) -> Vec<TableName> {
        match self {
            Self::CreateDatabase { if_not_exists: true, .. }
            | Self::DropTables { temporary: true, .. }
            | Self::Other(_) => Vec::new(),
            Self::CreateDatabase { name, .. } | Self::AlterDatabase { name, .. } | Self::DropDatabase(name) => {
                vec![TableName::new(name, "")]
            }
            Self::CreateTable(create) => (!create.temporary).then(|| create.name.clone()).into_iter().collect(),
            Self::AlterTable(alter) => [&alter.new_name, &alter.split_off, &alter.absorbed]
                .into_iter()
                .flatten()
                .chain([&alter.name])
                .cloned()
                .collect(),
            Self::Rename { pairs, .. } => pairs.iter().flat_map(|(from, to)| [from.clone(), to.clone()]).collect(),
            Self::DropTables { names, .. } => names.clone(),
            Self::Unreadable(name) => vec![name.clone()],
        }
    }
}

/// The charset that a server, a database or a table hands down.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct DefaultCharset {
    /// `None` if it is unknown.
    pub charset: Option<Charset>,
    /// It is only the likeliest one.
    pub is_assumed: bool,
}

impl DefaultCharset {
    pub fn certain(charset: Option<Charset>) -> Self {
        Self { charset, is_assumed: false }
    }

    pub fn assumed(self) -> Self {
        Self { is_assumed: self.charset.is_some(), ..self }
    }

    pub fn if_certain(self) -> Option<Charset> {
        self.charset.filter(|_| !self.is_assumed)
    }
}

/// What a statement says about a charset.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum CharsetChoice {
    #[default]
    Unstated,
    /// That of the enclosing database or server.
    Default,
    Named(Charset),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IndexKind {
    Primary,
    Unique,
    Plain,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Index {
    /// Empty until the server's default name is given.
    pub name: String,
    pub kind: IndexKind,
    /// Each column, with the length of its prefix if it has one.
    pub parts: Vec<(String, Option<u32>)>,
    pub using_hash: bool,
    /// It ends in the table's period, whose end and start become its last two parts once it is in a table.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub without_overlaps: bool,
}

impl Ddl {
    /// `None` for statements about accounts, servers and whatever else is never published.
    pub fn parse(mut cursor: Cursor) -> Option<Self> {
        let verb = cursor.keyword();
        cursor.advance();
        let or_replace = cursor.eat_all(&["OR", "REPLACE"]);
        let (mut temporary, mut unique) = (false, false);
        let object = loop {
            let word = cursor.keyword();
            cursor.advance();
            match word.as_str() {
                "TEMPORARY" => temporary = true,
                "UNIQUE" => unique = true,
                "ONLINE" | "OFFLINE" | "IGNORE" | "FULLTEXT" | "SPATIAL" | "VECTOR" | "AGGREGATE" => {}
                "ALGORITHM" | "SQL" => cursor = cursor.peek().peek(),
                "DEFINER" => skip_definer(&mut cursor),
                "SCHEMA" => break "DATABASE".to_owned(),
                "TABLES" => break "TABLE".to_owned(),
                _ => break word,
            }
        };
        if object == "PACKAGE" {
            cursor.eat("BODY");
        }
        let if_not_exists = cursor.eat_all(&["IF", "NOT", "EXISTS"]);
        let if_exists = cursor.eat_all(&["IF", "EXISTS"]);
        let action = match (verb.as_str(), object.as_str()) {
            (_, "DATABASE") => database(&verb, cursor, if_not_exists, or_replace)?,
            ("CREATE", "TABLE" | "SEQUENCE") => {
                let name = cursor.table_name()?;
                let header = Create { name: name.clone(), temporary, if_not_exists, ..Create::default() };
                let create = if object == "TABLE" { header.parse_body(cursor) } else { Some(header.sequence()) };
                create.map_or(Action::Unreadable(name), |create| Action::CreateTable(Box::new(create)))
            }
            ("ALTER", "TABLE") => {
                let name = cursor.table_name()?;
                Alter::parse(name.clone(), cursor)
                    .map_or(Action::Unreadable(name), |alter| Action::AlterTable(alter.into()))
            }
            ("CREATE", "INDEX") => {
                Action::AlterTable(Alter::create_index(cursor, unique, or_replace, if_not_exists)?.into())
            }
            ("DROP", "INDEX") => Action::AlterTable(Alter::drop_index(cursor)?.into()),
            ("RENAME", "TABLE") => Action::Rename { pairs: list(&mut cursor, rename_pair)?, if_exists },
            ("DROP", "TABLE" | "SEQUENCE") => {
                Action::DropTables { names: list(&mut cursor, Cursor::table_name)?, temporary }
            }
            (_, "VIEW" | "SEQUENCE") => Action::Other(cursor.table_name()?),
            (_, "TRIGGER" | "PROCEDURE" | "FUNCTION" | "EVENT" | "PACKAGE") => {
                Action::Other(TableName::new(cursor.table_name()?.database, ""))
            }
            _ => return None,
        };
        Some(Self { kind: format!("{verb} {object}"), action })
    }
}

fn list<'a, T>(cursor: &mut Cursor<'a>, item: fn(&mut Cursor<'a>) -> Option<T>) -> Option<Vec<T>> {
    let mut items = vec![item(cursor)?];
    while cursor.take(b',') {
        items.push(item(cursor)?);
    }
    Some(items)
}

fn skip_definer(cursor: &mut Cursor) {
    cursor.take(b'=');
    cursor.advance();
    if cursor.at(b'(') {
        cursor.skip();
    }
    // An unquoted host is several tokens.
    while cursor.take(b'@') || cursor.take(b'.') || cursor.take(b'-') {
        cursor.advance();
    }
}

fn skip_wait(cursor: &mut Cursor) {
    cursor.eat("NOWAIT");
    if cursor.eat("WAIT") {
        cursor.advance();
    }
}

fn rename_pair(cursor: &mut Cursor) -> Option<(TableName, TableName)> {
    let from = cursor.table_name()?;
    skip_wait(cursor);
    cursor.eat("TO").then_some(())?;
    Some((from, cursor.table_name()?))
}

fn database(verb: &str, mut cursor: Cursor, if_not_exists: bool, or_replace: bool) -> Option<Action> {
    let is_option = cursor.is_any(&["DEFAULT", "CHARACTER", "CHAR", "COLLATE"])
        || cursor.is_any(&["CHARSET", "COMMENT"])
            && !cursor.peek().is_any(&["DEFAULT", "CHARACTER", "CHARSET", "COLLATE"]);
    let name = if verb == "ALTER" && is_option { cursor.database.to_owned() } else { cursor.name()?.into_owned() };
    let mut options = TableOptions::default();
    while !cursor.at_end() {
        options.read_one(&mut cursor)?;
    }
    let charset = options.charset;
    match verb {
        "CREATE" => Some(Action::CreateDatabase { name, charset, if_not_exists, or_replace }),
        "ALTER" => Some(Action::AlterDatabase { name, charset }),
        "DROP" => Some(Action::DropDatabase(name)),
        _ => None,
    }
}

impl CharsetChoice {
    /// Reads a `CHARACTER SET` or `COLLATE` clause if one is here. `None` for a charset that is not known.
    fn read(&mut self, cursor: &mut Cursor) -> Option<bool> {
        let is_collation = cursor.eat("COLLATE");
        if !(is_collation
            || cursor.eat("CHARSET")
            || cursor.eat_all(&["CHARACTER", "SET"])
            || cursor.eat_all(&["CHAR", "SET"]))
        {
            return Some(false);
        }
        cursor.take(b'=');
        let flavour = cursor.dialect().flavour;
        let named = |charset| match charset {
            Charset::Utf8 if flavour == Flavour::MySql => Self::Named(Charset::Utf8mb3),
            _ => Self::Named(charset),
        };
        if cursor.eat("DEFAULT") {
            if !is_collation && *self == Self::Unstated {
                *self = Self::Default;
            }
        } else if !is_collation {
            *self = named(Charset::named(&cursor.name()?)?);
        } else if let Some(charset) = Charset::of_collation_name(&cursor.name()?) {
            *self = named(charset);
        }
        Some(true)
    }

    pub fn resolve(self, unstated: DefaultCharset, default: DefaultCharset) -> DefaultCharset {
        match self {
            Self::Unstated => unstated,
            Self::Default => default,
            Self::Named(charset) => DefaultCharset::certain(Some(charset)),
        }
    }
}
