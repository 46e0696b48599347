//! `COPY_RENAME`: other names on the target for databases and for tables.

use std::str::FromStr;

use sha2::{Digest, Sha256};

use crate::schema::sql::TableName;

#[derive(Debug, Clone, Default)]
pub struct Renames {
    /// An empty table stands for all of a database.
    rules: Vec<(TableName, TableName)>,
    /// Every place begins with this.
    hiding: Option<TableName>,
}

impl Renames {
    pub fn hiding(prefix: TableName) -> Self {
        Self { rules: Vec::new(), hiding: Some(prefix) }
    }

    /// Where the source's table is on the target.
    pub fn place(&self, name: &TableName) -> TableName {
        if let Some(prefix) = &self.hiding {
            let digest = const_hex::encode(&Sha256::digest(name.quoted())[..8]);
            return TableName::new(&prefix.database, format!("{}_{digest}", prefix.table));
        }
        let find =
            |table: &str| self.rules.iter().find(|(from, _)| from.database == name.database && from.table == table);
        let rules = [find(&name.table), find("")].into_iter().flatten().map(|(_, to)| to);
        let database = rules.clone().map(|to| &to.database).find(|database| !database.is_empty());
        let table = rules.map(|to| &to.table).find(|table| !table.is_empty());
        TableName::new(database.unwrap_or(&name.database), table.unwrap_or(&name.table))
    }

    /// Those of its rules that name none of these tables.
    pub fn unmet(&self, tables: &[TableName]) -> Vec<&TableName> {
        let names = |rule: &TableName, table: &TableName| {
            rule == table || rule.table.is_empty() && rule.database == table.database
        };
        self.rules.iter().map(|(from, _)| from).filter(|rule| !tables.iter().any(|table| names(rule, table))).collect()
    }
}

impl FromStr for Renames {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "expected DB=OTHER or DB.TABLE=OTHER, with commas between several, and each name once";
        let mut rules: Vec<(TableName, TableName)> = Vec::new();
        for rule in text.split(',').filter(|rule| !rule.trim().is_empty()) {
            let (from, to) = rule.split_once('=').map(|(from, to)| (from.trim(), to.trim())).ok_or(FORM)?;
            let bare = |name: &str| {
                (!name.is_empty() && !name.contains(['.', '=', ';'])).then(|| name.trim_matches('`').to_owned())
            };
            let rule = match (TableName::from_typed(from), TableName::from_typed(to)) {
                (Some(from), Some(to)) => (from, to),
                (Some(from), None) => (from, TableName::new("", bare(to).ok_or(FORM)?)),
                (None, _) => (TableName::new(bare(from).ok_or(FORM)?, ""), TableName::new(bare(to).ok_or(FORM)?, "")),
            };
            if rules.iter().any(|(known, _)| *known == rule.0) {
                return Err(FORM);
            }
            rules.push(rule);
        }
        Ok(Self { rules, hiding: None })
    }
}
