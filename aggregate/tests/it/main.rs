//! The grouping against an ordered map of each group's rows.

mod cases;
mod oracle;
mod properties;
mod spilling;
mod techniques;

use std::sync::Arc;

use pagestore_aggregate::{Aggregate, AggregateStrategy, Function, GroupKey};
use pagestore_rows::arrow::array::{Array, ArrayRef, RecordBatch};
use pagestore_testkit::{Row, Setting, Value, rows_of, sorted, stream, table};

fn array(array: impl Array + 'static) -> ArrayRef {
    Arc::new(array)
}

fn run(setting: Setting, aggregate: &Aggregate, input: &RecordBatch) -> Vec<Row> {
    sorted(setting.run(|pages| aggregate.run(pages, stream(input))).0)
}

fn run_spilled(aggregate: &Aggregate, input: &RecordBatch) -> Vec<Row> {
    sorted(Setting::MINIMUM.run_spilled(|pages| aggregate.run(pages, stream(input))))
}
