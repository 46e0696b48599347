//! What MySQL Shell's dump utilities write.

use std::io;

use serde_json::Value;

use super::delimited::{Delimited, Encoding, Separators, table_in};
use super::flaw::flaw;
use super::folder::{Folder, Piece};

pub fn pieces(folder: &Folder) -> io::Result<Vec<Piece>> {
    if !folder.files.contains_key("@.done.json") {
        return Err(flaw("MySQL Shell has not finished it"));
    }
    let done = json(folder, "@.done")?;
    let is_there = |name: &str| folder.files.contains_key(name.trim_end_matches(".zst").trim_end_matches(".gz"));
    if let Some((name, _)) = done["chunkFileBytes"].as_object().into_iter().flatten().find(|(name, _)| !is_there(name))
    {
        return Err(flaw(format!("its file {name} is missing")));
    }
    let dump = json(folder, "@")?;
    if dump["consistent"] == false || dump["gtidExecutedInconsistent"] == true {
        return Err(flaw("MySQL Shell says that it is not consistent"));
    }
    let given = |old: &str, new: &str| match (&dump[old], &dump["source"]["binlog"][new]) {
        (Value::String(text), _) | (_, Value::String(text)) => text.clone(),
        (Value::Number(number), _) | (_, Value::Number(number)) => number.to_string(),
        _ => String::new(),
    };
    let mut pieces = vec![Piece::place(
        &given("binlogFile", "file"),
        &given("binlogPosition", "position"),
        &given("gtidExecuted", "gtidExecuted"),
    )];
    pieces.extend((dump["tzUtc"] == true).then(Piece::in_utc));
    let mut later = Vec::new();
    for (database, stem) in listed(&dump, "schemas") {
        let script =
            |name: String| folder.files.contains_key(&name).then(|| folder.read(&name).map(Piece::Text)).transpose();
        let contents = json(folder, stem)?;
        pieces.extend(script(format!("{stem}.sql"))?.into_iter().chain([Piece::using(database)]));
        later.push(Piece::using(database));
        for (_, stem) in listed(&contents, "tables") {
            pieces.extend(of_table(folder, stem)?);
            later.extend(script(format!("{stem}.triggers.sql"))?);
        }
        for (_, stem) in listed(&contents, "views") {
            pieces.extend(script(format!("{stem}.pre.sql"))?);
            later.extend(script(format!("{stem}.sql"))?);
        }
    }
    Ok(pieces.into_iter().chain(later).collect())
}

fn json(folder: &Folder, stem: &str) -> io::Result<Value> {
    let name = format!("{stem}.json");
    serde_json::from_slice(&folder.read(&name)?).map_err(|error| flaw(format!("{name}: {error}")))
}

/// Each name in one of its lists, with what the names of its files start with.
fn listed<'a>(description: &'a Value, list: &str) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
    let names = description[list].as_array().into_iter().flatten().filter_map(Value::as_str);
    names.map(|name| (name, description["basenames"][name].as_str().unwrap_or(name)))
}

fn of_table(folder: &Folder, stem: &str) -> io::Result<Vec<Piece>> {
    let script = folder.read(&format!("{stem}.sql"))?;
    let unread = || flaw(format!("{stem}.json does not fit {stem}.sql"));
    let (name, table) = table_in(&script).ok_or_else(unread)?;
    let description = json(folder, stem)?;
    let options = &description["options"];
    let mut pieces = vec![Piece::Text(script)];
    if description["includesData"] == false {
        return Ok(pieces);
    } else if [&options["where"], &description["where"]]
        .iter()
        .any(|condition| condition.as_str().is_some_and(|text| !text.is_empty()))
    {
        pieces.push(Piece::text("-- WHERE:"));
    }
    let option = |name: &str| options[name].as_str().map(|text| text.as_bytes().to_vec());
    let usual = Separators::default();
    let separators = Separators {
        field: option("fieldsTerminatedBy").unwrap_or(usual.field),
        line: option("linesTerminatedBy").unwrap_or(usual.line),
        quote: option("fieldsEnclosedBy").and_then(|quote| quote.first().copied()),
        escape: option("fieldsEscapedBy").map_or(usual.escape, |escape| escape.first().copied()),
        raw_lengths: Vec::new(),
    };
    let column = |name: &Value| {
        let column = &table.columns[table.position(name.as_str()?)?];
        let encoding = match options["decodeColumns"][&column.name].as_str() {
            None => Encoding::of(column),
            Some(function) if function.starts_with("FROM_BASE64") => Encoding::Base64,
            Some(function) => function.starts_with("UNHEX").then_some(Encoding::Hex)?,
        };
        Some((column.name.clone(), encoding))
    };
    let columns =
        options["columns"].as_array().and_then(|names| names.iter().map(column).collect()).ok_or_else(unread)?;
    let form = Delimited { table: name, columns, separators, has_header: false };
    pieces.push(Piece::before_rows(options["defaultCharacterSet"].as_str().unwrap_or("utf8mb4")));
    let extension = description["extension"].as_str().ok_or_else(unread)?;
    let ending = format!(".{}", extension.split('.').next().unwrap_or(extension));
    let is_chunk = |rest: &str| rest.strip_suffix(&ending).is_some_and(|part| part.is_empty() || part.starts_with('@'));
    pieces.extend(
        folder
            .starting(stem)
            .filter(|(rest, _)| is_chunk(rest))
            .map(|(_, path)| Piece::Rows(path.clone(), form.clone())),
    );
    Ok(pieces)
}
