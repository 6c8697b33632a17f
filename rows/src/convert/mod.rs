//! From Arrow's columns to rows and back. Each dispatches once per column, not per value.

mod dictionaries;
mod floats;
mod output;
mod stage;
mod substring;

use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, FieldRef, SchemaRef};
pub use floats::{canonical_floats, has_floats};
pub use stage::Stage;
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

/// The fields directly inside a nested type.
fn children(data_type: &DataType) -> Vec<&FieldRef> {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => vec![item],
        FixedSizeList(item, _) | Map(item, _) => vec![item],
        RunEndEncoded(ends, values) => vec![ends, values],
        Struct(fields) => fields.iter().collect(),
        Union(fields, _) => fields.iter().map(|(_, field)| field).collect(),
        Dictionary(_, values) => children(values),
        _ => Vec::new(),
    }
}

/// How many levels of nested types there are, or `most` if there are more.
pub(crate) fn depth(data_type: &DataType, most: usize) -> usize {
    let inner = children(data_type).into_iter().take_while(|_| most > 0);
    inner.map(|field| 1 + depth(field.data_type(), most - 1)).max().unwrap_or(0)
}
