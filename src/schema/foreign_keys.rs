//! Keeps a table's foreign keys under the names that the server knows them by, so that a later DROP finds the right one.

use super::TableDef;
use super::sql::ddl::{Cascade, ForeignKey};
use super::sql::same_name;

/// The server puts the table's name before it, and changes that when the table is renamed.
const CHOSEN: &str = "_ibfk_";

/// That of a name which the server has chosen. From MariaDB 12.1 it is the whole name.
fn number_in(name: &str) -> Option<u32> {
    name.rsplit(CHOSEN).next()?.parse().ok()
}

fn number_of(key: &Cascade) -> Option<u32> {
    key.number.or(number_in(&key.name))
}

impl TableDef {
    /// Keys that one statement adds count on from this, also if it drops that key.
    pub(super) fn highest_key_number(&self) -> u32 {
        let restricting = self.restricting_keys.iter().filter_map(|name| number_in(name));
        self.cascades.iter().filter_map(number_of).chain(restricting).max().unwrap_or(0)
    }

    fn has_foreign_key(&self, name: &str) -> bool {
        let mut names = self.cascades.iter().map(|key| &key.name).chain(&self.restricting_keys);
        names.any(|known| same_name(known, name))
    }

    pub(super) fn add_foreign_keys<'a>(&mut self, keys: impl Iterator<Item = &'a ForeignKey>, mut highest_number: u32) {
        for key in keys {
            if key.if_not_exists && !key.name.is_empty() && self.has_foreign_key(&key.name) {
                continue;
            }
            highest_number += u32::from(key.name.is_empty());
            let number = key.name.is_empty().then_some(highest_number);
            match &key.cascade {
                Some(cascade) => self.cascades.push(Cascade { number, ..cascade.clone() }),
                None => {
                    self.restricting_keys.push(number.map_or(key.name.clone(), |number| format!("{CHOSEN}{number}")))
                }
            }
        }
    }

    /// The name may be that of another kind of constraint.
    pub(super) fn drop_foreign_key(&mut self, name: &str) {
        if self.has_foreign_key(name) {
            self.cascades.retain(|key| !same_name(&key.name, name));
            self.restricting_keys.retain(|known| !same_name(known, name));
        } else if let Some(number) = number_in(name) {
            // A state that was saved without the numbers leaves a doubt, unless the table has one such key.
            let is_only = matches!(&self.cascades[..], [only] if only.name.is_empty() && only.number.is_none());
            self.cascades.retain(|key| !is_only && number_of(key) != Some(number));
            self.restricting_keys.retain(|known| number_in(known) != Some(number));
        }
    }

    /// Makes a definition from after a statement lack a key that it added.
    pub fn take_back_foreign_key(&mut self, added: &ForeignKey) {
        let is_alike = |key: &Cascade, added: &Cascade| {
            let is_same = |(own, other): (&String, &String)| same_name(own, other);
            key.columns.len() == added.columns.len() && key.columns.iter().zip(&added.columns).all(is_same)
        };
        let number = match &added.cascade {
            _ if !added.name.is_empty() => return self.drop_foreign_key(&added.name),
            Some(added) => self.cascades.iter().filter(|key| is_alike(key, added)).filter_map(number_of).max(),
            None => self.restricting_keys.iter().filter_map(|name| number_in(name)).max(),
        };
        number.into_iter().for_each(|number| self.drop_foreign_key(&format!("{CHOSEN}{number}")));
    }
}
