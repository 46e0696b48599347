//! Warns of slips that would otherwise pass in silence.

use super::names::{NAMES, Values};

/// The warning for a name that is nearly that of a setting which is not set.
pub fn near_miss(name: &str, values: &Values) -> Option<String> {
    let most_slips = if name.len() < 14 { 1 } else { 2 };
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
