//! Finds slips that would otherwise pass in silence.

use super::names::{NAMES, Values};
use crate::base::error::{Error, Result};

const MASKS: &[&str] = &["MASK_COLUMNS", "HASH_COLUMNS", "EXCLUDE_COLUMNS"];
const FILTERS: &[&str] = &[
    "FILTER",
    "CHANGED_COLUMNS",
    "INCLUDE_DBS",
    "INCLUDE_TABLES",
    "EXCLUDE_DBS",
    "EXCLUDE_TABLES",
    "BLACKLIST_DBS",
    "BLACKLIST_TABLES",
];

/// The settings whose loss would let values out.
pub fn guards() -> impl Iterator<Item = &'static str> {
    MASKS.iter().chain(FILTERS).copied()
}

/// Fails on a name that seems meant for a setting which holds values back, as those would then go out.
pub fn refuse_near_miss(name: &str) -> Result<()> {
    let letters = |name: &str| name.to_uppercase().replace(|character: char| !character.is_ascii_alphanumeric(), "");
    let typed = letters(name);
    let typed = typed.strip_prefix("BINFERRY").unwrap_or(&typed);
    let slips = |setting: &str| strsim::osa_distance(typed, &letters(setting));
    let is_like_mask = |setting: &&&str| {
        let (verb, _) = setting.split_once('_').unwrap_or_default();
        slips(setting) <= 2
            || typed.starts_with(verb) && typed.contains("COL") && !typed.contains("COLOR")
            || typed.starts_with("COL") && typed.contains(verb)
    };
    let is_like_filter = |setting: &&&str| slips(setting) <= most_slips(setting);
    let Some(meant) = MASKS
        .iter()
        .filter(is_like_mask)
        .chain(FILTERS.iter().filter(is_like_filter))
        .min_by_key(|setting| slips(setting))
    else {
        return Ok(());
    };
    Err(Error::usage(format!(
        "{name} is no setting, so nothing would be held back by it; did you mean {meant}? Mend the name, or unset it"
    )))
}

fn most_slips(name: &str) -> usize {
    if name.len() < 14 { 1 } else { 2 }
}

/// The warning for a name that is nearly that of a setting which is not set.
pub fn near_miss(name: &str, values: &Values) -> Option<String> {
    let most_slips = most_slips(name);
    let candidates = NAMES
        .iter()
        .filter(|setting| setting.len().abs_diff(name.len()) <= most_slips && !values.contains_key(*setting));
    let (slips, meant) = candidates.map(|setting| (strsim::osa_distance(name, setting), setting)).min()?;
    (slips <= most_slips).then(|| format!("{name} is no setting and is passed over; did you mean {meant}?"))
}

/// A zone that cannot be found counts as UTC, which shifts every time that is given or shown.
pub fn unknown_zone() -> Option<String> {
    let given = std::env::var("TZ").ok()?;
    // These are right even on a machine that has no zone files.
    let needs_no_file = ["", "UTC", "GMT", "localtime"].contains(&given.trim_start_matches(':'));
    if needs_no_file || tz::TimeZone::from_posix_tz(&given).is_ok() {
        return None;
    }
    Some(format!(
        "TZ is {given:?}, which is no zone in /usr/share/zoneinfo, so it is not used; check its spelling, or install tzdata"
    ))
}
