//! How Arrow's columns are stored in Parquet, so that other programs find the same values and types.
//!
//! Each column goes through three forms. It is *declared* by the job, *plain* once it has only types that Parquet
//! has, and *encoded* once its intervals are bytes and its ordered categories are ranks.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use pagestore_rows::arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray};
use pagestore_rows::arrow::compute::cast;
use pagestore_rows::arrow::datatypes::{
    DataType, Field, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit, Schema, TimeUnit,
};
use pagestore_rows::arrow::error::ArrowError;
use pagestore_rows::arrow::row::{RowConverter, SortField};
use pagestore_rows::internal::{Categories, is_leaf, map_leaves};
use pagestore_rows::types::{any_field, has_categories, map_fields, value_type};
use pagestore_rows::{Error, Result};
use parking_lot::Mutex;
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::schema::types::{SchemaDescriptor, Type};

use crate::types::parquet::{all_leaves, logical_type_of, retyped, variant_fields};
use crate::types::{conform, is_binary, leaves, narrow_code_count, with_wide_codes};

pub(super) struct Column {
    declared: Field,
    plain: Field,
    pub(super) encoded: Field,
    /// One for each leaf of `plain`, if it has ordered categories.
    pub(super) categories: Vec<Option<Categories>>,
    /// For each leaf of `declared`, the hashes of its values, if it has narrow codes and until they are too many.
    seen: Vec<Option<Mutex<HashSet<u64>>>>,
    hasher: RandomState,
}

impl Column {
    pub(super) fn new(declared: &Field) -> Result<Self> {
        let refuse = |problem: &str| {
            let reason = format!("Parquet has no {problem}: choose another format");
            Err(Error::UnsupportedType {
                column: declared.name().clone(),
                data_type: declared.data_type().clone(),
                reason,
            })
        };
        if any_field(declared, &|field| matches!(value_type(field.data_type()), DataType::Union(..))) {
            return refuse("unions");
        }
        if any_field(declared, &|field| *value_type(field.data_type()) == DataType::FixedSizeBinary(0)) {
            return refuse("binary values of size 0");
        }
        let plain = map_fields(declared, &mut plain);
        let encoded = map_fields(&plain, &mut |field| match field.data_type() {
            DataType::Dictionary(..) => field.with_data_type(DataType::UInt32),
            DataType::Interval(_) => field.with_data_type(DataType::FixedSizeBinary(12)),
            _ => field,
        });
        Ok(Self {
            categories: leaves(&plain).iter().map(|leaf| has_categories(leaf).then(|| Categories::new(leaf))).collect(),
            seen: leaves(declared)
                .iter()
                .map(|leaf| narrow_code_count(leaf.data_type()).map(|_| Mutex::default()))
                .collect(),
            hasher: RandomState::new(),
            declared: declared.clone(),
            plain,
            encoded,
        })
    }

    /// `array` in the encoded form, or in one that is stored alike, and its field.
    pub(super) fn encode(&self, array: &ArrayRef) -> Result<(Field, ArrayRef)> {
        use DataType::*;
        let is_alike = match (self.encoded.data_type(), array.data_type()) {
            (Utf8 | LargeUtf8, Utf8View) | (Binary | LargeBinary, BinaryView) => true,
            (&Decimal128(precision @ 10..=18, scale), other) => *other == Decimal64(precision, scale),
            _ => false,
        };
        if is_alike {
            return Ok((self.encoded.clone().with_data_type(array.data_type().clone()), array.clone()));
        }
        if self.seen.iter().any(Option::is_some) {
            self.count_values(&conform(array, &self.declared)?)?;
        }
        let mut array = conform(array, &self.plain)?;
        if self.plain.data_type() != self.encoded.data_type() {
            let mut categories = self.categories.iter();
            array = map_leaves(&array, &self.plain, &self.encoded, &mut |array, _, _| match categories.next() {
                Some(Some(categories)) => categories.ranks_by_value(array),
                _ if matches!(array.data_type(), Interval(_)) => twelve_bytes(array),
                _ => Ok(array.clone()),
            })?;
        }
        if !self.encoded.is_nullable() && array.logical_null_count() > 0 {
            return Err(ArrowError::CastError("it has NULLs, which its schema rules out".into()).into());
        }
        Ok((self.encoded.clone(), array))
    }

