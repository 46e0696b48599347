//! Makes sure, before anything is published, that each mask and each filter on a column names a column. A mistyped one
//! would let values out, or hold changes back, in silence.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::log_driver::Driver;
use super::start::{Beginning, Start};
use crate::base::error::{Cause, Error, ErrorKind, Remedy, Result};
use crate::change::filter::Filter;
use crate::change::masks::{MEND_COLUMN_RULE, Masks, is_slip};
use crate::change::pattern::{ColumnPattern, Presence};
use crate::change::{DdlChange, EmitResult, Emitter, Origin, Policy, RowChange, StatementChange, TablePlan, Warnings};
use crate::input::options::{DumpTime, ReadOptions};
use crate::input::resolver::SchemaFile;
use crate::input::source::SourceSettings;
use crate::input::source::server::{self, Catalog};
use crate::pipeline::decode::Decoder;
use crate::pipeline::scan::mask_spreader::MaskSpreader;
use crate::pipeline::scan::{ChunkSizer, ScanItem};
use crate::schema::sql::TableName;
use crate::schema::sql::lineage::SourceColumn;
use crate::schema::{ColumnCopy, CopyMaker, NameCase, Record, Schema, SchemaHistory};
use crate::state::ResumePoint;

/// The same, or its table's definition is not known.
const MEND_OR_DEFINE_COLUMN_RULE: Remedy = Remedy::new(
    "Check its spelling in MASK_COLUMNS, HASH_COLUMNS, EXCLUDE_COLUMNS, CHANGED_COLUMNS or FILTER. If the column \
     may be absent, end its name with ?. For a table that is older than the log, set DATABASE_HOST or SCHEMA_FILE",
);

const MEND_ADDRESSED_COLUMN: Remedy = Remedy::new(
    "Check its spelling in %{column:NAME}, OUTBOX_TABLE or OUTBOX_COLUMNS. If it may be made later, end that name, or \
     the outbox's, with ?. For a table that is older than the log, set DATABASE_HOST or SCHEMA_FILE",
);

pub struct RuleCheck<'a> {
    options: &'a ReadOptions,
    name_case: NameCase,
    rules: RefCell<Vec<Rule<'a>>>,
}

struct Rule<'a> {
    pattern: &'a ColumnPattern,
    is_mask: bool,
    /// A route, a header or the outbox takes it.
    is_addressed: bool,
    is_found: bool,
    /// A table of its name has been seen without its column.
    has_met_table: bool,
    /// A column of that table that it nearly spells.
    near_miss: Option<String>,
    /// Its table has published rows with numbered columns, and published statement events.
    has_met_numbered_rows: bool,
    has_met_statements: bool,
    /// For a mask, the names that its column has until the log renames it.
    earlier_names: Vec<ColumnCopy>,
}

impl Beginning {
    /// Fails on a mask or a filter that names no column.
    pub fn check_rules(&mut self, source: &SourceSettings, options: &ReadOptions) -> Result<()> {
        // The look ahead needs the dump's definitions, in order to follow renames.
        let mut options = options.clone();
        if let (Some(dump), None, Some(Start::At(start))) = (&self.dump, &options.schema.file, &self.start) {
            options.schema.file = Some(dump.path.clone());
            options.schema.file_at = Some(DumpTime::At(start.clone()));
        }
        let check = RuleCheck::new(&options, &self.point);
        if let Some(dump) = &self.dump {
            check.see_schema(&dump.schema);
        }
        check.see_log(source, &self.point, self.start.clone())?;
        check.conclude(&mut self.point)
    }
}

impl<'a> RuleCheck<'a> {
    /// It takes the rules that the point has not found before, and looks for them in the point's schema.
    pub fn new(options: &'a ReadOptions, point: &ResumePoint) -> Self {
        let mask_count = options.policy.masks.patterns().count();
        let unchecked = options.policy.column_rules().enumerate();
        let rules = unchecked.filter(|(_, pattern)| !point.progress.checked_rules.contains(&pattern.text));
        let rules = rules.map(|(index, pattern)| Rule {
            pattern,
            is_mask: index < mask_count,
            is_addressed: options.policy.addressed_columns.iter().any(|addressed| std::ptr::eq(addressed, pattern)),
            is_found: false,
            has_met_table: false,
            near_miss: None,
            has_met_numbered_rows: false,
            has_met_statements: false,
            earlier_names: Vec::new(),
        });
        let check = Self { options, name_case: point.schema.name_case(), rules: RefCell::new(rules.collect()) };
        check.see_schema(&point.schema);
        check
    }

    fn is_done(&self) -> bool {
        self.rules.borrow().iter().all(|rule| rule.is_found)
    }

    /// For definitions whose place in the log does not matter, such as a dump's.
    pub fn see_schema(&self, schema: &Schema) {
        if !self.is_done() {
            schema.tables().for_each(|(name, _)| self.see_definition(name, schema, false));
        }
    }

