//! Dates and times, from the text that SELECT shows. All are read as UTC.

use chrono::NaiveDate;

use super::field::TimeType;
use super::settings::TimeMode;
use crate::messages::format::json::write_number;

const DAY_MICROS: i64 = 86_400_000_000;

/// How a value falls short in its type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shortfall {
    /// It is a zero date, or has a day that no calendar has. Nothing was written.
    NoDate,
    /// Nothing was written.
    OutOfRange,
    /// It was written without its last digits.
    Rounded,
}

impl TimeType {
    #[inline]
    pub fn write(self, text: &[u8], out: &mut Vec<u8>) -> Result<(), Shortfall> {
        if let Self::Time(mode) = self {
            return write_time(text, mode, out);
        }
        let (date, clock) = text.split_at_checked(10).ok_or(Shortfall::NoDate)?;
        let days = days(date).ok_or(Shortfall::NoDate)?;
        let clock = clock.get(1..).unwrap_or_default();
        let micros = || days * DAY_MICROS + clock_micros(clock);
        match self {
            Self::Date(TimeMode::IsoString) => write_in_utc(&[date], out),
            Self::Date(_) | Self::Time(_) => write_number(days, out),
            Self::Zoned => write_in_utc(&[date, b"T", clock], out),
            Self::DateTime(TimeMode::IsoString) => write_in_utc(&[date, b"T", without_last_zeros(clock)], out),
            Self::Milliseconds | Self::DateTime(TimeMode::Connect) => return write_milliseconds(micros(), out),
            Self::DateTime(TimeMode::Adaptive | TimeMode::Microseconds) => write_number(micros(), out),
            Self::DateTime(TimeMode::Nanoseconds) => {
                write_number(micros().checked_mul(1000).ok_or(Shortfall::OutOfRange)?, out);
            }
        }
        Ok(())
    }

    /// What stands for a value that was not written, in a column that cannot be NULL.
    pub fn write_epoch(self, out: &mut Vec<u8>) {
        let epoch = if matches!(self, Self::Time(_)) { "00:00:00" } else { "1970-01-01 00:00:00" };
        self.write(epoch.as_bytes(), out).ok().expect("every type has the epoch");
    }
}

fn write_time(text: &[u8], mode: TimeMode, out: &mut Vec<u8>) -> Result<(), Shortfall> {
    let micros = text.strip_prefix(b"-").map_or_else(|| clock_micros(text), |size| -clock_micros(size));
    match mode {
        TimeMode::Adaptive | TimeMode::Microseconds => write_number(micros, out),
        TimeMode::Nanoseconds => write_number(micros * 1000, out),
        TimeMode::Connect if (0..=DAY_MICROS).contains(&micros) => return write_milliseconds(micros, out),
        TimeMode::IsoString if (0..DAY_MICROS).contains(&micros) => write_in_utc(&[without_last_zeros(text)], out),
        TimeMode::Connect | TimeMode::IsoString => return Err(Shortfall::OutOfRange),
    }
    Ok(())
}

fn write_milliseconds(micros: i64, out: &mut Vec<u8>) -> Result<(), Shortfall> {
    write_number(micros.div_euclid(1000), out);
    if micros % 1000 == 0 { Ok(()) } else { Err(Shortfall::Rounded) }
}

#[inline]
fn write_in_utc(parts: &[&[u8]], out: &mut Vec<u8>) {
    out.push(b'"');
    for part in parts {
        out.extend_from_slice(part);
    }
    out.extend_from_slice(b"Z\"");
}

fn without_last_zeros(mut clock: &[u8]) -> &[u8] {
    while clock.contains(&b'.')
        && let [rest @ .., b'0' | b'.'] = clock
    {
        clock = rest;
    }
    clock
}

/// Since 1970, of `YYYY-MM-DD`.
#[inline]
fn days(date: &[u8]) -> Option<i64> {
    let year = number(&date[..4]) as i32;
    let date = NaiveDate::from_ymd_opt(year, number(&date[5..7]) as u32, number(&date[8..]) as u32)?;
    Some(date.to_epoch_days().into()).filter(|_| year > 0)
}

/// Of `HH:MM:SS.ffffff`, whose hours may have three digits, and whose fraction may be shorter or missing.
#[inline]
fn clock_micros(clock: &[u8]) -> i64 {
    let hour_digits = if clock.get(2) == Some(&b':') { 2 } else { 3 };
    let Some((hours, [_, m1, m2, _, s1, s2, rest @ ..])) = clock.split_at_checked(hour_digits) else { return 0 };
    let fraction = rest.get(1..rest.len().min(7)).unwrap_or_default();
    let seconds = number(hours) * 3600 + number(&[*m1, *m2]) * 60 + number(&[*s1, *s2]);
    seconds * 1_000_000 + number(fraction) * 10i64.pow(6 - fraction.len() as u32)
}

#[inline]
fn number(digits: &[u8]) -> i64 {
    digits.iter().fold(0, |number, digit| number * 10 + i64::from(digit & 0x0F))
}
