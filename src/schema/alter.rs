//! Applies an ALTER TABLE the way the server does: not step by step, but with every name that a step looks up
//! meaning the table as it was, and every `AFTER` meaning the table as it becomes.

use super::alter_keys::{alter_foreign_keys, alter_keys_and_flags, alter_period};
use super::charset_conversion::convert;
use super::sql::ddl::{
    Alter, Alteration, CharsetChoice, ColumnDefault, ColumnSpec, DefaultCharset, IndexKind, Period, Placement,
};
use super::sql::{add_names, same_name};
use super::{AlterSummary, ColumnDef, ColumnOrigin, Context, TableDef};
use crate::binlog::charset::Charset;
use crate::binlog::format::Flavour;

/// A column of the new table, with its position in the old one.
struct NewColumn {
    definition: ColumnDef,
    old_position: Option<usize>,
}

impl NewColumn {
    fn is_named(&self, name: &str) -> bool {
        same_name(&self.definition.name, name)
    }
}

/// What became of the old table's column of this name, unless it was dropped.
fn successor<'a>(columns: &'a [NewColumn], old: &TableDef, name: &str) -> Option<&'a NewColumn> {
    let position = old.position(name)?;
    columns.iter().find(|column| column.old_position == Some(position))
}

/// The column that takes the place of an old one in keys.
fn key_successor<'a>(
    columns: &'a [NewColumn],
    old: &TableDef,
    name: &str,
    steps: &[&Alteration],
) -> Option<&'a NewColumn> {
    // A column that is dropped and added again in one statement keeps its place in keys.
    let added = |name: &str| columns.iter().find(|column| column.old_position.is_none() && column.is_named(name));
    // So does one that a CHANGE of the dropped column makes.
    let changed_to = steps.iter().find_map(|step| match step {
        Alteration::ChangeColumn { old_name, column, .. } if same_name(old_name, name) => Some(&column.name),
        _ => None,
    });
    successor(columns, old, name).or_else(|| added(name)).or_else(|| added(changed_to?))
}

/// `None` if the statement does not fit the definition, which then cannot have been the server's.
pub(super) fn altered(
    old: &TableDef,
    alter: &Alter,
    database_charset: DefaultCharset,
    context: &Context,
) -> Option<(TableDef, AlterSummary)> {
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
    if context.dialect.flavour == Flavour::MySql && old.has_generated_key() && stays_in_innodb {
        keep_generated_key_first(&mut columns);
    }
    carry_over_origins(&mut columns, old);
    follow_renames_in_expressions(&mut columns, old);
    let new_name =
        |name: &String| successor(&columns, old, name).map_or(name, |column| &column.definition.name).clone();
    let mut new = TableDef {
        columns: Vec::new(),
        indexes: old.indexes.clone(),
        charset: charset.charset,
        assumed_charset: charset.is_assumed,
        cascades: old.cascades.clone(),
        restricting_keys: old.restricting_keys.clone(),
        may_lack_keys: old.may_lack_keys,
        period: old.period.as_ref().map(|period| Period { start: new_name(&period.start), end: new_name(&period.end) }),
        partitioned: alter.options.partitioned.unwrap_or(old.partitioned),
        engine: alter.options.engine.clone().or_else(|| old.engine.clone()),
        versioned: old.versioned || alter.options.versioned,
        sequence: alter.options.sequence.unwrap_or(old.sequence),
    };
    for column in new.cascades.iter_mut().flat_map(|cascade| &mut cascade.columns) {
        *column = new_name(column);
    }
    for index in &mut new.indexes {
        index.parts.retain_mut(|part| {
            let Some(column) = key_successor(&columns, old, &part.column, &steps) else { return false };
            part.column.clone_from(&column.definition.name);
            true
        });
    }
    // A key that has lost all its columns goes. The two of a period do not keep it.
    new.indexes.retain(|index| index.parts.len() > if index.without_overlaps { 2 } else { 0 });
    let summary = summarize(old, &columns, &steps, converts);
    new.columns = columns.into_iter().map(|column| column.definition).collect();
    alter_foreign_keys(&mut new, old, &alter.foreign_keys.dropped, &steps, context);
    alter_period(&mut new, &steps);
    alter_keys_and_flags(&mut new, old, &steps);
    // The server adds the key of `ADD IF NOT EXISTS c ... UNIQUE` even when the column is there.
    for skipped in alter.steps.iter().filter(|step| !steps.iter().any(|taken| std::ptr::eq(*taken, *step))) {
        if let Some(index) = skipped.column().and_then(ColumnSpec::index)
            && (index.kind == IndexKind::Unique || !old.has_index("PRIMARY") && !new.has_index("PRIMARY"))
        {
            new.add_index(index);
        }
    }
    Some((new, summary))
}