    fn count_values(&self, array: &ArrayRef) -> Result<()> {
        let mut seen = self.seen.iter();
        let count = &mut |array: &ArrayRef, leaf: &Field, _: &Field| {
            if let (Some(Some(seen)), Some(most)) = (seen.next(), narrow_code_count(leaf.data_type())) {
                let values = std::slice::from_ref(array.as_any_dictionary().values());
                let rows =
                    RowConverter::new(vec![SortField::new(values[0].data_type().clone())])?.convert_columns(values)?;
                let mut seen = seen.lock();
                if seen.len() <= most {
                    seen.extend(rows.iter().map(|row| self.hasher.hash_one(row)));
                }
            }
            Ok(array.clone())
        };
        map_leaves(array, &self.declared, &self.declared, count).map(drop)
    }

    /// The field that Arrow's readers are to restore. It is known when all rows are written.
    pub(super) fn hint(&self) -> Field {
        let mut seen = self.seen.iter();
        map_fields(&self.declared, &mut |field| {
            let count =
                if is_leaf(&field) { seen.next().and_then(|seen| Some(seen.as_ref()?.lock().len())) } else { None };
            let is_too_narrow = count > narrow_code_count(field.data_type());
            let field = if is_too_narrow { with_wide_codes(field) } else { field };
            match field.data_type() {
                DataType::Date64 => field,
                DataType::Dictionary(_, values) if values.is_string() || is_binary(values) => field,
                DataType::Dictionary(_, values) if (values.is_numeric() || **values == DataType::Boolean) => {
                    field.with_dict_is_ordered(false)
                }
                _ => plain(field),
            }
        })
    }
}

/// One step from the declared form to the plain one.
fn plain(field: Field) -> Field {
    use DataType::*;
    let data_type = match field.data_type() {
        Dictionary(_, values) if has_categories(&field) && (values.is_string() || is_binary(values)) => return field,
        // As views, the values are not copied for each row.
        Dictionary(_, values) if values.is_string() => Utf8View,
        Dictionary(_, values) if is_binary(values) => BinaryView,
        Dictionary(_, values) => return map_fields(&field.clone().with_data_type((**values).clone()), &mut plain),
        RunEndEncoded(_, values) => {
            return plain(field.clone().with_data_type(values.data_type().clone()).with_nullable(true));
        }
        Timestamp(TimeUnit::Second, zone) => Timestamp(TimeUnit::Millisecond, zone.clone()),
        Time32(TimeUnit::Second) => Time32(TimeUnit::Millisecond),
        Date64 => Date32,
        _ => return field,
    };
    field.with_data_type(data_type)
}

/// Months, days and milliseconds, each in four bytes without a sign.
fn twelve_bytes(intervals: &ArrayRef) -> Result<ArrayRef> {
    let intervals = cast(intervals, &DataType::Interval(IntervalUnit::MonthDayNano))?;
    let encode = |IntervalMonthDayNano { months, days, nanoseconds }| {
        let milliseconds = u32::try_from(nanoseconds / 1_000_000).ok().filter(|_| nanoseconds % 1_000_000 == 0)?;
        Some([u32::try_from(months).ok()?, u32::try_from(days).ok()?, milliseconds].map(u32::to_le_bytes))
    };
    let mut bytes = Vec::with_capacity(12 * intervals.len());
    for interval in intervals.as_primitive::<IntervalMonthDayNanoType>() {
        let problem = "Parquet has no intervals that are negative or finer than a millisecond: choose another format";
        let words = encode(interval.unwrap_or_default()).ok_or_else(|| ArrowError::CastError(problem.into()))?;
        bytes.extend_from_slice(words.as_flattened());
    }
    Ok(Arc::new(FixedSizeBinaryArray::new(12, bytes.into(), intervals.nulls().cloned())))
}

/// The schema of the file, and that of the encoders. They differ where there are ordered categories.
pub(super) fn schemas(columns: &[Column]) -> Result<[SchemaDescriptor; 2], ParquetError> {
    let schema_of = |form: fn(&Column) -> &Field| {
        let fields: Vec<Field> = columns.iter().map(|column| form(column).clone()).collect();
        let plain_leaves = all_leaves(columns.iter().map(|column| &column.plain));
        let converted = ArrowSchemaConverter::new().convert(&Schema::new(fields.clone()))?;
        retyped(&converted, &variant_fields(&fields), &|node, leaf| {
            let &Type::PrimitiveType { physical_type, type_length, .. } = node else { return None };
            let builder = Type::primitive_type_builder(node.name(), physical_type).with_length(type_length);
            match plain_leaves[leaf].data_type() {
                DataType::Interval(_) => Some(builder.with_converted_type(ConvertedType::INTERVAL)),
                _ if physical_type == Physical::INT32 => None,
                _ => logical_type_of(&plain_leaves[leaf])
                    .map(|logical_type| builder.with_logical_type(Some(logical_type))),
            }
        })
    };
    Ok([schema_of(|column| &column.plain)?, schema_of(|column| &column.encoded)?])
}
