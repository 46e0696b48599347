//! A place in the log as a user gives it.

use std::str::FromStr;

use chrono::{DateTime, Local, NaiveDate, NaiveDateTime, TimeZone, Utc};
use serde::{Deserialize, Serialize};

use super::binlog_name::BinlogName;
use super::gtid_set::GtidSet;
use crate::base::settings::value::parse_duration;
use crate::binlog::gtid::Gtid;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    Offset(BinlogName, u64),
    /// The place just after these transactions, as in `gtid_slave_pos`.
    Gtids(GtidSet),
    /// In Unix seconds.
    Time(i64),
    /// As the start and the end of a range, it makes that this one transaction. No state holds it.
    #[serde(skip)]
    Transaction(Gtid),
}

impl FromStr for Bound {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if let Some(seconds) = parse_time(text) {
            return Ok(Self::Time(seconds));
        } else if let Ok(gtids) = text.parse() {
            return Ok(Self::Gtids(gtids));
        }
        let (file, offset) = text.rsplit_once(':').unwrap_or((text, "0"));
        let name = file.rsplit('/').next().unwrap_or(file);
        match (BinlogName::parse(name), offset.parse()) {
            (Some(log), Ok(offset)) => Ok(Self::Offset(log, offset)),
            _ => Err(
                "expected FILE:OFFSET such as mariadb-bin.000042:1234, GTIDs such as 0-1-500 or UUID:1-500, or a time \
                      such as \"2026-01-31 23:30:00\" or \"2h ago\""
                    .into(),
            ),
        }
    }
}

impl std::fmt::Display for Bound {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Offset(log, offset) => write!(f, "{log}:{offset}"),
            Self::Gtids(gtids) => gtids.fmt(f),
            Self::Transaction(gtid) => gtid.fmt(f),
            Self::Time(seconds) => {
                let time = DateTime::from_timestamp(*seconds, 0).unwrap_or_default().with_timezone(&Local);
                time.format("%Y-%m-%d %H:%M:%S").fmt(f)
            }
        }
    }
}

/// A time without a zone is in the process's. A bare date needs its zeros, or it would read as a GTID.
fn parse_time(text: &str) -> Option<i64> {
    if let Ok(time) = DateTime::parse_from_rfc3339(text) {
        return Some(time.timestamp());
    }
    if let Some(age) =
        text.to_lowercase().strip_suffix(" ago").map(str::trim).filter(|age| age.ends_with(char::is_alphabetic))
    {
        return Some(Utc::now().timestamp() - parse_duration(age)?.as_secs() as i64);
    } else if text.eq_ignore_ascii_case("now") {
        return Some(Utc::now().timestamp());
    }
    let spaced = text.replace('T', " ");
    let with_clock = ["%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M"]
        .iter()
        .find_map(|form| NaiveDateTime::parse_from_str(&spaced, form).ok());
    let date = || {
        NaiveDate::parse_from_str(text, "%Y-%m-%d").ok().filter(|date| date.to_string() == text)?.and_hms_opt(0, 0, 0)
    };
    Some(Local.from_local_datetime(&with_clock.or_else(date)?).earliest()?.timestamp())
}

/// In the form that `--from` and `--to` take.
pub fn local_time(seconds: u32) -> String {
    Bound::Time(seconds.into()).to_string()
}
