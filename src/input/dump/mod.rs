//! A dump in any form, read as the one script that `mariadb-dump` would have written.

mod delimited;
mod flaw;
mod folder;
mod mydumper;
mod script;
mod shell;
mod tab;

pub use script::open;
