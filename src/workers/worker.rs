//! One worker: a chunk in, batches out.

use std::sync::mpsc::SyncSender;

use crate::decode::{Decoder, emit_loaded};
use crate::encode::{EncodedBatch, Encoder};
use crate::error::{Error, Result};
use crate::scan::chunk::{LoadedChunk, LoadedContent};
use crate::scan::{Chunk, ChunkSizer};

/// What a worker sends for one chunk: any number of batches, and then how it ended.
pub enum WorkerOutput {
    Batch(EncodedBatch),
    End(Result<()>),
}

pub struct Worker {
    pub decoder: Decoder<Encoder>,
    pub encoder: Encoder,
}

impl Worker {
    pub fn run(&mut self, chunk: &Chunk, queue: &SyncSender<WorkerOutput>, sizer: &ChunkSizer) -> Result<()> {
        let segment = chunk.segment.clone();
        let queue = queue.clone();
        let send = move |batch| {
            // Pages of a file that has shrunk read as zeros, and nothing made from them may go out.
            segment.check_intact()?;
            queue.send(WorkerOutput::Batch(batch)).map_err(|_| Error::stopped())
        };
        self.encoder.begin_chunk(chunk, Box::new(send));
        let decoded = self.decoder.run(chunk, &mut self.encoder);
        let output_bytes = self.encoder.end_chunk()?;
        sizer.observe(chunk.bytes(), output_bytes);
        decoded?;
        chunk.segment.check_intact()
    }

    pub fn run_loaded(
        &mut self,
        chunk: &LoadedChunk,
        queue: &SyncSender<WorkerOutput>,
        sizer: &ChunkSizer,
    ) -> Result<()> {
        let queue = queue.clone();
        let send = move |batch| queue.send(WorkerOutput::Batch(batch)).map_err(|_| Error::stopped());
        self.encoder.begin_loaded_chunk(Box::new(send));
        let emitted = emit_loaded(chunk, &mut self.encoder);
        let output_bytes = self.encoder.end_chunk()?;
        if let LoadedContent::Rows(rows) = &chunk.content {
            sizer.observe(rows.bytes.len() as u64, output_bytes);
        }
        emitted
    }
}
