//! The sort's sink: all workers scatter their rows into the same ranges of keys.
//!
//! Full pages are unpinned, so what exceeds the budget spills, the last buckets first.

mod buckets;
mod intake;
mod lookup;
mod splitters;

use std::ops::RangeInclusive;
use std::sync::OnceLock;

use buckets::Ranges;
pub(crate) use intake::{Intake, scatter_wide};
use pagestore_rows::row::Column;
use pagestore_rows::store::RowList;
use pagestore_rows::{BufferManager, Facts, Result};
use parking_lot::Mutex;

use crate::memory::Scattering;
use crate::merge::Bucket;
use crate::plan::Plan;

/// The buckets for rows of one layout.
struct Scatter<'a> {
    pages: &'a BufferManager,
    plan: &'a Plan,
    row_count_hint: Option<u64>,
    key_ranges: Vec<(Column, RangeInclusive<i64>)>,
    /// Empty. Runs are its siblings, so that they are evicted before rows that are still to be sorted.
    run_origin: RowList,
    /// Each with the number of its bucket.
    runs: Mutex<Vec<(usize, RowList)>>,
    /// The first writer that has a sample chooses them.
    ranges: OnceLock<Ranges>,
    /// Rows of writers that finished before there were ranges.
    undivided: Mutex<RowList>,
    /// No share has room for rows that are longer than a block, so writers take turns to pin them.
    long_rows: Mutex<()>,
}

impl<'a> Scatter<'a> {
    /// For about so many rows whose fields have these `facts`.
    fn new(pages: &'a BufferManager, plan: &'a Plan, row_count_hint: Option<u64>, facts: &[Facts]) -> Self {
        Self {
            pages,
            plan,
            row_count_hint,
            key_ranges: plan.key_ranges(facts),
            run_origin: RowList::new(pages, &plan.layout),
            runs: Mutex::default(),
            ranges: OnceLock::new(),
            undivided: Mutex::new(RowList::new(pages, &plan.layout)),
            long_rows: Mutex::default(),
        }
    }

    fn memory(&self, bytes_each: usize) -> Scattering {
        Scattering::new(&self.plan.layout, bytes_each, self.plan.max_buckets)
    }

    /// The buckets, in the order of their keys. It works within one worker's `bytes_each`.
    fn into_buckets(self, bytes_each: usize) -> Result<Vec<Bucket>> {
        let memory = self.memory(bytes_each);
        let undivided = self.undivided.into_inner();
        let (lists, group) = match self.ranges.into_inner() {
            Some(ranges) => ranges.finish(self.plan, memory, undivided)?,
            None => (vec![undivided], 1),
        };
        let lists = RowList::unite(lists, group);
        let mut buckets: Vec<_> = lists.into_iter().map(|unsorted| Bucket { unsorted, runs: Vec::new() }).collect();
        for (bucket, run) in self.runs.into_inner() {
            buckets[bucket / group].runs.push(run);
        }
        Ok(buckets)
    }
}
