//! Groups one partition to the end. If its groups overflow the table, its parts are grouped in turn.

use pagestore_rows::hash::Hasher;
use pagestore_rows::pagestore::Span;
use pagestore_rows::store::BLOCK_BYTES;
use pagestore_rows::{BufferManager, Driver, Outlet, Result};

use super::grouper::{Grouper, Task};
use super::overflow::{Overflow, Partition};
use super::table::Table;
use crate::aggregate::AggregateStrategy;
use crate::functions::Quantiles;
use crate::memory::Finishing;
use crate::plan::{Layouts, Plan};

/// The index is sized for a tenth more groups than the last partition suggests, and these. Sizing it again costs more.
const SPARE_GROUPS: usize = 4096;
const GROUPS_MARGIN: f64 = 1.1;

/// A table may be so much smaller than what it was made for, because its rows are counted whole.
const ROUNDING_BYTES: usize = BLOCK_BYTES / 8;

/// One worker, which groups partition after partition in the same table.
pub(crate) struct PartitionGrouper<'a> {
    pub(super) pages: &'a BufferManager,
    pub(super) plan: &'a Plan,
    pub(super) driver: &'a Driver,
    pub(super) memory: Finishing,
    pub(super) table: Option<Table<'a>>,
    /// For selecting quantiles.
    pub(super) scratch: Option<Span>,
    /// In the last partition. The next is much the same.
    groups_per_row: f64,
}

impl<'a> PartitionGrouper<'a> {
    pub(crate) fn new(pages: &'a BufferManager, plan: &'a Plan, driver: &'a Driver, memory: Finishing) -> Self {
        Self { pages, plan, driver, memory, table: None, scratch: None, groups_per_row: 1.0 }
    }

    /// `hasher` is one that has not yet been used on these rows.
    pub(crate) fn finish(
        &mut self,
        layouts: &'a Layouts,
        partition: Partition,
        hasher: Hasher,
        outlet: &mut Outlet<'_>,
    ) -> Result<()> {
        if self.plan.quantiles.is_empty() {
            self.group(layouts, partition, hasher, &[], outlet)
        } else {
            self.select(layouts, partition, hasher, outlet)
        }
    }

    /// If the partition is one group whose quantiles are known, those are its `results`, each with its field.
    pub(super) fn group(
        &mut self,
        layouts: &'a Layouts,
        partition: Partition,
        hasher: Hasher,
        results: &[(usize, u64)],
        outlet: &mut Outlet<'_>,
    ) -> Result<()> {
        let Self { pages, plan, driver, memory, .. } = *self;
        let rows = partition.len();
        let bytes = partition.bytes_as_groups();
        let overflow = Overflow::new(pages, layouts, hasher, None, move |coming| {
            memory.fan_out(layouts.widest(), coming.unwrap_or(bytes))
        });
        let table = self.table_for(layouts, bytes)?;
        let mut grouper = Grouper::new(pages, plan, table, &overflow, self.task_for(rows));
        for list in partition.0 {
            list.drain(|rows| driver.check().and_then(|()| grouper.push(rows).map(drop)))?;
        }
        let table = grouper.finish()?;
        if !table.groups().is_empty() {
            self.note_groups(table.groups().len(), rows);
        }
        self.write(table, results, outlet)?;
        overflow
            .finish()?
            .into_iter()
            .try_for_each(|part| self.group(layouts, part, hasher.next_level(), results, outlet))
    }

    /// Writes the groups of `table`, of which the first has the `results`, and keeps it for the next partition.
    pub(super) fn write(&mut self, table: Table<'a>, results: &[(usize, u64)], outlet: &mut Outlet<'_>) -> Result<()> {
        let table = self.table.insert(table);
        for &(field, result) in results {
            Quantiles::store(table.groups_mut(), 0, field, result);
        }
        self.plan.write(table.layouts(), table.groups(), outlet)
    }

    pub(super) fn task_for(&self, rows: usize) -> Task {
        Task {
            strategy: AggregateStrategy::Adaptive,
            rows: Some(rows),
            expected_groups: ((rows as f64 * self.groups_per_row * GROUPS_MARGIN) as usize + SPARE_GROUPS).min(rows),
            max_table_bytes: self.memory.max_table_bytes,
            is_first_level: false,
        }
    }

    pub(super) fn note_groups(&mut self, groups: usize, rows: usize) {
        self.groups_per_row = groups as f64 / rows as f64;
    }

    /// A table that holds every row cannot overflow. Only as much of it is touched as there are groups.
    pub(super) fn table_for(&mut self, layouts: &'a Layouts, bytes_as_groups: usize) -> Result<Table<'a>> {
        let wanted = self.memory.table_bytes(Table::size_to_hold(layouts, bytes_as_groups + ROUNDING_BYTES));
        let is_enough = |table: &Table<'_>| {
            std::ptr::eq(table.layouts(), layouts)
                && Table::size_to_hold(layouts, table.capacity()) + ROUNDING_BYTES >= wanted
        };
        match self.table.take().filter(is_enough) {
            Some(table) => Ok(table),
            None => Table::new(self.pages, self.plan, layouts, self.memory.with_slack(wanted), 0),
        }
    }
}
