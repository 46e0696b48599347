//! ALTER TABLE, and CREATE and DROP INDEX, which the server treats as forms of it.

use super::column::TableItem;
use super::{CharsetChoice, ColumnDefault, ColumnSpec, ForeignKey, Index, IndexKind, Period, TableOptions};
use crate::schema::sql::ddl::ForeignKeyEdits;
use crate::schema::sql::{Cursor, TableName};

#[derive(Default)]
pub struct Alter {
    pub name: TableName,
    pub steps: Vec<Alteration>,
    pub options: TableOptions,
    /// `CONVERT TO CHARACTER SET`.
    pub convert_to: CharsetChoice,
    pub new_name: Option<TableName>,
    /// `CONVERT PARTITION ... TO TABLE` makes this table with the same columns.
    pub split_off: Option<TableName>,
    /// `CONVERT TABLE ... TO PARTITION` ends this table.
    pub absorbed: Option<TableName>,
    /// `EXCHANGE PARTITION` swaps rows with this table.
    pub exchanged: Option<TableName>,
    /// It may add or remove rows, or cut values, with no trace in the log.
    pub changes_rows: bool,
    pub foreign_keys: ForeignKeyEdits,
}

pub enum Alteration {
    AddColumn {
        column: ColumnSpec,
        if_not_exists: bool,
    },
    ChangeColumn {
        old_name: String,
        column: ColumnSpec,
        if_exists: bool,
    },
    RenameColumn {
        old_name: String,
        new_name: String,
        if_exists: bool,
    },
    DropColumn {
        name: String,
        if_exists: bool,
    },
    SetInvisible {
        name: String,
        invisible: bool,
    },
    /// Another default, or none. It is worked out from these names.
    SetDefault {
        name: String,
        derived_from: Vec<String>,
    },
    AddIndex {
        index: Index,
        if_not_exists: bool,
    },
    RenameIndex {
        old_name: String,
        new_name: String,
    },
    DropIndex(String),
    AddForeignKey(ForeignKey),
    DropForeignKey(String),
    AddPeriod {
        period: Period,
        if_not_exists: bool,
    },
    DropPeriod,
    Versioning(bool),
}

impl Alteration {
    /// The one that it adds.
    pub fn foreign_key(&self) -> Option<&ForeignKey> {
        match self {
            Self::AddForeignKey(key) => Some(key),
            _ => self.column()?.foreign_key.as_ref(),
        }
    }

    /// The column that it adds or defines anew.
    pub fn column(&self) -> Option<&ColumnSpec> {
        match self {
            Self::AddColumn { column, .. } | Self::ChangeColumn { column, .. } => Some(column),
            _ => None,
        }
    }
}

impl Alter {
    /// Whether the table's columns, and all that decides how their values read, stay as they are.
    pub fn keeps_columns(&self) -> bool {
        let keeps = |step: &Alteration| {
            use Alteration::*;
            matches!(
                step,
                AddIndex { .. }
                    | RenameIndex { .. }
                    | DropIndex(_)
                    | AddForeignKey(_)
                    | DropForeignKey(_)
                    | AddPeriod { .. }
                    | DropPeriod
                    | SetDefault { .. }
            )
        };
        self.steps.iter().all(keeps)
            && self.convert_to == CharsetChoice::Unstated
            && !self.options.versioned
            && self.options.sequence.is_none()
    }

