//! Which tables, operations and rows are published.

use super::Operation;
use super::pattern::{ColumnPattern, Pattern, PatternParser};
use super::plain_text::plain_text;
use crate::binlog::value::Value;
use crate::sql::{TableName, same_name};

/// Tables of the `mysql` database that hold accounts, rights or passwords.
const GRANT_TABLES: &[&str] = &[
    "user",
    "global_priv",
    "db",
    "host",
    "tables_priv",
    "columns_priv",
    "procs_priv",
    "proxies_priv",
    "roles_mapping",
    "servers",
    "spider_tables",
    "spider_link_mon_servers",
    "password_history",
    "password_reuse_check_history",
    "default_roles",
    "role_edges",
    "global_grants",
    "slave_master_info",
];

fn is_system_database(name: &str) -> bool {
    name.eq_ignore_ascii_case("mysql") || name.eq_ignore_ascii_case("sys")
}

pub fn is_grant_table_name(table: &str) -> bool {
    GRANT_TABLES.iter().any(|grants| grants.eq_ignore_ascii_case(table))
}

pub fn is_grant_table(name: &TableName) -> bool {
    is_system_database(&name.database) && is_grant_table_name(&name.table)
}

#[derive(Debug, Clone, Default)]
pub struct NameLists {
    pub include: Vec<Pattern>,
    pub exclude: Vec<Pattern>,
}

impl NameLists {
    fn passes(&self, matches: impl Fn(&Pattern) -> bool) -> bool {
        let listed = |list: &[Pattern]| list.iter().any(&matches);
        (self.include.is_empty() || listed(&self.include)) && !listed(&self.exclude)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Verb {
    Include,
    Exclude,
    Blacklist,
}

/// One rule in Maxwell's syntax.
#[derive(Debug, Clone)]
pub struct Rule {
    verb: Verb,
    database: Pattern,
    table: Pattern,
    condition: Option<Condition>,
}

#[derive(Debug, Clone)]
struct Condition {
    column: String,
    value: Pattern,
}

impl Rule {
    pub fn list(text: &str) -> Result<Vec<Self>, String> {
        const FORM: &str = "each rule must look like `exclude: db.table` or `include: db.table.column = value`";
        PatternParser(text).list(|parser| {
            let verb = match parser.name(":")?.text.to_ascii_lowercase().as_str() {
                "include" => Verb::Include,
                "exclude" => Verb::Exclude,
                "blacklist" => Verb::Blacklist,
                _ => return Err(FORM.into()),
            };
            let database = parser.pattern_after(':', ".,", FORM)?;
            let table = parser.pattern_after('.', ".,", FORM)?;
            let mut condition = None;
            if parser.take('.') {
                let column = parser.name("=,")?.text;
                condition = Some(Condition { column, value: parser.pattern_after('=', ",", FORM)? });
            }
            Ok(Self { verb, database, table, condition })
        })
    }
}

#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub only_database: Option<String>,
    pub databases: NameLists,
    pub tables: NameLists,
    pub rules: Vec<Rule>,
    /// Empty for all.
    pub operations: Vec<Operation>,
    /// An update of a table named here passes only if it changes a column named here.
    pub changed_columns: Vec<ColumnPattern>,
}

/// The rules on column values that are left for one table.
#[derive(Debug, Clone, Default)]
pub struct RowFilter {
    excluded_by_default: bool,
    rules: Vec<ValueRule>,
}

#[derive(Debug, Clone)]
struct ValueRule {
    includes: bool,
    condition: Condition,
}

/// What a row has in a column that a rule tests.
pub enum FilteredCell {
    Absent,
    Null,
    Text(String),
}

impl FilteredCell {
    pub fn of(value: Value) -> Self {
        plain_text(value).map_or(Self::Null, Self::Text)
    }
}

impl Filter {
    /// Passes every change of these tables.
    pub fn of_tables(names: &[&TableName]) -> Self {
        let include = |name: &&TableName| Rule {
            verb: Verb::Include,
            database: Pattern::Exact(name.database.clone()),
            table: Pattern::Exact(name.table.clone()),
            condition: None,
        };
        let exclude_all = Rule { verb: Verb::Exclude, database: Pattern::Any, table: Pattern::Any, condition: None };
        Self {
            // The system's databases pass only where they are asked for, and then alone.
            only_database: names.iter().map(|name| name.database.clone()).find(|name| is_system_database(name)),
            rules: [exclude_all].into_iter().chain(names.iter().map(include)).collect(),
            ..Self::default()
        }
    }

