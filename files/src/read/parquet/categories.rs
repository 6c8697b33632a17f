//! The values that a file declares for a dictionary column. pyarrow lists them in each dictionary page, in order.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use pagestore_rows::arrow::array::{ArrayRef, BinaryArray, StringArray};
use pagestore_rows::arrow::datatypes::Field;
use pagestore_rows::internal::Categories;
use pagestore_rows::types::value_type;
use parquet::errors::ParquetError;

use super::footer::Footer;
use super::pages::dictionary_entries;
use crate::types::conform;

/// Whether the dictionaries of a `leaf` together have more than `count` values.
pub(super) fn are_more_than(count: usize, footer: &Footer, leaf: usize) -> Result<bool, ParquetError> {
    let (hasher, mut seen) = (RandomState::new(), HashSet::new());
    for chunk in footer.chunks(leaf) {
        seen.extend(dictionary_entries(&footer.file, &chunk?)?.iter().map(|entry| hasher.hash_one(entry)));
        if seen.len() > count {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The categories of the ordered dictionary `field`, in order.
pub(super) fn declared(field: &Field, footer: &Footer, leaf: usize) -> pagestore_rows::Result<ArrayRef> {
    let (categories, values) =
        (Categories::new(field), Field::new(field.name(), value_type(field.data_type()).clone(), true));
    if let Some(listed) = polars_categories(field) {
        return conform(&(Arc::new(StringArray::from(listed)) as _), &values);
    }
    let mut latest = Vec::new();
    for chunk in footer.chunks(leaf) {
        let entries = chunk.and_then(|chunk| dictionary_entries(&footer.file, &chunk));
        let entries = entries.map_err(|error| pagestore_rows::Error::Arrow(error.into()))?;
        if entries != latest {
            categories.declare(&conform(&(Arc::new(BinaryArray::from_iter_values(&entries)) as _), &values)?)?;
            latest = entries;
        }
    }
    Ok(categories.values())
}

/// Polars lists an enum's values in the field's metadata, each after its length: `3;low4;high`.
pub(super) fn polars_categories(field: &Field) -> Option<Vec<&str>> {
    let mut rest = ["_PL_ENUM_VALUES2", "_PL_ENUM_VALUES"].iter().find_map(|&key| field.metadata().get(key))?.as_str();
    let mut categories = Vec::new();
    while !rest.is_empty() {
        let (length, after) = rest.split_once(';')?;
        let category;
        (category, rest) = after.split_at_checked(length.parse().ok()?)?;
        categories.push(category);
    }
    Some(categories)
}
