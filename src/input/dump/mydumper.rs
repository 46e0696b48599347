//! What mydumper writes.

use std::io;
use std::path::Path;

use regex::Regex;

use super::delimited::{Delimited, Encoding, Separators, table_in};
use super::flaw::flaw;
use super::folder::{Folder, Piece, read_file};
use crate::schema::TableDef;
use crate::schema::sql::ddl::{Action, Ddl};
use crate::schema::sql::statement::Statement;
use crate::schema::sql::{Cursor, Dialect};

pub fn pieces(folder: &Folder) -> io::Result<Vec<Piece>> {
    if !folder.files.contains_key("metadata") {
        return Err(flaw("mydumper has not finished it"));
    }
    let mut pieces = vec![place(&String::from_utf8_lossy(&folder.read("metadata")?))];
    let mut programs = Vec::new();
    let mut views = Vec::new();
    let mut stems: Vec<_> = folder.ending("-schema.sql").filter_map(|stem| Some(stem.split_once('.')?.0)).collect();
    stems.extend(folder.ending("-schema-create.sql"));
    stems.sort_unstable();
    stems.dedup();
    let has_rows = folder.ending(".sql").any(|stem| !stem.contains("-schema"));
    for stem in stems {
        let creation = folder.read(&format!("{stem}-schema-create.sql")).unwrap_or_default();
        let database = database_in(&creation).unwrap_or(stem.into());
        pieces.extend([Piece::Text(creation), Piece::using(&database)]);
        let prefix = format!("{stem}.");
        let of_kind = |ending: &'static str| folder.starting(&prefix).filter(move |(rest, _)| rest.ends_with(ending));
        for (_, path) in of_kind("-schema-sequence.sql") {
            pieces.push(Piece::Text(read_file(path)?));
        }
        let mut tables = of_kind("-schema.sql")
            .map(|(rest, path)| Ok((rest, in_utf8(read_file(path)?))))
            .collect::<io::Result<Vec<_>>>()?;
        // Older releases give a sequence as a table, which another's default may name.
        tables.sort_by_cached_key(|(_, script)| table_in(script).is_none_or(|(_, table)| !table.sequence));
        for (rest, script) in tables {
            let stem = format!("{prefix}{}", rest.strip_suffix("-schema.sql").unwrap_or(rest));
            pieces.extend(of_table(folder, &stem, script, has_rows)?);
        }
        let whole =
            ["-schema-post.sql", "-schema-triggers.sql"].map(|ending| folder.files.get(&format!("{stem}{ending}")));
        for path in whole.into_iter().flatten().chain(of_kind("-schema-triggers.sql").map(|(_, path)| path)) {
            programs.extend([Piece::using(&database), with_delimiters(read_file(path)?)]);
        }
        for (_, path) in of_kind("-schema-view.sql") {
            views.extend([Piece::using(&database), with_delimiters(read_file(path)?)]);
        }
    }
    Ok(pieces.into_iter().chain(programs).chain(views).collect())
}

