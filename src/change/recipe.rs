//! What the change of one statement has shown about all that fit its stencil.

use std::borrow::Cow;
use std::ops::Range;

use super::Operation;
use super::statement::{Field, StatementChange};
use crate::schema::sql::dml::Literal;
use crate::schema::sql::stencil::{Hole, Stencil};

pub struct Recipe {
    pub stencil: Stencil,
    pub operation: Operation,
    /// Those of the new values, and then those of the old.
    fields: Vec<FieldRecipe>,
    data_count: usize,
}

struct FieldRecipe {
    name: Box<str>,
    position: Option<usize>,
    source: Source,
}

enum Source {
    Hole(usize),
    /// The number in a hole, with a minus before it.
    Negated(usize),
    Constant(Literal<'static>),
    InsertId,
}

/// A statement that fits a stencil.
#[derive(Clone, Copy)]
pub struct Instance<'a, 'b> {
    pub sql: &'a str,
    pub literals: &'b [Range<usize>],
    pub insert_id: Option<u64>,
}

impl<'a> Instance<'a, '_> {
    #[inline]
    fn content(&self, index: usize, stencil: &Stencil) -> Cow<'a, str> {
        stencil.content(self.sql, index, self.literals[index].clone())
    }

    fn only_hole_with(&self, hole: Hole, content: &str, stencil: &Stencil) -> Option<usize> {
        let mut holes = (0..self.literals.len())
            .filter(|&index| stencil.hole(index) == hole && self.content(index, stencil) == content);
        holes.next().filter(|_| holes.next().is_none())
    }

    /// A literal that is borrowed from the text was taken as it stands. One that was worked out must have
    /// only one possible source.
    fn source_of(&self, literal: &Literal, stencil: &Stencil) -> Option<Source> {
        let (text, hole) = match literal {
            Literal::Null => return Some(Source::Constant(Literal::Null)),
            Literal::Number(Cow::Borrowed(text)) => (text, Hole::Number),
            Literal::Text(Cow::Borrowed(text)) => (text, Hole::Text),
            Literal::Text(Cow::Owned(text)) if !stencil.has_fixed_text => {
                return self.only_hole_with(Hole::Text, text, stencil).map(Source::Hole);
            }
            Literal::Number(Cow::Owned(digits)) if digits.starts_with('-') && !stencil.has_fixed_number => {
                return self.only_hole_with(Hole::Number, &digits[1..], stencil).map(Source::Negated);
            }
            Literal::Number(Cow::Owned(digits)) if *digits == self.insert_id?.to_string() => {
                return Some(Source::InsertId);
            }
            _ => return None,
        };
        match self.literals.iter().position(|range| self.sql[range.clone()].as_ptr() == text.as_ptr()) {
            Some(index) => (stencil.hole(index) == hole).then_some(Source::Hole(index)),
            None => Some(Source::Constant(literal.clone().into_owned())),
        }
    }
}

impl Recipe {
    /// `change` is the only one of the statement, and no mask or filter has looked at its values. `None` if another
    /// literal in some hole could give a change of another form.
    pub fn learn(stencil: Stencil, instance: Instance, change: &StatementChange) -> Option<Self> {
        let of_field = |field: &Field| {
            let source = instance.source_of(&field.literal, &stencil)?;
            Some(FieldRecipe { name: field.name.as_ref().into(), position: field.position, source })
        };
        let fields: Vec<_> = change.data.iter().chain(change.old).map(of_field).collect::<Option<_>>()?;
        let ids: Vec<_> = fields.iter().filter(|field| matches!(field.source, Source::InsertId)).collect();
        let is_id_column = |position: Option<usize>| Some(change.definition?.columns[position?].auto_increment);
        let is_taken = |index| {
            fields
                .iter()
                .any(|field| matches!(field.source, Source::Hole(taken) | Source::Negated(taken) if taken == index))
        };
        // An id is generated for a zero, and not for any other number in that hole.
        let may_be_id = |index: usize| {
            let number = instance.content(index, &stencil).parse::<i128>();
            !is_taken(index) && (number == Ok(0) || number.ok() == instance.insert_id.map(i128::from))
        };
        let is_sure = match ids[..] {
            [] => instance.insert_id.is_none() || fields.is_empty(),
            [id] => {
                change.operation == Operation::Insert
                    && !stencil.has_fixed_number
                    && is_id_column(id.position) == Some(true)
                    && !(0..instance.literals.len()).any(may_be_id)
            }
            _ => false,
        };
        is_sure.then_some(Self { stencil, operation: change.operation, fields, data_count: change.data.len() })
    }

    /// The new values and the old, and how many the new ones are.
    #[inline]
    pub fn fill<'a>(&'a self, instance: Instance<'a, '_>) -> (Vec<Field<'a>>, usize) {
        let field = |recipe: &'a FieldRecipe| {
            let literal = match &recipe.source {
                &Source::Hole(index) => {
                    let text = instance.content(index, &self.stencil);
                    if self.stencil.hole(index) == Hole::Number { Literal::Number(text) } else { Literal::Text(text) }
                }
                &Source::Negated(index) => {
                    Literal::Number(["-", &instance.content(index, &self.stencil)].concat().into())
                }
                Source::Constant(literal) => literal.clone(),
                Source::InsertId => {
                    Literal::Number(itoa::Buffer::new().format(instance.insert_id.unwrap_or(0)).to_owned().into())
                }
            };
            Field { name: Cow::from(&*recipe.name), literal, position: recipe.position }
        };
        (self.fields.iter().map(field).collect(), self.data_count)
    }
}
