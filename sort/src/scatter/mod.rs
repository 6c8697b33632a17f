//! The sort's sink: all workers scatter their rows into the same ranges of keys.
//!
//! Full pages are unpinned, so what exceeds the budget spills, the last buckets first. A sort with a limit has one
//! bucket, and keeps only its [`top`] rows.

mod buckets;
mod splitters;
mod top;

use std::sync::OnceLock;

use buckets::{BucketWriter, Ranges};
use pagestore_rows::memory::Shares;
use pagestore_rows::store::RowList;
use pagestore_rows::{BufferManager, Driver, Result, Sink, Writer};
use parking_lot::Mutex;
use top::TopWriter;

use crate::memory::Scattering;
use crate::merge::Bucket;
use crate::plan::Plan;

pub(crate) struct ScatterSink<'a> {
    pages: &'a BufferManager,
    plan: &'a Plan,
    driver: &'a Driver,
    shares: Shares,
    memory: Scattering,
    row_count_hint: Option<u64>,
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

impl<'a> ScatterSink<'a> {
    pub(crate) fn new(
        pages: &'a BufferManager,
        plan: &'a Plan,
        driver: &'a Driver,
        (shares, memory): (Shares, Scattering),
        row_count_hint: Option<u64>,
    ) -> Self {
        Self {
            pages,
            plan,
            driver,
            shares,
            memory,
            row_count_hint,
            run_origin: RowList::new(pages, &plan.layout),
            runs: Mutex::default(),
            ranges: OnceLock::new(),
            undivided: Mutex::new(RowList::new(pages, &plan.layout)),
            long_rows: Mutex::default(),
        }
    }

    /// The buckets, in the order of their keys.
    pub(crate) fn into_buckets(self) -> Result<Vec<Bucket>> {
        let undivided = self.undivided.into_inner();
        let lists = match self.ranges.into_inner() {
            Some(ranges) => ranges.finish(self.plan, undivided)?,
            None => vec![undivided],
        };
        let mut buckets: Vec<_> = lists.into_iter().map(|unsorted| Bucket { unsorted, runs: Vec::new() }).collect();
        for (bucket, run) in self.runs.into_inner() {
            buckets[bucket].runs.push(run);
        }
        Ok(buckets)
    }

    fn new_run(&self) -> RowList {
        self.run_origin.sibling()
    }

    fn add_run(&self, bucket: usize, run: RowList) {
        self.runs.lock().push((bucket, run));
    }
}

impl Sink for ScatterSink<'_> {
    fn writers(&mut self, most: usize) -> Result<Vec<Box<dyn Writer + '_>>> {
        let sink = &*self;
        let writer = |_| -> Box<dyn Writer> {
            match sink.plan.limit {
                Some(limit) => Box::new(TopWriter::new(sink, limit)),
                None => Box::new(BucketWriter::new(sink)),
            }
        };
        Ok((0..sink.shares.workers.min(most)).map(writer).collect())
    }
}
