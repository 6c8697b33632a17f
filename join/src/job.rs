//! One run of a join, phase by phase.

use pagestore_rows::arrow::datatypes::{Schema, SchemaRef};
use pagestore_rows::memory::Planner;
use pagestore_rows::store::{ReadAhead, RowList};
use pagestore_rows::{Batches, BufferManager, Driver, Outlet, Result, Sink, Source};

use crate::build::{Bloom, BuildSink, Built, TableMemory, add_sieves};
use crate::context::{Context, RightSide};
use crate::join::Join;
use crate::kind::Unpaired;
use crate::memory::{self, MIN_BYTES, Pairing};
use crate::plan::Plan;
use crate::probe::{Output, ProbeSink, Probes, Residents, Spilled};
use crate::side::{Side, Sides};
use crate::spill::PairJoiner;

impl Join {
    /// The schema that [`run`](Self::run) gives for inputs with these schemas.
    ///
    /// # Errors
    /// If a column is unknown, or if the two sides of a key cannot be compared.
    pub fn output_schema(&self, left: &Schema, right: &Schema) -> Result<SchemaRef> {
        Ok(Plan::new(self, Sides([left, right]))?.output.schema)
    }

    /// The join of `left` and `right`. The work starts when the result is first used.
    ///
    /// # Errors
    /// As for [`output_schema`](Self::output_schema), or if `pages` cannot grant the join its minimum.
    pub fn run(&self, pages: &BufferManager, left: impl Into<Batches>, right: impl Into<Batches>) -> Result<Batches> {
        let inputs = Sides([left.into(), right.into()]);
        let plan = Plan::new(self, Sides([&inputs[Side::Left].schema(), &inputs[Side::Right].schema()]))?;
        Ok(Batches::new(JoinJob { plan, inputs, planner: Planner::new(pages, MIN_BYTES)? }))
    }
}

struct JoinJob {
    plan: Plan,
    inputs: Sides<Batches>,
    planner: Planner,
}

impl Source for JoinJob {
    fn schema(&self) -> SchemaRef {
        self.plan.output.schema.clone()
    }

    fn drain(self: Box<Self>, driver: &Driver, sink: &mut dyn Sink) -> Result<()> {
        let Self { plan, inputs, mut planner } = *self;
        let (pages, right, packings) = &(planner.pages().clone(), RightSide::default(), Sides::default());
        let context = Context { pages, plan: &plan, driver, right, packings };
        let side = choose_build_side(&plan, &inputs);
        let (build_input, mut probe_input) = inputs.split(side);

        let built = build(context, &mut planner, side, build_input, probe_input.row_count_hint())?;
        add_sieves(context, &built, &mut probe_input)?;
        let mut table = TableMemory::default();
        let (mut outlets, spilled) = probe(context, &mut planner, built, &mut table, probe_input, sink)?;
        write_unpaired(context, side, table, &mut outlets)?;
        join_pairs(context, planner, spilled, &mut outlets)?;
        driver.finish(outlets)
    }
}

/// The side that the user chose, or else the one that makes the smaller table, or else the right.
fn choose_build_side(plan: &Plan, inputs: &Sides<Batches>) -> Side {
    let bytes =
        |side: Side| Some(memory::estimate_table_bytes(&plan.inputs[side].layout, inputs[side].row_count_hint()?));
    let is_left_smaller = bytes(Side::Left).zip(bytes(Side::Right)).is_some_and(|(left, right)| left < right);
    plan.join.build_side.unwrap_or(if is_left_smaller { Side::Left } else { Side::Right })
}

/// Reads the build side into partitions. The other side has about so many `probe_rows`.
fn build(
    context: Context<'_>,
    planner: &mut Planner,
    side: Side,
    input: Batches,
    probe_rows: Option<u64>,
) -> Result<Built> {
    let Context { pages, plan, driver, .. } = context;
    let rows = input.row_count_hint();
    let [layout, probe_layout] = [side, side.other()].map(|side| context.layout(side));
    let sifted_rows = probe_rows.filter(|_| plan.can_drop_unmatched(side.other()) && plan.join.keys.len() == 1);
    let bloom = Bloom::new(pages, memory::bloom_bytes(pages.spare(), layout, rows, sifted_rows))?;
    let facts = memory::wants_narrow_rows(pages.spare(), layout, rows).then(|| plan.inputs[side].carried_facts(&input));
    let sink = input.drain_into(driver, |threads| {
        pages.begin_phase("join: build");
        let (_, memory) = planner.plan(threads, |limits| memory::building(limits, layout, probe_layout, rows))?;
        Ok(BuildSink::new(context, side, memory, (rows, facts), bloom))
    })?;
    sink.finish()
}

