//! The join against an ordered map of the right side's rows.

mod cases;
mod oracle;
mod spilling;
mod techniques;

use std::sync::Arc;

use pagestore_join::{Join, JoinKey, JoinKind, JoinStrategy, Side};
use pagestore_rows::arrow::array::{Array, ArrayRef, Int64Array, RecordBatch};
use pagestore_testkit::{Row, Setting, Value, rows_of, sorted, stream, table};

fn array(array: impl Array + 'static) -> ArrayRef {
    Arc::new(array)
}

fn integers(name: &str, values: impl IntoIterator<Item = i64>) -> RecordBatch {
    table([(name, array(Int64Array::from_iter_values(values)))])
}

/// The rows, which must be the same whichever side builds.
fn run(setting: Setting, join: &Join, left: &RecordBatch, right: &RecordBatch) -> Vec<Row> {
    let [a, b] = [Side::Left, Side::Right].map(|side| {
        sorted(setting.run(|pages| join.clone().build_side(side).run(pages, stream(left), stream(right))).0)
    });
    assert!(a == b, "the build side changes {join:?}");
    a
}
