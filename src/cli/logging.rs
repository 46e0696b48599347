//! Log lines on standard error, as text or JSON.

use std::io::Write;

use log::{Level, LevelFilter};

use super::settings::Variables;
use crate::error::Result;
use crate::metrics::SharedMetrics;

/// Logging is set up even if its settings are wrong, so that the error can be told.
pub fn start(variables: Option<&Variables>, stats: &SharedMetrics) -> Result<()> {
    use LevelFilter::{Debug, Error, Info, Warn};
    let level = variables.map_or(Ok(None), |given| {
        given.log_level.choice(&[("error", Error), ("warn", Warn), ("info", Info), ("debug", Debug)])
    });
    let as_json = variables.map_or(Ok(None), |given| given.log_format.choice(&[("text", false), ("json", true)]));
    let (is_json, stats) = (matches!(as_json, Ok(Some(true))), stats.clone());
    // Libraries stay silent: their lines can show URLs and payloads.
    let mut builder = env_logger::Builder::new();
    builder.filter_level(LevelFilter::Off).filter_module("binferry", level.clone().ok().flatten().unwrap_or(Info));
    builder.format(move |out, record| {
        let (time, text) =
            (chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Millis, true), record.args().to_string());
        if record.level() == Level::Warn {
            stats.add_warning(text.clone());
        }
        if is_json {
            writeln!(
                out,
                "{}",
                serde_json::json!({ "time": time, "level": record.level().as_str().to_lowercase(), "message": text })
            )
        } else {
            writeln!(out, "{time} {:5} {}", record.level(), text.replace(char::is_control, " "))
        }
    });
    let _ = builder.try_init();
    level.and(as_json).map(drop)
}
