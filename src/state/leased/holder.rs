//! The writes of the process that has the lease. Each commit replaces the manifest only if that is the one that this
//! process last wrote, so none lands after another has taken the state.

use std::collections::HashSet;
use std::io::{self, Read, Seek, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::lease::Heartbeat;
use super::link::Link;
use super::manifest::{self, Blob, Manifest, PIECES, Piece};
use crate::base::error::Result;
use crate::base::random;
use crate::state::contract::{Content, Writer};

/// It fits the smallest `max_allowed_packet` that a server has by default.
const PIECE_BYTES: usize = 512 << 10;
const MOST_END_BYTES: usize = 8 << 10;

/// So many small pieces become one, so that appends do not lengthen the manifest without end.
const JOINED_PIECES: usize = 16;

pub struct Holder {
    pub link: Link,
    /// With the writes that are not synced yet.
    pub manifest: Manifest,
    version: Option<String>,
    /// Those that are stored. One that a committed manifest does not name is removed.
    pieces: HashSet<String>,
}

pub struct LeasedWriter {
    pub holder: Arc<Mutex<Holder>>,
    pub heartbeat: Heartbeat,
}

fn fenced() -> io::Error {
    io::ErrorKind::ResourceBusy.into()
}

impl Holder {
    /// Begins an epoch.
    pub fn begin(mut link: Link) -> Result<Self> {
        // A piece that is stored after this may be a successor's.
        let pieces = link.list(PIECES)?.into_iter().collect();
        loop {
            // The former holder may save once more in between.
            let (mut manifest, former) = Manifest::load(&mut link)?;
            manifest.epoch += 1;
            if let Some(version) = write(&mut link, &mut manifest, former.as_deref())? {
                return Ok(Self { link, manifest, version: Some(version), pieces });
            }
        }
    }

    fn commit(&mut self) -> io::Result<()> {
        // After a failure it is not known which version the record has.
        let former = self.version.take().ok_or_else(fenced)?;
        self.version = Some(
            write(&mut self.link, &mut self.manifest, Some(&former)).map_err(io::Error::other)?.ok_or_else(fenced)?,
        );
        let needed: HashSet<_> = self.manifest.piece_names().collect();
        self.pieces.retain(|name| needed.contains(name) || self.link.remove(&Piece::key(name)).is_err());
        Ok(())
    }

    fn store_piece(&mut self, bytes: &[u8]) -> io::Result<Piece> {
        let name = random::id();
        self.pieces.insert(name.clone());
        self.link.put(&Piece::key(&name), None, bytes).map_err(io::Error::other)?;
        Ok(Piece(name, bytes.len()))
    }

    fn append(&mut self, name: &str, mut blob: Blob, mut content: impl Read) -> io::Result<()> {
        let mut out = Appender { unstored: blob.end()?, pieces: &mut blob.pieces, holder: self };
        io::copy(&mut content, &mut out)?;
        let mut end = out.unstored;
        if end.len() > MOST_END_BYTES {
            let first = blob.pieces.len().checked_sub(JOINED_PIECES);
            let fits =
                |&first: &usize| blob.pieces[first..].iter().map(|piece| piece.1).sum::<usize>() <= PIECE_BYTES / 2;
            let small = blob.pieces.split_off(first.filter(fits).unwrap_or(blob.pieces.len()));
            let mut joined =
                small.iter().map(|piece| piece.read(&mut self.link)).collect::<io::Result<Vec<_>>>()?.concat();
            joined.append(&mut end);
            blob.pieces.push(self.store_piece(&joined)?);
        }
        blob.set_end(&end);
        self.manifest.blobs.insert(name.to_owned(), blob);
        Ok(())
    }
}

fn write(link: &mut Link, manifest: &mut Manifest, former: Option<&str>) -> Result<Option<String>> {
    manifest.write = random::id();
    link.put(manifest::KEY, former, &serde_json::to_vec(manifest).expect("a manifest has only text for keys"))
}

struct Appender<'a> {
    holder: &'a mut Holder,
    pieces: &'a mut Vec<Piece>,
    unstored: Vec<u8>,
}

impl Write for Appender<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unstored.len() >= PIECE_BYTES {
            self.pieces.push(self.holder.store_piece(&std::mem::take(&mut self.unstored))?);
        }
        let length = bytes.len().min(PIECE_BYTES - self.unstored.len());
        self.unstored.extend_from_slice(&bytes[..length]);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Call this with the holder unlocked, since the content may come from the store.
fn gather(content: Content) -> io::Result<impl Read> {
    let mut file = tempfile::spooled_tempfile(1 << 20);
    content(&mut file)?;
    file.rewind()?;
    Ok(file)
}

impl LeasedWriter {
    fn holder(&self) -> io::Result<MutexGuard<'_, Holder>> {
        self.require_lease()?;
        Ok(self.holder.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Writer for LeasedWriter {
    fn replace(&self, name: &str, content: Content) -> io::Result<()> {
        let content = gather(content)?;
        let mut holder = self.holder()?;
        holder.append(name, Blob::default(), content)?;
        holder.commit()
    }

    fn write_from(&self, name: &str, offset: u64, content: Content) -> io::Result<()> {
        let content = gather(content)?;
        let mut holder = self.holder()?;
        let mut blob = holder.manifest.blobs.get(name).cloned().unwrap_or_default();
        blob.truncate(offset)?;
        holder.append(name, blob, content)
    }

    fn sync(&self) -> io::Result<()> {
        self.holder()?.commit()
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut holder = self.holder()?;
        if holder.manifest.blobs.remove(name).is_some() { holder.commit() } else { Ok(()) }
    }

    fn require_lease(&self) -> io::Result<()> {
        if self.heartbeat.is_lost() { Err(fenced()) } else { Ok(()) }
    }
}
