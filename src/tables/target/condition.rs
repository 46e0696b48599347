//! SQL that finds rows by their values.

use super::contract::Spelling;
use crate::tables::model::{Column, Tuple};

/// Beyond this, servers plan a list of values as a scan.
pub const MOST_TUPLES: usize = 500;

/// Appends a condition that holds where the columns equal one of the tuples. There must be one, and no NULL in any.
pub fn any_of(spelling: &dyn Spelling, columns: &[&Column], tuples: &[impl AsRef<[u8]>], out: &mut Vec<u8>) {
    let names: Vec<_> = columns.iter().map(|column| spelling.column_name(&column.name)).collect();
    let is_list = names.len() == 1;
    if is_list {
        out.extend_from_slice(format!("{} IN ", names[0]).as_bytes());
    }
    out.push(b'(');
    for (index, tuple) in tuples.iter().enumerate() {
        if index > 0 {
            out.extend_from_slice(if is_list { b"," } else { b" OR " });
        }
        for (position, cell) in Tuple(tuple.as_ref()).cells().enumerate() {
            if position > 0 {
                out.extend_from_slice(b" AND ");
            }
            if !is_list {
                out.extend_from_slice(names[position].as_bytes());
                out.push(b'=');
            }
            spelling.write_literal(columns[position], cell, out);
        }
    }
    out.push(b')');
}
