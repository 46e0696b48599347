//! What `mariadb-dump --tab` writes for one database, and `--dir` for each of several.

use std::io;
use std::path::Path;

use memchr::memmem::find;
use regex::bytes::{Captures, Regex};

use super::delimited::{Delimited, Encoding, Row, Separators, table_in};
use super::flaw::{flaw, in_file};
use super::folder::{Folder, Piece, open_file};
use crate::binlog::charset::Charset;
use crate::schema::dump::database_in_header;
use crate::schema::sql::ddl::DataType;
use crate::schema::sql::mentions::users_last;
use crate::schema::sql::quote_identifier;
use crate::schema::{ColumnDef, TableDef};

/// The user writes the charset of the rows into this file, where they do not show it.
const CHARSET_FILE: &str = "rows.charset";

pub fn pieces(path: &Path, folder: &Folder) -> io::Result<Vec<Piece>> {
    let mut databases = Vec::new();
    let mut inner = Vec::new();
    for path in &folder.folders {
        let (name, pieces) = of_database(path, &Folder::list(path)?, &[])?;
        databases.push(name);
        inner.extend(pieces);
    }
    // The folder of --tab can have others in it by chance.
    if inner.is_empty() && folder.ending(".txt").next().is_some() {
        databases.clear();
    }
    let (_, mut pieces) = of_database(path, folder, &databases)?;
    pieces.extend(inner);
    if pieces.is_empty() {
        return Err(flaw("the folder has no files of mariadb-dump, mydumper or MySQL Shell"));
    }
    Ok(pieces)
}

/// Returns the database's name too. `inner` are the databases in the folder's own folders.
fn of_database(path: &Path, folder: &Folder, inner: &[String]) -> io::Result<(String, Vec<Piece>)> {
    if let Some(stem) = folder.ending(".txt").find(|stem| !folder.files.contains_key(&format!("{stem}.sql"))) {
        log::warn!("the dump's file {stem}.txt is left out, as there is no {stem}.sql");
    }
    let mut pieces = Vec::new();
    let mut others = Vec::new();
    let mut database = None;
    for stem in folder.ending(".sql") {
        let script = folder.read(&format!("{stem}.sql"))?;
        let script = if inner.is_empty() { script } else { with_databases(script, stem, inner)? };
        database = database.or(database_in_header(&script));
        match (table_in(&script), folder.files.get(&format!("{stem}.txt"))) {
            // A table's default may name it.
            (Some((_, table)), _) if table.sequence => pieces.insert(0, Piece::Text(script)),
            (Some((name, table)), Some(rows)) => {
                let form = form_of(name, &table, rows, find(&script, b"MariaDB").is_some())
                    .map_err(|error| in_file(rows, error))?;
                let charset = charset_of(&script, folder, &table, &form, rows).map_err(|error| in_file(rows, error))?;
                pieces.extend([Piece::Text(script), Piece::before_rows(&charset), Piece::Rows(rows.clone(), form)]);
            }
            (Some(_), None) => pieces.push(Piece::Text(script)),
            // A view, or the program's own output with the place and the routines.
            (None, _) => others.push((stem.to_owned(), script)),
        }
    }
    others.sort_by_key(|(_, script)| find(script, b" VIEW `").is_some());
    pieces.extend(users_last(others).into_iter().map(|(_, script)| Piece::Text(script)));
    let name = database.or(inner.first().cloned());
    let name = name.unwrap_or_else(|| path.file_name().unwrap_or_default().to_string_lossy().into_owned());
    if !pieces.is_empty() {
        pieces.insert(0, Piece::using(&name));
    }
    Ok((name, pieces))
}

