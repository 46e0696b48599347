//! What a DDL statement does.

use super::charset::CharsetChoice;
use super::{Alter, Create};
use crate::schema::sql::TableName;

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
