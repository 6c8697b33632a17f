//! The grouping's sink: each worker runs a grouper, and what those leave goes into shared partitions.
//!
//! The first batch decides whether the keys become narrow. Inputs whose keys then prove too wide are set aside, and
//! are collected by themselves afterwards. No group has rows of both sorts.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use pagestore_rows::arrow::array::{ArrayRef, RecordBatch};
use pagestore_rows::arrow::compute::{filter, not};
use pagestore_rows::convert::Stage;
use pagestore_rows::hash::Runs;
use pagestore_rows::memory::Planner;
use pagestore_rows::store::{BLOCK_BYTES, RowAppender, RowList};
use pagestore_rows::{BufferManager, Driver, Facts, InputPhase, Narrowed, Result, Turn, Writer};
use parking_lot::Mutex;

use super::columns::ColumnFeeder;
use super::grouper::{Grouper, Task};
use super::overflow::{Overflow, Partition};
use super::table::Table;
use crate::aggregate::Technique;
use crate::memory::{self, Collecting, SMALL_TABLE_BYTES};
use crate::plan::{Layouts, Plan};

/// Partitions, each with the layouts of its rows.
pub(crate) type Collected<'a> = Vec<(&'a Layouts, Partition)>;

pub(crate) struct Collector<'a> {
    pages: &'a BufferManager,
    plan: &'a Plan,
    /// The latest plan, which says how many partitions may be open.
    latest: Arc<Mutex<Option<Collecting>>>,
    row_count_hint: Option<u64>,
    facts: Vec<Facts>,
    narrow: &'a OnceLock<Option<Layouts>>,
    overflow: OnceLock<Overflow<'a>>,
    misfits: Mutex<RowList>,
}

impl<'a> Collector<'a> {
    /// It leaves its choice of narrow keys in `narrow`.
    pub(crate) fn new(
        pages: &'a BufferManager,
        plan: &'a Plan,
        (row_count_hint, facts): (Option<u64>, Vec<Facts>),
        narrow: &'a OnceLock<Option<Layouts>>,
    ) -> Self {
        let misfits = Mutex::new(RowList::new(pages, &plan.wide.inputs));
        Self { pages, plan, latest: Arc::default(), row_count_hint, facts, narrow, overflow: OnceLock::new(), misfits }
    }

    pub(crate) fn finish(mut self, driver: &Driver, memory: Collecting) -> Result<Collected<'a>> {
        let mut collected = Vec::new();
        if let Some(overflow) = self.overflow.take() {
            let layouts = self.layouts_for(&[]);
            collected.extend(overflow.finish()?.into_iter().map(|partition| (layouts, partition)));
        }
        let misfits = self.misfits.get_mut().take();
        if !misfits.is_empty() {
            collected.extend(
                self.collect_misfits(driver, memory, misfits)?
                    .into_iter()
                    .map(|partition| (&self.plan.wide, partition)),
            );
        }
        Ok(collected)
    }

    fn collect_misfits(&self, driver: &Driver, memory: Collecting, misfits: RowList) -> Result<Vec<Partition>> {
        let overflow = self.overflow_for(&self.plan.wide);
        // No share has room to pin rows that are longer than a block.
        let most = if misfits.largest_block() > BLOCK_BYTES { 1 } else { memory.workers };
        let workers = misfits.bytes().div_ceil(SMALL_TABLE_BYTES).min(most);
        let grouper = |_| self.grouper(memory, &self.plan.wide, &overflow, Some(misfits.len() / workers));
        let mut groupers = (0..workers).map(grouper).collect::<Result<Vec<_>>>()?;
        driver.share(&mut groupers, misfits.into_blocks(), |grouper, block| {
            block?.pages().try_for_each(|rows| grouper.push(rows).map(drop))
        })?;
        driver.run(groupers, Grouper::hand_over)?;
        overflow.finish()
    }

    /// The first call chooses, by its sample of the keys.
    fn layouts_for(&self, keys: &[ArrayRef]) -> &'a Layouts {
        self.narrow.get_or_init(|| self.plan.narrow(&self.facts, keys)).as_ref().unwrap_or(&self.plan.wide)
    }

    fn overflow_for(&self, layouts: &'a Layouts) -> Overflow<'a> {
        let (Self { pages, plan, .. }, latest) = (self, self.latest.clone());
        Overflow::new(pages, layouts, plan.hasher, Some(&plan.victims), move |bytes| {
            latest.lock().expect("writers come after a plan").fan_out(layouts.widest(), bytes)
        })
    }

    fn grouper<'o>(
        &self,
        memory: Collecting,
        layouts: &'a Layouts,
        overflow: &'o Overflow<'o>,
        rows: Option<usize>,
    ) -> Result<Grouper<'a, 'o>> {
        let Self { pages, plan, .. } = *self;
        let max_table_bytes = memory.max_table_bytes;
        let task = Task { strategy: plan.strategy, rows, expected_groups: 0, max_table_bytes, is_first_level: true };
        Ok(Grouper::new(pages, plan, Table::new(pages, plan, layouts, SMALL_TABLE_BYTES, 0)?, overflow, task))
    }
}

