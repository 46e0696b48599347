//! The settings of the sink.

use std::time::Duration;

use lapin::uri::AMQPUri;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::Variables;
use super::variable::{parse_url, unescaped};
use crate::error::Result;
use crate::format::routing::{KeyFormat, PartitionBy, PartitionHash, Partitioning, Routing};
use crate::sink::{Common, Target, amqp, file, http};

/// The ids of a batch travel in a header, which must fit one frame of 128 KiB.
const MOST_BATCH_ROWS: usize = 2000;
const EXPECTED: &str = "expected stdout, or a URL such as amqp://user:password@host:5672/, kafka://host:9092, https://host/path or file:///path";

pub struct Producer {
    pub target: Target,
    pub common: Common,
    pub routing: Routing,
}

impl Variables {
    pub(super) fn producer_patience(&self) -> Result<Duration> {
        Ok(self.producer_timeout.duration()?.unwrap_or(Duration::from_secs(30)))
    }

    pub fn producer(&self) -> Result<Producer> {
        let text =
            self.producer_host.text().ok_or_else(|| self.producer_host.wrong(format!("it is not set; {EXPECTED}")))?;
        let url = || parse_url(&text).map_err(|problem| self.producer_host.wrong(format!("{problem}; {EXPECTED}")));
        let key_format = self
            .kafka_key_format
            .choice(&[("hash", KeyFormat::Hash), ("array", KeyFormat::Array)])?
            .unwrap_or(KeyFormat::Hash);
        let (target, routing) = match text.split_once("://").map(|(scheme, rest)| (scheme.to_lowercase(), rest)) {
            None if text.eq_ignore_ascii_case("stdout") => (Target::Stdout, Routing::None),
            Some((scheme, _)) if scheme == "amqp" || scheme == "amqps" => {
                (Target::Amqp(self.amqp(&url()?)?), Routing::None)
            }
            Some((scheme, brokers)) if scheme == "kafka" => {
                (self.kafka(brokers.trim_end_matches('/'))?, Routing::Partitions(self.partitioning()?, key_format))
            }
            Some((scheme, _)) if scheme == "http" || scheme == "https" => {
                let settings = self.http(url()?)?;
                let has_keys = matches!(settings.style, http::Style::DmuxV1 | http::Style::DmuxV2);
                (Target::Http(settings), Routing::Lanes(has_keys.then_some(key_format)))
            }
            Some((scheme, path)) if scheme == "file" && path.starts_with('/') && !path.ends_with('/') => {
                let rotate_bytes = self.file_rotate_bytes.bytes(1)?.unwrap_or(1 << 30);
                (Target::File(file::Settings { path: unescaped(path).into(), rotate_bytes }), Routing::None)
            }
            _ => return Err(self.producer_host.wrong(EXPECTED)),
        };
        let common = Common {
            queue: self.producer_queue_name.parse(short_name)?.unwrap_or("dumont".into()),
            batch_rows: self.producer_batch_rows.number(1..=MOST_BATCH_ROWS)?.unwrap_or(1),
            batch_bytes: self.producer_batch_bytes.bytes(1)?.map_or(128 << 10, |bytes| bytes as usize),
            window: self.producer_window.number(1..=65536)?.unwrap_or(4096),
            timeout: self.producer_patience()?,
        };
        Ok(Producer { target, common, routing })
    }

    fn authority(&self) -> Result<Option<String>> {
        let Some(path) = self.producer_ca_file.path() else { return Ok(None) };
        let pem = std::fs::read_to_string(path).map_err(|error| self.producer_ca_file.wrong(error))?;
        pem.contains("BEGIN CERTIFICATE")
            .then_some(Some(pem))
            .ok_or_else(|| self.producer_ca_file.wrong("expected certificates in PEM"))
    }

    fn amqp(&self, url: &url::Url) -> Result<amqp::Settings> {
        let parsed =
            url.as_str().parse::<AMQPUri>().ok().filter(|_| url.host_str().is_some_and(|host| !host.is_empty()));
        let mut uri = parsed.ok_or_else(|| self.producer_host.wrong(EXPECTED))?;
        // To the letter a trailing slash names the vhost with no name, but everybody means the default one by it.
        if uri.vhost.is_empty() {
            uri.vhost = "/".into();
        }
        let exchange = |name| {
            Ok(amqp::Exchange {
                name,
                kind: self.rabbitmq_exchange_type.parse(short_name)?.unwrap_or("fanout".into()),
                declare: self.rabbitmq_declare_exchange.flag()?.unwrap_or(true),
                durable: self.rabbitmq_exchange_durable.flag()?.unwrap_or(true),
                auto_delete: self.rabbitmq_exchange_autodelete.flag()?.unwrap_or(false),
                routing_key: self.rabbitmq_routing_key_template.text().unwrap_or("%db%.%table%".into()),
                drops_unroutable: self.rabbitmq_unroutable.choice(&[("wait", false), ("drop", true)])?.unwrap_or(false),
            })
        };
        let exchange = self.rabbitmq_exchange.parse(short_name)?.map(exchange).transpose()?;
        Ok(amqp::Settings {
            uri,
            ca: self.authority()?,
            exchange,
            persistent: self.rabbitmq_message_persistent.flag()?.unwrap_or(true),
        })
    }

