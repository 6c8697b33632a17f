//! The sink of a sort with a limit. Each worker keeps its best rows, and drops any row that is not
//! better than the worst of those.

use pagestore_rows::arrow::array::RecordBatch;
use pagestore_rows::convert::Stage;
use pagestore_rows::row::{Bump, Rows};
use pagestore_rows::store::{BLOCK_BYTES, Partitioner, RowAppender, RowBuffer, RowList};
use pagestore_rows::{Result, Turn, Writer};

use super::ScatterSink;
use crate::memory::{Merging, piece_bytes};
use crate::merge::Merger;
use crate::plan::RowNumbers;
use crate::run::Sorter;

/// Sorting fewer rows at a time would not tighten the threshold enough to pay.
const MIN_BATCH_ROWS: usize = 8192;

pub(super) struct TopWriter<'a> {
    stage: Stage,
    numbers: RowNumbers,
    best: Best<'a>,
}

struct Best<'a> {
    sink: &'a ScatterSink<'a>,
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
    pub(super) fn new(sink: &'a ScatterSink<'a>, limit: usize) -> Self {
        let best = Best {
            sink,
            limit,
            bytes: sink.shares.bytes_each - Partitioner::pinned_bytes(&sink.plan.layout, 1),
            sorter: Sorter::new(sink.pages, sink.plan),
            unsorted: RowAppender::new(RowList::new(sink.pages, &sink.plan.layout)),
            runs: Vec::new(),
            threshold: None,
            survivors: Vec::new(),
            scratch: Bump::new(),
        };
        Self { stage: Stage::new(&sink.plan.layout), numbers: RowNumbers::default(), best }
    }
}

impl Writer for TopWriter<'_> {
    fn write(&mut self, batch: RecordBatch, turn: &Turn<'_>) -> Result<()> {
        let fields = self.best.sink.plan.fields_of(&batch, &mut self.numbers, turn)?;
        self.stage.for_each_chunk(&fields, batch.num_rows(), |rows, _| self.best.offer(rows))
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.best.sort_unsorted()?;
        self.best.runs.into_iter().for_each(|run| self.best.sink.add_run(0, run));
        Ok(())
    }
}

impl Best<'_> {
    fn offer(&mut self, rows: Rows<'_>) -> Result<()> {
        // This borrow can be as short as that of the scratch.
        let mut rows = rows;
        self.scratch.reset();
        if let Some(threshold) = &self.threshold {
            let order = &self.sink.plan.order;
            let worst = threshold.rows().get(0);
            self.survivors.clear();
            self.survivors.extend(
                rows.iter().zip(0..).filter(|&(row, _)| order.compare(row, worst).is_lt()).map(|(_, index)| index),
            );
            rows = rows.select(&self.survivors, &self.scratch);
        }
        self.unsorted.append(rows)?;
        let unsorted = self.unsorted.full_pages();
        if unsorted.len() >= self.limit.max(MIN_BATCH_ROWS) || unsorted.bytes() + BLOCK_BYTES >= self.piece_bytes() {
            self.sort_unsorted()?;
            if self.runs.iter().map(RowList::len).sum::<usize>() / 2 >= self.limit {
                self.tighten()?;
            }
        }
        Ok(())
    }

    fn piece_bytes(&self) -> usize {
        piece_bytes(&self.sink.plan.layout, self.bytes)
    }

    fn sort_unsorted(&mut self) -> Result<()> {
        let mut unsorted = self.unsorted.take();
        while !unsorted.is_empty() {
            let piece = unsorted.pin_front(self.piece_bytes())?;
            self.runs.push(self.sorter.make_run(piece, self.sink.new_run())?);
        }
        Ok(())
    }

    /// Merges the runs into one of `limit` rows, whose last row is the new threshold.
    fn tighten(&mut self) -> Result<()> {
        let ScatterSink { pages, plan, driver, .. } = *self.sink;
        // The merge takes the place of the sorter's scratch.
        self.sorter = Sorter::new(pages, plan);
        let merger = Merger { pages, plan, driver, memory: Merging::new(&plan.layout, 1, self.bytes) };
        let runs = merger.reduce(std::mem::take(&mut self.runs))?;
        let mut run = merger.merge_into_run(runs)?;
        let mut kept = self.sink.new_run();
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
