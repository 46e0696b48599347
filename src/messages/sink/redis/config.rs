//! From a `redis://` URL to the sink.

use super::publisher::RedisPublisher;
use super::server::{Location, Sentinels, Server};
use super::settings::{Address, Command, Settings};
use crate::base::error::Result;
use crate::base::settings::url::unescaped;
use crate::base::settings::{Pairs, Secret, Setting, settings_of};
use crate::base::tls::{Tls, TlsSettings};
use crate::change::addressing::{Addressing, Template};
use crate::messages::sink::{Carriage, Sink, SinkConfig, SinkContext, SinkSettings, SinkUrl, address_in};

pub struct RedisConfig {
    server: Server,
    settings: Settings,
    /// `None` if all messages have one.
    key: Option<Template>,
}

impl SinkConfig for RedisConfig {
    fn new(destination: &SinkUrl) -> Result<Self> {
        let pairs = destination.pairs;
        let wrong = || destination.invalid("expected redis://user:password@host:6379/0, where the last is a database");
        let key = address_in("PRODUCER_QUEUE_NAME", pairs)?.or(pairs.is_set("OUTBOX_TABLE").then(Template::of_topic));
        let url = destination.url()?;
        let address = Address::of(&url, 6379).filter(|_| url.query().is_none()).ok_or_else(wrong)?;
        let database = match url.path().trim_matches('/') {
            "" => 0,
            number => number.parse().map_err(|_| wrong())?,
        };
        let settings: Settings = pairs.parse()?;
        if settings.command == Command::Publish && settings.max_length.is_some() {
            return Err(pairs.invalid("REDIS_MAX_LENGTH", "pub/sub keeps nothing to trim; remove it"));
        }
        let mut user = Some(unescaped(url.username())).filter(|user| !user.is_empty());
        // As redis-cli reads it, a single word before the `@` is the password.
        let password = url.password().map(unescaped).or_else(|| user.take());
        let server = Server {
            location: sentinels(&settings, pairs)?.map_or(Location::Fixed(address), Location::Watched),
            tls: if url.scheme() == "rediss" { Some(Tls::load(pairs)?.connector()?) } else { None },
            user,
            password: password.map(Secret::new),
            database,
        };
        Ok(Self { server, settings, key: key.filter(|key| !key.is_constant()) })
    }

    fn settings() -> Vec<Setting> {
        [settings_of::<Settings>(), settings_of::<TlsSettings>()].into_iter().flatten().collect()
    }

    fn addressing(&self) -> Addressing {
        Addressing { address: self.key.clone(), ..Addressing::default() }
    }

    fn makes_addresses(&self) -> bool {
        self.settings.command != Command::Publish
    }

    fn carriage(&self, _common: &SinkSettings) -> Carriage {
        if self.settings.command == Command::Xadd { Carriage::BodiesAndHeaders } else { Carriage::Bodies }
    }

    fn build(&self, context: &SinkContext) -> Result<Box<dyn Sink>> {
        if !self.settings.sentinels.is_empty()
            && self.settings.replicas == 0
            && self.settings.command != Command::Publish
        {
            log::warn!("a failover of Redis can lose the latest changes; to prevent that, set REDIS_WAIT_REPLICAS=1");
        }
        Ok(Box::new(RedisPublisher::new(self.server.clone(), self.settings.clone(), context)))
    }
}

fn sentinels(settings: &Settings, pairs: &Pairs) -> Result<Option<Sentinels>> {
    match (&settings.primary_name, &settings.sentinels[..]) {
        (None, []) => Ok(None),
        (None, _) => Err(pairs.invalid("REDIS_SENTINEL_MASTER_NAME", "REDIS_SENTINELS needs it")),
        (Some(_), []) => Err(pairs.invalid("REDIS_SENTINELS", "REDIS_SENTINEL_MASTER_NAME needs it")),
        (Some(name), addresses) => Ok(Some(Sentinels {
            addresses: addresses.to_vec(),
            primary_name: name.clone(),
            password: settings.sentinel_password.clone(),
        })),
    }
}
