//! What a copy asks of its source, beside the log and the loads.

use super::model::{Details, Index};
use crate::base::error::{Error, Remedy, Result};
use crate::binlog::format::Flavour;
use crate::input::source::server::{self, Answer, Catalog};
use crate::schema::Record;
use crate::schema::sql::ddl::{Cascade, IndexKind, KeyPart};
use crate::schema::sql::{TableName, quote_text};

const CHOOSE_OTHER_TARGET: Remedy = Remedy::new("Set PRODUCER_HOST to another server");

/// It connects when it is first asked.
pub trait Source: Send {
    /// For what only the server can work out. The session reads values as a load's does.
    fn catalog(&mut self) -> Result<&mut Catalog>;

    /// The tables that the account may see.
    fn names(&mut self) -> Result<Vec<TableName>>;

    fn close(&mut self);

    /// Fails if it cannot feed a copy. `mark` is a lock that the target's session holds.
    fn inspect(&mut self, mark: &str) -> Result<SourceTraits>;

    /// The foreign keys that change the table's rows now. `None` if it is a sequence, or is gone.
    fn cascades(&mut self, name: &TableName) -> Result<Option<Vec<Cascade>>>;

    /// False if the name is free, or is that of a view or a sequence. A table that is hidden may be there.
    fn may_have_table(&mut self, name: &TableName) -> Result<bool>;

    fn details(&mut self, name: &TableName) -> Result<Details>;
}

pub struct ServerSource {
    settings: server::Settings,
    catalog: Option<Catalog>,
}

#[derive(Clone, Copy)]
pub struct SourceTraits {
    pub flavour: Flavour,
    pub logs_cascades: bool,
}

impl ServerSource {
    pub fn new(settings: &server::Settings) -> Self {
        Self { settings: settings.clone(), catalog: None }
    }
}

impl Source for ServerSource {
    fn catalog(&mut self) -> Result<&mut Catalog> {
        let connect = || {
            let mut catalog = Catalog::connect(&self.settings)?;
            catalog.connection().rows("SET SESSION time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES'")?;
            Ok::<_, Error>(catalog)
        };
        let catalog = self.catalog.take().map_or_else(connect, Ok)?;
        Ok(self.catalog.insert(catalog))
    }

    fn names(&mut self) -> Result<Vec<TableName>> {
        self.catalog()?.tables()
    }

    fn close(&mut self) {
        if let Some(mut catalog) = self.catalog.take() {
            catalog.connection().quit();
        }
    }

    fn inspect(&mut self, mark: &str) -> Result<SourceTraits> {
        let address = self.settings.address();
        let catalog = self.catalog()?;
        if !catalog.connection().value(&format!("SELECT IS_USED_LOCK({})", quote_text(mark)))?.is_empty() {
            return Err(
                Error::usage(format!("the target is the source {address} itself")).with_remedy(CHOOSE_OTHER_TARGET)
            );
        }
        if let Some(obstacle) = catalog.obstacle_to_whole_rows()? {
            return Err(Error::usage(format!("a copy needs whole rows in the log, but {address} has {obstacle}")));
        }
        let logs_cascades = catalog.logs_cascades()?;
        Ok(SourceTraits { flavour: catalog.connection().flavour, logs_cascades })
    }

    fn cascades(&mut self, name: &TableName) -> Result<Option<Vec<Cascade>>> {
        Ok(match self.catalog()?.table(name)? {
            Some(Record::Table { definition, .. }) => (!definition.sequence).then(|| definition.cascades.clone()),
            _ => self.may_have_table(name)?.then(Vec::new),
        })
    }

    fn may_have_table(&mut self, name: &TableName) -> Result<bool> {
        let connection = self.catalog()?.connection();
        match connection.ask(&format!("SELECT 1 FROM {} LIMIT 0", name.quoted()))? {
            Answer::Refused(refusal) if refusal.is_missing_table() => return Ok(false),
            Answer::Refused(_) | Answer::Given(_) => {}
        }
        let kinds = connection
            .rows(&format!("SELECT table_name, table_type FROM information_schema.tables WHERE {}", naming(name)))?;
        let is_view_or_sequence = |row: &Vec<String>| match &row[..] {
            [table, kind] => *table == name.table && ["VIEW", "SEQUENCE"].contains(&kind.as_str()),
            _ => false,
        };
        Ok(!kinds.iter().any(is_view_or_sequence))
    }

    fn details(&mut self, name: &TableName) -> Result<Details> {
        let connection = self.catalog()?.connection();
        let columns = connection.rows(&format!(
            "SELECT column_name, collation_name, generation_expression, column_type FROM information_schema.columns WHERE {}",
            naming(name)
        ))?;
        let parts = connection.rows(&format!(
            "SELECT index_name, column_name, sub_part FROM information_schema.statistics WHERE {} AND non_unique = 1 \
             AND index_type IN ('BTREE', 'HASH') ORDER BY index_name, seq_in_index",
            naming(name)
        ))?;
        let pairs = |field: usize| {
            let pair = |row: &Vec<String>| {
                Some((row.first()?.clone(), row.get(field).filter(|text| !text.is_empty())?.clone()))
            };
            columns.iter().filter_map(pair).collect()
        };
        let index = |rows: &[Vec<String>]| {
            let part =
                |row: &Vec<String>| Some(KeyPart { column: row.get(1)?.clone(), prefix: row.get(2)?.parse().ok() });
            Some(Index::new(rows[0].first()?, IndexKind::Plain, rows.iter().map(part).collect::<Option<_>>()?))
        };
        let indexes = parts.chunk_by(|a, b| a.first() == b.first()).filter_map(index).collect();
        // An expression sees the zeros that such a column is shown with.
        let has_zerofill = columns.iter().any(|row| row.last().is_some_and(|declared| declared.ends_with("zerofill")));
        let mut expressions: Vec<(String, String)> = pairs(2);
        expressions.retain(|(_, expression)| !has_zerofill || expression.starts_with("ROW "));
        Ok(Details { collations: pairs(1), expressions, plain_indexes: (!columns.is_empty()).then_some(indexes) })
    }
}

impl Drop for ServerSource {
    fn drop(&mut self) {
        self.close();
    }
}

/// The condition that finds a table in `information_schema`.
pub fn naming(name: &TableName) -> String {
    format!("table_schema = {} AND table_name = {}", quote_text(&name.database), quote_text(&name.table))
}
