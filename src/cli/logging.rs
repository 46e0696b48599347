//! Log lines on standard error, as text or JSON.

use std::io::Write;

use chrono::{SecondsFormat, Utc};
use log::{Level, LevelFilter, kv};
use serde_json::json;

use crate::base::error::Result;
use crate::base::settings::Pairs;
use crate::pipeline::metrics::{PipelineLabel, SharedMetrics};
use crate::run::config::{LogFormat, LogSettings};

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
        let label = PipelineLabel::current();
        if level == Level::Warn {
            label.metrics.as_ref().unwrap_or(&metrics).add_warning(text.clone());
        }
        match settings.log_format {
            LogFormat::Text => {
                let pipeline = label.name.map(|name| format!("[{name}] ")).unwrap_or_default();
                writeln!(out, "{time} {level:5} {pipeline}{}", text.replace(char::is_control, " "))
            }
            LogFormat::Json => {
                let mut line = json!({ "time": time, "level": level.as_str().to_lowercase(), "message": text });
                if let Some(name) = label.name {
                    line["pipeline"] = name.into();
                }
                let _ = record.key_values().visit(&mut Fields(&mut line));
                writeln!(out, "{line}")
            }
        }
    });
    // A program that calls this through the library may have a logger already.
    let _ = builder.try_init();
    parsed.map(drop)
}

/// Adds a record's fields to its JSON line. Its sentence says the same, so text lines go without them.
struct Fields<'a>(&'a mut serde_json::Value);

impl<'kvs> kv::VisitSource<'kvs> for Fields<'_> {
    fn visit_pair(&mut self, key: kv::Key<'kvs>, value: kv::Value<'kvs>) -> Result<(), kv::Error> {
        self.0[key.as_str()] = value.to_u64().map_or_else(|| json!(value.to_string()), Into::into);
        Ok(())
    }
}
