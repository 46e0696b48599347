//! The values that the log gives a statement: generated ids, random seeds and user variables.

use super::session::Session;
use crate::base::error::Error;
use crate::binlog::event::{Event, kind};
use crate::binlog::query::{UserValue, user_variable};
use crate::binlog::value::decimal;
use crate::binlog::{Malformed, little_endian};
use crate::change::EmitError;
use crate::schema::sql::quote_identifier;

/// An event's kind and body, kept until it is known whether its statement runs.
pub struct Variable(u8, Vec<u8>);

impl Variable {
    pub fn of(event: &Event) -> Option<Self> {
        let code = event.header.kind;
        [kind::INTVAR, kind::RAND, kind::USER_VAR].contains(&code).then(|| Self(code, event.body.to_vec()))
    }

    /// For a SET in UTF-8.
    pub fn assignment(&self, session: &mut Session) -> Result<String, EmitError> {
        const LAST_INSERT_ID: u8 = 1;
        let number = |at: usize| self.1.get(at..at + 8).map(little_endian).ok_or(Malformed::TOO_SHORT);
        Ok(match (self.0, self.1.first()) {
            (kind::INTVAR, Some(&LAST_INSERT_ID)) => format!("last_insert_id = {}", number(1)?),
            (kind::INTVAR, _) => format!("insert_id = {}", number(1)?),
            (kind::RAND, _) => format!("rand_seed1 = {}, rand_seed2 = {}", number(0)?, number(8)?),
            _ => {
                let (name, value) = user_variable(&self.1)?;
                format!("@{} = {}", quote_identifier(&String::from_utf8_lossy(name)), literal(value, session)?)
            }
        })
    }

    pub fn is_users(&self) -> bool {
        self.0 == kind::USER_VAR
    }
}

fn literal(value: UserValue, session: &mut Session) -> Result<String, EmitError> {
    Ok(match value {
        UserValue::Null => "NULL".into(),
        UserValue::Signed(number) => number.to_string(),
        UserValue::Unsigned(number) => format!("CAST({number} AS UNSIGNED)"),
        UserValue::Double(number) => format!("{number:e}"),
        UserValue::Decimal { precision, scale, packed } => {
            let mut digits = Vec::new();
            decimal::write(packed, precision, scale, &mut digits)?;
            // Without a point it would be an integer.
            format!("{}{}", String::from_utf8_lossy(&digits), if scale == 0 { "." } else { "" })
        }
        UserValue::Text(collation, bytes) => {
            let [charset, collation] = session.collation(collation.into()).map_err(Error::from)?;
            format!("_{charset} X'{}' COLLATE {}", const_hex::encode(bytes), quote_identifier(&collation))
        }
    })
}
