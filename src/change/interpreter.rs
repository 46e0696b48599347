//! Turns a statement that was logged as text into changes that hold only what the text says.

use std::borrow::Cow;
use std::sync::Arc;

use super::mask::Mask;
use super::plan::TablePlan;
use super::row_filter::{FilteredCell, Verdict};
use super::statement::{Field, StatementChange};
use super::statement_plan::StatementRules;
use super::variables::Variables;
use super::{EmitResult, Operation, Policy, Warnings};
use crate::base::error::{Error, Remedy, Result};
use crate::binlog::query::Session;
use crate::schema::layout::TableUncertainty;
use crate::schema::sql::dml::{Detail, Literal, Pairs, Term};
use crate::schema::sql::{TableName, mode, same_name};
use crate::schema::{Schema, TableDef};

const LOG_ROWS_FOR_FILTER: Remedy = Remedy::new(
    "Set binlog_format=ROW on the server. To get past this change, set STATEMENT_EVENTS=skip or change FILTER",
);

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
        let keeps_zero = self.session.sql_mode & mode::NO_AUTO_VALUE_ON_ZERO != 0;
        let given_number = match given {
            Term::Literal(Literal::Number(text) | Literal::Text(text)) => text.parse::<i128>().ok(),
            _ => None,
        };
        let is_generated =
            matches!(given, Term::Default | Term::Literal(Literal::Null)) || given_number == Some(0) && !keeps_zero;
        let generated = self.next.filter(|_| is_generated);
        let Some(used) = generated.or(given_number.map(|number| u64::try_from(number).unwrap_or(0))) else {
            self.next = None;
            return None;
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
    /// One for each column of the definition.
    pub masks: &'a [Option<Mask>],
    pub operation: Operation,
    pub rules: &'a StatementRules,
    pub policy: &'a Policy,
    pub warnings: &'a Warnings,
    pub schema: &'a Schema,
    pub session: Session,
    pub variables: &'a Variables,
}

