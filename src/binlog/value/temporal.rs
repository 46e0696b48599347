//! Dates and times, in the current formats and the two older ones. Zero dates and zero parts stay as stored.

use chrono::{Datelike, Timelike};

use super::{POWERS_OF_TEN, two_digits, write_digits};
use crate::binlog::{Decoded, Malformed, big_endian, little_endian};

/// A temporal format with its number of fraction digits, at most 6.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Temporal {
    Date,
    Time(u8),
    DateTime(u8),
    Timestamp(u8),
    OldTime(u8),
    OldDateTime(u8),
    OldTimestamp(u8),
}

#[derive(Default)]
pub(super) struct TimeFields {
    pub negative: bool,
    pub date: [u64; 3],
    pub clock: [u64; 3],
    /// In units of the last digit shown.
    pub fraction: u64,
}

impl Temporal {
    pub fn size(self) -> u8 {
        match self {
            Self::Date => 3,
            Self::Time(digits) => 3 + digits.div_ceil(2),
            Self::DateTime(digits) => 5 + digits.div_ceil(2),
            Self::Timestamp(digits) | Self::OldTimestamp(digits) => 4 + digits.div_ceil(2),
            Self::OldTime(digits) => [3, 4, 4, 5, 5, 5, 6][usize::from(digits.min(6))],
            Self::OldDateTime(digits) => [8, 6, 6, 7, 7, 7, 8][usize::from(digits.min(6))],
        }
    }

    pub fn write(self, raw: &[u8], out: &mut Vec<u8>) -> Decoded<()> {
        if raw.len() != usize::from(self.size()) {
            return Err(INVALID);
        }
        self.write_fields(&self.fields(raw), out)
    }

    #[inline(always)]
    fn fields(self, raw: &[u8]) -> TimeFields {
        // The current formats store an even number of fraction digits.
        let shown = |fraction: u64, digits: u8| if digits % 2 == 1 { fraction / 10 } else { fraction };
        let in_hundreds = |number: u64| [number / 10_000, number / 100 % 100, number % 100];
        let sexagesimal = |seconds: u64| [seconds / 3600, seconds / 60 % 60, seconds % 60];
        let unit = |digits: u8| 10u64.pow(digits.into());
        match self {
            Self::Date => {
                let bits = little_endian(raw);
                TimeFields { date: [bits >> 9, bits >> 5 & 15, bits & 31], ..TimeFields::default() }
            }
            Self::Time(digits) => {
                // The sign covers the fraction too, so all bytes are one number.
                let fraction_bits = 8 * (raw.len() - 3);
                let signed = big_endian(raw).cast_signed() - (0x80_0000 << fraction_bits);
                let size = signed.unsigned_abs();
                let fraction = shown(size & ((1 << fraction_bits) - 1), digits);
                TimeFields { negative: signed < 0, ..TimeFields::packed_time(size >> fraction_bits, fraction) }
            }
            Self::DateTime(digits) => TimeFields::packed_date_time(
                big_endian(&raw[..5]) ^ 0x80_0000_0000,
                shown(big_endian(&raw[5..]), digits),
            ),
            Self::Timestamp(digits) => TimeFields::unix(big_endian(&raw[..4]), shown(big_endian(&raw[4..]), digits)),
            Self::OldTimestamp(0) => TimeFields::unix(little_endian(raw), 0),
            Self::OldTimestamp(_) => TimeFields::unix(big_endian(&raw[..4]), big_endian(&raw[4..])),
            Self::OldTime(0) => {
                let signed = (little_endian(raw) << 40).cast_signed() >> 40;
                TimeFields { negative: signed < 0, clock: in_hundreds(signed.unsigned_abs()), ..TimeFields::default() }
            }
            Self::OldTime(digits) => {
                let signed = big_endian(raw).cast_signed() - (3_020_400 * unit(digits)).cast_signed();
                let seconds = signed.unsigned_abs() / unit(digits);
                let fraction = signed.unsigned_abs() % unit(digits);
                TimeFields { negative: signed < 0, date: [0; 3], clock: sexagesimal(seconds), fraction }
            }
            Self::OldDateTime(0) => {
                let number = little_endian(raw);
                TimeFields {
                    date: in_hundreds(number / 1_000_000),
                    clock: in_hundreds(number % 1_000_000),
                    ..TimeFields::default()
                }
            }
            Self::OldDateTime(digits) => {
                let seconds = big_endian(raw) / unit(digits);
                let fraction = big_endian(raw) % unit(digits);
                let days = seconds / 86_400;
                let date = [days / 32 / 13, days / 32 % 13, days % 32];
                TimeFields { negative: false, date, clock: sexagesimal(seconds % 86_400), fraction }
            }
        }
    }

    #[inline(always)]
    pub(super) fn write_fields(self, fields: &TimeFields, out: &mut Vec<u8>) -> Decoded<()> {
        let [year, month, day] = fields.date;
        let [hour, minute, second] = fields.clock;
        let (has_date, digits) = match self {
            Self::Date => (true, None),
            Self::Time(digits) | Self::OldTime(digits) => (false, Some(digits)),
            Self::DateTime(digits)
            | Self::Timestamp(digits)
            | Self::OldDateTime(digits)
            | Self::OldTimestamp(digits) => (true, Some(digits)),
        };
        let last_hour = if has_date { 23 } else { 838 };
        let valid_date = year <= 9999 && month <= 12 && day <= 31;
        let valid_clock = hour <= last_hour && minute <= 59 && second <= 59;
        if !valid_date || !valid_clock || fields.fraction >= POWERS_OF_TEN[usize::from(digits.unwrap_or(0))].into() {
            return Err(INVALID);
        }
        let pair = |part: u64| two_digits(part as u32);
        if has_date {
            let [[c1, c2], [y1, y2], [m1, m2], [d1, d2]] = [pair(year / 100), pair(year), pair(month), pair(day)];
            out.extend_from_slice(&[c1, c2, y1, y2, b'-', m1, m2, b'-', d1, d2]);
        }
        let Some(digits) = digits else { return Ok(()) };
        if has_date {
            out.push(b' ');
        } else if fields.negative {
            out.push(b'-');
        }
        if hour >= 100 {
            out.push(b'0' + (hour / 100) as u8);
        }
        let [[h1, h2], [m1, m2], [s1, s2]] = [pair(hour), pair(minute), pair(second)];
        out.extend_from_slice(&[h1, h2, b':', m1, m2, b':', s1, s2]);
        if digits > 0 {
            out.push(b'.');
            write_digits(fields.fraction as u32, digits.into(), out);
        }
        Ok(())
    }
}

const INVALID: Malformed = Malformed::new("a date or time value is not valid");

impl TimeFields {
    pub fn packed_time(bits: u64, fraction: u64) -> Self {
        Self { clock: [bits >> 12, bits >> 6 & 63, bits & 63], fraction, ..Self::default() }
    }

    pub fn packed_date_time(bits: u64, fraction: u64) -> Self {
        let months = bits >> 22;
        Self { date: [months / 13, months % 13, bits >> 17 & 31], ..Self::packed_time(bits & 0x1_FFFF, fraction) }
    }

    fn unix(seconds: u64, fraction: u64) -> Self {
        let time = chrono::DateTime::from_timestamp(seconds.cast_signed(), 0).map(|time| time.naive_utc());
        let Some(time) = time.filter(|_| seconds != 0 || fraction != 0) else { return Self::default() };
        Self {
            negative: false,
            date: [time.year().cast_unsigned(), time.month(), time.day()].map(u64::from),
            clock: [time.hour(), time.minute(), time.second()].map(u64::from),
            fraction,
        }
    }
}
