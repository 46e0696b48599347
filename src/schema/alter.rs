//! Applies an ALTER TABLE the way the server does: not step by step, but with every name that a step looks up
//! meaning the table as it was, and every `AFTER` meaning the table as it becomes.

use super::{ColumnDef, TableDef};
use crate::binlog::charset::Charset;
use crate::sql::ddl::{Alter, Alteration, CharsetChoice, ColumnSpec, IndexKind, Place};
use crate::sql::same_name;

/// A column of the new table, with its position in the old one.
type Placed = (ColumnDef, Option<usize>);

/// `None` if the statement does not fit the definition, which then cannot have been the server's.
pub(super) fn altered(old: &TableDef, alter: &Alter, database_charset: Option<Charset>) -> Option<TableDef> {
    let converts = alter.convert_to != CharsetChoice::Unstated;
    let converted = alter.convert_to.resolve(old.charset, database_charset);
    let charset = alter.options.charset.resolve(converted, database_charset);
    let define = |spec: &ColumnSpec| {
        // A column takes a stated default first. It keeps that if it is binary, or if it has a collation of its own.
        let keeps_default =
            spec.charset == CharsetChoice::Unstated && (charset == Some(Charset::Binary) || spec.has_collation);
        if converts && !keeps_default { ColumnDef::converted(spec, converted) } else { ColumnDef::new(spec, charset) }
    };

    let steps = effective_steps(old, &alter.steps);
    let mut kept = old.columns.clone();
    if converts {
        kept.iter_mut().try_for_each(|column| convert(column, converted))?;
    }
    let columns = rearranged(kept, &steps, define)?;
    let mut new = TableDef {
        columns: Vec::new(),
        indexes: old.indexes.clone(),
        charset,
        engine: alter.options.engine.clone().or_else(|| old.engine.clone()),
        versioned: old.versioned || alter.options.versioned,
        sequence: alter.options.sequence.unwrap_or(old.sequence),
    };
    for index in &mut new.indexes {
        let renamed = |name: &str| {
            let origin = old.position(name);
            let survivor = columns.iter().find(|(_, at)| at.is_some() && *at == origin);
            // A column that is dropped and added again in one statement keeps its place in keys.
            survivor.or_else(|| columns.iter().find(|(column, at)| at.is_none() && same_name(&column.name, name)))
        };
        index.parts =
            index.parts.iter().filter_map(|(name, prefix)| Some((renamed(name)?.0.name.clone(), *prefix))).collect();
    }
    new.indexes.retain(|index| !index.parts.is_empty());
    new.columns = columns.into_iter().map(|(column, _)| column).collect();
    alter_keys_and_flags(&mut new, old, &steps);
    // The server adds the key of `ADD IF NOT EXISTS c ... UNIQUE` even when the column is there.
    for skipped in alter.steps.iter().filter(|step| !steps.iter().any(|taken| std::ptr::eq(*taken, *step))) {
        let key = spec_of(skipped).and_then(ColumnSpec::index).filter(|index| index.kind == IndexKind::Unique);
        key.into_iter().for_each(|index| new.add_index(index));
    }
    Some(new)
}

/// Leaves out the steps that `IF EXISTS` and `IF NOT EXISTS` turn off.
fn effective_steps<'a>(old: &TableDef, steps: &'a [Alteration]) -> Vec<&'a Alteration> {
    let mut effective: Vec<&Alteration> = Vec::new();
    for (at, step) in steps.iter().enumerate() {
        let skipped = match step {
            // Even an earlier step that is itself turned off counts as having made the column.
            Alteration::AddColumn { column, if_not_exists: true } => {
                old.position(&column.name).is_some()
                    || steps[..at].iter().filter_map(spec_of).any(|spec| same_name(&spec.name, &column.name))
            }
            Alteration::ChangeColumn { old_name: name, if_exists: true, .. }
            | Alteration::RenameColumn { old_name: name, if_exists: true, .. } => old.position(name).is_none(),
            Alteration::DropColumn { name, if_exists: true } => old.position(name).is_none() || drops(&effective, name),
            _ => false,
        };
        if !skipped {
            effective.push(step);
        }
    }
    effective
}

fn spec_of(step: &Alteration) -> Option<&ColumnSpec> {
    match step {
        Alteration::AddColumn { column, .. } | Alteration::ChangeColumn { column, .. } => Some(column),
        _ => None,
    }
}

