//! Follows one change of a parent along its links.

use super::links::Link;
use crate::base::error::{Error, Remedy};
use crate::binlog::rows::Cell;
use crate::binlog::value::Scratch;
use crate::change::{EmitError, EmitResult, Image, Origin, Policy, RowChange};
use crate::schema::sql::ddl::ReferentialAction;

const LOG_KEYS: Remedy = Remedy::new(
    "Set binlog_row_image=FULL and DATABASE_HOST. To go on without messages for cascades, set OUTPUT_CASCADES=false",
);

/// The parts of an id before this are those of the row itself. Each link has two, as a change of route takes two.
const FIRST_PART: u16 = 10;

type Emit<'e, P> = &'e mut dyn FnMut(&Origin, &RowChange, &P) -> EmitResult;

pub fn each_cascade<P>(
    links: &[Link<P>],
    origin: &Origin,
    parent: &RowChange,
    policy: &Policy,
    scratch: &mut Scratch,
    emit: Emit<P>,
) -> EmitResult {
    let Some(before) = parent.before else { return Ok(()) };
    for link in links {
        let Some(action) = link.action_on(&before, parent.after.as_ref(), scratch)? else { continue };
        let cells = |cell_of: &dyn Fn(usize) -> Cell| {
            let mut cells = vec![Cell::Absent; link.child.masks.len()];
            link.columns.iter().for_each(|&[from, to]| cells[to] = cell_of(from));
            cells
        };
        let old = cells(&|from| before.cells[from]);
        // Both images lie in the same bytes.
        let new = match (action, parent.after) {
            (ReferentialAction::SetNull, _) => Some(cells(&|_| Cell::Null)),
            (ReferentialAction::Cascade, Some(after)) => {
                Some(cells(&|from| if after.has(from) { after.cells[from] } else { before.cells[from] }))
            }
            (ReferentialAction::Cascade, None) => None,
        };
        let image = |cells| Image { table: &link.child, cells, ..before };
        let change = RowChange { table: &link.child, before: Some(image(&old)), after: new.as_deref().map(image) };
        if let Some(prepared) = &link.prepared
            && change.may_pass(policy, scratch)?
        {
            link.child.require_rules_to_fit()?;
            emit(
                &Origin { part: FIRST_PART + 2 * link.number, cascade: Some(&link.further), ..*origin },
                &change,
                prepared,
            )?;
        }
        each_cascade(&link.next, origin, &change, policy, scratch, emit)?;
    }
    Ok(())
}

impl<P> Link<P> {
    /// `None` unless a value that it refers to goes or changes.
    fn action_on(
        &self,
        before: &Image,
        after: Option<&Image>,
        scratch: &mut Scratch,
    ) -> Result<Option<ReferentialAction>, EmitError> {
        let referenced = || self.columns.iter().map(|&[from, _]| from);
        let may_change = |after: &Image| {
            referenced()
                .any(|column| after.has(column) && (!before.has(column) || after.raw(column) != before.raw(column)))
        };
        let action = after.map_or(self.on_delete, |after| self.on_update.filter(|_| may_change(after)));
        if action.is_none() || referenced().any(|column| before.cells[column] == Cell::Null) {
            return Ok(None);
        }
        for column in referenced() {
            let layout = &before.table.layout.columns[column];
            let value = before.true_value(column, scratch)?;
            if !before.has(column) || layout.uncertainty.is_some_and(|uncertainty| uncertainty.concerns(value)) {
                let problem = format!(
                    "a change of {} cascades to {}, and the log does not give its column {} for certain",
                    before.table.name,
                    self.child.name,
                    layout.name.escape_debug()
                );
                return Err(Error::lasting(problem).with_remedy(LOG_KEYS).into());
            }
        }
        Ok(action)
    }
}
