//! Which tables, operations and rows are published.

use super::Operation;
use super::parents::CascadingParents;
use super::pattern::{ColumnPattern, NamePattern, Pattern, PatternParser};
use super::row_filter::{Condition, RowFilter};
use crate::schema::sql::{TableName, same_name};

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

/// Where a state is kept in a database, which may be the source.
pub const STATE_TABLE: &str = "binferry_state";

pub fn is_system_database(name: &str) -> bool {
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

impl Rule {
    const EXCLUDE_ALL: Self =
        Self { verb: Verb::Exclude, database: Pattern::Any, table: Pattern::Any, condition: None };

    fn including(database: Pattern, table: Pattern) -> Self {
        Self { verb: Verb::Include, database, table, condition: None }
    }
    pub fn list(text: &str) -> Result<Vec<Self>, String> {
        const FORM: &str = "each rule must look like `exclude: db.table` or `include: db.table.column = value`";
        PatternParser(text).list(|parser| {
            let verb = match parser.name(":")?.text.to_ascii_lowercase().as_str() {
                "include" => Verb::Include,
                "exclude" => Verb::Exclude,
                "blacklist" => Verb::Blacklist,
                _ => return Err(FORM.into()),
            };
            if !parser.take(':') {
                return Err(FORM.into());
            }
            let before = parser.0;
            let database = parser.name_pattern(".,")?;
            let table = parser.name_pattern_after('.', ".,", FORM)?;
            let mut condition = None;
            if parser.take('.') {
                let pattern = Pattern::Exact(parser.name("=,?")?.text);
                let column = NamePattern { pattern, may_be_absent: parser.take('?') };
                let column = ColumnPattern::new([database.clone(), table.clone(), column], parser.text_since(before));
                if !parser.take('=') {
                    return Err(FORM.into());
                }
                condition = Some(Condition { column, value: parser.pattern(",")? });
            }
            Ok(Self { verb, database: database.pattern, table: table.pattern, condition })
        })
    }
}

#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub only_database: Option<String>,
    pub only_table: Option<TableName>,
    pub databases: NameLists,
    pub tables: NameLists,
    pub rules: Vec<Rule>,
    /// Empty for all.
    pub operations: Vec<Operation>,
    /// An update of a table named here passes only if it changes a column named here.
    pub changed_columns: Vec<ColumnPattern>,
    pub cascading_parents: CascadingParents,
}

impl Filter {
    /// Passes every change of the tables that these rules name.
    pub fn of_rules<'a>(rules: impl Iterator<Item = &'a ColumnPattern>) -> Self {
        let include = |rule: &ColumnPattern| Rule::including(rule.database.clone(), rule.table.clone());
        Self { rules: [Rule::EXCLUDE_ALL].into_iter().chain(rules.map(include)).collect(), ..Self::default() }
    }
    /// Passes every change of these tables.
    pub fn of_tables(names: &[&TableName]) -> Self {
        let include = |name: &&TableName| {
            Rule::including(Pattern::Exact(name.database.clone()), Pattern::Exact(name.table.clone()))
        };
        Self {
            // The system's databases pass only where they are asked for, and then alone.
            only_database: names.iter().map(|name| name.database.clone()).find(|name| is_system_database(name)),
            rules: [Rule::EXCLUDE_ALL].into_iter().chain(names.iter().map(include)).collect(),
            ..Self::default()
        }
    }

    /// Whether a setting holds back some tables or some of their rows.
    pub fn hides_values(&self) -> bool {
        let lists = [&self.databases, &self.tables];
        self.only_database.is_some()
            || !self.rules.is_empty()
            || lists.iter().any(|lists| !lists.include.is_empty() || !lists.exclude.is_empty())
    }

    pub fn column_rules(&self) -> impl Iterator<Item = &ColumnPattern> {
        self.rules.iter().filter_map(|rule| Some(&rule.condition.as_ref()?.column)).chain(&self.changed_columns)
    }

    /// It changes when other tables may pass.
    pub fn fingerprint(&self) -> u32 {
        let Self { only_database, only_table, databases, tables, rules, .. } = self;
        crc32fast::hash(format!("{:?}", (only_database, only_table, databases, tables, rules)).as_bytes())
    }

    pub fn passes_operation(&self, operation: Operation) -> bool {
        self.operations.is_empty() || self.operations.contains(&operation) || operation == Operation::Ddl
    }

    /// `None` if no row of the table can pass. A name without a table passes if any table of its database could.
    pub fn for_table(&self, name: &TableName, any_case: bool) -> Option<RowFilter> {
        self.by_settings(name, any_case)
            .or_else(|| self.cascading_parents.has(name).then(|| RowFilter::starting_with(false)))
    }

    /// The same, with no regard to cascades.
    pub fn by_settings(&self, name: &TableName, any_case: bool) -> Option<RowFilter> {
        let TableName { database, table } = name;
        let is_same = |one: &str, other: &str| one == other || any_case && same_name(one, other);
        let in_scope = match &self.only_database {
            Some(only) => is_same(only, database),
            None => !is_system_database(database),
        };
        let is_only =
            |only: &TableName| is_same(&only.database, database) && (table.is_empty() || is_same(&only.table, table));
        if !in_scope
            || !self.only_table.as_ref().is_none_or(is_only)
            || is_grant_table(name)
            || table == STATE_TABLE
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
                None => filter = RowFilter::starting_with(includes),
                Some(condition) => filter.add(includes, condition),
            }
        }
        filter.may_pass_any().then_some(filter)
    }

    /// Whether every table passes that this database can have.
    pub fn takes_all_of(&self, database: &str, any_case: bool) -> bool {
        let may_hold_back = |rule: &Rule| rule.verb != Verb::Include && rule.database.matches_name(database, any_case);
        let takes_all = |rule: &Rule| {
            let is_for_all = matches!(rule.table, Pattern::Any) && rule.condition.is_none();
            rule.verb == Verb::Include && is_for_all && rule.database.matches_name(database, any_case)
        };
        let first_deciding = self.rules.iter().rposition(takes_all).unwrap_or(0);
        self.for_table(&TableName::new(database, ""), any_case).is_some()
            && self.only_table.is_none()
            && self.tables.include.is_empty()
            && self.tables.exclude.is_empty()
            && !self.rules[first_deciding..].iter().any(may_hold_back)
            && !self.rules.iter().any(|rule| rule.verb == Verb::Blacklist && may_hold_back(rule))
    }

    /// Whether the filters would take this table otherwise on a server that folds the case of names.
    pub fn depends_on_case(&self, name: &TableName) -> bool {
        let outcome = |any_case| {
            let rule_count = self.for_table(name, any_case).map(|filter| filter.columns().count());
            (rule_count, self.watches(name, any_case).count())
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

    /// The rules that name the columns which an update of this table must change.
    pub fn watches(&self, name: &TableName, any_case: bool) -> impl Iterator<Item = &ColumnPattern> {
        self.changed_columns.iter().filter(move |watch| watch.names(name, any_case))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::change::row_filter::{FilteredCell, Verdict};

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
                "(absent)" => Ok::<_, ()>(FilteredCell::NoColumn),
                "(null)" => Ok(FilteredCell::Null),
                text => Ok(FilteredCell::Text(text.into())),
            };
            let filter = with_rules(rules).for_table(&TableName::new("d", "t"), false).unwrap();
            assert!(
                matches!(filter.judge(cell_of), Ok(Verdict::Passes(found)) if found == passes),
                "{rules} on {cell}"
            );
        }
    }
}
