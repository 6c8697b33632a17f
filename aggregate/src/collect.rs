//! The grouping's sink: each worker runs a grouper, and what those leave goes into shared partitions.

use std::sync::OnceLock;

use pagestore_rows::arrow::array::{RecordBatch, UInt32Array};
use pagestore_rows::arrow::compute::take_arrays;
use pagestore_rows::internal::{Allowance, Partitioner, Partitions, RowAppender, RowList, Stage};
use pagestore_rows::{BufferManager, Result, Sink, Turn, Writer};
use parking_lot::Mutex;

use crate::AggregateStrategy;
use crate::codes::Codes;
use crate::dictionary::CodeCache;
use crate::grouper::{Grouper, SMALL_TABLE_BYTES, Task};
use crate::plan::Plan;
use crate::table::Table;

/// A partition of this size is grouped within the second-level cache.
pub(crate) const PARTITION_BYTES: usize = 768 << 10;

const MOST_FAN_OUT: usize = 1024;

/// Beyond this, a table's misses in the cache and the TLB cost more than partitioning in memory.
const CACHED_TABLE_BYTES: usize = 12 << 20;

/// Beyond this, they also cost more than spilling.
pub(crate) const MOST_TABLE_BYTES: usize = 48 << 20;

/// The share of the spare budget for tables and open pages. The rest keeps full pages in memory.
const COLLECTING_PERCENT: usize = 60;

/// So few groups of one worker are not worth partitioning.
const FEW_GROUPS: usize = 4096;

/// An array for more codes would cost more to clear than it saves.
const MOST_CODES: usize = 32 << 10;

/// A batch with so many rows for each code is reduced column by column, before it becomes rows.
const ROWS_PER_CODE: usize = 16;

pub(crate) struct Collector<'a> {
    allowance: &'a mut Allowance,
    row_count_hint: Option<u64>,
    shared: Shared<'a>,
}

struct Shared<'a> {
    pages: &'a BufferManager,
    plan: &'a Plan,
    partitions: OnceLock<Partitions>,
    undivided: Mutex<RowList>,
}

struct GroupWriter<'a> {
    shared: &'a Shared<'a>,
    stage: Stage,
    codes: Codes,
    known_codes: CodeCache,
    grouper: Grouper<'a, 'a>,
}

impl<'a> Collector<'a> {
    pub(crate) fn new(
        pages: &'a BufferManager,
        plan: &'a Plan,
        allowance: &'a mut Allowance,
        row_count_hint: Option<u64>,
    ) -> Self {
        let undivided = Mutex::new(RowList::new(pages, &plan.layout));
        Self { allowance, row_count_hint, shared: Shared { pages, plan, partitions: OnceLock::new(), undivided } }
    }

    /// Lists of rows such that each group lies within one.
    pub(crate) fn finish(self) -> Result<Vec<RowList>> {
        let Shared { plan, partitions, undivided, .. } = self.shared;
        let Some(partitions) = partitions.into_inner() else { return Ok(vec![undivided.into_inner()]) };
        let mut partitioner = partitions.partitioner();
        undivided.into_inner().drain(|rows| partitioner.scatter_by_hash(rows, plan.hasher))?;
        partitions.collect(partitioner);
        Ok(partitions.into_lists())
    }
}

impl Sink for Collector<'_> {
    fn writers(&mut self, most: usize) -> Result<Vec<Box<dyn Writer + '_>>> {
        let shared @ &Shared { pages, plan, .. } = &self.shared;
        pages.begin_phase("aggregate: collect");
        let wanted = Partitioner::pinned_bytes(&plan.layout, MOST_FAN_OUT) + MOST_TABLE_BYTES;
        let row_bytes = (plan.layout.row_bytes() + 16 * plan.layout.texts()) as u64;
        let would_fit = plan.strategy == AggregateStrategy::Adaptive
            && self.row_count_hint.is_some_and(|rows| rows.saturating_mul(row_bytes) < pages.spare() as u64 / 2);
        let shares = self.allowance.divide(most, wanted, COLLECTING_PERCENT)?;
        let for_partitions = (shares.bytes_each / 5 * 3).min(shares.bytes_each - SMALL_TABLE_BYTES);
        let most_partitions = Partitioner::most_partitions(&plan.layout, for_partitions).min(MOST_FAN_OUT);
        let overflow = move |bytes: Option<usize>| {
            let wanted = bytes.map_or(256, |bytes| bytes.saturating_mul(shares.workers) / PARTITION_BYTES);
            let fan_out = wanted.max(4 * shares.workers).min(most_partitions);
            let make = || Partitions::new(pages, &plan.layout, fan_out).victims(pages, &plan.victims);
            shared.partitions.get_or_init(make).partitioner()
        };
        let writer = |_| -> Result<Box<dyn Writer>> {
            let task = Task {
                hasher: plan.hasher,
                strategy: plan.strategy,
                rows: self.row_count_hint.map(|rows| rows as usize / shares.workers),
                expected_groups: 0,
                most_table_bytes: (shares.bytes_each - Partitioner::pinned_bytes(&plan.layout, most_partitions))
                    .min(if would_fit { CACHED_TABLE_BYTES } else { MOST_TABLE_BYTES }),
                is_first_level: true,
                overflow: Box::new(overflow),
            };
            let grouper = Grouper::new(pages, plan, Table::new(pages, plan, SMALL_TABLE_BYTES)?, task);
            Ok(Box::new(GroupWriter {
                shared,
                stage: Stage::new(&plan.layout),
                codes: Codes::default(),
                known_codes: CodeCache::new(plan),
                grouper,
            }))
        };
        (0..shares.workers).map(writer).collect()
    }
}

impl Writer for GroupWriter<'_> {
    fn write(&mut self, batch: RecordBatch, _: &Turn<'_>) -> Result<()> {
        let (plan, mut len) = (self.shared.plan, batch.num_rows());
        let mut fields = plan.fields_of(&batch)?;
        let (keys, states) = fields.split_at(plan.keys.len());
        if self.grouper.table().is_some() && self.codes.assign(keys, len, MOST_CODES) {
            if self.codes.count * ROWS_PER_CODE <= len {
                let rows = self.codes.representatives();
                let reduced =
                    plan.states.iter().zip(states).map(|(state, lifted)| state.reduce(lifted, &self.codes, &rows));
                let reduced = reduced.collect::<Result<Vec<_>>>()?;
                (len, fields) = (rows.len(), [take_arrays(keys, &UInt32Array::from(rows), None)?, reduced].concat());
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
        if let Some((partitions, partitioner)) = self.shared.partitions.get().zip(partitioner) {
            partitions.collect(partitioner);
            return Ok(());
        }
        let mut appender = RowAppender::new(self.shared.undivided.lock().sibling());
        appender.append(table.groups())?;
        self.shared.undivided.lock().append(appender.take());
        Ok(())
    }
}
