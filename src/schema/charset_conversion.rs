//! What CONVERT TO CHARACTER SET does to a column and its labels.

use super::ColumnDef;
use super::sql::ddl::DefaultCharset;
use crate::binlog::charset::Charset;
use crate::binlog::value::LOST_CHARACTER;

pub(super) fn convert(column: &mut ColumnDef, to: DefaultCharset) {
    let from = DefaultCharset { charset: column.charset, is_assumed: column.assumed_charset };
    if !column.data_type.has_charset() || from.charset == Some(Charset::Binary) {
        return;
    }
    if from.if_certain().is_none() || from != to {
        for label in column.data_type.labels_mut().into_iter().flatten() {
            *label = converted_label(label, from, to).unwrap_or_else(|| LOST_CHARACTER.into());
        }
    }
    column.charset = to.charset;
    column.assumed_charset = to.is_assumed;
}

/// Either server keeps the bytes of a label, and reads them in the new charset. `None` if that cannot be worked out.
fn converted_label(label: &str, from: DefaultCharset, to: DefaultCharset) -> Option<String> {
    let extends_ascii =
        |side: DefaultCharset| side.charset.is_none_or(|side| side.extends_ascii() || side == Charset::Binary);
    let is_plain = label.bytes().all(|byte| byte.is_ascii() && byte != b'\\');
    if is_plain && extends_ascii(from) && extends_ascii(to) {
        return Some(label.to_owned());
    }
    let from = from.if_certain()?;
    let to = to.if_certain()?;
    if from == Charset::Utf8 && Charset::Utf8mb3.keep_storable(label) != label {
        return None;
    }
    if label.contains(LOST_CHARACTER) || label.contains(['\\', '?']) && !from.is_utf8() {
        return None;
    }
    let bytes = from.encode(label).filter(|bytes| to.round_trips(bytes))?;
    let text = to.decode(&bytes, &mut String::new())?.to_owned();
    (to.keep_storable(&text) == text && !text.ends_with(' ')).then_some(text)
}