impl<'a> Interpreter<'a> {
    /// Calls `emit` with each change and its index among the statement's tuples.
    pub fn run(&self, detail: Detail<'a>, mut emit: impl FnMut(u32, &StatementChange) -> EmitResult) -> EmitResult {
        let definition = self.definition;
        let generates = self.operation == Operation::Insert && self.variables.insert_id.is_some();
        let column = definition
            .filter(|_| generates)
            .and_then(|table| table.columns.iter().position(|column| column.auto_increment));
        let mut ids =
            column.map(|column| AutoIncrement { column, next: self.variables.insert_id, session: self.session });
        let mut data = Vec::new();
        let mut old = Vec::new();
        let table_plan = &|| TablePlan::of_statements(self.name, self.policy, self.schema);
        let mut finish = |row, data: &mut Vec<Field<'a>>, old: &mut Vec<Field<'a>>, assigned: &[Cow<str>]| {
            if self.operation != Operation::Truncate && !self.passes(data, old, assigned)? {
                return Ok(());
            }
            self.mask(data);
            self.mask(old);
            emit(
                row,
                &StatementChange { name: self.name, definition, table_plan, operation: self.operation, data, old },
            )
        };
        match detail {
            Detail::Opaque => finish(0, &mut data, &mut old, &[]),
            Detail::Pairs { assigned, matched } => {
                let assigned_names: Vec<_> = match self.rules.filter.passes_all() {
                    true => Vec::new(),
                    false => assigned.iter().map(|(name, _)| name.clone()).collect(),
                };
                if self.operation == Operation::Update && !self.may_change_watched_column(&assigned) {
                    return Ok(());
                }
                let placed = |pairs: Pairs<'a>| {
                    pairs.into_iter().map(|(name, term)| (NamedColumn::find(name, definition), term))
                };
                self.fill(&mut data, placed(assigned), definition, ids.as_mut());
                self.fill(&mut old, placed(matched), definition, None);
                finish(0, &mut data, &mut old, &assigned_names)
            }
            Detail::Tuples { columns, mut tuples } => {
                let listed = columns.is_some();
                let mut columns: Vec<_> = match columns {
                    Some(names) => names.into_iter().map(|name| NamedColumn::find(name, definition)).collect(),
                    None => definition.map(NamedColumn::all_visible).unwrap_or_default(),
                };
                let mut terms = Vec::new();
                let mut row = 0;
                while tuples.read(&mut terms) {
                    if !listed && !terms.is_empty() && terms.len() != columns.len() {
                        let uncertainty =
                            if definition.is_some() { TableUncertainty::Misfit } else { TableUncertainty::Unknown };
                        self.policy.admit_numbering(self.name, uncertainty, self.schema, self.warnings)?;
                        columns = NamedColumn::numbered(terms.len());
                        ids = None;
                    }
                    self.fill(&mut data, columns.iter().cloned().zip(terms.drain(..)), definition, ids.as_mut());
                    finish(row, &mut data, &mut old, &[])?;
                    row += 1;
                }
                Ok(())
            }
        }
    }

    fn fill(
        &self,
        fields: &mut Vec<Field<'a>>,
        given: impl Iterator<Item = (NamedColumn<'a>, Term<'a>)>,
        definition: Option<&'a TableDef>,
        ids: Option<&mut AutoIncrement>,
    ) {
        fields.clear();
        let mut id_term = Term::Default;
        for (NamedColumn { name, position }, term) in given {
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
            let position = Some(ids.column);
            let generated = ids.step(&id_term);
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

    /// The server changes some columns by itself, and without a definition any column may be one of those.
    fn may_change_watched_column(&self, assigned: &Pairs) -> bool {
        let watched = self.rules.tested.as_ref().and_then(|tested| tested.watched.as_ref());
        let (Some(watched), Some(table)) = (watched, self.definition) else { return true };
        watched.iter().map(|&position| &table.columns[position]).any(|column| {
            column.generated || column.auto_updated || assigned.iter().any(|(name, _)| same_name(name, &column.name))
        })
    }

    /// `assigned` names the columns that an UPDATE sets, also those that get an expression and so are not in `data`.
    fn passes(&self, data: &[Field], old: &[Field], assigned: &[Cow<str>]) -> Result<bool> {
        let StatementRules { filter, tested } = self.rules;
        let cell_of = |rule: usize| {
            let name = match (tested, self.definition) {
                (Some(tested), Some(table)) => {
                    tested.filtered[rule].map(|position| table.columns[position].name.as_str())
                }
                _ => filter.columns().nth(rule).and_then(|rule| rule.column.literal()),
            };
            let Some(name) = name else { return Ok(FilteredCell::NoColumn) };
            let unchanged = if assigned.iter().any(|column| same_name(column, name)) { &[] } else { old };
            let field = data.iter().chain(unchanged).find(|field| same_name(&field.name, name));
            Ok::<_, Error>(field.map_or(FilteredCell::Unknown, |field| FilteredCell::of(field.literal.value())))
        };
        match filter.judge(cell_of)? {
            Verdict::Passes(passes) => Ok(passes),
            Verdict::Open(rule) => {
                let problem = format!(
                    "the filter's rule {} cannot be tested, as a change of {} is logged as SQL text that does not give \
                     that value",
                    rule.text, self.name
                );
                Err(Error::lasting(problem).with_remedy(LOG_ROWS_FOR_FILTER))
            }
        }
    }

    fn mask(&self, fields: &mut Vec<Field<'a>>) {
        if self.policy.masks.is_empty() {
            return;
        }
        for mut field in std::mem::take(fields) {
            let mask = match field.position {
                Some(position) => self.masks[position].clone(),
                None => self.policy.masks.of(self.name, &field.name, self.schema),
            };
            match mask {
                Some(Mask::Drop) => continue,
                Some(mask) => {
                    let replacement = mask.replacement(field.literal.value());
                    field.literal =
                        replacement.map_or(Literal::Null, |text| Literal::Text(text.as_str().to_owned().into()));
                }
                None => {}
            }
            fields.push(field);
        }
    }
}

/// A column that a statement names.
#[derive(Clone)]
struct NamedColumn<'a> {
    /// As its table spells it.
    name: Cow<'a, str>,
    position: Option<usize>,
}

impl<'a> NamedColumn<'a> {
    fn find(written: Cow<'a, str>, definition: Option<&'a TableDef>) -> Self {
        match definition.and_then(|table| Some((table, table.position(&written)?))) {
            Some((table, position)) => Self::at(position, table),
            None => Self { name: written, position: None },
        }
    }

    fn at(position: usize, table: &'a TableDef) -> Self {
        Self { name: Cow::from(&table.columns[position].name), position: Some(position) }
    }

    /// The columns that an INSERT with no list fills.
    fn all_visible(table: &'a TableDef) -> Vec<Self> {
        let visible = (0..table.columns.len()).filter(|&position| !table.columns[position].invisible);
        visible.map(|position| Self::at(position, table)).collect()
    }

    fn numbered(count: usize) -> Vec<Self> {
        (1..=count).map(|number| Self { name: format!("@{number}").into(), position: None }).collect()
    }
}
