//! One run of a join: build, probe, and then the spilled pairs.

use pagestore_rows::arrow::datatypes::SchemaRef;
use pagestore_rows::internal::{Allowance, BLOCK_BYTES, FINISHING_PERCENT, ReadAhead, RowList, atomics};
use pagestore_rows::{Batches, BufferManager, Driver, Result, Sink, Source};

use crate::Side;
use crate::blocks::BlockJoin;
use crate::bloom::{Bloom, bloom_memory};
use crate::build::{Builder, Built};
use crate::context::Context;
use crate::kind::Singles;
use crate::output::{Output, RightSide};
use crate::plan::Plan;
use crate::probe::{Probed, Prober};
use crate::side::Sides;
use crate::spilled::SpilledJoiner;

/// The worst phase joins a pair: a table over two blocks, a block of probe rows, and pages for those that wait.
const LEAST_BYTES: usize = 7 * BLOCK_BYTES;

pub(crate) struct JoinJob {
    plan: Plan,
    inputs: Sides<Batches>,
    allowance: Allowance,
}

impl JoinJob {
    pub(crate) fn new(pages: &BufferManager, plan: Plan, inputs: Sides<Batches>) -> Result<Self> {
        Ok(Self { plan, inputs, allowance: Allowance::new(pages, LEAST_BYTES)? })
    }

    fn build_side(&self) -> Side {
        // Each text is taken to have a few bytes on a heap.
        let row_bytes =
            |side: Side| self.plan.inputs[side].layout.row_bytes() + 16 * self.plan.inputs[side].layout.texts() + 8;
        let bytes =
            |side: Side| self.inputs[side].row_count_hint().map(|rows| rows.saturating_mul(row_bytes(side) as u64));
        let is_left_smaller = bytes(Side::Left).zip(bytes(Side::Right)).is_some_and(|(left, right)| left < right);
        self.plan.join.build_side.unwrap_or(if is_left_smaller { Side::Left } else { Side::Right })
    }
}

impl Source for JoinJob {
    fn schema(&self) -> SchemaRef {
        self.plan.output.schema.clone()
    }

    fn drain(self: Box<Self>, driver: &Driver, sink: &mut dyn Sink) -> Result<()> {
        let build_side = self.build_side();
        let Self { plan, inputs, mut allowance } = *self;
        let (pages, right) = (&allowance.pages().clone(), &RightSide::default());
        let context = Context { pages, plan: &plan, driver, right };
        let (build_input, probe_input) = inputs.split(build_side);

        let hint = build_input.row_count_hint();
        let mut bloom_memory = bloom_memory(pages, context.layout(build_side), hint)?;
        let bloom = bloom_memory.as_mut().map(|(span, _)| Bloom(atomics(span.as_mut_slice())));
        let mut builder = Builder::new(context, &mut allowance, build_side, hint, bloom);
        build_input.drain(driver, &mut builder)?;
        let Built { partitions, keyless } = builder.finish();

        allowance.release()?;
        let mut prober =
            Prober::new((context, &mut allowance), (build_side, partitions, bloom), probe_input.row_count_hint(), sink);
        probe_input.drain(driver, &mut prober)?;
        let Probed { mut outlets, memory, mut pairs } = prober.finish();
        drop(bloom_memory);
        if plan.singles[build_side] != Singles::None {
            let outputs = outlets.iter_mut().map(|outlet| Output::new(&plan, right, outlet));
            driver.share(outputs, memory.pages_with_marks(), |output, (rows, is_marked)| {
                output.singles(build_side, rows, |row| Some(is_marked(row)))
            })?;
        }
        drop(memory);

        pages.begin_phase("join: spilled pairs");
        pairs.push(Sides::with(build_side, keyless, RowList::new(pages, context.layout(build_side.other()))));
        allowance.expect_blocks_of(pairs.iter().flat_map(|pair| &pair.0));
        let shares = allowance.divide(outlets.len(), 64 << 20, FINISHING_PERCENT)?;
        let joiners = outlets.iter_mut().take(shares.workers.min(pairs.len()));
        let joiners = joiners.map(|outlet| SpilledJoiner {
            context,
            bytes: shares.bytes_each,
            blocks: BlockJoin::new(context, outlet),
        });
        let pairs = ReadAhead::new(pages, pairs, |pair: &mut Sides<RowList>, bytes| {
            // If one side is empty, the other may not have to be read at all.
            let bytes = if pair.0.iter().any(RowList::is_empty) { 0 } else { bytes };
            pair.0.iter_mut().try_fold(0, |total, list| list.prefetch(bytes / 2).map(|()| total + list.bytes()))
        });
        driver.share(joiners, pairs, |joiner, pair| joiner.join(pair?, plan.join.hasher.next_level()))?;
        drop(allowance);
        driver.finish(outlets)
    }
}