impl InputPhase for Collector<'_> {
    type Plan = Collecting;

    fn plan(&self, planner: &mut Planner, threads: usize, _: Option<Collecting>) -> Result<(usize, Collecting)> {
        let (_, memory) =
            planner.plan_elastic(threads, |limits| memory::collecting(limits, self.plan.wide.widest()))?;
        *self.latest.lock() = Some(memory);
        Ok((memory.workers, memory))
    }

    fn writer(&self, _: usize, &memory: &Collecting) -> Box<dyn Writer + '_> {
        Box::new(GroupWriter { collector: self, memory, started: None, misfits: None })
    }
}

struct GroupWriter<'a, 'sink> {
    collector: &'sink Collector<'a>,
    memory: Collecting,
    started: Option<(ColumnFeeder<'a>, Grouper<'a, 'sink>)>,
    misfits: Option<(Stage, RowAppender)>,
}

impl<'a, 'sink> GroupWriter<'a, 'sink> {
    fn start(&mut self, layouts: &'a Layouts) -> Result<&mut (ColumnFeeder<'a>, Grouper<'a, 'sink>)> {
        let (collector @ &Collector { pages, plan, .. }, memory) = (self.collector, self.memory);
        Ok(match &mut self.started {
            Some(started) => started,
            unstarted => {
                let overflow = collector.overflow.get_or_init(|| collector.overflow_for(layouts));
                let rows = collector.row_count_hint.map(|rows| rows as usize / memory.workers);
                let feeder = ColumnFeeder::new(pages, plan, layouts, memory.dense_bytes);
                unstarted.insert((feeder, collector.grouper(memory, layouts, overflow, rows)?))
            }
        })
    }

    /// Takes the rows by runs of equal keys, and returns those that are left. `None` if it takes none so.
    fn push_runs(&mut self, layouts: &'a Layouts, fields: &[ArrayRef]) -> Result<Option<Vec<Range<usize>>>> {
        let plan = self.collector.plan;
        let (keys, arguments) = fields.split_at(plan.keys.len());
        let may_pay = plan.uses(Technique::Runs) && plan.updates_from_columns() && !self.start(layouts)?.1.is_passing();
        let Some(runs) = may_pay.then(|| Runs::of(keys)).flatten() else { return Ok(None) };
        let mut keys = runs.first_rows(keys)?;
        if let Some(narrowing) = &layouts.narrowing {
            let Narrowed { columns, misfits: None } = narrowing.encode(&keys)? else { return Ok(None) };
            keys = columns;
        }
        let (feeder, grouper) = self.start(layouts)?;
        feeder.push_runs(grouper, (&runs, &keys), arguments).map(Some)
    }

    fn push(&mut self, layouts: &'a Layouts, mut fields: Vec<ArrayRef>, len: usize) -> Result<()> {
        let len = self.narrow(layouts, &mut fields, len)?;
        let (feeder, grouper) = self.start(layouts)?;
        feeder.push(grouper, &fields, len)
    }

    /// Makes the keys among `fields` narrow, if `layouts` are. Sets the rows aside that do not fit, and counts the others.
    fn narrow(&mut self, layouts: &Layouts, fields: &mut Vec<ArrayRef>, len: usize) -> Result<usize> {
        let Some(narrowing) = &layouts.narrowing else { return Ok(len) };
        let narrowed = narrowing.encode(&fields[..layouts.keys.key_count()])?;
        let Some(misfits) = narrowed.misfits else {
            fields.splice(..narrowed.columns.len(), narrowed.columns);
            return Ok(len);
        };
        let only =
            |fields: &[ArrayRef], rows| fields.iter().map(|array| filter(array, rows)).collect::<Result<Vec<_>, _>>();
        let Collector { plan, misfits: all_misfits, .. } = self.collector;
        let start = || (Stage::new(&plan.wide.inputs), RowAppender::new(all_misfits.lock().sibling()));
        let (stage, appender) = self.misfits.get_or_insert_with(start);
        stage.for_each_chunk(&only(fields, &misfits)?, misfits.true_count(), |rows, _| appender.append(rows))?;

        let fits = not(&misfits)?;
        fields.splice(..narrowed.columns.len(), narrowed.columns);
        *fields = only(fields, &fits)?;
        Ok(fits.true_count())
    }
}

impl Writer for GroupWriter<'_, '_> {
    fn write(&mut self, batch: RecordBatch, _: &Turn<'_>) -> Result<()> {
        let plan = self.collector.plan;
        let fields = plan.fields_of(&batch)?;
        let layouts = self.collector.layouts_for(&fields[..plan.keys.len()]);
        let Some(left_over) = self.push_runs(layouts, &fields)? else {
            return self.push(layouts, fields, batch.num_rows());
        };
        left_over.into_iter().try_for_each(|rows| {
            self.push(layouts, fields.iter().map(|array| array.slice(rows.start, rows.len())).collect(), rows.len())
        })
    }

    fn finish(self: Box<Self>) -> Result<()> {
        if let Some((_, mut appender)) = self.misfits {
            self.collector.misfits.lock().append(appender.take());
        }
        self.started.map_or(Ok(()), |(_, grouper)| grouper.hand_over())
    }
}
