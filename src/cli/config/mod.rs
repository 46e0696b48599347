//! Gathers the settings from the environment, `.env` and a Maxwell configuration, and builds a command's options.
//!
//! A command reads only the groups that it uses, so a setting that is wrong for another command does not stop it.

mod env_file;
mod java_properties;
mod load;
mod maxwell_config;
mod monitoring;
mod names;
mod options;
mod output;
mod poller;
mod producer;
mod snapshot;
mod source;
mod typos;

pub use load::{Loaded, load};
pub use monitoring::{LogFormat, LogSettings, MonitorSettings};
pub use options::read_options;
pub use output::{output_format, worker_pool};
pub use poller::{PollerConfig, client_id, schedule, state_folder};
pub use producer::Producer;
pub use snapshot::bootstrap_settings;
pub use source::{SourceChoice, source_settings};