    pub(super) fn parse(name: TableName, mut cursor: Cursor) -> Option<Self> {
        let mut alter = Self { foreign_keys: ForeignKeyEdits::find(&name, cursor), name, ..Self::default() };
        cursor.skip_wait();
        while !cursor.at_end() {
            alter.changes_rows |= changes_rows(cursor);
            // Lists of partitions and of ORDER BY columns have commas of their own, and nothing can follow them.
            if cursor.is_any(&["ORDER", "PARTITION"]) || cursor.peek().is("PARTITION") && !cursor.is("CONVERT") {
                if cursor.eat_all(&["PARTITION", "BY"]) {
                    alter.options.partitioned = Some(true);
                } else if cursor.eat_all(&["EXCHANGE", "PARTITION"]) {
                    cursor.advance();
                    cursor.eat_all(&["WITH", "TABLE"]);
                    alter.exchanged = cursor.table_name();
                }
                break;
            }
            alter.read_step(&mut cursor)?;
            while !cursor.at_item_end() && !cursor.is("PARTITION") {
                alter.options.read_one(&mut cursor)?;
            }
            if !cursor.at_end() && !cursor.is("PARTITION") {
                cursor.expect(b',')?;
            }
        }
        for step in &mut alter.steps {
            if let Alteration::AddForeignKey(key)
            | Alteration::AddColumn { column: ColumnSpec { foreign_key: Some(key), .. }, .. }
            | Alteration::ChangeColumn { column: ColumnSpec { foreign_key: Some(key), .. }, .. } = step
            {
                *key = key.of_table(alter.new_name.as_ref().unwrap_or(&alter.name));
            }
        }
        Some(alter)
    }

    fn read_step(&mut self, cursor: &mut Cursor) -> Option<()> {
        if cursor.eat("ADD") {
            return self.read_add(cursor);
        } else if cursor.eat("DROP") {
            return self.read_drop(cursor);
        } else if cursor.eat("RENAME") {
            return self.read_rename(cursor);
        } else if cursor.is_any(&["CHANGE", "MODIFY"]) {
            let renames = cursor.is("CHANGE");
            cursor.advance();
            cursor.eat("COLUMN");
            let if_exists = cursor.eat_all(&["IF", "EXISTS"]);
            let mut after_name = *cursor;
            let old_name = after_name.column_name()?;
            if renames {
                *cursor = after_name;
            }
            self.steps.push(Alteration::ChangeColumn { old_name, column: ColumnSpec::parse(cursor)?, if_exists });
        } else if cursor.eat("ALTER") {
            cursor.eat("COLUMN");
            let name = cursor.column_name()?;
            let sets = cursor.eat("SET");
            if sets && cursor.is_any(&["VISIBLE", "INVISIBLE"]) {
                self.steps.push(Alteration::SetInvisible { name, invisible: cursor.is("INVISIBLE") });
            } else if sets && cursor.eat("DEFAULT") {
                self.steps.push(Alteration::SetDefault { name, derived_from: ColumnDefault::inputs_at(*cursor) });
            } else if cursor.eat_all(&["DROP", "DEFAULT"]) {
                self.steps.push(Alteration::SetDefault { name, derived_from: Vec::new() });
            }
            cursor.skip_item();
        } else if cursor.eat_all(&["CONVERT", "TO"]) {
            while self.convert_to.read(cursor)? {}
        } else if cursor.eat_all(&["CONVERT", "PARTITION"]) {
            cursor.advance();
            cursor.eat_all(&["TO", "TABLE"]);
            self.split_off = Some(cursor.table_name()?);
        } else if cursor.eat_all(&["CONVERT", "TABLE"]) {
            self.absorbed = Some(cursor.table_name()?);
            cursor.skip_item();
        }
        Some(())
    }

    fn read_add(&mut self, cursor: &mut Cursor) -> Option<()> {
        if cursor.eat_all(&["SYSTEM", "VERSIONING"]) {
            self.steps.push(Alteration::Versioning(true));
            return Some(());
        }
        cursor.eat("COLUMN");
        let if_not_exists = cursor.eat_all(&["IF", "NOT", "EXISTS"]);
        let listed = cursor.take(b'(');
        loop {
            match TableItem::parse(cursor)? {
                TableItem::Column(column) => self.steps.push(Alteration::AddColumn { column, if_not_exists }),
                TableItem::Index { index, if_not_exists } => {
                    self.steps.push(Alteration::AddIndex { index, if_not_exists })
                }
                TableItem::ForeignKey(key) => self.steps.push(Alteration::AddForeignKey(key)),
                TableItem::Period { period, if_not_exists } => {
                    self.steps.push(Alteration::AddPeriod { period, if_not_exists })
                }
                TableItem::Other => {}
            }
            if !listed || cursor.take(b')') {
                return Some(());
            }
            cursor.expect(b',')?;
        }
    }

