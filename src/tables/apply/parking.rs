//! What becomes of a table on which the target has refused a statement. The others go on.

use super::applier::Applier;
use super::setback::{Cure, Rejection};
use crate::base::error::Result;
use crate::schema::sql::TableName;
use crate::tables::ledger::State;

impl Applier {
    pub fn distrust(&mut self, Rejection { tables, reason, cure }: &Rejection) -> Result<()> {
        for name in tables {
            if self.is_copied(name) {
                self.claim(name)?;
            }
            let lacks_key = self.tables.get(name).is_some_and(|record| record.lacks_key);
            if *cure == Cure::Park || *cure == Cure::LoadWithoutKey && lacks_key {
                self.park(name, reason);
                continue;
            }
            log::warn!("{name} is loaded again, as the target refused a change to it: {reason}");
            self.context.metrics.lock().reloads += 1;
            self.tables.change(name, |record| {
                record.state = State::Pending { in_one_piece: false, was_rejected: true };
                record.lacks_key |= *cure == Cure::LoadWithoutKey;
            });
        }
        Ok(())
    }

    pub(super) fn park(&mut self, name: &TableName, obstacle: &str) {
        if self.tables.get(name).is_some_and(|record| record.obstacle != obstacle) {
            log::warn!("{name} is parked: {obstacle}");
        }
        self.buffers.remove(name);
        self.tables.change(name, |record| (record.state, record.obstacle) = (State::Parked, obstacle.into()));
    }

    /// `None` if no table is parked, or is in a load that is to end that.
    pub fn describe_parked(&self) -> Option<String> {
        let parked = self.tables.records().filter(|record| !record.obstacle.is_empty() && self.is_copied(&record.name));
        let mut parked: Vec<_> = parked.collect();
        parked.sort_by_key(|record| &record.name);
        let others = match parked.len() {
            0 => return None,
            1 => String::new(),
            count => format!("; `binferry status` lists all {count} parked tables"),
        };
        Some(format!(
            "{} is parked, and catches up once this is mended: {}{others}",
            parked[0].name, parked[0].obstacle
        ))
    }
}
