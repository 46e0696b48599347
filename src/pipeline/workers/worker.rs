//! One worker: a chunk in, batches out.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use super::budget::{Account, Reservation};
use super::turns::Turn;
use crate::base::error::{Error, Result};
use crate::input::source::Segment;
use crate::pipeline::decode::{Decoder, emit_loaded};
use crate::pipeline::encode::{BatchOutput, EncodedBatch, Encoder};
use crate::pipeline::scan::chunk::{LoadedChunk, LoadedContent};
use crate::pipeline::scan::{Chunk, ChunkSizer};

/// What a worker sends for one chunk: any number of batches, and then how it ended.
pub enum WorkerOutput {
    Batch(Box<EncodedBatch>, Reservation),
    /// A batch of the same transaction will follow, unless the chunk fails.
    Announcement,
    End(Result<()>),
}

/// The sending end of one chunk's queue.
pub struct Queue {
    sender: Sender<WorkerOutput>,
    account: Account,
    turn: Turn,
    /// Where the chunk's events are.
    segment: Option<Arc<Segment>>,
    /// For the large event that is being worked on.
    room: Option<Reservation>,
}

impl Queue {
    pub fn new(sender: Sender<WorkerOutput>, account: Account, turn: Turn) -> Self {
        Self { sender, account, turn, segment: None, room: None }
    }
}

impl BatchOutput for Queue {
    fn send(&mut self, encoded: EncodedBatch) -> Result<()> {
        // Pages of a file that has shrunk read as zeros, and nothing made from them may go out.
        if let Some(segment) = &self.segment {
            segment.check_intact()?;
        }
        self.turn.pause(|| {
            let reservation = self.account.reserve_for_batch(encoded.batch.footprint() as u64)?;
            self.sender.send(WorkerOutput::Batch(Box::new(encoded), reservation)).map_err(|_| Error::stopped())
        })
    }

    fn announce(&mut self) -> Result<()> {
        self.turn.pause(|| {
            self.account.reserve_for_batch(0)?;
            self.sender.send(WorkerOutput::Announcement).map_err(|_| Error::stopped())?;
            self.account.reserve(0).map(drop)
        })
    }

    fn make_room(&mut self, input_bytes: u64) -> Result<()> {
        /// The input, and a message in which each of its bytes takes two.
        const EXPANSION: u64 = 3;
        self.room = Some(self.turn.pause(|| self.account.reserve(input_bytes.saturating_mul(EXPANSION)))?);
        Ok(())
    }
}

/// It is aligned so that no two share a cache line.
#[repr(align(128))]
pub struct Worker {
    pub decoder: Decoder<Encoder>,
    pub encoder: Encoder,
}

impl Worker {
    pub fn run(&mut self, chunk: &Chunk, queue: Queue, sizer: &ChunkSizer) -> Result<()> {
        self.encoder.begin_chunk(chunk, Box::new(Queue { segment: Some(chunk.segment.clone()), ..queue }));
        let decoded = self.decoder.run(chunk, &mut self.encoder);
        chunk.release_pages();
        let output_bytes = self.encoder.end_chunk()?;
        sizer.observe(chunk.bytes(), output_bytes);
        decoded?;
        chunk.segment.check_intact()
    }

    pub fn run_loaded(&mut self, chunk: &LoadedChunk, queue: Queue, sizer: &ChunkSizer) -> Result<()> {
        self.encoder.begin_loaded_chunk(Box::new(queue));
        let emitted = emit_loaded(chunk, &mut self.encoder);
        let output_bytes = self.encoder.end_chunk()?;
        if let LoadedContent::Rows(rows) = &chunk.content {
            sizer.observe(rows.bytes.len() as u64, output_bytes);
        }
        emitted
    }
}
