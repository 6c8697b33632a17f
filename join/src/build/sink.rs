//! The build side's sink: rows are scattered by their hashes, and spill if they must.
//!
//! Nothing is indexed yet. Once the size of every partition is known, each index is made just once.

use std::sync::Arc;

use pagestore_rows::arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use pagestore_rows::arrow::compute::filter;
use pagestore_rows::hash::assign_partitions;
use pagestore_rows::memory::Planner;
use pagestore_rows::row::Rows;
use pagestore_rows::store::RowList;
use pagestore_rows::{Facts, InputPhase, Result, Turn, Writer};
use parking_lot::Mutex;

use super::Bloom;
use super::bloom::OpenBloom;
use crate::context::Context;
use crate::memory::{self, Building};
use crate::scatter::{Scatter, Scatterer};
use crate::side::Side;

pub(crate) struct BuildPhase<'a> {
    context: Context<'a>,
    side: Side,
    row_count_hint: Option<u64>,
    bloom: Mutex<Option<Arc<OpenBloom>>>,
    /// It has one more list than there are partitions: the last is for rows with a NULL key.
    scatter: Scatter<'a>,
    keys: Mutex<Vec<Option<Facts>>>,
}

/// The build side, on pages.
pub(crate) struct Built {
    pub(crate) side: Side,
    pub(crate) partitions: Vec<RowList>,
    /// They match nothing, and are kept only if the join writes such rows.
    pub(crate) null_keys: RowList,
    pub(crate) bloom: Option<Arc<Bloom>>,
    /// The true facts of each key, unless it has only NULLs.
    pub(crate) keys: Vec<Option<Facts>>,
}

struct BuildWriter<'a> {
    context: Context<'a>,
    side: Side,
    fan_out: Box<dyn Fn(Rows<'_>) -> usize + Send + 'a>,
    bloom: Option<Arc<OpenBloom>>,
    scatterer: Scatterer<'a>,
    all_keys: &'a Mutex<Vec<Option<Facts>>>,
    keys: Vec<Option<Facts>>,
    hashes: Vec<u64>,
    destinations: Vec<u16>,
}

impl<'a> BuildPhase<'a> {
    /// Rows become narrow if it is given the `facts` of their fields.
    pub(crate) fn new(
        context: Context<'a>,
        side: Side,
        (row_count_hint, facts): (Option<u64>, Option<Vec<Facts>>),
        bloom: Option<Bloom>,
    ) -> Self {
        let keys = Mutex::new(vec![None; context.layout(side).key_count()]);
        let bloom = Mutex::new(bloom.map(|bloom| Arc::new(bloom.open())));
        Self { context, side, row_count_hint, bloom, scatter: Scatter::new(context, side, facts, true), keys }
    }

    pub(crate) fn finish(self) -> Result<Built> {
        let (lists, group) = self.scatter.into_lists(2)?;
        let mut partitions = RowList::unite(lists, group);
        let null_keys = partitions.remove(partitions.len() - 1);
        Ok(Built {
            side: self.side,
            partitions,
            null_keys,
            bloom: self.bloom.into_inner().and_then(Arc::into_inner).map(|bloom| Arc::new(bloom.close())),
            keys: self.keys.into_inner(),
        })
    }
}

impl InputPhase for BuildPhase<'_> {
    type Plan = Building;

    fn plan(&self, planner: &mut Planner, threads: usize, _: Option<Building>) -> Result<(usize, Building)> {
        let Self { context, side, row_count_hint, .. } = *self;
        self.bloom.lock().take_if(|bloom| !memory::can_keep_bloom(context.pages.budget(), bloom.bytes()));
        let [build, probe] = [side, side.other()].map(|side| context.layout(side));
        let (shares, memory) =
            planner.plan_elastic(threads, |limits| memory::building(limits, build, probe, row_count_hint))?;
        Ok((shares.workers, memory))
    }

    /// The fan-out is chosen once, and full pages use a larger budget by themselves.
    fn wants_more(&self, _: &Building) -> bool {
        false
    }

    fn writer(&self, _: usize, &memory: &Building) -> Box<dyn Writer + '_> {
        let Self { context, side, row_count_hint, .. } = *self;
        // The first rows say how long rows are, and so how many partitions there should be.
        let fan_out = move |sample: Rows<'_>| {
            let row_bytes = sample.total_bytes() / sample.len();
            memory.fan_out(row_count_hint.map(|rows| (rows as usize).saturating_mul(row_bytes))) + 1
        };
        Box::new(BuildWriter {
            context,
            side,
            fan_out: Box::new(fan_out),
            bloom: self.bloom.lock().clone(),
            scatterer: self.scatter.scatterer(memory.max_partitions + 1),
            all_keys: &self.keys,
            keys: vec![None; context.layout(side).key_count()],
            hashes: Vec::new(),
            destinations: Vec::new(),
        })
    }
}

impl Writer for BuildWriter<'_> {
    fn write(&mut self, batch: RecordBatch, _: &Turn<'_>) -> Result<()> {
        let Self { context, side, hashes, destinations, .. } = self;
        let plan = context.plan;
        let (mut fields, mut valid_keys) = context.fields_of(*side, &batch)?;
        if let Some(valid) = valid_keys.take_if(|_| !plan.unpaired[*side].include(false)) {
            let valid = BooleanArray::from(valid.into_inner());
            fields = fields.iter().map(|array| filter(array, &valid)).collect::<Result<_, _>>()?;
        }
        let facts_of = |key: &ArrayRef| (key.null_count() < key.len()).then(|| Facts::of(key));
        unite(&mut self.keys, fields.iter().map(facts_of));

        self.scatterer.write(&fields, &self.fan_out, |rows, start, partitioner| {
            let for_null_keys = partitioner.fan_out() - 1;
            plan.join.hasher.hash(rows, hashes);
            if let Some(bloom) = &self.bloom {
                bloom.insert(hashes);
            }
            assign_partitions(hashes.iter().copied(), for_null_keys, destinations);
            if let Some(valid) = &valid_keys {
                let are_null = !&valid.inner().slice(start, rows.len());
                are_null.set_indices().for_each(|row| destinations[row] = for_null_keys as u16);
            }
            partitioner.scatter(rows, destinations)
        })
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.scatterer.close();
        unite(&mut self.all_keys.lock(), self.keys.into_iter());
        Ok(())
    }
}

fn unite(keys: &mut [Option<Facts>], others: impl Iterator<Item = Option<Facts>>) {
    for (known, other) in keys.iter_mut().zip(others) {
        *known = known.take().into_iter().chain(other).reduce(Facts::union);
    }
}
