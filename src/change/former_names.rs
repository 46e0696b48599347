//! The names under which a masking rule may know a table or a column.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use regex::Regex;

use super::pattern::ColumnPattern;
use crate::schema::sql::TableName;
use crate::schema::{Ancestors, Fingerprint, Schema};

/// The table's name, and those of the tables that it may be a working copy of.
pub fn own_names(name: &TableName) -> Vec<TableName> {
    /// The working tables of pt-online-schema-change and gh-ost.
    static SHADOW: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(_+)(.+?)(?:_[0-9]{14})?_(?:new|old|gho|del)$").expect("the pattern is valid"));
    let mut names = vec![name.clone()];
    if name.table.starts_with('_')
        && let Some(found) = SHADOW.captures(&name.table)
    {
        // Any of the leading underscores but the first may be the original's own.
        let originals = (0..found[1].len()).map(|kept| format!("{}{}", &found[1][..kept], &found[2]));
        names.extend(originals.map(|table| TableName::new(&name.database, table)));
    }
    names
}

/// A table's own names, and then those of the tables that it has its rows from.
pub fn table_names<'a>(own: &'a [TableName], schema: &'a Schema) -> impl Iterator<Item = &'a TableName> {
    let lineages = own.iter().filter_map(|name| schema.lineage(name));
    own.iter().chain(lineages.flat_map(|lineage| lineage.tables.latest_first()).map(|ancestor| &*ancestor.name))
}

/// The column's name, its former ones, and those of the columns that it is derived from.
pub fn column_names<'a>(table: &TableName, column: &'a str, schema: &'a Schema) -> Vec<&'a str> {
    let mut names = vec![column];
    if let Some(definition) = schema.table(table) {
        let mut next = 0;
        while let Some(name) = names.get(next) {
            let bases = definition.position(name).into_iter().flat_map(|index| &definition.columns[index].derived_from);
            let new: Vec<_> = bases.map(String::as_str).filter(|base| !names.contains(base)).collect();
            names.extend(new);
            next += 1;
        }
    }
    // Few names have a former one in any table, and only for those are the table's ancestors gone through.
    let had_name = |present: &str, former: &str| {
        let own = own_names(table);
        let mut lineages = table_names(&own, schema).filter_map(|table| schema.lineage(table));
        lineages.any(|lineage| lineage.former_names(present).any(|name| name == former))
    };
    let formers_of = |&name| schema.former_column_names(name).filter(move |former| had_name(name, former));
    let formers: Vec<_> = names.iter().flat_map(formers_of).collect();
    names.extend(formers);
    names
}

/// For each rule, the oldest of a list of ancestors that it names.
type Matches = Arc<[Option<Arc<TableName>>]>;

/// Remembers the matches of each list, so that a longer list costs only its new names.
#[derive(Default)]
pub struct AncestorMatches(Mutex<HashMap<(Fingerprint, bool), Matches>>);

impl AncestorMatches {
    const MOST_REMEMBERED: usize = 100_000;

    /// `rules` must be the same at every call.
    pub fn of<'a>(
        &self,
        ancestors: &Ancestors,
        rules: impl Iterator<Item = &'a ColumnPattern> + Clone,
        any_case: bool,
    ) -> Matches {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (start, rest) = ancestors.after(|fingerprint| known.contains_key(&(fingerprint, any_case)));
        let mut matches = match start {
            Some(fingerprint) => known[&(fingerprint, any_case)].clone(),
            None => rules.clone().map(|_| None).collect(),
        };
        for ancestor in rest {
            for (index, rule) in rules.clone().enumerate() {
                if matches[index].is_none() && rule.names(&ancestor.name, any_case) {
                    Arc::make_mut(&mut matches)[index] = Some(ancestor.name.clone());
                }
            }
            if known.len() >= Self::MOST_REMEMBERED {
                known.clear();
            }
            known.insert((ancestor.fingerprint, any_case), matches.clone());
        }
        matches
    }
}
