//! A row change as an SQL statement that makes it.

use std::io::Write;

use super::literal::{Match, write_condition, write_stored};
use crate::binlog::Decoded;
use crate::binlog::position::local_time;
use crate::binlog::value::Scratch;
use crate::change::{Image, Origin, RowChange};
use crate::schema::sql::quote_identifier;

/// The session settings under which the literals mean what they should. Outside strict mode the server takes
/// back the values that it once stored: zero dates, zero ids and the empty ENUM value. A stored row may
/// also be older than a CHECK, or have been let past it.
pub const PREAMBLE: &str = "SET NAMES utf8mb4;
SET SESSION time_zone = '+00:00';
SET SESSION sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION';
SET SESSION foreign_key_checks = 1 /*M!100201 , check_constraint_checks = 0 */;
";

/// A change has to be made, or taken back, as its session made it: with the checks on, it could fail or cascade.
pub fn foreign_key_setting(skips_foreign_keys: bool) -> String {
    format!("SET SESSION foreign_key_checks = {};\n", u8::from(!skips_foreign_keys))
}

/// A line that no name or value in it can end early.
pub fn comment(text: &str) -> String {
    format!("-- {}\n", text.replace(char::is_control, " "))
}

pub fn position(origin: &Origin) -> String {
    format!("{}:{}", origin.file, origin.offset)
}

/// Where and when a change was made.
pub fn describe(origin: &Origin) -> String {
    let gtid = origin.transaction.gtid.as_ref().map(|gtid| format!(", GTID {gtid}")).unwrap_or_default();
    format!("{}, {}{gtid}", position(origin), local_time(origin.transaction.timestamp))
}

/// Writes one statement, which takes the row from `before` to `after`, on one line unless a name has a line break.
pub fn write_statement(change: &RowChange, scratch: &mut Scratch, out: &mut Vec<u8>) -> Decoded<()> {
    let table = change.table.name.quoted();
    let name_of = |column: usize| quote_identifier(&change.table.layout.columns[column].name);
    let separator = |index| if index == 0 { "" } else { ", " };
    match (&change.before, &change.after) {
        (None, Some(after)) => {
            let names: Vec<_> = writable(after).map(name_of).collect();
            let _ = write!(out, "INSERT INTO {table} ({}) VALUES (", names.join(", "));
            for (index, column) in writable(after).enumerate() {
                out.extend_from_slice(separator(index).as_bytes());
                write_stored(after, column, scratch, out)?;
            }
            out.push(b')');
        }
        (Some(before), Some(after)) => {
            // Unchanged columns are set too, or one with ON UPDATE CURRENT_TIMESTAMP would move.
            let _ = write!(out, "UPDATE {table} SET ");
            for (index, column) in writable(after).enumerate() {
                let _ = write!(out, "{}{} = ", separator(index), name_of(column));
                write_stored(after, column, scratch, out)?;
            }
            write_where(before, scratch, out)?;
        }
        (Some(before), None) => {
            let _ = write!(out, "DELETE FROM {table}");
            write_where(before, scratch, out)?;
        }
        (None, None) => {}
    }
    out.extend_from_slice(b";\n");
    Ok(())
}

/// The columns that the image has, and that a statement can set.
pub fn writable<'a>(image: &'a Image) -> impl Iterator<Item = usize> + 'a {
    let table = image.table;
    table.published.iter().copied().filter(move |&column| image.has(column) && !table.layout.columns[column].generated)
}

/// Finds the row by its primary key; without one, finds one of the rows that are the same byte for byte.
fn write_where(image: &Image, scratch: &mut Scratch, out: &mut Vec<u8>) -> Decoded<()> {
    let key = &image.table.layout.primary_key;
    let has_key =
        !key.is_empty() && key.iter().all(|column| image.has(*column) && image.table.published.contains(column));
    let (columns, how) = if has_key { (key.clone(), Match::Key) } else { (writable(image).collect(), Match::Exact) };
    for (index, column) in columns.into_iter().enumerate() {
        out.extend_from_slice(if index == 0 { b" WHERE " } else { b" AND " });
        write_condition(image, column, how, scratch, out)?;
    }
    out.extend_from_slice(b" LIMIT 1");
    Ok(())
}