/// Indexes the partitions that fit, and reads the probe side past them. Its other rows are spilled.
fn probe<'a, 'sink>(
    context: Context<'a>,
    planner: &mut Planner,
    mut built: Built,
    table: &mut TableMemory,
    input: Batches,
    sink: &'sink mut dyn Sink,
) -> Result<(Vec<Outlet<'sink>>, Spilled<'a>)> {
    let Context { pages, plan, driver, .. } = context;
    let rows = input.row_count_hint();
    let may_spill = memory::may_spill(pages.budget(), built.partitions.iter().map(RowList::bytes).sum());
    let facts = may_spill.then(|| plan.inputs[built.side.other()].carried_facts(&input));
    // Until the probe side is ready to write, it can use the memory itself.
    planner.release(1);
    let sink = input.drain_into(driver, move |threads| {
        pages.begin_phase("join: index");
        planner.expect_blocks(built.partitions.iter().map(RowList::largest_block));
        let outlets = driver.open(sink, planner.release(driver.threads()).affordable_workers())?;
        let residents = Residents::choose(context, planner, threads.min(outlets.len()), &built, rows)?;
        let table = residents.index(context, &mut built, table)?;
        pages.begin_phase("join: probe");
        Ok(ProbeSink::new(context, (built, residents, table), facts, outlets))
    })?;
    Ok(sink.finish())
}

/// Writes the table's rows that come out by themselves, now that it is known which have matched.
fn write_unpaired(context: Context<'_>, side: Side, table: TableMemory, outlets: &mut [Outlet<'_>]) -> Result<()> {
    if context.plan.unpaired[side] == Unpaired::None {
        return Ok(());
    }
    let outputs = outlets.iter_mut().map(|outlet| Output::new(context, outlet));
    context.driver.share(outputs, table.pages_with_marks(), |output, (rows, is_marked)| {
        output.unpaired(side, Probes::Rows(rows), |row| Some(is_marked(row)))
    })
}

/// Joins each spilled partition with the same one of the other side.
fn join_pairs(
    context: Context<'_>,
    mut planner: Planner,
    spilled: Spilled<'_>,
    outlets: &mut [Outlet<'_>],
) -> Result<()> {
    let Context { pages, plan, driver, .. } = context;
    pages.begin_phase("join: spilled pairs");
    let mut pairs = spilled.into_pairs()?;
    planner.expect_blocks(pairs.iter().flat_map(|pair| &pair.0).map(RowList::largest_block));
    let shares = planner.divide(outlets.len(), memory::pairing())?;

    let (outlets, memory) = (&mut outlets[..shares.workers], Pairing::new(shares.bytes_each));
    let hasher = plan.join.hasher.next_level();

    // One worker would be left alone with a pair that has more than its share of the rows, so all join that together.
    let rows = |pair: &Sides<RowList>| pair.0.iter().map(RowList::len).sum::<usize>();
    let fair_rows = memory::fair_rows(pairs.iter().map(rows).sum(), pairs.len(), shares.workers);
    for pair in pairs.extract_if(.., |pair| rows(pair) > fair_rows) {
        PairJoiner::new(context, memory, outlets).join(pair, hasher)?;
    }
    let joiners = outlets.chunks_mut(1).take(pairs.len()).map(|outlet| PairJoiner::new(context, memory, outlet));
    let pairs = ReadAhead::new(pages, pairs, |pair: &mut Sides<RowList>, bytes| {
        // If one side is empty, the other may not have to be read at all.
        let bytes_each = if pair.0.iter().any(RowList::is_empty) { 0 } else { bytes / pair.0.len() };
        pair.0.iter_mut().map(|list| list.prefetch(bytes_each).map(|()| list.bytes())).sum()
    });
    driver.share(joiners, pairs, |joiner, pair| joiner.join(pair?, hasher))
}
