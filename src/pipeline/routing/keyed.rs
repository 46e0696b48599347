//! How a sink's routing applies to a format that has keys of its own.

use super::router::Routing;
use crate::pipeline::message::Route;
use crate::schema::sql::TableName;

#[derive(Clone)]
pub struct KeyedRouting {
    /// What is left of the sink's own routing. It writes no key where the format does.
    pub rest: Routing,
    pub wants_keys: bool,
    pub takes_tombstones: bool,
    /// The key chooses the partition.
    hashes_keys: bool,
}

impl KeyedRouting {
    pub fn of(routing: Routing) -> Self {
        let keyless = Self { rest: Routing::None, wants_keys: false, takes_tombstones: false, hashes_keys: false };
        let partitioned = Self { wants_keys: true, takes_tombstones: true, ..keyless.clone() };
        match routing {
            Routing::Partitions(partitioning, ..) if !partitioning.is_stated => {
                Self { hashes_keys: true, ..partitioned }
            }
            Routing::Partitions(partitioning, hash, _) => {
                Self { rest: Routing::Partitions(partitioning, hash, None), ..partitioned }
            }
            Routing::Lanes(Some(_)) => Self { rest: Routing::Lanes(None), wants_keys: true, ..keyless },
            rest => Self { rest, ..keyless },
        }
    }

    /// `route` is what the rest has given. Messages with no key stay together by their table, and so in order.
    pub fn route(&self, route: Route, key: &[u8], table: &TableName) -> Route {
        match key {
            _ if !self.hashes_keys => route,
            [] => Route::to(kafka_hash(table.to_string().as_bytes())),
            key => Route::to(kafka_hash(key)),
        }
    }
}

/// As Kafka's client for Java hashes a key.
pub fn kafka_hash(key: &[u8]) -> u32 {
    murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7FFF_FFFF
}