/// A definition is in UTF-8, though its file says `binary`. A server would take those bytes for the table's charset.
fn in_utf8(script: Vec<u8>) -> Vec<u8> {
    const NAMES: &str = "SET NAMES utf8mb4";
    match String::from_utf8(script) {
        Ok(text) => format!("{NAMES};\n{}", text.replacen("SET NAMES binary", NAMES, 1)).into(),
        Err(raw) => raw.into_bytes(),
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// That in the dumped server's own log, in any of the spellings that it has had.
fn place(metadata: &str) -> Piece {
    let section = pattern(r"(?s)(?:\[source\]|\[master\]|SHOW MASTER STATUS:)(.*?)(?:\n\[|SHOW SLAVE|Finished|$)")
        .captures(metadata);
    let section = section.as_ref().map_or("", |found| &found[1]);
    let value = |names: &str, form: &str| {
        let found = pattern(&format!(r#"(?im)^[# \t]*(?:{names})[ \t]*[=:][ \t]*["']?({form})"#)).captures(section);
        found.map(|found| found[1].to_owned()).unwrap_or_default()
    };
    let gtids = value("executed_gtid_set|GTID", r"[-\w:]+(?:,(?:\s|\\n)*[-\w:]+)*");
    Piece::place(
        &value("SOURCE_LOG_FILE|File|Log", r#"[^\s"']+"#),
        &value("SOURCE_LOG_POS|Position|Pos", "[0-9]+"),
        &gtids,
    )
}

fn database_in(script: &[u8]) -> Option<String> {
    let start = memchr::memmem::find(script, b"CREATE DATABASE")?;
    let Statement::Definition(cursor) = Statement::classify(Cursor::new(&script[start..], Dialect::SHOWN, "")) else {
        return None;
    };
    let Action::CreateDatabase { name, .. } = Ddl::parse(cursor)?.action else { return None };
    Some(name)
}

/// An empty table has no file of rows. A view has a table that stands in for it at first.
fn of_table(folder: &Folder, stem: &str, script: Vec<u8>, has_rows: bool) -> io::Result<Vec<Piece>> {
    let defined = table_in(&script);
    let is_view = folder.files.contains_key(&format!("{stem}-schema-view.sql"));
    let mut pieces = vec![Piece::Text(script)];
    let Some((name, table)) = defined.filter(|_| has_rows && !is_view) else { return Ok(pieces) };
    pieces.push(Piece::before_rows("binary"));
    for (rest, path) in folder.starting(&format!("{stem}.")) {
        let Some(numbers) =
            rest.strip_suffix("sql").filter(|numbers| numbers.bytes().all(|byte| b"0123456789.".contains(&byte)))
        else {
            continue;
        };
        match folder.files.get(&format!("{stem}.{numbers}dat")) {
            Some(rows) => pieces.extend(loaded(&String::from_utf8_lossy(&read_file(path)?), &name, &table, rows)?),
            None => pieces.push(Piece::Script(path.clone())),
        }
    }
    Ok(pieces)
}

/// The rows of a file that this script's LOAD DATA describes.
fn loaded(script: &str, name: &str, table: &TableDef, rows: &Path) -> io::Result<[Piece; 3]> {
    let unread = || flaw(format!("the LOAD DATA statement of {} is not understood", name.escape_debug()));
    let (settings, load) = script.split_once("LOAD DATA").ok_or_else(unread)?;
    let option = |clause: &str| {
        let found = pattern(&format!(r"{clause} BY '((?:\\.|[^'\\])*)'")).captures(load)?;
        Some(
            found[1]
                .replace("\\t", "\t")
                .replace("\\n", "\n")
                .replace("\\r", "\r")
                .replace("\\\\", "\\")
                .replace("\\'", "'")
                .into_bytes(),
        )
    };
    let usual = Separators::default();
    let separators = Separators {
        field: option("FIELDS TERMINATED").unwrap_or(usual.field),
        line: option("LINES (?:STARTING BY '' )?TERMINATED").unwrap_or(usual.line),
        quote: option("ENCLOSED").and_then(|quote| quote.first().copied()),
        escape: option("ESCAPED").map_or(usual.escape, |escape| escape.first().copied()),
        raw_lengths: Vec::new(),
    };
    let listed = pattern(r"(?:'|LINES)\s*\(([`@][^)]*)\)").captures(load).ok_or_else(unread)?;
    let column = |listed: &str| {
        let name = listed.trim().trim_start_matches('@').trim_matches('`');
        let column = &table.columns[table.position(name)?];
        let is_hex = load.contains(&format!("UNHEX({})", listed.trim()));
        Some((column.name.clone(), if is_hex { Encoding::Hex } else { Encoding::of(column) }))
    };
    let columns = listed[1].split(',').map(column).collect::<Option<_>>().ok_or_else(unread)?;
    let charset = pattern(r"CHARACTER SET (\w+)").captures(load);
    let form = Delimited { table: name.into(), columns, separators, has_header: load.contains("IGNORE 1 LINES") };
    let charset = charset.as_ref().map_or("binary", |found| &found[1]);
    Ok([Piece::text(settings), Piece::before_rows(charset), Piece::Rows(rows.into(), form)])
}

/// Its statements end at a semicolon that ends a line. Within a body, it puts a space after such a one.
fn with_delimiters(script: Vec<u8>) -> Piece {
    if memchr::memmem::find(&script, b"\nDELIMITER ").is_some() {
        return Piece::Text(script);
    }
    let mut text = b"DELIMITER ;;;;\n".to_vec();
    for line in script.split_inclusive(|&byte| byte == b'\n') {
        match (line.strip_suffix(b";\n"), line.strip_suffix(b"; \n")) {
            (Some(last), _) => text.extend([last, b"\n;;;;\n"].concat()),
            (_, Some(inner)) => text.extend([inner, b";\n"].concat()),
            _ => text.extend_from_slice(line),
        }
    }
    Piece::Text([&text[..], b"\nDELIMITER ;"].concat())
}