    /// Reads the log from the point on, until every rule is found. A log that cannot be read on is left to the run.
    pub fn see_log(&self, source: &SourceSettings, point: &ResumePoint, start: Option<Start>) -> Result<()> {
        if self.is_done() {
            return Ok(());
        }
        let policy = Policy { filter: Filter::of_rules(self.options.policy.column_rules()), ..Policy::default() };
        let options =
            ReadOptions { policy: policy.into(), warnings: Warnings::silent().into(), ..self.options.clone() };
        let mut driver = Driver::new(source, &options, start);
        let mut decoder = Decoder::new(&options);
        let mut from = point.clone();
        from.progress.loads.dump = None;
        let listing = driver.list(from.position())?;
        let outcome = driver.scan_all(listing, &mut from, &ChunkSizer::single_threaded(), &mut |item: ScanItem| {
            if let Some(chunk) = &item.chunk {
                decoder.run(chunk, &mut &*self)?;
                chunk.release_pages();
            }
            if let Some(point) = &item.resume_point {
                for record in &point.records {
                    if let Record::Table { name, .. } = record {
                        self.see_definition(name, &point.schema, true);
                    }
                }
            }
            if self.is_done() { Err(Error::stopped()) } else { Ok(()) }
        });
        match outcome {
            Err(error) if error.kind() == ErrorKind::Stopped && self.is_done() => Ok(()),
            Err(error) if *error.cause() != Cause::Other => self.see_other_sources(source),
            outcome => outcome.and_then(|_| self.see_other_sources(source)),
        }
    }

    /// The dump and the server may know a table, though their definition of it holds for no part of the log at hand.
    fn see_other_sources(&self, source: &SourceSettings) -> Result<()> {
        let sources = &self.options.schema;
        if let Some(path) = sources.file.as_ref().filter(|_| !self.is_done()) {
            self.see_schema(&SchemaFile { path, options: self.options, source }.read(self.name_case)?.schema);
        }
        let Some(settings) = sources.server.as_ref().filter(|_| !self.is_done()) else { return Ok(()) };
        let catalog =
            sources.schema_host.as_ref().map_or_else(|| Catalog::connect(settings), server::connect_to_schema_host)?;
        catalog.run_and_quit(|catalog| {
            let mut schema = Schema::new(self.name_case);
            for name in catalog.tables()? {
                if self.rules.borrow().iter().any(|rule| !rule.is_found && self.names(rule, &name)) {
                    catalog.table(&name)?.inspect(|record| schema.replay(record));
                    self.see_definition(&name, &schema, false);
                }
            }
            Ok(())
        })
    }

    /// Fails on a rule that was not found. Otherwise the point learns of those that were.
    pub fn conclude(self, point: &mut ResumePoint) -> Result<()> {
        let mut history = SchemaHistory::new(Schema::clone(&point.schema));
        let mut checked = BTreeSet::new();
        for rule in self.rules.into_inner() {
            let ColumnPattern { text, presence, .. } = rule.pattern;
            let may_be_absent =
                *presence == Presence::Optional || *presence == Presence::IfTableExists && !rule.has_met_table;
            // The run stops at the first such row, unless the rule can do no harm there. It then names the real cause.
            let is_left_to_run = rule.has_met_numbered_rows && !rule.has_met_statements && !rule.has_met_table;
            if !rule.is_found && !may_be_absent && !is_left_to_run {
                return Err(rule.not_found());
            }
            if (rule.is_found || may_be_absent) && !rule.pattern.is_added_later() {
                checked.insert(text.clone());
            }
            if !rule.earlier_names.is_empty() {
                // A dump's rows come before any transaction, so they cannot wait for the scan to do this.
                let mut spreader = MaskSpreader { masks: &self.options.policy.masks, history: &mut history };
                for ColumnCopy { from, to } in &rule.earlier_names {
                    spreader.inherit(&from.table, &from.column, &to.table, &to.column);
                }
                history.set_standing_copies(CopyMaker::Rule(text.clone()), rule.earlier_names);
            }
        }
        let is_still_set = |text: &String| self.options.policy.column_rules().any(|rule| rule.text == *text);
        point.progress.checked_rules.retain(is_still_set);
        point.progress.checked_rules.extend(checked);
        point.records.extend(history.collect());
        point.schema = history.schema().clone();
        Ok(())
    }

    fn names(&self, rule: &Rule, table: &TableName) -> bool {
        rule.pattern.names(table, self.name_case != NameCase::Sensitive)
    }

