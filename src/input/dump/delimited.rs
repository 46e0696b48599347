//! Rows as `SELECT … INTO OUTFILE` writes them, turned into INSERT statements.

use std::io::{self, BufRead, Cursor, Read};
use std::sync::Arc;

use base64::Engine;

use super::flaw::flaw;
use crate::base::escape::sql_string;
use crate::binlog::charset::Charset;
use crate::schema::dump::Dump;
use crate::schema::sql::ddl::DataType;
use crate::schema::sql::quote_identifier;
use crate::schema::{ColumnDef, NameCase, TableDef};

const STATEMENT_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub struct Separators {
    pub field: Vec<u8>,
    pub line: Vec<u8>,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    /// For each value, its length if it is written with no escapes, as MariaDB writes a BIT.
    pub raw_lengths: Vec<Option<usize>>,
}

impl Default for Separators {
    fn default() -> Self {
        Self { field: b"\t".into(), line: b"\n".into(), quote: None, escape: Some(b'\\'), raw_lengths: Vec::new() }
    }
}

/// `None` is NULL.
pub type Row = Vec<Option<Vec<u8>>>;

impl Separators {
    /// `None` at the end of the file.
    pub fn read_row(&self, input: &mut dyn BufRead) -> io::Result<Option<Row>> {
        let (Some(&line_end), false) = (self.line.last(), self.field.is_empty()) else {
            return Err(flaw("its rows have no separators"));
        };
        let mut text = Vec::new();
        let mut row = Row::new();
        let (mut value, mut start, mut at, mut is_quoted) = (Vec::new(), 0, 0, false);
        loop {
            if at == text.len() && input.read_until(line_end, &mut text)? == 0 {
                let cut = io::Error::new(io::ErrorKind::UnexpectedEof, "it ends inside a row");
                return if text.is_empty() { Ok(None) } else { Err(cut) };
            }
            let rest = &text[at..];
            let is_end = |rest: &[u8]| rest.starts_with(&self.line) || rest.starts_with(&self.field);
            let is_null = at == start && rest.get(..2).is_some_and(|first| self.is_null(first) && is_end(&rest[2..]));
            let is_raw =
                self.raw_lengths.get(row.len()).is_some_and(|length| length.is_some_and(|length| at < start + length));
            let is_quote = |byte: u8| Some(byte) == self.quote;
            at += match *rest {
                _ if is_null => 2,
                [first, ..] if is_raw && !self.is_null(&text[start..at]) => {
                    value.push(first);
                    1
                }
                [first, ..] if is_quote(first) && at == start => {
                    is_quoted = true;
                    1
                }
                [first, second, ..] if is_quoted && is_quote(first) && is_quote(second) => {
                    value.push(first);
                    2
                }
                [first, ..] if is_quoted && is_quote(first) => {
                    is_quoted = false;
                    1
                }
                [first, second, ..] if Some(first) == self.escape => {
                    value.push(unescaped(second));
                    2
                }
                _ if !is_quoted && is_end(rest) => {
                    row.push(Some(std::mem::take(&mut value)).filter(|_| !self.is_null(&text[start..at])));
                    if rest.starts_with(&self.line) {
                        return Ok(Some(row));
                    }
                    start = at + self.field.len();
                    self.field.len()
                }
                _ => {
                    value.push(rest[0]);
                    1
                }
            };
        }
    }

    fn is_null(&self, written: &[u8]) -> bool {
        self.escape.is_some_and(|escape| written == [escape, b'N'])
            || written == b"NULL" && (self.quote.is_some() || self.escape.is_none())
    }
}

