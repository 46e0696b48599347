//! A list of database servers. Each run reads from one of them, and ends when another should take its place.

mod choice;
mod watcher;

pub use choice::{choose, with_chosen_host};
pub use watcher::HostWatcher;
