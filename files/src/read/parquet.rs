//! Parquet input. A part is a row group, or a piece of a very long one.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use pagestore_rows::Result;
use pagestore_rows::arrow::array::{ArrayRef, RecordBatch};
use pagestore_rows::arrow::compute::cast;
use pagestore_rows::arrow::datatypes::{DataType, Schema, SchemaRef};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, FileMetaData, ParquetMetaData};

use super::parquet_pages::{add_strings, decoded_bytes, has_small_dictionary, held_bytes};
use super::shared_file::SharedFile;
use super::vocabulary::{FewStrings, Vocabulary};
use super::{ColumnFacts, Location, Needs, Part, Parts, Request, TableFile, failure, guarded};

const MOST_BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 1 << 20;

/// Skipping to a piece of a row group reads the headers of all pages before it, so pieces are few and long.
const LEAST_PIECE_ROWS: usize = 1 << 20;
const MOST_PIECES: usize = 32;

/// A summary of a file. Its footer is read again when it is needed, because many files' footers could fill the budget.
pub(super) struct ParquetFile {
    location: Location,
    schema: SchemaRef,
    rows: u64,
    footer_bytes: usize,
    facts: Vec<ColumnFacts>,
    leaves: Vec<Leaf>,
}

/// A column as Parquet stores it. A nested column has several.
struct Leaf {
    column: usize,
    bytes_per_row: usize,
    largest_chunk: Option<ColumnChunkMetaData>,
}

impl ParquetFile {
    pub(super) fn open(location: Location) -> Result<(Self, SchemaRef)> {
        let (_, footer) = read_footer(&location)?;
        let (metadata, descriptor) = (footer.metadata(), footer.parquet_schema());
        let chunks = |leaf: usize| metadata.row_groups().iter().map(move |group| group.column(leaf));
        let leaf = |leaf: usize| Leaf {
            column: descriptor.get_column_root_idx(leaf),
            bytes_per_row: metadata
                .row_groups()
                .iter()
                .map(|group| decoded_bytes(group.column(leaf)) / group.num_rows().max(1) as usize)
                .max()
                .unwrap_or(0),
            largest_chunk: chunks(leaf).max_by_key(|chunk| chunk.uncompressed_size()).cloned(),
        };
        let mut facts = vec![ColumnFacts::default(); footer.schema().fields().len()];
        for leaf in (0..descriptor.num_columns()).filter(|&leaf| descriptor.get_column_root(leaf).is_primitive()) {
            facts[descriptor.get_column_root_idx(leaf)] = ColumnFacts {
                has_no_nulls: chunks(leaf)
                    .all(|chunk| chunk.statistics().and_then(|stats| stats.null_count_opt()) == Some(0)),
                has_small_dictionaries: descriptor.column(leaf).physical_type() == Type::BYTE_ARRAY
                    && chunks(leaf).all(has_small_dictionary),
                has_short_decimals: matches!(descriptor.column(leaf).physical_type(), Type::INT32 | Type::INT64),
            };
        }
        let file = Self {
            location,
            schema: footer.schema().clone(),
            rows: metadata.file_metadata().num_rows() as u64,
            footer_bytes: metadata.memory_size(),
            facts,
            leaves: (0..descriptor.num_columns()).map(leaf).collect(),
        };
        Ok((file, footer.schema().clone()))
    }

    fn leaves_of<'a>(&'a self, columns: &'a [usize]) -> impl Iterator<Item = &'a Leaf> {
        self.leaves.iter().filter(|leaf| columns.binary_search(&leaf.column).is_ok())
    }

    fn row_bytes(&self, columns: &[usize]) -> usize {
        self.leaves_of(columns).map(|leaf| leaf.bytes_per_row + 16).sum::<usize>().max(1)
    }

    fn batch_rows(&self, columns: &[usize]) -> usize {
        (BATCH_BYTES / self.row_bytes(columns)).clamp(1, MOST_BATCH_ROWS)
    }
}

impl TableFile for ParquetFile {
    fn row_count_hint(&self) -> Option<u64> {
        Some(self.rows)
    }

    fn facts(&self, column: usize) -> ColumnFacts {
        self.facts[column]
    }

    /// A file that cannot be read has no strings to add. Reading its rows will say why.
    fn add_strings(&self, columns: Vec<(usize, FewStrings)>) -> Vec<(usize, FewStrings)> {
        let Ok((file, footer)) = read_footer(&self.location) else { return Vec::new() };
        let (file, groups) = (Arc::new(file), footer.metadata().row_groups());
        let add = |(column, few): (usize, FewStrings)| {
            let leaf = self.leaves.iter().position(|leaf| leaf.column == column)?;
            Some((column, groups.iter().try_fold(few, |few, group| add_strings(few, &file, group.column(leaf)))?))
        };
        let add_to_all = || Ok::<_, ParquetError>(columns.into_iter().filter_map(add).collect());
        guarded(self.location.name(), add_to_all).unwrap_or_default()
    }

    /// A reader holds a page and a dictionary of each column, and one more page twice while it decompresses it.
    fn memory(&self, request: &Request) -> Result<Needs> {
        let (file, columns) = (Arc::new(open(&self.location)?), &request.positions);
        let chunks = self.leaves_of(columns).filter_map(|leaf| leaf.largest_chunk.as_ref());
        let held = guarded(self.location.name(), || {
            chunks.map(|chunk| held_bytes(&file, chunk)).collect::<Result<Vec<_>, _>>()
        })?;
        let pages = held.iter().sum::<usize>() + 2 * held.iter().max().unwrap_or(&0);
        Ok(Needs { shared: self.footer_bytes, each_worker: pages + self.batch_rows(columns) * self.row_bytes(columns) })
    }