fn unescaped(byte: u8) -> u8 {
    match byte {
        b'0' => 0,
        b'b' => 8,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'Z' => 0x1A,
        _ => byte,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    /// It is in the charset of the script.
    Text,
    /// It is UTF-8, which the server would not take as plain bytes.
    Utf8,
    Bytes,
    Hex,
    Base64,
    /// The server takes no value for it.
    Unwanted,
}

impl Encoding {
    pub fn of(column: &ColumnDef) -> Self {
        match column.data_type {
            DataType::Bit | DataType::Geometry(_) | DataType::Vector => Self::Bytes,
            DataType::Json | DataType::Uuid | DataType::Inet4 | DataType::Inet6 => Self::Utf8,
            _ if column.charset == Some(Charset::Binary) => Self::Bytes,
            _ => Self::Text,
        }
    }

    fn write(self, value: Vec<u8>, out: &mut Vec<u8>) -> io::Result<()> {
        let bytes = match self {
            Self::Hex => const_hex::decode(value).ok(),
            Self::Base64 => {
                let digits: Vec<_> = value.into_iter().filter(|byte| !byte.is_ascii_whitespace()).collect();
                base64::engine::general_purpose::STANDARD.decode(digits).ok()
            }
            _ => Some(value),
        };
        out.extend_from_slice(match self {
            Self::Text => b"",
            Self::Utf8 => b"_utf8mb4",
            _ => b"_binary",
        });
        sql_string(&bytes.ok_or_else(|| flaw("a value is not encoded as the dump says"))?, out);
        Ok(())
    }
}

/// The name and the definition of the table that a script leaves, if it leaves one.
pub fn table_in(script: &[u8]) -> Option<(String, Arc<TableDef>)> {
    let dump = Dump::read(script, Some("any"), NameCase::Sensitive, |_, _, _| {}).ok()?;
    dump.schema.tables().next().map(|(name, table)| (name.table.clone(), table.clone()))
}

/// The form of one table's rows.
#[derive(Clone)]
pub struct Delimited {
    pub table: String,
    pub columns: Vec<(String, Encoding)>,
    pub separators: Separators,
    /// The first line has the names of the columns.
    pub has_header: bool,
}

impl Delimited {
    pub fn inserts(self, input: Box<dyn BufRead>) -> impl Read {
        Inserts { form: self, input, statement: Cursor::default() }
    }

    fn write_row(&self, row: Row, out: &mut Vec<u8>) -> io::Result<()> {
        if row.len() != self.columns.len() {
            return Err(flaw(format!("a row has {} values for {} columns", row.len(), self.columns.len())));
        }
        let mut separator = b'(';
        for (value, (_, encoding)) in
            row.into_iter().zip(&self.columns).filter(|(_, column)| column.1 != Encoding::Unwanted)
        {
            out.push(std::mem::replace(&mut separator, b','));
            match value {
                Some(value) => encoding.write(value, out)?,
                None => out.extend_from_slice(b"NULL"),
            }
        }
        out.push(b')');
        Ok(())
    }

    /// It is empty at the end of the file.
    fn next_statement(&mut self, input: &mut dyn BufRead) -> io::Result<Vec<u8>> {
        if std::mem::take(&mut self.has_header) {
            Separators { raw_lengths: Vec::new(), ..self.separators.clone() }.read_row(input)?;
        }
        let mut sql = Vec::new();
        while sql.len() < STATEMENT_BYTES
            && let Some(row) = self.separators.read_row(input)?
        {
            if sql.is_empty() {
                let wanted = self.columns.iter().filter(|(_, encoding)| *encoding != Encoding::Unwanted);
                let names: Vec<_> = wanted.map(|(name, _)| quote_identifier(name)).collect();
                sql = format!("INSERT INTO {} ({}) VALUES ", quote_identifier(&self.table), names.join(",")).into();
            } else {
                sql.push(b',');
            }
            self.write_row(row, &mut sql)?;
        }
        if !sql.is_empty() {
            sql.extend_from_slice(b";\n");
        }
        Ok(sql)
    }
}

struct Inserts {
    form: Delimited,
    input: Box<dyn BufRead>,
    statement: Cursor<Vec<u8>>,
}

impl Read for Inserts {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.statement.fill_buf()?.is_empty() {
            self.statement = Cursor::new(self.form.next_statement(&mut self.input)?);
        }
        self.statement.read(buffer)
    }
}
