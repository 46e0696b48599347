//! Figures of single messages and transactions, which only Maxwell's metrics show.

use std::collections::VecDeque;
use std::time::Duration;

use crate::pipeline::message::BatchSlice;

/// As many as Maxwell keeps.
const KEPT_VALUES: usize = 1028;

#[derive(Clone, Default)]
pub struct Distribution {
    pub count: u64,
    pub latest: VecDeque<f64>,
}

impl Distribution {
    pub fn add(&mut self, value: f64) {
        if self.latest.len() == KEPT_VALUES {
            self.latest.pop_front();
        }
        self.latest.push_back(value);
        self.count += 1;
    }
}

#[derive(Clone, Default)]
pub struct Samples {
    /// The seconds from sending a message to its confirm.
    pub publish_time: Distribution,
    /// The seconds from its statement to its confirm.
    pub publish_age: Distribution,
    pub age_limit: Option<Duration>,
    pub late_messages: u64,
    /// The seconds that a batch waited until the sink had taken all of it.
    pub queue_time: Distribution,
    pub transaction_rows: Distribution,
    /// From its first published statement to its commit. The log has whole seconds.
    pub transaction_milliseconds: Distribution,
    open_transaction: Option<OpenTransaction>,
}

#[derive(Clone)]
struct OpenTransaction {
    began: u32,
    rows: u64,
}

impl Samples {
    pub fn with_age_limit(age_limit: Option<Duration>) -> Self {
        Self { age_limit, ..Self::default() }
    }

    /// `now` is in Unix seconds.
    pub(super) fn add_confirmed(&mut self, slice: &BatchSlice, took: Duration, now: f64) {
        for (index, envelope) in slice.range.clone().zip(slice.envelopes()) {
            let age = (now - f64::from(envelope.timestamp)).max(0.0);
            self.publish_time.add(took.as_secs_f64());
            self.publish_age.add(age);
            self.late_messages += u64::from(self.age_limit.is_some_and(|limit| age > limit.as_secs_f64()));
            if envelope.is_loaded {
                continue;
            }
            let open = self.open_transaction.get_or_insert(OpenTransaction { began: envelope.timestamp, rows: 0 });
            open.rows += 1;
            if envelope.ends_transaction {
                let seconds = slice.batch.transaction(index).timestamp.saturating_sub(open.began);
                self.transaction_rows.add(open.rows as f64);
                self.transaction_milliseconds.add(f64::from(seconds) * 1000.0);
                self.open_transaction = None;
            }
        }
    }
}
