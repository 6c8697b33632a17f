//! One run of a grouping, phase by phase.

use std::sync::OnceLock;

use pagestore_rows::arrow::datatypes::{Schema, SchemaRef};
use pagestore_rows::memory::Planner;
use pagestore_rows::store::ReadAhead;
use pagestore_rows::{Batches, BufferManager, Driver, ElasticSink, Result, Sink, Source};

use crate::aggregate::Aggregate;
use crate::group::{Collected, Collector, Partition, PartitionGrouper};
use crate::plan::{Layouts, Plan};
use crate::{distinct, memory};

impl Aggregate {
    /// The schema that [`run`](Self::run) gives for an input with this schema.
    ///
    /// # Errors
    /// If a column is unknown or has a type that its function cannot take, or if two results have one name.
    pub fn output_schema(&self, input: &Schema) -> Result<SchemaRef> {
        Ok(Plan::new(self, input)?.output)
    }

    /// The groups of `input`. The work starts when the result is first used.
    ///
    /// # Errors
    /// As for [`output_schema`](Self::output_schema), or if `pages` cannot grant the grouping its minimum.
    pub fn run(&self, pages: &BufferManager, input: impl Into<Batches>) -> Result<Batches> {
        let input = input.into();
        if self.functions.iter().any(|function| function.is_distinct) {
            return distinct::run(self, pages, input);
        }
        let plan = Plan::new(self, &input.schema())?;
        let planner = Planner::new(pages, memory::min_bytes(plan.quantiles.len()))?;
        Ok(Batches::new(AggregateJob { plan, input, planner }))
    }
}

struct AggregateJob {
    plan: Plan,
    input: Batches,
    planner: Planner,
}

impl Source for AggregateJob {
    fn schema(&self) -> SchemaRef {
        self.plan.output.clone()
    }

    fn drain(self: Box<Self>, driver: &Driver, sink: &mut dyn Sink) -> Result<()> {
        let Self { plan, input, mut planner } = *self;
        let pages = planner.pages().clone();
        let narrow = OnceLock::new();
        let partitions = collect(&plan, &narrow, &pages, driver, &mut planner, input)?;
        group_partitions(&plan, driver, planner, partitions, sink)
    }
}

/// Reads the input into partitions, combining what it can on the way. Those that are still in memory come first.
fn collect<'a>(
    plan: &'a Plan,
    narrow: &'a OnceLock<Option<Layouts>>,
    pages: &'a BufferManager,
    driver: &Driver,
    planner: &mut Planner,
    input: Batches,
) -> Result<Collected<'a>> {
    let known = (input.row_count_hint(), plan.key_facts(&input));
    let collector = input.drain_into(driver, |threads| {
        pages.begin_phase("aggregate: collect");
        ElasticSink::new(Collector::new(pages, plan, known, narrow), planner, threads)
    })?;
    let (collector, memory) = collector.into_parts()?;
    let mut partitions = collector.finish(driver, memory)?;
    partitions.sort_by_key(|(_, partition)| partition.is_given_up());
    Ok(partitions)
}

/// Groups each partition, and writes its groups.
fn group_partitions(
    plan: &Plan,
    driver: &Driver,
    mut planner: Planner,
    partitions: Collected<'_>,
    sink: &mut dyn Sink,
) -> Result<()> {
    let pages = &planner.pages().clone();
    pages.begin_phase("aggregate: partitions");
    planner.expect_blocks(partitions.iter().map(|(_, partition)| partition.largest_block()));
    let mut outlets = driver.open(sink, planner.release(partitions.len()).affordable_workers())?;
    if partitions.is_empty() && plan.keys.is_empty() {
        plan.write_empty_group(&mut outlets[0])?;
    }

    let mut partitions =
        ReadAhead::new(pages, partitions, |(_, partition): &mut (_, Partition), bytes| partition.prefetch(bytes));
    while !partitions.is_empty() {
        let divide = |limits| memory::finishing(limits, plan.wide.widest(), plan.quantiles.len());
        let (shares, memory) = planner.plan_elastic(outlets.len(), divide)?;
        let outlets_in_use = outlets.iter_mut().take(shares.workers);
        let workers = outlets_in_use.map(|outlet| (outlet, PartitionGrouper::new(pages, plan, driver, memory)));
        driver.share(workers, planner.until_due(&mut partitions), |(outlet, grouper), task| {
            let (layouts, partition) = task?;
            grouper.finish(layouts, partition, plan.hasher.next_level(), outlet)
        })?;
    }
    // The sink may need the memory to finish.
    drop(planner);
    driver.finish(outlets)
}
