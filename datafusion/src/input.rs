//! A DataFusion plan as a source of batches.
//!
//! Each of the job's own threads polls a partition, so a batch is decoded on the core that consumes it, and the async
//! runtime's threads never wait for an operator.

use std::pin::pin;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::DataFusionError;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::future::{BoxFuture, Either, Shared, select};
use futures::stream::select_all;
use futures::{FutureExt, StreamExt};
use pagestore_rows::{Batches, Driver, Error, Result, Sink, Source};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::errors::from_datafusion;
use crate::exec::PagestoreExec;

/// A longer batch is passed on in slices, which bounds what is computed from one.
const MAX_ROWS: usize = 8192;

/// Resolves when nobody wants the job's output any more.
pub(crate) type Abandoned = Shared<BoxFuture<'static, ()>>;

/// What a plan is executed with. It is not yet known when a job is admitted.
#[derive(Clone)]
pub(crate) struct Setting {
    pub(crate) context: Arc<TaskContext>,
    pub(crate) runtime: Handle,
    pub(crate) abandoned: Abandoned,
}

pub(crate) struct PlanSource {
    pub(crate) plan: Arc<dyn ExecutionPlan>,
    pub(crate) setting: Arc<OnceLock<Setting>>,
}

/// The rows of all partitions of `plan`, in their order if there is one partition. Drain them outside `runtime`.
pub fn batches_of(plan: Arc<dyn ExecutionPlan>, context: Arc<TaskContext>, runtime: Handle) -> Batches {
    let setting = Setting { context, runtime, abandoned: std::future::pending().boxed().shared() };
    Batches::new(PlanSource { plan, setting: Arc::new(setting.into()) })
}

impl Source for PlanSource {
    fn schema(&self) -> SchemaRef {
        self.plan.schema()
    }

    fn drain(self: Box<Self>, driver: &Driver, sink: &mut dyn Sink) -> Result<()> {
        let setting = self.setting.get().expect("a job is executed before it starts");
        if let Some(ours) = self.plan.downcast_ref::<PagestoreExec>() {
            return ours.drain(setting, driver, sink);
        }
        let mut outlets = driver.open(sink, driver.threads())?;
        let (_inside, partitions) = (setting.runtime.enter(), self.plan.output_partitioning().partition_count());
        // Every partition is polled from the start, because one may wait until another is read.
        let mut groups: Vec<_> = (0..partitions.min(outlets.len())).map(|_| Vec::new()).collect();
        for (partition, group) in (0..partitions).zip((0..groups.len()).cycle()) {
            groups[group].push(self.plan.execute(partition, setting.context.clone()).map_err(from_datafusion)?);
        }
        let groups: Vec<_> = groups.into_iter().map(|streams| Mutex::new((select_all(streams), 0))).collect();

        driver.run(outlets.iter_mut().enumerate(), |(worker, outlet)| {
            // A worker whose own group has ended helps with the others.
            for group in groups.iter().cycle().skip(worker).take(groups.len()) {
                loop {
                    let mut group = group.lock();
                    let Some(batch) = setting.wait_for(group.0.next(), driver)? else { break };
                    let part = group.1;
                    group.1 += 1;
                    drop(group);
                    let rows = batch.num_rows();
                    let mut slices = (0..rows).step_by(MAX_ROWS).map(|row| batch.slice(row, MAX_ROWS.min(rows - row)));
                    match partitions {
                        1 => outlet.part(part, |outlet| slices.try_for_each(|slice| outlet.write(slice)))?,
                        _ => slices.try_for_each(|slice| outlet.write(slice))?,
                    }
                }
            }
            Ok(())
        })?;
        drop(groups);
        driver.finish(outlets)
    }
}

impl Setting {
    fn wait_for(
        &self,
        next: impl Future<Output = Option<Result<RecordBatch, DataFusionError>>>,
        driver: &Driver,
    ) -> Result<Option<RecordBatch>> {
        driver.check()?;
        match self.runtime.block_on(select(self.abandoned.clone(), pin!(next))) {
            Either::Left(_) => Err(Error::Cancelled),
            Either::Right((batch, _)) => batch.transpose().map_err(from_datafusion),
        }
    }
}
