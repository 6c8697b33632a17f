//! Decodes rows of a Parquet file, with the parquet crate.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pagestore_rows::Result;
use pagestore_rows::arrow::array::{ArrayRef, AsArray, RecordBatch};
use pagestore_rows::arrow::compute::cast;
use pagestore_rows::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use pagestore_rows::internal::map_leaves;
use pagestore_rows::types::{any_field, map_fields, value_type};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type;

use super::{is_utf8, twelve_bytes};
use crate::problem::{Problem, Setting, Unforeseen};
use crate::read::shared_file::SharedFile;
use crate::read::vocabulary::Vocabulary;
use crate::read::{Each, Request, failure, guarded};
use crate::types::{conform, is_binary};

pub(super) struct Reader {
    path: PathBuf,
    file: SharedFile,
    footer: ArrowReaderMetadata,
    mask: ProjectionMask,
    batch_rows: usize,
    finishes: Vec<Finish>,
    /// The places in a batch of the columns that may have strings which are not UTF-8.
    unchecked: Vec<usize>,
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
        let (mut fields, mut finishes) = (footer.schema().fields().to_vec(), Vec::new());
        let (descriptor, mut unchecked) = (footer.parquet_schema(), Vec::new());
        let mut has_other_bytes = vec![false; fields.len()];
        for (leaf, stored) in descriptor.columns().iter().enumerate() {
            has_other_bytes[descriptor.get_column_root_idx(leaf)] |=
                stored.physical_type() == Type::BYTE_ARRAY && !is_utf8(stored);
        }
        for ((&column, wanted), vocabulary) in
            request.positions.iter().zip(request.schema.fields()).zip(&request.vocabularies)
        {
            let (decoded, own) = (&fields[column], &own.fields()[column]);
            let has_twelve_bytes = any_field(decoded, &|field| *field.data_type() == DataType::FixedSizeBinary(12));
            let is_unchecked =
                has_other_bytes[column] && any_field(own, &|field| value_type(field.data_type()).is_string());
            unchecked.extend(is_unchecked.then_some(finishes.len()));
            let wanted = if is_unchecked { value_type(wanted.data_type()) } else { wanted.data_type() };
            finishes.push(match vocabulary {
                Some(vocabulary) => Finish::Encode(vocabulary.clone()),
                None if has_twelve_bytes => Finish::Interpret(own.clone()),
                None => Finish::Nothing,
            });
            fields[column] = Arc::new(to_decode(decoded, own, wanted, vocabulary.is_some()));
        }
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
        // A type that the decoder does not offer is converted afterwards.
        let footer = ArrowReaderMetadata::try_new(footer.metadata().clone(), options).unwrap_or(footer);
        let mask = ProjectionMask::roots(footer.parquet_schema(), request.positions.iter().copied());
        Self { path: path.into(), file, footer, mask, batch_rows, finishes, unchecked }
    }

    pub(super) fn read(&self, group: usize, rows: Range<usize>, each: Each<'_>) -> Result<()> {
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.clone(), self.footer.clone());
        builder =
            builder.with_row_groups(vec![group]).with_projection(self.mask.clone()).with_batch_size(self.batch_rows);
        if rows.len() < self.footer.metadata().row_group(group).num_rows() as usize {
            builder = builder.with_offset(rows.start).with_limit(rows.len());
        }
        let (mut batches, mut count) = (guarded(&self.path, || builder.build())?, 0);
        while let Some(batch) = guarded(&self.path, || batches.next().transpose())? {
            count += batch.num_rows();
            guarded(&self.path, || {
                self.unchecked.iter().try_for_each(|&at| batch.column(at).to_data().validate_full())
            })?;
            each(self.finish(batch)?)?;
        }
        if count != rows.len() {
            let problem =
                format!("row group {group} has {count} rows where its footer says {}: the file is damaged", rows.len());
            return Err(failure(&self.path, problem));
        }
        Ok(())
    }

    fn finish(&self, batch: RecordBatch) -> Result<RecordBatch> {
        if self.finishes.iter().all(|finish| matches!(finish, Finish::Nothing)) {
            return Ok(batch);
        }
        let mut columns = Vec::new();
        for ((field, array), finish) in batch.schema_ref().fields().iter().zip(batch.columns()).zip(&self.finishes) {
            let array = match finish {
                Finish::Nothing => array.clone(),
                Finish::Encode(vocabulary) => {
                    vocabulary.encode(&cast(array, &Vocabulary::read_as())?).ok_or_else(|| {
                        failure(&self.path, "a string is in none of its column's dictionaries: the file is damaged")
                    })?
                }
                Finish::Interpret(own) => {
                    map_leaves(array, field, own, &mut |array, _, leaf| self.interpret(array, leaf))?
                }
            };
            columns.push((field.name(), array));
        }
        Ok(RecordBatch::try_from_iter(columns)?)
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
