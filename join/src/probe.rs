//! The probe side's sink. A row is joined at once if its partition was kept, and spilled if not.

use std::sync::Arc;

use pagestore_rows::arrow::array::RecordBatch;
use pagestore_rows::internal::{
    Allowance, Bump, LOOKUPS_AT_ONCE, Partitioner, Partitions, RowList, Stage, keep_what_fits,
};
use pagestore_rows::{Outlet, Result, Sink, Turn, Writer};

use crate::Side;
use crate::bloom::Bloom;
use crate::context::Context;
use crate::divert::Diverter;
use crate::matcher::{Chunk, Matcher};
use crate::output::Output;
use crate::projection::Staged;
use crate::side::Sides;
use crate::table::{Table, TableMemory, index_bytes};

/// A table with more bytes of rows does not stay in the last-level cache.
const CACHED_BYTES: usize = 16 << 20;

/// The share of the spare budget for the table. Each partition that it holds saves spilling both sides.
const PROBING_PERCENT: usize = 90;

pub(crate) struct Prober<'a, 'sink> {
    context: Context<'a>,
    allowance: &'a mut Allowance,
    build_side: Side,
    bloom: Option<Bloom<'a>>,
    row_count_hint: Option<u64>,
    sink: Option<&'sink mut dyn Sink>,
    /// The build side's partitions. Those that are kept move into the table.
    partitions: Vec<RowList>,
    spilled: Option<Partitions>,
    outlets: Vec<Outlet<'sink>>,
    memory: TableMemory,
}

/// What is left when the probe side has been read.
pub(crate) struct Probed<'sink> {
    pub(crate) outlets: Vec<Outlet<'sink>>,
    pub(crate) memory: TableMemory,
    pub(crate) pairs: Vec<Sides<RowList>>,
}

impl<'a, 'sink> Prober<'a, 'sink> {
    pub(crate) fn new(
        (context, allowance): (Context<'a>, &'a mut Allowance),
        (build_side, partitions, bloom): (Side, Vec<RowList>, Option<Bloom<'a>>),
        row_count_hint: Option<u64>,
        sink: &'sink mut dyn Sink,
    ) -> Self {
        let (spilled, outlets, memory) = Default::default();
        Self {
            context,
            allowance,
            build_side,
            bloom,
            row_count_hint,
            sink: Some(sink),
            partitions,
            spilled,
            outlets,
            memory,
        }
    }

    pub(crate) fn finish(self) -> Probed<'sink> {
        let pairs = self.partitions.into_iter().zip(self.spilled.into_iter().flat_map(Partitions::into_lists));
        let pairs = pairs.filter(|(build, probe)| !build.is_empty() || !probe.is_empty());
        let pairs = pairs.map(|(build, probe)| Sides::with(self.build_side, build, probe)).collect();
        Probed { outlets: self.outlets, memory: self.memory, pairs }
    }
}

impl Sink for Prober<'_, '_> {
    /// The table is made only now. Until the probe side is ready to write, it can use the memory itself.
    fn writers(&mut self, most: usize) -> Result<Vec<Box<dyn Writer + '_>>> {
        let Self { context: context @ Context { pages, plan, driver, .. }, build_side, .. } = *self;
        pages.begin_phase("join: index");
        self.allowance.expect_blocks_of(&self.partitions);
        let probe_layout = context.layout(build_side.other());
        if let Some(sink) = self.sink.take() {
            self.outlets = driver.open(sink, self.allowance.affordable_workers())?;
        }
        let lists = &mut self.partitions;
        // The manager needs a thousandth of what spills to keep track of it, and cannot take that from a pinned table.
        let row_bytes = probe_layout.row_bytes() + 64 * probe_layout.texts();
        let bookkeeping = (self.row_count_hint.unwrap_or(0) as usize).saturating_mul(row_bytes) / 1000;
        let bytes_for = |is_kept: &[bool], workers: usize| {
            let kept = || lists.iter().zip(is_kept).filter(|&(_, &is_kept)| is_kept).map(|(list, _)| list);
            let open_pages = workers * Partitioner::pinned_bytes(probe_layout, is_kept.len() - kept().count());
            let for_spilling = open_pages + if is_kept.contains(&false) { bookkeeping } else { 0 };
            index_bytes(kept())
                .map_or(usize::MAX, |index| for_spilling + index + kept().map(RowList::bytes).sum::<usize>())
        };
        let most = most.min(self.outlets.len());
        let shares = self.allowance.divide(
            most,
            bytes_for(&vec![true; lists.len()], most) / most + (1 << 20),
            PROBING_PERCENT,
        )?;
        let total = shares.workers * shares.bytes_each;
        let is_kept =
            keep_what_fits(&*plan.join.victims, lists, |is_kept| bytes_for(is_kept, shares.workers) <= total)?;
        let workers = match is_kept.contains(&true) {
            true => shares.workers,
            false => (total / Partitioner::pinned_bytes(probe_layout, lists.len())).clamp(1, shares.workers),
        };

