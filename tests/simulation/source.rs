//! The three ways in which binferry reaches the model of the server: for its log, for a load, and for a copy.

use std::sync::{Arc, MutexGuard};

use super::server::{self, TABLES};
use super::world::{Actor, World};
use crate::base::error::{Error, Result};
use crate::binlog::format::Flavour;
use crate::binlog::position::BinlogName;
use crate::input::source::server::{Catalog, LogEnd};
use crate::input::source::{Fetched, Listing, Mapping, Source};
use crate::pipeline::load::connection::Attempt;
use crate::pipeline::load::key::Key;
use crate::pipeline::load::ranges::{Range, Ranges};
use crate::pipeline::load::table::{Method, Table};
use crate::pipeline::load::tables::{BegunRead, ReadRows, TableSource};
use crate::pipeline::load::view::{Exception, View};
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::{Cascade, Ddl};
use crate::schema::sql::{Cursor, Dialect};
use crate::schema::{Context, SchemaHistory, TableDef};
use crate::state::ResumePoint;
use crate::state::loads::Request;
use crate::tables::model::Details;
use crate::tables::source::{self as of_copy, SourceTraits};

pub struct Connection {
    actor: Actor,
    /// The id of the server that it leads to. A failover breaks it.
    server_id: Option<u32>,
}

impl Connection {
    pub fn new(actor: &Actor) -> Self {
        Self { actor: actor.clone(), server_id: None }
    }

    fn ask(&mut self, call: &str) -> Result<MutexGuard<'_, World>> {
        let world = self.actor.ask(call)?;
        if *self.server_id.get_or_insert(world.server.id) != world.server.id {
            return Err(Error::unavailable("injected: the server has gone"));
        }
        Ok(world)
    }
}

fn file_bytes<'a>(world: &'a World, log: &BinlogName) -> Result<&'a [u8]> {
    let file = world.server.files.iter().find(|file| file.name == *log);
    Ok(&file.ok_or_else(|| Error::unavailable("injected: the file has gone"))?.bytes)
}

impl Source for Connection {
    fn list(&mut self, _saved: Option<&BinlogName>) -> Result<Listing> {
        self.server_id = None;
        let world = self.ask("lists the logs")?;
        let logs = world.server.files.iter().map(|file| file.name.clone()).collect();
        Ok(Listing { logs, newest_size: log_end(&world).offset, ..Listing::default() })
    }

    fn fetch(&mut self, log: &BinlogName, _from: u64, _beyond: u64) -> Result<Fetched> {
        let bytes = file_bytes(&*self.ask(&format!("fetches {log}"))?, log)?.to_vec();
        Ok(Fetched { head: bytes.clone(), mapping: Mapping::owned(0, bytes).into(), reaches_end: true, damage: None })
    }

    fn size(&mut self, log: &BinlogName) -> Result<u64> {
        Ok(file_bytes(&self.actor.world.lock(), log)?.len() as u64)
    }

    fn describe(&self, log: &BinlogName) -> String {
        log.to_string()
    }
}

fn log_end(world: &World) -> LogEnd {
    let newest = world.server.files.last().unwrap();
    LogEnd { log: newest.name.clone(), offset: newest.bytes.len() as u64 }
}

fn table_names() -> Vec<TableName> {
    TABLES.map(|table| TableName::new("d", table)).into()
}

fn require_writer(world: &World, writer: Option<u32>) -> Result<()> {
    if writer.is_some_and(|writer| writer != world.server.id) {
        return Err(Error::unavailable("injected: the log was written by another server"));
    }
    Ok(())
}

fn definition_of(table: &server::Table) -> Arc<TableDef> {
    let creation = table.creation("CREATE");
    let ddl = Ddl::parse(Cursor::new(creation.as_bytes(), Dialect::SHOWN, "d")).unwrap();
    SchemaHistory::default().apply(&ddl.action, &Context::outside_log(Dialect::SHOWN)).remove(0).after.unwrap()
}

/// As `SHOW INDEX` and `SHOW FULL COLUMNS` give it.
fn primary_key(definition: &TableDef) -> Option<Key> {
    let row = |text: &str| vec![text.split(',').map(String::from).collect()];
    Key::choose(&row("t,0,PRIMARY,1,id,A,0,,,,BTREE"), &row("id,int,"), definition, Flavour::MariaDb)
}

impl TableSource for Connection {
    fn names(&mut self) -> Result<Vec<TableName>> {
        self.ask("lists the tables").map(|_| table_names())
    }

    fn account(&mut self) -> Result<String> {
        Ok("cdc".into())
    }

    fn describe(
        &mut self,
        name: &TableName,
        _: &Request,
        in_one_piece: bool,
        writer: Option<u32>,
    ) -> Attempt<(Option<Table>, LogEnd)> {
        let world = self.ask(&format!("describes {name}"))?;
        require_writer(&world, writer)?;
        let present = &world.server.tables()[&*name.table];
        let definition = definition_of(present);
        let key = primary_key(&definition).filter(|_| present.has_key() && !in_one_piece);
        let table =
            Table { name: name.clone(), definition, key, method: Method::Snapshot, condition: None, estimated_rows: 1 };
        Ok((Some(table), log_end(&world)))
    }

    fn begin_read(
        &mut self,
        table: &Table,
        _: &mut Ranges,
        after: &[String],
        stream: &ResumePoint,
    ) -> Attempt<BegunRead> {
        let mut world = self.ask(&format!("reads {} after {after:?}", table.name))?;
        require_writer(&world, stream.server_id)?;
        let first = after.first().map_or(i32::MIN, |id| id.parse::<i32>().unwrap() + 1);
        let count = if table.key.is_some() { world.plan.range_rows } else { usize::MAX };
        let present = &world.server.tables()[&*table.name.table];
        let rows: Vec<_> = present.rows.range(first..).take(count).map(|(_, row)| row.clone()).collect();
        let through = rows.last().filter(|_| rows.len() == count).map(|row| vec![row[0].to_string()]);
        world.is_loading = through.is_some();
        let read: ReadRows = Box::new(move |take| {
            let cell = |value: &i32| [vec![value.to_string().len() as u8], value.to_string().into()].concat();
            Ok(rows.iter().try_for_each(|row| take(&row.iter().flat_map(cell).collect::<Vec<_>>()))?)
        });
        let view = View { position: log_end(&world), exception: Exception::None };
        Ok(BegunRead { range: Range { bounds: Vec::new(), through }, view, read })
    }

    fn close(&mut self) {
        self.server_id = None;
    }
}

impl of_copy::Source for Connection {
    fn catalog(&mut self) -> Result<&mut Catalog> {
        Err(Error::lasting("the model has no SQL"))
    }

    fn names(&mut self) -> Result<Vec<TableName>> {
        TableSource::names(self)
    }

    fn close(&mut self) {
        self.server_id = None;
    }

    fn inspect(&mut self, _mark: &str) -> Result<SourceTraits> {
        self.ask("inspects the source").map(|_| SourceTraits { flavour: Flavour::MariaDb, logs_cascades: false })
    }

    fn cascades(&mut self, _name: &TableName) -> Result<Option<Vec<Cascade>>> {
        Ok(Some(Vec::new()))
    }

    fn may_have_table(&mut self, _name: &TableName) -> Result<bool> {
        Ok(true)
    }

    fn details(&mut self, name: &TableName) -> Result<Details> {
        self.ask(&format!("asks about {name}")).map(|_| Details::default())
    }
}
