//! Parquet input. A part is a row group, or a piece of a very long one.

mod categories;
mod flat;
mod footer;
mod pages;
mod reader;
mod twelve_bytes;

use std::sync::Arc;

use pagestore_rows::Result;
use pagestore_rows::arrow::array::{ArrayRef, AsArray, new_empty_array};
use pagestore_rows::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use pagestore_rows::internal::map_leaves;
use pagestore_rows::types::{any_field, has_categories, value_type};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::basic::{ConvertedType, Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescriptor;

use self::pages::{add_strings, decoded_bytes, has_small_dictionary, held_bytes};
use self::reader::Reader;
use super::few_strings::FewStrings;
use super::shared_file::SharedFile;
use super::table::TypedFile;
use super::{ColumnFacts, Depth, Location, Needs, Part, Parts, Request, TableFile, blame, guarded, union_of};

const MAX_BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 1 << 20;

/// Skipping to a piece of a row group reads the headers of all pages before it, so pieces are few and long.
const MIN_PIECE_ROWS: usize = 1 << 20;
const MAX_PIECES: usize = 32;

/// A summary of a file. Its footer is read again when it is needed, because many files' footers could fill the budget.
pub(super) struct ParquetFile {
    location: Location,
    schema: SchemaRef,
    rows: u64,
    footer_bytes: usize,
    is_plain: bool,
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
    pub(super) fn open(location: Location, depth: Depth) -> Result<TypedFile> {
        let (file, footer) = read_footer(&location)?;
        let schema = Arc::new(guarded(location.name(), || footer::schema(&Arc::new(file), &footer, depth))?);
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
        let is_flat = |&leaf: &usize| {
            descriptor.get_column_root(leaf).is_primitive() && descriptor.column(leaf).max_rep_level() == 0
        };
        for leaf in (0..descriptor.num_columns()).filter(is_flat) {
            let (column, physical) = (descriptor.get_column_root_idx(leaf), descriptor.column(leaf).physical_type());
            facts[column] = ColumnFacts {
                has_no_nulls: chunks(leaf).all(|chunk| null_count(chunk) == Some(0)),
                has_only_nulls: chunks(leaf).all(|chunk| null_count(chunk) == Some(chunk.num_values() as u64)),
                has_small_dictionaries: value_type(schema.field(column).data_type()).is_string()
                    && is_utf8(&descriptor.column(leaf))
                    && chunks(leaf).all(has_small_dictionary),
                has_short_decimals: matches!(physical, Type::INT32 | Type::INT64),
                range: range_of(chunks(leaf)),
            };
        }
        let rows = metadata.file_metadata().num_rows() as u64;
        let file = Self {
            location,
            schema: schema.clone(),
            rows,
            footer_bytes: metadata.memory_size(),
            is_plain: schema.fields() == footer.schema().fields()
                && !schema.fields().iter().any(|field| any_field(field, &is_dictionary))
                && descriptor.columns().iter().all(|leaf| leaf.converted_type() != ConvertedType::JSON)
                && metadata.row_groups().iter().all(can_be_trusted),
            facts,
            leaves: (0..descriptor.num_columns()).map(leaf).collect(),
        };
        Ok(TypedFile { file: Arc::new(file), schema, count_rows: Box::new(move || Some(rows)) })
    }

    fn leaves_of<'a>(&'a self, columns: &'a [usize]) -> impl Iterator<Item = &'a Leaf> {
        self.leaves.iter().filter(|leaf| columns.binary_search(&leaf.column).is_ok())
    }

    fn row_bytes(&self, columns: &[usize]) -> usize {
        self.leaves_of(columns).map(|leaf| leaf.bytes_per_row + 16).sum::<usize>().max(1)
    }

    fn batch_rows(&self, columns: &[usize]) -> usize {
        (BATCH_BYTES / self.row_bytes(columns)).clamp(1, MAX_BATCH_ROWS)
    }
}

impl TableFile for ParquetFile {
    fn row_count_hint(&self) -> Option<u64> {
        Some(self.rows)
    }

    fn facts(&self, column: usize) -> ColumnFacts {
        self.facts[column]
    }

    fn is_plain_parquet(&self, schema: &Schema) -> bool {
        let is_same =
            |(own, other): (&FieldRef, &FieldRef)| own.name() == other.name() && own.data_type() == other.data_type();
        self.is_plain && self.schema.fields().iter().zip(schema.fields()).all(is_same)
    }

    fn specimen(&self, column: usize) -> Result<Option<ArrayRef>> {
        let ((file, footer), field) = (read_footer(&self.location)?, self.schema.field(column));
        let (file, mut leaves) =
            (Arc::new(file), (0..self.leaves.len()).filter(|&leaf| self.leaves[leaf].column == column));
        let specimen = map_leaves(&new_empty_array(field.data_type()), field, field, &mut |array, field, _| {
            let Some(leaf) = leaves.next().filter(|_| has_categories(field)) else { return Ok(array.clone()) };
            let chunks: Vec<_> = footer.metadata().row_groups().iter().map(|group| group.column(leaf)).collect();
            Ok(array.as_any_dictionary().with_values(categories::declared(field, &file, &chunks)?))
        });
        specimen.map(Some).map_err(|error| blame(self.location.name(), error))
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

    fn parts(self: Arc<Self>, request: &Arc<Request>) -> Result<Parts> {
        let (file, footer) = read_footer(&self.location)?;
        let (mut pieces, mut rows_before) = (Vec::new(), 0);
        for (group, metadata) in footer.metadata().row_groups().iter().enumerate() {
            let rows = metadata.num_rows() as usize;
            let step = rows.div_ceil((rows / MIN_PIECE_ROWS).clamp(1, MAX_PIECES)).max(1);
            pieces.extend(
                (0..rows).step_by(step).map(|start| (rows_before + start, group, start..rows.min(start + step))),
            );
            rows_before += rows;
        }
        let batch_rows = self.batch_rows(&request.positions);
        let reader = Arc::new(Reader::new(self.location.name(), file, footer, &self.schema, request, batch_rows));
        Ok(Box::new(pieces.into_iter().map(move |(first_row, group, rows)| {
            let reader = reader.clone();
            Ok(Part { first_row: first_row as u64, decode: Box::new(move |each| reader.read(group, rows, each)) })
        })))
    }
}

/// The one type of dictionary that the decoders give.
fn coded_strings() -> DataType {
    DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8))
}

