//! The settings that decide which messages a log gives.

use std::sync::Arc;

use super::Variables;
use super::variable::{Variable, choose};
use crate::change::filter::{Filter, NameLists, Rule};
use crate::change::mask::{Mask, Masks};
use crate::change::pattern::{ColumnPattern, Pattern};
use crate::change::{Operation, Policy, Statements};
use crate::error::Result;
use crate::format::{self, Style, maxwell};
use crate::reader::ReaderOptions;
use crate::resolver::{Moment, SchemaSources};
use crate::scan::ReadOptions;
use crate::source::load_keys;
use crate::workers::WorkerPool;

fn names(variable: &Variable) -> Result<Vec<Pattern>> {
    Ok(variable.parse(Pattern::list)?.unwrap_or_default())
}

fn columns(variable: &Variable) -> Result<Vec<ColumnPattern>> {
    Ok(variable.parse(ColumnPattern::list)?.unwrap_or_default())
}

impl Variables {
    pub fn reading(&self) -> Result<ReadOptions> {
        let (password, rounds) = (
            self.binlog_key_password.secret(),
            self.binlog_key_pbkdf2.number(0..=100_000_000)?.filter(|&rounds| rounds > 0),
        );
        let keys = self
            .binlog_key_file
            .path()
            .map(|path| load_keys(&path, password.as_ref().map(|password| password.expose()), rounds));
        let token = |text: &str| {
            text.contains('@')
                .then(|| text.to_owned())
                .ok_or("expected the token that the error about the gap gives".to_owned())
        };
        let rules = ReaderOptions {
            keys: Arc::new(keys.transpose()?.unwrap_or_default()),
            accepted_gaps: self.accept_gap.list(token)?,
            resumes_by_gtid: self.resume_by.choice(&[("position", false), ("gtid", true)])?.unwrap_or(false),
            ..ReaderOptions::default()
        };
        let moment = |text: &str| match text.to_lowercase().as_str() {
            "start" => Ok(Moment::Start),
            "end" => Ok(Moment::End),
            _ => text.parse().map(Moment::At).map_err(|problem| format!("{problem}, or start or end")),
        };
        let schema = SchemaSources {
            file: self.schema_file.path(),
            file_at: self.schema_file_at.parse(moment)?,
            server: self.database()?,
            fold_case: self.lower_case_table_names.flag()?,
        };
        if schema.file.as_ref().is_some_and(|path| !path.is_file()) {
            return Err(self
                .schema_file
                .wrong("there is no such file; expected the output of `mariadb-dump --no-data`"));
        }
        Ok(ReadOptions { rules, policy: Arc::new(self.policy()?), schema, ..ReadOptions::default() })
    }

    fn policy(&self) -> Result<Policy> {
        let operations = [Operation::Insert, Operation::Update, Operation::Delete, Operation::Truncate]
            .map(|operation| (operation.name(), operation));
        let filter = Filter {
            only_database: self.database_name.text(),
            databases: NameLists {
                include: names(&self.include_dbs)?,
                exclude: [names(&self.exclude_dbs)?, names(&self.blacklist_dbs)?].concat(),
            },
            tables: NameLists {
                include: names(&self.include_tables)?,
                exclude: [names(&self.exclude_tables)?, names(&self.blacklist_tables)?].concat(),
            },
            rules: self.filter.parse(Rule::list)?.unwrap_or_default(),
            operations: self.include_operations.list(|text| choose(text, &operations))?,
            changed_columns: columns(&self.changed_columns)?,
        };
        let mut masks = Masks::default();
        masks.0.extend(columns(&self.exclude_columns)?.into_iter().map(|pattern| (pattern, Mask::Drop)));
        masks.0.extend(columns(&self.mask_columns)?.into_iter().map(|pattern| (pattern, Mask::Blank)));
        for pattern in columns(&self.hash_columns)? {
            let key = self
                .hash_key
                .secret()
                .ok_or_else(|| self.hash_key.wrong("HASH_COLUMNS needs it; expected a long random text"))?;
            masks.0.push((
                pattern,
                Mask::Hash(
                    openssl::pkey::PKey::hmac(key.expose().as_bytes()).map_err(|error| self.hash_key.wrong(error))?,
                ),
            ));
        }
        let statements = [("publish", Statements::Publish), ("skip", Statements::Skip), ("stop", Statements::Stop)];
        let stops_at_unknown = self.unknown_columns.choice(&[("number", false), ("stop", true)])?.unwrap_or(false);
        Ok(Policy {
            filter,
            masks,
            statements: self.statement_events.choice(&statements)?.unwrap_or_default(),
            skips_truncate: !self.output_truncate.flag()?.unwrap_or(true),
            publishes_ddl: self.output_ddl.flag()?.unwrap_or(false),
            requires_names: stops_at_unknown,
            requires_certainty: stops_at_unknown,
        })
    }

    pub fn format(&self) -> Result<format::Options> {
        let mut options = format::Options::default();
        options.style = self
            .output_format
            .choice(&[("dumont", Style::Dumont), ("maxwell", Style::Maxwell)])?
            .unwrap_or(options.style);
        options.raw_query_max_bytes =
            self.raw_query_max_bytes.bytes(0)?.map_or(options.raw_query_max_bytes, |bytes| bytes as usize);
        let maxwell::Options {
            commit_info,
            xoffset,
            nulls,
            null_zero_dates,
            server_id,
            thread_id,
            row_query,
            row_query_max_length,
            push_timestamp,
            primary_keys,
            primary_key_columns,
        } = &mut options.maxwell;
        *row_query_max_length = self.row_query_max_length.number(0..=1 << 30)?.filter(|&length| length > 0);
        for (flag, variable) in [
            (&mut options.position, &self.output_binlog_position),
            (&mut options.gtid, &self.output_gtid_position),
            (&mut options.id, &self.output_id),
            (commit_info, &self.output_commit_info),
            (xoffset, &self.output_xoffset),
            (nulls, &self.output_nulls),
            (null_zero_dates, &self.output_null_zerodates),
            (server_id, &self.output_server_id),
            (thread_id, &self.output_thread_id),
            (row_query, &self.output_row_query),
            (push_timestamp, &self.output_push_timestamp),
            (primary_keys, &self.output_primary_keys),
            (primary_key_columns, &self.output_primary_key_columns),
        ] {
            *flag = variable.flag()?.unwrap_or(*flag);
        }
        Ok(options)
    }

    pub(super) fn workers(&self) -> Result<usize> {
        Ok(self
            .max_consumers
            .number(1..=4096)?
            .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from)))
    }

    pub fn engine(&self, reading: &ReadOptions, options: format::Options) -> Result<WorkerPool> {
        WorkerPool::new(reading, options, self.workers()?, self.chunk_bytes.bytes(1)?)
    }
}
