//! Decodes rows of a Parquet file: [flat](super::flat) columns by our own loops, and the others by the parquet crate.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pagestore_rows::arrow::array::{ArrayRef, AsArray};
use pagestore_rows::arrow::buffer::BooleanBuffer;
use pagestore_rows::arrow::compute::FilterBuilder;
use pagestore_rows::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use pagestore_rows::convert::batch_of;
use pagestore_rows::internal::map_leaves;
use pagestore_rows::types::{any_field, map_fields, value_type};
use pagestore_rows::{Error, Result};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type;
use parquet::errors::ParquetError;

use super::flat::FlatColumn;
use super::{coded_strings, is_utf8, null_count, range_of, twelve_bytes};
use crate::problem::{Problem, Setting, Unforeseen};
use crate::read::shared_file::SharedFile;
use crate::read::{Each, Request, Sifter, failure, guarded};
use crate::types::{conform, is_binary};

pub(super) struct Reader {
    path: PathBuf,
    file: Arc<SharedFile>,
    footer: ArrowReaderMetadata,
    columns: Vec<Column>,
    /// Each with the column that it tests.
    sifters: Vec<(usize, Arc<Sifter>)>,
    batch_rows: usize,
}

struct Column {
    /// Its place in the file's schema.
    position: usize,
    /// Its one leaf, if our own loops may decode that.
    flat_leaf: Option<usize>,
    /// The crate does not check that its strings are UTF-8.
    is_unchecked: bool,
    /// Its field, if it is decoded to values of twelve bytes where that has timestamps or intervals.
    to_interpret: Option<FieldRef>,
}

impl Reader {
    /// `own` is the schema that the file is meant to have.
    pub(super) fn new(
        path: &Path,
        file: SharedFile,
        footer: ArrowReaderMetadata,
        own: &Schema,
        request: &Request,
        batch_rows: usize,
    ) -> Self {
        let descriptor = footer.parquet_schema();
        let mut fields = footer.schema().fields().to_vec();
        let mut has_other_bytes = vec![false; fields.len()];
        let mut flat_leaves = vec![None; fields.len()];
        for (leaf, stored) in descriptor.columns().iter().enumerate() {
            let position = descriptor.get_column_root_idx(leaf);
            has_other_bytes[position] |= stored.physical_type() == Type::BYTE_ARRAY && !is_utf8(stored);
            flat_leaves[position] =
                (request.decodes_flat_columns && descriptor.get_column_root(leaf).is_primitive()).then_some(leaf);
        }
        let mut columns = Vec::new();
        for (&position, wanted) in request.positions.iter().zip(request.schema.fields()) {
            let (decoded, own) = (&fields[position], &own.fields()[position]);
            let has_twelve_bytes = any_field(decoded, &|field| *field.data_type() == DataType::FixedSizeBinary(12));
            let is_unchecked =
                has_other_bytes[position] && any_field(own, &|field| value_type(field.data_type()).is_string());
            let wanted = if is_unchecked { value_type(wanted.data_type()) } else { wanted.data_type() };
            let to_interpret = has_twelve_bytes.then(|| own.clone());
            columns.push(Column { position, flat_leaf: flat_leaves[position], is_unchecked, to_interpret });
            fields[position] = Arc::new(to_decode(decoded, own, wanted));
        }
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
        // A type that the decoder does not offer is converted afterwards.
        let footer = ArrowReaderMetadata::try_new(footer.metadata().clone(), options).unwrap_or(footer);
        Self { path: path.into(), file: Arc::new(file), footer, columns, sifters: request.sifters.clone(), batch_rows }
    }

