//! Finds the medians among sorted values, and keeps the rows that the last grouping needs.

use std::sync::Arc;

use pagestore_rows::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, RecordBatch, UInt16Array};
use pagestore_rows::arrow::buffer::BooleanBuffer;
use pagestore_rows::arrow::compute::kernels::cmp::neq;
use pagestore_rows::arrow::compute::{cast, filter_record_batch, nullif};
use pagestore_rows::arrow::datatypes::{DataType, Field, Float64Type, Int64Type, Schema, UInt16Type};
use pagestore_rows::convert::batch_of;
use pagestore_rows::{Batches, Result};
use parking_lot::Mutex;

use super::{TAG, WEIGHT, name};

/// The walk through one median's values, which arrive in order after their group's row with tag 0.
pub(super) struct Median {
    tag: u16,
    values: String,
    number: usize,
    count: i64,
    seen: i64,
    lower: f64,
}

impl Median {
    /// For the function with this `number`, over the column `values` of the rows with `tag`.
    pub(super) fn new(tag: u16, values: String, number: usize) -> Self {
        Self { tag, values, number, count: 0, seen: 0, lower: 0.0 }
    }

    /// The median on the row where the walk passes the middle, and NULL on all others.
    fn walk(&mut self, batch: &RecordBatch) -> Result<ArrayRef> {
        let tags = batch[TAG].as_primitive::<UInt16Type>();
        let weights = batch[WEIGHT].as_primitive::<Int64Type>();
        let counts = batch[&name("count", self.number)].as_primitive::<Int64Type>();
        let values = cast(&batch[&self.values], &DataType::Float64)?;
        let values = values.as_primitive::<Float64Type>();
        let step = |row: usize| {
            if tags.value(row) == 0 {
                (self.count, self.seen) = (counts.value(row), 0);
            }
            if tags.value(row) != self.tag || values.is_null(row) {
                return None;
            }
            let ranks = self.seen..self.seen + weights.value(row);
            self.seen = ranks.end;
            if ranks.contains(&((self.count - 1) / 2)) {
                self.lower = values.value(row);
            }
            ranks.contains(&(self.count / 2)).then(|| self.lower.midpoint(values.value(row)))
        };
        Ok(Arc::new((0..batch.num_rows()).map(step).collect::<Float64Array>()))
    }
}

/// Leaves each of the finished `results` on one row of its group, and NULL on the others. Rows that only
/// a median has needed are dropped.
pub(super) fn pick_results(
    grouped: Batches,
    results: Vec<String>,
    medians: Vec<Median>,
    kept_tags: Vec<u16>,
) -> Batches {
    let is_result = move |field: &Field| results.contains(field.name());
    let schema = grouped.schema();
    let fields =
        schema.fields().iter().map(|field| (**field).clone().with_nullable(field.is_nullable() || is_result(field)));
    let added = medians.iter().map(|median| Field::new(name("result", median.number), DataType::Float64, true));
    let picked = Arc::new(Schema::new(fields.chain(added).collect::<Vec<_>>()));
    let medians = Mutex::new(medians);
    grouped.relay(picked.clone(), move |batch, turn, outlet| {
        let holds_values = neq(&batch[TAG], &UInt16Array::new_scalar(0))?;
        let keep = |(field, column): (&Arc<Field>, &ArrayRef)| {
            Ok(if is_result(field) { nullif(column, &holds_values)? } else { column.clone() })
        };
        let mut columns: Vec<ArrayRef> =
            schema.fields().iter().zip(batch.columns()).map(keep).collect::<Result<_>>()?;
        turn.wait()?;
        for median in medians.lock().iter_mut() {
            columns.push(median.walk(&batch)?);
        }
        let tags = batch[TAG].as_primitive::<UInt16Type>().values();
        let medians = &columns[batch.num_columns()..];
        let is_kept = |row: usize| kept_tags.contains(&tags[row]) || medians.iter().any(|median| median.is_valid(row));
        let is_kept = BooleanArray::new(BooleanBuffer::collect_bool(batch.num_rows(), is_kept), None);
        outlet.write(filter_record_batch(&batch_of(&picked, columns, batch.num_rows())?, &is_kept)?)
    })
}
