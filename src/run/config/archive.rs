//! The settings of `binferry archive`.

use std::time::Duration;

use documented::DocumentedFieldsOpt;
use serde::Deserialize;

use super::inspection::inspected_source;
use super::options::read_options;
use super::source::{archive, source_settings};
use crate::base::error::Result;
use crate::base::settings::Pairs;
use crate::base::settings::value::{flag, parse_duration, with};
use crate::input::source::{Location, Repository, SourceSettings};
use crate::recovery::archive::Archiver;

#[derive(Default, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct ArchiveSettings {
    /// `binferry archive` removes its older logs, as with `30d`.
    #[serde(deserialize_with = "age")]
    archive_max_age: Option<Duration>,
    /// Lets `binferry archive` run though masks are set. Default: `false`.
    #[serde(deserialize_with = "flag")]
    archive_unmasked: bool,
}

/// A bare number would be seconds, and someone who meant days would lose the archive.
fn age<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    with(input, |text| {
        let is_clear = text.ends_with(char::is_alphabetic) && !text.ends_with(['m', 'M']);
        parse_duration(text).filter(|_| is_clear).ok_or("expected a time with its unit, such as 30d, 12h or 90min")
    })
}

fn required_archive(pairs: &Pairs) -> Result<Repository> {
    let expected = "it is not set; expected a folder, sftp://user@host:port/folder or s3://bucket/prefix";
    archive(pairs)?.ok_or_else(|| pairs.invalid("BINLOG_ARCHIVE", expected))
}

pub fn archiver(pairs: &Pairs) -> Result<Archiver> {
    let settings: ArchiveSettings = pairs.parse()?;
    let archive = required_archive(pairs)?;
    if !settings.archive_unmasked && !read_options(pairs)?.policy.masks.is_empty() {
        let problem = "masks are set, and an archive has the raw logs with every value; set it to true to go on";
        return Err(pairs.invalid("ARCHIVE_UNMASKED", problem));
    }
    let source = inspected_source(pairs)?;
    if source.archive.is_none() {
        return Err(pairs.invalid("BINLOG_SOURCE", "expected the source whose logs are to go to BINLOG_ARCHIVE"));
    }
    Ok(Archiver::new(&SourceSettings { archive: None, ..source }, archive, settings.archive_max_age))
}

/// The archive as a source by itself.
pub fn archive_to_inspect(pairs: &Pairs) -> Result<(Repository, SourceSettings)> {
    let archive = required_archive(pairs)?;
    let spool = source_settings(pairs)?.spool;
    Ok((archive.clone(), SourceSettings { spool, ..SourceSettings::at(Location::Stored(archive)) }))
}
