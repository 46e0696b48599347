//! The options of Maxwell's producers, as settings.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::options::PRODUCER_PREFIXES;
use super::sources::{KINESIS_FILE, kinesis_library_options};
use crate::base::settings::KAFKA_PREFIX;
use crate::base::settings::url::parse_url;
use crate::base::settings::value::parse_flag;
use crate::run::config::names::Values;

const RABBITMQ_ADDRESS: [&str; 6] =
    ["rabbitmq_host", "rabbitmq_port", "rabbitmq_user", "rabbitmq_pass", "rabbitmq_virtual_host", "rabbitmq_use_ssl"];

/// Takes the producers' options out of `options`, and adds to `settings`.
pub struct ProducerTranslation<'a> {
    pub options: &'a mut Values,
    pub settings: &'a mut Values,
    pub notes: &'a mut Vec<String>,
}

impl ProducerTranslation<'_> {
    pub fn run(mut self) -> Result<(), String> {
        let rabbitmq = rabbitmq_url(self.options);
        self.options.retain(|option, _| !RABBITMQ_ADDRESS.contains(&option.as_str()));
        let brokers = self.take("kafka.bootstrap.servers", "");
        let file = self.take("output_file", "");
        let producer = self.take("producer", "stdout").to_lowercase();
        let url = match producer.as_str() {
            "stdout" | "profiler" => producer.clone(),
            "rabbitmq" => rabbitmq?,
            "kafka" => format!("kafka://{}", brokers.replace(' ', "")),
            "file" => {
                let path = std::path::absolute(file).map_err(|_| "producer=file needs output_file")?;
                format!("file://{}", path.display())
            }
            "redis" => self.take_redis()?,
            "kinesis" => self.take_kinesis()?,
            other => {
                return Err(format!(
                    "binferry cannot honour producer={other}; it has stdout, file, rabbitmq, kafka, kinesis, redis and \
                     profiler"
                ));
            }
        };
        self.set("PRODUCER_HOST", url);
        self.take_kafka_properties(producer == "kafka");
        self.take_other_producers(&producer);
        match self.take("producer_ack_timeout", "0").trim() {
            "0" | "" => {}
            milliseconds => self.set("PRODUCER_TIMEOUT", format!("{milliseconds}ms")),
        }
        Ok(())
    }

    fn take(&mut self, option: &str, default: &str) -> String {
        self.options.remove(option).unwrap_or(default.to_owned())
    }

    fn set(&mut self, name: &str, value: impl Into<String>) {
        self.settings.insert(name.to_owned(), value.into());
    }

    fn keep_names(&mut self, options: &[&str]) {
        for option in options {
            if let Some(value) = self.options.remove(*option) {
                self.set(&option.to_uppercase(), value);
            }
        }
    }

    fn take_redis(&mut self) -> Result<String, String> {
        let command = self.take("redis_type", "pubsub");
        // The key's older names win, whatever the type is.
        let names = ["redis_pub_channel", "redis_list_key", "redis_stream_key", "redis_key"];
        let key =
            names.map(|option| self.options.remove(option)).into_iter().flatten().next().unwrap_or("maxwell".into());
        self.options.remove("kafka_topic");
        self.set("PRODUCER_QUEUE_NAME", key);
        self.set("REDIS_TYPE", command);
        self.keep_names(&["redis_stream_json_key", "redis_sentinels", "redis_sentinel_master_name"]);

        let host = self.take("redis_host", "localhost");
        let host = if host.contains(':') { format!("[{}]", host.trim()) } else { host };
        let port = self.take("redis_port", "6379");
        let database = self.take("redis_database", "0");
        let address = format!("{}:{}/{}", host.trim(), port.trim(), database.trim());
        if parse_url(&format!("redis://{address}")).is_err() || database.trim().parse::<u32>().is_err() {
            return Err("redis_host, redis_port and redis_database do not make a valid address".into());
        }
        Ok(match self.take("redis_auth", "") {
            password if password.is_empty() => format!("redis://{address}"),
            password => format!("redis://:{}@{address}", escaped(password)),
        })
    }

    fn take_kinesis(&mut self) -> Result<String, String> {
        let stream = self.options.remove("kinesis_stream").ok_or("producer=kinesis needs kinesis_stream")?;
        self.keep_names(&["kinesis_md5_keys"]);
        let mut library = kinesis_library_options()?;
        // The library aggregates unless it is told not to. With no file, single records are what all consumers read.
        let default = if library.is_empty() { "false" } else { "true" };
        let aggregation = library.remove("AggregationEnabled").unwrap_or(default.into());
        let aggregates = parse_flag(aggregation.trim())
            .ok_or(format!("{KINESIS_FILE}: AggregationEnabled must be true or false"))?;
        self.set("KINESIS_AGGREGATION", if aggregates { "kpl" } else { "none" });
        if let Some(region) = library.remove("Region") {
            self.set("AWS_REGION", region.trim());
        }
        let port = library.remove("KinesisPort").unwrap_or("443".into());
        if let Some(host) = library.remove("KinesisEndpoint").filter(|host| !host.trim().is_empty()) {
            self.set("AWS_ENDPOINT_URL_KINESIS", format!("https://{}:{}", host.trim(), port.trim()));
        }
        if !library.is_empty() {
            self.notes
                .push(format!("of {KINESIS_FILE}, only the region, the endpoint and AggregationEnabled are used"));
        }
        Ok(format!("kinesis://{}", stream.trim()))
    }

    fn take_kafka_properties(&mut self, is_used: bool) {
        let properties: Vec<_> = self.options.extract_if(.., |option, _| option.starts_with("kafka.")).collect();
        for (option, value) in properties {
            let property = &option["kafka.".len()..];
            if !matches!(property, "acks" | "retries" | "enable.idempotence") {
                self.set(&format!("{KAFKA_PREFIX}{}", property.replace('.', "_").to_uppercase()), value);
            } else if is_used {
                self.notes.push(format!(
                    "{option} is overruled: binferry is idempotent, waits for all replicas and retries until they answer"
                ));
            }
        }
    }

    fn take_other_producers(&mut self, chosen: &str) {
        for (producer, prefixes) in PRODUCER_PREFIXES.iter().filter(|(producer, _)| *producer != chosen) {
            let is_its_own = |option: &String, _: &mut String| prefixes.iter().any(|prefix| option.starts_with(prefix));
            for (option, _) in self.options.extract_if(.., is_its_own) {
                self.notes.push(format!("{option} has no effect: the producer is not {producer}"));
            }
        }
    }
}

