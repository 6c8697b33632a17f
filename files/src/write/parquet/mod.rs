//! Parquet output. Each worker encodes a row group onto pages, and appends it when its turn comes.
//!
//! The footer is in memory until the end, and grows with each row group. Once it is long, the workers take turns to
//! fill one row group together, which is a fixed part of the file so far. That is slower, and has no limit.

mod category_chunk;
mod chunk_pages;
mod columns;
mod memory;
mod properties;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pagestore_rows::arrow::array::{ArrayRef, RecordBatch};
use pagestore_rows::arrow::compute::SortOptions;
use pagestore_rows::arrow::datatypes::{DataType, Schema, SchemaRef};
use pagestore_rows::arrow::error::ArrowError;
use pagestore_rows::memory::HeapShares;
use pagestore_rows::pagestore::{Error as MemoryError, Reservation};
use pagestore_rows::{BufferManager, Error, Result, Sink, Turn, Writer};
use parking_lot::Mutex;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;

use self::chunk_pages::OnPages;
use self::columns::Column;
use self::memory::{Encoders, FOOTER_BYTES_PER_CHUNK, MAX_GROUP_ROWS};
use self::properties::{codec, properties, with_page_bytes};
use super::TableSink;
use super::target::{Target, failure};
use crate::Compression;

/// A part with fewer rows and bytes shares a row group with its neighbours.
const SHORT_PART_ROWS: usize = 16 << 10;
const SHORT_PART_BYTES: usize = 512 << 10;

/// The footer is taken from the budget in steps, of which the first is free.
const FOOTER_STEP: usize = 512 << 10;

pub(super) struct ParquetSink {
    shares: HeapShares,
    workers: usize,
    encoders: Encoders,
    path: PathBuf,
    schema: SchemaRef,
    columns: Vec<Column>,
    stored: SchemaDescriptor,
    to_encode: SchemaDescriptor,
    properties: WriterProperties,
    /// The size of the common row group once the footer is long, and else zero.
    grown_bytes: AtomicUsize,
    file: Mutex<Appender>,
}

/// What only the worker whose turn it is may touch.
struct Appender {
    writer: SerializedFileWriter<Target>,
    /// Collects the parts that are too short for row groups of their own, and all parts once the footer is long.
    common: Group,
    footer_room: Vec<Reservation>,
}

/// A row group that is being encoded.
#[derive(Default)]
struct Group {
    columns: Vec<ArrowColumnWriter>,
    rows: usize,
}

struct GroupWriter<'a> {
    sink: &'a ParquetSink,
    /// The start of a part, until it is known to be long enough for a row group.
    held: Vec<RecordBatch>,
    group: Group,
}

impl ParquetSink {
    pub(super) fn new(
        pages: &BufferManager,
        target: Target,
        schema: SchemaRef,
        compression: Compression,
        order: &[(String, SortOptions)],
    ) -> Result<Self> {
        let columns = schema.fields().iter().map(|field| Column::new(field)).collect::<Result<Vec<_>>>()?;
        let path = target.path().to_owned();
        let [stored, to_encode] = columns::schemas(&columns).map_err(|error| failure(&path, error))?;
        let (codec, codec_bytes) = codec(compression);
        let encoders = Encoders { leaves: stored.num_columns(), codec_bytes };
        let shares = HeapShares::new(pages, encoders.min_bytes())?;
        let are_ranks: Vec<bool> = columns.iter().flat_map(|column| &column.categories).map(Option::is_some).collect();
        let properties = properties(&schema, &stored, &are_ranks, codec, order);
        let writer = SerializedFileWriter::new(target, stored.root_schema_ptr(), Arc::new(properties.clone()));
        let writer = writer.map_err(|error| explain(&path, error))?;
        let (grown_bytes, file) =
            (0.into(), Mutex::new(Appender { writer, common: Group::default(), footer_room: Vec::new() }));
        Ok(Self {
            shares,
            workers: 1,
            encoders,
            path,
            schema,
            columns,
            stored,
            to_encode,
            properties,
            grown_bytes,
            file,
        })
    }
}