    /// `is_ahead` says that the log comes to this definition only after the start.
    fn see_definition(&self, name: &TableName, schema: &Schema, is_ahead: bool) {
        let Some(table) = schema.table(name) else { return };
        let columns = || table.columns.iter().map(|column| column.name.as_str());
        for rule in self.rules.borrow_mut().iter_mut().filter(|rule| !rule.is_found) {
            let pattern = rule.pattern;
            let had_name =
                || table.columns.iter().flat_map(|column| &column.former_names).any(|name| pattern.names_column(name));
            if !self.names(rule, name) {
                rule.is_found = rule.is_mask && Masks::is_used_by(pattern, name, columns(), schema);
            } else if let Some(column) = table.columns.iter().find(|column| pattern.names_column(&column.name)) {
                rule.is_found = true;
                if is_ahead && rule.has_met_table && column.former_names.is_empty() {
                    pattern.note_added_later();
                }
                if is_ahead && rule.is_mask {
                    rule.earlier_names = earlier_names(name, &column.name, &column.former_names, schema);
                }
            } else if had_name() || rule.is_mask && Masks::is_used_by(pattern, name, columns(), schema) {
                rule.is_found = true;
            } else {
                rule.has_met_table = true;
                rule.note_near_miss(columns());
            }
        }
    }

    /// For the names that the log itself gives, in a table map or in a statement. `note` gets each rule for the table.
    fn see_columns<'c>(
        &self,
        name: &TableName,
        columns: impl Iterator<Item = &'c str> + Clone,
        note: impl Fn(&mut Rule),
    ) {
        for rule in self.rules.borrow_mut().iter_mut().filter(|rule| !rule.is_found && self.names(rule, name)) {
            rule.is_found = columns.clone().any(|column| rule.pattern.names_column(column));
            rule.note_near_miss(columns.clone());
            note(rule);
        }
    }

    fn is_published(&self, name: &TableName) -> bool {
        self.options.policy.filter.for_table(name, self.name_case == NameCase::Folded).is_some()
    }
}

impl Rule<'_> {
    fn note_near_miss<'c>(&mut self, mut columns: impl Iterator<Item = &'c str>) {
        if let (None, Some(typed)) = (&self.near_miss, self.pattern.column.literal()) {
            self.near_miss = columns.find(|column| is_slip(typed, column)).map(str::to_owned);
        }
    }

    fn not_found(&self) -> Error {
        let kind = match () {
            () if self.is_mask => "masking rule",
            () if self.is_addressed => "column of a route, a header or the outbox",
            () => "filter's rule",
        };
        let missing = if self.has_met_table || self.has_met_statements { "column" } else { "table" };
        let hint =
            self.near_miss.as_ref().map(|column| format!("; it has {}", column.escape_debug())).unwrap_or_default();
        let problem = format!(
            "the {kind} {} names no {missing} that is known, now or further on in the log{hint}",
            self.pattern.text
        );
        let remedy = match () {
            () if self.is_addressed => MEND_ADDRESSED_COLUMN,
            () if self.has_met_table => MEND_COLUMN_RULE,
            () => MEND_OR_DEFINE_COLUMN_RULE,
        };
        Error::usage(problem).with_remedy(remedy)
    }
}

/// The column under each name that it and its table have had.
fn earlier_names(table: &TableName, column: &str, former_columns: &[String], schema: &Schema) -> Vec<ColumnCopy> {
    let ancestors = schema.lineage(table).into_iter().flat_map(|lineage| lineage.tables.latest_first());
    let renamed = ancestors.map(|ancestor| &*ancestor.name).filter(|name| schema.table(name).is_none());
    let from = SourceColumn { table: table.clone(), column: column.to_owned() };
    let mut copies = Vec::new();
    for table in [table].into_iter().chain(renamed) {
        for column in former_columns.iter().chain([&from.column]) {
            copies.push(ColumnCopy {
                from: from.clone(),
                to: SourceColumn { table: table.clone(), column: column.clone() },
            });
        }
    }
    copies.retain(|copy| copy.to != copy.from);
    copies
}

impl Emitter for &RuleCheck<'_> {
    type Prepared = ();

    fn prepare(&self, table: &Arc<TablePlan>) {
        let layout = &table.layout;
        if layout.definition.is_none() {
            self.see_columns(&table.name, layout.columns.iter().map(|column| column.name.as_str()), |rule| {
                rule.has_met_table |= layout.has_names();
                rule.has_met_numbered_rows |= !layout.has_names() && self.is_published(&table.name);
            });
        }
    }

    fn row(&mut self, _origin: &Origin, _change: &RowChange, (): &()) -> EmitResult {
        Ok(())
    }

    fn statement(&mut self, _origin: &Origin, change: &StatementChange) -> EmitResult {
        if change.definition.is_none() {
            let columns = change.data.iter().chain(change.old).map(|field| &*field.name);
            self.see_columns(change.name, columns, |rule| rule.has_met_statements = true);
        }
        Ok(())
    }

    fn ddl(&mut self, _origin: &Origin, _change: &DdlChange) -> EmitResult {
        Ok(())
    }
}
