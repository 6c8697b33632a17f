//! Arrow IPC output. Workers convert their batches at the same time, and take turns to append them.

use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_ipc::CompressionType;
use arrow_ipc::writer::{DictionaryHandling, FileWriter, IpcWriteOptions, StreamWriter};
use pagestore_rows::arrow::array::{ArrayRef, AsArray, RecordBatch};
use pagestore_rows::arrow::datatypes::{DataType, FieldRef, SchemaRef};
use pagestore_rows::arrow::error::ArrowError;
use pagestore_rows::internal::{Allowance, batch_of};
use pagestore_rows::pagestore::Reservation;
use pagestore_rows::{BufferManager, Error, Result, Sink, Turn, Writer};
use parking_lot::Mutex;

use super::TableSink;
use super::dictionaries::GrowingDictionary;
use super::target::{Target, failure};
use crate::read::convert_in_pieces;
use crate::{Compression, Format};

/// A batch as it comes, converted, and encoded.
const LEAST_BYTES: usize = 2 << 20;

/// A worker that is ahead of its turn holds at most so much.
const MOST_HELD_BYTES: usize = 32 << 20;

/// The footer lists every batch, twice while it is written. It is taken from the budget in steps.
const FOOTER_BYTES_PER_BATCH: usize = 96;
const FOOTER_STEP: usize = 256 << 10;

pub(super) struct IpcSink {
    allowance: Allowance,
    schema: SchemaRef,
    file: Mutex<Appender>,
}

struct Appender {
    pages: BufferManager,
    path: PathBuf,
    encoder: Encoder,
    /// For each column of a file that is a dictionary.
    dictionaries: Vec<Option<GrowingDictionary>>,
    footer_bytes: usize,
    footer_room: Vec<Reservation>,
}

enum Encoder {
    File(FileWriter<BufWriter<Target>>),
    Stream(StreamWriter<BufWriter<Target>>),
}

struct BatchWriter<'a> {
    sink: &'a IpcSink,
    most_bytes: usize,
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
        let dictionary = |field: &FieldRef| match field.data_type() {
            DataType::Dictionary(_, values) if format == Format::Arrow => GrowingDictionary::new(values).map(Some),
            _ => Ok(None),
        };
        let dictionaries = schema.fields().iter().map(dictionary).collect::<Result<_>>()?;
        let allowance = Allowance::new(pages, LEAST_BYTES)?;
        let (path, target) = (target.path().to_owned(), BufWriter::with_capacity(64 << 10, target));
        let encoder = match format {
            Format::Arrow => {
                let options = options.with_dictionary_handling(DictionaryHandling::Delta);
                FileWriter::try_new_with_options(target, &schema, options).map(Encoder::File)
            }
            _ => StreamWriter::try_new_with_options(target, &schema, options).map(Encoder::Stream),
        };
        let encoder = encoder.map_err(|error| explain(&path, error))?;
        let file =
            Appender { pages: pages.clone(), path, encoder, dictionaries, footer_bytes: 0, footer_room: Vec::new() };
        Ok(Self { allowance, schema, file: Mutex::new(file) })
    }
}

impl Sink for IpcSink {
    fn writers(&mut self, most: usize) -> Result<Vec<Box<dyn Writer + '_>>> {
        let shares = self.allowance.divide_for_heap(most, MOST_HELD_BYTES, 20)?;
        let (sink, most_bytes) = (&*self, shares.bytes_each - LEAST_BYTES);
        Ok((0..shares.workers)
            .map(|_| Box::new(BatchWriter { sink, most_bytes, held: Vec::new(), held_bytes: 0 }) as _)
            .collect())
    }
}

impl TableSink for IpcSink {
    fn close(self: Box<Self>) -> Result<Target> {
        let Appender { path, encoder, .. } = self.file.into_inner();
        let buffered = match encoder {
            Encoder::File(writer) => writer.into_inner(),
            Encoder::Stream(writer) => writer.into_inner(),
        };
        buffered
            .map_err(|error| explain(&path, error))?
            .into_inner()
            .map_err(|error| failure(&path, error.into_error()))
    }
}

impl Writer for BatchWriter<'_> {
    fn write(&mut self, batch: RecordBatch, turn: &Turn<'_>) -> Result<()> {
        convert_in_pieces(&batch, &self.sink.schema, |piece| {
            self.held_bytes += piece.get_array_memory_size();
            self.held.push(piece);
            if self.held_bytes >= self.most_bytes || turn.is_due() { self.end_part(turn) } else { Ok(()) }
        })
    }

    fn end_part(&mut self, turn: &Turn<'_>) -> Result<()> {
        turn.wait()?;
        self.held_bytes = 0;
        let mut file = self.sink.file.lock();
        self.held.drain(..).try_for_each(|batch| file.append(batch))
    }
}

impl Appender {
    fn append(&mut self, batch: RecordBatch) -> Result<()> {
        let (schema, mut columns, rows) = batch.into_parts();
        for ((array, field), dictionary) in columns.iter_mut().zip(schema.fields()).zip(&mut self.dictionaries) {
            if let Some(dictionary) = dictionary {
                *array = dictionary.recode(array, field, &self.pages)?;
            }
            *array = without_unused_bytes(array);
        }
        let batch = batch_of(&schema, columns, rows)?;
        let outcome = match &mut self.encoder {
            Encoder::Stream(writer) => writer.write(&batch),
            Encoder::File(writer) => {
                self.footer_bytes += FOOTER_BYTES_PER_BATCH;
                if self.footer_room.len() < self.footer_bytes / FOOTER_STEP {
                    self.footer_room.push(self.pages.reserve(FOOTER_STEP)?);
                }
                writer.write(&batch)
            }
        };
        outcome.map_err(|error| explain(&self.path, error))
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

fn explain(path: &Path, error: ArrowError) -> Error {
    match error {
        ArrowError::IoError(_, source) => failure(path, source),
        other => failure(path, format!("{other}: the stream format, .arrows, takes any column")),
    }
}
