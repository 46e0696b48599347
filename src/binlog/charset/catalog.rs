//! Every charset with its collations, and its conversion to and from UTF-8.

use serde::{Deserialize, Serialize};

use super::gb18030;
use super::legacy::Table;

macro_rules! charsets {
    (unicode { $($variant:ident $name:literal $ids:pat,)* } legacy { $($legacy:ident $file:literal $legacy_ids:pat,)* }) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "lowercase")]
        pub enum Charset {
            $($variant,)*
            $($legacy,)*
        }

        impl Charset {
            pub const ALL: &[Self] = &[$(Self::$variant,)* $(Self::$legacy,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    $(Self::$legacy => $file,)*
                }
            }

            pub fn of_collation(id: u64) -> Option<Self> {
                // Ids from 1025 are the NO PAD twins of those 1024 lower.
                match if (1025..2048).contains(&id) { id - 1024 } else { id } {
                    $($ids => Some(Self::$variant),)*
                    $($legacy_ids => Some(Self::$legacy),)*
                    _ => None,
                }
            }

            fn table(self) -> Option<&'static Table> {
                match self {
                    $(Self::$legacy => {
                        static TABLE: std::sync::LazyLock<Table> =
                            std::sync::LazyLock::new(|| Table::load(include_bytes!(concat!("tables/", $file, ".z"))));
                        Some(&TABLE)
                    })*
                    _ => None,
                }
            }
        }
    };
}

charsets! {
    unicode {
        Binary "binary" 63,
        Utf8mb3 "utf8mb3" 33 | 76 | 83 | 192..=215 | 223 | 576..=578 | 2048..=2303,
        // MariaDB's `utf8`, which means utf8mb3 or utf8mb4 by a setting that is not logged. No collation has this id.
        Utf8 "utf8mb3" u64::MAX,
        Utf8mb4 "utf8mb4" 45 | 46 | 224..=247 | 255..=323 | 608..=610 | 2304..=2559,
        Ucs2 "ucs2" 35 | 90 | 128..=151 | 159 | 640..=642 | 2560..=2815,
        Utf16 "utf16" 54 | 55 | 101..=124 | 672..=674 | 2816..=3071,
        Utf16le "utf16le" 56 | 62,
        Utf32 "utf32" 60 | 61 | 160..=183 | 736..=738 | 3072..=3327,
        Gb18030 "gb18030" 248..=250,
    }
    legacy {
        Armscii8 "armscii8" 32 | 64,
        Ascii "ascii" 11 | 65,
        Big5 "big5" 1 | 84,
        Cp1250 "cp1250" 26 | 34 | 44 | 66 | 99,
        Cp1251 "cp1251" 14 | 23 | 50..=52,
        Cp1256 "cp1256" 57 | 67,
        Cp1257 "cp1257" 29 | 58 | 59,
        Cp850 "cp850" 4 | 80,
        Cp852 "cp852" 40 | 81,
        Cp866 "cp866" 36 | 68,
        Cp932 "cp932" 95 | 96,
        Dec8 "dec8" 3 | 69,
        Eucjpms "eucjpms" 97 | 98,
        Euckr "euckr" 19 | 85,
        Gb2312 "gb2312" 24 | 86,
        Gbk "gbk" 28 | 87,
        Geostd8 "geostd8" 92 | 93,
        Greek "greek" 25 | 70,
        Hebrew "hebrew" 16 | 71,
        Hp8 "hp8" 6 | 72,
        Keybcs2 "keybcs2" 37 | 73,
        Koi8r "koi8r" 7 | 74,
        Koi8u "koi8u" 22 | 75,
        Latin1 "latin1" 5 | 8 | 15 | 31 | 47..=49 | 94,
        Latin2 "latin2" 2 | 9 | 21 | 27 | 77,
        Latin5 "latin5" 30 | 78,
        Latin7 "latin7" 20 | 41 | 42 | 79,
        Macce "macce" 38 | 43,
        Macroman "macroman" 39 | 53,
        Sjis "sjis" 13 | 88,
        Swe7 "swe7" 10 | 82,
        Tis620 "tis620" 18 | 89,
        Ujis "ujis" 12 | 91,
    }
}

impl Charset {
    pub fn named(name: &str) -> Option<Self> {
        if name.eq_ignore_ascii_case("utf8") {
            return Some(Self::Utf8);
        }
        Self::ALL.iter().copied().find(|charset| charset.name().eq_ignore_ascii_case(name))
    }

    /// `None` for a collation such as `uca1400_ai_ci`, which takes its charset from the context.
    pub fn of_collation_name(name: &str) -> Option<Self> {
        Self::named(name.split('_').next().unwrap_or(name))
    }

