//! A stream's way into partitions.

use arrow::array::RecordBatch;

use super::{Partitioner, Partitions, RowList};
use crate::convert::Stage;
use crate::hash::Hasher;
use crate::types::canonical_floats;
use crate::{Result, Sink, Turn, Writer};

/// Scatters a stream into [`Partitions`] by the hash of each row's key, so that equal keys end up together.
///
/// The stream has the fields of the partitions' layout. Floats in the key are made
/// [canonical](crate::types::canonical_floats) on the way.
pub struct PartitionSink {
    partitions: Partitions,
    hasher: Hasher,
    workers: usize,
}

struct PartitionWriter<'a> {
    sink: &'a PartitionSink,
    stage: Stage,
    partitioner: Partitioner,
}

impl PartitionSink {
    /// For up to so many `workers`, which each pin [`Partitioner::pinned_bytes`].
    pub fn new(partitions: Partitions, hasher: Hasher, workers: usize) -> Self {
        Self { partitions, hasher, workers }
    }

    /// The rows of each partition.
    pub fn into_lists(self) -> Vec<RowList> {
        self.partitions.into_lists()
    }
}

impl Sink for PartitionSink {
    fn writers(&mut self, most: usize) -> Result<Vec<Box<dyn Writer + '_>>> {
        let sink = &*self;
        let writer = |_| -> Box<dyn Writer> {
            let (stage, partitioner) = (Stage::new(sink.partitions.layout()), sink.partitions.partitioner());
            Box::new(PartitionWriter { sink, stage, partitioner })
        };
        Ok((0..sink.workers.min(most)).map(writer).collect())
    }
}

impl Writer for PartitionWriter<'_> {
    fn write(&mut self, batch: RecordBatch, _: &Turn<'_>) -> Result<()> {
        let mut columns = batch.columns().to_vec();
        for key in columns.iter_mut().take(self.sink.partitions.layout().key_count()) {
            *key = canonical_floats(key)?;
        }
        let hasher = self.sink.hasher;
        self.stage.for_each_chunk(&columns, batch.num_rows(), |rows, _| self.partitioner.scatter_by_hash(rows, hasher))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.sink.partitions.collect(self.partitioner);
        Ok(())
    }
}
