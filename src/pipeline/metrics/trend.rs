//! The rate and the lag over the last hour, for the status page.

use std::collections::VecDeque;
use std::time::Duration;

#[derive(Clone, Default, serde::Serialize)]
pub struct Trend(VecDeque<Point>);

#[derive(Clone, Copy, serde::Serialize)]
struct Point {
    time: u64,
    rows: u64,
    lag: u64,
}

impl Trend {
    pub const STEP: Duration = Duration::from_secs(5);
    const SPAN_SECONDS: u64 = 3600;

    pub fn add(&mut self, time: f64, rows: u64, lag: f64) {
        let time = time as u64;
        while self.0.pop_front_if(|point| point.time + Self::SPAN_SECONDS < time).is_some() {}
        self.0.push_back(Point { time, rows, lag: lag.round() as u64 });
    }
}
