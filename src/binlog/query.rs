//! Query events, and the events that carry a statement's variables.

use nom::Parser;
use nom::number::complete::{le_u8, le_u16, le_u32, le_u64};

use super::charset::Charset;
use super::event::{Event, flag, kind};
use super::{Decoded, Malformed, Parsed, bytes, compress, prefixed};

/// The session settings that were logged with a statement.
#[derive(Debug, Clone, Copy)]
pub struct Session {
    pub sql_mode: u64,
    pub client_charset: Charset,
    /// What a literal is converted to before anything else.
    pub connection_charset: Charset,
    pub server_charset: Option<Charset>,
    /// MySQL committed the statement to its data dictionary, so it was not one that found nothing to do.
    pub has_ddl_xid: bool,
    /// The server is MySQL 8 or later, which gives that mark to all DDL that changes an InnoDB table.
    pub uses_ddl_xids: bool,
    pub auto_increment_step: u16,
    pub auto_increment_offset: u16,
}

impl Default for Session {
    fn default() -> Self {
        Self {
            sql_mode: 0,
            client_charset: Charset::Utf8mb4,
            connection_charset: Charset::Utf8mb4,
            server_charset: None,
            has_ddl_xid: false,
            uses_ddl_xids: false,
            auto_increment_step: 1,
            auto_increment_offset: 1,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Query<'a> {
    pub thread_id: u32,
    /// Not 0 when the statement failed and was logged all the same.
    pub error_code: u16,
    pub database: &'a str,
    /// In the client's charset.
    pub sql: &'a [u8],
    /// The statement used a temporary table, or the id of its connection.
    pub is_thread_specific: bool,
    status: &'a [u8],
}

impl<'a> Query<'a> {
    /// `inflated` receives the text of a compressed event.
    #[inline]
    pub fn parse(event: &Event<'a>, inflated: &'a mut Vec<u8>) -> Decoded<Self> {
        let (mut rest, (thread_id, _seconds, database_len, error_code, status_len)) =
            (le_u32, le_u32, le_u8, le_u16, le_u16).parse(event.body)?;
        if event.header.kind == kind::EXECUTE_LOAD_QUERY {
            (rest, _) = bytes(rest, 13)?;
        }
        let (rest, status) = bytes(rest, status_len.into())?;
        let (rest, database) = bytes(rest, database_len.into())?;
        let (mut sql, _nul) = le_u8(rest)?;
        if event.header.kind == kind::QUERY_COMPRESSED {
            compress::inflate_event(sql, inflated)?;
            sql = inflated;
        }
        let database = str::from_utf8(database).map_err(|_| Malformed::new("the database name is not UTF-8"))?;
        let is_thread_specific = event.header.flags & flag::THREAD_SPECIFIC != 0;
        Ok(Self { thread_id, error_code, database, sql, is_thread_specific, status })
    }

    /// Status variables have no lengths, so reading ends at the first unknown one, as it does in the server.
    pub fn session(&self) -> Session {
        let mut session = Session::default();
        let mut rest = self.status;
        while let Ok((after, true)) = status_variable(rest, &mut session) {
            rest = after;
        }
        session
    }

    /// Each variable's code, with all of its bytes.
    pub(super) fn status_variables(&self) -> impl Iterator<Item = (u8, &'a [u8])> + use<'a> {
        let mut rest = self.status;
        std::iter::from_fn(move || {
            let (after, true) = status_variable(rest, &mut Session::default()).ok()? else { return None };
            let variable = rest.split_off(..rest.len() - after.len())?;
            Some((variable[0], &variable[1..]))
        })
    }
}

/// The settings of the last statement, which the next one nearly always shares.
#[derive(Default)]
pub struct LastSession {
    status: Vec<u8>,
    session: Session,
}

impl LastSession {
    /// The same as [`Query::session`].
    #[inline]
    pub fn of(&mut self, query: &Query) -> &Session {
        if self.status != query.status {
            query.status.clone_into(&mut self.status);
            self.session = query.session();
        }
        &self.session
    }
}

/// The codes of status variables. The servers name them so, between `Q_` and often `_CODE`.
pub(super) mod status {
    pub const FLAGS2: u8 = 0;
    pub const SQL_MODE: u8 = 1;
    pub const AUTO_INCREMENT: u8 = 3;
    pub const CHARSET: u8 = 4;
    pub const TIME_ZONE: u8 = 5;
    pub const CATALOG_NZ: u8 = 6;
    pub const LC_TIME_NAMES: u8 = 7;
    pub const CHARSET_DATABASE: u8 = 8;
    pub const TABLE_MAP_FOR_UPDATE: u8 = 9;
    pub const MASTER_DATA_WRITTEN: u8 = 10;
    pub const INVOKER: u8 = 11;
    pub const UPDATED_DB_NAMES: u8 = 12;
    pub const MICROSECONDS: u8 = 13;
    pub const EXPLICIT_DEFAULTS_FOR_TIMESTAMP: u8 = 16;
    pub const DDL_LOGGED_WITH_XID: u8 = 17;
    pub const DEFAULT_COLLATION_FOR_UTF8MB4: u8 = 18;
    pub const SQL_REQUIRE_PRIMARY_KEY: u8 = 19;
    pub const DEFAULT_TABLE_ENCRYPTION: u8 = 20;
    pub const HRNOW: u8 = 128;
    pub const XID: u8 = 129;
    pub const GTID_FLAGS3: u8 = 130;
    pub const CHARACTER_SET_COLLATIONS: u8 = 131;
}

/// Reads one variable into the session, and gives whether its code is known.
#[inline(always)]
fn status_variable<'a>(input: &'a [u8], session: &mut Session) -> Parsed<'a, bool> {
    use status::*;
    let (mut rest, code) = le_u8(input)?;
    match code {
        SQL_MODE => (rest, session.sql_mode) = le_u64(rest)?,
        AUTO_INCREMENT => {
            (rest, (session.auto_increment_step, session.auto_increment_offset)) = (le_u16, le_u16).parse(rest)?
        }
        CHARSET => {
            let (after, (client, connection, server)) = (le_u16, le_u16, le_u16).parse(rest)?;
            session.client_charset = Charset::of_collation(client.into()).unwrap_or(Charset::Utf8mb4);
            session.connection_charset = Charset::of_collation(connection.into()).unwrap_or(Charset::Utf8mb4);
            session.server_charset = Charset::of_collation(server.into());
            rest = after;
        }
        DDL_LOGGED_WITH_XID => {
            (rest, _) = bytes(rest, 8)?;
            session.has_ddl_xid = true;
        }
        EXPLICIT_DEFAULTS_FOR_TIMESTAMP | SQL_REQUIRE_PRIMARY_KEY | DEFAULT_TABLE_ENCRYPTION => {
            (rest, _) = bytes(rest, 1)?
        }
        DEFAULT_COLLATION_FOR_UTF8MB4 => {
            (rest, _) = bytes(rest, 2)?;
            session.uses_ddl_xids = true;
        }
        LC_TIME_NAMES | CHARSET_DATABASE => (rest, _) = bytes(rest, 2)?,
        MICROSECONDS | HRNOW => (rest, _) = bytes(rest, 3)?,
        FLAGS2 | MASTER_DATA_WRITTEN => (rest, _) = bytes(rest, 4)?,
        TABLE_MAP_FOR_UPDATE | XID => (rest, _) = bytes(rest, 8)?,
        UPDATED_DB_NAMES => (rest, ()) = database_names(rest)?,
        TIME_ZONE | CATALOG_NZ => (rest, _) = prefixed(rest, 1)?,
        INVOKER => {
            let (after_user, _) = prefixed(rest, 1)?;
            (rest, _) = prefixed(after_user, 1)?;
        }
        GTID_FLAGS3 => {
            const COMMIT_OR_ROLLBACK_ALTER: u8 = 0x04 | 0x08;
            let (after, flags) = le_u8(rest)?;
            (rest, _) = bytes(after, if flags & COMMIT_OR_ROLLBACK_ALTER == 0 { 0 } else { 8 })?;
        }
        CHARACTER_SET_COLLATIONS => {
            let (after, count) = le_u8(rest)?;
            (rest, _) = bytes(after, 4 * u64::from(count))?;
        }
        _ => return Ok((rest, false)),
    }
    Ok((rest, true))
}

/// Skips the list of the databases that a statement changed.
fn database_names(input: &[u8]) -> Parsed<'_, ()> {
    const TOO_MANY_TO_LIST: u8 = 254;
    let (mut rest, count) = le_u8(input)?;
    for _ in 0..if count == TOO_MANY_TO_LIST { 0 } else { count } {
        let length = memchr::memchr(0, rest).unwrap_or(rest.len());
        (rest, _) = bytes(rest, length as u64 + 1)?;
    }
    Ok((rest, ()))
}

