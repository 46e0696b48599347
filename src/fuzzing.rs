//! Entry points that feed arbitrary bytes to each parser. The fuzz targets and the property tests share them.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use crate::base::error::Result;
use crate::base::settings::Pairs;
use crate::binlog::event::{HEADER_LEN, Header};
use crate::binlog::format::Flavour;
use crate::binlog::position::BinlogName;
use crate::binlog::query::Session;
use crate::binlog::rows::{Cell, PresentColumns, split_image};
use crate::binlog::table_map::TableMap;
use crate::binlog::value::{Scratch, Value, json};
use crate::change::Policy;
use crate::input::options::ReadOptions;
use crate::input::resolver::SchemaResolver;
use crate::input::source::{Fetched, Listing, Location, Mapping, Source, SourceSettings};
use crate::messages::format::FORMATS;
use crate::pipeline::decode::Decoder;
use crate::pipeline::encode::{BatchOutput, EncodedBatch, Encoder};
use crate::pipeline::routing::Routing;
use crate::pipeline::scan::{self, ChunkSizer, ScanItem, ScanRequest};
use crate::schema::layout::RowLayout;
use crate::schema::sql::ddl::Ddl;
use crate::schema::sql::dml::{Detail, Dml};
use crate::schema::sql::statement::Statement;
use crate::schema::sql::{Cursor, Dialect, redact};
use crate::schema::{Context, SchemaHistory, dump::Dump};
use crate::state::ResumePoint;

struct InMemory<'a>(&'a [u8]);

impl Source for InMemory<'_> {
    fn list(&mut self, _saved: Option<&BinlogName>) -> Result<Listing> {
        Ok(Listing {
            cluster: None,
            logs: BinlogName::parse("log.000001").into_iter().collect(),
            newest_size: u64::MAX,
            ..Listing::default()
        })
    }

    fn fetch(&mut self, _log: &BinlogName, _from: u64, _beyond: u64) -> Result<Fetched> {
        let head = self.0[..self.0.len().min(1024)].to_vec();
        Ok(Fetched { head, mapping: Arc::new(Mapping::owned(0, self.0.to_vec())), reaches_end: true, damage: None })
    }

    fn size(&mut self, _log: &BinlogName) -> Result<u64> {
        Ok(self.0.len() as u64)
    }

    fn describe(&self, log: &BinlogName) -> String {
        log.to_string()
    }
}

struct Lines(Sender<Vec<u8>>);

impl BatchOutput for Lines {
    fn send(&mut self, EncodedBatch { batch, .. }: EncodedBatch) -> Result<()> {
        self.0.send(batch.lines(0..batch.len()).to_vec()).map_err(|_| crate::base::error::Error::stopped())
    }

    fn make_room(&mut self, _input_bytes: u64) -> Result<()> {
        Ok(())
    }
}

/// Reads `file` as a binlog. Returns the messages, with `Ts` left out by Maxwell's format, and how the read ended.
pub fn events(file: &[u8]) -> (Vec<u8>, Result<()>) {
    let options =
        ReadOptions { policy: Arc::new(Policy { publishes_ddl: true, ..Policy::default() }), ..ReadOptions::default() };
    let maxwell = FORMATS.iter().find(|kind| kind.name == "maxwell").expect("the format is registered");
    let settings = Pairs::new([("OUTPUT_ROW_QUERY", "true"), ("OUTPUT_COMMIT_INFO", "false")], |_| false);
    let mut encoder =
        Encoder::new((maxwell.configure)(&settings).expect("the settings are valid"), Routing::None, &Arc::default());
    let mut decoder = Decoder::new(&options);
    let (sender, batches) = mpsc::channel();
    let mut emit = |item: ScanItem| {
        let Some(chunk) = item.chunk else { return Ok(()) };
        encoder.begin_chunk(&chunk, Box::new(Lines(sender.clone())));
        let decoded = decoder.run(&chunk, &mut encoder);
        encoder.end_chunk().and(decoded)
    };
    let mut source = InMemory(file);
    let mut resolver = SchemaResolver::new(&options, &SourceSettings::at(Location::Files(Vec::new())));
    let sizer = ChunkSizer::new(1, Some(600));
    let outcome = source.list(None).and_then(|listing| {
        let request = ScanRequest {
            listing: &listing,
            from: ResumePoint::default(),
            first_index: 0,
            until: None,
            stops_at_start: false,
            sizer: &sizer,
        };
        scan::scan(&mut source, &mut resolver, &options, request, &mut emit).map(drop)
    });
    (batches.try_iter().flatten().collect(), outcome)
}

/// The same log as a server with binlog_checksum=NONE writes it, so that a mangled event gets past the checksum.
pub fn without_checksums(file: &[u8]) -> Vec<u8> {
    let (magic, mut rest) = file.split_at(file.len().min(4));
    let mut out = magic.to_vec();
    while let Some(header) = Header::parse(rest)
        && let Some((event, after)) = rest.split_at_checked(header.length as usize)
        && event.len() >= HEADER_LEN + 4
    {
        if out.len() == magic.len() {
            out.extend([&event[..event.len() - 5], &[0]].concat());
            out.extend(crc32fast::hash(&out[4..]).to_le_bytes());
        } else {
            out.extend(Header { length: header.length - 4, end_position: 0, ..header }.to_bytes());
            out.extend(&event[HEADER_LEN..event.len() - 4]);
        }
        rest = after;
    }
    out
}

