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
            if key.if_not_exists && (self.may_lack_keys || !key.name.is_empty() && self.has_foreign_key(&key.name)) {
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
        } else if self.may_lack_keys {
            // The numbers of those that the log has added are guesses.
            self.cascades.retain(|key| key.number.is_none() || number_in(name).is_none());
        } else if let Some(number) = number_in(name) {
            // A state that was saved without the numbers leaves a doubt, unless the table has one such key.
            let is_only = matches!(&self.cascades[..], [only] if only.name.is_empty() && only.number.is_none());
            self.cascades.retain(|key| !is_only && number_of(key) != Some(number));
            self.restricting_keys.retain(|known| number_in(known) != Some(number));
        }
    }

    /// Makes a definition from after a statement lack each key that this one may have become.
    pub fn take_back_foreign_key(&mut self, added: &ForeignKey) {
        let is_chosen = |name: &str| added.name.is_empty() && number_in(name).is_some();
        let has_columns = |key: &Cascade| {
            let theirs = added.cascade.iter().flat_map(|added| &added.columns);
            theirs.map(|name| name.to_lowercase()).eq(key.columns.iter().map(|name| name.to_lowercase()))
        };
        let count = self.cascades.len() + self.restricting_keys.len();
        self.cascades.retain(|key| !(same_name(&key.name, &added.name) || is_chosen(&key.name) && has_columns(key)));
        self.restricting_keys
            .retain(|name| !(same_name(name, &added.name) || is_chosen(name) && added.cascade.is_none()));
        self.may_lack_keys |= added.if_not_exists || self.cascades.len() + self.restricting_keys.len() + 1 != count;
    }
}
