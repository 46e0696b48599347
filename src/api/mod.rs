//! The library's public face.

mod change;
mod changes;
mod emitter;
mod events;
mod reader;

pub use change::{Change, Column, Row, Value};
pub use changes::Changes;
pub use events::{Event, Events};
pub use reader::Reader;
