//! The templates of one pipeline.

use std::sync::Arc;

use super::outbox::{Outbox, OutboxColumn};
use super::template::Template;
use super::topics::Topics;
use crate::change::pattern::ColumnPattern;
use crate::schema::sql::quote_identifier;

/// The headers of an outbox's events.
pub mod header_name {
    pub const ID: &str = "id";
    pub const TYPE: &str = "type";
    pub const KEY: &str = "key";
    pub const TOPIC: &str = "topic";
    pub const CONTENT_TYPE: &str = "content-type";
}

#[derive(Clone, Default)]
pub struct Addressing {
    /// The queue, routing key, topic or key. `None` if the sink has one for all messages.
    pub address: Option<Template>,
    pub ddl_address: Option<Template>,
    pub headers: Vec<HeaderRule>,
    /// Set for a format that names its own.
    pub topics: Option<Topics>,
    pub outbox: Option<Outbox>,
}

#[derive(Clone)]
pub struct HeaderRule {
    pub name: Arc<str>,
    pub value: Template,
    /// The receiver chooses consumers by it.
    pub is_route: bool,
}

impl Addressing {
    pub fn is_empty(&self) -> bool {
        self.templates().next().is_none() && self.outbox.is_none()
    }

    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.address.iter().chain(&self.ddl_address).chain(self.headers.iter().map(|header| &header.value))
    }

    /// The columns whose values choose who gets a message.
    pub fn routing_columns(&self) -> impl Iterator<Item = &str> {
        let headers = self.headers.iter().filter(|header| header.is_route).map(|header| &header.value);
        self.address.iter().chain(headers).flat_map(Template::columns).map(|(name, _)| name)
    }

    pub fn columns(&self) -> impl Iterator<Item = &str> {
        let of_outbox =
            self.outbox.iter().flat_map(|outbox| OutboxColumn::ALL.map(|(_, column)| outbox.column(column)));
        self.templates().flat_map(Template::columns).map(|(name, _)| name).chain(of_outbox)
    }

    /// Whether values can make up addresses without end.
    pub fn has_open_addresses(&self) -> bool {
        let is_open =
            |address: &Template| address.columns().next().is_some() || address.has_topic() && self.outbox.is_some();
        self.address.as_ref().is_some_and(is_open)
    }

    /// The columns that some table must have, so that a mistyped one is found.
    pub fn column_rules(&self) -> Vec<ColumnPattern> {
        let needed = self.templates().flat_map(Template::columns).filter(|(_, may_be_absent)| !may_be_absent);
        let rules =
            needed.flat_map(|(name, _)| ColumnPattern::list(&format!("*.*.{}", quote_identifier(name)))).flatten();
        rules.chain(self.outbox.iter().flat_map(|outbox| outbox.rules.clone())).collect()
    }
}
