//! `binferry` and `binferry --once`, for one pipeline or for a folder of them.

mod pipeline;
mod reporting;
mod several;
mod signals;
mod single;

pub use pipeline::Flags;
pub use several::poll_all;
pub use single::poll;
