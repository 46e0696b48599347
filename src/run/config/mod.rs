//! Gathers the settings from the environment, `.env` and a Maxwell configuration, and builds a command's options.
//!
//! A command reads only the groups that it uses, so a setting that is wrong for another command does not stop it.

mod archive;
#[cfg(feature = "s3")]
mod bucket;
mod copy;
mod destination;
mod env_file;
mod inspection;
mod load;
mod maxwell;
mod monitoring;
mod names;
mod options;
mod output;
mod pipelines;
mod poller;
pub mod reference;
mod resources;
mod restore;
mod server_url;
mod snapshot;
mod source;
mod state;
mod storage;
mod typos;

pub use archive::{archive_to_inspect, archiver};
pub use copy::{copy_config, is_copy};
pub use destination::{destination, messages_config, prints_messages};
pub use inspection::{inspected_source, inspection_options};
pub use load::{Loaded, load, with_rotated_secrets};
pub use maxwell::options_from_json;
pub use monitoring::{LogFormat, LogSettings, MonitorSettings, Monitoring};
pub use options::read_options;
pub use output::{output_format, worker_count, worker_pool};
pub use pipelines::{NamedPairs, read_pipelines};
pub use poller::{PollerConfig, poller_options, schedule};
pub use resources::Resources;
pub use restore::{restore_options, restore_target};
pub use snapshot::bootstrap_settings;
pub use source::{Host, database, hosts, source_settings, sources_at};
pub use state::{client_id, state_store, store_at};
