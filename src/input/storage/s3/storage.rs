//! Lists, reads and writes the objects under a prefix.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use futures_util::TryStreamExt;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};

use super::bucket::{Bucket, found};
use super::client::Settings;
use crate::base::error::{Error, Result};
use crate::input::storage::contract::{Content, Storage};
use crate::input::storage::tree;

/// So many keys come in one answer, which costs the same as a shorter one.
const KEYS_IN_A_PAGE: usize = 1000;
const FULL_LISTING_INTERVAL: Duration = Duration::from_secs(300);
/// An object is read in ranges, so that no connection waits while the receiver does. They grow from the first size.
const FIRST_RANGE_BYTES: u64 = 128 << 10;
const MOST_RANGE_BYTES: u64 = 4 << 20;
/// A larger object is sent in parts of this size.
const UPLOAD_BYTES: u64 = 16 << 20;

pub struct S3 {
    bucket: Arc<Bucket>,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    sizes: BTreeMap<String, u64>,
    fully_listed_at: Option<Instant>,
}

impl S3 {
    /// Connects to nothing yet.
    pub fn new(settings: Settings) -> Self {
        Self { bucket: Arc::new(Bucket::new(settings)), known: Mutex::default() }
    }

    fn listed_size(&self, path: &str) -> Option<u64> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner).sizes.get(path).copied()
    }

    fn present_size(&self, path: &str) -> Result<Option<u64>> {
        Ok(self.bucket.ask(path, async |client, key| found(client.head(&key).await))?.map(|object| object.size))
    }

    /// The service cannot be asked to refuse these if the key is taken, so that is looked at before and after.
    fn create_in_parts(&self, path: &str, content: &File) -> Result<bool> {
        if self.present_size(path)?.is_some() {
            return Ok(false);
        }
        self.bucket.ask(path, async |client, key| {
            let mut upload = client.put_multipart(&key).await?;
            let outcome = async {
                while let part = next_part(content)?
                    && !part.is_empty()
                {
                    upload.put_part(part.into()).await?;
                }
                let is_free = found(client.head(&key).await)?.is_none();
                if is_free { upload.complete().await.map(|_| true) } else { Ok(false) }
            };
            let outcome = outcome.await;
            if !matches!(outcome, Ok(true)) {
                let _ = upload.abort().await;
            }
            outcome
        })
    }
}

fn next_part(content: &File) -> object_store::Result<Vec<u8>> {
    let mut part = Vec::new();
    let failed = |error| object_store::Error::Generic { store: "S3", source: Error::temporary_file(&error).into() };
    content.take(UPLOAD_BYTES).read_to_end(&mut part).map_err(failed)?;
    Ok(part)
}

impl Storage for S3 {
    fn list(&self, fresh_from: Option<&str>) -> Result<Vec<String>> {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let is_recent = known.fully_listed_at.is_some_and(|time| time.elapsed() < FULL_LISTING_INTERVAL);
        // A listing begins after a key, and the one that is given may be there itself.
        let after = fresh_from.filter(|_| is_recent && known.sizes.len() > KEYS_IN_A_PAGE);
        let after =
            after.and_then(|first| known.sizes.range(..first.to_owned()).next_back()).map(|(path, _)| path.clone());
        let prefix = tree::join(&self.bucket.settings.prefix, "");
        let objects: Vec<ObjectMeta> = self.bucket.ask("", async |client, root| match &after {
            Some(after) => {
                client.list_with_offset(Some(&root), &Path::parse(format!("{prefix}{after}"))?).try_collect().await
            }
            None => client.list(Some(&root)).try_collect().await,
        })?;
        known.sizes.retain(|path, _| after.as_ref().is_some_and(|after| path <= after));
        let entry =
            |object: &ObjectMeta| Some((object.location.as_ref().strip_prefix(&prefix)?.to_owned(), object.size));
        known.sizes.extend(objects.iter().filter_map(entry));
        if after.is_none() {
            known.fully_listed_at = Some(Instant::now());
        }
        let mut paths = known.sizes.keys().cloned().collect();
        tree::prune(&mut paths);
        Ok(paths)
    }

    fn size(&self, path: &str) -> Result<u64> {
        self.listed_size(path).map_or_else(|| Ok(self.present_size(path)?.unwrap_or(0)), Ok)
    }

    fn read(&self, path: &str, from: u64) -> Result<Option<Content>> {
        // A range that starts at the end is refused, so the size must be known.
        let size = match self.listed_size(path) {
            Some(size) => size,
            None => match self.present_size(path)? {
                Some(size) => size,
                None => return Ok(None),
            },
        };
        let mut download = Download {
            bucket: self.bucket.clone(),
            path: path.to_owned(),
            rest: from..size,
            range_bytes: FIRST_RANGE_BYTES,
            tag: None,
            bytes: Bytes::new(),
        };
        Ok(download.fetch()?.then(|| Box::new(download) as Content))
    }

    fn describe(&self, path: &str) -> String {
        self.bucket.url(path)
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn create(&self, path: &str, mut content: &File) -> Result<bool> {
        let length = content.rewind().and(content.metadata()).map_err(|error| Error::temporary_file(&error))?.len();
        if length > UPLOAD_BYTES {
            return self.create_in_parts(path, content);
        }
        self.bucket.ask(path, async |client, key| {
            match client.put_opts(&key, next_part(content)?.into(), PutMode::Create.into()).await {
                Err(object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. }) => Ok(false),
                outcome => outcome.map(|_| true),
            }
        })
    }

    fn remove(&self, path: &str) -> Result<()> {
        self.bucket.ask(path, async |client, key| found(client.delete(&key).await))?;
        self.known.lock().unwrap_or_else(PoisonError::into_inner).sizes.remove(path);
        Ok(())
    }
}

struct Download {
    bucket: Arc<Bucket>,
    path: String,
    /// What has not been asked for.
    rest: std::ops::Range<u64>,
    range_bytes: u64,
    /// That of the first range. The others must be of the same object.
    tag: Option<String>,
    bytes: Bytes,
}

impl Download {
    /// Returns false if the object has gone.
    fn fetch(&mut self) -> Result<bool> {
        if self.rest.is_empty() {
            return Ok(true);
        }
        let range = self.rest.start..self.rest.end.min(self.rest.start + self.range_bytes);
        let options = GetOptions { range: Some(range.into()), if_match: self.tag.clone(), ..GetOptions::default() };
        let fetched = self.bucket.ask(&self.path, async |client, key| {
            let Some(answer) = found(client.get_opts(&key, options).await)? else { return Ok(None) };
            Ok(Some((answer.meta.clone(), answer.bytes().await?)))
        })?;
        let Some((object, bytes)) = fetched else { return Ok(false) };
        self.rest = self.rest.start + bytes.len() as u64..object.size;
        self.range_bytes = MOST_RANGE_BYTES.min(self.range_bytes * 8);
        (self.tag, self.bytes) = (object.e_tag, bytes);
        Ok(true)
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.bytes.is_empty() && !self.fetch().map_err(io::Error::other)? {
            let url = self.bucket.url(&self.path);
            return Err(io::Error::other(Error::unavailable(format!("{url} changed while it was being fetched"))));
        }
        (&mut self.bytes).reader().read(buffer)
    }
}
