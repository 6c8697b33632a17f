//! The build side's sink: rows are scattered by their hashes, and spill if they must.
//!
//! Nothing is indexed yet. Once the size of every partition is known, each index is made just once.

use std::sync::OnceLock;

use pagestore_rows::arrow::array::RecordBatch;
use pagestore_rows::internal::{Allowance, Partitioner, Partitions, RowList, Rows, Stage, assign_partitions};
use pagestore_rows::{Result, Sink, Turn, Writer};

use crate::Side;
use crate::bloom::Bloom;
use crate::context::Context;

/// A partition of this size is joined within the cache, and is cheap to give up.
pub(crate) const PARTITION_BYTES: usize = 2 << 20;

const MOST_FAN_OUT: usize = 512;

/// The share of the spare budget for open pages. The rest keeps full pages in memory, to become the table.
const BUILDING_PERCENT: usize = 40;

pub(crate) struct Builder<'a> {
    allowance: &'a mut Allowance,
    shared: Shared<'a>,
}

struct Shared<'a> {
    context: Context<'a>,
    side: Side,
    row_count_hint: Option<u64>,
    bloom: Option<Bloom<'a>>,
    /// One more than there are partitions: the last is for keyless rows.
    partitions: OnceLock<Partitions>,
}

/// The build side, on pages.
pub(crate) struct Built {
    pub(crate) partitions: Vec<RowList>,
    pub(crate) keyless: RowList,
}

struct BuildWriter<'a> {
    shared: &'a Shared<'a>,
    workers: usize,
    most_partitions: usize,
    stage: Stage,
    partitioner: Option<Partitioner>,
    hashes: Vec<u64>,
    destinations: Vec<u16>,
}

impl<'a> Builder<'a> {
    pub(crate) fn new(
        context: Context<'a>,
        allowance: &'a mut Allowance,
        side: Side,
        row_count_hint: Option<u64>,
        bloom: Option<Bloom<'a>>,
    ) -> Self {
        Self { allowance, shared: Shared { context, side, row_count_hint, bloom, partitions: OnceLock::new() } }
    }

    pub(crate) fn finish(self) -> Built {
        let Shared { context, side, partitions, .. } = self.shared;
        let partitions =
            partitions.into_inner().unwrap_or_else(|| Partitions::new(context.pages, context.layout(side), 2));
        let mut partitions = partitions.into_lists();
        Built { keyless: partitions.remove(partitions.len() - 1), partitions }
    }
}

impl Sink for Builder<'_> {
    fn writers(&mut self, most: usize) -> Result<Vec<Box<dyn Writer + '_>>> {
        let (shared, layout) = (&self.shared, self.shared.context.layout(self.shared.side));
        shared.context.pages.begin_phase("join: build");
        // Later the probe side must be scattered the same way, beside the table.
        let widest = Side::BOTH
            .map(|side| shared.context.layout(side))
            .into_iter()
            .max_by_key(|layout| layout.texts())
            .unwrap_or(layout);
        let shares =
            self.allowance.divide(most, Partitioner::pinned_bytes(widest, MOST_FAN_OUT + 1), BUILDING_PERCENT)?;
        let writer = |_| -> Box<dyn Writer> {
            let most_partitions = Partitioner::most_partitions(widest, shares.bytes_each / 4 * 3) - 1;
            let (partitioner, hashes, destinations) = Default::default();
            let (workers, stage) = (shares.workers, Stage::new(layout));
            Box::new(BuildWriter { shared, workers, most_partitions, stage, partitioner, hashes, destinations })
        };
        Ok((0..shares.workers).map(writer).collect())
    }
}

impl Shared<'_> {
    fn partitioner(&self, sample: Rows<'_>, workers: usize, most_partitions: usize) -> Partitioner {
        let make = || {
            let row_bytes = sample.layout().row_bytes() + sample.heap_bytes() / sample.len();
            let bytes =
                self.row_count_hint.map_or(64 * PARTITION_BYTES, |rows| (rows as usize).saturating_mul(row_bytes));
            // Enough for all workers to build, and for a small budget to be filled closely.
            let least = (bytes / (PARTITION_BYTES / 16)).clamp(1, 32.max(4 * workers));
            Partitions::new(
                self.context.pages,
                self.context.layout(self.side),
                (bytes / PARTITION_BYTES).max(least).min(most_partitions) + 1,
            )
            .victims(self.context.pages, &self.context.plan.join.victims)
        };
        self.partitions.get_or_init(make).partitioner()
    }
}

impl Writer for BuildWriter<'_> {
    fn write(&mut self, batch: RecordBatch, _: &Turn<'_>) -> Result<()> {
        let Self { shared, hashes, destinations, .. } = self;
        let (plan, input) = (shared.context.plan, &shared.context.plan.inputs[shared.side]);
        let (fields, has_keyless) = shared.context.fields_of(shared.side, &batch)?;
        self.stage.for_each_chunk(&fields, batch.num_rows(), |rows, _| {
            let partitioner =
                self.partitioner.get_or_insert_with(|| shared.partitioner(rows, self.workers, self.most_partitions));
            let keyless = partitioner.fan_out() - 1;
            plan.join.hasher.hash(rows, hashes);
            shared.bloom.inspect(|bloom| bloom.insert(hashes));
            assign_partitions(hashes.iter().copied(), keyless, destinations);
            if has_keyless {
                let destinations = destinations.iter_mut().zip(rows.iter());
                destinations
                    .filter(|&(_, row)| input.is_keyless(row))
                    .for_each(|(destination, _)| *destination = keyless as u16);
            }
            partitioner.scatter(rows, destinations)?;
            if has_keyless && !plan.singles[shared.side].include(false) {
                partitioner.take(keyless);
            }
            Ok(())
        })
    }

    fn finish(self: Box<Self>) -> Result<()> {
        if let Some((partitions, partitioner)) = self.shared.partitions.get().zip(self.partitioner) {
            partitions.collect(partitioner);
        }
        Ok(())
    }
}
