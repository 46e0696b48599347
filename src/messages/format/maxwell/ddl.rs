//! Maxwell's structured messages about tables and databases.

use serde_json::{Value, json};

use crate::binlog::charset::Charset;
use crate::change::{DdlChange, Origin};
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::{DataType, DdlObject, DdlVerb};
use crate::schema::{ColumnDef, TableDef, sql_type};

/// `None` for views and routines, for which Maxwell has no message.
pub fn describe(origin: &Origin, change: &DdlChange) -> Option<Value> {
    let is_database = change.kind.1 == DdlObject::Database;
    let (object, verb) = if is_database { ("database", change.kind.0) } else { ("table", change.kind.table_verb()?) };
    let kind = format!("{object}-{}", verb.keyword().to_lowercase());
    let effect = change.effect;
    let mut message = json!({ "type": kind, "database": effect.name.database });
    if !is_database {
        message["table"] = json!(effect.name.table);
    } else if let Some(charset) = effect.charset {
        message["charset"] = json!(charset.name());
    }
    if !is_database && verb == DdlVerb::Alter {
        message["old"] = table(&effect.name, effect.before.as_deref(), change);
    }
    if !is_database && verb != DdlVerb::Drop {
        message["def"] = table(effect.renamed_to.as_ref().unwrap_or(&effect.name), effect.after.as_deref(), change);
    }
    message["ts"] = json!(u64::from(origin.timestamp) * 1000);
    message["sql"] = json!(origin.sql.to_utf8());
    Some(message)
}

fn table(name: &TableName, definition: Option<&TableDef>, change: &DdlChange) -> Value {
    let Some(table) = definition else { return Value::Null };
    json!({
        "database": name.database,
        "charset": table.charset.map(Charset::name),
        "table": name.table,
        "columns": table.columns.iter().map(|defined| column(defined, (change.is_masked)(&defined.name))).collect::<Vec<_>>(),
        "primary-key": table.primary_key().into_iter().map(|position| &table.columns[position].name).collect::<Vec<_>>(),
    })
}

fn column(column: &ColumnDef, is_masked: bool) -> Value {
    let type_name = sql_type::name_of_defined(&column.data_type, column.charset);
    let mut value = json!({ "type": type_name, "name": column.name });
    match &column.data_type {
        DataType::Integer { unsigned, .. } => value["signed"] = json!(!unsigned),
        DataType::Time { digits } | DataType::DateTime { digits } | DataType::Timestamp { digits } => {
            value["column-length"] = json!(digits)
        }
        DataType::Enum(labels) | DataType::Set(labels) => {
            let known =
                labels.iter().map(|label| Some(label).filter(|label| !is_masked && !column.is_label_uncertain(label)));
            value["enum-values"] = json!(known.collect::<Vec<_>>());
        }
        DataType::Char { .. } | DataType::VarChar { .. } | DataType::Text { .. } => {
            value["charset"] = json!(column.charset.map(Charset::name))
        }
        _ => {}
    }
    if column.assumed_charset {
        value["charset-assumed"] = json!(true);
    }
    value
}
