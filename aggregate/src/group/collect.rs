//! The grouping's sink: each worker runs a grouper, and what those leave goes into shared partitions.

use std::sync::OnceLock;

use pagestore_rows::arrow::array::{RecordBatch, UInt32Array};
use pagestore_rows::arrow::compute::take_arrays;
use pagestore_rows::convert::Stage;
use pagestore_rows::store::{Partitioner, Partitions, RowAppender, RowList};
use pagestore_rows::{BufferManager, Result, Sink, Turn, Writer};
use parking_lot::Mutex;

use super::dictionary::CodeCache;
use super::grouper::{Grouper, Task};
use super::table::Table;
use crate::codes::Codes;
use crate::memory::{Collecting, SMALL_TABLE_BYTES};
use crate::plan::Plan;

/// So few groups of one worker are not worth partitioning.
const FEW_GROUPS: usize = 4096;

/// An array for more codes would cost more to clear than it saves.
const MAX_CODES: usize = 32 << 10;

/// A batch with so many rows for each code is reduced column by column, before it becomes rows.
const ROWS_PER_CODE: usize = 16;

pub(crate) struct Collector<'a> {
    pages: &'a BufferManager,
    plan: &'a Plan,
    memory: Collecting,
    row_count_hint: Option<u64>,
    /// The first worker whose table overflows makes them.
    partitions: OnceLock<Partitions>,
    /// The groups of workers whose tables never overflowed.
    undivided: Mutex<RowList>,
}

struct GroupWriter<'a> {
    collector: &'a Collector<'a>,
    stage: Stage,
    codes: Codes,
    known_codes: CodeCache,
    grouper: Grouper<'a, 'a>,
}

impl<'a> Collector<'a> {
    pub(crate) fn new(
        pages: &'a BufferManager,
        plan: &'a Plan,
        memory: Collecting,
        row_count_hint: Option<u64>,
    ) -> Self {
        let undivided = Mutex::new(RowList::new(pages, &plan.layout));
        Self { pages, plan, memory, row_count_hint, partitions: OnceLock::new(), undivided }
    }

    /// Lists of rows such that each group lies within one.
    pub(crate) fn finish(self) -> Result<Vec<RowList>> {
        let Self { plan, partitions, undivided, .. } = self;
        let Some(partitions) = partitions.into_inner() else { return Ok(vec![undivided.into_inner()]) };
        let mut partitioner = partitions.partitioner();
        undivided.into_inner().drain(|rows| partitioner.scatter_by_hash(rows, plan.hasher))?;
        partitions.collect(partitioner);
        Ok(partitions.into_lists())
    }

    /// A worker's ends of the partitions. It has about `bytes` still to scatter.
    fn partitioner(&self, bytes: Option<usize>) -> Partitioner {
        let Self { pages, plan, memory, .. } = *self;
        let make = || Partitions::new(pages, &plan.layout, memory.fan_out(bytes)).victims(pages, &plan.victims);
        self.partitions.get_or_init(make).partitioner()
    }

    fn writer(&self) -> Result<Box<dyn Writer + '_>> {
        let Self { pages, plan, memory, .. } = *self;
        let task = Task {
            hasher: plan.hasher,
            strategy: plan.strategy,
            rows: self.row_count_hint.map(|rows| rows as usize / memory.workers),
            expected_groups: 0,
            max_table_bytes: memory.max_table_bytes,
            is_first_level: true,
            overflow: Box::new(|bytes| self.partitioner(bytes)),
        };
        Ok(Box::new(GroupWriter {
            collector: self,
            stage: Stage::new(&plan.layout),
            codes: Codes::default(),
            known_codes: CodeCache::new(plan),
            grouper: Grouper::new(pages, plan, Table::new(pages, plan, SMALL_TABLE_BYTES)?, task),
        }))
    }
}

impl Sink for Collector<'_> {
    fn writers(&mut self, most: usize) -> Result<Vec<Box<dyn Writer + '_>>> {
        let collector = &*self;
        (0..collector.memory.workers.min(most)).map(|_| collector.writer()).collect()
    }
}

impl Writer for GroupWriter<'_> {
    fn write(&mut self, batch: RecordBatch, _: &Turn<'_>) -> Result<()> {
        let plan = self.collector.plan;
        let mut len = batch.num_rows();
        let mut fields = plan.fields_of(&batch)?;
        let (keys, states) = fields.split_at(plan.keys.len());
        if self.grouper.table().is_some() && self.codes.assign(keys, len, MAX_CODES) {
            if self.codes.count * ROWS_PER_CODE <= len {
                let rows = self.codes.representatives();
                let reduced =
                    plan.states.iter().zip(states).map(|(state, lifted)| state.reduce(lifted, &self.codes, &rows));
                let reduced = reduced.collect::<Result<Vec<_>>>()?;
                len = rows.len();
                fields = [take_arrays(keys, &UInt32Array::from(rows), None)?, reduced].concat();
            } else if self.known_codes.accepts(keys, &self.codes) {
                return self.known_codes.push(&fields, &self.codes, &mut self.stage, &mut self.grouper);
            }
        }
        self.stage.for_each_chunk(&fields, len, |rows, _| self.grouper.push(rows).map(drop))
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.grouper.expect_no_more();
        if self.grouper.table().is_some_and(|table| table.groups().len() > FEW_GROUPS) {
            self.grouper.flush()?;
        }
        let (table, partitioner) = self.grouper.finish()?;
        if let Some((partitions, partitioner)) = self.collector.partitions.get().zip(partitioner) {
            partitions.collect(partitioner);
            return Ok(());
        }
        let mut appender = RowAppender::new(self.collector.undivided.lock().sibling());
        appender.append(table.groups())?;
        self.collector.undivided.lock().append(appender.take());
        Ok(())
    }
}
