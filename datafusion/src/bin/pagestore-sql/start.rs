//! Holds a distributed query back until every worker has every stage of it.
//!
//! A worker takes a stage's minimums from its budget when the stage arrives. The stages are sent while the query
//! starts, so one that ran early would take the memory that a later one needs.

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::execution::{SessionStateBuilder, TaskContext};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_distributed::grpc::DefaultChannelResolver;
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, DistributedExt, ExecuteTaskRequest, GetWorkerInfoRequest,
    GetWorkerInfoResponse, RouteTasksEvent, SetPlanRequest, WorkerChannel, WorkerToCoordinatorMsg,
};
use futures::stream::BoxStream;
use tokio::sync::watch;
use tonic::async_trait;
use tonic::codegen::http::HeaderMap;
use url::Url;

/// After this the query starts anyway, and meets whatever went wrong.
const PATIENCE: Duration = Duration::from_secs(10);

/// How many tasks no worker has accepted or refused yet.
type Unanswered = watch::Sender<usize>;

struct Channels {
    plain: DefaultChannelResolver,
    unanswered: Unanswered,
}

struct Channel {
    plain: Box<dyn WorkerChannel>,
    unanswered: Unanswered,
}

pub fn when_all_are_ready(builder: SessionStateBuilder) -> SessionStateBuilder {
    let unanswered = Unanswered::new(0);
    let channels = Channels { plain: DefaultChannelResolver::default(), unanswered: unanswered.clone() };
    // All stages are routed before any is asked for rows. This counts them, and leaves the routing to the next handler.
    let count = move |stage: RouteTasksEvent<'_>| {
        unanswered.send_modify(|tasks| *tasks += stage.task_count);
        None
    };
    builder.with_distributed_channel_resolver(channels).with_distributed_route_tasks_handler(count)
}

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        let plain = self.plain.get_worker_client_for_url(url).await?;
        Ok(Box::new(Channel { plain, unanswered: self.unanswered.clone() }))
    }
}

#[async_trait]
impl WorkerChannel for Channel {
    async fn coordinator_channel(
        &mut self,
        headers: HeaderMap,
        plan: SetPlanRequest,
        messages: BoxStream<'static, CoordinatorToWorkerMsg>,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<WorkerToCoordinatorMsg>>> {
        let answer = self.plain.coordinator_channel(headers, plan, messages, metrics, context).await;
        self.unanswered.send_modify(|tasks| *tasks = tasks.saturating_sub(1));
        answer
    }

    async fn execute_task(
        &mut self,
        headers: HeaderMap,
        request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<BoxStream<'static, Result<RecordBatch>>>> {
        let _ = tokio::time::timeout(PATIENCE, self.unanswered.subscribe().wait_for(|&tasks| tasks == 0)).await;
        self.plain.execute_task(headers, request, metrics, context).await
    }

    async fn get_worker_info(&mut self, request: GetWorkerInfoRequest) -> Result<GetWorkerInfoResponse> {
        self.plain.get_worker_info(request).await
    }
}
