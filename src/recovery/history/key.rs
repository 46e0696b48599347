//! The key that was asked for, and its comparison with a row's.

use twox_hash::XxHash3_64;

use crate::base::error::{Error, Result};
use crate::binlog::Decoded;
use crate::binlog::value::{Codec, Scratch, Value};
use crate::change::{Image, TablePlan, plain_bytes};
use crate::schema::sql::same_name;

/// A row's key, as a hash of its values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct KeyId(pub u64);

impl KeyId {
    /// The key that was asked for, whatever the types of its columns.
    pub const WANTED: Self = Self(0);
}

pub struct WantedKey {
    pub parts: Vec<KeyPart>,
}

pub struct KeyPart {
    pub column: String,
    /// As it was typed.
    value: String,
}

/// Where one layout of the table has the key's columns.
pub struct KeyReader {
    pub columns: Vec<usize>,
    wanted: u64,
}

impl WantedKey {
    /// Each argument is `column=value`, or several of those joined by commas.
    pub fn parse(arguments: &[String]) -> Result<Self> {
        let mut parts: Vec<KeyPart> = Vec::new();
        for argument in arguments {
            // A comma that is in quotes, or that no further `column=` follows, is part of the value.
            let is_list = argument.split(',').all(|pair| pair.contains('=')) && !argument.contains(['\'', '"']);
            for pair in argument.splitn(if is_list { usize::MAX } else { 1 }, ',') {
                let wrong =
                    |problem: &str| Error::usage(format!("--key: {problem}, such as --key order_id=7 --key line=2"));
                let (column, value) = pair.split_once('=').ok_or_else(|| wrong("expected a column with its value"))?;
                let column = column.trim().trim_matches('`');
                if parts.iter().any(|part| same_name(&part.column, column)) {
                    return Err(wrong("expected each column once"));
                }
                parts.push(KeyPart { column: column.to_owned(), value: value.trim().to_owned() });
            }
        }
        Ok(Self { parts })
    }

    /// `None` if the layout lacks one of the columns.
    pub fn reader_for(&self, table: &TablePlan) -> Option<KeyReader> {
        let mut reader = KeyReader { columns: Vec::new(), wanted: 0 };
        for part in &self.parts {
            let column = table.layout.columns.iter().position(|column| same_name(&column.name, &part.column))?;
            reader.columns.push(column);
            reader.wanted = add(reader.wanted, part.as_stored(&table.layout.columns[column].codec).as_deref());
        }
        Some(reader)
    }
}

impl KeyPart {
    /// For a value that any column may have.
    pub fn of_value(value: &str) -> Self {
        Self { column: String::new(), value: value.to_owned() }
    }

    fn unquoted(&self) -> Option<&str> {
        ['\'', '"'].into_iter().find_map(|quote| self.value.strip_prefix(quote)?.strip_suffix(quote))
    }

    /// The value as [`comparable`] gives one of this column; `None` for NULL.
    pub fn as_stored(&self, codec: &Codec) -> Option<Vec<u8>> {
        if self.value == "NULL" {
            return None;
        }
        let text = self.unquoted().unwrap_or(&self.value);
        let hex =
            text.strip_prefix("0x").or_else(|| text.strip_prefix(['X', 'x'])?.strip_prefix('\'')?.strip_suffix('\''));
        Some(match codec {
            Codec::Bytes { padded_to } => {
                let mut bytes = hex.and_then(|digits| const_hex::decode(digits).ok()).unwrap_or_else(|| text.into());
                bytes.resize(bytes.len().max(usize::from(*padded_to)), 0);
                bytes
            }
            Codec::Signed | Codec::Unsigned | Codec::Bit | Codec::Year { .. } => {
                text.parse::<i128>().map_or_else(|_| text.into(), |number| number.to_string().into())
            }
            Codec::Decimal { .. } | Codec::Temporal(_) | Codec::Float | Codec::Double => {
                without_trailing_zeros(text.as_bytes()).into()
            }
            Codec::Uuid | Codec::Inet6 => text.to_lowercase().into(),
            _ => text.into(),
        })
    }

    /// Whether a statement's literal is this value. `None` if that takes more than their text to tell.
    pub fn is_given_by(&self, literal: Value) -> Option<bool> {
        let text = self.unquoted().unwrap_or(&self.value);
        let given = plain_bytes(literal)?;
        if *given == *text.as_bytes() {
            return Some(true);
        }
        let numbers = (text.parse::<i128>().ok()?, str::from_utf8(&given).ok()?.parse::<i128>().ok()?);
        Some(numbers.0 == numbers.1)
    }
}

impl KeyReader {
    /// `image_of` gives the image that has the column. `None` if there is none.
    #[inline]
    pub fn read<'a>(
        &self,
        image_of: impl Fn(usize) -> Option<&'a Image<'a>>,
        scratch: &mut Scratch,
    ) -> Decoded<Option<KeyId>> {
        let mut hash = 0;
        for &column in &self.columns {
            let Some(image) = image_of(column) else { return Ok(None) };
            hash = comparable(image.true_value(column, scratch)?, |bytes| add(hash, bytes));
        }
        Ok(Some(if hash == self.wanted { KeyId::WANTED } else { KeyId(hash) }))
    }
}

/// Gives `take` the value in one spelling.
#[inline]
pub fn comparable<T>(value: Value, take: impl FnOnce(Option<&[u8]>) -> T) -> T {
    match value {
        Value::Signed(number) => take(Some(itoa::Buffer::new().format(number).as_bytes())),
        Value::Unsigned(number) => take(Some(itoa::Buffer::new().format(number).as_bytes())),
        Value::Bytes(bytes) => take(Some(bytes)),
        Value::Decimal(_) | Value::Temporal(_) | Value::Float(_) | Value::Double(_) => {
            take(plain_bytes(value).as_deref().map(without_trailing_zeros))
        }
        _ => take(plain_bytes(value).as_deref()),
    }
}

fn without_trailing_zeros(mut text: &[u8]) -> &[u8] {
    if text.contains(&b'.') && !text.contains(&b'e') {
        while let Some(shorter) = text.strip_suffix(b"0") {
            text = shorter;
        }
    }
    text.strip_suffix(b".").unwrap_or(text)
}

#[inline]
fn add(hash: u64, value: Option<&[u8]>) -> u64 {
    value.map_or(hash.rotate_left(1) ^ 1, |bytes| XxHash3_64::oneshot_with_seed(hash, bytes))
}
