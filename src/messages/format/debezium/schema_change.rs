//! The members of a schema change message that follow its `source`, and the schemas of such messages.

use serde_json::{Value, json};

use super::schema::{self, Schema, optional, required};
use super::source::connector;
use crate::binlog::charset::Charset;
use crate::binlog::format::Flavour;
use crate::change::{DdlChange, Origin};
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::DataType;
use crate::schema::{ColumnDef, TableDef, sql_type};

/// All that follows the time of processing.
pub fn describe(origin: &Origin, change: &DdlChange) -> Value {
    json!({
        "databaseName": change.effect.name.database,
        "schemaName": null,
        "ddl": Some(origin.sql.to_utf8()).filter(|text| !text.is_empty()),
        "tableChanges": Vec::from_iter(table_change(change)),
    })
}

/// `None` for a database, a view or a routine.
fn table_change(change: &DdlChange) -> Option<Value> {
    let kind = change.kind.table_verb()?.keyword();
    let effect = change.effect;
    let quoted = |name: &TableName| {
        format!("\"{}\".\"{}\"", name.database.replace('"', "\"\""), name.table.replace('"', "\"\""))
    };
    let ids: Vec<_> = std::iter::once(&effect.name).chain(&effect.renamed_to).map(quoted).collect();
    Some(json!({ "type": kind, "id": ids.join(","), "table": effect.after.as_ref().map(|after| table(after, change)) }))
}

fn table(table: &TableDef, change: &DdlChange) -> Value {
    let key = table.identifying_key(|position| table.is_nullable(position) != Some(false));
    json!({
        "defaultCharsetName": table.default_charset().if_certain().map(Charset::name),
        "primaryKeyColumnNames": key.iter().map(|&position| &table.columns[position].name).collect::<Vec<_>>(),
        "columns": (0..table.columns.len()).map(|position| column(table, position, change)).collect::<Value>(),
        "comment": null,
    })
}

fn column(table: &TableDef, position: usize, change: &DdlChange) -> Value {
    let column = &table.columns[position];
    let sql_type = sql_type::name_of_defined(&column.data_type, column.charset);
    let is_unsigned = matches!(column.data_type, DataType::Integer { unsigned: true, .. });
    let type_name = sql_type.to_uppercase() + if is_unsigned { " UNSIGNED" } else { "" };
    let has_charset = |charset: &Charset| *charset != Charset::Binary && sql_type != "json" && !column.assumed_charset;
    let is_known = |labels: &&[String]| {
        !(change.is_masked)(&column.name) && !labels.iter().any(|label| column.is_label_uncertain(label))
    };
    let quoted =
        |labels: &[String]| labels.iter().map(|label| format!("'{}'", label.replace('\'', "''"))).collect::<Value>();
    json!({
        "name": column.name,
        "jdbcType": jdbc_type(sql_type),
        "nativeType": null,
        "typeName": type_name,
        "typeExpression": type_name,
        "charsetName": column.charset.filter(has_charset).map(Charset::name),
        "length": length(column),
        "scale": column.scale.or(is_known_decimal(column).then_some(0)),
        "position": position + 1,
        "optional": table.is_nullable(position),
        "autoIncremented": column.auto_increment,
        "generated": column.generated || column.auto_increment,
        "comment": null,
        "defaultValueExpression": null,
        "enumValues": column.data_type.labels().filter(is_known).map(quoted),
    })
}

/// Where it has no size, that is because none was declared.
fn is_known_decimal(column: &ColumnDef) -> bool {
    column.data_type == DataType::Decimal && column.not_null.is_some()
}

fn length(column: &ColumnDef) -> Option<u32> {
    match &column.data_type {
        DataType::Char { length } | DataType::VarChar { length } => Some(*length),
        DataType::Time { digits } | DataType::DateTime { digits } | DataType::Timestamp { digits } => {
            Some(u32::from(*digits)).filter(|&digits| digits > 0)
        }
        DataType::Enum(_) => Some(1),
        // Debezium counts one character for each label, and the commas.
        DataType::Set(labels) => Some((2 * labels.len() as u32).saturating_sub(1)),
        _ => column.length.map(u32::from).or(is_known_decimal(column).then_some(10)),
    }
}

/// The constant of `java.sql.Types`.
fn jdbc_type(sql_type: &str) -> i32 {
    match sql_type {
        "tinyint" | "smallint" => 5,
        "mediumint" | "int" | "year" => 4,
        "bigint" => -5,
        "decimal" => 3,
        "float" => 6,
        "double" => 8,
        "bit" => -7,
        "char" | "enum" | "set" => 1,
        "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" => 12,
        "binary" => -2,
        "varbinary" => -3,
        "tinyblob" | "blob" | "mediumblob" | "longblob" => 2004,
        "date" => 91,
        "time" => 92,
        "datetime" => 93,
        "timestamp" => 2014,
        _ => 1111,
    }
}

pub fn key_schema(flavour: Flavour) -> Schema {
    let name = format!("io.debezium.connector.{}.SchemaChangeKey", connector(flavour));
    Schema::structure(vec![required("databaseName", "string")]).logical(&name)
}

pub fn value_schema(flavour: Flavour) -> Schema {
    let strings = |name| Schema::array(Schema::plain("string")).optional_if(true).field(name);
    let structure = |name: &str, fields| Schema::structure(fields).logical(&format!("io.debezium.connector.{name}"));
    let column = vec![
        required("name", "string"),
        required("jdbcType", "int32"),
        optional("nativeType", "int32"),
        required("typeName", "string"),
        optional("typeExpression", "string"),
        optional("charsetName", "string"),
        optional("length", "int32"),
        optional("scale", "int32"),
        required("position", "int32"),
        optional("optional", "boolean"),
        optional("autoIncremented", "boolean"),
        optional("generated", "boolean"),
        optional("comment", "string"),
        optional("defaultValueExpression", "string"),
        strings("enumValues"),
    ];
    let table = vec![
        optional("defaultCharsetName", "string"),
        strings("primaryKeyColumnNames"),
        Schema::array(structure("schema.Column", column)).field("columns"),
        optional("comment", "string"),
    ];
    let table = structure("schema.Table", table).optional_if(true).field("table");
    let change = vec![required("type", "string"), required("id", "string"), table];
    let fields = vec![
        schema::source(flavour),
        required("ts_ms", "int64"),
        optional("databaseName", "string"),
        optional("schemaName", "string"),
        optional("ddl", "string"),
        Schema::array(structure("schema.Change", change)).field("tableChanges"),
    ];
    structure(&format!("{}.SchemaChangeValue", connector(flavour)), fields)
}
