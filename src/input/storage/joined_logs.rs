//! Finds the logs in a pipe's bytes, and their names. Ids depend on a log's number, and only the Rotate event at a
//! log's end tells that.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::ops::Range;

use crate::binlog::event::{CHECKSUM_LEN, HEADER_LEN, Header, kind};
use crate::binlog::format::{FIRST_EVENT, MAGIC};
use crate::binlog::position::BinlogName;

struct Log {
    start: u64,
    /// What its last event names.
    next: Option<BinlogName>,
}

/// `own_name` is that of a single log, if it is known.
pub fn split(file: &File, own_name: Option<&str>) -> io::Result<Vec<(String, Range<u64>)>> {
    let length = file.metadata()?.len();
    if let Some(log) = own_name.and_then(BinlogName::parse) {
        return Ok(vec![(log.name, 0..length)]);
    }
    let logs = find_logs(file, length)?;
    let name_of = |index: usize| {
        // Each log is taken to follow the one before it, as far as no Rotate event says otherwise.
        let mut named = (index..logs.len()).take(1).chain((0..index).rev()).chain(index..logs.len());
        let (at, next) = named.find_map(|at| Some((at, logs[at].next.as_ref()?)))?;
        Some(next.numbered((next.number + index as u64).checked_sub(at as u64 + 1)?).name)
    };
    let member = |(index, log): (usize, &Log)| {
        let name = name_of(index).unwrap_or_else(|| format!("stdin.{index:06}"));
        (name, log.start..logs.get(index + 1).map_or(length, |next| next.start))
    };
    let members: Vec<_> = logs.iter().enumerate().map(member).collect();
    // A name that comes again gets a folder, so that the log is not lost.
    let apart = |(index, (name, range)): (usize, &(String, Range<u64>))| {
        let is_repeat = members[..index].iter().any(|(earlier, _)| earlier == name);
        (if is_repeat { format!("{index:06}/{name}") } else { name.clone() }, range.clone())
    };
    Ok(members.iter().enumerate().map(apart).collect())
}

/// It stops at bytes that are no event. Those stay with the last log, whose reader reports them.
fn find_logs(mut file: &File, length: u64) -> io::Result<Vec<Log>> {
    const LONGEST_ROTATE: u32 = 1024;
    file.rewind()?;
    let mut input = BufReader::with_capacity(128 << 10, file);
    let mut logs = Vec::new();
    let mut present = Log { start: 0, next: None };
    let mut offset = FIRST_EVENT;
    input.seek_relative(FIRST_EVENT as i64)?;
    while offset + HEADER_LEN as u64 <= length {
        let mut raw = [0; HEADER_LEN];
        input.read_exact(&mut raw)?;
        // The magic number is also a time in 2028, but then a header's length does not stand where a server's id does.
        let is_next_log = raw.starts_with(&MAGIC)
            && raw[MAGIC.len() + 4] == kind::FORMAT_DESCRIPTION
            && raw[MAGIC.len() + 11..MAGIC.len() + 13] == [0, 0];
        let step = match Header::parse(&raw) {
            _ if is_next_log => {
                logs.push(std::mem::replace(&mut present, Log { start: offset, next: None }));
                FIRST_EVENT
            }
            Some(header) if header.length >= HEADER_LEN as u32 && offset + u64::from(header.length) <= length => {
                present.next = None;
                if header.kind == kind::ROTATE && header.length < LONGEST_ROTATE {
                    let mut body = vec![0; header.length as usize - HEADER_LEN];
                    input.read_exact(&mut body)?;
                    input.seek_relative(-(body.len() as i64))?;
                    present.next = name_in_rotate(&body);
                }
                header.length.into()
            }
            _ => break,
        };
        input.seek_relative(step as i64 - HEADER_LEN as i64)?;
        offset += step;
    }
    logs.push(present);
    Ok(logs)
}

fn name_in_rotate(body: &[u8]) -> Option<BinlogName> {
    const OFFSET_LEN: usize = 8;
    let parse = |name: &[u8]| BinlogName::parse(str::from_utf8(name).ok().filter(|name| !name.contains('/'))?);
    let name = body.get(OFFSET_LEN..)?;
    // A number has at least six digits, so one that has lost four to a checksum is told by its length.
    let has_all_digits = |log: &BinlogName| log.numbered(log.number) == *log;
    parse(name.get(..name.len().checked_sub(CHECKSUM_LEN)?)?).filter(has_all_digits).or_else(|| parse(name))
}
