//! Why a session has ended. Whatever it had not committed is applied again by the next.

use crate::base::error::Error;
use crate::schema::sql::TableName;
use crate::tables::target::Failure;

pub enum Setback {
    Rejected(Rejection),
    Failed(Error),
}

/// The target has refused a statement on these tables. None is dropped for that.
pub struct Rejection {
    pub tables: Vec<TableName>,
    pub reason: String,
    pub cure: Cure,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cure {
    Load,
    LoadWithoutKey,
    /// No load can mend it now.
    Park,
}

pub type Outcome<T> = Result<T, Setback>;

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Setback {
    pub(super) fn of(failure: Failure, tables: &[TableName]) -> Self {
        Self::rejecting(failure, tables, Cure::Load)
    }

    pub(super) fn of_table(name: &TableName) -> impl Fn(Failure) -> Self {
        |failure| Self::of(failure, std::slice::from_ref(name))
    }

    pub(super) fn of_load(name: &TableName) -> impl Fn(Failure) -> Self {
        |failure| Self::rejecting(failure, std::slice::from_ref(name), Cure::Park)
    }

    fn rejecting(failure: Failure, tables: &[TableName], usual_cure: Cure) -> Self {
        let cure = match failure {
            Failure::Blocked(_) => Cure::Park,
            Failure::KeyTooLong => Cure::LoadWithoutKey,
            _ => usual_cure,
        };
        match failure.into_reason() {
            Ok(reason) => Self::Rejected(Rejection { tables: tables.to_vec(), reason, cure }),
            Err(error) => Self::Failed(error),
        }
    }
}
