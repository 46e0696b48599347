//! Values as typed JSON.

use serde::de::IgnoredAny;

use super::geometry;
use crate::base::escape;
use crate::binlog::value::Value;
use crate::messages::format::json::{close, write_base64, write_like_java, write_number};

#[inline(always)]
pub fn write(value: Value, out: &mut Vec<u8>) {
    match value {
        Value::Null | Value::NoLabel => out.extend_from_slice(b"null"),
        Value::Signed(number) => write_number(number, out),
        Value::Unsigned(number) => write_number(number, out),
        Value::Float(number) => write_like_java(number, out),
        Value::Double(number) => write_like_java(number, out),
        Value::Decimal(digits) => out.extend_from_slice(digits),
        Value::Temporal(text) | Value::Text(text) | Value::EitherSign(text) => escape::json_string(text, out),
        Value::Json(text) => embed(text, out),
        Value::Set(labels) => write_set(labels, out),
        Value::Bytes(bytes) => write_base64(bytes, out),
        Value::Geometry(stored) => match geometry::well_known_text(stored) {
            Some(text) => escape::json_string(text, out),
            None => write_base64(stored, out),
        },
    }
}

fn write_set(labels: &[u8], out: &mut Vec<u8>) {
    out.push(b'[');
    for label in labels.split(|&byte| byte == b',').filter(|_| !labels.is_empty()) {
        escape::json_string(label, out);
        out.push(b',');
    }
    close(b']', out);
}

/// MariaDB stores JSON as text and can be told not to check it, so what is no JSON goes as a string.
fn embed(text: &[u8], out: &mut Vec<u8>) {
    if text.is_empty() {
        out.extend_from_slice(b"null");
    } else if serde_json::from_slice::<IgnoredAny>(text).is_ok() {
        // In valid JSON a line break can only be white space, and a message must stay on one line.
        out.extend(text.iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }));
    } else {
        escape::json_string(text, out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_are_spelled_as_java_spells_them() {
        for (number, java) in [
            (0.0, "0.0"),
            (1.0, "1.0"),
            (0.001, "0.001"),
            (-0.000_25, "-2.5E-4"),
            (9_999_999.5, "9999999.5"),
            (1e7, "1.0E7"),
            (1.25e300, "1.25E300"),
            (1e-7, "1.0E-7"),
        ] {
            let mut out = Vec::new();
            write(Value::Double(number), &mut out);
            assert_eq!(String::from_utf8(out).unwrap(), java);
        }
    }
}