fn drops(steps: &[&Alteration], column: &str) -> bool {
    steps.iter().any(|step| matches!(step, Alteration::DropColumn { name, .. } if same_name(name, column)))
}

fn convert(column: &mut ColumnDef, charset: Option<Charset>) -> Option<()> {
    if !column.data_type.has_charset() || column.charset == Some(Charset::Binary) || column.charset == charset {
        return Some(());
    }
    // MariaDB keeps the bytes of labels and reads them in the new charset, so only some survive as they were.
    if let Some(labels) = column.data_type.labels() {
        let both = |test: fn(Charset) -> bool| [column.charset, charset].into_iter().all(|side| side.is_none_or(test));
        // In sjis a backslash is stored as two bytes.
        let is_plain =
            |label: &String| label.is_ascii() && (both(|side| side != Charset::Sjis) || !label.contains('\\'));
        let same_bytes = both(|side| side.extends_ascii() || side == Charset::Binary) && labels.iter().all(is_plain);
        (same_bytes || column.charset.is_some() && both(|side| matches!(side, Charset::Utf8mb3 | Charset::Utf8mb4)))
            .then_some(())?;
    }
    column.charset = charset;
    Some(())
}

fn rearranged(
    old: Vec<ColumnDef>,
    steps: &[&Alteration],
    define: impl Fn(&ColumnSpec) -> ColumnDef,
) -> Option<Vec<Placed>> {
    let mut columns: Vec<Placed> = Vec::new();
    // For each step, the old column that it took.
    let mut taken: Vec<Option<usize>> = vec![None; steps.len()];
    for (origin, mut column) in old.into_iter().enumerate() {
        let names_it = |step: &&Alteration| match step {
            Alteration::ChangeColumn { old_name, .. } | Alteration::RenameColumn { old_name, .. } => {
                same_name(old_name, &column.name)
            }
            _ => false,
        };
        if drops(steps, &column.name) {
            continue;
        } else if let Some(at) = steps.iter().position(names_it) {
            taken[at] = Some(origin);
            match steps[at] {
                Alteration::RenameColumn { new_name, .. } => column.name.clone_from(new_name),
                step => column = define(spec_of(step)?),
            }
        }
        columns.push((column, Some(origin)));
    }

    for (step, origin) in steps.iter().zip(taken) {
        let Some(spec) = spec_of(step) else {
            (origin.is_some() || !matches!(step, Alteration::RenameColumn { .. })).then_some(())?;
            continue;
        };
        if origin.is_some() && spec.place.is_none() {
            continue;
        } else if origin.is_some() {
            columns.retain(|(_, at)| *at != origin);
        } else if matches!(step, Alteration::ChangeColumn { .. }) {
            // It changes a column that this statement added.
            columns.remove(columns.iter().position(|(column, _)| same_name(&column.name, &spec.name))?);
        }
        let at = match &spec.place {
            None => columns.len(),
            Some(Place::First) => 0,
            Some(Place::After(name)) => 1 + columns.iter().position(|(column, _)| same_name(&column.name, name))?,
        };
        columns.insert(at, (define(spec), origin));
    }
    let is_repeat = |at: usize| columns[..at].iter().any(|(earlier, _)| same_name(&earlier.name, &columns[at].0.name));
    let added = (0..columns.len()).filter(|&at| {
        steps.iter().filter_map(|step| spec_of(step)).any(|spec| same_name(&spec.name, &columns[at].0.name))
    });
    (!added.into_iter().any(is_repeat)).then_some(columns)
}

fn alter_keys_and_flags(new: &mut TableDef, old: &TableDef, steps: &[&Alteration]) {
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
                    (_, Some((first, _))) if index.name.is_empty() => first,
                    _ => &index.name,
                };
                if !(*if_not_exists && (new.has_index(name) || index.kind == IndexKind::Primary && old.has_index(name)))
                {
                    new.add_index(index.clone());
                }
            }
            Alteration::SetInvisible { name, invisible } => {
                new.position(name).into_iter().for_each(|at| new.columns[at].invisible = *invisible);
            }
            Alteration::Versioning(versioned) => new.versioned = *versioned,
            _ => spec_of(step).and_then(ColumnSpec::index).into_iter().for_each(|index| new.add_index(index)),
        }
    }
}
