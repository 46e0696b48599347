//! Records as objects, with conditional writes. An object's tag is its version.

use std::sync::Arc;

use futures_util::TryStreamExt;
use object_store::{Error as Refusal, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion};

use crate::base::error::{Error, Result};
use crate::input::storage::s3::{Bucket, Settings, found};
use crate::state::leased::{Connect, Record, Records};

struct Objects(Arc<Bucket>);

pub fn in_bucket(settings: Settings) -> Connect {
    let bucket = Arc::new(Bucket::new(settings));
    Arc::new(move || Ok(Box::new(Objects(bucket.clone()))))
}

fn version(tag: Option<String>) -> Result<String> {
    tag.ok_or_else(|| {
        Error::usage("the service gives its objects no ETag, so it cannot hold a state; set another STATE_URL")
    })
}

impl Records for Objects {
    fn get(&mut self, key: &str) -> Result<Option<Record>> {
        let object = self.0.ask(key, async |client, key| {
            let Some(answer) = found(client.get(&key).await)? else { return Ok(None) };
            Ok(Some((answer.meta.e_tag.clone(), answer.bytes().await?)))
        })?;
        object.map(|(tag, bytes)| Ok(Record { version: version(tag)?, content: bytes.into() })).transpose()
    }

    fn put(&mut self, key: &str, expected: Option<&str>, content: &[u8]) -> Result<Option<String>> {
        let mode = expected
            .map_or(PutMode::Create, |tag| PutMode::Update(UpdateVersion { e_tag: Some(tag.into()), version: None }));
        let written = self.0.ask(key, async |client, key| {
            match client.put_opts(&key, content.to_vec().into(), mode.into()).await {
                Err(Refusal::AlreadyExists { .. } | Refusal::Precondition { .. }) => Ok(None),
                outcome => outcome.map(Some),
            }
        })?;
        written.map(|written| version(written.e_tag)).transpose()
    }

    fn remove(&mut self, key: &str) -> Result<()> {
        self.0.ask(key, async |client, key| found(client.delete(&key).await)).map(drop)
    }

    fn list(&mut self, folder: &str) -> Result<Vec<String>> {
        let objects: Vec<ObjectMeta> =
            self.0.ask(folder, async |client, key| client.list(Some(&key)).try_collect().await)?;
        Ok(objects.iter().filter_map(|object| object.location.filename().map(String::from)).collect())
    }
}