fn summarize(old: &TableDef, columns: &[NewColumn], steps: &[&Alteration], converts: bool) -> AlterSummary {
    let origin = |column: &NewColumn| {
        let spec = steps.iter().rev().filter_map(|step| step.column()).find(|spec| column.is_named(&spec.name));
        let sets_default =
            |step: &&Alteration| matches!(step, Alteration::SetDefault { name, .. } if column.is_named(name));
        match column.old_position.map(|position| old.columns[position].name.clone()) {
            None if steps.iter().any(sets_default) => ColumnOrigin::Added(ColumnDefault::Expression),
            None => ColumnOrigin::Added(spec.map_or(ColumnDefault::Expression, |spec| spec.default.clone())),
            Some(name) if spec.is_some_and(|spec| spec.is_unsigned_fraction) => ColumnOrigin::Clipped(name),
            Some(name) if spec.is_some() || converts && column.definition.charset.is_some() => {
                ColumnOrigin::Redefined(name)
            }
            Some(name) => ColumnOrigin::Kept(name),
        }
    };
    let mut summary = AlterSummary {
        columns: columns.iter().map(origin).collect(),
        added_cascades: Vec::new(),
        dropped_foreign_keys: Vec::new(),
        dropped_indexes: Vec::new(),
        may_zero_dates: false,
    };
    for step in steps {
        match step {
            Alteration::DropForeignKey(name) => summary.dropped_foreign_keys.push(name.clone()),
            Alteration::DropIndex(name) => summary.dropped_indexes.push(name.clone()),
            _ => summary.added_cascades.extend(step.foreign_key().and_then(|key| key.cascade.clone())),
        }
    }
    summary
}

/// Leaves out the steps that `IF EXISTS` and `IF NOT EXISTS` turn off.
fn effective_steps<'a>(old: &TableDef, steps: &'a [Alteration]) -> Vec<&'a Alteration> {
    let mut effective: Vec<&Alteration> = Vec::new();
    for (at, step) in steps.iter().enumerate() {
        let skipped = match step {
            // Even an earlier step that is itself turned off counts as having made the column.
            Alteration::AddColumn { column, if_not_exists: true } => {
                old.position(&column.name).is_some()
                    || steps[..at].iter().filter_map(Alteration::column).any(|spec| same_name(&spec.name, &column.name))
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

fn drops(steps: &[&Alteration], column: &str) -> bool {
    steps.iter().any(|step| matches!(step, Alteration::DropColumn { name, .. } if same_name(name, column)))
}

/// Whatever FIRST and AFTER say, MySQL leaves this column where it is.
fn keep_generated_key_first(columns: &mut [NewColumn]) {
    if let Some(position) =
        columns.iter().position(|column| column.old_position == Some(0) && column.is_named("my_row_id"))
    {
        columns[..=position].rotate_right(1);
    }
}

/// A column that is defined anew keeps its values, and so keeps where they came from. One that came from a dropped
/// column now comes from whatever that did.
fn carry_over_origins(columns: &mut [NewColumn], old: &TableDef) {
    let mut is_dropped = vec![true; old.columns.len()];
    for position in columns.iter().filter_map(|column| column.old_position) {
        is_dropped[position] = false;
    }
    for NewColumn { definition, old_position } in columns {
        let Some(before) = old_position.map(|position| &old.columns[position]) else { continue };
        definition.former_names.clone_from(&before.former_names);
        if !same_name(&definition.name, &before.name) {
            add_names(&mut definition.former_names, [&before.name]);
        }
        add_names(&mut definition.derived_from, &before.derived_from);
        let mut next = 0;
        while let Some(base) = definition.derived_from.get(next) {
            if let Some(gone) = old.position(base).filter(|&position| is_dropped[position]).map(|at| &old.columns[at]) {
                add_names(&mut definition.derived_from, gone.derived_from.iter().chain(&gone.former_names));
            }
            next += 1;
        }
    }
}

/// A generated column is derived from a renamed column under both its names.
fn follow_renames_in_expressions(columns: &mut [NewColumn], old: &TableDef) {
    let mut renames = Vec::new();
    for column in columns.iter() {
        if let Some(position) = column.old_position
            && !column.is_named(&old.columns[position].name)
        {
            renames.push((&old.columns[position].name, column.definition.name.clone()));
        }
    }
    for column in columns {
        let derived_from = &mut column.definition.derived_from;
        let is_used = |name: &str| derived_from.iter().any(|used| same_name(used, name));
        let new_names: Vec<_> = renames.iter().filter(|(from, to)| is_used(from) && !is_used(to)).collect();
        derived_from.extend(new_names.into_iter().map(|(_, to)| to.clone()));
    }
}

/// The new table's columns in their order. `None` if a step names a column that is not there, or repeats a name.
fn rearranged(
    old: Vec<ColumnDef>,
    steps: &[&Alteration],
    define: impl Fn(&ColumnSpec) -> ColumnDef,
) -> Option<Vec<NewColumn>> {
    let mut columns: Vec<NewColumn> = Vec::new();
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
                step => column = define(step.column()?),
            }
        }
        columns.push(NewColumn { definition: column, old_position: Some(origin) });
    }

    for (step, origin) in steps.iter().zip(taken) {
        let Some(spec) = step.column() else {
            if origin.is_none() && matches!(step, Alteration::RenameColumn { .. }) {
                return None;
            }
            continue;
        };
        if origin.is_some() && spec.placement.is_none() {
            continue;
        } else if origin.is_some() {
            columns.retain(|column| column.old_position != origin);
        } else if matches!(step, Alteration::ChangeColumn { .. }) {
            // It changes a column that this statement added.
            columns.remove(columns.iter().position(|column| column.is_named(&spec.name))?);
        }
        let at = match &spec.placement {
            None => columns.len(),
            Some(Placement::First) => 0,
            Some(Placement::After(name)) => 1 + columns.iter().position(|column| column.is_named(name))?,
        };
        columns.insert(at, NewColumn { definition: define(spec), old_position: origin });
    }
    let is_repeated = |spec: &ColumnSpec| columns.iter().filter(|column| column.is_named(&spec.name)).count() > 1;
    if steps.iter().filter_map(|step| step.column()).any(is_repeated) {
        return None;
    }
    Some(columns)
}
