//! What the schema needs to know of the session that ran a statement.

use super::Connection;
use super::sql::Dialect;
use super::sql::ddl::{Create, ForeignKey};
use crate::binlog::charset::Charset;
use crate::binlog::format::Flavour;

/// The session that ran a statement.
#[derive(Debug, Clone, Copy)]
pub struct Context {
    pub connection: Connection,
    pub dialect: Dialect,
    pub server_charset: Option<Charset>,
    /// It made what it names, whatever its `IF NOT EXISTS` allows.
    pub surely_created: bool,
    /// The log would say so if it had made an InnoDB table.
    pub marks_innodb_ddl: bool,
    /// The server marks each statement that uses a temporary table, but for RENAME TABLE.
    pub may_use_temporary: bool,
    /// It is the server's spelling of a CREATE ... SELECT, whose rows follow.
    pub is_from_query: bool,
    pub forgets_inline_keys: bool,
}

impl Context {
    /// For a statement that is no part of a log, and so describes what is there.
    pub fn outside_log(dialect: Dialect) -> Self {
        Self {
            connection: Connection::default(),
            dialect,
            server_charset: None,
            surely_created: true,
            marks_innodb_ddl: false,
            may_use_temporary: true,
            is_from_query: false,
            forgets_inline_keys: false,
        }
    }

    pub(super) fn keeps(&self, key: &ForeignKey) -> bool {
        !(key.is_inline && self.forgets_inline_keys)
    }

    /// MySQL logs `CREATE TABLE IF NOT EXISTS` even when it finds the table; MariaDB only when it makes it.
    pub fn may_have_found(&self, create: &Create) -> bool {
        create.if_not_exists && self.dialect.flavour == Flavour::MySql && !self.surely_created
    }
}
