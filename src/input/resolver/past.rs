//! Definitions that a state had when it read this same log, each given at the place where it held.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use crate::base::error::Result;
use crate::binlog::position::Position;
use crate::change::Policy;
use crate::input::options::PastSchemas;
use crate::schema::{FileId, Mark, Record, Schema, SchemaHistory, SchemaStep};

/// Moves through the archive in step with the scan.
pub struct PastCursor {
    past: PastSchemas,
    policy: Arc<Policy>,
    volume: Option<usize>,
    /// What is left of the volume.
    steps: VecDeque<SchemaStep>,
    is_at_start_of_volume: bool,
    /// The state's schema after the steps that have been taken.
    remembered: Schema,
    /// What those steps have touched that the scan's schema has not taken in. `None` stands for everything.
    unadopted: Option<Vec<Record>>,
    /// The scan's file, and the offsets of the anchors in it at which there is no step to take.
    file: Option<FileId>,
    settled: Range<u64>,
}

impl PastCursor {
    pub fn new(past: PastSchemas, policy: Arc<Policy>) -> Self {
        Self {
            past,
            policy,
            volume: None,
            steps: VecDeque::new(),
            is_at_start_of_volume: false,
            remembered: Schema::default(),
            unadopted: None,
            file: None,
            settled: 0..0,
        }
    }

    /// The scan's schema has lost what it knew.
    pub fn forget(&mut self) {
        self.unadopted = None;
    }

    /// Must be called at every position of the scan.
    #[inline]
    pub fn recall(&mut self, history: &mut SchemaHistory, position: &Position) -> Result<()> {
        let here = Mark::of(position);
        if self.file == Some(here.file) && self.settled.contains(&here.anchor.offset) {
            return Ok(());
        }
        self.take_due_steps(history, here)
    }

    fn take_due_steps(&mut self, history: &mut SchemaHistory, here: Mark) -> Result<()> {
        // A scan that starts again from an earlier point has lost what it took in since.
        if self.file == Some(here.file) && here.anchor.offset < self.settled.start {
            self.file = None;
            self.volume = None;
        }
        self.settled = here.anchor.offset..u64::MAX;
        if self.file.replace(here.file) != Some(here.file) && !self.go_to_file(here.file, history)? {
            return Ok(());
        }
        while let Some(mark) = self.next_mark()?.filter(|mark| mark.file == here.file) {
            if mark.anchor.offset > here.anchor.offset {
                self.settled.end = mark.anchor.offset;
                break;
            }
            self.take_step(history);
            // Only the very same event before it proves that this is the place where the state was.
            if mark == here {
                self.adopt(history);
            }
        }
        Ok(())
    }

    /// Takes the steps that lie before the file. Returns whether the archive has any in it.
    fn go_to_file(&mut self, file: FileId, history: &SchemaHistory) -> Result<bool> {
        let Some(volume) = self.past.archive.first_volume_of(file) else { return Ok(false) };
        let is_ahead = self.steps.iter().any(|step| step.mark.is_some_and(|mark| mark.file == file));
        if self.volume != Some(volume) || !is_ahead {
            self.load(volume)?;
        }
        while self.steps.front().is_some_and(|step| step.mark.is_none_or(|mark| mark.file != file)) {
            self.take_step(history);
        }
        Ok(true)
    }

    /// Returns whether there is such a volume.
    fn load(&mut self, volume: usize) -> Result<bool> {
        let Some(steps) = self.past.archive.read_volume(volume)? else { return Ok(false) };
        self.volume = Some(volume);
        self.steps = steps.into();
        self.is_at_start_of_volume = true;
        Ok(true)
    }

    fn next_mark(&mut self) -> Result<Option<Mark>> {
        while self.steps.is_empty() {
            if !self.load(self.volume.map_or(0, |volume| volume + 1))? {
                return Ok(None);
            }
        }
        Ok(self.steps.front().and_then(|step| step.mark))
    }

    fn take_step(&mut self, history: &SchemaHistory) {
        let Some(step) = self.steps.pop_front() else { return };
        if std::mem::take(&mut self.is_at_start_of_volume) {
            self.remembered = Schema::new(history.schema().name_case());
            self.unadopted = None;
        }
        for record in &step.records {
            self.remembered.replay(record);
        }
        if let Some(unadopted) = &mut self.unadopted {
            unadopted.extend(step.records);
        }
    }

    fn adopt(&mut self, history: &mut SchemaHistory) {
        let touched = self.unadopted.replace(Vec::new()).unwrap_or_else(|| self.remembered.records().collect());
        for record in touched {
            self.adopt_subject_of(record, history);
        }
    }

    /// Removals are left to the scan, which meets the same statements.
    fn adopt_subject_of(&self, record: Record, history: &mut SchemaHistory) {
        let remembered = &self.remembered;
        match record {
            Record::Database { name, .. } => match (remembered.database(&name), history.schema().database(&name)) {
                (Some(definition), None) => history.record(Record::Database { name, definition }),
                (Some(definition), Some(_)) => history.complete_with(Record::Database { name, definition }),
                (None, _) => {}
            },
            Record::Table { name, .. } => {
                let Some(past) = remembered.table(&name) else { return };
                let present = history.schema().table(&name);
                let completed = present.and_then(|present| past.completed_by(present));
                let definition = completed.map_or_else(|| past.clone(), Arc::new);
                if present != Some(&definition) {
                    history.record(Record::Table { name, definition });
                }
            }
            // The scan's own lineage is traced for this run's masks, so it is added to and not replaced.
            Record::Lineage { name, .. } => {
                if let Some(lineage) =
                    remembered.lineage(&name).filter(|past| history.schema().lineage(&name) != Some(past))
                {
                    history.add_lineage(&name, lineage.clone());
                }
            }
            Record::StandingCopies { maker, .. } if !remembered.standing_copies_of(&maker).is_empty() => {
                history.set_standing_copies(maker.clone(), remembered.standing_copies_of(&maker).to_vec());
            }
            Record::Temporary { owner, name, .. } if remembered.is_temporary(owner, &name) => {
                history.record(Record::Temporary { owner, name, exists: true });
            }
            Record::Complete { name, .. } if self.past.restores_loads => {
                let is_published = self.policy.filter.for_table(&name, remembered.folds_case()).is_some();
                history.set_complete(&name, is_published && remembered.is_complete(&name));
            }
            _ => {}
        }
    }
}
