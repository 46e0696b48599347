//! `binferry read`.

use super::progress::Bar;
use super::settings::Variables;
use crate::driver::LogRange;
use crate::driver::poller::unread_files;
use crate::error::Result;
use crate::format::Batch;
use crate::metrics as stats;
use crate::position::BinlogName;
use crate::sink::Stdout;
use crate::state::ResumePoint;
use crate::workers::Outlet;

struct Printer {
    stdout: Stdout,
    bar: Bar,
    files: Vec<(BinlogName, u64)>,
}

impl Outlet for Printer {
    fn batch(&mut self, batch: Batch) -> Result<()> {
        self.stdout.write(batch.lines(0..batch.messages().len()))
    }

    fn mark(&mut self, mark: ResumePoint) -> Result<()> {
        self.bar.show(stats::backlog(&self.files, mark.progress.bookmark.position.as_ref()));
        Ok(())
    }
}

pub fn read(variables: &Variables, log_range: &LogRange) -> Result<()> {
    let reading = variables.reading()?;
    let engine = variables.engine(&reading, variables.format()?)?;
    let mut printer = Printer { stdout: Stdout::default(), bar: Bar::new(true), files: Vec::new() };
    for mut source in log_range.sources.iter().filter(|_| printer.bar.is_wanted()).map(|settings| settings.open()) {
        let listing = source.list(None)?;
        printer.files.extend(unread_files(&mut *source, &listing, None)?);
    }
    engine.run(|emit| log_range.scan(&reading, &engine.sizing, emit), &mut printer)?
}
