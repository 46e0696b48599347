//! A progress bar on a terminal, for reads that take longer than a moment.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::base::error::Result;
use crate::binlog::position::BinlogName;
use crate::input::source::{Backlog, SourceSettings};
use crate::pipeline::metrics::LoadStatus;
use crate::pipeline::scan::ScanItem;

pub struct Bar {
    started: Instant,
    is_wanted: bool,
    /// If it is not given, it is what is unread when the bar appears.
    length: Option<u64>,
    bar: Option<ProgressBar>,
}

impl Bar {
    /// A bar would tangle with messages that go to the same terminal.
    pub fn new(prints_messages: bool) -> Self {
        let is_wanted = std::io::stderr().is_terminal() && !(prints_messages && std::io::stdout().is_terminal());
        Self { started: Instant::now(), is_wanted, length: None, bar: None }
    }

    pub fn of_length(mut self, length: u64) -> Self {
        self.length = Some(length);
        self
    }

    pub fn is_wanted(&self) -> bool {
        self.is_wanted
    }

    pub fn show(&mut self, unread: u64) {
        if self.bar.as_ref().is_some_and(|bar| !bar.prefix().is_empty()) {
            self.clear();
        }
        if self.is_wanted && self.started.elapsed() > Duration::from_millis(500) {
            let style = || {
                ProgressStyle::with_template("{msg}{wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta} left")
                    .expect("the template is valid")
            };
            let bar =
                self.bar.get_or_insert_with(|| ProgressBar::new(self.length.unwrap_or(unread)).with_style(style()));
            bar.set_position(bar.length().unwrap_or(0).saturating_sub(unread));
        }
    }

    /// `place` says where reading is.
    pub fn show_at(&mut self, unread: u64, place: impl FnOnce() -> String) {
        self.show(unread);
        if let Some(bar) = &self.bar {
            bar.set_message(place() + " ");
        }
    }

    pub fn show_load(&mut self, load: &LoadStatus) {
        if !self.is_wanted {
            return;
        }
        if self.bar.as_ref().is_some_and(|bar| bar.prefix() != load.name) {
            self.clear();
        }
        let new_bar = || {
            let template = "{prefix} {wide_bar} {human_pos}/{human_len} rows {per_sec:0} {eta} left";
            let style = ProgressStyle::with_template(template).expect("the template is valid");
            ProgressBar::new(0).with_style(style).with_prefix(load.name.clone()).with_position(load.rows)
        };
        let bar = self.bar.get_or_insert_with(new_bar);
        bar.set_length(load.estimated_rows);
        bar.set_position(load.rows);
    }

    pub fn clear(&mut self) {
        self.started = Instant::now();
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.clear();
    }
}

/// The bar of a command that reads through whole sources.
pub struct LogBar {
    bar: Bar,
    files: Backlog,
}

impl LogBar {
    pub fn new(sources: &[SourceSettings], prints_messages: bool) -> Result<Self> {
        let bar = Bar::new(prints_messages);
        let mut files = Backlog::default();
        for settings in sources.iter().filter(|_| bar.is_wanted()) {
            let mut source = settings.open();
            let listing = source.list(None)?;
            files.files.extend(Backlog::measure(&mut *source, &listing, None)?.files);
        }
        Ok(Self { bar, files })
    }

    pub fn show(&mut self, log: &BinlogName, offset: u64) {
        self.bar.show(self.files.files.iter().map(|file| file.bytes_past_offset(log, offset)).sum());
    }

    pub fn follow(&mut self, item: &ScanItem) {
        if let Some(position) = item.resume_point.as_ref().and_then(|point| point.position()) {
            self.show(&position.log, position.offset);
        } else if let Some(chunk) = &item.chunk
            && let Some(last) = chunk.transactions.last()
        {
            self.show(&chunk.segment.log, chunk.segment.file_offset(last.range.start));
        }
    }
}
