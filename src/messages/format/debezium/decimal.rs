//! A DECIMAL in the forms that are not text.

/// Enough for 65 digits and a sign.
const BYTES: usize = 32;

/// The digits without their point, as big-endian two's complement in as few bytes as will do.
pub fn unscaled<'a>(digits: &[u8], buffer: &'a mut [u8; BYTES]) -> &'a [u8] {
    // The least significant comes first.
    let mut words = [0u64; BYTES / 8];
    for digit in digits.iter().filter(|byte| byte.is_ascii_digit()) {
        let mut carry = u128::from(digit - b'0');
        for word in &mut words {
            carry += u128::from(*word) * 10;
            *word = carry as u64;
            carry >>= 64;
        }
    }
    if digits.starts_with(b"-") {
        let mut carry = true;
        for word in &mut words {
            (*word, carry) = (!*word).overflowing_add(carry.into());
        }
    }
    for (bytes, word) in buffer.as_chunks_mut().0.iter_mut().rev().zip(words) {
        *bytes = word.to_be_bytes();
    }
    let mut shortest = &buffer[..];
    while let [0x00, 0x00..=0x7F, ..] | [0xFF, 0x80..=0xFF, ..] = shortest {
        shortest = &shortest[1..];
    }
    shortest
}

/// The nearest double, and whether its shortest digits are still the same number.
pub fn nearest_double(digits: &[u8]) -> (f64, bool) {
    const ALWAYS_EXACT_DIGITS: usize = 15;
    let text = String::from_utf8_lossy(digits);
    let number: f64 = text.parse().unwrap_or_default();
    let significant = if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { &text };
    (number, significant.len() <= ALWAYS_EXACT_DIGITS || number.to_string() == significant)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_are_the_shortest_that_keep_the_sign() {
        for (digits, bytes) in [
            ("0.00", "00"),
            ("-0.00", "00"),
            ("1.27", "7f"),
            ("128", "0080"),
            ("-128", "80"),
            ("-1.29", "ff7f"),
            ("18446744073709551615", "00ffffffffffffffff"),
            ("-18446744073709551616", "ff0000000000000000"),
        ] {
            assert_eq!(const_hex::encode(unscaled(digits.as_bytes(), &mut [0; BYTES])), bytes, "{digits}");
        }
    }

    #[test]
    fn a_double_says_whether_it_has_lost_digits() {
        assert_eq!(nearest_double(b"-1.500000000000000000000"), (-1.5, true));
        assert_eq!(nearest_double(b"100000000000000000000"), (1e20, true));
        assert!(!nearest_double(b"9007199254740993").1);
    }
}
