//! The user variables and the first generated id, which a server logs before a statement.

use std::collections::HashMap;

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
    user: HashMap<String, Literal<'static>>,
}

impl Variables {
    pub fn clear(&mut self) {
        self.insert_id = None;
        if self.has_user_variables() {
            self.forget_user_variables();
        }
    }

    pub fn has_user_variables(&self) -> bool {
        !self.user.is_empty()
    }

    /// For a statement that assigns to variables as it runs.
    pub fn forget_user_variables(&mut self) {
        self.user = HashMap::new();
    }

    pub fn read_user_variable(&mut self, body: &[u8]) -> Decoded<()> {
        let (name, value) = query::user_variable(body)?;
        let mut digits = Vec::new();
        match value {
            UserValue::Signed(number) => digits = number.to_string().into(),
            UserValue::Unsigned(number) => digits = number.to_string().into(),
            UserValue::Double(number) if number.is_finite() => write_float(number, &mut digits),
            UserValue::Decimal { precision, scale, packed } => decimal::write(packed, precision, scale, &mut digits)?,
            UserValue::Double(_) => return Ok(()),
            UserValue::Null | UserValue::Text(..) => {}
        }
        let literal = match value {
            UserValue::Null => Literal::Null,
            UserValue::Text(collation, raw) => {
                let charset = Charset::of_collation(collation.into());
                let text = charset.and_then(|charset| charset.decode(raw, &mut String::new()).map(str::to_owned));
                text.map_or_else(|| Literal::Bytes(raw.to_vec().into()), |text| Literal::Text(text.into()))
            }
            _ => Literal::Number(String::from_utf8_lossy(&digits).into_owned().into()),
        };
        self.user.entry(name_key(&String::from_utf8_lossy(name))).or_insert(literal);
        Ok(())
    }

    #[inline]
    pub(super) fn resolve<'a>(&self, term: Term<'a>) -> Term<'a> {
        let Term::Variable(wanted) = &term else { return term };
        self.user.get(&name_key(wanted)).map_or(Term::Expression, |literal| Term::Literal(literal.clone()))
    }
}