fn escaped(text: String) -> String {
    utf8_percent_encode(&text, NON_ALPHANUMERIC).to_string()
}

/// Each option that is given takes the place of its part of `rabbitmq_uri`.
fn rabbitmq_url(options: &mut Values) -> Result<String, String> {
    const WRONG: &str = "rabbitmq_uri, rabbitmq_host and rabbitmq_port do not make a valid address";
    let uri = options.remove("rabbitmq_uri").unwrap_or("amqp://localhost".into());
    let mut url = parse_url(&uri).map_err(|problem| format!("rabbitmq_uri: {problem}"))?;
    let mut take = |option: &str| options.remove(option);
    if let Some(host) = take("rabbitmq_host") {
        url.set_host(Some(&host)).map_err(|_| WRONG)?;
    }
    if let Some(port) = take("rabbitmq_port") {
        url.set_port(Some(port.parse().map_err(|_| WRONG)?)).map_err(|()| WRONG)?;
    }
    let user = take("rabbitmq_user").map(escaped).or(Some(url.username().to_owned()).filter(|user| !user.is_empty()));
    let password = take("rabbitmq_pass").map(escaped).or(url.password().map(str::to_owned));
    url.set_username(user.as_deref().unwrap_or("guest")).map_err(|()| WRONG)?;
    url.set_password(password.as_deref().or(Some("guest"))).map_err(|()| WRONG)?;
    if let Some(vhost) = take("rabbitmq_virtual_host") {
        url.set_path(&escaped(vhost));
    }
    // As in Maxwell, the option can turn TLS on, and never off.
    if parse_flag(&take("rabbitmq_use_ssl").unwrap_or("false".into()))
        .ok_or("rabbitmq_use_ssl must be true or false")?
    {
        url.set_scheme("amqps").map_err(|()| WRONG)?;
    }
    Ok(url.into())
}
