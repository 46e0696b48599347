//! MariaDB and MySQL as targets. The source speaks the same SQL, so its values and types are spelled here too.

mod config;
mod definitions;
mod failure;
mod finish;
mod replace;
mod server;
mod values;

pub use config::configure;
pub use definitions::declared_type;
pub use server::{LENIENT_MODE, MySql};
pub use values::{MySqlSpelling, select_list, selected_values, write_exact_match};
