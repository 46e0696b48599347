//! Asks the source what its tables have beside their rows.

use crate::base::error::Result;
use crate::binlog::format::Flavour;
use crate::input::source::server::{Answer, Catalog};
use crate::schema::sql::ddl::DataType;
use crate::schema::sql::{TableName, quote_identifier, quote_text};
use crate::tables::context::CopyContext;
use crate::tables::model::{Column, Shape};
use crate::tables::source::naming;
use crate::tables::target::successor::{Blueprint, ColumnFacts, DefaultValue, ForeignKey, may_be_garbled};

fn rows<const N: usize>(catalog: &mut Catalog, sql: &str) -> Result<Vec<[String; N]>> {
    Ok(catalog.connection().rows(sql)?.into_iter().filter_map(|row| row.try_into().ok()).collect())
}

pub fn read(catalog: &mut Catalog, context: &CopyContext, name: &TableName, shape: &Shape) -> Result<Blueprint> {
    let creation =
        catalog.connection().rows(&format!("SHOW CREATE TABLE {}", name.quoted()))?.concat().pop().unwrap_or_default();
    let options = creation.lines().find(|line| line.starts_with(')')).unwrap_or_default();
    let next_id = options.split(' ').find_map(|option| option.strip_prefix("AUTO_INCREMENT=")?.parse().ok());
    Ok(Blueprint {
        place: context.place(name),
        shape: shape.clone(),
        columns: columns(catalog, name, shape)?,
        foreign_keys: foreign_keys(catalog, context, name, &creation)?,
        next_id,
        comment: catalog
            .connection()
            .value(&format!("SELECT table_comment FROM information_schema.tables WHERE {}", naming(name)))?,
        creation,
    })
}

fn columns(catalog: &mut Catalog, name: &TableName, shape: &Shape) -> Result<Vec<ColumnFacts>> {
    let flavour = catalog.connection().flavour;
    let sql = format!(
        "SELECT column_name, column_default IS NULL, column_default, extra, column_comment FROM information_schema.columns \
         WHERE {} ORDER BY ordinal_position",
        naming(name)
    );
    let mut columns = Vec::new();
    for [column, lacks_default, default, extra, comment] in rows(catalog, &sql)? {
        let Some(position) = shape.position(&column).filter(|&position| shape.columns[position].mask.is_none()) else {
            continue;
        };
        let is_bits = default.starts_with("b'") && shape.columns[position].data_type == DataType::Bit;
        // MariaDB shows a default as SQL, and MySQL as its value.
        let default = match flavour {
            _ if lacks_default == "1" => None,
            Flavour::MariaDb if default == "NULL" => None,
            _ if is_bits => Some(DefaultValue::Text(catalog.connection().value(&format!("SELECT {default} + 0"))?)),
            Flavour::MariaDb if default.starts_with('\'') && default.ends_with('\'') => {
                Some(DefaultValue::Text(catalog.connection().value(&format!("SELECT {default}"))?))
            }
            Flavour::MariaDb if default.parse::<f64>().is_err() => Some(DefaultValue::Expression(default)),
            Flavour::MySql if extra.contains("DEFAULT_GENERATED") => {
                Some(DefaultValue::Expression(default.replace("\\'", "'")))
            }
            _ => Some(DefaultValue::Text(default)),
        };
        let column = &shape.columns[position];
        let default = match default {
            Some(DefaultValue::Text(text)) if column.is_binary() || may_be_garbled(&text) => {
                Some(exact_default(catalog, name, column)?.map_or(DefaultValue::Unknown, DefaultValue::Exact))
            }
            // It is shown with six digits.
            Some(DefaultValue::Text(text))
                if column.data_type == DataType::Float && column.precision == 0 && text != "0" =>
            {
                let differs = |exact: &Vec<u8>| String::from_utf8_lossy(exact).parse::<f32>() != text.parse();
                Some(
                    exact_default(catalog, name, column)?
                        .filter(differs)
                        .map_or(DefaultValue::Text(text), DefaultValue::Exact),
                )
            }
            Some(DefaultValue::Expression(text)) if may_be_garbled(&text) => Some(DefaultValue::Unknown),
            default => default,
        };
        columns.push(ColumnFacts {
            position,
            default,
            follows_clock: extra.to_lowercase().contains("on update"),
            comment,
        });
    }
    Ok(columns)
}

