//! Compressed files, which are known by their first bytes.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use liblzma::stream::{CONCATENATED, Stream};

const BUFFER_BYTES: usize = 128 << 10;
/// Four times what `xz -9` needs.
const MOST_XZ_MEMORY: u64 = 256 << 20;

#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
    Lz4,
    Brotli,
}

impl Compression {
    /// Brotli has no magic number, so it alone goes by the name.
    pub fn of(start: &[u8], name: &str) -> Option<Self> {
        Some(match start {
            [0x1F, 0x8B, ..] => Self::Gzip,
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Self::Zstd,
            [0xFD, b'7', b'z', b'X', b'Z', ..] | [0x5D, 0, 0, ..] => Self::Xz,
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Self::Bzip2,
            [0x04, 0x22, 0x4D, 0x18, ..] | [0x02, 0x21, 0x4C, 0x18, ..] => Self::Lz4,
            _ if name.ends_with(".br") && !start.starts_with(b"\xFEbin") => Self::Brotli,
            _ => return None,
        })
    }

    pub fn unpack<'a>(self, packed: impl Read + Send + 'a) -> io::Result<Box<dyn Read + Send + 'a>> {
        let packed = BufReader::with_capacity(BUFFER_BYTES, packed);
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(packed)?),
            Self::Xz => {
                let stream = Stream::new_auto_decoder(MOST_XZ_MEMORY, CONCATENATED)?;
                Box::new(liblzma::bufread::XzDecoder::new_stream(packed, stream))
            }
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(packed)),
            Self::Lz4 => Box::new(Lz4Frames(lz4_flex::frame::FrameDecoder::new(packed))),
            Self::Brotli => Box::new(brotli_decompressor::Decompressor::new(packed, BUFFER_BYTES)),
        })
    }
}

/// The crate's decoder reports the end of each frame as the end of the file.
struct Lz4Frames<R: BufRead>(lz4_flex::frame::FrameDecoder<R>);

impl<R: BufRead> Read for Lz4Frames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.0.read(buffer)?;
            if length > 0 || buffer.is_empty() || self.0.get_mut().fill_buf()?.is_empty() {
                return Ok(length);
            }
        }
    }
}

/// Up to `length` of the first bytes, and a reader that gives them again.
pub fn peek<R: Read>(mut input: R, length: usize) -> io::Result<(Vec<u8>, impl Read + use<R>)> {
    let mut start = Vec::with_capacity(length);
    input.by_ref().take(length as u64).read_to_end(&mut start)?;
    Ok((start.clone(), Cursor::new(start).chain(input)))
}

/// The plain bytes of a file, whether it is compressed or not.
pub fn decompressing<'a>(input: impl Read + Send + 'a) -> io::Result<Box<dyn BufRead + 'a>> {
    let (start, input) = peek(input, 8)?;
    Ok(match Compression::of(&start, "") {
        Some(compression) => Box::new(BufReader::with_capacity(BUFFER_BYTES, compression.unpack(input)?)),
        None => Box::new(BufReader::with_capacity(BUFFER_BYTES, input)),
    })
}