/// Reads `data` as a column's type, its metadata, a choice of definition and a cell, and also as binary JSON with
/// changes. Whatever decodes must be text where it says so, and make valid JSON. Returns how many values decoded.
pub fn values(data: &[u8]) -> usize {
    const TYPES: [u8; 24] =
        [1, 2, 3, 4, 5, 7, 8, 9, 10, 11, 12, 13, 15, 16, 17, 18, 19, 140, 141, 245, 246, 252, 254, 255];
    const DEFINITIONS: [&str; 12] = [
        "INT UNSIGNED",
        "UUID",
        "INET4",
        "INET6",
        "ENUM('a','é')",
        "SET('a','','é')",
        "TEXT CHARSET sjis",
        "TEXT CHARSET utf16",
        "TEXT CHARSET gb18030",
        "JSON",
        "TIME(4)",
        "DATETIME(6)",
    ];
    let [code, first, second, choice, cell @ ..] = data else { return 0 };
    let (document, changes) = cell.split_at(cell.len().min(usize::from(*choice)));
    let mut printed = Vec::new();
    if json::write(document, changes, &mut printed).is_ok() {
        assert_json(&printed);
    }

    let code = TYPES[usize::from(*code) % TYPES.len()];
    let description = [b"\x01d\0\x01t\0\x01", &[code, 2, *first, *second, 0][..]].concat();
    let Ok(map) = TableMap::parse(&description, Flavour::MariaDb) else { return 0 };
    let sql = format!("CREATE TABLE t (c {})", DEFINITIONS[usize::from(*choice) % DEFINITIONS.len()]);
    let ddl = Ddl::parse(Cursor::new(sql.as_bytes(), Dialect::PLAIN, "d")).expect("the definitions are valid");
    let definition = SchemaHistory::default().apply(&ddl.action, &Context::outside_log(Dialect::PLAIN)).remove(0).after;
    let layout = RowLayout::new(&map, definition.as_ref(), None, Flavour::MariaDb);
    let row = [&[0], cell].concat();
    let mut cells = Vec::new();
    let (Ok(_), [Cell::Stored(start, end)]) =
        (split_image(&row, 0, &layout.widths, PresentColumns::new(&[1], 1), &mut cells), &cells[..])
    else {
        return 0;
    };
    let mut scratch = Scratch::default();
    let Ok(value) = layout.columns[0].codec.decode(&row[*start..*end], &mut scratch) else { return 0 };
    if let Value::Decimal(text) | Value::Temporal(text) | Value::Text(text) | Value::Json(text) | Value::Set(text) =
        value
    {
        assert!(str::from_utf8(text).is_ok(), "{value:?}");
    }
    printed.clear();
    crate::messages::format::maxwell::value::write(value, &mut printed);
    assert_json(&printed);
    assert_literal_reads_back(value);
    1
}

/// The default format's value is a JSON string, and the SQL literal in it gives the same text again.
fn assert_literal_reads_back(value: Value) {
    let mut printed = Vec::new();
    crate::messages::format::dumont::write_literal(value, &mut printed);
    let literal: String = serde_json::from_slice(&printed[..printed.len() - 1]).expect("a value is a JSON string");
    if let Value::EitherSign(_) = value {
        // Its form is meant to pass for no number.
        return assert!(literal.parse::<f64>().is_err());
    }
    let sql = format!("INSERT t SET c = {literal}");
    let parsed = Dml::parse(Cursor::new(sql.as_bytes(), Dialect::PLAIN, "d"));
    let Some(Dml { detail: Detail::Pairs { assigned, .. }, .. }) = parsed else { panic!("{sql}") };
    let [(_, crate::schema::sql::dml::Term::Literal(read))] = &assigned[..] else { panic!("{sql}") };
    if let Value::Text(text) | Value::Json(text) | Value::Set(text) = value {
        assert_eq!(read.value(), Value::Text(text), "{sql}");
    }
}

fn assert_json(text: &[u8]) {
    let parsed = serde_json::from_slice::<serde::de::IgnoredAny>(text);
    assert!(parsed.is_ok() && !text.contains(&b'\n'), "{}", String::from_utf8_lossy(text));
}

