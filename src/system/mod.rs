//! Small helpers over the file system and the network, which several folders need.

pub mod files;
pub mod net;
