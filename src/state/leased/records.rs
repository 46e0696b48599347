//! What a server must do in order to keep a state.

use std::sync::Arc;

use crate::base::error::Result;

#[derive(Clone)]
pub struct Record {
    /// It is another after each write of other content.
    pub version: String,
    pub content: Vec<u8>,
}

/// One connection. Each call is one step on the server, and leaves no lock behind, so a process that is paused holds
/// nobody up. A call sees every write that has ended before it. After a failure the connection is not used again.
pub trait Records: Send {
    fn get(&mut self, key: &str) -> Result<Option<Record>>;

    /// Writes if the record has this version, or with `None` if there is none. Returns the new version if it has.
    fn put(&mut self, key: &str, expected: Option<&str>, content: &[u8]) -> Result<Option<String>>;

    /// It need not be there.
    fn remove(&mut self, key: &str) -> Result<()>;

    /// The last parts of the keys in a folder.
    fn list(&mut self, folder: &str) -> Result<Vec<String>>;
}

pub type Connect = Arc<dyn Fn() -> Result<Box<dyn Records>> + Send + Sync>;
