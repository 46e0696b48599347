//! `binferry sql`: the changes as statements, in their transactions.

use std::io::{BufWriter, Stdout, Write};
use std::sync::Arc;

use super::redo_ddl::{DdlScreen, Rendering};
use super::sql_text::{PREAMBLE, comment, describe, foreign_key_setting, position, write_statement};
use crate::base::error::{Error, Result};
use crate::binlog::position::Coordinates;
use crate::binlog::value::Scratch;
use crate::change::{DdlChange, EmitResult, Emitter, Origin, RowChange, StatementChange, TablePlan};
use crate::input::options::ReadOptions;
use crate::pipeline::driver::LogRange;
use crate::pipeline::progress::LogBar;
use crate::schema::sql::ddl::DdlObject;
use crate::schema::sql::quote_identifier;

struct Printer {
    out: BufWriter<Stdout>,
    line: Vec<u8>,
    scratch: Scratch,
    ddl: DdlScreen,
    has_masks: bool,
    /// The transaction and the event of the last change.
    last_transaction: Option<Coordinates>,
    last_event: Option<u32>,
    skips_foreign_keys: bool,
}

impl Printer {
    /// Opens the change's transaction if need be. Returns whether the change is its event's first.
    fn enter(&mut self, origin: &Origin) -> bool {
        self.line.clear();
        if self.last_transaction != Some(origin.transaction.end) {
            let before = if self.last_transaction.is_some() { "COMMIT;\n" } else { PREAMBLE };
            self.line.extend(format!("{before}\n{}BEGIN;\n", comment(&describe(origin))).bytes());
            self.last_transaction = Some(origin.transaction.end);
            self.last_event = None;
        }
        if self.skips_foreign_keys != origin.skips_foreign_keys {
            self.skips_foreign_keys = origin.skips_foreign_keys;
            self.line.extend(foreign_key_setting(origin.skips_foreign_keys).bytes());
        }
        let is_first = self.last_event != Some(origin.event);
        self.last_event = Some(origin.event);
        is_first
    }

    fn print(&mut self) -> EmitResult {
        Ok(self.out.write_all(&self.line).map_err(Error::output)?)
    }

    fn text(&mut self, origin: &Origin, preparation: &str) -> EmitResult {
        if self.enter(origin) {
            self.line.extend(preparation.bytes());
            let sql = origin.sql.to_utf8();
            let database = origin.sql.database;
            let used =
                if database.is_empty() { String::new() } else { format!("USE {};\n", quote_identifier(database)) };
            let text = match &*sql {
                "" if !self.has_masks => {
                    let problem = format!(
                        "the statement at {} may involve tables that the filters leave out; take those in, or choose a range \
         on one side of it",
                        position(origin)
                    );
                    return Err(Error::lasting(problem).into());
                }
                "" => "-- A statement is withheld here, since it may show a masked value.\n".to_owned(),
                // The text may end in a comment, so the semicolon gets its own line.
                sql => format!("-- Logged as text, so it may depend on its session.\n{used}{sql}\n;\n"),
            };
            self.line.extend(text.bytes());
        }
        self.print()
    }
}

impl Emitter for Printer {
    type Prepared = ();

    fn prepare(&self, _table: &Arc<TablePlan>) {}

    fn row(&mut self, origin: &Origin, change: &RowChange, (): &()) -> EmitResult {
        self.ddl.admit_change(&change.table.name)?;
        self.enter(origin);
        write_statement(change, &mut self.scratch, &mut self.line)?;
        self.print()
    }

    fn statement(&mut self, origin: &Origin, change: &StatementChange) -> EmitResult {
        self.ddl.admit_change(change.name)?;
        self.text(origin, "")
    }

    fn ddl(&mut self, origin: &Origin, change: &DdlChange) -> EmitResult {
        let preparation = match self.ddl.render(origin, change)? {
            Rendering::AsLogged(preparation) => preparation,
            Rendering::Instead(lines) if lines.is_empty() => return Ok(()),
            Rendering::Instead(lines) => {
                if self.enter(origin) {
                    self.line.extend(lines.bytes());
                }
                return self.print();
            }
        };
        // The log gives such a statement the database that it is about, which may not exist yet.
        let database = if change.kind.1 == DdlObject::Database { "" } else { origin.sql.database };
        self.text(&Origin { sql: crate::change::SqlText { database, ..origin.sql }, ..*origin }, &preparation)
    }
}

pub fn sql(options: &ReadOptions, log_range: &LogRange) -> Result<()> {
    let ddl = DdlScreen::new(options.policy.filter.clone(), options.policy.publishes_ddl);
    let mut options = options.clone();
    let policy = Arc::make_mut(&mut options.policy);
    policy.publishes_ddl = true;
    policy.requires_certainty = true;
    let mut printer = Printer {
        ddl,
        has_masks: !policy.masks.is_empty(),
        out: BufWriter::with_capacity(64 << 10, std::io::stdout()),
        line: Vec::new(),
        scratch: Scratch::default(),
        last_transaction: None,
        last_event: None,
        skips_foreign_keys: false,
    };
    let mut bar = LogBar::new(&log_range.sources, true)?;
    // After a failure the last transaction stays open, so that a server that is fed this rolls it back.
    log_range.emit_to(&options, &mut printer, move |item, printer| {
        bar.follow(item);
        printer.ddl.see(item);
    })?;
    let ending = if printer.last_transaction.is_some() { "COMMIT;\n" } else { "" };
    printer.out.write_all(ending.as_bytes()).and_then(|()| printer.out.flush()).map_err(Error::output)
}
