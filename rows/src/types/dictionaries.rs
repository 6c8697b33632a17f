//! Rows hold values, never a dictionary's keys. Each output batch gets dictionaries of its own.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, UInt32Array, make_array};
use arrow::compute::{CastOptions, cast, cast_with_options, take};
use arrow::datatypes::{DataType, Field};
use arrow::row::{RowConverter, SortField};

use super::{children, map_children};
use crate::Result;

/// So many rows of this type are sure to fit the keys of its dictionaries.
pub(crate) fn max_rows(data_type: &DataType) -> usize {
    let inner = children(data_type).into_iter().map(|field| max_rows(field.data_type())).min().unwrap_or(usize::MAX);
    match data_type {
        DataType::Dictionary(key, values) if key.primitive_width() == Some(1) => max_rows(values).min(i8::MAX as usize),
        DataType::Dictionary(_, values) => max_rows(values),
        DataType::Struct(_) | DataType::Union(..) | DataType::RunEndEncoded(..) => inner,
        // One list may use up all the keys.
        _ if inner < usize::MAX => 1,
        _ => usize::MAX,
    }
}

/// `values` in the type of `field`, which may have dictionaries at any depth.
pub(crate) fn with_dictionaries(values: ArrayRef, field: &Field) -> Result<ArrayRef> {
    match field.data_type() {
        same if same == values.data_type() => Ok(values),
        DataType::Dictionary(key, value) => {
            let values = with_dictionaries(values, &Field::new("", (**value).clone(), true))?;
            dictionary_of(values, key, field)
        }
        nested => {
            let mut fields = children(nested).into_iter();
            map_children(&values, nested, &mut |child| {
                with_dictionaries(child.clone(), fields.next().expect("the types are nested alike"))
            })
        }
    }
}

/// `values` as the dictionary array of `field`. Where that rules out NULL keys, a NULL is one of the values.
pub fn dictionary_of(values: ArrayRef, key: &DataType, field: &Field) -> Result<ArrayRef> {
    let has_null_keys = field.is_nullable() || values.logical_null_count() == 0;
    if has_null_keys && (values.data_type().is_string() || values.data_type().is_integer()) {
        return Ok(cast(&values, field.data_type())?);
    }
    let encoded = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
    let encoded = encoded.convert_columns(std::slice::from_ref(&values))?;
    let (mut key_of, mut firsts) = (HashMap::new(), Vec::new());
    let keys = encoded.iter().zip(0..).map(|(value, row)| {
        *key_of.entry(value).or_insert_with(|| {
            firsts.push(row);
            firsts.len() as u32 - 1
        })
    });
    let keys = UInt32Array::new(keys.collect(), values.logical_nulls().filter(|_| has_null_keys));
    let keys = cast_with_options(&keys, key, &CastOptions { safe: false, ..CastOptions::default() })?.to_data();
    let values = take(&values, &UInt32Array::from(firsts), None)?.to_data();
    Ok(make_array(keys.into_builder().data_type(field.data_type().clone()).child_data(vec![values]).build()?))
}
