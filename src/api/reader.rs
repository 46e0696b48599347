//! The entry to the library.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::change::Change;
use super::changes::Changes;
use super::emitter::OwningEmitter;
use super::events::Events;
use crate::base::error::{Error, ErrorKind, Result};
use crate::binlog::key_file::Protection;
use crate::binlog::position::Bound;
use crate::change::Policy;
use crate::input::options::ReadOptions;
use crate::input::source::{Location, SourceSettings, SpoolSettings, load_keys};
use crate::pipeline::decode::Decoder;
use crate::pipeline::driver::{Driver, LogRange, Start};
use crate::state::ResumePoint;

/// Binlog files or folders, and how to read them. Nothing is opened until one of the last three methods is called.
#[derive(Debug, Clone, Default)]
pub struct Reader {
    paths: Vec<PathBuf>,
    database: Option<String>,
    schema_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
    from: Option<String>,
    to: Option<String>,
}

impl Reader {
    /// Files, which may be compressed, or folders or tars of them.
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { paths: paths.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Gives only this database's changes.
    pub fn database(self, name: impl Into<String>) -> Self {
        Self { database: Some(name.into()), ..self }
    }

    /// Takes column names from a dump, for tables that the logs do not create.
    pub fn schema_file(self, path: impl Into<PathBuf>) -> Self {
        Self { schema_file: Some(path.into()), ..self }
    }

    /// Decrypts with the server's `file_key_management` key file.
    pub fn key_file(self, path: impl Into<PathBuf>) -> Self {
        Self { key_file: Some(path.into()), ..self }
    }

    /// Starts at `FILE:OFFSET`, after a GTID, or at a date and time.
    pub fn from(self, place: impl Into<String>) -> Self {
        Self { from: Some(place.into()), ..self }
    }

    /// Ends at `FILE:OFFSET`, with a GTID, or at a date and time. [`Self::follow`] ignores it.
    pub fn to(self, place: impl Into<String>) -> Self {
        Self { to: Some(place.into()), ..self }
    }

    /// The committed changes, in commit order. A thread reads a little ahead; an error is the last item.
    pub fn changes(self) -> Changes {
        Changes::spawn(move |send| {
            let options = self.options()?;
            self.log_range()?.emit_to(&options, &mut OwningEmitter(send), |_, _| {}).map(drop)
        })
    }

    /// Calls `on_change` with each change of one folder, and looks for more every `interval`, until it breaks.
    ///
    /// Nothing is saved. To go on later, keep the [`Change::position`] of the last transaction that was handled whole,
    /// and give it to [`Self::from`].
    pub fn follow(self, interval: Duration, mut on_change: impl FnMut(Change) -> ControlFlow<()>) -> Result<()> {
        let options = self.options()?;
        let log_range = self.log_range()?;
        let [source] = &log_range.sources[..] else { return Err(Error::usage("follow takes one folder")) };
        let mut emitter = OwningEmitter(|change| on_change(change).continue_value().ok_or_else(Error::stopped));
        let mut driver = Driver::new(source, &options, log_range.from.map(Start::At));
        let mut decoder = Decoder::new(&options);
        let mut reached = ResumePoint::default();
        loop {
            match driver.catch_up(&mut reached, |chunk| chunk.map_or(Ok(()), |chunk| decoder.run(chunk, &mut emitter)))
            {
                Ok(()) => std::thread::sleep(interval),
                Err(error) if error.kind() == ErrorKind::Stopped => return Ok(()),
                Err(error) => return Err(error),
            }
        }
    }

    /// Every event between [`Self::from`] and [`Self::to`], committed or not, decrypted and with its checksum verified.
    pub fn events(self) -> Result<Events> {
        let keys = self.options()?.reader.keys;
        Events::new(self.log_range()?, keys)
    }

    fn options(&self) -> Result<ReadOptions> {
        let mut policy = Policy::default();
        policy.filter.only_database.clone_from(&self.database);
        let mut options = ReadOptions { policy: Arc::new(policy), ..ReadOptions::default() };
        options.schema.file.clone_from(&self.schema_file);
        if let Some(path) = &self.key_file {
            options.reader.keys = Arc::new(load_keys(path, &Protection::default())?);
        }
        Ok(options)
    }

    fn log_range(&self) -> Result<LogRange> {
        let parse = |text: &str| text.parse::<Bound>().map_err(|problem| Error::usage(format!("{text}: {problem}")));
        Ok(LogRange {
            sources: Location::of_paths(&self.paths, &SpoolSettings::default())?
                .into_iter()
                .map(SourceSettings::at)
                .collect(),
            from: self.from.as_deref().map(parse).transpose()?,
            to: self.to.as_deref().map(parse).transpose()?,
            is_exact: false,
        })
    }
}
