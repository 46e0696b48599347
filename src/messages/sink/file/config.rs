//! From a `file://` URL to the sink.

use std::path::{Path, PathBuf};
use std::time::Duration;

use documented::DocumentedFieldsOpt;
use serde::Deserialize;

use super::writer::{FileSink, USE_WRITABLE_DESTINATION};
use crate::base::error::{Error, Result};
use crate::base::files::try_file;
use crate::base::settings::destination_url::EXPECTED_DESTINATION;
use crate::base::settings::url::unescaped;
use crate::base::settings::value::size;
use crate::base::settings::{Setting, settings_of};
use crate::messages::sink::{Sink, SinkConfig, SinkContext, SinkUrl};

#[derive(Default, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
struct Settings {
    /// The size at which the file is rotated. Default: `1G`.
    #[serde(deserialize_with = "size::<1, _, _>")]
    file_rotate_bytes: Option<usize>,
}

pub struct FileConfig {
    path: PathBuf,
    rotate_bytes: u64,
}

impl SinkConfig for FileConfig {
    fn new(destination: &SinkUrl) -> Result<Self> {
        let path = destination.after_scheme();
        if !path.starts_with('/') || path.ends_with('/') {
            return Err(destination.invalid(EXPECTED_DESTINATION));
        }
        let settings: Settings = destination.pairs.parse()?;
        Ok(Self { path: unescaped(path).into(), rotate_bytes: settings.file_rotate_bytes.unwrap_or(1 << 30) as u64 })
    }

    fn settings() -> Vec<Setting> {
        settings_of::<Settings>()
    }

    fn build(&self, _context: &SinkContext) -> Result<Box<dyn Sink>> {
        Ok(Box::new(FileSink::new(self.path.clone(), self.rotate_bytes)))
    }

    fn file(&self) -> Option<&Path> {
        Some(&self.path)
    }

    /// Opening the sink would make the file, and would wait for a running poller's lock.
    fn check(&self, sink: &mut dyn Sink, _timeout: Duration) -> Result<()> {
        try_file(&self.path).map_err(|error| {
            let message = format!("{} cannot be written: {error}", sink.describe());
            Error::usage(message).with_remedy(USE_WRITABLE_DESTINATION)
        })
    }
}
