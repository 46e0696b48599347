//! Lists the remote folder, and fetches its files to the spool.

use std::collections::HashMap;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use super::login;
use super::settings::Settings;
use crate::base::error::{ErrorKind, Result};
use crate::binlog::format::has_magic;
use crate::binlog::position::BinlogName;
use crate::input::source::series::{Chosen, SeriesChoice};
use crate::input::source::spool::{Spool, SpoolFile};
use crate::input::source::{Fetched, FileHeader, Listing, Source, SpoolSettings};

pub struct Sftp {
    settings: Settings,
    basename: Option<String>,
    spool: Spool,
    session: Option<ssh2::Sftp>,
    sizes: HashMap<String, u64>,
}

impl Sftp {
    pub fn new(settings: Settings, basename: Option<String>, spool: SpoolSettings) -> Self {
        Self { settings, basename, spool: Spool::new(spool), session: None, sizes: HashMap::new() }
    }

    /// Runs `work` on the session, which is given up if the work fails.
    fn connected<T>(&mut self, work: impl FnOnce(&mut Self, &ssh2::Sftp) -> Result<T>) -> Result<T> {
        let session = self.session.take().map_or_else(|| login::connect(&self.settings), Ok)?;
        let result = work(self, &session)?;
        self.session = Some(session);
        Ok(result)
    }

    /// The open file and its first bytes.
    fn open(&self, session: &ssh2::Sftp, name: &str) -> Result<(ssh2::File, Vec<u8>)> {
        let mut file = session
            .open(Path::new(&self.settings.folder).join(name))
            .map_err(|error| self.settings.failure(name, &error))?;
        let mut head = Vec::with_capacity(FileHeader::LEN);
        let mut start = file.by_ref().take(FileHeader::LEN as u64);
        start.read_to_end(&mut head).map_err(|error| self.settings.unreachable(error))?;
        Ok((file, head))
    }

    fn download(&self, file: &mut ssh2::File, spooled: &mut SpoolFile, target: u64) -> Result<()> {
        let broken = |error| self.settings.unreachable(error);
        file.seek(SeekFrom::Start(spooled.end)).map_err(broken)?;
        let mut buffer = vec![0; 256 << 10];
        while spooled.end < target {
            // libssh2 asks for four times the buffer in advance, so the last reads are small, to fetch little twice.
            let wanted =
                (target - spooled.end).div_ceil(4).max(4096).min(target - spooled.end).min(buffer.len() as u64);
            match file.read(&mut buffer[..wanted as usize]).map_err(broken)? {
                0 => return Err(self.settings.unreachable("a file shrank while it was being fetched")),
                length => self.spool.append(spooled, &buffer[..length])?,
            }
        }
        Ok(())
    }
}

impl Source for Sftp {
    fn list(&mut self, saved: Option<&BinlogName>) -> Result<Listing> {
        self.connected(|this, session| {
            let entries =
                session.readdir(Path::new(&this.settings.folder)).map_err(|error| this.settings.failure("", &error))?;
            this.sizes.clear();
            for (path, stat) in entries {
                let Some(name) = path.file_name().and_then(|name| name.to_str()) else { continue };
                let is_archive = BinlogName::parse(name).is_some_and(|log| log.name != name);
                if !stat.is_dir() && !is_archive {
                    // The size of a link is not that of its file.
                    this.sizes.insert(name.to_owned(), stat.size.filter(|_| stat.is_file()).unwrap_or(0));
                }
            }
            let choice = SeriesChoice { folder: &this.settings.url(""), basename: this.basename.as_deref(), saved };
            let Chosen { members, others } = choice
                .among(this.sizes.keys().cloned().collect(), |name| Ok(has_magic(&this.open(session, name)?.1)))?;
            let mut newest_size = 0;
            if let Some((_, name)) = members.last() {
                let stat = session
                    .stat(&Path::new(&this.settings.folder).join(name))
                    .map_err(|error| this.settings.failure(name, &error))?;
                newest_size = stat.size.unwrap_or(0);
                this.sizes.insert(name.clone(), newest_size);
            }
            Ok(Listing { logs: members.into_iter().map(|(log, _)| log).collect(), newest_size, others })
        })
    }

    fn fetch(&mut self, log: &BinlogName, from: u64, beyond: u64) -> Result<Fetched> {
        let mut is_broken = false;
        let fetched = self.connected(|this, session| {
            let (mut file, head) = this.open(session, &log.name)?;
            let size = file.stat().map_err(|error| this.settings.failure(&log.name, &error))?.size.unwrap_or(0);
            let mut spooled = this.spool.take(log, from);
            // What an earlier try left is of another file. Taking again gives an empty one.
            if !spooled.is_of(&head) || size < spooled.end {
                spooled = this.spool.take(log, from);
            }
            spooled.head = head;
            if let Err(error) = this.download(&mut file, &mut spooled, this.spool.target(from, beyond).min(size)) {
                is_broken = true;
                return this.spool.salvage(spooled, beyond, error);
            }
            let reaches_end = spooled.end >= size;
            this.spool.finish(spooled, reaches_end, None)
        });
        if is_broken {
            self.session = None;
        }
        fetched
    }

    fn head(&mut self, log: &BinlogName) -> Result<Vec<u8>> {
        self.connected(|this, session| match this.open(session, &log.name) {
            Ok((_, head)) => Ok(head),
            // A refused permission is the one failure that lasts.
            Err(error) if error.kind() == ErrorKind::Lasting => Ok(Vec::new()),
            Err(error) => Err(error),
        })
    }

    fn size(&mut self, log: &BinlogName) -> Result<u64> {
        Ok(self.sizes.get(&log.name).copied().unwrap_or(0))
    }

    fn describe(&self, log: &BinlogName) -> String {
        self.settings.url(&log.name)
    }

    fn release(&mut self) {
        self.spool.clear();
    }
}