    pub fn max_char_len(self) -> u32 {
        match self {
            Self::Utf8mb4 | Self::Utf16 | Self::Utf16le | Self::Utf32 | Self::Gb18030 => 4,
            Self::Utf8 | Self::Utf8mb3 | Self::Ujis | Self::Eucjpms => 3,
            Self::Ucs2 | Self::Big5 | Self::Cp932 | Self::Euckr | Self::Gb2312 | Self::Gbk | Self::Sjis => 2,
            _ => 1,
        }
    }

    pub fn min_char_len(self) -> usize {
        match self {
            Self::Ucs2 | Self::Utf16 | Self::Utf16le => 2,
            Self::Utf32 => 4,
            _ => 1,
        }
    }

    /// Whether it can hold characters of four bytes in UTF-8, such as emoji.
    pub fn exceeds_utf8mb3(self) -> bool {
        self.max_char_len() == 4 || matches!(self, Self::Utf8 | Self::Binary)
    }

    /// Whether a client may send statements in it.
    pub fn is_for_clients(self) -> bool {
        self.min_char_len() == 1
    }

    pub fn is_utf8(self) -> bool {
        matches!(self, Self::Utf8 | Self::Utf8mb3 | Self::Utf8mb4)
    }

    /// Whether printable ASCII bytes stand for themselves.
    pub fn extends_ascii(self) -> bool {
        !matches!(self, Self::Ucs2 | Self::Utf16 | Self::Utf16le | Self::Utf32 | Self::Swe7 | Self::Binary)
    }

    /// Whether the second byte of a character can look like a quote or a backslash.
    pub fn hides_ascii(self) -> bool {
        matches!(self, Self::Sjis | Self::Cp932 | Self::Gbk | Self::Big5 | Self::Gb18030)
    }

    /// Whether `text` starts with a two-byte character.
    pub fn starts_with_pair(self, text: &[u8]) -> bool {
        match (self, text) {
            (Self::Gb18030, [0x81..=0xFE, 0x40..=0xFE, ..]) => true,
            (_, &[first, second, ..]) => self.table().is_some_and(|table| table.pair(first, second).is_some()),
            _ => false,
        }
    }

    /// The text as UTF-8, in `buffer` if it needs converting; `None` for bytes that are no Unicode text.
    #[inline]
    pub fn decode<'a>(self, raw: &'a [u8], buffer: &'a mut String) -> Option<&'a str> {
        match self {
            Self::Binary => None,
            Self::Utf8 | Self::Utf8mb3 | Self::Utf8mb4 => simdutf8::basic::from_utf8(raw).ok(),
            _ => {
                buffer.clear();
                self.convert(raw, buffer)?;
                Some(buffer)
            }
        }
    }

    /// Whether converting `raw` to UTF-8 and back is sure to give the same bytes.
    pub fn round_trips(self, raw: &[u8]) -> bool {
        let mut buffer = String::new();
        let Some(text) = self.decode(raw, &mut buffer) else { return false };
        // A byte with no meaning reads as a question mark.
        self.table().is_none_or(|table| {
            text.matches('?').count() == memchr::memchr_iter(b'?', raw).count()
                && text.chars().all(|character| character == '?' || !table.has_twice(character))
        })
    }

    /// The bytes of `text` in this charset; `None` if it lacks a character.
    pub fn encode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Self::Binary | Self::Utf8 | Self::Utf8mb3 | Self::Utf8mb4 => Some(text.into()),
            Self::Ucs2 | Self::Utf16 => Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect()),
            Self::Utf16le => Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
            Self::Utf32 => Some(text.chars().map(u32::from).flat_map(u32::to_be_bytes).collect()),
            _ => {
                let mut bytes = Vec::new();
                for character in text.chars() {
                    self.table()?.encode(character, &mut bytes)?;
                }
                Some(bytes)
            }
        }
    }

    /// What is left of `text` once it is stored in this charset.
    pub fn keep_storable(self, text: &str) -> String {
        let storable = |character: char| match (self, self.table()) {
            (_, Some(table)) => table.has(character),
            (Self::Utf8mb3 | Self::Ucs2, _) => character <= '\u{FFFF}',
            _ => true,
        };
        text.chars().map(|character| if storable(character) { character } else { '?' }).collect()
    }

    fn convert(self, raw: &[u8], out: &mut String) -> Option<()> {
        match self {
            Self::Ucs2 | Self::Utf16 | Self::Utf16le => {
                let (units, []) = raw.as_chunks() else { return None };
                let unit = if self == Self::Utf16le { u16::from_le_bytes } else { u16::from_be_bytes };
                for character in char::decode_utf16(units.iter().copied().map(unit)) {
                    out.push(character.ok()?);
                }
            }
            Self::Utf32 => {
                let (units, []) = raw.as_chunks() else { return None };
                for &unit in units {
                    out.push(char::from_u32(u32::from_be_bytes(unit))?);
                }
            }
            Self::Gb18030 => gb18030::convert(raw, out)?,
            _ => self.table()?.convert(raw, out),
        }
        Some(())
    }
}
