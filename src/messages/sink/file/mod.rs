//! Lines in a file that holds each change exactly once.
//!
//! The checkpoint has the file's length, and says whether lines were being added. After a crash, the lines past that
//! length are compared with the messages that are sent again. Those that are equal are not written twice, and anything
//! else stays where it is. A file is rotated only between two checkpoints with nothing written in between, so a
//! rotated file is final and may be taken away.

mod config;
mod leftover;
mod writer;

pub use config::FileConfig;
