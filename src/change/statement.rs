//! Turns a statement that was logged as text into changes that hold only what the text says.

use std::borrow::Cow;
use std::sync::Arc;

use super::filter::RowFilter;
use super::mask::Mask;
use super::{EmitResult, Operation, Policy, Warnings, plain_text};
use crate::binlog::Decoded;
use crate::binlog::query::{self, Session, UserValue};
use crate::binlog::value::{decimal, write_float};

use crate::schema::layout::Uncertainty;
use crate::schema::{Schema, TableDef};
use crate::sql::dml::{Detail, Literal, Pairs, Term};
use crate::sql::{TableName, mode, same_name};

pub struct Field<'a> {
    pub name: Cow<'a, str>,
    pub literal: Literal<'a>,
    /// The column's place in its table, where that is known.
    position: Option<usize>,
}

pub struct StatementChange<'a> {
    pub name: &'a Arc<TableName>,
    pub definition: Option<&'a TableDef>,
    pub operation: Operation,
    pub data: &'a [Field<'a>],
    pub old: &'a [Field<'a>],
}

impl StatementChange<'_> {
    /// The column's newest value that the statement gives.
    pub fn latest(&self, column: &str) -> Option<&Literal<'_>> {
        self.data.iter().chain(self.old).find(|field| same_name(&field.name, column)).map(|field| &field.literal)
    }
}

/// What the events before a statement say about it.
#[derive(Default)]
pub struct Variables {
    pub insert_id: Option<u64>,
    user: Vec<(String, Literal<'static>)>,
}

impl Variables {
    pub fn clear(&mut self) {
        self.insert_id = None;
        self.user.clear();
    }

    pub fn has_user_variables(&self) -> bool {
        !self.user.is_empty()
    }

    /// For a statement that assigns to variables as it runs.
    pub fn forget_user_variables(&mut self) {
        self.user.clear();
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
            UserValue::Text(charset, raw) => {
                let text = charset.and_then(|charset| charset.decode(raw, &mut String::new()).map(str::to_owned));
                text.map_or_else(|| Literal::Bytes(raw.to_vec().into()), |text| Literal::Text(text.into()))
            }
            _ => Literal::Number(String::from_utf8_lossy(&digits).into_owned().into()),
        };
        self.user.push((String::from_utf8_lossy(name).into_owned(), literal));
        Ok(())
    }

    fn resolve<'a>(&self, term: Term<'a>) -> Term<'a> {
        let Term::Variable(wanted) = &term else { return term };
        let found = self.user.iter().find(|(name, _)| same_name(name, wanted));
        found.map_or(Term::Expression, |(_, literal)| Term::Literal(literal.clone()))
    }
}

/// The ids that an INSERT generates, counted on from the logged one as a replica counts them.
struct AutoIncrement {
    column: usize,
    /// `None` once an expression has made it unknowable.
    next: Option<u64>,
    session: Session,
}

impl AutoIncrement {
    /// The generated id, for a row that gives its column this term.
    fn step(&mut self, given: &Term) -> Option<u64> {
        let explicit = match given {
            Term::Default | Term::Literal(Literal::Null) => None,
            Term::Literal(Literal::Number(text) | Literal::Text(text)) => Some(text.parse::<i128>().ok()),
            _ => Some(None),
        };
        let keeps_zero = self.session.sql_mode & mode::NO_AUTO_VALUE_ON_ZERO != 0;
        let (used, generated) = match explicit {
            Some(Some(number)) if number != 0 || keeps_zero => (u64::try_from(number).unwrap_or(0), None),
            Some(None) => {
                self.next = None;
                return None;
            }
            _ => (self.next?, self.next),
        };
        if used >= self.next? {
            let step = u64::from(self.session.auto_increment_step.max(1));
            let offset = u64::from(self.session.auto_increment_offset).min(step);
            self.next = used.checked_add(step - offset).and_then(|base| (base / step * step).checked_add(offset));
        }
        generated
    }
}

/// One target table of one statement.
pub struct Interpreter<'a> {
    pub name: &'a Arc<TableName>,
    pub definition: Option<&'a TableDef>,
    pub operation: Operation,
    pub filter: RowFilter,
    pub policy: &'a Policy,
    pub warnings: &'a Warnings,
    pub schema: &'a Schema,
    pub session: Session,
    pub variables: &'a Variables,
}

