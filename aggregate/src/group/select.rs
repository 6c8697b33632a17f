//! Finishes a partition whose groups have quantiles. It has every input row of those groups.
//!
//! If it is small, each row's value is put beside the others of its group, and the quantiles are selected there, in the
//! cache. A larger one is split. Its first key is taken out whole, which is likely the one that makes it large. Only if
//! the values of that one group exceed the memory are they sorted.

use std::sync::Arc;

use pagestore_rows::arrow::datatypes::{DataType, Field};
use pagestore_rows::hash::Hasher;
use pagestore_rows::row::{Bump, Layout, Rows};
use pagestore_rows::store::{Partitioner, RowBuffer, RowCursor, RowList};
use pagestore_rows::{Outlet, Result};
use pagestore_sort::RowSort;

use super::grouper::{Grouper, Task};
use super::overflow::{Overflow, Partition, Scatterer};
use super::partition::PartitionGrouper;
use super::table::Table;
use crate::functions::{NO_VALUE, Quantiles};
use crate::memory::SMALL_TABLE_BYTES;
use crate::plan::Layouts;

impl<'a> PartitionGrouper<'a> {
    pub(super) fn select(
        &mut self,
        layouts: &'a Layouts,
        partition: Partition,
        hasher: Hasher,
        outlet: &mut Outlet<'_>,
    ) -> Result<()> {
        // Each row has its group, a rank for each argument, and a place beside its group's others. That has a count.
        let scratch_bytes = (partition.len() + 1) * (self.plan.quantiles.len() + 2) * size_of::<u64>();
        let table_bytes = Table::size_to_hold(layouts, partition.bytes_as_groups());
        if self.memory.can_select(table_bytes, scratch_bytes) {
            return self.select_in_memory(layouts, partition, hasher, scratch_bytes, outlet);
        }
        let parts = self.take_first_group_out(layouts, partition, hasher, outlet)?;
        parts.into_iter().try_for_each(|part| self.select(layouts, part, hasher.next_level(), outlet))
    }

    fn select_in_memory(
        &mut self,
        layouts: &'a Layouts,
        partition: Partition,
        hasher: Hasher,
        scratch_bytes: usize,
        outlet: &mut Outlet<'_>,
    ) -> Result<()> {
        let Self { pages, plan, driver, .. } = *self;
        let len = partition.len();
        let mut table = self.table_for(layouts, partition.bytes_as_groups())?;
        table.reset(hasher, self.task_for(len).expected_groups);
        let mut scratch = match self.scratch.take().filter(|span| span.len() >= scratch_bytes) {
            Some(span) => span,
            None => pages.span(self.memory.with_slack(scratch_bytes))?,
        };
        let (ranks, rest) = scratch.as_mut_slice::<u64>().split_at_mut(len * plan.quantiles.len());
        let (by_group, rest) = rest.split_at_mut(len);
        let (group_of_row, ends) = bytemuck::cast_slice_mut::<u64, u32>(rest).split_at_mut(len);

        // Compute the other functions, and note each row's group and ranks.
        let mut done = 0;
        let [inputs, _] = partition.0;
        inputs.drain(|rows| {
            driver.check()?;
            let arrays = plan.arrays_of(rows)?;
            table.absorb_inputs(rows, &arrays)?;
            group_of_row[done..][..rows.len()].copy_from_slice(table.group_of_row());
            for (quantiles, ranks) in plan.quantiles.iter().zip(ranks.chunks_mut(len)) {
                Quantiles::rank(quantiles.values_in(&arrays), &mut ranks[done..])?;
            }
            done += rows.len();
            Ok(())
        })?;

        let ends = &mut ends[..table.groups().len()];
        for (quantiles, ranks) in plan.quantiles.iter().zip(ranks.chunks(len)) {
            sort_by_group(group_of_row, ranks, ends, by_group);
            let mut start = 0;
            for (group, &end) in ends.iter().enumerate() {
                let ranks = &mut by_group[start..end as usize];
                select(quantiles, ranks, |field, result| Quantiles::store(table.groups_mut(), group, field, result))?;
                start = end as usize;
            }
        }
        self.scratch = Some(scratch);
        self.note_groups(table.groups().len(), len);
        self.write(table, &[], outlet)
    }

