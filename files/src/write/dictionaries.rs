//! Gives all batches of a column one dictionary that only grows, as Arrow's file format demands.

use std::collections::HashMap;

use pagestore_rows::arrow::array::{Array, ArrayRef, AsArray, UInt32Array, make_array, new_empty_array};
use pagestore_rows::arrow::compute::{CastOptions, cast_with_options, concat, take};
use pagestore_rows::arrow::datatypes::{DataType, Field};
use pagestore_rows::arrow::row::{RowConverter, SortField};
use pagestore_rows::pagestore::Reservation;
use pagestore_rows::{BufferManager, Error, Result};

/// Each batch with a new value copies the dictionary, so it must stay small.
const MOST_BYTES: usize = 64 << 20;
const BYTES_PER_ENTRY: usize = 96;

/// It is taken from the budget in steps, of which the first is free.
const STEP_BYTES: usize = 256 << 10;

pub(super) struct GrowingDictionary {
    converter: RowConverter,
    codes: HashMap<Box<[u8]>, u32>,
    values: ArrayRef,
    bytes: usize,
    room: Vec<Reservation>,
}

impl GrowingDictionary {
    pub(super) fn new(value_type: &DataType) -> Result<Self> {
        let converter = RowConverter::new(vec![SortField::new(value_type.clone())])?;
        Ok(Self { converter, codes: HashMap::new(), values: new_empty_array(value_type), bytes: 0, room: Vec::new() })
    }

    /// `array`, which has the type of `field`, with codes into this dictionary.
    pub(super) fn recode(&mut self, array: &ArrayRef, field: &Field, pages: &BufferManager) -> Result<ArrayRef> {
        let refusal = || Error::UnsupportedType {
            column: field.name().clone(),
            data_type: field.data_type().clone(),
            reason: "its values are too many for the one dictionary of an Arrow file: write .arrows or .parquet".into(),
        };
        let (dictionary, mut new) = (array.as_any_dictionary(), Vec::new());
        let rows = self.converter.convert_columns(std::slice::from_ref(dictionary.values()))?;
        let mut code_of = |(value, row): (usize, pagestore_rows::arrow::row::Row<'_>)| {
            self.codes.get(row.as_ref()).copied().unwrap_or_else(|| {
                let code = self.codes.len() as u32;
                self.codes.insert(row.as_ref().into(), code);
                self.bytes += BYTES_PER_ENTRY + 3 * row.as_ref().len();
                new.push(value as u32);
                code
            })
        };
        let codes = UInt32Array::from_iter_values(rows.iter().enumerate().map(&mut code_of));
        if self.bytes > MOST_BYTES {
            return Err(refusal());
        }
        while self.room.len() < self.bytes / STEP_BYTES {
            self.room.push(pages.reserve(STEP_BYTES)?);
        }
        if !new.is_empty() {
            self.values = concat(&[&self.values, &take(dictionary.values(), &UInt32Array::from(new), None)?])?;
        }
        let exact = CastOptions { safe: false, ..CastOptions::default() };
        let keys = cast_with_options(&take(&codes, dictionary.keys(), None)?, dictionary.keys().data_type(), &exact);
        let keys = keys.map_err(|_| refusal())?.to_data().into_builder();
        Ok(make_array(keys.data_type(array.data_type().clone()).child_data(vec![self.values.to_data()]).build()?))
    }
}
