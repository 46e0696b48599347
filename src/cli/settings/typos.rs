//! Warnings of slips that would else pass in silence.

use std::path::Path;

use super::{NAMES, Values, is_setting};

/// Warns of each name that is nearly that of a setting which is not set.
pub fn near_misses(names: impl Iterator<Item = String>, values: &Values) -> Vec<String> {
    let unset: Vec<_> =
        NAMES.iter().map(|name| name.to_uppercase()).filter(|name| !values.contains_key(name)).collect();
    let remark = |name: String| {
        let slips = if name.len() < 14 { 1 } else { 2 };
        let alike = unset.iter().filter(|setting| setting.len().abs_diff(name.len()) <= slips);
        let distances = alike.map(|setting| (strsim::osa_distance(&name, setting), setting));
        let (_, meant) = distances.min().filter(|(distance, _)| *distance <= slips)?;
        Some(format!("{name} is no setting and is passed over; did you mean {meant}?"))
    };
    names.filter(|name| !is_setting(name)).filter_map(remark).collect()
}

/// A zone that cannot be found counts as UTC, which shifts every time that is given or shown.
pub fn unknown_zone() -> Option<String> {
    const FOLDERS: [&str; 4] = ["/usr/share/zoneinfo", "/share/zoneinfo", "/etc/zoneinfo", "/usr/share/lib/zoneinfo"];
    let given = std::env::var("TZ").ok()?;
    let zone = given.trim_start_matches(':');
    // A rule such as CET-1CEST has digits, and needs no file.
    let is_known = ["", "UTC", "GMT", "localtime"].contains(&zone)
        || zone.contains(|character: char| character.is_ascii_digit())
        || FOLDERS.iter().any(|folder| Path::new(folder).join(zone).is_file());
    (!is_known).then(|| {
        format!(
            "TZ is {given:?}, which is no zone in {}, so it is not used; check its spelling, or install tzdata",
            FOLDERS[0]
        )
    })
}
