//! The user variables and the first generated id, which a server logs before a statement.

use std::collections::HashMap;
use std::hash::BuildHasher;

use crate::binlog::charset::Charset;
use crate::binlog::query::UserValue;
use crate::binlog::value::{decimal, write_float};
use crate::binlog::{Decoded, query};
use crate::schema::sql::dml::{Literal, Term};
use crate::schema::sql::name_key;

/// What the events before a statement say about it.
#[derive(Default)]
pub struct Variables {
    pub insert_id: Option<u64>,
    /// The bodies of the User_var events, each behind its length. A statement can have a million of them.
    bodies: Vec<u8>,
    /// Where each starts, by the hash of its name. One whose hash was taken has the next that was free.
    starts: HashMap<u64, usize>,
}

impl Variables {
    #[inline]
    pub fn clear(&mut self) {
        self.insert_id = None;
        if self.has_user_variables() {
            self.forget_user_variables();
        }
    }

    pub fn has_user_variables(&self) -> bool {
        !self.bodies.is_empty()
    }

    /// For a statement that assigns to variables as it runs.
    pub fn forget_user_variables(&mut self) {
        *self = Self { insert_id: self.insert_id, ..Self::default() };
    }

    pub fn read_user_variable(&mut self, body: &[u8]) -> Decoded<()> {
        let (name, value) = query::user_variable(body)?;
        if literal_of(value)?.is_some()
            && let Err(free) = self.find(&String::from_utf8_lossy(name))
        {
            self.starts.insert(free, self.bodies.len());
            self.bodies.extend((body.len() as u32).to_le_bytes());
            self.bodies.extend_from_slice(body);
        }
        Ok(())
    }

    /// The variable's value, or else the hash that is free for it.
    fn find(&self, name: &str) -> Result<UserValue<'_>, u64> {
        let key = name_key(name);
        let mut hash = self.starts.hasher().hash_one(&key);
        loop {
            let (length, rest) = self.bodies[*self.starts.get(&hash).ok_or(hash)?..].split_first_chunk().ok_or(hash)?;
            match query::user_variable(&rest[..u32::from_le_bytes(*length) as usize]) {
                Ok((name, value)) if name_key(&String::from_utf8_lossy(name)) == key => return Ok(value),
                _ => hash = hash.wrapping_add(1),
            }
        }
    }

    #[inline]
    pub(super) fn resolve<'a>(&self, term: Term<'a>) -> Term<'a> {
        let Term::Variable(wanted) = &term else { return term };
        self.find(wanted).ok().and_then(|value| literal_of(value).ok()?).map_or(Term::Expression, Term::Literal)
    }
}

/// `None` for a value that SQL cannot spell.
fn literal_of(value: UserValue) -> Decoded<Option<Literal<'static>>> {
    let mut digits = Vec::new();
    match value {
        UserValue::Signed(number) => digits = number.to_string().into(),
        UserValue::Unsigned(number) => digits = number.to_string().into(),
        UserValue::Double(number) if number.is_finite() => write_float(number, &mut digits),
        UserValue::Decimal { precision, scale, packed } => decimal::write(packed, precision, scale, &mut digits)?,
        UserValue::Double(_) => return Ok(None),
        UserValue::Null => return Ok(Some(Literal::Null)),
        UserValue::Text(collation, raw) => {
            let charset = Charset::of_collation(collation.into());
            let text = charset.and_then(|charset| charset.decode(raw, &mut String::new()).map(str::to_owned));
            return Ok(Some(
                text.map_or_else(|| Literal::Bytes(raw.to_vec().into()), |text| Literal::Text(text.into())),
            ));
        }
    }
    Ok(Some(Literal::Number(String::from_utf8_lossy(&digits).into_owned().into())))
}