/// The first id that the next statement generates, if this Intvar event gives it.
pub fn insert_id(body: &[u8]) -> Decoded<Option<u64>> {
    const INSERT_ID: u8 = 2;
    let (_, (kind, value)) = (le_u8, le_u64).parse(body)?;
    Ok((kind == INSERT_ID).then_some(value))
}

pub enum UserValue<'a> {
    Null,
    /// With the number of its collation.
    Text(u32, &'a [u8]),
    Double(f64),
    Signed(i64),
    Unsigned(u64),
    Decimal {
        precision: u8,
        scale: u8,
        packed: &'a [u8],
    },
}

/// A User_var event: the variable's name and its value.
pub fn user_variable(body: &[u8]) -> Decoded<(&[u8], UserValue<'_>)> {
    let (rest, name) = prefixed(body, 4)?;
    let (rest, is_null) = le_u8(rest)?;
    if is_null != 0 {
        return Ok((name, UserValue::Null));
    }
    let (rest, (kind, collation)) = (le_u8, le_u32).parse(rest)?;
    let (flags, raw) = prefixed(rest, 4)?;
    const STRING: u8 = 0;
    const REAL: u8 = 1;
    const INTEGER: u8 = 2;
    const DECIMAL: u8 = 4;
    let is_unsigned = flags.first().is_some_and(|flags| flags & 1 == 1);
    let value = match (kind, raw) {
        (STRING, _) => UserValue::Text(collation, raw),
        (REAL, _) => UserValue::Double(f64::from_bits(le_u64(raw)?.1)),
        (INTEGER, _) if is_unsigned => UserValue::Unsigned(le_u64(raw)?.1),
        (INTEGER, _) => UserValue::Signed(le_u64(raw)?.1.cast_signed()),
        (DECIMAL, &[precision, scale, ref packed @ ..]) => UserValue::Decimal { precision, scale, packed },
        _ => return Err(Malformed::new("a user variable has an unknown type")),
    };
    Ok((name, value))
}

/// The statement text of an Annotate_rows or Rows_query event.
pub fn annotation<'a>(event: &Event<'a>) -> &'a [u8] {
    // MySQL's length byte is useless past 255.
    let skipped = usize::from(event.header.kind == kind::ROWS_QUERY);
    event.body.get(skipped..).unwrap_or_default()
}
