//! MariaDB and MySQL as targets. The source speaks the same SQL, so its values and types are spelled here too.

mod definitions;
mod failure;
mod server;
mod values;

pub use definitions::declared_type;
pub use server::MySql;
pub use values::{MySqlSpelling, select_list, selected_values};
