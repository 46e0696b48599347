//! The stencils of statements whose trace has changed nothing under one schema. No literal bears on a trace.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::schema::sql::Dialect;
use crate::schema::sql::stencil::Stencil;

const LONGEST_STATEMENT: usize = 4096;
const MOST_WITH_ONE_OPENING: usize = 16;
const MOST_LEARNED_AT_ONCE: usize = 8;
/// Of the statements and their contexts.
const MOST_BYTES: usize = 512 << 10;
/// Beyond that. With a fixed size, many tables that are written by turns would push each other's statements out.
const BYTES_PER_TABLE: usize = 256;

struct Harmless {
    stencil: Stencil,
    context: Vec<u8>,
}

/// A context is what a statement's names are looked up in: its session's database, or its table maps.
#[derive(Default)]
pub struct HarmlessStatements {
    by_opening: FxHashMap<Box<[u8]>, Vec<Harmless>>,
    /// The texts and the contexts that were asked about in vain.
    unknown: Vec<(String, Vec<u8>)>,
    literals: Vec<Range<usize>>,
    bytes: usize,
}

impl HarmlessStatements {
    pub fn knows(&mut self, sql: &[u8], context: &[u8]) -> bool {
        // Without these two, the strings are the same in every `sql_mode` and charset.
        if sql.len() > LONGEST_STATEMENT || memchr::memchr2(b'\\', b'[', sql).is_some() {
            return false;
        }
        let mut alike = self.by_opening.get(Stencil::opening_of(sql)).into_iter().flatten();
        if alike.any(|known| known.stencil.fits(sql, &mut self.literals) && known.context == context) {
            return true;
        }
        if self.unknown.len() < MOST_LEARNED_AT_ONCE && sql.is_ascii() {
            self.unknown.push((String::from_utf8_lossy(sql).into_owned(), context.into()));
        }
        false
    }

    pub fn forget_unknown(&mut self) {
        self.unknown.clear();
    }

    /// Those that were not known have been traced, and have changed nothing.
    pub fn learn_unknown(&mut self, tables_in_use: usize) {
        if self.bytes > MOST_BYTES + tables_in_use * BYTES_PER_TABLE {
            (self.by_opening, self.bytes) = Default::default();
        }
        for (sql, context) in self.unknown.drain(..) {
            let Some(stencil) = Stencil::cut(&sql, Dialect::PLAIN) else { continue };
            self.bytes += sql.len() + context.len();
            let alike = self.by_opening.entry(Stencil::opening_of(sql.as_bytes()).into()).or_default();
            alike.truncate(MOST_WITH_ONE_OPENING - 1);
            alike.insert(0, Harmless { stencil, context });
        }
    }
}
