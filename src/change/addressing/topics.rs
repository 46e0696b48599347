//! The names that a format gives to the streams of its messages.

use std::sync::Arc;

use crate::change::Operation;
use crate::schema::sql::TableName;

/// Gives the topic of a message of this table.
pub type Topics = Arc<dyn Fn(&TableName, Operation) -> String + Send + Sync>;
