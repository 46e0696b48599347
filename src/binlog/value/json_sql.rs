//! A MySQL JSON document as an SQL expression that keeps the types of its values, which its text does not.

use super::json::Typed;

/// The column types of the values that JSON has no syntax for.
const TIMESTAMP: u8 = 7;
const DATE: u8 = 10;
const TIME: u8 = 11;
const DATETIME: u8 = 12;
const VARCHAR: u8 = 15;
const DECIMAL: u8 = 246;

/// Whether the document's text gives the same document.
pub fn survives_as_text(value: &Typed) -> bool {
    match value {
        Typed::Plain(_) => true,
        Typed::Array(items) => items.iter().all(survives_as_text),
        Typed::Object(members) => members.iter().all(|(_, value)| survives_as_text(value)),
        // The server's JSON parser can miss a double's last bit.
        Typed::Signed(_) | Typed::Unsigned(_) | Typed::Double(_) | Typed::Opaque { .. } => false,
    }
}

/// `None` if no expression gives a value of that type. `quote` makes a literal of a text.
pub fn expression(value: &Typed, quote: fn(&str) -> String) -> Option<String> {
    let scalar = match value {
        Typed::Array(items) => {
            let items: Option<Vec<_>> = items.iter().map(|item| expression(item, quote)).collect();
            return Some(format!("JSON_ARRAY({})", items?.join(", ")));
        }
        Typed::Object(members) => {
            let member =
                |(key, value): &(String, Typed)| Some(format!("{}, {}", quote(key), expression(value, quote)?));
            let members: Option<Vec<_>> = members.iter().map(member).collect();
            return Some(format!("JSON_OBJECT({})", members?.join(", ")));
        }
        Typed::Plain(text) => quote(text),
        Typed::Signed(number) => format!("CAST({number} AS SIGNED)"),
        Typed::Unsigned(number) => format!("CAST({number} AS UNSIGNED)"),
        Typed::Double(number) => format!("{number:e}"),
        Typed::Opaque { column_type, data, text } => opaque(*column_type, data, text.trim_matches('"'))?,
    };
    Some(format!("CAST({scalar} AS JSON)"))
}

fn opaque(column_type: u8, data: &[u8], text: &str) -> Option<String> {
    // CAST refuses a date with zeros in it.
    let has_zero_part = text.starts_with("0000-") || text.get(4..10).is_some_and(|rest| rest.contains("-00"));
    // MySQL 8.4 stores another time than it is given from 32 hours on.
    let is_long_time =
        || text.trim_start_matches('-').split(':').next().and_then(|hours| hours.parse().ok()) >= Some(32);
    Some(match (column_type, data) {
        (DECIMAL, [precision, scale, ..]) if *precision <= 65 && *scale <= 30 => {
            format!("CAST({text} AS DECIMAL({precision}, {scale}))")
        }
        (DATE | DATETIME | TIMESTAMP, _) if has_zero_part => return None,
        (TIME, _) if is_long_time() => return None,
        (DATE, _) => format!("CAST('{text}' AS DATE)"),
        (TIME, _) => format!("CAST('{text}' AS TIME(6))"),
        (DATETIME, _) => format!("CAST('{text}' AS DATETIME(6))"),
        // Only a column has this type.
        (TIMESTAMP, _) => format!(
            "(SELECT CAST(t AS JSON) FROM JSON_TABLE('\"{text}\"', '$' COLUMNS (t TIMESTAMP(6) PATH '$')) AS one)"
        ),
        (VARCHAR, _) => format!("X'{}'", const_hex::encode_upper(data)),
        _ => return None,
    })
}