fn is_dictionary(field: &Field) -> bool {
    matches!(field.data_type(), DataType::Dictionary(..))
}

/// The decoder checks the bytes of no other column, such as JSON, and makes no dictionary of strings for it.
fn is_utf8(leaf: &ColumnDescriptor) -> bool {
    leaf.converted_type() == ConvertedType::UTF8
}

fn null_count(chunk: &ColumnChunkMetaData) -> Option<u64> {
    chunk.statistics()?.null_count_opt()
}

/// What the statistics of `chunks` say of their values.
fn range_of<'a>(chunks: impl Iterator<Item = &'a ColumnChunkMetaData>) -> Option<(i64, i64)> {
    let with_values = chunks.filter(|chunk| null_count(chunk) != Some(chunk.num_values() as u64));
    let ranges = with_values.map(|chunk| match chunk.statistics()? {
        Statistics::Int32(known) => Some((i64::from(*known.min_opt()?), i64::from(*known.max_opt()?))),
        Statistics::Int64(known) => Some((*known.min_opt()?, *known.max_opt()?)),
        _ => None,
    });
    union_of(ranges)
}

/// DataFusion takes a missing count of NULLs for zero, and a recorded order of floats for its own.
fn can_be_trusted(group: &RowGroupMetaData) -> bool {
    let is_float = |leaf: i32| {
        let chunk = group.columns().get(leaf as usize);
        chunk.is_none_or(|chunk| matches!(chunk.column_type(), Type::FLOAT | Type::DOUBLE | Type::FIXED_LEN_BYTE_ARRAY))
    };
    group.columns().iter().all(|chunk| chunk.column_descr().max_def_level() == 0 || null_count(chunk).is_some())
        && !group.sorting_columns().is_some_and(|keys| keys.iter().any(|key| is_float(key.column_idx)))
}

fn open(location: &Location) -> Result<SharedFile> {
    guarded(location.name(), || location.file()?.ok_or_else(|| std::io::Error::other("it is no longer a file")))
}

fn read_footer(location: &Location) -> Result<(SharedFile, ArrowReaderMetadata)> {
    let file = open(location)?;
    let footer = guarded(location.name(), || footer::read(&file))?;
    Ok((file, footer))
}