    pub(super) fn read(&self, group: usize, mut rows: Range<usize>, each: Each<'_>) -> Result<()> {
        let open = |column: &Column| {
            let chunk = self.footer.metadata().row_group(group).column(column.flat_leaf?);
            let mut flat = FlatColumn::open(&self.file, chunk, self.field(column).data_type())?;
            flat.skip(rows.start);
            Some(flat)
        };
        let flats: Vec<_> = guarded(&self.path, || Ok::<_, ParquetError>(self.columns.iter().map(open).collect()))?;
        // The integers of a flat column are just those that its statistics speak of.
        if self.sifters.iter().any(|(at, sifter)| flats[*at].is_some() && self.rules_out(group, *at, sifter)) {
            return Ok(());
        }
        self.read_with(flats, group, &mut rows, each)?;
        if rows.is_empty() {
            return Ok(());
        }
        self.read_with(self.columns.iter().map(|_| None).collect(), group, &mut rows, each)
    }

    /// Takes batches off the front of `rows`, until one of `flats` gives up. The crate decodes the columns without one.
    fn read_with(
        &self,
        mut flats: Vec<Option<FlatColumn>>,
        group: usize,
        rows: &mut Range<usize>,
        each: Each<'_>,
    ) -> Result<()> {
        let others =
            self.columns.iter().zip(&flats).filter(|(_, flat)| flat.is_none()).map(|(column, _)| column.position);
        let mut others = self.crate_reader(others.collect(), group, rows.clone())?;
        while !Range::is_empty(rows) {
            let len = self.batch_rows.min(rows.len());
            let decoded = match &mut others {
                Some(reader) => {
                    guarded(&self.path, || reader.next().transpose())?
                        .filter(|batch| batch.num_rows() == len)
                        .ok_or_else(|| self.miscount(group))?
                        .into_parts()
                        .1
                }
                None => Vec::new(),
            };
            let mut decoded = decoded.into_iter();
            let mut arrays = Vec::new();
            for (column, flat) in self.columns.iter().zip(&flats) {
                let array = flat.is_none().then(|| decoded.next()).flatten();
                arrays.push(array.map(|array| self.finish(column, array)).transpose()?);
            }
            let read = || Ok::<_, ParquetError>(self.read_flats(&mut flats, &mut arrays, len));
            let Some(passing) = guarded(&self.path, read)? else { return Ok(()) };
            rows.start += len;
            let mut arrays: Vec<_> = arrays.into_iter().flatten().collect();
            let len = passing.as_ref().map_or(len, BooleanBuffer::count_set_bits);
            if len == 0 {
                continue;
            }
            if let Some(passing) = passing {
                let filter = FilterBuilder::new(&passing.into()).optimize().build();
                arrays = arrays.iter().map(|array| filter.filter(array)).collect::<Result<_, _>>()?;
            }
            let fields: Vec<_> = arrays.iter().map(|array| Field::new("", array.data_type().clone(), true)).collect();
            each(batch_of(&Arc::new(Schema::new(fields)), arrays, len)?)?;
        }
        let surplus = guarded(&self.path, || others.as_mut().and_then(Iterator::next).transpose())?;
        if surplus.is_some() { Err(self.miscount(group)) } else { Ok(()) }
    }

    /// Fills in the `arrays` of the flat columns, unless one gives up, and says which rows pass if not all do. The columns
    /// with a sieve go first. If no row passes those, the others are skipped.
    fn read_flats(
        &self,
        flats: &mut [Option<FlatColumn>],
        arrays: &mut [Option<ArrayRef>],
        len: usize,
    ) -> Option<Option<BooleanBuffer>> {
        let mut passing: Option<BooleanBuffer> = None;
        for (at, sifter) in &self.sifters {
            if arrays[*at].is_none() {
                arrays[*at] = flats[*at].as_mut()?.read(len);
            }
            if let Some(own) = sifter.sift(arrays[*at].as_ref()?) {
                passing = Some(passing.map_or(own.clone(), |earlier| &earlier & &own));
            }
        }
        let is_needed = passing.as_ref().is_none_or(|passing| passing.count_set_bits() > 0);
        for (flat, array) in flats.iter_mut().zip(arrays).filter(|(_, array)| array.is_none()) {
            if is_needed {
                *array = Some(flat.as_mut()?.read(len)?);
            } else {
                flat.as_mut()?.skip(len);
            }
        }
        Some(passing)
    }

