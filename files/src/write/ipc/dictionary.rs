//! One dictionary for all batches of a column.

use std::collections::HashMap;

use pagestore_rows::arrow::array::{ArrayRef, AsArray, UInt32Array, new_empty_array};
use pagestore_rows::arrow::compute::{CastOptions, cast_with_options, take};
use pagestore_rows::arrow::datatypes::{DataType, Field};
use pagestore_rows::arrow::row::{Row, RowConverter, SortField};
use pagestore_rows::pagestore::Reservation;
use pagestore_rows::{BufferManager, Error, Result};

const BYTES_PER_ENTRY: usize = 96;

/// It is taken from the budget in steps, of which the first is free.
const STEP_BYTES: usize = 256 << 10;

pub(super) struct GrowingDictionary {
    converter: RowConverter,
    codes: HashMap<Box<[u8]>, u32>,
    bytes: usize,
    room: Vec<Reservation>,
}

impl GrowingDictionary {
    pub(super) fn new(value_type: &DataType) -> Result<Self> {
        let converter = RowConverter::new(vec![SortField::new(value_type.clone())])?;
        Ok(Self { converter, codes: HashMap::new(), bytes: 0, room: Vec::new() })
    }

    /// `array`, which has the type of `field`, as codes into this dictionary.
    pub(super) fn codes_of(&mut self, array: &ArrayRef, field: &Field, pages: &BufferManager) -> Result<ArrayRef> {
        let refusal = || Error::UnsupportedType {
            column: field.name().clone(),
            data_type: field.data_type().clone(),
            reason: "an Arrow file has one dictionary, and its values outnumber its codes: write .arrows or .parquet"
                .into(),
        };
        let dictionary = array.as_any_dictionary();
        let rows = self.converter.convert_columns(std::slice::from_ref(dictionary.values()))?;
        let code_of = |row: Row<'_>| {
            self.codes.get(row.as_ref()).copied().unwrap_or_else(|| {
                let code = self.codes.len() as u32;
                self.codes.insert(row.as_ref().into(), code);
                self.bytes += BYTES_PER_ENTRY + 3 * row.as_ref().len();
                code
            })
        };
        let codes = UInt32Array::from_iter_values(rows.iter().map(code_of));
        while self.room.len() < self.bytes / STEP_BYTES {
            self.room.push(pages.reserve(STEP_BYTES)?);
        }
        let exact = CastOptions { safe: false, ..CastOptions::default() };
        let codes = cast_with_options(&take(&codes, dictionary.keys(), None)?, dictionary.keys().data_type(), &exact);
        codes.map_err(|_| refusal())
    }

    /// An array of `data_type` that has this dictionary and no rows.
    pub(super) fn into_array(self, data_type: &DataType) -> Result<ArrayRef> {
        let (parser, mut entries) = (self.converter.parser(), Vec::from_iter(self.codes));
        entries.sort_unstable_by_key(|&(_, code)| code);
        let values = self.converter.convert_rows(entries.iter().map(|(row, _)| parser.parse(row)))?.remove(0);
        Ok(new_empty_array(data_type).as_any_dictionary().with_values(values))
    }
}
