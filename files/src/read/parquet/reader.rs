//! Decodes rows of a Parquet file: [flat](super::flat) columns by our own loops, and the others by the parquet crate.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pagestore_rows::arrow::array::{ArrayRef, AsArray};
use pagestore_rows::arrow::compute::cast;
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
use super::{is_utf8, twelve_bytes};
use crate::problem::{Problem, Setting, Unforeseen};
use crate::read::shared_file::SharedFile;
use crate::read::vocabulary::Vocabulary;
use crate::read::{Each, Request, failure, guarded};
use crate::types::{conform, is_binary};

pub(super) struct Reader {
    path: PathBuf,
    file: Arc<SharedFile>,
    footer: ArrowReaderMetadata,
    columns: Vec<Column>,
    batch_rows: usize,
}

struct Column {
    /// Its place in the file's schema.
    position: usize,
    /// Its one leaf, if our own loops may decode that.
    flat_leaf: Option<usize>,
    /// The crate does not check that its strings are UTF-8.
    is_unchecked: bool,
    finish: Finish,
}

/// What is left to do with a decoded column.
enum Finish {
    Nothing,
    Encode(Arc<Vocabulary>),
    /// It has values of twelve bytes where this field has timestamps or intervals.
    Interpret(FieldRef),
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
        for ((&position, wanted), vocabulary) in
            request.positions.iter().zip(request.schema.fields()).zip(&request.vocabularies)
        {
            let (decoded, own) = (&fields[position], &own.fields()[position]);
            let has_twelve_bytes = any_field(decoded, &|field| *field.data_type() == DataType::FixedSizeBinary(12));
            let is_unchecked =
                has_other_bytes[position] && any_field(own, &|field| value_type(field.data_type()).is_string());
            let wanted = if is_unchecked { value_type(wanted.data_type()) } else { wanted.data_type() };
            let finish = match vocabulary {
                Some(vocabulary) => Finish::Encode(vocabulary.clone()),
                None if has_twelve_bytes => Finish::Interpret(own.clone()),
                None => Finish::Nothing,
            };
            columns.push(Column { position, flat_leaf: flat_leaves[position], is_unchecked, finish });
            fields[position] = Arc::new(to_decode(decoded, own, wanted, vocabulary.is_some()));
        }
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
        // A type that the decoder does not offer is converted afterwards.
        let footer = ArrowReaderMetadata::try_new(footer.metadata().clone(), options).unwrap_or(footer);
        Self { path: path.into(), file: Arc::new(file), footer, columns, batch_rows }
    }

    pub(super) fn read(&self, group: usize, mut rows: Range<usize>, each: Each<'_>) -> Result<()> {
        let open = |column: &Column| {
            let chunk = self.footer.metadata().row_group(group).column(column.flat_leaf?);
            let mut flat = FlatColumn::open(&self.file, chunk, self.field(column).data_type())?;
            flat.skip(rows.start, self.batch_rows).map(|()| flat)
        };
        let flats = guarded(&self.path, || Ok::<_, ParquetError>(self.columns.iter().map(open).collect()))?;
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
            for (column, flat) in self.columns.iter().zip(&mut flats) {
                let array = match flat {
                    Some(flat) => guarded(&self.path, || Ok::<_, ParquetError>(flat.read(len)))?,
                    None => decoded.next().map(|array| self.checked(column, array)).transpose()?,
                };
                let Some(array) = array else { return Ok(()) };
                arrays.push(self.finish(column, array)?);
            }
            let fields: Vec<_> = arrays.iter().map(|array| Field::new("", array.data_type().clone(), true)).collect();
            each(batch_of(&Arc::new(Schema::new(fields)), arrays, len)?)?;
            rows.start += len;
        }
        let surplus = guarded(&self.path, || others.as_mut().and_then(Iterator::next).transpose())?;
        if surplus.is_some() { Err(self.miscount(group)) } else { Ok(()) }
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

    fn checked(&self, column: &Column, array: ArrayRef) -> Result<ArrayRef> {
        if column.is_unchecked {
            guarded(&self.path, || array.to_data().validate_full())?;
        }
        Ok(array)
    }

    fn finish(&self, column: &Column, array: ArrayRef) -> Result<ArrayRef> {
        match &column.finish {
            Finish::Nothing => Ok(array),
            Finish::Encode(vocabulary) => vocabulary.encode(&cast(&array, &Vocabulary::read_as())?).ok_or_else(|| {
                failure(&self.path, "a string is in none of its column's dictionaries: the file is damaged")
            }),
            Finish::Interpret(own) => {
                map_leaves(&array, self.field(column), own, &mut |array, _, leaf| self.interpret(array, leaf))
            }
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
fn to_decode(decoded: &Field, own: &Field, wanted: &DataType, is_coded: bool) -> Field {
    // The decoder's dictionaries are sound only for strings with wide codes.
    let plain = map_fields(decoded, &mut |field| field.clone().with_data_type(value_type(field.data_type()).clone()));
    let own = value_type(own.data_type());
    let is_short_decimal = |data_type: &DataType| matches!(*data_type, DataType::Decimal128(digits, scale) if *wanted == DataType::Decimal64(digits, scale));
    // A long value that a dictionary repeats could make any form of a batch huge, other than views and codes.
    let data_type = match wanted {
        _ if is_coded => Vocabulary::read_as(),
        DataType::Dictionary(..) if own.is_string() => Vocabulary::read_as(),
        _ if own.is_string() => DataType::Utf8View,
        _ if is_binary(own) => DataType::BinaryView,
        _ if is_short_decimal(own) => wanted.clone(),
        _ => return plain,
    };
    plain.with_data_type(data_type)
}
