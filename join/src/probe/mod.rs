//! The probe side's sink. A row is joined at once if its partition was kept, and spilled if not.

mod divert;
mod matcher;
mod output;
mod residents;

use divert::Diverter;
pub(crate) use matcher::{Chunk, Matcher};
pub(crate) use output::Output;
use pagestore_rows::arrow::array::RecordBatch;
use pagestore_rows::convert::Stage;
use pagestore_rows::hash::LOOKUPS_AT_ONCE;
use pagestore_rows::row::Bump;
use pagestore_rows::store::{Partitions, RowList};
use pagestore_rows::{Outlet, Result, Sink, Turn, Writer};
pub(crate) use residents::Residents;

use crate::build::{Built, Table};
use crate::context::Context;
use crate::plan::Staged;
use crate::side::{Side, Sides};

/// A table with more bytes of rows does not stay in the last-level cache.
const CACHED_BYTES: usize = 16 << 20;

pub(crate) struct ProbeSink<'a, 'sink> {
    context: Context<'a>,
    /// Without the partitions that have moved into the table.
    built: Built<'a>,
    residents: Residents,
    table: Table<'a>,
    /// The probe side's rows for the other partitions.
    spilled: Partitions,
    outlets: Vec<Outlet<'sink>>,
}

/// What is left when the probe side has been read.
pub(crate) struct Probed<'sink> {
    pub(crate) outlets: Vec<Outlet<'sink>>,
    pub(crate) pairs: Vec<Sides<RowList>>,
}

impl<'a, 'sink> ProbeSink<'a, 'sink> {
    pub(crate) fn new(
        context: Context<'a>,
        built: Built<'a>,
        residents: Residents,
        table: Table<'a>,
        outlets: Vec<Outlet<'sink>>,
    ) -> Self {
        let spilled = Partitions::new(context.pages, context.layout(built.side.other()), built.partitions.len());
        Self { context, built, residents, table, spilled, outlets }
    }

    pub(crate) fn finish(self) -> Probed<'sink> {
        let Built { side, partitions, null_keys, .. } = self.built;
        let no_rows = RowList::new(self.context.pages, self.spilled.layout());
        let pairs = partitions.into_iter().zip(self.spilled.into_lists()).chain([(null_keys, no_rows)]);
        let pairs = pairs.filter(|(build, probe)| !build.is_empty() || !probe.is_empty());
        Probed { outlets: self.outlets, pairs: pairs.map(|(build, probe)| Sides::with(side, build, probe)).collect() }
    }
}

impl Sink for ProbeSink<'_, '_> {
    fn writers(&mut self, most: usize) -> Result<Vec<Box<dyn Writer + '_>>> {
        let Self { context, built, residents, table, spilled, outlets } = self;
        let spills = residents.is_kept.contains(&false);
        // The rows that a lookup has fetched from afar are written before later lookups push them out of the cache.
        let is_far = table.rows.len() * table.rows.layout().row_bytes() > CACHED_BYTES && !spills;
        let chunk_rows = if is_far { LOOKUPS_AT_ONCE } else { 4 * LOOKUPS_AT_ONCE };
        let mut writers: Vec<Box<dyn Writer>> = Vec::new();
        for outlet in outlets.iter_mut().take(residents.workers.min(most)) {
            writers.push(Box::new(ProbeWriter {
                context: *context,
                build_side: built.side,
                stage: Stage::new(spilled.layout()).limit_chunks(chunk_rows),
                table,
                matcher: Matcher::new(context.plan),
                output: Output::new(*context, outlet),
                diverter: spills
                    .then_some(&*spilled)
                    .map(|spilled| Diverter::new(residents.is_kept.clone(), built.bloom, spilled)),
                hashes: Vec::new(),
                kept: Vec::new(),
                scratch: Bump::new(),
            }));
        }
        Ok(writers)
    }
}

struct ProbeWriter<'a, 'sink> {
    context: Context<'a>,
    build_side: Side,
    stage: Stage,
    table: &'a Table<'a>,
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
        let (fields, has_null_keys) = context.fields_of(side, &batch)?;
        self.stage.for_each_chunk(&fields, batch.num_rows(), |rows, start| {
            scratch.reset();
            context.plan.join.hasher.hash(rows, hashes);
            let mut chunk = Chunk { rows, hashes, staged: Some(Staged { side, fields: &fields, start }) };
            if let Some(diverter) = &mut self.diverter {
                // The table has no row with a NULL key, so one that stays finds no match, as it should.
                diverter.divert(
                    chunk,
                    |row| has_null_keys && context.plan.inputs[side].has_null_key(rows.get(row)),
                    kept,
                    scratch,
                )?;
                let hashes = scratch.alloc_slice_fill_iter(kept.iter().map(|&row| chunk.hashes[row as usize]));
                chunk = Chunk { rows: rows.select(kept, scratch), hashes, staged: None };
            }
            let is_matched = matcher.probe(table, *build_side, chunk, output)?;
            output.unpaired(side, chunk.rows, |row| Some(is_matched[row]))
        })
    }

    fn finish(self: Box<Self>) -> Result<()> {
        if let Some(diverter) = self.diverter {
            diverter.finish();
        }
        Ok(())
    }
}
