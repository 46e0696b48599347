//! Requests about the objects under a prefix.

use std::io;
use std::sync::LazyLock;

use object_store::aws::AmazonS3;
use object_store::path::Path;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::OnceCell;

use super::client::{self, Settings, explain};
use crate::base::error::{Error, Result};
use crate::input::storage::tree;

static RUNTIME: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build());

pub struct Bucket {
    pub settings: Settings,
    client: OnceCell<AmazonS3>,
}

impl Bucket {
    /// Connects to nothing yet.
    pub fn new(settings: Settings) -> Self {
        Self { settings, client: OnceCell::new() }
    }

    pub fn url(&self, path: &str) -> String {
        format!("s3://{}/{}", self.settings.bucket, tree::join(&self.settings.prefix, path))
    }

    /// Runs requests about one path. `work` gets its key.
    pub fn ask<T>(&self, path: &str, work: impl AsyncFnOnce(&AmazonS3, Path) -> object_store::Result<T>) -> Result<T> {
        let runtime = RUNTIME.as_ref().map_err(|error| Error::io("start a thread", error))?;
        let key = Path::parse(tree::join(&self.settings.prefix, path))
            .map_err(|error| Error::usage(format!("{} is no name for S3: {error}", self.url(path))))?;
        runtime.block_on(async {
            let client = self.client.get_or_try_init(|| client::connect(&self.settings)).await?;
            work(client, key).await.map_err(|error| explain(&self.url(path), &error))
        })
    }
}

/// `None` if the object is not there, or is not the one that was begun.
pub fn found<T>(outcome: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match outcome {
        Err(object_store::Error::NotFound { .. } | object_store::Error::Precondition { .. }) => Ok(None),
        outcome => outcome.map(Some),
    }
}