    fn partitioning(&self) -> Result<Partitioning> {
        use PartitionBy::*;
        let ways = [
            ("database", Database),
            ("table", Table),
            ("primary_key", PrimaryKey),
            ("transaction_id", TransactionId),
            ("thread_id", ThreadId),
            ("random", Random),
            ("column", Column),
        ];
        let partitioning = Partitioning {
            by: self.producer_partition_by.choice(&ways)?.unwrap_or(Database),
            columns: self.producer_partition_columns.list(|name| Ok(name.to_owned()))?,
            fallback: self.producer_partition_by_fallback.choice(&ways[..6])?.unwrap_or(Database),
            hash: self
                .kafka_partition_hash
                .choice(&[("default", PartitionHash::Java), ("murmur3", PartitionHash::Murmur3)])?
                .unwrap_or(PartitionHash::Java),
        };
        if partitioning.by == Column && partitioning.columns.is_empty() {
            return Err(self.producer_partition_columns.wrong("PRODUCER_PARTITION_BY=column needs it"));
        }
        Ok(partitioning)
    }

    #[cfg(feature = "kafka")]
    fn kafka(&self, brokers: &str) -> Result<Target> {
        if brokers.is_empty() || brokers.contains(['@', '/']) {
            return Err(self.producer_host.wrong("expected kafka://host:port,host:port; credentials go in KAFKA_PROPERTY_SASL_USERNAME and KAFKA_PROPERTY_SASL_PASSWORD"));
        }
        let weakens = |name: &str, value: &str| {
            name.ends_with("acks") && !["all", "-1"].contains(&value) || name == "enable.idempotence" && value != "true"
        };
        if let Some((name, _)) = self.kafka_properties.iter().find(|(name, value)| weakens(name, value.expose())) {
            return Err(crate::Error::usage(format!(
                "the Kafka property {name} cannot be changed: binferry is idempotent and waits for all replicas"
            )));
        }
        let properties = self.kafka_properties.clone();
        Ok(Target::Kafka(crate::sink::kafka::Settings {
            brokers: brokers.to_owned(),
            ddl_topic: self.kafka_ddl_topic.parse(short_name)?,
            properties,
        }))
    }

    #[cfg(not(feature = "kafka"))]
    fn kafka(&self, _brokers: &str) -> Result<Target> {
        self.kafka_ddl_topic.parse(short_name)?;
        Err(self
            .producer_host
            .wrong("this build has no Kafka; install with `--features kafka`, or use the container image"))
    }

    fn http(&self, url: url::Url) -> Result<http::Settings> {
        use http::Style::*;
        let dmux = self.http_dmux_version.choice(&[("1", DmuxV1), ("2", DmuxV2)])?.unwrap_or(DmuxV1);
        let status = |text: &str| {
            text.parse()
                .ok()
                .filter(|code| (300..600).contains(code))
                .ok_or("expected status codes such as 400,422".to_owned())
        };
        let dead_letter_statuses = self.http_dead_letter_statuses.list(status)?;
        if !dead_letter_statuses.is_empty() && self.dead_letter_file.text().is_none() {
            return Err(self.dead_letter_file.wrong("HTTP_DEAD_LETTER_STATUSES needs it"));
        }
        let is_put = self.http_method.choice(&[("POST", false), ("PUT", true)])?.unwrap_or(false);
        Ok(http::Settings {
            url,
            style: self.http_style.choice(&[("json", Json), ("dmux", dmux), ("foxtrot", Foxtrot)])?.unwrap_or(Json),
            method: if is_put { reqwest::Method::PUT } else { reqwest::Method::POST },
            headers: self.http_headers.parse(headers)?.unwrap_or_default(),
            ca: self.authority()?,
            lanes: self.http_lanes.number(1..=1024)?.unwrap_or(8),
            round_robin: self.http_distribution.choice(&[("hash", false), ("round_robin", true)])?.unwrap_or(false),
            retry_interval: self.http_retry_interval.duration()?,
            dead_letter_statuses,
        })
    }
}

fn short_name(text: &str) -> Result<String, &'static str> {
    (text.len() <= amqp::MAX_NAME_BYTES).then(|| text.to_owned()).ok_or("expected at most 255 bytes")
}

fn headers(text: &str) -> Result<HeaderMap, &'static str> {
    let header = |line: &str| {
        let (name, value) = line.split_once(':')?;
        let mut value = HeaderValue::from_str(value.trim()).ok()?;
        value.set_sensitive(true);
        Some((name.trim().parse::<HeaderName>().ok()?, value))
    };
    let lines = text.split(['\n', '|']).filter(|line| !line.trim().is_empty());
    lines.map(header).collect::<Option<_>>().ok_or("expected `Name: value`, with | or a line break between several")
}
