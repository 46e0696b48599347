//! Geometry as well-known text, spaced as Maxwell's library spaces it.

/// Deeper collections are sent as bytes.
const MAX_DEPTH: usize = 32;
const NAMES: [&str; 7] =
    ["POINT", "LINESTRING", "POLYGON", "MULTIPOINT", "MULTILINESTRING", "MULTIPOLYGON", "GEOMETRYCOLLECTION"];

/// `stored` is an SRID and then WKB. `None` if it is not valid.
pub fn well_known_text(stored: &[u8]) -> Option<String> {
    let mut reader = Reader { rest: stored.get(4..)?, little_endian: true, text: String::new() };
    reader.geometry(true, 0)?;
    Some(reader.text)
}

struct Reader<'a> {
    rest: &'a [u8],
    little_endian: bool,
    text: String,
}

impl Reader<'_> {
    /// The next bytes in little-endian order.
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (&(mut bytes), rest) = self.rest.split_first_chunk::<N>()?;
        self.rest = rest;
        if !self.little_endian {
            bytes.reverse();
        }
        Some(bytes)
    }

    fn geometry(&mut self, named: bool, depth: usize) -> Option<()> {
        if depth >= MAX_DEPTH {
            return None;
        }
        self.little_endian = self.take()? == [1];
        let kind = u32::from_le_bytes(self.take()?) as usize;
        let name = NAMES.get(kind.checked_sub(1)?)?;
        if named {
            self.text.extend([*name, " "]);
        }
        match kind {
            1 => self.items(1, Self::point),
            2 => self.list(Self::point),
            3 => self.list(|reader| reader.list(Self::point)),
            _ => self.list(|reader| reader.geometry(kind == 7, depth + 1)),
        }
    }

    fn point(&mut self) -> Option<()> {
        let x = f64::from_le_bytes(self.take()?);
        let y = f64::from_le_bytes(self.take()?);
        self.text.push_str(&format!("{x} {y}"));
        Some(())
    }

    fn list(&mut self, item: impl Fn(&mut Self) -> Option<()>) -> Option<()> {
        let count = u32::from_le_bytes(self.take()?);
        self.items(count, item)
    }

    fn items(&mut self, count: u32, item: impl Fn(&mut Self) -> Option<()>) -> Option<()> {
        for index in 0..count {
            self.text.push_str(if index == 0 { "(" } else { ", " });
            item(self)?;
        }
        self.text.push_str(if count == 0 { "EMPTY" } else { ")" });
        Some(())
    }
}