impl Sink for ParquetSink {
    fn writers(&mut self, most: usize) -> Result<Vec<Box<dyn Writer + '_>>> {
        self.workers = self.shares.open(most, self.encoders.demand())?;
        Ok((0..self.workers)
            .map(|_| Box::new(GroupWriter { sink: self, held: Vec::new(), group: Group::default() }) as _)
            .collect())
    }

    fn part_bytes(&self) -> usize {
        memory::part_bytes(self.shares.pages().budget())
    }
}

impl TableSink for ParquetSink {
    fn close(self: Box<Self>) -> Result<Target> {
        self.append(Group::default(), || Ok(()))?;
        let Self { path, schema, columns, file, .. } = *self;
        let hint =
            Schema::new_with_metadata(columns.iter().map(Column::hint).collect::<Vec<_>>(), schema.metadata().clone());
        let mut writer = file.into_inner().writer;
        writer.append_key_value_metadata(KeyValue::new(ARROW_SCHEMA_META_KEY.into(), encode_arrow_schema(&hint)));
        writer.into_inner().map_err(|error| explain(&path, error))
    }
}

impl Writer for GroupWriter<'_> {
    fn write(&mut self, batch: RecordBatch, turn: &Turn<'_>) -> Result<()> {
        let sink = self.sink;
        self.held.push(batch);
        if self.group.rows == 0 && sink.grown_bytes.load(Relaxed) > 0 {
            return self.end_part(turn);
        }
        let rows: usize = self.held.iter().map(RecordBatch::num_rows).sum();
        let is_short = || rows < SHORT_PART_ROWS && self.held.iter().map(used_bytes).sum::<usize>() < SHORT_PART_BYTES;
        if self.group.rows == 0 && sink.workers > 1 && turn.part().is_some() && is_short() {
            return Ok(());
        }
        self.held.drain(..).try_for_each(|batch| sink.encode(batch, &mut self.group))?;
        if sink.is_full(&self.group)? {
            sink.append(std::mem::take(&mut self.group), || turn.wait())?;
        }
        Ok(())
    }

    fn end_part(&mut self, turn: &Turn<'_>) -> Result<()> {
        let sink = self.sink;
        if self.held.is_empty() {
            // The only writer gets all parts in order, so its row groups can span them.
            let is_ended = sink.workers > 1 && self.group.rows > 0;
            return if is_ended { sink.append(std::mem::take(&mut self.group), || turn.wait()) } else { Ok(()) };
        }
        turn.wait()?;
        let mut file = sink.file.lock();
        self.held.drain(..).try_for_each(|batch| sink.encode(batch, &mut file.common))?;
        let is_full = match sink.grown_bytes.load(Relaxed) {
            0 => sink.is_full(&file.common)?,
            bytes => sink.shares.bytes_each().map(|_| file.common.encoded_bytes() >= bytes)?,
        };
        drop(file);
        if is_full { sink.append(Group::default(), || Ok(())) } else { Ok(()) }
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.sink.append(self.group, || Ok(()))
    }
}

impl ParquetSink {
    /// What the encoders of one row group may hold now.
    fn room(&self) -> Result<usize> {
        Ok(self.encoders.room(self.workers, self.shares.bytes_each()?))
    }

    fn is_full(&self, group: &Group) -> Result<bool> {
        Ok(group.columns.iter().map(ArrowColumnWriter::memory_size).sum::<usize>() >= self.room()?
            || group.rows >= MAX_GROUP_ROWS
            || group.encoded_bytes() >= memory::group_bytes(self.shares.pages().budget()))
    }

