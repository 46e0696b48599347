//! Why a session has ended. Whatever it had not committed is applied again by the next.

use crate::base::error::Error;
use crate::schema::sql::TableName;
use crate::tables::target::Failure;

pub enum Setback {
    Rejected(Rejection),
    Failed(Error),
}

/// The target has refused a statement. Making its tables anew and loading them may mend that.
pub struct Rejection {
    pub tables: Vec<TableName>,
    pub reason: String,
    /// It was a statement of such a load.
    pub is_of_load: bool,
}

pub type Outcome<T> = Result<T, Setback>;

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Setback {
    pub(super) fn of(failure: Failure, tables: &[TableName]) -> Self {
        Self::rejecting(failure, tables, false)
    }

    pub(super) fn of_table(name: &TableName) -> impl Fn(Failure) -> Self {
        |failure| Self::of(failure, std::slice::from_ref(name))
    }

    pub(super) fn of_load(name: &TableName) -> impl Fn(Failure) -> Self {
        |failure| Self::rejecting(failure, std::slice::from_ref(name), true)
    }

    fn rejecting(failure: Failure, tables: &[TableName], is_of_load: bool) -> Self {
        match failure.into_reason() {
            Ok(reason) => Self::Rejected(Rejection { tables: tables.to_vec(), reason, is_of_load }),
            Err(error) => Self::Failed(error),
        }
    }
}
