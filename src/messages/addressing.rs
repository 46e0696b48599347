//! The settings of headers and of the outbox, joined with what a sink and a format ask for.

use documented::DocumentedFieldsOpt;
use serde::{Deserialize, Deserializer};

use super::sink::{Carriage, SinkConfig, SinkSettings};
use crate::base::error::Result;
use crate::base::settings::Pairs;
use crate::base::settings::value::{choose, list, text};
use crate::change::addressing::{Addressing, HeaderRule, Outbox, OutboxColumn, Topics};

/// binferry gives these itself.
const TAKEN_HEADERS: [&str; 9] =
    ["id", "ids", "gtid", "commit", "primary_key", "content-type", "content-length", "host", "idempotency-key"];

#[derive(Default, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct AddressingSettings {
    /// Further headers, as `tenant=%{column:tenant_id},source=shop`.
    #[serde(deserialize_with = "headers")]
    producer_headers: Vec<HeaderRule>,
    /// Publish only the events in this outbox.
    #[serde(deserialize_with = "text")]
    outbox_table: Option<String>,
    /// Other names for its columns.
    #[serde(deserialize_with = "renames")]
    outbox_columns: Vec<(OutboxColumn, String)>,
}

pub fn addressing(
    pairs: &Pairs,
    sink: &dyn SinkConfig,
    common: &SinkSettings,
    topics: Option<Topics>,
) -> Result<Addressing> {
    let settings: AddressingSettings = pairs.parse()?;
    let carriage = sink.carriage(common);
    let outbox =
        settings.outbox_table.map(|table| Outbox::new(&table, &settings.outbox_columns, carriage == Carriage::Lines));
    let outbox = outbox.transpose().map_err(|problem| pairs.invalid("OUTBOX_TABLE", problem))?;
    let has_headers = carriage == Carriage::BodiesAndHeaders || outbox.as_ref().is_some_and(|outbox| outbox.is_wrapped);
    if !has_headers && !settings.producer_headers.is_empty() {
        let problem = "only RabbitMQ, Kafka, HTTP and Redis's streams have headers, and none with PRODUCER_BATCH_ROWS";
        return Err(pairs.invalid("PRODUCER_HEADERS", problem));
    } else if outbox.is_none() && !settings.outbox_columns.is_empty() {
        return Err(pairs.invalid("OUTBOX_TABLE", "OUTBOX_COLUMNS needs it"));
    }
    let mut addressing = Addressing { topics, outbox, ..sink.addressing() };
    let is_route = sink.routes_by_headers();
    addressing.headers.extend(settings.producer_headers.into_iter().map(|header| HeaderRule { is_route, ..header }));
    if !common.has_topics && addressing.templates().any(|template| template.has_topic()) {
        let setting = pairs.to_map().into_iter().find(|(_, value)| value.contains("%{topic}")).unwrap_or_default().0;
        return Err(pairs.invalid(&setting, "this OUTPUT_FORMAT has no topics; use %{database} and %{table}"));
    }
    Ok(addressing)
}

fn headers<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<HeaderRule>, D::Error> {
    list(input, |item| {
        let is_plain = |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
        let pair = item.split_once('=').map(|(name, value)| (name.trim(), value.trim()));
        let Some((name, value)) =
            pair.filter(|(name, _)| (1..=255).contains(&name.len()) && name.chars().all(is_plain))
        else {
            return Err("expected names with their values, such as tenant=%{column:tenant_id},source=shop".to_owned());
        };
        if TAKEN_HEADERS.iter().any(|taken| taken.eq_ignore_ascii_case(name)) {
            return Err(format!("binferry sets the header {name} itself; choose another name"));
        }
        Ok(HeaderRule { name: name.into(), value: value.parse()?, is_route: false })
    })
}

fn renames<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<(OutboxColumn, String)>, D::Error> {
    list(input, |item| {
        let (usual, own) =
            item.split_once('=').ok_or("expected Debezium's names with your own, such as payload=body,id=event_id")?;
        Ok::<_, String>((choose(usual.trim(), &OutboxColumn::ALL)?, own.trim().to_owned()))
    })
}
