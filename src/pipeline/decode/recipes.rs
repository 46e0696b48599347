//! The recipes that a decoder has learned under one schema. Applications repeat a few statements with other literals,
//! and those need not be parsed again.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::change::recipe::{Instance, Recipe};
use crate::change::{StatementChange, StatementPlan};
use crate::schema::sql::Dialect;
use crate::schema::sql::stencil::Stencil;

const LONGEST_STATEMENT: usize = 4096;
const MOST_WITH_ONE_OPENING: usize = 16;
/// Where statements never repeat, one in this many is learned in vain.
const COST_OF_LESSON: u32 = 32;
const MOST_CREDIT: u32 = 64 * COST_OF_LESSON;

pub struct Known {
    pub recipe: Recipe,
    pub plan: Arc<StatementPlan>,
    database: Box<str>,
    dialect: Dialect,
    has_insert_id: bool,
}

/// A statement, with all else that its change depends on.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub sql: &'a str,
    pub database: &'a str,
    pub dialect: Dialect,
    pub insert_id: Option<u64>,
}

/// Watches one statement take the long way.
pub struct Lesson<'a> {
    candidate: Candidate<'a>,
    change_count: Cell<u32>,
    learned: RefCell<Option<Known>>,
}

pub struct Recipes {
    by_opening: FxHashMap<Box<[u8]>, Vec<Known>>,
    literals: Vec<Range<usize>>,
    credit: u32,
    bytes: usize,
    most_bytes: usize,
}

impl<'a> Candidate<'a> {
    #[inline]
    pub fn new(sql: &'a [u8], database: &'a str, dialect: Dialect, insert_id: Option<u64>) -> Option<Self> {
        let sql = Stencil::text_of(Some(sql).filter(|sql| sql.len() <= LONGEST_STATEMENT)?, dialect.charset)?;
        Some(Self { sql, database, dialect, insert_id })
    }
}

impl Lesson<'_> {
    pub fn observe(&self, plan: &Arc<StatementPlan>, change: &StatementChange) {
        let Candidate { sql, database, dialect, insert_id } = self.candidate;
        let learn = || {
            let mut literals = Vec::new();
            let stencil = Stencil::cut(sql, dialect).filter(|stencil| stencil.fits(sql.as_bytes(), &mut literals))?;
            let recipe = Recipe::learn(stencil, Instance { sql, literals: &literals, insert_id }, change)?;
            let has_insert_id = insert_id.is_some();
            Some(Known { recipe, plan: plan.clone(), database: database.into(), dialect, has_insert_id })
        };
        let is_first = self.change_count.replace(self.change_count.get() + 1) == 0;
        self.learned.replace(is_first.then(learn).flatten());
    }
}

impl Recipes {
    pub fn new(most_bytes: usize) -> Self {
        Self { by_opening: FxHashMap::default(), literals: Vec::new(), credit: MOST_CREDIT, bytes: 0, most_bytes }
    }

    pub fn clear(&mut self) {
        self.by_opening = FxHashMap::default();
        self.bytes = 0;
    }

    #[inline]
    pub fn find<'a>(&'a mut self, candidate: Candidate<'a>) -> Option<(&'a Known, Instance<'a, 'a>)> {
        let Candidate { sql, database, dialect, insert_id } = candidate;
        self.credit = MOST_CREDIT.min(self.credit + 1);
        let known = self.by_opening.get(Stencil::opening_of(sql.as_bytes()))?.iter().find(|known| {
            known.recipe.stencil.fits(sql.as_bytes(), &mut self.literals)
                && known.has_insert_id == insert_id.is_some()
                && known.dialect == dialect
                && *known.database == *database
        })?;
        Some((known, Instance { sql, literals: &self.literals, insert_id }))
    }

    pub fn begin_lesson<'a>(&mut self, candidate: Candidate<'a>) -> Option<Lesson<'a>> {
        self.credit = self.credit.checked_sub(COST_OF_LESSON)?;
        Some(Lesson { candidate, change_count: Cell::new(0), learned: RefCell::new(None) })
    }

    pub fn end_lesson(&mut self, lesson: Lesson) {
        /// A short literal and its column take this many times their text in a recipe.
        const EXPANSION: usize = 16;
        let Some(known) = lesson.learned.into_inner() else { return };
        if self.bytes > self.most_bytes {
            self.clear();
        }
        self.bytes += size_of::<Known>() + EXPANSION * lesson.candidate.sql.len();
        let alike = self.by_opening.entry(Stencil::opening_of(lesson.candidate.sql.as_bytes()).into()).or_default();
        if alike.len() == MOST_WITH_ONE_OPENING {
            alike.remove(0);
        }
        alike.push(known);
    }
}
