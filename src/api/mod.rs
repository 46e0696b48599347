//! The library's public face.

mod owned;

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::binlog::event::kind;
use crate::change::Policy;
use crate::decode::Decoder;
use crate::driver::LogRange;
use crate::error::{Error, ErrorKind, Result};
use crate::position::{BinlogName, Bound};
use crate::resolver::SchemaResolver;
use crate::scan::ReadOptions;
use crate::scan::Sizing;
use crate::scan::{Item, Scanner};
use crate::source::{EventCursor, EventRange, Side, Source, SourceSettings, folder, load_keys};
use crate::state::ResumePoint;
use owned::Collector;
pub use owned::{Change, Row, Value};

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
    /// Files, which may be `.gz` or `.zst` archives, or folders of them.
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

    fn resolve(&self) -> Result<(ReadOptions, LogRange)> {
        let bound = |text: &Option<String>| {
            text.as_ref()
                .map(|text| text.parse::<Bound>().map_err(|problem| Error::usage(format!("{text}: {problem}"))))
                .transpose()
        };
        let mut policy = Policy::default();
        policy.filter.only_database.clone_from(&self.database);
        let mut reading = ReadOptions { policy: Arc::new(policy), ..ReadOptions::default() };
        reading.schema.file.clone_from(&self.schema_file);
        reading.rules.keys =
            Arc::new(self.key_file.as_ref().map(|path| load_keys(path, None, None)).transpose()?.unwrap_or_default());
        let sources = folder::locations(&self.paths)?.into_iter().map(SourceSettings::local).collect();
        Ok((reading, LogRange { sources, from: bound(&self.from)?, to: bound(&self.to)?, is_exact: false }))
    }

    /// The committed changes, in commit order. A thread reads a little ahead; an error is the last item.
    pub fn changes(self) -> Changes {
        let (outbox, inbox) = mpsc::sync_channel(64);
        let reader = std::thread::spawn(move || {
            let mut collector = Collector(|change| outbox.send(Ok(change)).map_err(|_| Error::stopped()));
            if let Err(error) = self
                .resolve()
                .and_then(|(reading, log_range)| log_range.emit_to(&reading, &mut collector, |_, _| Ok(())))
            {
                let _ = outbox.send(Err(error));
            }
        });
        Changes { inbox, reader: Some(reader) }
    }

    /// Calls `on_change` with each change of one folder, and looks for more every `interval`, until it breaks.
    ///
    /// Nothing is saved. To go on later, keep the [`Change::position`] of the last transaction that was handled whole,
    /// and give it to [`Self::from`].
    pub fn follow(self, interval: Duration, mut on_change: impl FnMut(Change) -> ControlFlow<()>) -> Result<()> {
        let (reading, log_range) = self.resolve()?;
        let [settings] = &log_range.sources[..] else { return Err(Error::usage("follow takes one folder")) };
        let mut collector = Collector(|change| on_change(change).continue_value().ok_or_else(Error::stopped));
        let (mut source, mut names, mut decoder, sizing) =
            (settings.open(), SchemaResolver::new(&reading, settings), Decoder::new(&reading), Sizing::new(1, None));
        let mut latest = ResumePoint::default();
        latest.progress.start = log_range.from;
        let mut successor = None;
        loop {
            let saved = latest.progress.bookmark.position.as_ref().map(|position| &position.log);
            let listing = source.list(successor.as_ref().or(saved))?;
            let mark = latest.clone();
            let mut emit = |item: Item| {
                item.chunk.map(|chunk| decoder.run(&chunk, &mut collector)).transpose()?;
                latest = item.mark.unwrap_or_else(|| std::mem::take(&mut latest));
                Ok(())
            };
            match Scanner::new(&mut *source, &listing, &reading, &sizing, &mut names, mark, &mut emit).run(None) {
                Err(error) if error.kind() == ErrorKind::Stopped => return Ok(()),
                outcome => outcome?,
            }
            successor = crate::reader::find_successor(&mut *source, &listing)?.or(successor);
            std::thread::sleep(interval);
        }
    }

    /// Every event between [`Self::from`] and [`Self::to`], committed or not, decrypted and with its checksum verified.
    pub fn events(self) -> Result<Events> {
        let (reading, log_range) = self.resolve()?;
        let mut series = Vec::new();
        for settings in log_range.sources.iter().rev() {
            let (source, listing) = log_range.open(settings)?;
            series.push((source, listing.logs.into_iter()));
        }
        Ok(Events { reading, series, range: EventRange::new(log_range.from, log_range.to), cursor: None })
    }
}

/// The iterator of [`Reader::changes`].
pub struct Changes {
    inbox: mpsc::Receiver<Result<Change>>,
    reader: Option<JoinHandle<()>>,
}

impl Iterator for Changes {
    type Item = Result<Change>;

    fn next(&mut self) -> Option<Self::Item> {
        self.inbox.recv().ok().or_else(|| {
            // A reader that died must not pass for one that reached the end.
            self.reader.take()?.join().err().map(|_| Err(Error::lasting("the reading thread ended unexpectedly")))
        })
    }
}

/// One event as the server wrote it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The name of its file.
    pub file: String,
    /// Where it starts in that file.
    pub offset: u64,
    /// The type code.
    pub code: u8,
    /// The type as `SHOW BINLOG EVENTS` names it.
    pub name: &'static str,
    /// In Unix seconds.
    pub timestamp: u32,
    /// The server on which it first happened.
    pub server_id: u32,
    /// The bytes between the header and the checksum.
    pub body: Vec<u8>,
}

/// The iterator of [`Reader::events`]. An error is its last item.
pub struct Events {
    reading: ReadOptions,
    /// Last first.
    series: Vec<(Box<dyn Source>, std::vec::IntoIter<BinlogName>)>,
    range: EventRange,
    cursor: Option<EventCursor>,
}

impl Events {
    fn advance(&mut self) -> Result<Option<Event>> {
        loop {
            if let Some(cursor) = &mut self.cursor {
                let (file, number) = (cursor.segment.log.name.clone(), cursor.segment.log.number);
                if let Some((offset, event)) = cursor.next_event()? {
                    match self.range.place((number, offset), &event) {
                        Side::Before => continue,
                        Side::Within => {}
                        Side::Past => return Ok(None),
                    }
                    let (header, body) = (event.header, event.body.to_vec());
                    return Ok(Some(Event {
                        file,
                        offset,
                        code: header.kind,
                        name: kind::name(header.kind),
                        timestamp: header.timestamp,
                        server_id: header.server_id,
                        body,
                    }));
                }
            }
            let Some((source, logs)) = self.series.last_mut() else { return Ok(None) };
            self.cursor =
                logs.next().map(|log| EventCursor::open(&mut **source, &log, &self.reading.rules.keys)).transpose()?;
            self.series.pop_if(|_| self.cursor.is_none());
        }
    }
}

impl Iterator for Events {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.advance().transpose();
        if !matches!(next, Some(Ok(_))) {
            (self.series, self.cursor) = (Vec::new(), None);
        }
        next
    }
}
