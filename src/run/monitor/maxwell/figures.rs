//! Each of Maxwell's metrics, from binferry's counts.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::pipeline::metrics::Distribution;
use crate::run::monitor::report::Monitor;

/// How often the moving averages are brought up to date.
pub const TICK: Duration = Duration::from_secs(5);
const AVERAGED_MINUTES: [f64; 3] = [1.0, 5.0, 15.0];
/// Maxwell is not healthy while its rate of failures over this time is above 0.
const FAILURE_MEMORY: Duration = Duration::from_secs(15 * 60);

pub struct Figure {
    /// With the prefix.
    pub name: String,
    pub value: Value,
}

pub enum Value {
    Counter(u64),
    Gauge(u64),
    Meter(Rates),
    Histogram(Summary),
    /// In seconds.
    Timer(Rates, Summary),
}

/// In events a second.
pub struct Rates {
    pub count: u64,
    pub mean: f64,
    /// Over 1, 5 and 15 minutes.
    pub moving: [f64; 3],
}

/// Of the latest values. Each figure is 0 while there are none.
pub struct Summary {
    pub count: u64,
    sorted: Vec<f64>,
}

impl Summary {
    fn of(distribution: &Distribution) -> Self {
        let mut sorted = Vec::from(distribution.latest.clone());
        sorted.sort_by(f64::total_cmp);
        Self { count: distribution.count, sorted }
    }

    pub fn quantile(&self, quantile: f64) -> f64 {
        let index = (quantile * self.sorted.len() as f64) as usize;
        self.sorted.get(index).or(self.sorted.last()).copied().unwrap_or(0.0)
    }

    pub fn mean(&self) -> f64 {
        self.average(|value| value)
    }

    pub fn deviation(&self) -> f64 {
        let mean = self.mean();
        self.average(|value| (value - mean).powi(2)).sqrt()
    }

    fn average(&self, of: impl Fn(f64) -> f64) -> f64 {
        self.sorted.iter().fold(0.0, |sum, &value| sum + of(value)) / self.sorted.len().max(1) as f64
    }
}

struct MovingRates {
    count: u64,
    rates: [f64; 3],
}

pub struct Figures {
    monitor: Monitor,
    prefix: String,
    started: Instant,
    /// As of the last tick, by name.
    moving: Mutex<HashMap<String, MovingRates>>,
}

impl Figures {
    pub fn new(monitor: Monitor, prefix: &str) -> Self {
        Self { monitor, prefix: prefix.to_owned(), started: Instant::now(), moving: Mutex::default() }
    }

    pub fn all(&self) -> Vec<Figure> {
        let metrics = self.monitor.metrics.lock().clone();
        let samples = metrics.samples.clone().unwrap_or_default();
        let read = metrics.rows + metrics.dead_letters;
        let figure = |name, value| Figure { name: self.name(name), value };
        let meter = |name, count| figure(name, Value::Meter(self.rates(name, count)));
        let timer =
            |name, times: &Distribution| figure(name, Value::Timer(self.rates(name, times.count), Summary::of(times)));
        vec![
            figure("inflightmessages.count", Value::Gauge(metrics.in_flight)),
            figure("replication.lag", Value::Gauge(self.lag_milliseconds())),
            figure("message.publish.age.slo_violation", Value::Counter(samples.late_messages)),
            figure("messages.failed", Value::Counter(metrics.dead_letters)),
            figure("messages.succeeded", Value::Counter(metrics.rows)),
            figure("row.count", Value::Counter(read)),
            figure("transaction.execution_time", Value::Histogram(Summary::of(&samples.transaction_milliseconds))),
            figure("transaction.row_count", Value::Histogram(Summary::of(&samples.transaction_rows))),
            meter("messages.failed.meter", metrics.dead_letters),
            meter("messages.succeeded.meter", metrics.rows),
            meter("row.meter", read),
            timer("message.publish.age", &samples.publish_age),
            timer("message.publish.time", &samples.publish_time),
            timer("replication.queue.time", &samples.queue_time),
        ]
    }

    /// Call this once in each [`TICK`].
    pub fn tick(&self) {
        let figures = self.all();
        let mut moving = self.moving.lock().unwrap_or_else(PoisonError::into_inner);
        for Figure { name, value } in figures {
            if let Value::Meter(rates) | Value::Timer(rates, _) = value {
                let next = MovingRates::after_tick(moving.get(&name), rates.count);
                moving.insert(name, next);
            }
        }
    }

    /// The error says why changes do not flow, or that some have failed.
    pub fn health(&self) -> Result<(), String> {
        self.monitor.health()?;
        if self.monitor.metrics.lock().last_dead_letter.is_some_and(|at| at.elapsed() < FAILURE_MEMORY) {
            return Err("a message became a dead letter in the past 15 minutes".into());
        }
        Ok(())
    }

    pub fn lag_milliseconds(&self) -> u64 {
        (self.monitor.metrics.lock().lag_seconds() * 1000.0) as u64
    }

    fn name(&self, name: &str) -> String {
        format!("{}.{name}", self.prefix)
    }

    fn rates(&self, name: &str, count: u64) -> Rates {
        let moving = self.moving.lock().unwrap_or_else(PoisonError::into_inner);
        Rates {
            count,
            mean: count as f64 / self.started.elapsed().as_secs_f64(),
            moving: moving.get(&self.name(name)).map_or([0.0; 3], |moving| moving.rates),
        }
    }
}

impl MovingRates {
    /// An exponential average, which starts at the rate of the first tick.
    fn after_tick(before: Option<&Self>, count: u64) -> Self {
        let added = count.saturating_sub(before.map_or(0, |before| before.count));
        let rate = added as f64 / TICK.as_secs_f64();
        let rates = std::array::from_fn(|index| {
            let kept = (-TICK.as_secs_f64() / 60.0 / AVERAGED_MINUTES[index]).exp();
            before.map_or(rate, |before| before.rates[index] * kept + rate * (1.0 - kept))
        });
        Self { count, rates }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_falls_to_one_part_in_e_over_its_minutes() {
        let mut moving = MovingRates::after_tick(None, 50);
        assert_eq!(moving.rates, [10.0; 3]);
        for _ in 0..12 {
            moving = MovingRates::after_tick(Some(&moving), 50);
        }
        assert_eq!(moving.rates.map(|rate| (rate * 100.0).round()), [368.0, 819.0, 936.0]);
    }
}