impl<'a> Interpreter<'a> {
    /// Calls `emit` with each change and its place among the statement's tuples.
    pub fn run(&self, detail: Detail<'a>, mut emit: impl FnMut(u32, &StatementChange) -> EmitResult) -> EmitResult {
        let definition = self.definition;
        let generates = self.operation == Operation::Insert && self.variables.insert_id.is_some();
        let column = definition
            .filter(|_| generates)
            .and_then(|table| table.columns.iter().position(|column| column.auto_increment));
        let mut ids =
            column.map(|column| AutoIncrement { column, next: self.variables.insert_id, session: self.session });
        let (mut data, mut old) = (Vec::new(), Vec::new());
        let mut finish = |row, data: &mut Vec<Field<'a>>, old: &mut Vec<Field<'a>>| {
            if !self.passes(data, old) {
                return Ok(());
            }
            self.mask(data)?;
            self.mask(old)?;
            emit(row, &StatementChange { name: self.name, definition, operation: self.operation, data, old })
        };
        match detail {
            Detail::Opaque => finish(0, &mut data, &mut old),
            Detail::Pairs { assigned, matched } => {
                if self.operation == Operation::Update
                    && self
                        .policy
                        .filter
                        .watches(self.name, self.schema.folds_case())
                        .is_some_and(|watches| !assigned.iter().any(|(name, _)| watches(name)))
                {
                    return Ok(());
                }
                let placed = |pairs: Pairs<'a>| pairs.into_iter().map(|(name, term)| (place(name, definition), term));
                self.fill(&mut data, placed(assigned), definition, ids.as_mut());
                self.fill(&mut old, placed(matched), definition, None);
                finish(0, &mut data, &mut old)
            }
            Detail::Tuples { columns, mut tuples } => {
                let listed = columns.is_some();
                let mut columns: Vec<_> = match columns {
                    Some(names) => names.into_iter().map(|name| place(name, definition)).collect(),
                    None => {
                        let visible = definition
                            .iter()
                            .flat_map(|table| table.columns.iter().enumerate())
                            .filter(|(_, column)| !column.invisible);
                        visible.map(|(at, column)| (Cow::from(&column.name), Some(at))).collect()
                    }
                };
                let (mut terms, mut row) = (Vec::new(), 0);
                while tuples.read(&mut terms) {
                    if !listed && !terms.is_empty() && terms.len() != columns.len() {
                        let uncertainty = if definition.is_some() { Uncertainty::Misfit } else { Uncertainty::Unknown };
                        self.policy.admit_numbering(self.name, uncertainty, self.schema, self.warnings)?;
                        columns = (1..=terms.len()).map(|number| (format!("@{number}").into(), None)).collect();
                        ids = None;
                    }
                    self.fill(&mut data, columns.iter().cloned().zip(terms.drain(..)), definition, ids.as_mut());
                    finish(row, &mut data, &mut old)?;
                    row += 1;
                }
                Ok(())
            }
        }
    }

    fn fill(
        &self,
        fields: &mut Vec<Field<'a>>,
        given: impl Iterator<Item = (Placed<'a>, Term<'a>)>,
        definition: Option<&'a TableDef>,
        ids: Option<&mut AutoIncrement>,
    ) {
        fields.clear();
        let mut id_term = Term::Default;
        for ((name, position), term) in given {
            let term = self.variables.resolve(term);
            if position.is_some() && position == ids.as_ref().map(|ids| ids.column) {
                id_term = term.clone();
            }
            // In an UPDATE the last assignment to a column holds.
            if self.operation != Operation::Insert {
                fields.retain(|field| !same_name(&field.name, &name));
            }
            if let Term::Literal(literal) = term {
                fields.push(Field { name, literal, position });
            }
        }
        if let (Some(ids), Some(table)) = (ids, definition) {
            let (position, generated) = (Some(ids.column), ids.step(&id_term));
            if generated.is_some() || id_term == Term::Literal(Literal::Null) {
                fields.retain(|field| field.position != position);
            }
            let name = Cow::from(&table.columns[ids.column].name);
            fields.extend(generated.map(|id| Field {
                name,
                literal: Literal::Number(id.to_string().into()),
                position,
            }));
        }
        fields.sort_by_key(|field| field.position.unwrap_or(usize::MAX));
    }

    /// A rule cannot judge a statement that does not give its column, so the statement then passes.
    fn passes(&self, data: &[Field], old: &[Field]) -> bool {
        let text_of = |rule: usize| {
            let column = self.filter.columns().nth(rule).ok_or(())?;
            let field = data.iter().chain(old).find(|field| same_name(&field.name, column)).ok_or(())?;
            Ok::<_, ()>(Some(plain_text(field.literal.value())))
        };
        self.filter.passes(text_of).unwrap_or(true)
    }

    fn mask(&self, fields: &mut Vec<Field<'a>>) -> Decoded<()> {
        if self.policy.masks.is_empty() {
            return Ok(());
        }
        for mut field in std::mem::take(fields) {
            match self.policy.masks.of(self.name, &field.name, self.schema) {
                Some(Mask::Drop) => continue,
                Some(mask) => {
                    field.literal = mask
                        .replacement(field.literal.value())?
                        .map_or(Literal::Null, |text| Literal::Text(text.into()))
                }
                None => {}
            }
            fields.push(field);
        }
        Ok(())
    }
}

/// A column's name as its table spells it, and its position there.
type Placed<'a> = (Cow<'a, str>, Option<usize>);

fn place<'a>(written: Cow<'a, str>, definition: Option<&'a TableDef>) -> Placed<'a> {
    match definition.and_then(|table| Some((table, table.position(&written)?))) {
        Some((table, at)) => (Cow::from(&table.columns[at].name), Some(at)),
        None => (written, None),
    }
}
