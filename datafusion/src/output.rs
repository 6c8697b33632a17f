//! Runs a job on a thread of its own, and hands its batches to DataFusion's streams.
//!
//! All partitions take from one queue. So none waits for another to be read, in whatever order they are polled.

use std::sync::Arc;

use async_channel::{Receiver, Sender};
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::DataType;
use datafusion::error::DataFusionError;
use pagestore_rows::convert::batch_of;
use pagestore_rows::memory::{Demand, HeapShares, OUTPUT_BUFFERS};
use pagestore_rows::{Batches, BufferManager, Driver, Error, Result, Sink, Turn, Writer};
use parking_lot::Mutex;

use crate::errors::from_pagestore;
use crate::metrics::Metrics;

/// For the batches in the queue.
const MIN_BYTES: usize = 256 << 10;

/// A worker that is ahead of its turn holds at most so much.
const MAX_HELD_BYTES: usize = 16 << 20;

const MAX_SHARED_BYTES: usize = 512 << 10;

pub(crate) type Item = Result<RecordBatch, DataFusionError>;
type Guard = Box<dyn Send>;

/// It is cancelled when it is dropped, which is when its last stream is.
pub(crate) struct Job {
    pub(crate) queue: Receiver<Item>,
    driver: Driver,
    unstarted: Mutex<Option<(Batches, QueueSink, Guard)>>,
}

pub(crate) struct QueueSink {
    pub(crate) shares: HeapShares,
    pub(crate) queue: Sender<Item>,
    pub(crate) batch_rows: usize,
    pub(crate) is_ordered: bool,
    pub(crate) metrics: Arc<Metrics>,
}

struct QueueWriter<'a> {
    sink: &'a QueueSink,
    held: Vec<RecordBatch>,
    held_bytes: usize,
}

impl Job {
    /// `guard` is dropped when the job ends, before its streams do, or else with the job.
    pub(crate) fn new(batches: Batches, sink: QueueSink, guard: Guard, queue: Receiver<Item>, driver: Driver) -> Self {
        Self { queue, driver, unstarted: Mutex::new(Some((batches, sink, guard))) }
    }

    /// Starts it, unless it has started.
    pub(crate) fn start(&self) -> Result<(), DataFusionError> {
        let Some((batches, mut sink, guard)) = self.unstarted.lock().take() else { return Ok(()) };
        let driver = self.driver.clone();
        let run = move || {
            let metrics = sink.metrics.clone();
            let outcome = driver.run([(batches, &mut sink)], |(batches, sink)| metrics.drain(batches, &driver, sink));
            let queue = sink.queue.clone();
            drop((sink, metrics, guard));
            if let Err(error) = outcome {
                // If the queue is closed, nobody is left to hear it.
                let _ = queue.send_blocking(Err(from_pagestore(error)));
            }
            queue.close();
        };
        Ok(std::thread::Builder::new().name("pagestore-job".into()).spawn(run).map(drop)?)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.driver.cancel();
        self.queue.close();
    }
}

impl QueueSink {
    pub(crate) fn shares(pages: &BufferManager) -> Result<HeapShares> {
        HeapShares::new(pages, MIN_BYTES)
    }

    fn send(&self, batch: &RecordBatch) -> Result<()> {
        let rows = batch.num_rows();
        let batch = batch_of(batch.schema_ref(), batch.columns().iter().map(unshared).collect(), rows)?;
        let mut slices =
            (0..rows).step_by(self.batch_rows).map(|row| batch.slice(row, self.batch_rows.min(rows - row)));
        slices.try_for_each(|slice| self.queue.send_blocking(Ok(slice)).map_err(|_| Error::Cancelled))
    }
}

/// DataFusion counts all of a view's buffers against its pool, once for each batch that refers to them.
fn unshared(array: &ArrayRef) -> ArrayRef {
    match array.data_type() {
        _ if array.get_buffer_memory_size() <= MAX_SHARED_BYTES => array.clone(),
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        _ => array.clone(),
    }
}

impl Sink for QueueSink {
    fn writers(&mut self, most: usize) -> Result<Vec<Box<dyn Writer + '_>>> {
        self.metrics.add_spill();
        let wanted = if self.is_ordered { MAX_HELD_BYTES } else { 0 };
        let count = self.shares.open(most, Demand::up_to(wanted, OUTPUT_BUFFERS))?;
        Ok((0..count).map(|_| Box::new(QueueWriter { sink: self, held: Vec::new(), held_bytes: 0 }) as _).collect())
    }
}

impl Writer for QueueWriter<'_> {
    fn write(&mut self, batch: RecordBatch, turn: &Turn<'_>) -> Result<()> {
        let max_bytes = self.sink.shares.bytes_each()?;
        if !self.sink.is_ordered {
            return self.sink.send(&batch);
        }
        self.held_bytes += batch.get_array_memory_size();
        self.held.push(batch);
        if self.held_bytes >= max_bytes || turn.is_due() { self.end_part(turn) } else { Ok(()) }
    }

    fn end_part(&mut self, turn: &Turn<'_>) -> Result<()> {
        if !self.held.is_empty() {
            turn.wait()?;
        }
        self.held_bytes = 0;
        self.held.drain(..).try_for_each(|batch| self.sink.send(&batch))
    }
}
