//! The two tables of the ledger, in SQL that every target takes.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::records::{CopyPosition, TableRecord};
use crate::base::error::{Error, Remedy, Result};
use crate::base::random;
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::{DataType, IndexKind, KeyPart};
use crate::tables::model::{Cell, Column, Index, Shape, Tuple};
use crate::tables::target::{Failure, Target};

const REMAKE_LEDGER: Remedy = Remedy::new(
    "Drop binferry_positions and binferry_tables there, and run once with COPY_TAKE_OVER=true to load the copy \
     again",
);

const DATABASE: &str = "binferry";
const POSITIONS: &str = "binferry_positions";
const TABLES: &str = "binferry_tables";

/// One client's view of it.
pub struct Ledger {
    client: String,
}

pub struct PositionRow {
    /// The process that may write.
    pub run: String,
    pub position: CopyPosition,
}

pub struct OwnedTable {
    /// As the target spells it.
    pub target_name: String,
    pub client: String,
    pub record: String,
}

impl OwnedTable {
    pub fn record(&self) -> Result<TableRecord> {
        from_json(&self.record)
    }
}

/// Both have a key, two short texts and JSON.
fn shape_of(table: &str) -> Shape {
    let [key, first, second, json] = match table {
        POSITIONS => ["client", "run", "write_id", "position"],
        _ => ["target_name", "client", "state", "record"],
    };
    let short = |name| Column::plain(name, DataType::VarChar { length: 300 });
    Shape {
        columns: vec![short(key), short(first), short(second), Column::plain(json, DataType::Text { size: 4 })],
        key: vec![0],
        indexes: vec![Index::new(table, IndexKind::Primary, vec![KeyPart::whole(key)])],
        ..Shape::default()
    }
}

fn name_of(table: &str) -> TableName {
    TableName::new(DATABASE, table)
}

impl Ledger {
    pub fn new(client: &str) -> Self {
        Self { client: client.to_owned() }
    }

    pub fn places() -> [TableName; 2] {
        [POSITIONS, TABLES].map(name_of)
    }

    pub fn database() -> String {
        DATABASE.into()
    }

    pub fn exists(target: &mut dyn Target) -> Result<bool> {
        Ok(target.describe(&name_of(TABLES))?.is_some())
    }

    /// Makes the tables that are missing, and commits.
    pub fn create(target: &mut dyn Target) -> Result<()> {
        for table in [POSITIONS, TABLES] {
            if target.describe(&name_of(table))?.is_none()
                && let Err(failure) = target.create(&name_of(table), &shape_of(table))
            {
                // Another client may be making it at this moment.
                return Err(Error::unavailable(format!("the target cannot make {table}: {}", failure.into_reason()?)));
            }
        }
        Ok(target.commit()?)
    }

    /// With `locks`, it waits for a commit that is under way, and keeps others out until this transaction ends.
    pub fn position(&self, target: &mut dyn Target, locks: bool) -> Result<Option<PositionRow>> {
        let clauses = format!(
            "WHERE client = {}{}",
            literal(target, &self.client),
            if locks { target.locking_clause() } else { "" }
        );
        let Some([_, run, _, json]) = read(target, POSITIONS, &clauses)?.pop() else { return Ok(None) };
        let version = from_json::<serde_json::Value>(&json)?["version"].as_u64().unwrap_or_default();
        if version > CopyPosition::VERSION.into() {
            return Err(Error::lasting(format!(
                "the target's ledger has format version {version}, from a newer binferry; upgrade this one"
            )));
        }
        Ok(Some(PositionRow { run, position: from_json(&json)? }))
    }

    /// From the commit on, only this run can write the position.
    pub fn claim_position(&self, target: &mut dyn Target, run: &str, position: &CopyPosition) -> Result<()> {
        let delete = format!(
            "DELETE FROM {} WHERE client = {}",
            target.table_name(&name_of(POSITIONS)),
            literal(target, &self.client)
        );
        target.execute(delete.as_bytes())?;
        insert(target, POSITIONS, [&self.client, run, "", &to_json(position)])
    }

