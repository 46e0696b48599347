//! The packets of a binlog dump, in pieces, so that an event of any size needs little memory.

use std::io::{self, BufRead, BufReader, Read};

use super::connection::Socket;

/// A packet of this length goes on in another.
const LONGEST_PACKET: usize = 0xFF_FFFF;
const PIECE_BYTES: usize = 64 << 10;

pub struct Packets {
    input: BufReader<Box<dyn Socket>>,
    pub piece: Vec<u8>,
    unread: usize,
    is_continued: bool,
}

impl Packets {
    pub fn new(stream: Box<dyn Socket>) -> Self {
        Self { input: BufReader::with_capacity(256 << 10, stream), piece: Vec::new(), unread: 0, is_continued: false }
    }

    /// Waits for the next packet, and gives as much of it as has come. That is nothing if the connection has ended.
    pub fn peek(&mut self) -> io::Result<&[u8]> {
        while self.next_piece()? {}
        Ok(self.input.fill_buf()?.get(4..).unwrap_or_default())
    }

    /// Reads the first piece of the next packet.
    pub fn next_packet(&mut self) -> io::Result<()> {
        while self.next_piece()? {}
        self.is_continued = true;
        self.next_piece().map(drop)
    }

    /// Returns whether the packet had another.
    pub fn next_piece(&mut self) -> io::Result<bool> {
        if self.unread == 0 {
            if !self.is_continued {
                return Ok(false);
            }
            let mut header = [0; 4];
            self.input.read_exact(&mut header)?;
            self.unread = u32::from_le_bytes(header) as usize & LONGEST_PACKET;
            self.is_continued = self.unread == LONGEST_PACKET;
        }
        self.piece.resize(self.unread.min(PIECE_BYTES), 0);
        self.input.read_exact(&mut self.piece)?;
        self.unread -= self.piece.len();
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packet_is_whole_however_it_was_cut_and_whatever_was_left_of_the_last() {
        for length in [1, PIECE_BYTES, PIECE_BYTES + 1, LONGEST_PACKET, LONGEST_PACKET + 5] {
            let framed = |length: usize| [&(length as u32).to_le_bytes()[..], &vec![7; length]].concat();
            let whole =
                [framed(LONGEST_PACKET).repeat(length / LONGEST_PACKET), framed(length % LONGEST_PACKET)].concat();
            let mut packets = Packets::new(Box::new(io::Cursor::new(whole.repeat(2))));
            packets.next_packet().unwrap();
            packets.next_packet().unwrap();
            let mut received = packets.piece.len();
            while packets.next_piece().unwrap() {
                received += packets.piece.len();
            }
            assert_eq!(received, length);
            assert!(packets.next_packet().is_err());
        }
    }
}
