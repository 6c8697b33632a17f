//! The columns that a footer describes.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pagestore_rows::arrow::datatypes::{DataType, Field, IntervalUnit, Schema, TimeUnit};
use pagestore_rows::internal::is_leaf;
use pagestore_rows::types::{has_categories, value_type};
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::basic::Type as Physical;
use parquet::errors::Result;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::types::ColumnDescriptor;

use super::categories::{self, polars_categories};
use super::footer::Footer;
use super::twelve_bytes::{self, is_twelve_bytes};
use crate::read::Depth;
use crate::types::parquet::{all_leaves, map_counting_leaves, marked, variant_groups};
use crate::types::{extension, is_binary, narrow_code_count, with_wide_codes};

/// The columns as their writer meant them.
pub(super) fn schema(whole: &Footer, depth: Depth) -> Result<Schema> {
    let Footer { file, first: footer, .. } = whole;
    // Only a file without rows has no chunk that knows the file's own schema.
    let stored = match footer.metadata().row_groups().first() {
        Some(group) => group.schema_descr_ptr(),
        None => ParquetMetaDataReader::new().parse_and_finish(&**file)?.file_metadata().schema_descr_ptr(),
    };
    let hints = hinted_leaves(footer.metadata()).filter(|hints| hints.len() == stored.num_columns());
    let (variants, mut outcome) = (variant_groups(&stored), Ok(()));
    let fields = map_counting_leaves(footer.schema().fields().iter().map(|field| &**field), |field, end| {
        if !is_leaf(&field) {
            let is_variant = variants.contains(&(field.name().clone(), end));
            return if is_variant { extension::with(field, extension::VARIANT, "") } else { field };
        }
        let hint = hints.as_ref().map(|hints| value_type(hints[end - 1].data_type()));
        let leaf = Leaf { footer: whole, number: end - 1, column: &stored.column(end - 1), hint, depth };
        leaf.field(field.clone()).unwrap_or_else(|error| {
            outcome = Err(error);
            field
        })
    });
    outcome.map(|()| Schema::new_with_metadata(fields, footer.schema().metadata().clone()))
}

/// One of Parquet's columns.
struct Leaf<'a> {
    footer: &'a Footer,
    number: usize,
    column: &'a ColumnDescriptor,
    /// Its type in the Arrow schema that some writers add.
    hint: Option<&'a DataType>,
    depth: Depth,
}

impl Leaf<'_> {
    fn field(&self, decoded: Field) -> Result<Field> {
        let data_type = match (decoded.data_type(), self.hint) {
            (_, Some(hint @ (DataType::Timestamp(..) | DataType::Interval(_)))) if is_twelve_bytes(self.column) => {
                hint.clone()
            }
            _ if self.column.physical_type() == Physical::INT96 => {
                let has_nanoseconds = twelve_bytes::has_nanoseconds(self.footer, self.number, self.depth)?;
                DataType::Timestamp(if has_nanoseconds { TimeUnit::Nanosecond } else { TimeUnit::Microsecond }, None)
            }
            _ if is_twelve_bytes(self.column) => DataType::Interval(IntervalUnit::MonthDayNano),
            // The crate forgets the zone where a writer had to change the unit.
            (DataType::Timestamp(unit, Some(_)), Some(DataType::Timestamp(_, Some(zone)))) => {
                DataType::Timestamp(*unit, Some(zone.clone()))
            }
            (DataType::Dictionary(..), _) => return self.dictionary(decoded),
            (same, _) => same.clone(),
        };
        Ok(marked(decoded.with_data_type(data_type), self.column))
    }

    fn dictionary(&self, field: Field) -> Result<Field> {
        // Writers keep the order of categories only in the dictionary pages of strings.
        let values = value_type(field.data_type());
        let is_ordered = (values.is_string() || is_binary(values))
            && (has_categories(&field) || polars_categories(&field).is_some());
        let field = field.with_dict_is_ordered(is_ordered);
        // Each row group may use all the codes for other values.
        match narrow_code_count(field.data_type()) {
            Some(count) if categories::are_more_than(count, self.footer, self.number)? => Ok(with_wide_codes(field)),
            _ => Ok(field),
        }
    }
}

fn hinted_leaves(metadata: &ParquetMetaData) -> Option<Vec<Field>> {
    let pair = metadata.file_metadata().key_value_metadata()?.iter().find(|pair| pair.key == ARROW_SCHEMA_META_KEY)?;
    let message = BASE64_STANDARD.decode(pair.value.as_ref()?).ok()?;
    let schema = arrow_ipc::convert::try_schema_from_ipc_buffer(&message).ok()?;
    Some(all_leaves(schema.fields().iter().map(|field| &**field)))
}
