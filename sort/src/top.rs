//! The sink of a sort with a limit. Each worker keeps its best rows, and drops any row that is not
//! better than the worst of those.

use pagestore_rows::arrow::array::RecordBatch;
use pagestore_rows::internal::{BLOCK_BYTES, Bump, Partitioner, RowAppender, RowBuffer, RowList, Rows, Stage};
use pagestore_rows::{Result, Turn, Writer};

use crate::distribute::Shared;
use crate::merge::Merger;
use crate::piece::{Sorter, piece_bytes};
use crate::plan::Place;

/// Sorting fewer rows at a time would not tighten the threshold enough to pay.
const LEAST_BATCH_ROWS: usize = 8192;

pub(crate) struct TopWriter<'a> {
    stage: Stage,
    place: Place,
    best: Best<'a>,
}

struct Best<'a> {
    shared: &'a Shared<'a>,
    limit: usize,
    bytes: usize,
    sorter: Sorter<'a>,
    unsorted: RowAppender,
    runs: Vec<RowList>,
    /// The last of `limit` rows that are known.
    threshold: Option<RowBuffer>,
    survivors: Vec<u32>,
    scratch: Bump,
}

impl<'a> TopWriter<'a> {
    pub(crate) fn new(shared: &'a Shared<'a>, limit: usize, bytes: usize) -> Self {
        let best = Best {
            shared,
            limit,
            bytes: bytes - Partitioner::pinned_bytes(&shared.plan.layout, 1),
            sorter: Sorter::new(shared.pages, shared.plan),
            unsorted: RowAppender::new(RowList::new(shared.pages, &shared.plan.layout)),
            runs: Vec::new(),
            threshold: None,
            survivors: Vec::new(),
            scratch: Bump::new(),
        };
        Self { stage: Stage::new(&shared.plan.layout), place: Place::default(), best }
    }
}

impl Writer for TopWriter<'_> {
    fn write(&mut self, batch: RecordBatch, turn: &Turn<'_>) -> Result<()> {
        let fields = self.best.shared.plan.fields_of(&batch, &mut self.place, turn)?;
        self.stage.for_each_chunk(&fields, batch.num_rows(), |rows, _| self.best.offer(rows))
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.best.sort_unsorted()?;
        self.best.runs.into_iter().for_each(|run| self.best.shared.add_run(0, run));
        Ok(())
    }
}

impl Best<'_> {
    fn offer(&mut self, rows: Rows<'_>) -> Result<()> {
        let mut rows = rows;
        self.scratch.reset();
        if let Some(threshold) = &self.threshold {
            let (order, worst) = (&self.shared.plan.order, threshold.rows().get(0));
            self.survivors.clear();
            self.survivors.extend(
                rows.iter().zip(0..).filter(|&(row, _)| order.compare(row, worst).is_lt()).map(|(_, index)| index),
            );
            rows = rows.select(&self.survivors, &self.scratch);
        }
        self.unsorted.append(rows)?;
        let unsorted = self.unsorted.full_pages();
        if unsorted.len() >= self.limit.max(LEAST_BATCH_ROWS) || unsorted.bytes() + BLOCK_BYTES >= self.piece_bytes() {
            self.sort_unsorted()?;
            if self.runs.iter().map(RowList::len).sum::<usize>() / 2 >= self.limit {
                self.tighten()?;
            }
        }
        Ok(())
    }

    fn piece_bytes(&self) -> usize {
        piece_bytes(&self.shared.plan.layout, self.bytes)
    }

    fn sort_unsorted(&mut self) -> Result<()> {
        let mut unsorted = self.unsorted.take();
        while !unsorted.is_empty() {
            let piece = unsorted.pin_front(self.piece_bytes())?;
            self.runs.push(self.sorter.make_run(piece, self.shared.new_run())?);
        }
        Ok(())
    }

    /// Merges the runs into one of `limit` rows, whose last row is the new threshold.
    fn tighten(&mut self) -> Result<()> {
        let Shared { pages, plan, driver, .. } = *self.shared;
        // The merge takes the place of the sorter's scratch.
        self.sorter = Sorter::new(pages, plan);
        let merger = Merger { pages, plan, driver, workers: 1, bytes_each: self.bytes };
        let runs = merger.reduce(std::mem::take(&mut self.runs))?;
        let mut run = merger.merge_into_run(runs)?;
        let mut kept = self.shared.new_run();
        while !run.is_empty() {
            let block = run.pin_front(BLOCK_BYTES)?;
            if let Some(rows) = block.pages().last().filter(|_| run.is_empty()) {
                let last = rows.slice(rows.len() - 1..rows.len());
                let mut threshold = RowBuffer::new(pages, &plan.layout, plan.layout.row_bytes() + last.heap_bytes())?;
                threshold.push(last.get(0));
                self.threshold = Some(threshold);
            }
            kept.append_pinned(block);
        }
        self.runs.push(kept);
        Ok(())
    }
}