/// What `--dir` prints has no USE. Each database's sequences come first, and then comments name it before its events
/// and its routines, if those were asked for.
fn with_databases(script: Vec<u8>, stem: &str, databases: &[String]) -> io::Result<Vec<u8>> {
    let heading =
        Regex::new(r"(?m)^-- Dumping (?:events|routines) for database '(.*)'$").expect("the pattern is valid");
    let marks = Regex::new(&format!("{heading}|^-- Sequence structure for .*$")).expect("the pattern is valid");
    let mut is_in_doubt = false;
    let using = |mark: &Captures| {
        let start = mark.get(0).map_or(0, |whole| whole.start());
        let Some(next) = heading.captures_at(&script, start) else {
            is_in_doubt |= databases.len() > 1 && find(&script[..start], b"USE ").is_none();
            return String::new();
        };
        let database = quote_identifier(&String::from_utf8_lossy(&next[1]));
        format!("CREATE DATABASE IF NOT EXISTS {database}; USE {database};")
    };
    let completed = marks.replace_all(&script, using).into_owned();
    if is_in_doubt {
        return Err(flaw(format!(
            "{stem}.sql does not say which database each sequence is in; dump with --routines, or put a line such as \
             USE `shop`; before each"
        )));
    }
    Ok(completed)
}

/// Some releases leave out the columns that SELECT * does not show.
fn form_of(name: String, table: &TableDef, rows: &Path, is_of_mariadb: bool) -> io::Result<Delimited> {
    let read_first = |columns: &[&ColumnDef]| {
        let raw_length = |column: &&ColumnDef| {
            (is_of_mariadb && column.data_type == DataType::Bit)
                .then(|| usize::from(column.value_type().precision).div_ceil(8))
        };
        let separators = Separators { raw_lengths: columns.iter().map(raw_length).collect(), ..Separators::default() };
        Ok::<_, io::Error>((separators.read_row(&mut open_file(rows)?)?.unwrap_or_default(), separators))
    };
    let mut columns: Vec<_> = table.columns.iter().collect();
    if !read_first(&columns).is_ok_and(|(first, _)| first.len() == columns.len()) {
        columns.retain(|column| !column.invisible);
    }
    let header = Separators::default().read_row(&mut open_file(rows)?)?.unwrap_or_default();
    let encoding = |column: &ColumnDef| {
        if column.generated && !is_of_mariadb { Encoding::Unwanted } else { Encoding::of(column) }
    };
    Ok(Delimited {
        table: name,
        has_header: header.iter().map(Option::as_deref).eq(columns.iter().map(|column| Some(column.name.as_bytes()))),
        columns: columns.iter().map(|column| (column.name.clone(), encoding(column))).collect(),
        separators: read_first(&columns)?.1,
    })
}

/// Text stays in each column's own charset unless the program was given one. The script shows that only if it is not
/// the usual one.
fn charset_of(script: &[u8], folder: &Folder, table: &TableDef, form: &Delimited, rows: &Path) -> io::Result<String> {
    let named = |text: &[u8]| Charset::named(String::from_utf8_lossy(text).trim());
    if folder.files.contains_key(CHARSET_FILE) {
        let given =
            named(&folder.read(CHARSET_FILE)?).ok_or_else(|| flaw(format!("{CHARSET_FILE} names no charset")))?;
        return Ok(given.name().into());
    }
    let set_names = Regex::new(r"SET NAMES (\w+)").expect("the pattern is valid");
    let stated = set_names.captures(script).and_then(|found| named(&found[1])).unwrap_or(Charset::Binary);
    if !stated.is_utf8() {
        return Ok(stated.name().into());
    }
    let legacy_charset = |(name, _): &(String, Encoding)| {
        table.columns[table.position(name)?].charset.filter(|charset| !charset.is_utf8() && *charset != Charset::Binary)
    };
    let charsets: Vec<_> = form.columns.iter().map(legacy_charset).collect();
    let legacy_values =
        |row: Row| row.into_iter().zip(&charsets).filter_map(|(value, charset)| Some((value?, (*charset)?)));
    let mut input = open_file(rows)?;
    let mut is_ambiguous = false;
    while charsets.iter().any(Option::is_some)
        && let Some(row) = form.separators.read_row(&mut input)?
    {
        for (value, charset) in legacy_values(row) {
            if str::from_utf8(&value).is_err() || !charset.extends_ascii() && value.first() == Some(&0) {
                return Ok("binary".into());
            }
            is_ambiguous |= !value.is_ascii() || !charset.extends_ascii();
        }
    }
    if is_ambiguous {
        return Err(flaw(format!(
            "its text may be in UTF-8 or in each column's own charset; put a file {CHARSET_FILE} beside it with what \
             --default-character-set was, or with the word binary if that was not given"
        )));
    }
    Ok("binary".into())
}
