//! What a DDL statement does, and to what.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DdlKind(pub DdlVerb, pub DdlObject);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DdlVerb {
    Create,
    Alter,
    Rename,
    Drop,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum DdlObject {
    Database,
    Table,
    Index,
    Sequence,
    View,
    Trigger,
    Procedure,
    Function,
    Event,
    Package,
}

impl DdlVerb {
    pub(super) fn named(keyword: &str) -> Option<Self> {
        [Self::Create, Self::Alter, Self::Rename, Self::Drop].into_iter().find(|verb| verb.keyword() == keyword)
    }

    pub fn keyword(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Alter => "ALTER",
            Self::Rename => "RENAME",
            Self::Drop => "DROP",
        }
    }
}

impl DdlObject {
    pub(super) fn named(keyword: &str) -> Option<Self> {
        use DdlObject::*;
        let all = [Database, Table, Index, Sequence, View, Trigger, Procedure, Function, Event, Package];
        match keyword {
            "SCHEMA" => Some(Database),
            "TABLES" => Some(Table),
            _ => all.into_iter().find(|object| object.keyword() == keyword),
        }
    }

    pub fn keyword(self) -> &'static str {
        match self {
            Self::Database => "DATABASE",
            Self::Table => "TABLE",
            Self::Index => "INDEX",
            Self::Sequence => "SEQUENCE",
            Self::View => "VIEW",
            Self::Trigger => "TRIGGER",
            Self::Procedure => "PROCEDURE",
            Self::Function => "FUNCTION",
            Self::Event => "EVENT",
            Self::Package => "PACKAGE",
        }
    }
}

impl DdlKind {
    /// What it does to a table, of which an index is a part. `None` if it is about something else.
    pub fn table_verb(self) -> Option<DdlVerb> {
        match self {
            Self(DdlVerb::Rename, DdlObject::Table) | Self(_, DdlObject::Index) => Some(DdlVerb::Alter),
            Self(verb, DdlObject::Table) => Some(verb),
            _ => None,
        }
    }
}

/// As in `CREATE TABLE`.
impl fmt::Display for DdlKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.0.keyword(), self.1.keyword())
    }
}