    /// Returns whether the position is still this run's. If not, the transaction must not be committed.
    pub fn write_position(&self, target: &mut dyn Target, run: &str, position: &CopyPosition) -> Result<bool> {
        // MariaDB counts a row only if it changes.
        let write_id = random::id();
        let sql = format!(
            "UPDATE {} SET write_id = '{write_id}', {} = {} WHERE client = {} AND run = {}",
            target.table_name(&name_of(POSITIONS)),
            target.column_name("position"),
            literal(target, &to_json(position)),
            literal(target, &self.client),
            literal(target, run)
        );
        Ok(target.execute(sql.as_bytes())? == 1)
    }

    /// Those of all clients.
    pub fn tables(target: &mut dyn Target) -> Result<Vec<OwnedTable>> {
        let rows = read(target, TABLES, "")?;
        Ok(rows
            .into_iter()
            .map(|[target_name, client, _, record]| OwnedTable { target_name, client, record })
            .collect())
    }

    /// This client's, in the order of their names.
    pub fn records(&self, target: &mut dyn Target) -> Result<Vec<TableRecord>> {
        let own = Self::tables(target)?.into_iter().filter(|table| table.client == self.client);
        let mut records = own.map(|table| table.record()).collect::<Result<Vec<_>>>()?;
        records.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(records)
    }

    pub fn table(&self, target: &mut dyn Target, place: &TableName) -> Result<Option<TableRecord>> {
        let clauses = self.row_of(target, &target.table_name(place));
        read(target, TABLES, &clauses)?.pop().map(|[.., record]| from_json(&record)).transpose()
    }

    pub fn remove_table(&self, target: &mut dyn Target, target_name: &str) -> Result<()> {
        let sql = format!("DELETE FROM {} {}", target.table_name(&name_of(TABLES)), self.row_of(target, target_name));
        Ok(target.execute(sql.as_bytes()).map(drop)?)
    }

    pub fn write_table(&self, target: &mut dyn Target, place: &TableName, record: &TableRecord) -> Result<()> {
        let target_name = target.table_name(place);
        self.remove_table(target, &target_name)?;
        insert(target, TABLES, [&target_name, &self.client, record.state.name(), &to_json(record)])
    }

    /// Tries whether the target has room, and leaves nothing.
    pub fn try_write(target: &mut dyn Target) -> Result<()> {
        const TRIAL_ROWS: usize = 500;
        // A long value would go to the room that InnoDB keeps in reserve.
        let filling = "x".repeat(1500);
        for _ in 0..TRIAL_ROWS {
            insert(target, TABLES, [&random::id(), "", "", &filling])?;
        }
        Ok(target.roll_back()?)
    }

    fn row_of(&self, target: &dyn Target, target_name: &str) -> String {
        format!("WHERE target_name = {} AND client = {}", literal(target, target_name), literal(target, &self.client))
    }
}

fn literal(target: &dyn Target, text: &str) -> String {
    let mut literal = Vec::new();
    target.write_literal(&Column::plain("", DataType::Text { size: 4 }), Cell::Text(text.as_bytes()), &mut literal);
    String::from_utf8_lossy(&literal).into_owned()
}

fn read(target: &mut dyn Target, table: &str, clauses: &str) -> Result<Vec<[String; 4]>> {
    let shape = shape_of(table);
    let mut rows = Vec::new();
    target.select(&name_of(table), &shape.columns.iter().collect::<Vec<_>>(), clauses.as_bytes(), &mut |row| {
        rows.push(
            [0, 1, 2, 3]
                .map(|position| String::from_utf8_lossy(row.cell(position).content().unwrap_or_default()).into_owned()),
        );
        Ok(())
    })?;
    Ok(rows)
}

fn insert(target: &mut dyn Target, table: &str, texts: [&str; 4]) -> Result<()> {
    let mut row = Vec::new();
    texts.iter().for_each(|text| Cell::Text(text.as_bytes()).write(&mut row));
    match target.insert(&name_of(table), &shape_of(table), &[Tuple(&row)]) {
        Err(Failure::Duplicate) => {
            Err(Error::unavailable(format!("another binferry has just claimed {} on the target", texts[0])))
        }
        inserted => Ok(inserted?),
    }
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the ledger's records have only text for keys")
}

fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text)
        .map_err(|error| Error::lasting(format!("the target's ledger is damaged: {error}")).with_remedy(REMAKE_LEDGER))
}
