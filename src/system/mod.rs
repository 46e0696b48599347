//! Small helpers over the file system, memory and the network, which several folders need.

pub mod files;
pub mod memory;
pub mod net;
