//! One Query event, and where it is.

use super::context::EventContext;
use super::recipes::Lesson;
use crate::binlog::query::{Query, Session};
use crate::change::Origin;
use crate::schema::sql::{Cursor, Dialect};

#[derive(Clone, Copy)]
pub(super) struct Logged<'a> {
    pub query: Query<'a>,
    pub session: Session,
    pub cursor: Cursor<'a>,
    pub dialect: Dialect,
    pub origin: Origin<'a>,
    pub context: &'a EventContext<'a>,
    /// Set if a recipe is to be learned from it.
    pub lesson: Option<&'a Lesson<'a>>,
}
