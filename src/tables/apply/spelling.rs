//! A foreign key on text can find a child that spells its parent's key otherwise: in another case, or with spaces after
//! it. A target with no such collation follows the key only while every child spells it as a parent does.

use super::applier::Applier;
use super::setback::{Outcome, Setback};
use super::spelling_proofs::Proof;
use super::tables::{Followed, Link};
use crate::tables::model::{Column, Tuple};
use crate::tables::target::{MOST_TUPLES, any_of};

impl Applier {
    /// Whether the target compares the key's columns as the source does.
    pub(super) fn compares_alike(&mut self, link: &Link) -> Outcome<bool> {
        let Some(child) = self.tables.followed(&link.child) else { return Ok(true) };
        let columns = child.shape.columns_at(&child.shape.positions(&link.cascade.columns).unwrap_or_default());
        for column in columns
            .into_iter()
            .filter(|column| column.masks_text || column.is_string() && !column.is_binary() && column.mask.is_none())
        {
            if !self.target.keeps_collation(column)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Call this after a cascade. A child that it has missed has no parent with the same spelling.
    pub(super) fn check_spellings(&mut self) -> Outcome<()> {
        std::mem::take(&mut self.spellings.followed).iter().try_for_each(|link| self.check_spelling(link))
    }

    fn check_spelling(&mut self, link: &Link) -> Outcome<()> {
        if self.compares_alike(link)? {
            return Ok(());
        }
        self.flush_table(&link.cascade.parent)?;
        let Some(child) = self.tables.followed(&link.child) else { return Ok(()) };
        let parent = self.tables.followed(&link.cascade.parent).filter(|parent| !parent.is_loading);
        let known = self
            .spellings
            .proofs
            .iter()
            .position(|proof| proof.link == *link)
            .map(|at| self.spellings.proofs.swap_remove(at));
        let columns = child.shape.positions(&link.cascade.columns).unwrap_or_default();
        let is_proved = match &parent {
            Some(parent) => !self.has_orphan(link, [&child, parent], &child.shape.columns_at(&columns), known)?,
            None => false,
        };
        if !is_proved {
            self.give_up(link, "a row of it may spell the key of a cascade otherwise than its parent");
        } else if !child.is_loading {
            self.spellings.proofs.push(Proof { link: link.clone(), columns, new_values: Vec::new() });
        }
        Ok(())
    }

    fn has_orphan(
        &mut self,
        link: &Link,
        [child, parent]: [&Followed; 2],
        columns: &[&Column],
        known: Option<Proof>,
    ) -> Outcome<bool> {
        let target = &mut *self.target;
        let (table, parent_table) = (target.table_name(&child.place), target.table_name(&parent.place));
        let mut filled = String::new();
        let mut equal = Vec::new();
        for (own, referenced) in link.cascade.columns.iter().zip(&link.cascade.parent_columns) {
            let spelled = |table: &Followed, name: &String| {
                target.column_name(
                    table.shape.position(name).map_or(name, |position| &table.shape.columns[position].name),
                )
            };
            filled += &format!("{} IS NOT NULL AND ", spelled(child, own));
            equal.push(format!("binferry_parent.{} = {table}.{}", spelled(parent, referenced), spelled(child, own)));
        }
        let orphans = format!(
            "WHERE {filled}NOT EXISTS (SELECT 1 FROM {parent_table} binferry_parent WHERE {})",
            equal.join(" AND ")
        );
        let among = |values: &[Vec<u8>]| {
            let mut sql = format!("{orphans} AND ").into_bytes();
            any_of(target, columns, values, &mut sql);
            sql
        };
        let conditions = known.map_or(vec![orphans.clone().into_bytes()], |proof| {
            proof.new_values.chunks(MOST_TUPLES).map(among).collect()
        });
        let mut has_any = false;
        for condition in conditions {
            let mut visit = |_: Tuple| {
                has_any = true;
                Ok(())
            };
            target
                .select(&child.place, columns, &[&condition, &b" LIMIT 1"[..]].concat(), &mut visit)
                .map_err(Setback::of_table(&link.child))?;
        }
        Ok(has_any)
    }
}
