//! From Arrow's columns to rows and back. Each dispatches once per column, not per value.

mod categories;
mod dictionaries;
mod floats;
mod nested;
mod output;
mod stage;
mod stand_in;
mod substring;

use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, SchemaRef};
pub use categories::{Categories, has_categories};
pub use dictionaries::dictionary_of;
pub use floats::{canonical_floats, has_floats};
pub(crate) use nested::depth;
pub use nested::{any_field, children, is_leaf, map_children, map_fields, map_leaves};
pub use stage::Stage;
pub use stand_in::StandIn;
pub use substring::substring;

use crate::Result;

/// Batches are cut so that their rows take no more than this, and their long texts no more either.
const BATCH_BYTES: usize = 256 << 10;

/// The type of the values, whether or not they come through a dictionary.
pub fn value_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => value_type(values),
        other => other,
    }
}

/// A batch of `len` rows, which may have no columns.
pub fn batch_of(schema: &SchemaRef, columns: Vec<ArrayRef>, len: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(len));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

/// Halves `range` until each piece is one row or has few enough `heap_bytes` for a batch.
pub fn for_each_cut(
    range: Range<usize>,
    heap_bytes: &impl Fn(Range<usize>) -> usize,
    each: &mut impl FnMut(Range<usize>, usize) -> Result<()>,
) -> Result<()> {
    let bytes = heap_bytes(range.clone());
    if range.len() <= 1 || bytes <= BATCH_BYTES {
        return if range.is_empty() { Ok(()) } else { each(range, bytes) };
    }
    let middle = range.start + range.len() / 2;
    for_each_cut(range.start..middle, heap_bytes, each)?;
    for_each_cut(middle..range.end, heap_bytes, each)
}
