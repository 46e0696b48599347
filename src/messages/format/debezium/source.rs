//! The member `source`, which says where a change is in the log. Its text is kept in pieces that rarely change.

use crate::base::escape;
use crate::binlog::format::Flavour;
use crate::binlog::gtid::Gtid;
use crate::binlog::position::Coordinates;
use crate::change::Origin;
use crate::messages::format::json::write_number;
use crate::schema::sql::TableName;

pub fn connector(flavour: Flavour) -> &'static str {
    match flavour {
        Flavour::MariaDb => "mariadb",
        Flavour::MySql => "mysql",
    }
}

/// A table's names as JSON.
pub struct TableSource {
    database: Vec<u8>,
    table: Vec<u8>,
}

impl TableSource {
    /// The table is empty for a database.
    pub fn new(name: &TableName) -> Self {
        let table = Some(&name.table).filter(|table| !table.is_empty());
        Self {
            database: serde_json::json!(name.database).to_string().into_bytes(),
            table: serde_json::json!(table).to_string().into_bytes(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Moment {
    micros: u64,
    flavour: Flavour,
    is_loaded: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Place {
    transaction_end: Coordinates,
    stamp: u32,
    server_id: u32,
}

#[derive(Clone, Default)]
pub struct SourceWriter {
    name: String,
    moment: Option<Moment>,
    /// From the start to the key `db`.
    before_database: Vec<u8>,
    /// From there to the key `table`.
    before_table: Vec<u8>,
    place: Option<Place>,
    /// A transaction in a relay log can span files.
    file: String,
    /// From there to the key `pos`.
    before_position: Vec<u8>,
}

impl SourceWriter {
    /// `name` needs no escaping.
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    /// Writes all but the value of its last key, `query`, and the closing brace.
    #[inline(always)]
    pub fn write_up_to_query(&mut self, origin: &Origin, table: &TableSource, out: &mut Vec<u8>) {
        let transaction = origin.transaction;
        let micros = transaction.commit_micros.map_or(u64::from(origin.timestamp) * 1_000_000, u64::from);
        let moment = Moment { micros, flavour: origin.flavour, is_loaded: origin.load.is_some() };
        if self.moment != Some(moment) {
            self.spell_moment(moment);
        }
        let place = Place { transaction_end: transaction.end, stamp: transaction.stamp, server_id: origin.server_id };
        if self.place != Some(place) || self.file != origin.file || moment.is_loaded {
            self.place = Some(place).filter(|_| !moment.is_loaded);
            self.spell_place(origin);
        }
        out.extend_from_slice(&self.before_database);
        out.extend_from_slice(&table.database);
        out.extend_from_slice(&self.before_table);
        out.extend_from_slice(&table.table);
        out.extend_from_slice(&self.before_position);
        write_number(origin.offset, out);
        out.extend_from_slice(b",\"row\":");
        write_number(if moment.is_loaded { 0 } else { origin.row }, out);
        let Some(thread) = origin.thread_id else { return out.extend_from_slice(b",\"thread\":null,\"query\":") };
        out.extend_from_slice(b",\"thread\":");
        write_number(thread, out);
        out.extend_from_slice(b",\"query\":");
    }

    fn spell_moment(&mut self, moment: Moment) {
        self.moment = Some(moment);
        let mut digits = itoa::Buffer::new();
        let version = concat!("\"source\":{\"version\":\"", env!("CARGO_PKG_VERSION"), "\",\"connector\":\"");
        let snapshot =
            if moment.is_loaded { ",\"snapshot\":\"true\",\"db\":" } else { ",\"snapshot\":\"false\",\"db\":" };
        let millis = digits.format(moment.micros / 1000);
        let parts =
            [version, connector(moment.flavour), "\",\"name\":\"", &self.name, "\",\"ts_ms\":", millis, snapshot];
        self.before_database.clear();
        parts.iter().for_each(|part| self.before_database.extend_from_slice(part.as_bytes()));

        let text = &mut self.before_table;
        text.clear();
        text.extend_from_slice(b",\"sequence\":null,\"ts_us\":");
        write_number(moment.micros, text);
        text.extend_from_slice(b",\"ts_ns\":");
        write_number(moment.micros.saturating_mul(1000), text);
        text.extend_from_slice(b",\"table\":");
    }

    #[inline]
    fn spell_place(&mut self, origin: &Origin) {
        origin.file.clone_into(&mut self.file);
        let text = &mut self.before_position;
        text.clear();
        text.extend_from_slice(b",\"server_id\":");
        write_number(origin.server_id, text);
        text.extend_from_slice(b",\"gtid\":");
        match &origin.transaction.gtid {
            None => text.extend_from_slice(b"null"),
            // Each transaction has one, so this goes without the formatting machinery.
            Some(Gtid::MariaDb(gtid)) => {
                for (mark, number) in [(b'"', gtid.domain.into()), (b'-', gtid.server.into()), (b'-', gtid.sequence)] {
                    text.push(mark);
                    write_number(number, text);
                }
                text.push(b'"');
            }
            Some(gtid) => escape::json_string(gtid.to_string(), text),
        }
        text.extend_from_slice(b",\"file\":");
        escape::json_string(origin.file, text);
        text.extend_from_slice(b",\"pos\":");
    }
}
