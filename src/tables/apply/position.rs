//! Holds the target's position against the state folder's, and fences every other writer.

use super::applier::Applier;
use super::setback::Outcome;
use super::tables::Tables;
use crate::base::error::{Error, Remedy, Result};
use crate::state::Stamp;
use crate::tables::ledger::{CopyPosition, Ending, Ledger, PositionRow, State};

/// The target's position does not belong to this state.
const TAKE_OVER_COPY: Remedy = Remedy::new(
    "Check the working folder, STATE_DIR and PRODUCER_HOST. To load all of the copy's tables again, run once with \
     COPY_TAKE_OVER=true",
);
/// The state has been used for a copy that the target does not have.
const START_OTHER_COPY: Remedy = Remedy::new(
    "Give each target its own CLIENT_ID. If the copy has moved here or was removed, run once with \
     COPY_TAKE_OVER=true to load it again",
);

const USE_OWN_CLIENT: Remedy =
    Remedy::new("Give this copy a CLIENT_ID of its own. If that source has only moved, use its state");
const BEGIN_ANEW: Remedy =
    Remedy::new("Stop binferry. To copy over it all the same, drop binferry_positions and binferry_tables there");

/// Who writes.
pub struct Identity {
    /// As the checkpoint has it.
    pub stamp: Stamp,
    /// Random for each process.
    pub run: String,
    /// It has written the position before, so another run there has come later.
    pub has_claimed: bool,
}

impl Applier {
    /// From here on, only this session writes the copy.
    pub fn take_position(&mut self, identity: &mut Identity) -> Outcome<()> {
        // A writer that has been fenced must not end its successor's session.
        self.judge_position(identity, false)?;
        self.target.roll_back().map_err(Error::from)?;
        self.target.seize_lock(&self.context.config.client)?;
        let own = self.judge_position(identity, true)?;
        self.read_tables()?;
        match own {
            Some(row) => self.position = row.position,
            None => self.start_over()?,
        }
        if self.position.casts != self.context.config.casts {
            self.reload_all("COPY_CASTS has changed");
        }
        for name in self.tables.names() {
            self.check_filters(&name);
            self.follow_parents(&name)?;
        }
        self.give_up_stale_loads(identity.stamp.commits);
        self.run.clone_from(&identity.run);
        let config = &self.context.config;
        self.position.version = CopyPosition::VERSION;
        self.position.rules.clone_from(&config.rules);
        self.position.source.clone_from(&config.address);
        self.position.casts.clone_from(&config.casts);
        self.ledger.claim_position(&mut *self.target, &self.run, &self.position)?;
        self.commit()?;
        identity.has_claimed = true;
        Ok(())
    }

    /// The tables that this source lacks may be another's, so they are given up and not dropped.
    fn start_over(&mut self) -> Result<()> {
        for name in self.tables.names() {
            if !self.source.may_have_table(&name)? {
                log::warn!("{name} is left as it is on the target, as this source has no such table");
                self.tables.remove(&name);
            }
        }
        self.reload_all("its rows are from another state");
        Ok(())
    }

    /// The target's position, if it is one that this state can go on from.
    pub fn judge_position(&mut self, identity: &Identity, locks: bool) -> Result<Option<PositionRow>> {
        let Some(row) = self.ledger.position(&mut *self.target, locks)? else {
            return self.admit_new_target(&identity.stamp).map(|()| None);
        };
        let stored = &row.position.stamp;
        let config = &self.context.config;
        let (target, source) = (config.target.describe(), &row.position.source);
        if row.position.ending == Some(Ending::Begun) {
            return Err(Error::usage(format!(
                "`binferry finish` has begun to hand {target} over; run it again to end that"
            )));
        } else if row.position.ending.is_some() {
            let problem =
                format!("{target} has been handed over by `binferry finish`, so an application may have written to it");
            return Err(Error::usage(problem).with_remedy(BEGIN_ANEW));
        } else if stored.state_id != identity.stamp.state_id
            && !source.is_empty()
            && *source != config.address
            && !config.takes_over
        {
            let problem =
                format!("{target} has the client id {} for a copy of another source, {source}", config.client);
            return Err(Error::usage(problem).with_remedy(USE_OWN_CLIENT));
        }
        let problem = if stored.state_id == identity.stamp.state_id && stored.commits < identity.stamp.commits {
            "has lost commits that it had confirmed, as after a restore or a failover, or another target has taken the state over"
        } else if identity.has_claimed && row.run != identity.run {
            return Err(self.fenced());
        } else if stored.state_id != identity.stamp.state_id {
            "was written from another state"
        } else {
            return Ok(Some(row));
        };
        if self.context.config.takes_over {
            return Ok(None);
        }
        Err(Error::usage(format!("{} {problem}", self.context.config.target.describe())).with_remedy(TAKE_OVER_COPY))
    }

    /// The state's earlier target could not go on once this one had moved the position.
    fn admit_new_target(&self, stamp: &Stamp) -> Result<()> {
        let config = &self.context.config;
        if stamp.commits == 0 || config.takes_over {
            return Ok(());
        }
        let problem = format!("this state has been used for a copy, and {} is not that one", config.target.describe());
        Err(Error::usage(problem).with_remedy(START_OTHER_COPY))
    }

    /// Fails if the target is gone, or another writer has come.
    pub fn ping(&mut self) -> Result<()> {
        let row = self.ledger.position(&mut *self.target, false)?;
        self.target.roll_back()?;
        match row {
            Some(row) if row.run == self.run => Ok(()),
            Some(_) => Err(self.fenced()),
            None => Err(Error::unavailable("the target's ledger has lost this client's position")),
        }
    }

    pub fn read_tables(&mut self) -> Result<()> {
        let mut records = Vec::new();
        for table in Ledger::tables(&mut *self.target)? {
            if table.client == self.context.config.client {
                let record = table.record()?;
                if table.target_name == self.target.table_name(&self.context.place(&record.name)) {
                    records.push(record);
                } else {
                    log::warn!(
                        "{} has another name on the target now, and {} is left as it is",
                        record.name,
                        table.target_name
                    );
                    self.ledger.remove_table(&mut *self.target, &table.target_name)?;
                }
            } else {
                self.other_owners.insert(table.target_name, table.client);
            }
        }
        self.tables = Tables::of(records, self.context.config.renames.clone());
        self.unchecked = self.tables.names();
        Ok(())
    }

    /// A load goes on from the checkpoint's range. That is right only if the checkpoint knows that the load began,
    /// and if rows that are sent twice can be told by their keys.
    fn give_up_stale_loads(&mut self, known_commits: u64) {
        for name in self.tables.names() {
            let Some(record) = self.tables.get(&name) else { continue };
            let State::Loading { since } = record.state else { continue };
            let has_key = record.shape.as_ref().is_some_and(|shape| !shape.key.is_empty());
            // A ledger of format 1 has the rows of a load in the table itself.
            if since >= known_commits || !has_key || record.hidden.is_none() {
                self.tables.set_state(&name, State::Pending { in_one_piece: !has_key, was_rejected: false });
            }
        }
    }
}
