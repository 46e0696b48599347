//! `binferry read`.

use crate::base::error::Result;
use crate::base::settings::Pairs;
use crate::input::options::ReadOptions;
use crate::messages::sink::Stdout;
use crate::pipeline::driver::LogRange;
use crate::pipeline::message::Batch;
use crate::pipeline::progress::LogBar;
use crate::pipeline::routing::Routing;
use crate::pipeline::workers::BatchConsumer;
use crate::run::config::{inspection_options, output_format, worker_pool};
use crate::state::ResumePoint;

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
    let options = ReadOptions { leaps_over_filtered: true, ..options.meeting(format.needs()) };
    let pool = worker_pool(pairs, &options, format, &Routing::None)?;
    let mut printer = Printer { stdout: Stdout::new()?, bar: LogBar::new(&log_range.sources, true)? };
    Ok(pool.run(|sizer, emit| log_range.scan(&options, sizer, emit).map(drop), &mut printer)?)
}
