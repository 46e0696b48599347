//! From files or a server to whole transactions, with the definitions that their rows need.

pub mod dump;
pub mod options;
pub mod reader;
pub mod resolver;
pub mod source;
pub mod storage;
