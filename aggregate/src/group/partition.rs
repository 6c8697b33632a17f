//! Groups one partition to the end. If its groups overflow the table, its parts are grouped in turn.

use pagestore_rows::hash::Hasher;
use pagestore_rows::store::{BLOCK_BYTES, Partitions, RowList};
use pagestore_rows::{BufferManager, Driver, Outlet, Result};

use super::grouper::{Grouper, Task};
use super::table::Table;
use crate::aggregate::AggregateStrategy;
use crate::memory::Finishing;
use crate::plan::Plan;

/// The index is sized for a tenth more groups than the last partition suggests, and these. Sizing it again costs more.
const SPARE_GROUPS: usize = 4096;
const GROUPS_MARGIN: f64 = 1.1;

/// A table may be so much smaller than what it was made for, because its rows are counted whole.
const ROUNDING_BYTES: usize = BLOCK_BYTES / 8;

/// One worker, which groups partition after partition in the same table.
pub(crate) struct PartitionGrouper<'a> {
    pages: &'a BufferManager,
    plan: &'a Plan,
    driver: &'a Driver,
    memory: Finishing,
    table: Option<Table<'a>>,
    /// In the last partition. The next is much the same.
    groups_per_row: f64,
}

impl<'a> PartitionGrouper<'a> {
    pub(crate) fn new(pages: &'a BufferManager, plan: &'a Plan, driver: &'a Driver, memory: Finishing) -> Self {
        Self { pages, plan, driver, memory, table: None, groups_per_row: 1.0 }
    }

    /// `hasher` is one that has not yet been used on these rows.
    pub(crate) fn group(&mut self, partition: RowList, hasher: Hasher, outlet: &mut Outlet<'_>) -> Result<()> {
        let Self { pages, plan, driver, memory, .. } = *self;
        let rows = partition.len();
        let bytes = partition.bytes();
        let overflow = move |coming: Option<usize>| {
            Partitions::new(pages, &plan.layout, memory.fan_out(coming.unwrap_or(bytes))).partitioner()
        };
        let task = Task {
            hasher,
            strategy: AggregateStrategy::Adaptive,
            rows: Some(rows),
            expected_groups: ((rows as f64 * self.groups_per_row * GROUPS_MARGIN) as usize + SPARE_GROUPS).min(rows),
            max_table_bytes: memory.max_table_bytes,
            is_first_level: false,
            overflow: Box::new(overflow),
        };

        let mut grouper = Grouper::new(pages, plan, self.table_for(bytes)?, task);
        partition.drain(|rows| driver.check().and_then(|()| grouper.push(rows).map(drop)))?;
        let (table, partitioner) = grouper.finish()?;
        let groups = self.table.insert(table).groups();
        let Some(partitioner) = partitioner else {
            self.groups_per_row = groups.len() as f64 / rows as f64;
            return plan.write(groups, outlet);
        };
        let mut parts = partitioner.finish().into_iter().filter(|part| !part.is_empty());
        parts.try_for_each(|part| self.group(part, hasher.next_level(), outlet))
    }

    /// A table that holds every row cannot overflow. Only as much of it is touched as there are groups.
    fn table_for(&mut self, partition_bytes: usize) -> Result<Table<'a>> {
        let wanted = self.memory.table_bytes(Table::size_to_hold(self.plan, partition_bytes));
        let is_enough = |table: &Table<'_>| Table::size_to_hold(self.plan, table.capacity()) + ROUNDING_BYTES >= wanted;
        match self.table.take().filter(is_enough) {
            Some(table) => Ok(table),
            None => Table::new(self.pages, self.plan, self.memory.with_slack(wanted)),
        }
    }
}
