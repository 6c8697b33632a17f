//! The build side's sink: rows are scattered by their hashes, and spill if they must.
//!
//! Nothing is indexed yet. Once the size of every partition is known, each index is made just once.

use std::sync::OnceLock;

use pagestore_rows::arrow::array::RecordBatch;
use pagestore_rows::convert::Stage;
use pagestore_rows::hash::assign_partitions;
use pagestore_rows::row::Rows;
use pagestore_rows::store::{Partitioner, Partitions, RowList};
use pagestore_rows::{Result, Sink, Turn, Writer};

use super::Bloom;
use crate::context::Context;
use crate::memory::Building;
use crate::side::Side;

pub(crate) struct BuildSink<'a> {
    context: Context<'a>,
    side: Side,
    memory: Building,
    row_count_hint: Option<u64>,
    bloom: Option<Bloom<'a>>,
    /// One more than there are partitions: the last is for rows with a NULL key.
    partitions: OnceLock<Partitions>,
}

/// The build side, on pages.
pub(crate) struct Built<'a> {
    pub(crate) side: Side,
    pub(crate) partitions: Vec<RowList>,
    /// They match nothing, and are kept only if the join writes such rows.
    pub(crate) null_keys: RowList,
    pub(crate) bloom: Option<Bloom<'a>>,
}

struct BuildWriter<'a> {
    sink: &'a BuildSink<'a>,
    stage: Stage,
    partitioner: Option<Partitioner>,
    hashes: Vec<u64>,
    destinations: Vec<u16>,
}

impl<'a> BuildSink<'a> {
    pub(crate) fn new(
        context: Context<'a>,
        side: Side,
        memory: Building,
        row_count_hint: Option<u64>,
        bloom: Option<Bloom<'a>>,
    ) -> Self {
        Self { context, side, memory, row_count_hint, bloom, partitions: OnceLock::new() }
    }

    pub(crate) fn finish(self) -> Built<'a> {
        let Self { context, side, bloom, .. } = self;
        let empty = || Partitions::new(context.pages, context.layout(side), 2);
        let mut partitions = self.partitions.into_inner().unwrap_or_else(empty).into_lists();
        let null_keys = partitions.remove(partitions.len() - 1);
        Built { side, partitions, null_keys, bloom }
    }

    /// The first rows of any worker say how long rows are, and so how many partitions there should be.
    fn partitioner(&self, sample: Rows<'_>) -> Partitioner {
        let Context { pages, plan, .. } = self.context;
        let make = || {
            let row_bytes = sample.total_bytes() / sample.len();
            let fan_out =
                self.memory.fan_out(self.row_count_hint.map(|rows| (rows as usize).saturating_mul(row_bytes)));
            Partitions::new(pages, self.context.layout(self.side), fan_out + 1).victims(pages, &plan.join.victims)
        };
        self.partitions.get_or_init(make).partitioner()
    }
}

impl Sink for BuildSink<'_> {
    fn writers(&mut self, most: usize) -> Result<Vec<Box<dyn Writer + '_>>> {
        let sink = &*self;
        let writer = |_| -> Box<dyn Writer> {
            let stage = Stage::new(sink.context.layout(sink.side));
            Box::new(BuildWriter { sink, stage, partitioner: None, hashes: Vec::new(), destinations: Vec::new() })
        };
        Ok((0..sink.memory.workers.min(most)).map(writer).collect())
    }
}

impl Writer for BuildWriter<'_> {
    fn write(&mut self, batch: RecordBatch, _: &Turn<'_>) -> Result<()> {
        let Self { sink, hashes, destinations, .. } = self;
        let plan = sink.context.plan;
        let (fields, has_null_keys) = sink.context.fields_of(sink.side, &batch)?;
        self.stage.for_each_chunk(&fields, batch.num_rows(), |rows, _| {
            let partitioner = self.partitioner.get_or_insert_with(|| sink.partitioner(rows));
            let for_null_keys = partitioner.fan_out() - 1;
            plan.join.hasher.hash(rows, hashes);
            if let Some(bloom) = sink.bloom {
                bloom.insert(hashes);
            }
            assign_partitions(hashes.iter().copied(), for_null_keys, destinations);
            if has_null_keys {
                for (destination, row) in destinations.iter_mut().zip(rows.iter()) {
                    if plan.inputs[sink.side].has_null_key(row) {
                        *destination = for_null_keys as u16;
                    }
                }
            }
            partitioner.scatter(rows, destinations)?;
            if has_null_keys && !plan.unpaired[sink.side].include(false) {
                drop(partitioner.take(for_null_keys));
            }
            Ok(())
        })
    }

    fn finish(self: Box<Self>) -> Result<()> {
        if let Some((partitions, partitioner)) = self.sink.partitions.get().zip(self.partitioner) {
            partitions.collect(partitioner);
        }
        Ok(())
    }
}
