//! From an `http://` URL to the sink.

use std::time::Duration;

use url::Url;

use super::client::HttpTransport;
use super::settings::{Settings, Style};
use crate::base::error::{Error, Result};
use crate::base::net;
use crate::base::settings::{Setting, settings_of};
use crate::base::tls::{Tls, TlsSettings};
use crate::messages::sink::lanes::{LaneOptions, Lanes};
use crate::messages::sink::{Carriage, Sink, SinkConfig, SinkContext, SinkSettings, SinkUrl};
use crate::pipeline::destination::CHECK_DESTINATION;
use crate::pipeline::message::Encoding;
use crate::pipeline::retry::RetryPolicy;
use crate::pipeline::routing::Routing;

pub struct HttpConfig {
    url: Url,
    settings: Settings,
    tls: Tls,
}

impl SinkConfig for HttpConfig {
    fn new(destination: &SinkUrl) -> Result<Self> {
        let url = destination.url()?;
        let settings: Settings = destination.pairs.parse()?;
        if !settings.http_dead_letter_statuses.is_empty() && !destination.pairs.is_set("DEAD_LETTER_FILE") {
            return Err(destination.pairs.invalid("DEAD_LETTER_FILE", "HTTP_DEAD_LETTER_STATUSES needs it"));
        }
        Ok(Self { url, settings, tls: Tls::load(destination.pairs)? })
    }

    fn settings() -> Vec<Setting> {
        [settings_of::<Settings>(), settings_of::<TlsSettings>()].into_iter().flatten().collect()
    }

    fn build(&self, context: &SinkContext) -> Result<Box<dyn Sink>> {
        let transport = HttpTransport::new(&self.url, &self.settings, &self.tls, &context.settings)?;
        let options = LaneOptions {
            count: self.settings.http_lanes.unwrap_or(8),
            distribution: self.settings.http_distribution,
            // Delivery sees that a lane is blocked, and gives up for all of them.
            retry: RetryPolicy { timeout: None, fixed_pause: self.settings.http_retry_interval },
        };
        Ok(Box::new(Lanes::new(transport, options, context)))
    }

    /// Foxtrot's batches are JSON arrays of messages.
    fn encoding(&self) -> Option<Encoding> {
        (self.settings.http_style == Style::Foxtrot).then_some(Encoding::JSON)
    }

    fn carriage(&self, common: &SinkSettings) -> Carriage {
        let is_plain = self.settings.http_style == Style::Json && common.batch_rows == 1;
        if is_plain { Carriage::BodiesAndHeaders } else { Carriage::Lines }
    }

    fn routing(&self) -> Routing {
        let has_keys = self.settings.http_style == Style::Dmux;
        Routing::Lanes(has_keys.then(|| self.settings.kafka_key_format.writer()))
    }

    /// Any request would be a message, so only the connection is tried.
    fn check(&self, sink: &mut dyn Sink, timeout: Duration) -> Result<()> {
        let host = self.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let port = self.url.port_or_known_default().unwrap_or(80);
        net::connect(host, port, timeout).map(drop).map_err(|error| {
            let message = format!("{} cannot be reached: {error}", sink.describe());
            Error::unavailable(message).with_remedy(CHECK_DESTINATION)
        })
    }
}
