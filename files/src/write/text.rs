//! Text output. Each worker encodes and compresses its own rows: gzip members and zstd frames may follow each other.

use std::io::{self, Write};

use pagestore_rows::arrow::array::RecordBatch;
use pagestore_rows::memory::{Demand, HeapShares, OUTPUT_BUFFERS};
use pagestore_rows::{BufferManager, Error, Result, Sink, Turn, Writer};
use parking_lot::Mutex;

use super::TableSink;
use super::target::{Target, failure};
use crate::Compression;

/// So much text is compressed at a time, and appended if it is the worker's turn.
const PIECE_BYTES: usize = 256 << 10;

/// A worker that is ahead of its turn holds at most so much.
const MAX_HELD_BYTES: usize = 32 << 20;

/// The state of a compressor for one piece, and the piece.
const COMPRESSOR_BYTES: usize = 2 << 20;

/// Appends the row with this number, and its line end.
pub(super) type RowEncoder<'a> = Box<dyn FnMut(usize, &mut Vec<u8>) -> Result<()> + 'a>;

pub(super) trait Encoder: Send + Sync + 'static {
    fn rows_of<'a>(&'a self, batch: &'a RecordBatch) -> Result<RowEncoder<'a>>;
}

pub(super) struct TextSink {
    shares: HeapShares,
    encoder: Box<dyn Encoder>,
    compression: Compression,
    target: Mutex<Target>,
}

struct TextWriter<'a> {
    sink: &'a TextSink,
    piece: Vec<u8>,
    /// Pieces that wait for their turn.
    ready: Vec<Vec<u8>>,
    ready_bytes: usize,
}

impl TextSink {
    pub(super) fn new(
        pages: &BufferManager,
        mut target: Target,
        header: Vec<u8>,
        encoder: impl Encoder,
        compression: Compression,
    ) -> Result<Self> {
        if !matches!(compression, Compression::None | Compression::Gzip | Compression::Zstd) {
            return Err(Error::Invalid(format!("text cannot be compressed with {compression:?}: choose gzip or zstd")));
        }
        let shares = HeapShares::new(pages, 3 * PIECE_BYTES + compressor_bytes(compression))?;
        // Even an empty header is compressed, because a compressed file must not be empty.
        let outcome = compress(header, compression).and_then(|header| target.write_all(&header));
        outcome.map_err(|error| failure(target.path(), error))?;
        Ok(Self { shares, encoder: Box::new(encoder), compression, target: Mutex::new(target) })
    }
}

impl Sink for TextSink {
    fn writers(&mut self, most: usize) -> Result<Vec<Box<dyn Writer + '_>>> {
        let count = self.shares.open(most, Demand::up_to(MAX_HELD_BYTES, OUTPUT_BUFFERS))?;
        let writer = |_| Box::new(TextWriter { sink: self, piece: Vec::new(), ready: Vec::new(), ready_bytes: 0 }) as _;
        Ok((0..count).map(writer).collect())
    }
}

impl TableSink for TextSink {
    fn close(self: Box<Self>) -> Result<Target> {
        Ok(self.target.into_inner())
    }
}

impl Writer for TextWriter<'_> {
    fn write(&mut self, batch: RecordBatch, turn: &Turn<'_>) -> Result<()> {
        let max_bytes = self.sink.shares.bytes_each()? - 2 * PIECE_BYTES - compressor_bytes(self.sink.compression);
        let mut encode = self.sink.encoder.rows_of(&batch)?;
        for row in 0..batch.num_rows() {
            if self.piece.is_empty() {
                self.piece.reserve(PIECE_BYTES);
            }
            encode(row, &mut self.piece)?;
            // The last few rows fit without growing the piece.
            if self.piece.len() >= PIECE_BYTES - PIECE_BYTES / 32 {
                self.close_piece()?;
                if self.ready_bytes >= max_bytes || turn.is_due() {
                    self.end_part(turn)?;
                }
            }
        }
        Ok(())
    }

    fn end_part(&mut self, turn: &Turn<'_>) -> Result<()> {
        self.close_piece()?;
        turn.wait()?;
        self.append()
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.close_piece()?;
        self.append()
    }
}

impl TextWriter<'_> {
    fn close_piece(&mut self) -> Result<()> {
        if !self.piece.is_empty() {
            let piece = compress(std::mem::take(&mut self.piece), self.sink.compression);
            let piece = piece.map_err(|error| failure(self.sink.target.lock().path(), error))?;
            self.ready_bytes += piece.capacity();
            self.ready.push(piece);
        }
        Ok(())
    }

    fn append(&mut self) -> Result<()> {
        self.ready_bytes = 0;
        let mut target = self.sink.target.lock();
        self.ready
            .drain(..)
            .try_for_each(|piece| target.write_all(&piece))
            .map_err(|error| failure(target.path(), error))
    }
}

fn compressor_bytes(compression: Compression) -> usize {
    if compression == Compression::None { 0 } else { COMPRESSOR_BYTES }
}

fn compress(text: Vec<u8>, compression: Compression) -> io::Result<Vec<u8>> {
    match compression {
        Compression::Gzip => {
            let mut member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(3));
            member.write_all(&text)?;
            member.finish()
        }
        Compression::Zstd => {
            let mut compressor = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
            compressor.include_checksum(true)?;
            // The copy is only as large as the frame.
            Ok(compressor.compress(&text)?.as_slice().into())
        }
        _ => Ok(text),
    }
}
