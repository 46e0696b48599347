//! The settings that decide which changes a log gives.

use std::path::PathBuf;
use std::sync::Arc;

use documented::DocumentedFieldsOpt;
use serde::{Deserialize, Deserializer};

use super::source::{database, schema_host};
use crate::base::error::Result;
use crate::base::settings::value::{Choice, choice, choose, flag, list, number, path, secret, text, with};
use crate::base::settings::{Pairs, Secret};
use crate::binlog::charset::Charset;
use crate::binlog::key_file::{Keys, Protection};
use crate::change::filter::{Filter, NameLists, Rule};
use crate::change::mask::Mask;
use crate::change::masks::Masks;
use crate::change::pattern::{ColumnPattern, Pattern};
use crate::change::{Operation, Policy, Statements, UnfitValues};
use crate::input::options::{DumpTime, ReadOptions, SchemaSources};
use crate::input::reader::ReaderOptions;
use crate::input::source::load_keys;

#[derive(Default, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct ReaderSettings {
    /// The server's `file_key_management` key file.
    #[serde(deserialize_with = "path")]
    binlog_key_file: Option<PathBuf>,
    /// Its `file_key_management_filekey`.
    #[serde(deserialize_with = "secret")]
    binlog_key_password: Option<Secret>,
    /// Its `file_key_management_use_pbkdf2`. Default: `0`.
    // 0 for a file that was made without PBKDF2.
    #[serde(deserialize_with = "number::<0, 100_000_000, _, _>")]
    binlog_key_pbkdf2: usize,
    /// The tokens of gaps to pass over, as errors give them, joined by commas.
    #[serde(deserialize_with = "gap_tokens")]
    accept_gap: Vec<String>,
    /// `gtid` goes on after a failover. Default: `position`.
    #[serde(deserialize_with = "choice")]
    resume_by: ResumeBy,
}

#[derive(Default, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct SchemaSettings {
    /// A dump with table definitions.
    #[serde(deserialize_with = "path")]
    schema_file: Option<PathBuf>,
    /// When it was taken: `start`, `end` or a place. Default: the dump's own position.
    #[serde(deserialize_with = "dump_time")]
    schema_file_at: Option<DumpTime>,
    /// Whether the server folds table names. Default: asked of the server.
    #[serde(deserialize_with = "flag")]
    lower_case_table_names: Option<bool>,
}

#[derive(Default, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct FilterSettings {
    /// Publish only this database. Default: all.
    #[serde(deserialize_with = "text")]
    database_name: Option<String>,
    /// Databases to publish, by name or `/regex/`. Default: all.
    #[serde(deserialize_with = "names")]
    include_dbs: Vec<Pattern>,
    /// Databases to leave out.
    #[serde(deserialize_with = "names")]
    exclude_dbs: Vec<Pattern>,
    /// The same.
    #[serde(deserialize_with = "names")]
    blacklist_dbs: Vec<Pattern>,
    /// Tables to publish, as `table`, `db.table` or `/regex/`. Default: all.
    #[serde(deserialize_with = "names")]
    include_tables: Vec<Pattern>,
    /// Tables to leave out.
    #[serde(deserialize_with = "names")]
    exclude_tables: Vec<Pattern>,
    /// The same.
    #[serde(deserialize_with = "names")]
    blacklist_tables: Vec<Pattern>,
    /// Rules in Maxwell's syntax.
    #[serde(deserialize_with = "rules")]
    filter: Vec<Rule>,
    /// Of `insert`, `update`, `delete` and `truncate`. Default: all.
    #[serde(deserialize_with = "operations")]
    include_operations: Vec<Operation>,
    /// Updates pass only if they change one of these.
    #[serde(deserialize_with = "columns")]
    changed_columns: Vec<ColumnPattern>,
    /// Columns to drop.
    #[serde(deserialize_with = "columns")]
    exclude_columns: Vec<ColumnPattern>,
    /// Columns to blank.
    #[serde(deserialize_with = "columns")]
    mask_columns: Vec<ColumnPattern>,
    /// Columns to hash.
    #[serde(deserialize_with = "columns")]
    hash_columns: Vec<ColumnPattern>,
    /// The key for that hash.
    #[serde(deserialize_with = "secret")]
    hash_key: Option<Secret>,
    /// `stop` ends the run in place of numbering columns. The inspecting commands then stop at an uncertain value too.
    /// Default: `number`.
    #[serde(deserialize_with = "choice")]
    unknown_columns: UnknownColumns,
    /// `substitute` replaces a value that the format or a copy cannot hold. Default: `stop`.
    #[serde(deserialize_with = "choice")]
    unfit_values: UnfitValues,
    /// The charset of every column whose own is not sure, such as `latin1`.
    #[serde(deserialize_with = "charset")]
    assume_charset: Option<Charset>,
    /// What to do at a change that is logged as text: `publish`, `skip` or `stop`. Default: `publish`; `stop` for a
    /// copy.
    #[serde(deserialize_with = "choice")]
    statement_events: Statements,
    /// Publish TRUNCATE, and in the default format all DDL that removes rows. Default: `true`.
    #[serde(deserialize_with = "flag")]
    output_truncate: Option<bool>,
    /// Also publish CREATE, ALTER, RENAME and DROP. Default: `false`.
    #[serde(deserialize_with = "flag")]
    output_ddl: bool,
    /// In the default format, tell of what foreign keys change. Default: `true`.
    #[serde(deserialize_with = "flag")]
    output_cascades: Option<bool>,
}