    fn into_parts(self: Box<Self>, request: &Arc<Request>) -> Result<Parts> {
        let ((file, footer), columns, wanted) =
            (read_footer(&self.location)?, request.positions.clone(), &request.schema);
        let mut fields = self.schema.fields().to_vec();
        let wanted = columns.iter().zip(wanted.fields()).zip(&request.vocabularies);
        for ((&column, field), vocabulary) in wanted.filter(|((_, field), _)| !field.data_type().is_nested()) {
            // A long value that a dictionary repeats could make any other form of a batch huge.
            let data_type = match field.data_type() {
                _ if vocabulary.is_some() => Vocabulary::read_as(),
                DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
                DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
                other => other.clone(),
            };
            fields[column] = Arc::new((*fields[column]).clone().with_data_type(data_type));
        }
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
        // A type that the decoder does not offer is converted afterwards.
        let footer = ArrowReaderMetadata::try_new(footer.metadata().clone(), options).unwrap_or(footer);

        let pieces = footer.metadata().row_groups().iter().enumerate().flat_map(|(group, metadata)| {
            let rows = metadata.num_rows() as usize;
            let step = rows.div_ceil((rows / LEAST_PIECE_ROWS).clamp(1, MOST_PIECES)).max(1);
            (0..rows).step_by(step).map(move |start| (group, start..rows.min(start + step)))
        });
        let pieces: Vec<_> = pieces.collect();
        let (batch_rows, mask) = (self.batch_rows(&columns), ProjectionMask::roots(footer.parquet_schema(), columns));
        let (path, vocabularies) = (self.location.name().into(), request.vocabularies.clone());
        let reader = Arc::new(Reader { path, file, footer, mask, batch_rows, vocabularies });
        Ok(Box::new(pieces.into_iter().map(move |(group, rows)| {
            let reader = reader.clone();
            Ok(Box::new(move |each: &mut dyn FnMut(RecordBatch) -> Result<()>| reader.read(group, rows, each)) as Part)
        })))
    }
}

struct Reader {
    path: PathBuf,
    file: SharedFile,
    footer: ArrowReaderMetadata,
    mask: ProjectionMask,
    batch_rows: usize,
    vocabularies: Vec<Option<Arc<Vocabulary>>>,
}

impl Reader {
    fn read(&self, group: usize, rows: Range<usize>, each: &mut dyn FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.clone(), self.footer.clone());
        builder =
            builder.with_row_groups(vec![group]).with_projection(self.mask.clone()).with_batch_size(self.batch_rows);
        if rows.len() < self.footer.metadata().row_group(group).num_rows() as usize {
            builder = builder.with_offset(rows.start).with_limit(rows.len());
        }
        let (mut batches, mut count) = (guarded(&self.path, || builder.build())?, 0);
        while let Some(batch) = guarded(&self.path, || batches.next().transpose())? {
            count += batch.num_rows();
            each(self.encode(batch)?)?;
        }
        match count == rows.len() {
            true => Ok(()),
            false => Err(failure(
                &self.path,
                format!("row group {group} has {count} rows where its footer says {}: the file is damaged", rows.len()),
            )),
        }
    }

    fn encode(&self, batch: RecordBatch) -> Result<RecordBatch> {
        if self.vocabularies.iter().all(Option::is_none) {
            return Ok(batch);
        }
        let column = |(array, vocabulary): (&ArrayRef, &Option<Arc<Vocabulary>>)| match vocabulary {
            Some(vocabulary) => vocabulary.encode(&cast(array, &Vocabulary::read_as())?).ok_or_else(|| {
                failure(&self.path, "a string is in none of its column's dictionaries: the file is damaged or changing")
            }),
            None => Ok(array.clone()),
        };
        let columns = batch.columns().iter().zip(&self.vocabularies).map(column).collect::<Result<Vec<_>>>()?;
        Ok(RecordBatch::try_from_iter(batch.schema().fields().iter().map(|field| field.name()).zip(columns))?)
    }
}

fn open(location: &Location) -> Result<SharedFile> {
    guarded(location.name(), || location.file()?.ok_or_else(|| std::io::Error::other("it is no longer a file")))
}

fn read_footer(location: &Location) -> Result<(SharedFile, ArrowReaderMetadata)> {
    let file = open(location)?;
    let footer = guarded(location.name(), || {
        let footer = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())?;
        let (metadata, stated) = (footer.metadata(), footer.metadata().file_metadata());
        let add = |total: i64, rows: i64| total.checked_add(rows).filter(|_| rows >= 0);
        let rows = metadata.row_groups().iter().try_fold(0, |total, group| add(total, group.num_rows()));
        let rows = rows.ok_or_else(|| ParquetError::General("a row group has an impossible number of rows".into()))?;
        if rows == stated.num_rows() {
            return Ok(footer);
        }
        // Some writers leave the total at zero, and the decoder would then read nothing.
        let (creator, pairs) = (stated.created_by().map(Into::into), stated.key_value_metadata().cloned());
        let mended = FileMetaData::new(
            stated.version(),
            rows,
            creator,
            pairs,
            stated.schema_descr_ptr(),
            stated.column_orders().cloned(),
        );
        ArrowReaderMetadata::try_new(
            Arc::new(ParquetMetaData::new(mended, metadata.row_groups().to_vec())),
            ArrowReaderOptions::new(),
        )
    })?;
    Ok((file, footer))
}