    pub fn passes_operation(&self, operation: Operation) -> bool {
        self.operations.is_empty() || self.operations.contains(&operation) || operation == Operation::Ddl
    }

    /// `None` if no row of the table can pass. A name without a table passes if any table of its database could.
    pub fn for_table(&self, name: &TableName, any_case: bool) -> Option<RowFilter> {
        let TableName { database, table } = name;
        let in_scope = match &self.only_database {
            Some(only) => only == database || any_case && same_name(only, database),
            None => !is_system_database(database),
        };
        if !in_scope
            || is_grant_table(name)
            || !self.databases.passes(|pattern| pattern.matches_name(database, any_case))
            || !table.is_empty() && !self.tables.passes(|pattern| pattern.matches_table(name, any_case))
        {
            return None;
        }
        let mut filter = RowFilter::default();
        for rule in self.rules.iter().filter(|rule| rule.database.matches_name(database, any_case)) {
            let includes = rule.verb == Verb::Include;
            let applies = if table.is_empty() {
                includes || matches!(rule.table, Pattern::Any)
            } else {
                rule.table.matches_name(table, any_case)
            };
            match &rule.condition {
                _ if !applies => {}
                None if rule.verb == Verb::Blacklist => return None,
                None => filter = RowFilter { excluded_by_default: !includes, rules: Vec::new() },
                Some(condition) => filter.rules.push(ValueRule { includes, condition: condition.clone() }),
            }
        }
        (!filter.excluded_by_default || filter.rules.iter().any(|rule| rule.includes)).then_some(filter)
    }

    /// Whether the filters would take this table otherwise on a server that folds the case of names.
    pub fn depends_on_case(&self, name: &TableName) -> bool {
        let outcome = |any_case| {
            let rule_count = self.for_table(name, any_case).map(|filter| filter.rules.len());
            (rule_count, self.watches(name, any_case).is_some())
        };
        outcome(false) != outcome(true)
    }

    /// A sentence for each name or pattern that is asked for, and that none of these tables has. It may be mistyped.
    pub fn unmet_includes(&self, tables: &[TableName], any_case: bool) -> Vec<String> {
        let only_database = self.only_database.clone().map(Pattern::Exact);
        let mut unmet = Vec::new();
        for pattern in only_database.iter().chain(&self.databases.include) {
            if !tables.iter().any(|name| pattern.matches_name(&name.database, any_case)) {
                unmet.push(format!("the database {}", pattern.describe()));
            }
        }
        for pattern in &self.tables.include {
            if !tables.iter().any(|name| pattern.matches_table(name, any_case)) {
                unmet.push(format!("the table {}", pattern.describe()));
            }
        }
        for Rule { database, table, .. } in self.rules.iter().filter(|rule| rule.verb == Verb::Include) {
            let is_named = |name: &TableName| {
                database.matches_name(&name.database, any_case) && table.matches_name(&name.table, any_case)
            };
            if !tables.iter().any(is_named) {
                unmet.push(format!("the table {}.{}", database.describe(), table.describe()));
            }
        }
        unmet.iter().map(|wanted| format!("the filters ask for {wanted}, and no known table matches that")).collect()
    }

    /// Whether a column is watched, or `None` if updates of this table all pass.
    pub fn watches<'a>(&'a self, name: &'a TableName, any_case: bool) -> Option<impl Fn(&str) -> bool + 'a> {
        let patterns = self.changed_columns.iter().filter(move |watch| watch.names(name, any_case));
        patterns.clone().next()?;
        Some(move |column: &str| patterns.clone().any(|watch| watch.names_column(column)))
    }
}

impl RowFilter {
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.rules.iter().map(|rule| rule.condition.column.as_str())
    }

    pub fn passes_all(&self) -> bool {
        self.rules.is_empty()
    }

    /// A text that changes when the rules do, and is empty if there are none. A copy stores it.
    pub fn describe(&self) -> String {
        let sign = |includes: bool| if includes { '+' } else { '-' };
        let mut text = if self.excluded_by_default { "-*;".to_owned() } else { String::new() };
        for ValueRule { includes, condition } in &self.rules {
            text += &format!("{}{}={};", sign(*includes), condition.column, condition.value.describe());
        }
        text
    }

