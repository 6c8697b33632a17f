//! One run of a sort: its two phases, and the memory of each.

use pagestore_rows::arrow::datatypes::SchemaRef;
use pagestore_rows::internal::{Allowance, BLOCK_BYTES, FINISHING_PERCENT};
use pagestore_rows::{Batches, BufferManager, Driver, Result, Sink, Source};

use crate::deliver::Deliverer;
use crate::distribute::Distributor;
use crate::merge::Merger;
use crate::piece::MOST_FOOTPRINT;
use crate::plan::Plan;

/// The worst phase is a merge of two runs: two blocks of each, entries, and pages to write to.
const LEAST_BYTES: usize = 6 * BLOCK_BYTES;

pub(crate) struct SortJob {
    plan: Plan,
    input: Batches,
    allowance: Allowance,
}

impl SortJob {
    pub(crate) fn new(pages: &BufferManager, plan: Plan, input: Batches) -> Result<Self> {
        Ok(Self { plan, input, allowance: Allowance::new(pages, LEAST_BYTES)? })
    }
}

impl Source for SortJob {
    fn schema(&self) -> SchemaRef {
        self.plan.output.clone()
    }

    fn row_count_hint(&self) -> Option<u64> {
        let limit = self.plan.limit.map(|limit| limit as u64);
        self.input.row_count_hint().into_iter().chain(limit).min()
    }

    fn drain(self: Box<Self>, driver: &Driver, sink: &mut dyn Sink) -> Result<()> {
        let Self { plan, input, mut allowance } = *self;
        let pages = &allowance.pages().clone();

        let mut distributor = Distributor::new((pages, &plan, driver), &mut allowance, input.row_count_hint());
        input.drain(driver, &mut distributor)?;
        let buckets = distributor.finish()?;

        pages.begin_phase("sort: buckets");
        allowance.release()?;
        allowance.expect_blocks_of(buckets.iter().flat_map(|bucket| bucket.runs.iter().chain([&bucket.unsorted])));
        let part_bytes = sink.part_bytes();
        let mut outlets = driver.open(sink, allowance.affordable_workers())?;
        let shares = allowance.divide(outlets.len(), 4 * MOST_FOOTPRINT, FINISHING_PERCENT)?;
        let merger = Merger { pages, plan: &plan, driver, workers: shares.workers, bytes_each: shares.bytes_each };
        Deliverer { merger, outlets: &mut outlets[..shares.workers], part_bytes, next_part: 0 }.deliver(buckets)?;
        drop(allowance);
        driver.finish(outlets)
    }
}
