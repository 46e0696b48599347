//! All that a Query event says of its session, for running the statement again.

use super::little_endian;
use super::query::{Query, status};

/// The bits of the session's options that a server logs. The last three are MariaDB's.
pub mod option {
    pub const AUTO_IS_NULL: u64 = 1 << 14;
    pub const NO_FOREIGN_KEY_CHECKS: u64 = 1 << 26;
    pub const NO_CHECK_CONSTRAINT_CHECKS: u64 = 1 << 15;
    pub const EXPLICIT_DEFAULTS_FOR_TIMESTAMP: u64 = 1 << 24;
    pub const INSERT_HISTORY: u64 = 1 << 30;
}

/// Charsets, collations and the locale go by the server's numbers for them.
#[derive(Default)]
pub struct Settings<'a> {
    pub options: u64,
    /// The client's charset, and the collations of the connection and the server.
    pub charsets: Option<[u64; 3]>,
    /// It is logged only if the statement has used it.
    pub time_zone: Option<&'a [u8]>,
    pub locale: u64,
    pub microseconds: u64,
    /// These two are MySQL's.
    pub explicit_defaults_for_timestamp: Option<bool>,
    pub utf8mb4_collation: Option<u64>,
    /// The collations that MariaDB's `character_set_collations` makes the defaults of their charsets.
    pub default_collations: Vec<u64>,
}

impl<'a> Settings<'a> {
    pub fn of(query: &Query<'a>) -> Self {
        let mut settings = Self::default();
        for (code, value) in query.status_variables() {
            match code {
                status::FLAGS2 => settings.options = little_endian(value),
                status::CHARSET => settings.charsets = Some([0, 2, 4].map(|at| little_endian(&value[at..at + 2]))),
                status::TIME_ZONE => settings.time_zone = Some(&value[1..]),
                status::LC_TIME_NAMES => settings.locale = little_endian(value),
                status::MICROSECONDS | status::HRNOW => settings.microseconds = little_endian(value),
                status::EXPLICIT_DEFAULTS_FOR_TIMESTAMP => {
                    settings.explicit_defaults_for_timestamp = Some(value != [0])
                }
                status::DEFAULT_COLLATION_FOR_UTF8MB4 => settings.utf8mb4_collation = Some(little_endian(value)),
                status::CHARACTER_SET_COLLATIONS => {
                    settings.default_collations = value[1..].chunks(4).map(|pair| little_endian(&pair[2..])).collect();
                }
                _ => {}
            }
        }
        settings
    }

    pub fn has(&self, option: u64) -> bool {
        self.options & option != 0
    }
}