        let mut kept: Vec<_> = lists
            .iter_mut()
            .zip(&is_kept)
            .map(|(list, &is_kept)| if is_kept { list.take() } else { list.sibling() })
            .collect();
        // All are declared needed before any is read, so that reading one does not evict another.
        kept.iter_mut().try_for_each(|list| list.prefetch(usize::MAX))?;
        let kept = kept.into_iter().map(RowList::pin).collect::<Result<_>>()?;
        let table = Arc::new(self.memory.hashed(
            (pages, driver, workers),
            context.layout(build_side),
            kept,
            plan.join.hasher,
        )?);

        pages.begin_phase("join: probe");
        let is_far =
            table.rows.len() * context.layout(build_side).row_bytes() > CACHED_BYTES && !is_kept.contains(&false);
        let chunk_rows = if is_far { LOOKUPS_AT_ONCE } else { 4 * LOOKUPS_AT_ONCE };
        let spilled = &*self.spilled.insert(Partitions::new(pages, probe_layout, lists.len()));
        let writer = |outlet| -> Box<dyn Writer> {
            let diverter = is_kept.contains(&false).then(|| Diverter::new(is_kept.clone(), self.bloom, spilled));
            let (output, matcher) = (Output::new(plan, context.right, outlet), Matcher::new(plan));
            let (stage, table, (hashes, kept, scratch)) =
                (Stage::new(probe_layout).limit_chunks(chunk_rows), table.clone(), Default::default());
            Box::new(ProbeWriter {
                context,
                build_side,
                stage,
                table,
                matcher,
                output,
                diverter,
                hashes,
                kept,
                scratch,
            })
        };
        Ok(self.outlets.iter_mut().take(workers).map(writer).collect())
    }
}

struct ProbeWriter<'a, 'sink> {
    context: Context<'a>,
    build_side: Side,
    stage: Stage,
    table: Arc<Table<'a>>,
    matcher: Matcher<'a>,
    output: Output<'a, 'sink>,
    diverter: Option<Diverter<'a>>,
    hashes: Vec<u64>,
    kept: Vec<u32>,
    scratch: Bump,
}

impl Writer for ProbeWriter<'_, '_> {
    fn write(&mut self, batch: RecordBatch, _: &Turn<'_>) -> Result<()> {
        let Self { context, build_side, table, matcher, output, hashes, kept, scratch, .. } = self;
        let side = build_side.other();
        let (fields, has_keyless) = context.fields_of(side, &batch)?;
        self.stage.for_each_chunk(&fields, batch.num_rows(), |rows, start| {
            scratch.reset();
            context.plan.join.hasher.hash(rows, hashes);
            let mut chunk = Chunk { rows, hashes, staged: Some(Staged { side, fields: &fields, start }) };
            if let Some(diverter) = &mut self.diverter {
                // The table has no keyless row, so one that stays finds no match, as it should.
                diverter.divert(
                    chunk,
                    |row| has_keyless && context.plan.inputs[side].is_keyless(rows.get(row)),
                    kept,
                    scratch,
                )?;
                let hashes = scratch.alloc_slice_fill_iter(kept.iter().map(|&row| chunk.hashes[row as usize]));
                chunk = Chunk { rows: rows.select(kept, scratch), hashes, staged: None };
            }
            let is_matched = matcher.probe(table, *build_side, chunk, output)?;
            output.singles(side, chunk.rows, |row| Some(is_matched[row]))
        })
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.diverter.into_iter().for_each(Diverter::finish);
        Ok(())
    }
}
