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
}

fn status_variable<'a>(input: &'a [u8], session: &mut Session) -> Parsed<'a, bool> {
    let (mut rest, code) = le_u8(input)?;
    match code {
        1 => (rest, session.sql_mode) = le_u64(rest)?,
        3 => (rest, (session.auto_increment_step, session.auto_increment_offset)) = (le_u16, le_u16).parse(rest)?,
        4 => {
            let (after, (client, connection, server)) = (le_u16, le_u16, le_u16).parse(rest)?;
            session.client_charset = Charset::of_collation(client.into()).unwrap_or(Charset::Utf8mb4);
            session.connection_charset = Charset::of_collation(connection.into()).unwrap_or(Charset::Utf8mb4);
            session.server_charset = Charset::of_collation(server.into());
            rest = after;
        }
        16 | 19 | 20 => (rest, _) = bytes(rest, 1)?,
        7 | 8 | 18 => (rest, _) = bytes(rest, 2)?,
        13 | 128 => (rest, _) = bytes(rest, 3)?,
        0 | 10 => (rest, _) = bytes(rest, 4)?,
        9 | 129 => (rest, _) = bytes(rest, 8)?,
        12 => (rest, ()) = database_names(rest)?,
        17 => {
            (rest, _) = bytes(rest, 8)?;
            session.has_ddl_xid = true;
        }
        5 | 6 => (rest, _) = prefixed(rest, 1)?,
        11 => (rest, _) = prefixed(prefixed(rest, 1)?.0, 1)?,
        130 => (rest, _) = le_u8(rest).and_then(|(rest, flags)| bytes(rest, if flags & 0x0C == 0 { 0 } else { 8 }))?,
        131 => (rest, _) = le_u8(rest).and_then(|(rest, count)| bytes(rest, 4 * u64::from(count)))?,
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
    Text(Option<Charset>, &'a [u8]),
    Double(f64),
    Signed(i64),
    Unsigned(u64),
    Decimal { precision: u8, scale: u8, packed: &'a [u8] },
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
    let value = match (kind, raw) {
        (0, _) => UserValue::Text(Charset::of_collation(collation.into()), raw),
        (1, _) => UserValue::Double(f64::from_bits(le_u64(raw)?.1)),
        (2, _) if flags.first().is_some_and(|flags| flags & 1 == 1) => UserValue::Unsigned(le_u64(raw)?.1),
        (2, _) => UserValue::Signed(le_u64(raw)?.1.cast_signed()),
        (4, &[precision, scale, ref packed @ ..]) => UserValue::Decimal { precision, scale, packed },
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
