//! Parquet output. Each worker encodes a row group in memory, and appends it when its turn comes.

mod category_chunk;
mod columns;
mod properties;
mod tight_pages;

use std::path::PathBuf;
use std::sync::Arc;

use pagestore_rows::arrow::array::{ArrayRef, RecordBatch};
use pagestore_rows::arrow::compute::SortOptions;
use pagestore_rows::arrow::datatypes::{DataType, Schema, SchemaRef};
use pagestore_rows::arrow::error::ArrowError;
use pagestore_rows::memory::{Demand, Planner, Ratio};
use pagestore_rows::pagestore::Reservation;
use pagestore_rows::{BufferManager, Error, Result, Sink, Turn, Writer};
use parking_lot::Mutex;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;

use self::columns::Column;
use self::properties::{codec, properties};
use self::tight_pages::TightPages;
use super::TableSink;
use super::target::{Target, failure};
use crate::Compression;

const MAX_GROUP_ROWS: usize = 1 << 20;
const MAX_GROUP_BYTES: usize = 32 << 20;

/// The footer grows with every row group, so another worker is not worth smaller groups than this.
const WORTHWHILE_GROUP_BYTES: usize = 4 << 20;

/// Of the spare budget, for the row groups that are being encoded. The rest is for the operator that makes their rows.
const ENCODING: Ratio = Ratio::percent(30);

/// Of a worker's share, for its row group. The encoders report their size only after a batch.
const GROUP_IN_SHARE: Ratio = Ratio::new(7, 8);

/// Of the budget, for the open pages of all columns of one worker.
const OPEN_PAGES: Ratio = Ratio::new(1, 64);

/// Of the budget, for a part. A worker then holds it as one row group until its turn.
const PART: Ratio = Ratio::new(1, 16);

/// A part with fewer rows and bytes shares a row group with its neighbours.
const SHORT_PART_ROWS: usize = 16 << 10;
const SHORT_PART_BYTES: usize = 512 << 10;

/// What the footer keeps of a column in a row group. It is taken from the budget in steps, of which the first is free.
const FOOTER_BYTES_PER_CHUNK: usize = 640;
const FOOTER_STEP: usize = 1 << 20;

/// What the encoder of a column holds before it has any values, with room for a small page.
const MIN_COLUMN_BYTES: usize = 128 << 10;

pub(super) struct ParquetSink {
    planner: Planner,
    shared: Shared,
    /// What the compressors of one row group hold.
    codec_bytes: usize,
}

struct Shared {
    path: PathBuf,
    schema: SchemaRef,
    columns: Vec<Column>,
    stored: SchemaDescriptor,
    encoders: ArrowRowGroupWriterFactory,
    file: Mutex<Appender>,
}

/// What only the worker whose turn it is may touch.
struct Appender {
    pages: BufferManager,
    writer: SerializedFileWriter<Target>,
    /// Collects the parts that are too short for row groups of their own.
    short_parts: Group,
    footer_bytes: usize,
    footer_room: Vec<Reservation>,
}

/// A row group that is being encoded.
#[derive(Default)]
struct Group {
    columns: Vec<ArrowColumnWriter>,
    rows: usize,
}

struct GroupWriter<'a> {
    shared: &'a Shared,
    max_bytes: usize,
    /// The only writer gets all parts in order, so its row groups can span them.
    is_alone: bool,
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
        let (leaves, (codec, codec_bytes)) = (stored.num_columns(), codec(compression));
        let planner = Planner::new(pages, (1 << 20) + leaves * (MIN_COLUMN_BYTES + codec_bytes))?;
        let page_bytes = (OPEN_PAGES.of(pages.budget()) / leaves.max(1)).clamp(16 << 10, 256 << 10);
        let are_ranks: Vec<bool> = columns.iter().flat_map(|column| &column.categories).map(Option::is_some).collect();
        let properties = Arc::new(properties(&schema, &stored, &are_ranks, codec, page_bytes, order));
        let fail = |error| explain(&path, error);
        let writer = SerializedFileWriter::new(target, stored.root_schema_ptr(), properties.clone()).map_err(fail)?;
        // The factory takes its schema from a file, which need not be the one that is written.
        let model =
            SerializedFileWriter::new(std::io::sink(), to_encode.root_schema_ptr(), properties).map_err(fail)?;
        let encoded = Schema::new(columns.iter().map(|column| column.encoded.clone()).collect::<Vec<_>>());
        let encoders = ArrowRowGroupWriterFactory::new(&model, Arc::new(encoded));
        let encoders = encoders.with_page_store_factory(Arc::new(TightPages::default()));
        let (short_parts, footer_bytes, footer_room) = Default::default();
        let file = Mutex::new(Appender { pages: pages.clone(), writer, short_parts, footer_bytes, footer_room });
        Ok(Self {
            planner,
            shared: Shared { path, schema, columns, stored, encoders, file },
            codec_bytes: leaves * codec_bytes,
        })
    }
}

