//! From `PRODUCER_HOST=sqlite:PATH` to a target.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;

use super::file::Sqlite;
use crate::base::error::Result;
use crate::base::settings::value::expand_home;
use crate::input::options::ReadOptions;
use crate::tables::target::config::{TargetConfig, TargetUrl};
use crate::tables::target::contract::Target;

struct Config {
    path: PathBuf,
    timeout: Duration,
    has_one_database: bool,
}

pub fn configure(url: &TargetUrl) -> Result<Arc<dyn TargetConfig>> {
    url.refuse_casts()?;
    let path = url.text.split_once(':').map_or("", |(_, path)| path.strip_prefix("//").unwrap_or(path));
    if path.is_empty() || path.starts_with(':') || path.starts_with("file:") {
        return Err(url.invalid("expected sqlite:PATH, with the path of a file"));
    }
    Ok(Arc::new(Config { path: expand_home(path), timeout: url.settings.timeout, has_one_database: false }))
}

impl TargetConfig for Config {
    fn describe(&self) -> String {
        format!("the copy in {}", self.path.display())
    }

    fn for_one_database(&self) -> Option<Arc<dyn TargetConfig>> {
        Some(Arc::new(Self { path: self.path.clone(), timeout: self.timeout, has_one_database: true }))
    }

    fn connect(&self, _runtime: &Handle, options: &ReadOptions) -> Result<Box<dyn Target>> {
        let filter = &options.policy.filter;
        let listed = if let [only] = &filter.databases.include[..] { only.literal() } else { None };
        Ok(Box::new(Sqlite::open(
            &self.path,
            self.timeout,
            self.has_one_database || filter.only_database.is_some() || listed.is_some(),
        )?))
    }
}
