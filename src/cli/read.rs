//! `binferry read`.

use super::config::{output_format, read_options, worker_pool};
use super::progress::Bar;
use crate::driver::LogRange;
use crate::error::Result;
use crate::message::Batch;
use crate::routing::Routing;
use crate::settings::Pairs;
use crate::sink::Stdout;
use crate::source::Backlog;
use crate::state::ResumePoint;
use crate::workers::BatchConsumer;

struct Printer {
    stdout: Stdout,
    bar: Bar,
    backlog: Backlog,
}

impl BatchConsumer for Printer {
    fn batch(&mut self, batch: Batch) -> Result<()> {
        self.stdout.write(batch.lines(0..batch.len()))
    }

    fn resume_point(&mut self, point: ResumePoint) -> Result<()> {
        self.bar.show(self.backlog.bytes_past(point.position()));
        Ok(())
    }
}

pub fn read(pairs: &Pairs, log_range: &LogRange) -> Result<()> {
    let options = read_options(pairs)?;
    let pool = worker_pool(pairs, &options, output_format(pairs)?, &Routing::None)?;
    let bar = Bar::new(true);
    let backlog = if bar.is_wanted() { all_files(log_range)? } else { Backlog::default() };
    let mut printer = Printer { stdout: Stdout::new()?, bar, backlog };
    Ok(pool.run(|sizer, emit| log_range.scan(&options, sizer, emit), &mut printer)?)
}

fn all_files(log_range: &LogRange) -> Result<Backlog> {
    let mut all = Backlog::default();
    for settings in &log_range.sources {
        let mut source = settings.open();
        let listing = source.list(None)?;
        all.files.extend(Backlog::measure(&mut *source, &listing, None)?.files);
    }
    Ok(all)
}
