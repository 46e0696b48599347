//! `binferry read`.

use super::config::{inspection_options, output_format, worker_pool};
use super::progress::LogBar;
use crate::driver::LogRange;
use crate::error::Result;
use crate::message::Batch;
use crate::routing::Routing;
use crate::settings::Pairs;
use crate::sink::Stdout;
use crate::state::ResumePoint;
use crate::workers::BatchConsumer;

struct Printer {
    stdout: Stdout,
    bar: LogBar,
}

impl BatchConsumer for Printer {
    fn batch(&mut self, batch: Batch) -> Result<()> {
        self.stdout.write(batch.lines(0..batch.len()))
    }

    fn resume_point(&mut self, point: ResumePoint) -> Result<()> {
        if let Some(position) = point.position() {
            self.bar.show(&position.log, position.offset);
        }
        Ok(())
    }
}

pub fn read(pairs: &Pairs, log_range: &LogRange) -> Result<()> {
    let options = inspection_options(pairs)?;
    let format = output_format(pairs)?;
    let options = options.meeting(format.needs());
    let pool = worker_pool(pairs, &options, format, &Routing::None)?;
    let mut printer = Printer { stdout: Stdout::new()?, bar: LogBar::new(&log_range.sources, true)? };
    Ok(pool.run(|sizer, emit| log_range.scan(&options, sizer, emit).map(drop), &mut printer)?)
}
