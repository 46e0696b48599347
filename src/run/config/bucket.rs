//! From an `s3://` URL to the logs or the state that it names. `place` is what follows the scheme.

use std::sync::Arc;
use std::time::Duration;

use crate::base::aws;
use crate::base::error::{Error, Result};
use crate::base::settings::Pairs;
use crate::base::settings::value::expand_home;
use crate::base::tls::Tls;
use crate::input::storage::s3::{self, S3};
use crate::input::storage::{Storage, tree};
use crate::run::stores;
use crate::state::SharedStore;
use crate::state::leased::LeasedStore;

pub fn storage(
    place: &str,
    timeout: Duration,
    invalid: &dyn Fn(&str) -> Error,
    pairs: &Pairs,
) -> Result<Arc<dyn Storage>> {
    Ok(Arc::new(S3::new(settings(place, timeout, invalid, pairs)?)))
}

pub fn store(
    place: &str,
    client: &str,
    timeout: Duration,
    invalid: &dyn Fn(&str) -> Error,
    pairs: &Pairs,
) -> Result<SharedStore> {
    let mut settings = settings(place, timeout, invalid, pairs)?;
    settings.prefix = tree::join(&settings.prefix, client);
    Ok(LeasedStore::on(format!("s3://{}/{}", settings.bucket, settings.prefix), stores::s3::in_bucket(settings)))
}

/// As in AWS's own tools, the prefix is taken as it is typed, with no percent-encoding.
fn settings(place: &str, timeout: Duration, invalid: &dyn Fn(&str) -> Error, pairs: &Pairs) -> Result<s3::Settings> {
    let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
    if bucket.is_empty() || !bucket.chars().all(is_plain) {
        return Err(invalid("expected s3://bucket/prefix; the rest goes in AWS's variables, such as AWS_ENDPOINT_URL"));
    }
    let authority = pairs.get("AWS_CA_BUNDLE").map(|path| std::fs::read_to_string(expand_home(path))).transpose();
    let authority = authority.map_err(|error| pairs.invalid("AWS_CA_BUNDLE", format!("it cannot be read: {error}")))?;
    Ok(s3::Settings {
        bucket: bucket.to_owned(),
        prefix: prefix.trim_matches('/').to_owned(),
        endpoint: aws::endpoint(pairs, "S3")?,
        variables: aws::variables(pairs),
        tls: Tls { authority, identity: None },
        timeout,
    })
}