impl Sink for ParquetSink {
    fn writers(&mut self, most: usize) -> Result<Vec<Box<dyn Writer + '_>>> {
        let worthwhile = ENCODING.of(self.planner.pages().spare()) / (WORTHWHILE_GROUP_BYTES + self.codec_bytes);
        let demand = Demand::up_to(MAX_GROUP_BYTES + self.codec_bytes, ENCODING);
        let shares = self.planner.divide_for_heap(most.min(worthwhile), demand)?;
        let shared = &self.shared;
        let is_alone = shares.workers == 1;
        // Several workers also fill one row group together, with their short parts.
        let groups = shares.workers + usize::from(!is_alone);
        let max_bytes = GROUP_IN_SHARE.of(shares.bytes_each - self.codec_bytes) * shares.workers / groups;
        let writer =
            |_| Box::new(GroupWriter { shared, max_bytes, is_alone, held: Vec::new(), group: Group::default() }) as _;
        Ok((0..shares.workers).map(writer).collect())
    }

    fn part_bytes(&self) -> usize {
        PART.of(self.planner.pages().budget()).min(MAX_GROUP_BYTES)
    }
}

impl TableSink for ParquetSink {
    fn close(self: Box<Self>) -> Result<Target> {
        self.shared.append(Group::default(), || Ok(()))?;
        let Shared { path, schema, columns, file, .. } = self.shared;
        let hint =
            Schema::new_with_metadata(columns.iter().map(Column::hint).collect::<Vec<_>>(), schema.metadata().clone());
        let mut writer = file.into_inner().writer;
        writer.append_key_value_metadata(KeyValue::new(ARROW_SCHEMA_META_KEY.into(), encode_arrow_schema(&hint)));
        writer.into_inner().map_err(|error| explain(&path, error))
    }
}

impl Writer for GroupWriter<'_> {
    fn write(&mut self, batch: RecordBatch, turn: &Turn<'_>) -> Result<()> {
        self.held.push(batch);
        let rows: usize = self.held.iter().map(RecordBatch::num_rows).sum();
        let is_short = || rows < SHORT_PART_ROWS && self.held.iter().map(used_bytes).sum::<usize>() < SHORT_PART_BYTES;
        if self.group.rows == 0 && !self.is_alone && turn.part().is_some() && is_short() {
            return Ok(());
        }
        self.held.drain(..).try_for_each(|batch| self.shared.encode(batch, &mut self.group))?;
        if self.group.is_full(self.max_bytes) {
            self.shared.append(std::mem::take(&mut self.group), || turn.wait())?;
        }
        Ok(())
    }

    fn end_part(&mut self, turn: &Turn<'_>) -> Result<()> {
        if self.held.is_empty() {
            let is_ended = !self.is_alone && self.group.rows > 0;
            return if is_ended { self.shared.append(std::mem::take(&mut self.group), || turn.wait()) } else { Ok(()) };
        }
        turn.wait()?;
        let mut file = self.shared.file.lock();
        self.held.drain(..).try_for_each(|batch| self.shared.encode(batch, &mut file.short_parts))?;
        let is_full = file.short_parts.is_full(self.max_bytes);
        drop(file);
        if is_full { self.shared.append(Group::default(), || Ok(())) } else { Ok(()) }
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.shared.append(self.group, || Ok(()))
    }
}

impl Shared {
    fn encode(&self, batch: RecordBatch, group: &mut Group) -> Result<()> {
        let fail = |error| explain(&self.path, error);
        if group.rows == 0 {
            // The index of the row group matters only for encryption.
            group.columns = self.encoders.create_column_writers(0).map_err(fail)?;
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

    /// Appends the short parts so far, and then `group`.
    fn append(&self, group: Group, wait_for_turn: impl FnOnce() -> Result<()>) -> Result<()> {
        let fail = |error| explain(&self.path, error);
        let chunks = group.close().map_err(fail)?;
        wait_for_turn()?;
        let file = &mut *self.file.lock();
        let earlier = std::mem::take(&mut file.short_parts).close().map_err(fail)?;
        for chunks in [earlier, chunks].into_iter().filter(|chunks| !chunks.is_empty()) {
            file.footer_bytes += chunks.len() * FOOTER_BYTES_PER_CHUNK;
            while file.footer_room.len() < file.footer_bytes / FOOTER_STEP {
                file.footer_room.push(file.pages.reserve(FOOTER_STEP)?);
            }
            let mut group = file.writer.next_row_group().map_err(fail)?;
            let categories = self.columns.iter().flat_map(|column| &column.categories);
            for ((chunk, categories), stored) in chunks.into_iter().zip(categories).zip(self.stored.columns()) {
                let outcome = match categories {
                    Some(categories) => category_chunk::append(chunk, &categories.values(), stored.clone(), &mut group),
                    None => chunk.append_to_row_group(&mut group),
                };
                outcome.map_err(fail)?;
            }
            group.close().map_err(fail)?;
        }
        Ok(())
    }
}

impl Group {
    fn is_full(&self, max_bytes: usize) -> bool {
        self.rows >= MAX_GROUP_ROWS
            || self.columns.iter().map(ArrowColumnWriter::memory_size).sum::<usize>() >= max_bytes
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
        ParquetError::External(source) => failure(path, source),
        other => failure(path, other),
    }
}
