//! Arrow IPC output. Workers convert their batches at the same time, and take turns to append them.

mod dictionary;
mod file;

use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_ipc::CompressionType;
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use pagestore_rows::arrow::array::{ArrayRef, AsArray, RecordBatch};
use pagestore_rows::arrow::datatypes::{DataType, SchemaRef};
use pagestore_rows::arrow::error::ArrowError;
use pagestore_rows::convert::batch_of;
use pagestore_rows::memory::{Demand, HeapShares, OUTPUT_BUFFERS};
use pagestore_rows::{BufferManager, Error, Result, Sink, Turn, Writer};
use parking_lot::Mutex;

use self::file::IpcFile;
use super::TableSink;
use super::target::{Target, failure};
use crate::types::convert_in_pieces;
use crate::{Compression, Format};

/// A batch as it comes, converted, and encoded.
const MIN_BYTES: usize = 2 << 20;

/// A worker that is ahead of its turn holds at most so much.
const MAX_HELD_BYTES: usize = 32 << 20;

pub(super) struct IpcSink {
    shares: HeapShares,
    path: PathBuf,
    schema: SchemaRef,
    file: Mutex<Encoder>,
}

enum Encoder {
    File(IpcFile<BufWriter<Target>>),
    Stream(StreamWriter<BufWriter<Target>>),
}

struct BatchWriter<'a> {
    sink: &'a IpcSink,
    held: Vec<RecordBatch>,
    held_bytes: usize,
}

impl IpcSink {
    pub(super) fn new(
        pages: &BufferManager,
        target: Target,
        schema: SchemaRef,
        format: Format,
        compression: Compression,
    ) -> Result<Self> {
        let options = IpcWriteOptions::default().try_with_compression(match compression {
            Compression::None => None,
            Compression::Lz4 => Some(CompressionType::LZ4_FRAME),
            Compression::Zstd => Some(CompressionType::ZSTD),
            other => {
                return Err(Error::Invalid(format!("Arrow cannot be compressed with {other:?}: choose lz4 or zstd")));
            }
        })?;
        let shares = HeapShares::new(pages, MIN_BYTES)?;
        let (path, target) = (target.path().to_owned(), BufWriter::with_capacity(64 << 10, target));
        let encoder = match format {
            Format::Arrow => IpcFile::new(shares.pages(), target, schema.clone(), options).map(Encoder::File),
            _ => StreamWriter::try_new_with_options(target, &schema, options).map(Encoder::Stream).map_err(Error::from),
        };
        let file = Mutex::new(encoder.map_err(|error| explain(&path, error))?);
        Ok(Self { shares, path, schema, file })
    }
}

impl Sink for IpcSink {
    fn writers(&mut self, most: usize) -> Result<Vec<Box<dyn Writer + '_>>> {
        let count = self.shares.open(most, Demand::up_to(MAX_HELD_BYTES, OUTPUT_BUFFERS))?;
        Ok((0..count).map(|_| Box::new(BatchWriter { sink: self, held: Vec::new(), held_bytes: 0 }) as _).collect())
    }
}

impl TableSink for IpcSink {
    fn close(self: Box<Self>) -> Result<Target> {
        // What the writers had is room for the dictionaries and the footer.
        drop(self.shares);
        let (path, buffered) = match self.file.into_inner() {
            Encoder::File(file) => (self.path, file.finish()),
            Encoder::Stream(stream) => (self.path, stream.into_inner().map_err(Error::from)),
        };
        buffered
            .map_err(|error| explain(&path, error))?
            .into_inner()
            .map_err(|error| failure(&path, error.into_error()))
    }
}

impl Writer for BatchWriter<'_> {
    fn write(&mut self, batch: RecordBatch, turn: &Turn<'_>) -> Result<()> {
        let max_bytes = self.sink.shares.bytes_each()? - MIN_BYTES;
        convert_in_pieces(batch.columns(), batch.num_rows(), &self.sink.schema, |piece| {
            let columns = piece.columns().iter().map(without_unused_bytes).collect();
            let piece = batch_of(piece.schema_ref(), columns, piece.num_rows())?;
            self.held_bytes += piece.get_array_memory_size();
            self.held.push(piece);
            if self.held_bytes >= max_bytes || turn.is_due() { self.end_part(turn) } else { Ok(()) }
        })
    }

    fn end_part(&mut self, turn: &Turn<'_>) -> Result<()> {
        turn.wait()?;
        self.held_bytes = 0;
        let mut file = self.sink.file.lock();
        let outcome = self.held.drain(..).try_for_each(|batch| match &mut *file {
            Encoder::File(file) => file.write(batch),
            Encoder::Stream(stream) => Ok(stream.write(&batch)?),
        });
        outcome.map_err(|error| explain(&self.sink.path, error))
    }
}

/// The encoder writes all the buffers behind views, and a slice may use little of them.
fn without_unused_bytes(array: &ArrayRef) -> ArrayRef {
    match array.data_type() {
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        _ => array.clone(),
    }
}

fn explain(path: &Path, error: Error) -> Error {
    match error {
        Error::Arrow(ArrowError::IoError(_, source)) => failure(path, source),
        Error::Arrow(other) => failure(path, other),
        other => other,
    }
}
