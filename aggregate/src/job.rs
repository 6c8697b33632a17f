//! One run of a grouping: collect the input, then group each partition and write it out.

use pagestore_rows::arrow::datatypes::SchemaRef;
use pagestore_rows::internal::{
    Allowance, BLOCK_BYTES, FINISHING_PERCENT, Hasher, Partitioner, Partitions, ReadAhead, RowList,
};
use pagestore_rows::{Batches, BufferManager, Driver, Outlet, Result, Sink, Source};

use crate::AggregateStrategy;
use crate::collect::{Collector, MOST_TABLE_BYTES, PARTITION_BYTES};
use crate::grouper::{Grouper, SMALL_TABLE_BYTES, Task};
use crate::plan::Plan;
use crate::table::Table;

/// What reading a partition pins.
const READING_BYTES: usize = 2 * BLOCK_BYTES;

/// The worst phase reads a partition into a small table that overflows into seven partitions.
const LEAST_BYTES: usize = READING_BYTES + SMALL_TABLE_BYTES + 2 * BLOCK_BYTES;

pub(crate) struct AggregateJob {
    plan: Plan,
    input: Batches,
    allowance: Allowance,
}

impl AggregateJob {
    pub(crate) fn new(pages: &BufferManager, plan: Plan, input: Batches) -> Result<Self> {
        Ok(Self { plan, input, allowance: Allowance::new(pages, LEAST_BYTES)? })
    }
}

impl Source for AggregateJob {
    fn schema(&self) -> SchemaRef {
        self.plan.output.clone()
    }

    fn drain(self: Box<Self>, driver: &Driver, sink: &mut dyn Sink) -> Result<()> {
        let Self { plan, input, mut allowance } = *self;
        let pages = &allowance.pages().clone();

        let mut collector = Collector::new(pages, &plan, &mut allowance, input.row_count_hint());
        input.drain(driver, &mut collector)?;
        let mut partitions = collector.finish()?;
        partitions.retain(|partition| !partition.is_empty());
        partitions.sort_by_key(RowList::is_given_up);

        pages.begin_phase("aggregate: partitions");
        allowance.release()?;
        allowance.expect_blocks_of(&partitions);
        let mut outlets = driver.open(sink, allowance.affordable_workers().min(partitions.len()))?;
        if partitions.is_empty() && plan.keys.is_empty() {
            plan.write_empty_group(&mut outlets[0])?;
        }
        let shares = allowance.divide(outlets.len(), 2 * MOST_TABLE_BYTES, FINISHING_PERCENT)?;
        let bytes = shares.bytes_each - READING_BYTES;
        let grouper =
            |outlet| (outlet, PartitionGrouper { pages, plan: &plan, driver, bytes, table: None, groups_per_row: 1.0 });
        let partitions =
            ReadAhead::new(pages, partitions, |list: &mut RowList, bytes| list.prefetch(bytes).map(|()| list.bytes()));
        driver.share(
            outlets.iter_mut().take(shares.workers).map(grouper),
            partitions,
            |(outlet, grouper), partition| grouper.finish(partition?, plan.hasher.next_level(), outlet),
        )?;
        drop(allowance);
        driver.finish(outlets)
    }
}

/// One worker, which groups partition after partition in the same table.
struct PartitionGrouper<'a> {
    pages: &'a BufferManager,
    plan: &'a Plan,
    driver: &'a Driver,
    bytes: usize,
    table: Option<Table<'a>>,
    /// In the last partition. The next is much the same.
    groups_per_row: f64,
}

impl PartitionGrouper<'_> {
    fn finish(&mut self, partition: RowList, hasher: Hasher, outlet: &mut Outlet<'_>) -> Result<()> {
        let Self { pages, plan, driver, .. } = *self;
        let (rows, partition_bytes) = (partition.len(), partition.bytes());
        let most_partitions =
            Partitioner::most_partitions(&plan.layout, (self.bytes / 3).max(2 * BLOCK_BYTES)).min(256);
        let most_table_bytes =
            (self.bytes - Partitioner::pinned_bytes(&plan.layout, most_partitions)).min(MOST_TABLE_BYTES);

        // A table that holds every row cannot overflow. Only as much of it is touched as there are groups.
        let wanted = Table::size_to_hold(plan, partition_bytes)
            .clamp(SMALL_TABLE_BYTES, most_table_bytes.max(SMALL_TABLE_BYTES));
        let table = match self
            .table
            .take()
            .filter(|table| Table::size_to_hold(plan, table.capacity()) + BLOCK_BYTES / 8 >= wanted)
        {
            Some(table) => table,
            None => Table::new(pages, plan, (wanted + wanted / 4).min(most_table_bytes))?,
        };
        let overflow = move |bytes: Option<usize>| {
            let fan_out = (bytes.unwrap_or(partition_bytes) / PARTITION_BYTES).max(4).min(most_partitions);
            Partitions::new(pages, &plan.layout, fan_out).partitioner()
        };
        let expected_groups = ((rows as f64 * self.groups_per_row * 1.1) as usize + 4096).min(rows);
        let strategy = AggregateStrategy::Adaptive;
        let task = Task {
            hasher,
            strategy,
            rows: Some(rows),
            expected_groups,
            most_table_bytes,
            is_first_level: false,
            overflow: Box::new(overflow),
        };

        let mut grouper = Grouper::new(pages, plan, table, task);
        partition.drain(|rows| driver.check().and_then(|()| grouper.push(rows).map(drop)))?;
        let (table, partitioner) = grouper.finish()?;
        let groups = self.table.insert(table).groups();
        let Some(partitioner) = partitioner else {
            self.groups_per_row = groups.len() as f64 / rows as f64;
            return plan.write(groups, outlet);
        };
        let mut parts = partitioner.finish().into_iter().filter(|part| !part.is_empty());
        parts.try_for_each(|part| self.finish(part, hasher.next_level(), outlet))
    }
}
