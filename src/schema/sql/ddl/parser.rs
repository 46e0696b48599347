//! Reads the first words of a DDL statement, and hands the rest to the parser for its kind.

use super::action::Action;
use super::{Alter, Create, DdlKind, DdlObject, DdlVerb, TableOptions, TriggerDdl};
use crate::schema::sql::{Cursor, TableName};

pub struct Ddl {
    pub kind: DdlKind,
    pub action: Action,
    pub trigger: Option<TriggerDdl>,
    /// The trigger, routine or event that it makes or drops.
    pub program: Option<Program>,
}

pub struct Program {
    pub kind: DdlObject,
    pub name: TableName,
}

impl Ddl {
    /// `None` for statements about accounts, servers and whatever else is never published.
    pub fn parse(mut cursor: Cursor) -> Option<Self> {
        let verb = DdlVerb::named(&cursor.keyword())?;
        cursor.advance();
        let or_replace = cursor.eat_all(&["OR", "REPLACE"]);
        let mut temporary = false;
        let mut unique = false;
        let mut ignores_errors = false;
        let object = loop {
            let word = cursor.keyword();
            cursor.advance();
            match word.as_str() {
                "TEMPORARY" => temporary = true,
                "UNIQUE" => unique = true,
                "IGNORE" => ignores_errors = true,
                "ONLINE" | "OFFLINE" | "FULLTEXT" | "SPATIAL" | "VECTOR" | "AGGREGATE" => {}
                "ALGORITHM" | "SQL" => cursor = cursor.peek().peek(),
                "DEFINER" => skip_definer(&mut cursor),
                _ => break DdlObject::named(&word)?,
            }
        };
        if object == DdlObject::Package {
            cursor.eat("BODY");
        }
        let if_not_exists = cursor.eat_all(&["IF", "NOT", "EXISTS"]);
        let if_exists = cursor.eat_all(&["IF", "EXISTS"]);
        let trigger = if object == DdlObject::Trigger { TriggerDdl::parse(verb, cursor) } else { None };
        let mut program = None;
        let action = match (verb, object) {
            (_, DdlObject::Database) => database(verb, cursor, if_not_exists, or_replace)?,
            (DdlVerb::Create, DdlObject::Table | DdlObject::Sequence) => {
                let name = cursor.table_name()?;
                let header = Create { name: name.clone(), temporary, if_not_exists, or_replace, ..Create::default() };
                let create =
                    if object == DdlObject::Table { header.parse_body(cursor) } else { Some(header.sequence()) };
                create.map_or(Action::Unreadable(name), |create| Action::CreateTable(Box::new(create)))
            }
            (DdlVerb::Alter, DdlObject::Table) => {
                let name = cursor.table_name()?;
                Alter::parse(name.clone(), cursor).map_or(Action::Unreadable(name), |mut alter| {
                    alter.changes_rows |= ignores_errors || alter.options.engine.as_deref() == Some("blackhole");
                    Action::AlterTable(alter.into())
                })
            }
            (DdlVerb::Create, DdlObject::Index) => {
                Action::AlterTable(Alter::create_index(cursor, unique, or_replace, if_not_exists)?.into())
            }
            (DdlVerb::Drop, DdlObject::Index) => Action::AlterTable(Alter::drop_index(cursor)?.into()),
            (DdlVerb::Rename, DdlObject::Table) => Action::Rename { pairs: cursor.list(rename_pair)?, if_exists },
            (DdlVerb::Drop, DdlObject::Table | DdlObject::Sequence) => {
                Action::DropTables { names: cursor.list(Cursor::table_name)?, temporary }
            }
            (_, DdlObject::View | DdlObject::Sequence) => Action::Other(cursor.table_name()?),
            (
                _,
                DdlObject::Trigger | DdlObject::Procedure | DdlObject::Function | DdlObject::Event | DdlObject::Package,
            ) => {
                let name = cursor.table_name()?;
                let database = TableName::new(&name.database, "");
                // ALTER changes only the characteristics of a routine.
                program = (verb != DdlVerb::Alter).then_some(Program { kind: object, name });
                Action::Other(database)
            }
            _ => return None,
        };
        Some(Self { kind: DdlKind(verb, object), action, trigger, program })
    }
}

fn skip_definer(cursor: &mut Cursor) {
    cursor.take(b'=');
    cursor.advance();
    if cursor.at(b'(') {
        cursor.skip();
    }
    // An unquoted host is several tokens.
    while cursor.take(b'@') || cursor.take(b'.') || cursor.take(b'-') {
        cursor.advance();
    }
}

fn rename_pair(cursor: &mut Cursor) -> Option<(TableName, TableName)> {
    let from = cursor.table_name()?;
    cursor.skip_wait();
    cursor.expect_keyword("TO")?;
    Some((from, cursor.table_name()?))
}

fn database(verb: DdlVerb, mut cursor: Cursor, if_not_exists: bool, or_replace: bool) -> Option<Action> {
    let is_option = cursor.is_any(&["DEFAULT", "CHARACTER", "CHAR", "COLLATE"])
        || cursor.is_any(&["CHARSET", "COMMENT"])
            && !cursor.peek().is_any(&["DEFAULT", "CHARACTER", "CHARSET", "COLLATE"]);
    let name =
        if verb == DdlVerb::Alter && is_option { cursor.database.to_owned() } else { cursor.name()?.into_owned() };
    let mut options = TableOptions::default();
    while !cursor.at_end() {
        options.read_one(&mut cursor)?;
    }
    let charset = options.charset;
    match verb {
        DdlVerb::Create => Some(Action::CreateDatabase { name, charset, if_not_exists, or_replace }),
        DdlVerb::Alter => Some(Action::AlterDatabase { name, charset }),
        DdlVerb::Drop => Some(Action::DropDatabase(name)),
        DdlVerb::Rename => None,
    }
}
