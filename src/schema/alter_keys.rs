//! What an ALTER TABLE does to keys, constraints and flags, once the columns are in place.

use super::sql::ddl::{Alteration, ColumnSpec, IndexKind};
use super::sql::{add_names, same_name};
use super::{Context, TableDef};

pub(super) fn alter_foreign_keys(
    new: &mut TableDef,
    old: &TableDef,
    dropped: &[String],
    steps: &[&Alteration],
    context: &Context,
) {
    // Such an engine has never kept them, so the next does not get them.
    if old.ignores_rollback() {
        (new.cascades, new.restricting_keys) = Default::default();
    }
    let highest_number = new.highest_key_number();
    dropped.iter().for_each(|name| new.drop_foreign_key(name));
    new.add_foreign_keys(
        steps.iter().filter_map(|step| step.foreign_key()).filter(|key| context.keeps(key)),
        highest_number,
    );
}

pub(super) fn alter_period(new: &mut TableDef, steps: &[&Alteration]) {
    if steps.iter().any(|step| matches!(step, Alteration::DropPeriod)) {
        new.period = None;
    }
    for step in steps {
        if let Alteration::AddPeriod { period, if_not_exists } = step
            && (!if_not_exists || new.period.is_none())
        {
            new.period = Some(period.clone());
        }
    }
}

pub(super) fn alter_keys_and_flags(new: &mut TableDef, old: &TableDef, steps: &[&Alteration]) {
    for step in steps {
        if let Alteration::DropIndex(name) = step {
            new.indexes.retain(|index| !same_name(&index.name, name));
        }
    }
    for index in &mut new.indexes {
        let renamed = steps.iter().find_map(|step| match step {
            Alteration::RenameIndex { old_name, new_name } if same_name(old_name, &index.name) => Some(new_name),
            _ => None,
        });
        index.name = renamed.unwrap_or(&index.name).clone();
    }
    for step in steps {
        match step {
            Alteration::AddIndex { index, if_not_exists } => {
                let name = match (index.kind, index.parts.first()) {
                    (IndexKind::Primary, _) => "PRIMARY",
                    (_, Some(first)) if index.name.is_empty() => &first.column,
                    _ => &index.name,
                };
                if !(*if_not_exists && (new.has_index(name) || index.kind == IndexKind::Primary && old.has_index(name)))
                {
                    new.add_index(index.clone());
                }
            }
            Alteration::SetInvisible { name, invisible } => {
                if let Some(position) = new.position(name) {
                    new.columns[position].invisible = *invisible;
                }
            }
            Alteration::SetDefault { name, derived_from } => {
                if let Some(position) = new.position(name) {
                    add_names(&mut new.columns[position].derived_from, derived_from);
                }
            }
            Alteration::Versioning(versioned) => new.versioned = *versioned,
            _ => {
                let Some(index) = step.column().and_then(ColumnSpec::index) else { continue };
                // The key of a column takes on that column's IF EXISTS or IF NOT EXISTS.
                let is_optional = matches!(
                    step,
                    Alteration::AddColumn { if_not_exists: true, .. }
                        | Alteration::ChangeColumn { if_exists: true, .. }
                );
                let is_taken =
                    index.kind == IndexKind::Primary && (old.has_index("PRIMARY") || new.has_index("PRIMARY"));
                if !(is_optional && is_taken) {
                    new.add_index(index);
                }
            }
        }
    }
}
