//! `binferry` and `binferry --once`, for one pipeline or for a folder of them, and `binferry verify`, which needs one.

mod pipeline;
mod reporting;
mod several;
mod signals;
mod single;
mod verify;

pub use pipeline::Flags;
pub use several::poll_all;
pub use single::poll;
pub use verify::verify;
