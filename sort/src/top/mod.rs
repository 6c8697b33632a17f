//! The sink of a sort with a limit. Each worker keeps its best rows, and drops any row that is not
//! better than the worst of those.

mod threshold;

use std::sync::Arc;

use pagestore_rows::arrow::array::RecordBatch;
use pagestore_rows::arrow::compute::FilterBuilder;
use pagestore_rows::convert::Stage;
use pagestore_rows::memory::Planner;
use pagestore_rows::row::{Bump, Rows};
use pagestore_rows::store::{BLOCK_BYTES, Partitioner, RowAppender, RowBuffer, RowList};
use pagestore_rows::{BufferManager, Driver, InputPhase, Result, Sieve, Turn, Writer};
use parking_lot::Mutex;
pub(crate) use threshold::Threshold;

use crate::memory::{self, Merging, piece_bytes};
use crate::merge::{Bucket, Merger};
use crate::plan::{Plan, RowNumbers};
use crate::run::Sorter;

/// Sorting fewer rows at a time would not tighten the threshold enough to pay.
const MIN_BATCH_ROWS: usize = 8192;

pub(crate) struct TopPhase<'a> {
    pages: &'a BufferManager,
    plan: &'a Plan,
    driver: &'a Driver,
    limit: usize,
    threshold: Option<Arc<Threshold>>,
    numbers: RowNumbers,
    /// Empty. Runs are its siblings, so that they are evicted before rows that are still to be sorted.
    run_origin: RowList,
    runs: Mutex<Vec<RowList>>,
}

struct TopWriter<'a> {
    stage: Stage,
    best: Best<'a>,
}

struct Best<'a> {
    phase: &'a TopPhase<'a>,
    bytes: usize,
    sorter: Sorter<'a>,
    unsorted: RowAppender,
    runs: Vec<RowList>,
    /// The last of `limit` rows that are known.
    threshold: Option<RowBuffer>,
    survivors: Vec<u32>,
    scratch: Bump,
}

impl<'a> TopPhase<'a> {
    pub(crate) fn new(
        pages: &'a BufferManager,
        plan: &'a Plan,
        driver: &'a Driver,
        limit: usize,
        threshold: Option<Arc<Threshold>>,
    ) -> Self {
        let run_origin = RowList::new(pages, &plan.layout);
        Self {
            pages,
            plan,
            driver,
            limit,
            threshold,
            numbers: RowNumbers::default(),
            run_origin,
            runs: Mutex::default(),
        }
    }

    pub(crate) fn into_bucket(self) -> Bucket {
        Bucket { unsorted: self.run_origin, runs: self.runs.into_inner() }
    }
}

impl InputPhase for TopPhase<'_> {
    /// The bytes of each worker.
    type Plan = usize;

    fn plan(&self, planner: &mut Planner, threads: usize, _: Option<usize>) -> Result<(usize, usize)> {
        let (shares, _) =
            planner.plan_elastic(threads, |limits| memory::scattering(limits, &self.plan.layout, None, 1))?;
        Ok((shares.workers, shares.bytes_each))
    }

    fn writer(&self, _: usize, &bytes: &usize) -> Box<dyn Writer + '_> {
        Box::new(TopWriter::new(self, bytes))
    }
}

impl<'a> TopWriter<'a> {
    fn new(phase: &'a TopPhase<'a>, bytes: usize) -> Self {
        let best = Best {
            phase,
            bytes: bytes - Partitioner::pinned_bytes(&phase.plan.layout, 1),
            sorter: Sorter::new(phase.pages, phase.plan),
            unsorted: RowAppender::new(RowList::new(phase.pages, &phase.plan.layout)),
            runs: Vec::new(),
            threshold: None,
            survivors: Vec::new(),
            scratch: Bump::new(),
        };
        Self { stage: Stage::new(&phase.plan.layout), best }
    }
}

impl Writer for TopWriter<'_> {
    fn write(&mut self, batch: RecordBatch, turn: &Turn<'_>) -> Result<()> {
        let TopPhase { plan, threshold, numbers, .. } = self.best.phase;
        let mut fields = plan.fields_of(&batch, numbers, turn)?;
        // Rows are made only of what the first key does not rule out.
        if let Some(passing) = threshold.as_ref().and_then(|threshold| threshold.sift(&fields[plan.keys[0].0])) {
            let filter = FilterBuilder::new(&passing.into()).build();
            fields = fields.iter().map(|array| filter.filter(array)).collect::<Result<_, _>>()?;
        }
        self.stage.for_each_chunk(&fields, fields[0].len(), |rows, _| self.best.offer(rows))
    }

    fn end_part(&mut self, turn: &Turn<'_>) -> Result<()> {
        self.best.phase.numbers.end_part(turn);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.best.sort_unsorted()?;
        self.best.phase.runs.lock().extend(self.best.runs);
        Ok(())
    }
}

impl Best<'_> {
    fn offer(&mut self, rows: Rows<'_>) -> Result<()> {
        // This borrow can be as short as that of the scratch.
        let mut rows = rows;
        self.scratch.reset();
        if let Some(threshold) = &self.threshold {
            let order = &self.phase.plan.order;
            let worst = threshold.rows().get(0);
            self.survivors.clear();
            self.survivors.extend(
                rows.iter().zip(0..).filter(|&(row, _)| order.compare(row, worst).is_lt()).map(|(_, index)| index),
            );
            rows = rows.select(&self.survivors, &self.scratch);
        }
        self.unsorted.append(rows)?;
        let unsorted = self.unsorted.full_pages();
        if unsorted.len() >= self.phase.limit.max(MIN_BATCH_ROWS)
            || unsorted.bytes() + BLOCK_BYTES >= self.piece_bytes()
        {
            self.sort_unsorted()?;
            if self.runs.iter().map(RowList::len).sum::<usize>() / 2 >= self.phase.limit {
                self.tighten()?;
            }
        }
        Ok(())
    }

    fn piece_bytes(&self) -> usize {
        piece_bytes(&self.phase.plan.layout, self.bytes)
    }

    fn sort_unsorted(&mut self) -> Result<()> {
        let mut unsorted = self.unsorted.take();
        while !unsorted.is_empty() {
            let piece = unsorted.pin_front(self.piece_bytes())?;
            self.runs.push(self.sorter.make_run(piece, self.phase.run_origin.sibling())?);
        }
        Ok(())
    }

    /// Merges the runs into one of `limit` rows, whose last row is the new threshold.
    fn tighten(&mut self) -> Result<()> {
        let TopPhase { pages, plan, driver, .. } = *self.phase;
        // The merge takes the place of the sorter's scratch.
        self.sorter = Sorter::new(pages, plan);
        let merger = Merger { pages, plan, driver, memory: Merging::new(&plan.layout, 1, self.bytes), planner: None };
        let runs = merger.reduce(std::mem::take(&mut self.runs))?;
        let (mut run, _) = merger.merge_into_run(runs)?;
        let mut kept = self.phase.run_origin.sibling();
        while !run.is_empty() {
            let block = run.pin_front(BLOCK_BYTES)?;
            if let Some(rows) = block.pages().last().filter(|_| run.is_empty()) {
                let last = rows.slice(rows.len() - 1..rows.len());
                let mut threshold = RowBuffer::new(pages, &plan.layout, plan.layout.row_bytes() + last.heap_bytes())?;
                threshold.push(last.get(0));
                self.threshold = Some(threshold);
                if let Some(shared) = &self.phase.threshold {
                    shared.tighten(&last.to_array(plan.keys[0].0)?)?;
                }
            }
            kept.append_pinned(block);
        }
        self.runs.push(kept);
        Ok(())
    }
}
