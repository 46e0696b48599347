//! Log lines on standard error, as text or JSON.

use std::io::Write;

use chrono::{SecondsFormat, Utc};
use log::{Level, LevelFilter};
use serde_json::json;

use super::config::{LogFormat, LogSettings};
use crate::error::Result;
use crate::metrics::SharedMetrics;
use crate::settings::Pairs;

/// Logging is set up even if its settings are wrong or could not be loaded, so that the error can be told.
pub fn start(pairs: Option<&Pairs>, metrics: &SharedMetrics) -> Result<()> {
    let parsed = pairs.map_or(Ok(LogSettings::default()), Pairs::parse);
    let settings = parsed.clone().unwrap_or_default();
    let metrics = metrics.clone();
    let mut builder = env_logger::Builder::new();
    // Libraries stay silent: their lines can show URLs and payloads.
    builder.filter_level(LevelFilter::Off).filter_module("binferry", settings.log_level);
    builder.format(move |out, record| {
        let time = Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true);
        let level = record.level();
        let text = record.args().to_string();
        if level == Level::Warn {
            metrics.add_warning(text.clone());
        }
        match settings.log_format {
            LogFormat::Text => writeln!(out, "{time} {level:5} {}", text.replace(char::is_control, " ")),
            LogFormat::Json => {
                writeln!(out, "{}", json!({ "time": time, "level": level.as_str().to_lowercase(), "message": text }))
            }
        }
    });
    // A program that calls this through the library may have a logger already.
    let _ = builder.try_init();
    parsed.map(drop)
}
