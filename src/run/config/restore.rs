//! The settings of `binferry restore`.

use std::path::Path;
use std::sync::Arc;

use super::copy::target_kind;
use super::options::read_options;
use crate::base::error::{Error, Result};
use crate::base::settings::Pairs;
use crate::change::Policy;
use crate::input::options::ReadOptions;
use crate::tables::target::{CopySettings, TargetConfig, TargetUrl};

/// `into` is a target's URL or an SQLite path. Without it, the target is that of `PRODUCER_HOST`.
pub fn restore_target(into: Option<&str>, pairs: &Pairs) -> Result<Arc<dyn TargetConfig>> {
    let text = match into.map(str::trim) {
        Some(path) if target_kind(path).is_none() && !path.contains("://") && !Path::new(path).is_dir() => {
            format!("sqlite:{path}")
        }
        given => given.or(pairs.get("PRODUCER_HOST")).unwrap_or_default().trim().to_owned(),
    };
    let kind = target_kind(&text).ok_or_else(|| {
        Error::usage("--into: expected the path of an SQLite file, or a mariadb://, mysql:// or postgres:// URL")
    })?;
    let settings = CopySettings { copy_casts: Vec::new(), ..pairs.parse()? };
    (kind.configure)(&TargetUrl { text: &text, settings: &settings, pairs }).map_err(|error| {
        if into.is_some() { Error::usage(error.message().replace("PRODUCER_HOST", "--into")) } else { error }
    })
}

/// The source is not asked, as it may be gone. No gap is accepted, and nothing uncertain.
pub fn restore_options(pairs: &Pairs) -> Result<ReadOptions> {
    let mut options = read_options(pairs)?;
    (options.schema.server, options.schema.schema_host) = (None, None);
    (options.reader.ends_whole, options.reader.requires_start) = (true, true);
    options.reader.accepted_gaps.clear();
    let mut policy = Policy {
        requires_certainty: true,
        requires_names: false,
        skips_truncate: false,
        ..Policy::clone(&options.policy)
    };
    policy.filter.operations.clear();
    Ok(ReadOptions { policy: Arc::new(policy), ..options })
}