    /// The last rule that matches decides. `cell_of` gets the rule's index in [`Self::columns`].
    pub fn passes<E>(&self, mut cell_of: impl FnMut(usize) -> Result<FilteredCell, E>) -> Result<bool, E> {
        for (index, rule) in self.rules.iter().enumerate().rev() {
            let pattern = &rule.condition.value;
            let means_null = pattern.literal() == Some("null");
            let matches = match cell_of(index)? {
                FilteredCell::Absent => false,
                FilteredCell::Null => means_null || matches!(pattern, Pattern::Any),
                FilteredCell::Text(text) => pattern.matches(&text) || means_null && text == "NULL",
            };
            if matches {
                return Ok(rule.includes);
            }
        }
        Ok(!self.excluded_by_default)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_rules(rules: &str) -> Filter {
        Filter { rules: Rule::list(rules).unwrap(), ..Filter::default() }
    }

    #[test]
    fn the_last_rule_for_a_table_decides_unless_it_is_blacklisted() {
        for (rules, database, table, passes) in [
            ("", "shop", "orders", true),
            ("", "mysql", "mine", false),
            ("exclude: *.*, include: shop.orders", "shop", "orders", true),
            ("exclude: *.*, include: shop.orders", "shop", "people", false),
            ("exclude: *.*, include: shop.orders", "shop", "", true),
            ("include: shop.orders, exclude: shop.*", "shop", "orders", false),
            ("blacklist: shop.*, include: shop.orders", "shop", "orders", false),
            ("exclude: shop./^log_/", "shop", "log_1", false),
            ("exclude: shop.log_*", "shop", "catalog_1", true),
            ("exclude: shop.`*`", "shop", "orders", true),
            ("exclude: Shop.orders", "shop", "orders", true),
            ("exclude: *.*, include: shop.orders.state = paid", "shop", "orders", true),
        ] {
            let filter = with_rules(rules).for_table(&TableName::new(database, table), false);
            assert_eq!(filter.is_some(), passes, "{rules} on {database}.{table}");
        }
    }

    #[test]
    fn lists_name_tables_with_or_without_their_database() {
        for (include, exclude, any_case, passes) in [
            ("orders", "", false, true),
            ("people", "", false, false),
            ("shop.orders", "", false, true),
            ("other.orders", "", false, false),
            ("*", "/^ord/", false, false),
            ("ORDERS", "", false, false),
            ("ORDERS", "", true, true),
        ] {
            let tables =
                NameLists { include: Pattern::list(include).unwrap(), exclude: Pattern::list(exclude).unwrap() };
            let filter = Filter { tables, ..Filter::default() }.for_table(&TableName::new("shop", "orders"), any_case);
            assert_eq!(filter.is_some(), passes, "{include} {exclude}");
        }
    }

    #[test]
    fn includes_that_match_no_table_are_named() {
        let lists = |text| NameLists { include: Pattern::list(text).unwrap(), exclude: Pattern::list("gone").unwrap() };
        let filter = Filter {
            only_database: Some("shpo".into()),
            databases: lists("shop, /^old/"),
            tables: lists("ordrs, shop.orders, ord*, ORDERS"),
            ..with_rules("exclude: none.*, include: shop.*, include: shop.people")
        };
        let unmet = filter.unmet_includes(&[TableName::new("shop", "orders")], true);
        let expected = ["database 'shpo'", "database /^old/", "table 'ordrs'", "table 'shop'.'people'"];
        assert_eq!(
            unmet,
            expected.map(|name| format!("the filters ask for the {name}, and no known table matches that"))
        );
    }

    #[test]
    fn a_rule_on_a_value_tells_null_from_absent() {
        for (rules, cell, passes) in [
            ("exclude: d.t.c = x", "x", false),
            ("exclude: d.t.c = x", "y", true),
            ("exclude: d.t.c = null", "(null)", false),
            ("exclude: d.t.c = null", "(absent)", true),
            ("exclude: d.t.c = *", "(null)", false),
            ("exclude: d.t, include: d.t.c = /^a/", "ab", true),
            ("exclude: d.t, include: d.t.c = /^a/", "(absent)", false),
            ("exclude: d.t.c = *, include: d.t.c = x", "x", true),
        ] {
            let cell_of = |_| match cell {
                "(absent)" => Ok::<_, ()>(FilteredCell::Absent),
                "(null)" => Ok(FilteredCell::Null),
                text => Ok(FilteredCell::Text(text.into())),
            };
            let filter = with_rules(rules).for_table(&TableName::new("d", "t"), false).unwrap();
            assert_eq!(filter.passes(cell_of), Ok(passes), "{rules} on {cell}");
        }
    }
}
