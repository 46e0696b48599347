//! Applies an ALTER TABLE the way the server does: not step by step, but with every name that a step looks up
//! meaning the table as it was, and every `AFTER` meaning the table as it becomes.

use super::{ColumnDef, TableDef};
use crate::binlog::charset::Charset;
use crate::binlog::format::Flavour;
use crate::binlog::value::LOST_CHARACTER;
use crate::sql::ddl::{Alter, Alteration, CharsetChoice, ColumnSpec, DefaultCharset, IndexKind, Period, Place};
use crate::sql::same_name;

/// A column of the new table, with its position in the old one.
type Placed = (ColumnDef, Option<usize>);

/// `None` if the statement does not fit the definition, which then cannot have been the server's.
pub(super) fn altered(
    old: &TableDef,
    alter: &Alter,
    database_charset: DefaultCharset,
    flavour: Flavour,
) -> Option<TableDef> {
    let converts = alter.convert_to != CharsetChoice::Unstated;
    let converted = alter.convert_to.resolve(old.default_charset(), database_charset);
    // A collation of the table's own keeps CONVERT TO from setting its default.
    let unstated = if alter.options.has_collation { old.default_charset() } else { converted };
    let charset = alter.options.charset.resolve(unstated, database_charset);
    let define = |spec: &ColumnSpec| {
        // A column takes a stated default first. It keeps that if it is binary, or if it has a collation of its own.
        let keeps_default =
            spec.charset == CharsetChoice::Unstated && (charset.charset == Some(Charset::Binary) || spec.has_collation);
        if converts && !keeps_default { ColumnDef::converted(spec, converted) } else { ColumnDef::new(spec, charset) }
    };

    let steps = effective_steps(old, &alter.steps);
    let mut kept = old.columns.clone();
    if converts {
        for column in &mut kept {
            convert(column, converted);
        }
    }
    let mut columns = rearranged(kept, &steps, define)?;
    let stays_in_innodb = alter.options.engine.as_deref().is_none_or(|engine| engine == "innodb");
    if flavour == Flavour::MySql && old.has_generated_key() && stays_in_innodb {
        keep_generated_key_first(&mut columns);
    }
    follow_renames_in_expressions(&mut columns, old);
    let new_name = |name: &String| {
        let origin = old.position(name);
        let survivor = columns.iter().find(|(_, at)| at.is_some() && *at == origin);
        survivor.map_or(name, |(column, _)| &column.name).clone()
    };
    let mut new = TableDef {
        columns: Vec::new(),
        indexes: old.indexes.clone(),
        charset: charset.charset,
        assumed_charset: charset.is_assumed,
        cascades: old.cascades.clone(),
        period: old.period.as_ref().map(|period| Period { start: new_name(&period.start), end: new_name(&period.end) }),
        partitioned: alter.options.partitioned.unwrap_or(old.partitioned),
        engine: alter.options.engine.clone().or_else(|| old.engine.clone()),
        versioned: old.versioned || alter.options.versioned,
        sequence: alter.options.sequence.unwrap_or(old.sequence),
    };
    for index in &mut new.indexes {
        let renamed = |name: &str| {
            let origin = old.position(name);
            let survivor = columns.iter().find(|(_, at)| at.is_some() && *at == origin);
            // A column that is dropped and added again in one statement keeps its place in keys.
            let added = |name: &str| columns.iter().find(|(column, at)| at.is_none() && same_name(&column.name, name));
            // So does one that a CHANGE of the dropped column makes.
            let changed_to = steps.iter().find_map(|step| match step {
                Alteration::ChangeColumn { old_name, column, .. } if same_name(old_name, name) => Some(&column.name),
                _ => None,
            });
            survivor.or_else(|| added(name)).or_else(|| added(changed_to?))
        };
        index.parts =
            index.parts.iter().filter_map(|(name, prefix)| Some((renamed(name)?.0.name.clone(), *prefix))).collect();
    }
    new.indexes.retain(|index| index.parts.len() > if index.without_overlaps { 2 } else { 0 });
    new.columns = columns.into_iter().map(|(column, _)| column).collect();
    alter_constraints(&mut new, &steps);
    alter_keys_and_flags(&mut new, old, &steps);
    // The server adds the key of `ADD IF NOT EXISTS c ... UNIQUE` even when the column is there.
    for skipped in alter.steps.iter().filter(|step| !steps.iter().any(|taken| std::ptr::eq(*taken, *step))) {
        if let Some(index) = spec_of(skipped).and_then(ColumnSpec::index)
            && (index.kind == IndexKind::Unique || !old.has_index("PRIMARY") && !new.has_index("PRIMARY"))
        {
            new.add_index(index);
        }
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

fn convert(column: &mut ColumnDef, to: DefaultCharset) {
    let from = DefaultCharset { charset: column.charset, is_assumed: column.assumed_charset };
    if !column.data_type.has_charset() || from.charset == Some(Charset::Binary) {
        return;
    }
    if from.if_certain().is_none() || from != to {
        for label in column.data_type.labels_mut().into_iter().flatten() {
            *label = converted_label(label, from, to).unwrap_or_else(|| LOST_CHARACTER.into());
        }
    }
    column.charset = to.charset;
    column.assumed_charset = to.is_assumed;
}

/// Either server keeps the bytes of a label, and reads them in the new charset. `None` if that cannot be worked out.
fn converted_label(label: &str, from: DefaultCharset, to: DefaultCharset) -> Option<String> {
    let extends_ascii =
        |side: DefaultCharset| side.charset.is_none_or(|side| side.extends_ascii() || side == Charset::Binary);
    let is_plain = label.bytes().all(|byte| byte.is_ascii() && byte != b'\\');
    if is_plain && extends_ascii(from) && extends_ascii(to) {
        return Some(label.to_owned());
    }
    let from = from.if_certain()?;
    let to = to.if_certain()?;
    if from == Charset::Utf8 && Charset::Utf8mb3.keep_storable(label) != label {
        return None;
    }
    if label.contains(LOST_CHARACTER) || label.contains(['\\', '?']) && !from.is_utf8() {
        return None;
    }
    let bytes = from.encode(label).filter(|bytes| to.round_trips(bytes))?;
    let text = to.decode(&bytes, &mut String::new())?.to_owned();
    (to.keep_storable(&text) == text && !text.ends_with(' ')).then_some(text)
}

/// Whatever FIRST and AFTER say, MySQL leaves this column where it is.
fn keep_generated_key_first(columns: &mut [Placed]) {
    let is_the_key = |(column, origin): &Placed| *origin == Some(0) && same_name(&column.name, "my_row_id");
    if let Some(at) = columns.iter().position(is_the_key) {
        columns[..=at].rotate_right(1);
    }
}

fn follow_renames_in_expressions(columns: &mut [Placed], old: &TableDef) {
    let renamed = |(column, origin): &Placed| Some((old.columns[(*origin)?].name.clone(), column.name.clone()));
    let renames: Vec<_> = columns.iter().filter_map(renamed).filter(|(from, to)| !same_name(from, to)).collect();
    for (column, _) in columns {
        let is_used = |name: &str| column.derived_from.iter().any(|used| same_name(used, name));
        let new_names: Vec<_> = renames.iter().filter(|(from, to)| is_used(from) && !is_used(to)).collect();
        column.derived_from.extend(new_names.into_iter().map(|(_, to)| to.clone()));
    }
}

fn alter_constraints(new: &mut TableDef, steps: &[&Alteration]) {
    for step in steps {
        match step {
            Alteration::DropPeriod => new.period = None,
            Alteration::DropIndex(name) => new.cascades.retain(|cascade| !same_name(&cascade.name, name)),
            Alteration::DropForeignKey(name) => {
                let by_name = new.cascades.iter().position(|cascade| same_name(&cascade.name, name));
                // Of several keys that the server named, it is unknown which is meant, so all stay.
                let is_only_unnamed = matches!(&new.cascades[..], [only] if only.name.is_empty());
                if let Some(at) = by_name.or(is_only_unnamed.then_some(0)) {
                    new.cascades.remove(at);
                }
            }
            _ => {}
        }
    }
    for step in steps {
        match step {
            Alteration::AddPeriod { period, if_not_exists } if !if_not_exists || new.period.is_none() => {
                new.period = Some(period.clone());
            }
            Alteration::AddCascade(cascade) => new.cascades.push(cascade.clone()),
            _ => new.cascades.extend(spec_of(step).and_then(|spec| spec.cascade.clone())),
        }
    }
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
            _ => {
                let Some(index) = spec_of(step).and_then(ColumnSpec::index) else { continue };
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