    /// Finishes the group of the partition's first row, and returns the other rows in smaller partitions.
    fn take_first_group_out(
        &mut self,
        layouts: &'a Layouts,
        partition: Partition,
        hasher: Hasher,
        outlet: &mut Outlet<'_>,
    ) -> Result<Vec<Partition>> {
        let Self { pages, plan, driver, memory, .. } = *self;
        (self.table, self.scratch) = (None, None);
        let bytes = partition.bytes_as_groups();
        let others = Overflow::new(pages, layouts, hasher, None, move |_| memory.fan_out(layouts.widest(), bytes));
        let mut scatterer = Scatterer::new(&others, false);
        // Even one group overflows a table if its strings keep growing.
        let overflow = Overflow::new(pages, layouts, hasher, None, |_| 1);
        let task = Task { expected_groups: 1, max_table_bytes: SMALL_TABLE_BYTES, ..self.task_for(partition.len()) };
        let mut grouper = Grouper::new(pages, plan, self.table_for(layouts, 0)?, &overflow, task);
        let rank_layout = Layout::new(vec![Arc::new(Field::new("rank", DataType::UInt64, false))], 1)?;
        let mut rank_lists =
            Partitioner::new(plan.quantiles.iter().map(|_| RowList::new(pages, &rank_layout)).collect());

        let mut first: Option<RowBuffer> = None;
        let [inputs, _] = partition.0;
        inputs.drain(|rows| {
            driver.check()?;
            if first.is_none() {
                first.insert(RowBuffer::new(pages, &layouts.inputs, rows.slice(0..1).total_bytes())?).push(rows.get(0));
            }
            let key = first.as_ref().map(|first| first.rows().get(0).key());
            let (same, other): (Vec<u32>, Vec<u32>) =
                (0..rows.len() as u32).partition(|&row| Some(rows.get(row as usize).key()) == key);
            let copies = Bump::new();
            scatterer.open_for(rows, None);
            scatterer.take(rows.select(&other, &copies))?;
            let same = rows.select(&same, &copies);
            grouper.push(same)?;
            let arrays = plan.arrays_of(same)?;
            for (quantiles, list) in plan.quantiles.iter().zip(0..) {
                let mut ranks = vec![NO_VALUE; same.len()];
                Quantiles::rank(quantiles.values_in(&arrays), &mut ranks)?;
                ranks.retain(|&rank| rank != NO_VALUE);
                rank_lists.scatter(Rows::from_plain_words(&rank_layout, &ranks), &vec![list; ranks.len()])?;
            }
            Ok(())
        })?;
        drop(first);
        scatterer.finish();
        let table = grouper.finish()?;

        let mut results = Vec::new();
        for (quantiles, ranks) in plan.quantiles.iter().zip(rank_lists.finish()) {
            self.select_in_list(quantiles, ranks, |field, result| results.push((field, result)))?;
        }
        self.write(table, &results, outlet)?;
        for part in overflow.finish()? {
            self.group(layouts, part, hasher.next_level(), &results, outlet)?;
        }
        others.finish()
    }

    /// Computes the quantiles of one group from a list of its ranks.
    fn select_in_list(&self, quantiles: &Quantiles, ranks: RowList, each: impl FnMut(usize, u64)) -> Result<()> {
        let count = ranks.len();
        if count * size_of::<u64>() <= self.memory.one_group_bytes {
            let mut span = self.pages.span(count * size_of::<u64>())?;
            let mut rest = span.as_mut_slice::<u64>();
            ranks.drain(|rows| {
                rest.split_off_mut(..rows.len()).expect("it has room for all").copy_from_slice(rows.words());
                Ok(())
            })?;
            return select(quantiles, &mut span.as_mut_slice()[..count], each);
        }
        let sort = RowSort::by_key(ranks.layout(), None);
        let mut cursor = RowCursor::new(sort.sort(self.pages, self.driver, self.memory.one_group_bytes, ranks)?);
        // The last two ranks that were passed, of so many.
        let mut last_two = [NO_VALUE; 2];
        let mut passed = 0;
        let nth = |place: usize| {
            while passed <= place {
                let rows = cursor.peek()?.expect("the place is within the list");
                let taken = &rows.words()[..rows.len().min(place + 1 - passed)];
                last_two = [taken.iter().nth_back(1).copied().unwrap_or(last_two[1]), taken[taken.len() - 1]];
                let step = taken.len();
                cursor.advance(step);
                passed += step;
            }
            Ok(last_two[place + 2 - passed])
        };
        quantiles.compute(count, nth, each)
    }
}

/// A counting sort. It fills `by_group` with the `ranks` of one group after the other, and `ends` with where each ends.
fn sort_by_group(group_of_row: &[u32], ranks: &[u64], ends: &mut [u32], by_group: &mut [u64]) {
    let values = || group_of_row.iter().zip(ranks).filter(|&(_, &rank)| rank != NO_VALUE);
    ends.fill(0);
    values().for_each(|(&group, _)| ends[group as usize] += 1);
    let mut start = 0;
    for end in &mut *ends {
        start += std::mem::replace(end, start);
    }
    for (&group, &rank) in values() {
        let end = &mut ends[group as usize];
        by_group[*end as usize] = rank;
        *end += 1;
    }
}

/// Computes the quantiles of one group's `ranks`, and orders those only as far as that takes.
fn select(quantiles: &Quantiles, ranks: &mut [u64], each: impl FnMut(usize, u64)) -> Result<()> {
    // No rank before this place is greater than one after it, and the last that were asked for are in their places.
    let mut settled = 0;
    let count = ranks.len();
    let nth = |place: usize| {
        if place >= settled {
            ranks[settled..].select_nth_unstable(place - settled);
            settled = place + 1;
        }
        Ok(ranks[place])
    };
    quantiles.compute(count, nth, each)
}