/// Reads each line of `data` as a statement, in a dialect that the first byte chooses, and all of it as a dump.
pub fn sql(data: &[u8]) {
    let Some((&choice, text)) = data.split_first() else { return };
    let charset = [Session::default().client_charset, crate::binlog::charset::Charset::Sjis][usize::from(choice & 1)];
    let dialect = Dialect {
        flavour: Flavour::MariaDb,
        sql_mode: [0, 0x4, 0x604, 0x10_0000][usize::from(choice >> 1 & 3)],
        charset,
        ..Dialect::PLAIN
    };
    let mut history = SchemaHistory::default();
    for line in text.split(|&byte| byte == b'\n') {
        redact::without_credentials(line, dialect);
        crate::schema::sql::lineage::copies_in(Cursor::new(line, dialect, "d"), &**history.schema(), &[]);
        crate::schema::sql::lineage::copies_in_program(
            Cursor::new(line, dialect, "d"),
            &Default::default(),
            None,
            &**history.schema(),
        );
        crate::schema::sql::reach::only_table(line, "d");
        crate::schema::sql::readings(line, "d")
            .into_iter()
            .for_each(|reading| drop(crate::schema::sql::reach::reach(reading)));
        match Statement::classify(Cursor::new(line, dialect, "d")) {
            Statement::Definition(cursor) => {
                drop(Ddl::parse(cursor).map(|ddl| history.apply(&ddl.action, &Context::outside_log(dialect))))
            }
            Statement::Change(cursor) => {
                if let Some(Dml { detail: Detail::Tuples { mut tuples, .. }, .. }) = Dml::parse(cursor) {
                    while tuples.read(&mut Vec::new()) {}
                }
            }
            _ => {}
        }
    }
    let _ = Dump::read(text, Some("d"), Default::default(), |_, _, _| {});
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fixtures(suffix: &str) -> Vec<(String, Vec<u8>)> {
        let cases = std::fs::read_dir("testdata").unwrap().map(|case| case.unwrap().path().join(suffix));
        let mut found: Vec<_> =
            cases.filter_map(|path| Some((path.display().to_string(), std::fs::read(&path).ok()?))).collect();
        found.retain(|(name, bytes)| !name.contains("encrypted") && bytes.len() < 5000);
        found.sort();
        assert!(found.len() > 15);
        found
    }

    /// Every offset of one log and a sample of the others', or all of them with EVERY_OFFSET set.
    fn offsets(name: &str, length: usize, random: &mut fastrand::Rng) -> Vec<usize> {
        let is_exhaustive = name.contains("values-people") || std::env::var_os("EVERY_OFFSET").is_some();
        random.choose_multiple(0..length, if is_exhaustive { length } else { 200 })
    }

    #[test]
    fn a_file_cut_at_any_offset_gives_a_prefix_of_its_messages() {
        let mut random = fastrand::Rng::with_seed(4);
        for (name, checked) in fixtures("binlog/mariadb-bin.000001") {
            let (whole, _) = events(&checked);
            for file in [without_checksums(&checked), checked] {
                assert_eq!(events(&file).0, whole, "{name}");
                for length in offsets(&name, file.len(), &mut random) {
                    let (messages, outcome) = events(&file[..length]);
                    assert!(whole.starts_with(&messages) && outcome.is_ok(), "{name} cut at {length}: {outcome:?}");
                }
            }
        }
    }

    #[test]
    fn a_flipped_byte_never_panics_and_with_checksums_never_gives_a_wrong_message() {
        let mut random = fastrand::Rng::with_seed(5);
        for (name, checked) in fixtures("binlog/mariadb-bin.000001") {
            let (whole, _) = events(&checked);
            for (mut file, is_checked) in [(without_checksums(&checked), false), (checked, true)] {
                for at in offsets(&name, file.len(), &mut random) {
                    let flip = 1 << random.u8(0..8);
                    file[at] ^= flip;
                    let (messages, outcome) = events(&file);
                    assert!(
                        !is_checked || messages == whole || whole.starts_with(&messages) && outcome.is_err(),
                        "{name}, byte {at} ^ {flip}: {outcome:?}"
                    );
                    file[at] ^= flip;
                }
            }
        }
    }

    #[test]
    fn any_cell_that_decodes_makes_valid_json() {
        let mut random = fastrand::Rng::with_seed(7);
        // Small bytes make lengths and metadata that are possible, and these others the types inside a string's.
        let mut byte = move || match random.u8(..8) {
            0..=3 => random.u8(..9),
            4 => random.choice([247, 248, 254, 16, 0x80, b'\'', b'\\']).unwrap(),
            _ => random.u8(..),
        };
        let mut decoded = [0; 24];
        for turn in 0..120_000 {
            let code = turn % decoded.len();
            let data: Vec<_> = [code as u8].into_iter().chain((0..40).map(|_| byte())).collect();
            decoded[code] += values(&data);
        }
        assert!(decoded.iter().all(|&count| count > 0), "{decoded:?}");
    }

    #[test]
    fn mangled_sql_never_panics() {
        let mut random = fastrand::Rng::with_seed(6);
        for (_, text) in fixtures("case.sql") {
            for _ in 0..100 {
                let mut mangled = text.clone();
                for _ in 0..10 {
                    mangled[random.usize(..text.len())] = *random.choice(b"(),'`\"\\;.@ /*\x95x0").unwrap();
                }
                sql(&mangled);
            }
        }
        let deep = format!(
            "\0DELETE FROM t WHERE {0}a = 1{1}\nCREATE TABLE t (a INT DEFAULT {0}1{1})",
            "(".repeat(50_000),
            ")".repeat(50_000)
        );
        sql(deep.as_bytes());
    }
}
