//! The settings of a copy, and those that cannot go with one.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::options::FilterSettings;
use super::source::database;
use super::state::client_id;
use crate::base::error::Result;
use crate::base::settings::{Pairs, settings_of};
use crate::change::{FormatNeeds, Policy, Statements};
use crate::input::options::ReadOptions;
use crate::tables::CopyConfig;
use crate::tables::source::ServerSource;
use crate::tables::target::{CopySettings, CopyTables, TARGETS, TargetKind, TargetUrl};

/// Each would leave the copy without some of the source's rows or changes.
const REFUSED: &[&str] = &["INCLUDE_OPERATIONS", "CHANGED_COLUMNS", "SNAPSHOT_FILE"];

pub(super) fn target_kind(url: &str) -> Option<&'static TargetKind> {
    let scheme = url.trim().split_once(':')?.0.to_lowercase();
    TARGETS.iter().find(|kind| kind.schemes.contains(&scheme.as_str()))
}

pub fn is_copy(pairs: &Pairs) -> bool {
    pairs.get("PRODUCER_HOST").and_then(target_kind).is_some()
}

/// Fails if the destination is no copy.
pub fn copy_config(pairs: &Pairs) -> Result<CopyConfig> {
    if let Some(setting) = ["OUTBOX_TABLE", "PRODUCER_HEADERS"].into_iter().find(|setting| pairs.is_set(setting)) {
        return Err(pairs.invalid(setting, "it is for messages, and PRODUCER_HOST is a copy's target; unset it"));
    }
    let problem = "this command is for a copy; expected a mariadb://, mysql:// or postgres:// URL, or sqlite:PATH";
    let kind =
        pairs.get("PRODUCER_HOST").and_then(target_kind).ok_or_else(|| pairs.invalid("PRODUCER_HOST", problem))?;
    if let Some(name) = REFUSED.iter().find(|name| pairs.is_set(name)) {
        return Err(
            pairs.invalid(name, "a copy loads its tables from the server, and takes all their changes; remove it")
        );
    }
    let settings: CopySettings = pairs.parse()?;
    let text = pairs.get("PRODUCER_HOST").unwrap_or_default().trim();
    let target = (kind.configure)(&TargetUrl { text, settings: &settings, pairs })?;
    let server =
        database(pairs)?.ok_or_else(|| pairs.invalid("DATABASE_HOST", "a copy needs it, to load the tables"))?;
    Ok(CopyConfig {
        target,
        address: server.address(),
        renames: settings.copy_rename.unwrap_or_default(),
        casts: settings.copy_casts,
        keeps_definitions: settings.copy_tables == CopyTables::Existing,
        open_source: Arc::new(move || Box::new(ServerSource::new(&server))),
        client: client_id(pairs)?,
        takes_over: settings.copy_take_over,
        rules: rules_fingerprint(pairs),
        layouts: Default::default(),
        restoring: None,
    })
}

fn rules_fingerprint(pairs: &Pairs) -> String {
    const NO_RULES: &[&str] =
        &["unknown_columns", "assume_charset", "unfit_values", "statement_events", "output_truncate", "output_ddl"];
    let mut digest = Sha256::new();
    let names = settings_of::<FilterSettings>().into_iter().map(|setting| setting.name.to_lowercase());
    for name in names.filter(|name| !NO_RULES.contains(&name.as_str())) {
        if let Some(value) = pairs.get(&name.to_uppercase()) {
            let mut items: Vec<_> = value.split(',').map(str::trim).filter(|item| !item.is_empty()).collect();
            // Of the filter's rules, a later one overrules an earlier one.
            if name != "filter" {
                items.sort_unstable();
            }
            digest.update(format!("{name}={}\0", items.join(",")));
        }
    }
    const_hex::encode(&digest.finalize()[..4])
}

/// A change that was logged as text stops a copy, unless the user has said to go on. Its table is then loaded again.
pub fn copy_options(pairs: &Pairs, options: ReadOptions) -> ReadOptions {
    let goes_on = pairs.is_set("STATEMENT_EVENTS") && options.policy.statements != Statements::Stop;
    let statements = if goes_on { Statements::Publish } else { Statements::Stop };
    let policy = Policy { statements, skips_truncate: false, ..Policy::clone(&options.policy) };
    ReadOptions { policy: Arc::new(policy), ..options }.meeting(FormatNeeds::OF_COPY)
}