    /// Each row group gets the largest pages that there is room for when it starts.
    fn new_encoders(&self, room: usize) -> Result<Vec<ArrowColumnWriter>, ParquetError> {
        let properties = Arc::new(with_page_bytes(self.properties.clone(), self.encoders.page_bytes(room)));
        // The factory takes its schema from a file, which need not be the one that is written.
        let model = SerializedFileWriter::new(std::io::sink(), self.to_encode.root_schema_ptr(), properties)?;
        let encoded = Schema::new(self.columns.iter().map(|column| column.encoded.clone()).collect::<Vec<_>>());
        let factory = ArrowRowGroupWriterFactory::new(&model, Arc::new(encoded));
        // The index of the row group matters only for encryption.
        factory.with_page_store_factory(Arc::new(OnPages(self.shares.pages().clone()))).create_column_writers(0)
    }

    fn encode(&self, batch: RecordBatch, group: &mut Group) -> Result<()> {
        let fail = |error| explain(&self.path, error);
        if group.rows == 0 {
            group.columns = self.new_encoders(self.room()?).map_err(fail)?;
        }
        let mut writers = group.columns.iter_mut();
        for (column, array) in self.columns.iter().zip(batch.columns()) {
            let (field, array) = column.encode(array).map_err(|error| match error {
                Error::Arrow(ArrowError::CastError(words)) => {
                    failure(&self.path, format!("column {:?}: {words}", column.encoded.name()))
                }
                other => other,
            })?;
            let leaves = compute_leaves(&field, &array).map_err(fail)?;
            leaves.iter().zip(&mut writers).try_for_each(|(leaf, writer)| writer.write(leaf)).map_err(fail)?;
        }
        group.rows += batch.num_rows();
        Ok(())
    }

    /// Appends the common row group so far, and then `group`.
    fn append(&self, group: Group, wait_for_turn: impl FnOnce() -> Result<()>) -> Result<()> {
        let fail = |error| explain(&self.path, error);
        let chunks = group.close().map_err(fail)?;
        wait_for_turn()?;
        let file = &mut *self.file.lock();
        let earlier = std::mem::take(&mut file.common).close().map_err(fail)?;
        for chunks in [earlier, chunks].into_iter().filter(|chunks| !chunks.is_empty()) {
            let (pages, groups) = (self.shares.pages(), file.writer.flushed_row_groups().len() + 1);
            while file.footer_room.len() < groups * chunks.len() * FOOTER_BYTES_PER_CHUNK / FOOTER_STEP {
                file.footer_room.push(pages.reserve(FOOTER_STEP)?);
            }
            let mut group = file.writer.next_row_group().map_err(fail)?;
            let categories = self.columns.iter().flat_map(|column| &column.categories);
            for ((chunk, categories), stored) in chunks.into_iter().zip(categories).zip(self.stored.columns()) {
                let outcome = match categories {
                    Some(categories) => {
                        category_chunk::append(pages, chunk, &categories.values(), stored.clone(), &mut group)
                    }
                    None => chunk.append_to_row_group(&mut group),
                };
                outcome.map_err(fail)?;
            }
            group.close().map_err(fail)?;
            let grown = self.encoders.grown_group_bytes(pages.budget(), groups, file.writer.bytes_written());
            self.grown_bytes.fetch_max(grown.unwrap_or(0), Relaxed);
        }
        Ok(())
    }
}

impl Group {
    fn encoded_bytes(&self) -> usize {
        self.columns.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum()
    }

    fn close(self) -> Result<Vec<ArrowColumnChunk>, ParquetError> {
        self.columns.into_iter().map(ArrowColumnWriter::close).collect()
    }
}

fn used_bytes(batch: &RecordBatch) -> usize {
    let used = |array: &ArrayRef| match array.data_type() {
        DataType::Utf8View | DataType::BinaryView => array.get_buffer_memory_size(),
        _ => array.to_data().get_slice_memory_size().unwrap_or(0),
    };
    batch.columns().iter().map(used).sum()
}

/// Names the system's error itself, where there is one.
fn explain(path: &std::path::Path, error: ParquetError) -> Error {
    match error {
        ParquetError::External(source) => {
            source.downcast::<MemoryError>().map_or_else(|source| failure(path, source), |own| (*own).into())
        }
        other => failure(path, other),
    }
}
