//! Transactions on PostgreSQL. No setting and no lock outlasts one, so a pooler may give each to another backend.

use std::collections::BTreeSet;

use tokio::runtime::Handle;
use tokio_postgres::SimpleQueryRow;

use super::client::Client;
use super::definitions::table_name;
use crate::base::error::{Error, Result};
use crate::change::UnfitValues;
use crate::input::options::ReadOptions;
use crate::schema::sql::TableName;
use crate::tables::target::config::{Cast, ServerAddress};
use crate::tables::target::contract::{Attempt, Failure};
use crate::tables::target::lock_wait::LockPolicy;

/// Whatever the server's own settings are, values read and print one way, and a commit is on the disk.
const SETTINGS: &str = "SET CONSTRAINTS ALL DEFERRED; SELECT pg_backend_pid(), pg_catalog.set_config(name, value, true) FROM (VALUES \
    ('TimeZone', 'UTC'), ('DateStyle', 'ISO, YMD'), ('IntervalStyle', 'postgres'), ('standard_conforming_strings', 'on'), \
    ('extra_float_digits', '3'), ('jit', 'off'), ('row_security', 'off'), ('statement_timeout', '0'), ('lock_timeout', '0'), \
    ('idle_in_transaction_session_timeout', '0'), ('transaction_timeout', '0'), \
    ('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'local'))) AS wanted (name, value) \
    WHERE current_setting(name, true) IS NOT NULL";

/// The first half of the key of a lock, which sets binferry's apart.
pub(super) const LOCK_CLASS: u32 = 0x6269_6E66;

pub struct Postgres {
    pub(super) client: Client,
    is_in_transaction: bool,
    /// The second half of the key of the lock that each transaction takes.
    pub(super) lock_key: Option<u32>,
    /// Users' triggers count on their own path, so the catalog only comes first in it.
    search_path: String,
    pub(super) casts: Vec<Cast>,
    pub(super) substitutes: bool,
    pub(super) remarks: BTreeSet<String>,
    locks: LockPolicy,
}

pub(super) fn text_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

impl Postgres {
    pub fn connect(
        address: &ServerAddress,
        database: &str,
        casts: &[Cast],
        runtime: &Handle,
        options: &ReadOptions,
    ) -> Result<Self> {
        let mut target = Self {
            client: Client::connect(&address.server, database, &address.tls, runtime)?,
            is_in_transaction: false,
            lock_key: None,
            search_path: String::new(),
            casts: casts.to_vec(),
            substitutes: options.policy.unfit_values == UnfitValues::Substitute,
            remarks: BTreeSet::new(),
            locks: LockPolicy { limit: address.lock_timeout, stop: options.stop.clone() },
        };
        let encoding = target.values("SHOW server_encoding")?.concat();
        if encoding != "UTF8" {
            return Err(Error::usage(format!(
                "the target's database has the encoding {encoding}, which cannot hold all text; create it with ENCODING 'UTF8'"
            )));
        }
        let of_citext =
            target.values("SELECT extnamespace::regnamespace FROM pg_catalog.pg_extension WHERE extname = 'citext'")?;
        if casts.contains(&Cast::Citext) && of_citext.is_empty() {
            return Err(Error::usage(
                "COPY_CASTS has citext, and the target lacks that; run CREATE EXTENSION citext there",
            ));
        }
        let own_path =
            target.values("SELECT pg_catalog.quote_ident(pg_catalog.unnest(pg_catalog.current_schemas(false)))")?;
        target.search_path = [vec!["pg_catalog".into()], own_path, of_citext].concat().join(", ");
        target.end_transaction("COMMIT")?;
        Ok(target)
    }

    pub(super) fn begin(&mut self, mode: &str) -> Attempt<()> {
        let mut sql = format!("BEGIN ISOLATION LEVEL {mode}; ");
        if !self.search_path.is_empty() {
            sql += &format!("SET LOCAL search_path = {}; ", self.search_path);
        }
        sql += SETTINGS;
        let mut process_id = String::new();
        self.client.run(&sql, &mut |row| {
            process_id = row.get(0).unwrap_or("0").into();
            Ok(())
        })?;
        self.client.process_id = process_id;
        self.is_in_transaction = true;
        self.take_lock()
    }

    pub(super) fn take_lock(&mut self) -> Attempt<()> {
        let Some(key) = self.lock_key else { return Ok(()) };
        self.run(format!("SELECT pg_advisory_xact_lock({LOCK_CLASS}, {key})"), &mut |_| Ok(())).map(drop)
    }

    pub(super) fn run(
        &mut self,
        sql: impl AsRef<[u8]>,
        visit: &mut dyn FnMut(&SimpleQueryRow) -> Result<()>,
    ) -> Attempt<u64> {
        let sql = str::from_utf8(sql.as_ref()).map_err(|_| Failure::Rejected("a value is no text in UTF-8".into()))?;
        if !self.is_in_transaction {
            self.begin("READ COMMITTED")?;
        }
        self.client.run(sql, visit)
    }

    pub(super) fn define(&mut self, sql: impl AsRef<str>) -> Attempt<()> {
        self.run(sql.as_ref(), &mut |_| Ok(())).map(drop)
    }

    pub(super) fn rows<const N: usize>(&mut self, sql: impl AsRef<[u8]>) -> Attempt<Vec<[String; N]>> {
        let mut rows = Vec::new();
        self.run(sql, &mut |row| {
            rows.push(std::array::from_fn(|index| row.get(index).unwrap_or_default().to_owned()));
            Ok(())
        })?;
        Ok(rows)
    }

    /// The first value of each row.
    pub(super) fn values(&mut self, sql: impl AsRef<[u8]>) -> Attempt<Vec<String>> {
        Ok(self.rows(sql)?.into_iter().map(|[value]| value).collect())
    }

    pub(super) fn end_transaction(&mut self, statement: &str) -> Attempt<()> {
        if self.is_in_transaction {
            self.define(statement)?;
            self.is_in_transaction = false;
        }
        Ok(())
    }

    /// The transaction goes on after a failure that is the statement's own.
    pub(super) fn try_define(&mut self, sql: &str) -> Attempt<()> {
        let outcome = self.define(format!("SAVEPOINT trying; {sql}; RELEASE trying"));
        if matches!(&outcome, Err(failure) if !matches!(failure, Failure::Failed(_))) {
            self.define("ROLLBACK TO trying; RELEASE trying")?;
        }
        outcome
    }

    /// Call this before DDL. Checks that are deferred would stand in its way.
    pub(super) fn lock(&mut self, name: &TableName) -> Attempt<()> {
        let table = table_name(name);
        self.define("SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED")?;
        let mut wait = self.locks.begin();
        // This is longer than the time after which autovacuum gives way.
        let sql = format!("SET LOCAL lock_timeout = '1200ms'; LOCK {table}; SET LOCAL lock_timeout = 0");
        loop {
            match self.try_define(&sql) {
                Err(Failure::Blocked(_)) => {}
                outcome => return outcome,
            }
            let sessions = self.values(format!(
                "SELECT DISTINCT pid FROM pg_locks WHERE relation = to_regclass({}) AND granted AND pid <> pg_backend_pid()",
                text_literal(&table)
            ))?;
            wait.bear(&table, &sessions)?;
        }
    }
}
