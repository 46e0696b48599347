//! The head of the script: what it covers and what it cannot.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use super::choices::OnConflict;
use super::tables::{Tables, UndoneTable};
use crate::change::Operation;

use crate::recovery::sql_text::comment;
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::Trigger;
use crate::schema::{Schema, TableDef};

const STEP_KINDS: [Operation; 3] = [Operation::Insert, Operation::Update, Operation::Delete];
/// The least that a server or a client takes by default.
const SAFE_STATEMENT_BYTES: usize = 4 << 20;

pub const TRIGGER_ADVICE: &str = "would fire again. Drop it for the undo or add --fire-triggers";

/// What is known once the whole log has been read.
pub struct Findings<'a> {
    /// The transactions, in words.
    pub covered: String,
    pub tables: &'a Tables,
    pub on_conflict: OnConflict,
    pub conflict_count: u64,
    /// How far the log was searched for later changes.
    pub searched_to: String,
    /// The triggers that the log has shown, and that are still there.
    pub triggers: &'a BTreeMap<TableName, Trigger>,
    pub fires_triggers: bool,
    pub longest_statement: usize,
    /// That at the end of the range.
    pub schema: &'a Schema,
    /// What the range and the later log have given cause to say.
    pub cautions: Vec<String>,
}

pub fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The statements that the script runs on the table.
pub fn events_of(table: &UndoneTable) -> BTreeSet<String> {
    STEP_KINDS.iter().filter(|&&kind| table.steps[kind] > 0).map(|kind| kind.name().to_uppercase()).collect()
}

pub fn way_round_trigger(table: &UndoneTable) -> String {
    let companions = listed(&table.companions);
    let setting = companions.replace(", ", ",");
    format!(
        "would fire again, while the script also undoes what it may have written to {companions}. Drop the trigger for \
         the undo, or leave that work to it with EXCLUDE_TABLES={setting}"
    )
}

impl Findings<'_> {
    pub fn summary(&self) -> String {
        let count = |table: &UndoneTable| STEP_KINDS.iter().map(|&kind| table.steps[kind]).sum::<u64>();
        let changes = listed(self.tables.iter().map(|(name, table)| format!("{} in {name}", count(table))));
        format!("this undoes {}; row changes: {changes}", self.covered)
    }

    /// None of them holds a row's value.
    pub fn all_cautions(&self) -> Vec<String> {
        let mut cautions: Vec<_> = self.conflict_caution().into_iter().chain(self.cautions.iter().cloned()).collect();
        for (name, table) in self.tables {
            self.add_cautions_of(name, table, &mut cautions);
        }
        if self.longest_statement > SAFE_STATEMENT_BYTES {
            let bytes = self.longest_statement;
            cautions.push(format!("both the client and the server need a max_allowed_packet above {bytes}"));
        }

        cautions
    }

    fn conflict_caution(&self) -> Option<String> {
        let consequence = match self.on_conflict {
            OnConflict::Stop => {
                "so the script will not go through; decide with --skip-conflicts or --overwrite-conflicts"
            }
            OnConflict::Skip => "and are skipped",
            OnConflict::Overwrite => "which are overwritten",
        };
        let count = self.conflict_count;
        (count > 0).then(|| {
            format!("{count} of the row changes conflict with later ones, {consequence}. The script's head lists them")
        })
    }

    fn add_cautions_of(&self, name: &TableName, table: &UndoneTable, cautions: &mut Vec<String>) {
        let events = events_of(table);
        let fires =
            |trigger: &&Trigger| trigger.table == *name && trigger.events.iter().any(|event| events.contains(event));
        for trigger in self.triggers.values().filter(fires) {
            let effect = match (table.companions.is_empty(), self.fires_triggers) {
                (false, _) => way_round_trigger(table),
                (true, true) => "will fire again".into(),
                (true, false) => TRIGGER_ADVICE.into(),
            };
            cautions.push(format!("the trigger {} on {name} {effect}", trigger.name.table));
        }
        if self.fires_triggers && !self.schema.database(&name.database).is_some_and(|database| database.has_all_tables)
        {
            cautions.push(format!("{name} may have triggers that are older than the log, and those will fire again"));
        }
        let unknown = table.migrations.added.iter().filter(|(_, value)| value.is_none()).map(|(column, _)| column);
        let unknown = listed(unknown);
        if !unknown.is_empty() && table.steps[Operation::Insert] > 0 {
            cautions
                .push(format!("rows that come back to {name} get the present default in its new columns {unknown}"));
        }
        if table.migrations.present.as_deref().is_some_and(TableDef::ignores_rollback) {
            cautions.push(format!("{name} cannot roll back, so its steps before one that fails stay done"));
        }
        if table.plan.layout.primary_key.is_empty() {
            cautions.push(format!("{name} has no primary key, so a second run of the script could change it again"));
        }
    }

    /// `conflicts` describe the first few.
    pub fn comments(&self, conflicts: &[String]) -> String {
        let searched_to = &self.searched_to;
        let mut text = comment(&format!("binferry: {}.", self.summary()));
        text += &comment(
            "The range has no statement events, partial row images or masked columns in these tables, and no part of it is purged.",
        );
        text += &comment(&format!("Later changes were looked for in the log up to {searched_to}."));
        text += &comment("Run it once. A step's number is the last on its line.");
        text += &comment(match self.on_conflict {
            OnConflict::Stop => {
                "Each step checks that its row is as the range left it. If one is not, all is rolled back."
            }
            OnConflict::Skip => "A row that is not as the range left it is skipped. After an error all is rolled back.",
            OnConflict::Overwrite => {
                "Each step takes whichever row has its key now. After an error all is rolled back."
            }
        });
        for caution in self.all_cautions() {
            text += &comment(&format!("Caution: {caution}."));
        }
        for conflict in conflicts {
            text += &comment(&format!("Conflict: {conflict}"));
        }
        if let more @ 1.. = self.conflict_count - conflicts.len() as u64 {
            text += &comment(&format!("{more} more conflicts are marked below."));
        }
        text
    }
}
