//! Where each message goes, and what goes beside it, as far as that depends on the change.

mod columns;
mod outbox;
mod rules;
mod template;
mod topics;
pub(super) mod word;

pub use columns::AddressedColumns;
pub use outbox::{Outbox, OutboxColumn};
pub use rules::{Addressing, HeaderRule, header_name};
pub(super) use template::Part;
pub use template::Template;
pub use topics::Topics;