    /// Whether the footer shows that no row of a `group` passes the sieve on the column `at`.
    fn rules_out(&self, group: usize, at: usize, sifter: &Sifter) -> bool {
        let (column, data_type) = (&self.columns[at], self.field(&self.columns[at]).data_type());
        let Some(leaf) = column.flat_leaf.filter(|_| !data_type.is_unsigned_integer()) else { return false };
        let chunk = self.footer.metadata().row_group(group).column(leaf);
        let has_nulls = chunk.column_descr().max_def_level() > 0 && null_count(chunk) != Some(0);
        let range = range_of([chunk].into_iter()).filter(|(least, greatest)| least <= greatest);
        range.is_some_and(|(least, greatest)| !sifter.sieve.may_pass(data_type, least..=greatest, has_nulls))
    }

    fn crate_reader(
        &self,
        columns: Vec<usize>,
        group: usize,
        rows: Range<usize>,
    ) -> Result<Option<ParquetRecordBatchReader>> {
        if columns.is_empty() {
            return Ok(None);
        }
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata((*self.file).clone(), self.footer.clone())
            .with_row_groups(vec![group])
            .with_projection(ProjectionMask::roots(self.footer.parquet_schema(), columns))
            .with_batch_size(self.batch_rows);
        if rows.len() < self.footer.metadata().row_group(group).num_rows() as usize {
            builder = builder.with_offset(rows.start).with_limit(rows.len());
        }
        guarded(&self.path, || builder.build()).map(Some)
    }

    fn miscount(&self, group: usize) -> Error {
        let rows = self.footer.metadata().row_group(group).num_rows();
        failure(
            &self.path,
            format!("row group {group} does not have the {rows} rows that its footer says: the file is damaged"),
        )
    }

    /// As it is decoded.
    fn field(&self, column: &Column) -> &FieldRef {
        &self.footer.schema().fields()[column.position]
    }

    /// For a column that the crate has decoded.
    fn finish(&self, column: &Column, array: ArrayRef) -> Result<ArrayRef> {
        if column.is_unchecked {
            guarded(&self.path, || array.to_data().validate_full())?;
        }
        match &column.to_interpret {
            None => Ok(array),
            Some(own) => map_leaves(&array, self.field(column), own, &mut |array, _, leaf| self.interpret(array, leaf)),
        }
    }

    fn interpret(&self, array: &ArrayRef, leaf: &Field) -> Result<ArrayRef> {
        let Some(stored) = array.as_fixed_size_binary_opt().filter(|_| leaf.data_type().is_temporal()) else {
            return conform(array, leaf);
        };
        twelve_bytes::decode(stored, leaf.data_type()).ok_or_else(|| {
            let cause = format!("column {:?} has a value that {} cannot hold", leaf.name(), leaf.data_type());
            let problem = Problem::new(cause).remedy(
                "{} finds a unit for all INT96 timestamps, unless they have both nanoseconds and years beyond 1677 to 2262",
                [Setting::Scan],
            );
            failure(&self.path, Unforeseen(problem))
        })
    }
}

/// The field to ask the decoder for, in place of `decoded`.
fn to_decode(decoded: &Field, own: &Field, wanted: &DataType) -> Field {
    // The decoder's dictionaries are sound only for strings with wide codes.
    let plain = map_fields(decoded, &mut |field| field.clone().with_data_type(value_type(field.data_type()).clone()));
    let own = value_type(own.data_type());
    let is_short_decimal = |data_type: &DataType| matches!(*data_type, DataType::Decimal128(digits, scale) if *wanted == DataType::Decimal64(digits, scale));
    // A long value that a dictionary repeats could make any form of a batch huge, other than views and codes.
    let data_type = match wanted {
        DataType::Dictionary(..) if own.is_string() => coded_strings(),
        _ if own.is_string() => DataType::Utf8View,
        _ if is_binary(own) => DataType::BinaryView,
        _ if is_short_decimal(own) => wanted.clone(),
        _ => return plain,
    };
    plain.with_data_type(data_type)
}
