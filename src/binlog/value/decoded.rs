//! The value of one cell.

/// A decoded value. The byte slices of all but `Bytes` and `Geometry` are UTF-8.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value<'a> {
    Null,
    Signed(i64),
    Unsigned(u64),
    /// An integer whose sign is not known, as both readings of its bytes: `-56 (200)`.
    EitherSign(&'a [u8]),
    Float(f32),
    Double(f64),
    /// Digits, with a sign and a point where needed.
    Decimal(&'a [u8]),
    Temporal(&'a [u8]),
    Text(&'a [u8]),
    Json(&'a [u8]),
    /// The ENUM value that stands for a refused label, shown as the empty string.
    NoLabel,
    /// The labels, joined by commas.
    Set(&'a [u8]),
    Bytes(&'a [u8]),
    /// An SRID and then WKB.
    Geometry(&'a [u8]),
}