pub fn read_options(pairs: &Pairs) -> Result<ReadOptions> {
    Ok(ReadOptions {
        reader: reader_options(pairs.parse()?)?,
        schema: schema_sources(pairs)?,
        policy: Arc::new(policy(pairs)?),
        ..ReadOptions::default()
    })
}

fn reader_options(settings: ReaderSettings) -> Result<ReaderOptions> {
    let protection = Protection {
        password: settings.binlog_key_password.as_ref().map(Secret::expose),
        pbkdf2_iterations: Some(settings.binlog_key_pbkdf2).filter(|&iterations| iterations > 0),
    };
    let keys = match &settings.binlog_key_file {
        Some(path) => load_keys(path, &protection)?,
        None => Keys::default(),
    };
    Ok(ReaderOptions {
        keys: Arc::new(keys),
        accepted_gaps: settings.accept_gap,
        resumes_by_gtid: settings.resume_by == ResumeBy::Gtid,
        ..ReaderOptions::default()
    })
}

fn schema_sources(pairs: &Pairs) -> Result<SchemaSources> {
    let settings: SchemaSettings = pairs.parse()?;
    if settings.schema_file.as_ref().is_some_and(|path| !path.exists()) {
        return Err(
            pairs.invalid("SCHEMA_FILE", "there is no such file; expected the output of `mariadb-dump --no-data`")
        );
    }
    Ok(SchemaSources {
        file: settings.schema_file,
        file_at: settings.schema_file_at,
        server: database(pairs)?,
        schema_host: schema_host(pairs)?,
        past: None,
        is_one_of_several: false,
        fold_case: settings.lower_case_table_names,
    })
}

fn policy(pairs: &Pairs) -> Result<Policy> {
    let settings: FilterSettings = pairs.parse()?;
    let mut masks = Masks::default();
    masks.add(settings.exclude_columns, &Mask::Drop);
    masks.add(settings.mask_columns, &Mask::Blank);
    if !settings.hash_columns.is_empty() {
        let Some(key) = settings.hash_key else {
            return Err(pairs.invalid("HASH_KEY", "HASH_COLUMNS needs it; expected a long random text"));
        };
        masks.add(settings.hash_columns, &Mask::hash(key.expose().as_bytes()));
    }
    let filter = Filter {
        only_database: settings.database_name,
        databases: NameLists {
            include: settings.include_dbs,
            exclude: [settings.exclude_dbs, settings.blacklist_dbs].concat(),
        },
        tables: NameLists {
            include: settings.include_tables,
            exclude: [settings.exclude_tables, settings.blacklist_tables].concat(),
        },
        rules: settings.filter,
        operations: settings.include_operations,
        changed_columns: settings.changed_columns,
        ..Filter::default()
    };
    Ok(Policy {
        filter,
        masks,
        statements: settings.statement_events,
        skips_truncate: settings.output_truncate == Some(false),
        skips_cascades: settings.output_cascades == Some(false),
        publishes_ddl: settings.output_ddl,
        requires_names: settings.unknown_columns == UnknownColumns::Stop,
        requires_certainty: settings.unknown_columns == UnknownColumns::Stop,
        assumed_charset: settings.assume_charset,
        unfit_values: settings.unfit_values,
        ..Policy::default()
    })
}

#[derive(Clone, Copy, Default, PartialEq)]
enum ResumeBy {
    #[default]
    Position,
    Gtid,
}

impl Choice for ResumeBy {
    const WORDS: &[(&str, Self)] = &[("position", Self::Position), ("gtid", Self::Gtid)];
}

#[derive(Clone, Copy, Default, PartialEq)]
enum UnknownColumns {
    #[default]
    Number,
    Stop,
}

impl Choice for UnknownColumns {
    const WORDS: &[(&str, Self)] = &[("number", Self::Number), ("stop", Self::Stop)];
}

impl Choice for Statements {
    const WORDS: &[(&str, Self)] = &[("publish", Self::Publish), ("skip", Self::Skip), ("stop", Self::Stop)];
}

fn charset<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Charset>, D::Error> {
    with(input, |text| Charset::named(text).ok_or("expected a charset of the server's, such as utf8mb4 or latin1"))
}

fn names<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Pattern>, D::Error> {
    with(input, Pattern::list)
}

fn columns<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<ColumnPattern>, D::Error> {
    with(input, ColumnPattern::list)
}

fn rules<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Rule>, D::Error> {
    with(input, Rule::list)
}

fn operations<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Operation>, D::Error> {
    let filtered = [Operation::Insert, Operation::Update, Operation::Delete, Operation::Truncate];
    list(input, |text| choose(text, &filtered.map(|operation| (operation.name(), operation))))
}

fn gap_tokens<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    list(input, |text| {
        if text.contains('@') {
            Ok(text.to_owned())
        } else {
            Err("expected the token that the error about the gap gives")
        }
    })
}

fn dump_time<'de, D: Deserializer<'de>>(input: D) -> Result<Option<DumpTime>, D::Error> {
    with(input, |text| match text.to_lowercase().as_str() {
        "start" => Ok(DumpTime::Start),
        "end" => Ok(DumpTime::End),
        _ => text.parse().map(DumpTime::At).map_err(|problem| format!("{problem}, or start or end")),
    })
}
