//! The choice of a format, and of the workers that write it.

use documented::DocumentedFieldsOpt;
use serde::{Deserialize, Deserializer};

use crate::base::error::{Error, Result};
use crate::base::settings::Pairs;
use crate::base::settings::value::{choose, number, size, with};
use crate::input::options::ReadOptions;
use crate::messages::format::FORMATS;
use crate::pipeline::format::{AnyFormat, FormatKind};
use crate::pipeline::routing::Routing;
use crate::pipeline::scan::ChunkSizer;
use crate::pipeline::workers::WorkerPool;

#[derive(Default, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct FormatChoice {
    /// Or `maxwell` or `debezium`. Default: `dumont`.
    #[serde(deserialize_with = "format_kind")]
    output_format: Option<FormatKind>,
}

fn format_kind<'de, D: Deserializer<'de>>(input: D) -> Result<Option<FormatKind>, D::Error> {
    let words: Vec<_> = FORMATS.iter().map(|kind| (kind.name, *kind)).collect();
    with(input, |text| choose(text, &words))
}

#[derive(Default, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct WorkerSettings {
    /// How many workers parse the log, in all pipelines together. At most 48 are used. Default: the number of cores.
    #[serde(deserialize_with = "number::<1, 4096, _, _>")]
    max_consumers: Option<usize>,
    /// How much of the log a worker takes at once. The output does not depend on it. Default: chosen as it runs.
    #[serde(deserialize_with = "size::<1, _, _>")]
    chunk_bytes: Option<usize>,
}

impl WorkerSettings {
    pub fn sizer(&self) -> ChunkSizer {
        ChunkSizer::new(self.count(), self.chunk_bytes.map(|bytes| bytes as u64))
    }

    fn count(&self) -> usize {
        self.max_consumers.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
    }
}

pub fn worker_count(pairs: &Pairs) -> Result<usize> {
    Ok(pairs.parse::<WorkerSettings>()?.count())
}

pub fn output_format(pairs: &Pairs) -> Result<Box<dyn AnyFormat>> {
    // An outbox's events have no format but their own.
    let kind =
        pairs.parse::<FormatChoice>()?.output_format.filter(|_| !pairs.is_set("OUTBOX_TABLE")).unwrap_or(FORMATS[0]);
    refuse_unknown_settings(&kind, pairs)?;
    (kind.configure)(pairs)
}

/// One that is passed over might be a filter. Its value is not shown, as it might be a password.
fn refuse_unknown_settings(kind: &FormatKind, pairs: &Pairs) -> Result<()> {
    let Some(prefix) = kind.setting_prefix else { return Ok(()) };
    let known: Vec<_> = (kind.settings)().into_iter().map(|setting| setting.name).collect();
    match pairs.with_prefix(prefix).map(|(rest, _)| format!("{prefix}{rest}")).find(|name| !known.contains(name)) {
        Some(name) => {
            Err(Error::usage(format!("{name} is no setting; remove it. This format has {}", known.join(", "))))
        }
        None => Ok(()),
    }
}

pub fn worker_pool(
    pairs: &Pairs,
    options: &ReadOptions,
    format: Box<dyn AnyFormat>,
    routing: &Routing,
) -> Result<WorkerPool> {
    WorkerPool::new(options, format, routing, pairs.parse::<WorkerSettings>()?.sizer())
}