    fn read_drop(&mut self, cursor: &mut Cursor) -> Option<()> {
        if cursor.eat_all(&["SYSTEM", "VERSIONING"]) {
            self.steps.push(Alteration::Versioning(false));
        } else if cursor.eat_all(&["PRIMARY", "KEY"]) {
            self.steps.push(Alteration::DropIndex("PRIMARY".into()));
        } else if cursor.eat_any(&["INDEX", "KEY", "CONSTRAINT"]) {
            cursor.eat_all(&["IF", "EXISTS"]);
            self.steps.push(Alteration::DropIndex(cursor.name()?.into_owned()));
        } else if cursor.eat_all(&["FOREIGN", "KEY"]) {
            cursor.eat_all(&["IF", "EXISTS"]);
            self.steps.push(Alteration::DropForeignKey(cursor.name()?.into_owned()));
        } else if cursor.is("PERIOD") && cursor.peek().is_any(&["FOR", "IF"]) {
            while !cursor.eat("FOR") && !cursor.at_item_end() {
                cursor.advance();
            }
            if !cursor.is("SYSTEM_TIME") {
                self.steps.push(Alteration::DropPeriod);
            }
            cursor.skip_item();
        } else if cursor.is("CHECK") {
            cursor.skip_item();
        } else {
            cursor.eat("COLUMN");
            let if_exists = cursor.eat_all(&["IF", "EXISTS"]);
            self.steps.push(Alteration::DropColumn { name: cursor.column_name()?, if_exists });
        }
        Some(())
    }

    fn read_rename(&mut self, cursor: &mut Cursor) -> Option<()> {
        let is_column = cursor.eat("COLUMN");
        if !is_column && !cursor.eat_any(&["INDEX", "KEY"]) {
            cursor.eat_any(&["TO", "AS"]);
            cursor.take(b'=');
            self.new_name = Some(cursor.table_name()?);
            return Some(());
        }
        let if_exists = cursor.eat_all(&["IF", "EXISTS"]);
        let old_name = cursor.column_name()?;
        cursor.eat("TO");
        let new_name = cursor.column_name()?;
        self.steps.push(match is_column {
            true => Alteration::RenameColumn { old_name, new_name, if_exists },
            false => Alteration::RenameIndex { old_name, new_name },
        });
        Some(())
    }

    pub(super) fn create_index(
        mut cursor: Cursor,
        unique: bool,
        or_replace: bool,
        if_not_exists: bool,
    ) -> Option<Self> {
        let index_name = cursor.name()?.into_owned();
        let using_hash = cursor.eat_any(&["USING", "TYPE"]) && cursor.advance().text.eq_ignore_ascii_case(b"HASH");
        cursor.eat("ON");
        let name = cursor.table_name()?;
        let kind = if unique { IndexKind::Unique } else { IndexKind::Plain };
        let mut index = Index::parse(index_name.clone(), kind, &mut cursor)?;
        index.using_hash |= using_hash;
        let replaced = or_replace.then_some(Alteration::DropIndex(index_name));
        let steps = replaced.into_iter().chain([Alteration::AddIndex { index, if_not_exists }]).collect();
        Some(Self { name, steps, ..Self::default() })
    }

    pub(super) fn drop_index(mut cursor: Cursor) -> Option<Self> {
        let steps = vec![Alteration::DropIndex(cursor.name()?.into_owned())];
        cursor.eat("ON");
        Some(Self { name: cursor.table_name()?, steps, ..Self::default() })
    }
}

/// Whether the step here moves the rows of a partition, a table or a tablespace.
fn changes_rows(mut cursor: Cursor) -> bool {
    // A row goes if no new partition lists its value. New ranges must cover the old ones.
    if cursor.eat_all(&["REORGANIZE", "PARTITION"]) {
        while !cursor.at_end() && !cursor.eat_all(&["VALUES", "LESS"]) {
            if cursor.eat_all(&["VALUES", "IN"]) {
                return true;
            }
            cursor.advance();
        }
        return false;
    }
    let is_of_partition = cursor.peek().is("PARTITION") && cursor.is_any(&["DROP", "TRUNCATE", "EXCHANGE", "CONVERT"]);
    is_of_partition || cursor.is_any(&["IMPORT", "DISCARD"]) || cursor.is("CONVERT") && cursor.peek().is("TABLE")
}
