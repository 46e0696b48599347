//! Where each message goes, and what goes beside it, as far as that depends on the change.

mod outbox;
mod rules;
mod subject;
mod template;
mod topics;
mod word;

pub use outbox::{Outbox, OutboxColumn};
pub use rules::{Addressing, HeaderRule, header_name};
pub use subject::{AddressedColumns, Subject};
pub use template::Template;
pub use topics::Topics;
