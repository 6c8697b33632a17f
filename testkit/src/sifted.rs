//! A source that leaves out all that its sieves allow.

use std::sync::Arc;

use pagestore_rows::arrow::array::{Array, RecordBatch};
use pagestore_rows::arrow::compute::filter_record_batch;
use pagestore_rows::arrow::datatypes::SchemaRef;
use pagestore_rows::{Batches, Driver, Facts, Result, Sieve, Sink, Source};

use crate::tables::even_slices;

struct Sifted {
    table: RecordBatch,
    sieves: Vec<(usize, Arc<dyn Sieve>)>,
}

/// The rows of `table` that pass its sieves, first by the range of each slice and then one by one.
pub fn sifted_stream(table: &RecordBatch) -> Batches {
    Batches::new(Sifted { table: table.clone(), sieves: Vec::new() })
}

impl Source for Sifted {
    fn schema(&self) -> SchemaRef {
        self.table.schema()
    }

    fn row_count_hint(&self) -> Option<u64> {
        Some(self.table.num_rows() as u64)
    }

    fn add_sieve(&mut self, column: usize, sieve: Arc<dyn Sieve>) {
        self.sieves.push((column, sieve));
    }

    fn drain(self: Box<Self>, driver: &Driver, sink: &mut dyn Sink) -> Result<()> {
        let Self { table, sieves } = *self;
        let sift = |batch: RecordBatch, (column, sieve): &(usize, Arc<dyn Sieve>)| {
            let values = batch.column(*column);
            let range = Facts::of(values).range().filter(|_| !values.data_type().is_unsigned_integer());
            if range.is_some_and(|range| !sieve.may_pass(values.data_type(), range, values.null_count() > 0)) {
                return batch.slice(0, 0);
            }
            sieve.sift(values).map_or(batch.clone(), |passing| filter_record_batch(&batch, &passing.into()).unwrap())
        };
        let slices = even_slices(&table).into_iter().map(move |slice| sieves.iter().fold(slice, sift));
        Batches::from_batches(table.schema(), slices).drain(driver, sink)
    }
}