/// `DEFAULT()` needs a row to be asked in. Each server has its own ways to one in an empty table.
fn exact_default(catalog: &mut Catalog, name: &TableName, column: &Column) -> Result<Option<Vec<u8>>> {
    let (table, own) = (name.quoted(), quote_identifier(&column.name));
    let value = match column.is_binary() {
        true => format!("DEFAULT(t.{own})"),
        false if column.data_type == DataType::Float => format!("CAST(DEFAULT(t.{own}) * 1e0 AS CHAR)"),
        false => format!("CONVERT(DEFAULT(t.{own}) USING utf8mb4)"),
    };
    for rows in [
        format!("{table} t"),
        format!("(SELECT 1) one LEFT JOIN {table} t ON FALSE"),
        format!("(SELECT COUNT(*), {own} FROM {table}) t"),
    ] {
        if let Answer::Given(rows) =
            catalog.connection().ask(&format!("SELECT CONCAT('x', HEX({value})) FROM {rows} LIMIT 1"))?
            && let Some(digits) = rows.concat().concat().strip_prefix('x')
        {
            return Ok(const_hex::decode(digits).ok());
        }
    }
    Ok(None)
}

/// An account that may only SELECT does not see the rules in `information_schema`, so they are taken from the text.
fn foreign_keys(
    catalog: &mut Catalog,
    context: &CopyContext,
    name: &TableName,
    creation: &str,
) -> Result<Vec<ForeignKey>> {
    let sql = format!(
        "SELECT constraint_name, column_name, referenced_table_schema, referenced_table_name, referenced_column_name \
         FROM information_schema.key_column_usage WHERE {} \
         AND referenced_table_name IS NOT NULL ORDER BY constraint_name, ordinal_position",
        naming(name)
    );
    let key = |parts: &[[String; 5]]| {
        let [name, _, database, table, _] = &parts[0];
        let opening = format!("CONSTRAINT {} FOREIGN KEY", quote_identifier(name));
        let item = creation.lines().find(|line| line.trim_start().starts_with(&opening)).unwrap_or_default();
        ForeignKey {
            name: name.clone(),
            columns: parts.iter().map(|part| part[1].clone()).collect(),
            parent: context.place(&TableName::new(database, table)),
            parent_columns: parts.iter().map(|part| part[4].clone()).collect(),
            actions: item.rsplit(')').next().unwrap_or_default().trim_end_matches(',').trim().into(),
        }
    };
    Ok(rows(catalog, &sql)?.chunk_by(|a, b| a[0] == b[0]).map(key).collect())
}

/// What a database has that is no table, as far as the account may see it.
pub fn other_objects(catalog: &mut Catalog, database: &str) -> Result<Vec<String>> {
    let database_text = quote_text(database);
    let mut found = Vec::new();
    for list in [
        format!(
            "LOWER(table_type), table_name FROM information_schema.tables WHERE table_schema = {database_text} AND table_type IN ('VIEW', 'SEQUENCE')"
        ),
        format!("'trigger', trigger_name FROM information_schema.triggers WHERE trigger_schema = {database_text}"),
        format!(
            "LOWER(routine_type), routine_name FROM information_schema.routines WHERE routine_schema = {database_text}"
        ),
        format!("'event', event_name FROM information_schema.events WHERE event_schema = {database_text}"),
    ] {
        found.extend(
            rows(catalog, &format!("SELECT {list} ORDER BY 2"))?
                .iter()
                .map(|[kind, name]| format!("{database}: the {kind} `{name}`")),
        );
    }
    Ok(found)
}
