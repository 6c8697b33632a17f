//! Runs SQL, and writes its rows.
//!
//! The types of text are first taken from its first rows. If later rows contradict them, the query starts again with
//! types that fit all rows. Where it could not start again, all rows are scanned first.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::parser::DFParser;
use pagestore_datafusion::PagestoreRule;
use pagestore_datafusion::internal::{batches_of, from_pagestore};
use pagestore_files::internal::{JobInput, Target};
use pagestore_files::{OpenInput, Unforeseen};
use pagestore_query::location_of;
use pagestore_rows::internal::printable;
use pagestore_rows::{Batches, Driver, Error, Sink, Source};

use crate::args::Query;
use crate::failure::{causes, is_wrong_sql};
use crate::names::Names;
use crate::resources::Resources;
use crate::tables::Tables;
use crate::windows::BoundedWindows;
use crate::{Result, cluster, dialect, output};

type Plan = Arc<dyn ExecutionPlan>;

/// One try at the query.
struct Attempt<'a> {
    query: &'a Query,
    resources: &'a Resources,
    tables: Tables,
    rows_out: Arc<AtomicU64>,
}

pub fn run(query: &Query, resources: &Resources) -> Result<()> {
    let start = Instant::now();
    let stats_file = query.stats.clone().map(Target::file).transpose()?;
    let mut full_scan =
        query.reading.full_scan || !query.tables.iter().all(|(_, path)| location_of(path).is_repeatable());
    let (plan, rows_out) = loop {
        let tables = Tables::open(query, full_scan, resources)?;
        let attempt = Attempt { query, resources, tables, rows_out: Arc::default() };
        match attempt.run() {
            Ok(Some(plan)) => break (plan, attempt.rows_out.load(Relaxed)),
            Err(error) if full_scan || !attempt.is_worth_repeating(&*error) => return Err(error),
            _ => full_scan = true,
        }
    };

    let (Some(file), mut stats) = (stats_file, resources.stats()) else { return Ok(()) };
    stats["rows_in"] = total(&plan, &|node| node.children().is_empty().then(|| node.metrics()?.output_rows())?).into();
    stats["rows_out"] = rows_out.into();
    stats["seconds"] = start.elapsed().as_secs_f64().into();
    if query.stock {
        stats["spill_bytes_written"] = total(&plan, &|node| node.metrics()?.spilled_bytes()).into();
        // DataFusion does not count these.
        for name in ["peak_bytes", "peak_pool_bytes", "spill_bytes_read", "page_writes", "page_reads"] {
            stats[name] = serde_json::Value::Null;
        }
    }
    Ok(file.commit_with(format!("{stats:#}\n").as_bytes())?)
}

impl Attempt<'_> {
    /// Gives the plan that ran, or nothing if the types must first be found from all rows.
    fn run(&self) -> Result<Option<Plan>> {
        let (context, runtime) = (self.session()?, self.resources.runtime());
        let mut names = Names::of(self.sql())?;
        self.tables.register(self.query, &context, self.resources, &mut names)?;
        let Some(plan) = runtime.block_on(self.plan(&context, &names))? else { return Ok(None) };
        let is_early = output::is_streamed(self.query) && plan.pipeline_behavior() != EmissionType::Final;
        if is_early && self.may_be_unforeseen() {
            return Ok(None);
        }
        for warning in self.tables.inputs().filter(|input| !input.has_untyped_columns()).flat_map(OpenInput::warnings) {
            let _ = writeln!(io::stderr(), "warning: {}", printable(&warning));
        }

        let result = batches_of(&plan, context.task_ctx(), runtime.clone()).map_err(from_pagestore)?;
        let result = result.counted(self.rows_out.clone());
        let result = Batches::new(WhileUnchanged { result, inputs: self.tables.inputs().cloned().collect() });
        let (batches, declared) = self.tables.columns.restore(result)?;
        let Err(error) = output::write(batches, declared, self.query, self.resources) else { return Ok(Some(plan)) };
        // The network's own error does not say which worker is gone.
        runtime.block_on(cluster::check(&self.query.workers))?;
        Err(if let Error::Arrow(_) | Error::Memory(_) = error { from_pagestore(error).into() } else { error.into() })
    }

    fn sql(&self) -> &str {
        self.query.sql.as_deref().unwrap_or("")
    }

    fn may_be_unforeseen(&self) -> bool {
        self.tables.inputs().any(JobInput::may_be_unforeseen)
    }

    fn is_worth_repeating(&self, error: &(dyn std::error::Error + 'static)) -> bool {
        if output::is_streamed(self.query) && self.rows_out.load(Relaxed) > 0 {
            return false;
        }
        if is_wrong_sql(error) {
            return self.tables.inputs().any(JobInput::has_untyped_columns);
        }
        // A worker's error has lost its type on the way.
        let is_remote = !self.query.workers.is_empty() && error.is::<datafusion::error::DataFusionError>();
        causes(error).any(|cause| cause.is::<Unforeseen>()) || is_remote && self.may_be_unforeseen()
    }

    fn session(&self) -> Result<SessionContext> {
        let Self { query, resources, .. } = self;
        let mut config = SessionConfig::new().with_target_partitions(resources.threads).with_information_schema(true);
        // DataFusion's two planners do not always agree on the labels of a field.
        config.options_mut().execution.skip_physical_aggregate_schema_check = true;
        let builder = SessionStateBuilder::new().with_config(config).with_default_features();
        let builder =
            dialect::for_tables(builder.with_runtime_env(resources.environment(query.stock)?), &self.tables.columns);
        if query.stock {
            return Ok(builder.build().into());
        }
        let builder = dialect::with_overflow_checks(builder).with_analyzer_rule(Arc::new(BoundedWindows));
        Ok(SessionContext::from(match &query.workers[..] {
            [] => builder.with_physical_optimizer_rule(Arc::new(PagestoreRule::new(&resources.pages))).build(),
            _ => cluster::distributing(builder, query, &resources.pages)?.build(),
        }))
    }

    /// Runs all statements but the last, and plans that. It stops at one that writes, if that might have to be repeated.
    async fn plan(&self, context: &SessionContext, names: &Names) -> Result<Option<Plan>> {
        cluster::check(&self.query.workers).await?;
        let mut statements = DFParser::parse_sql(self.sql())?;
        while let Some(statement) = statements.pop_front() {
            let logical = names.restore(context.state().statement_to_plan(statement).await?)?;
            let writes = logical.exists(|node| Ok(matches!(node, LogicalPlan::Copy(_) | LogicalPlan::Dml(_))))?;
            if writes && self.may_be_unforeseen() {
                return Ok(None);
            }
            let frame = context.execute_logical_plan(logical).await?;
            if !statements.is_empty() {
                futures::TryStreamExt::try_for_each(frame.execute_stream().await?, async |_| Ok(())).await?;
                continue;
            }
            let plan = frame.create_physical_plan().await?;
            if self.query.workers.is_empty() {
                return Ok(Some(plan));
            }
            return cluster::swap_outside_stages(plan, context.state().config_options(), &self.resources.pages)
                .map(Some);
        }
        Err(Error::Invalid("-c needs a statement".into()).into())
    }
}

/// Fails at its end if a file has changed, which DataFusion's reader and the workers would not notice.
struct WhileUnchanged {
    result: Batches,
    inputs: Vec<OpenInput>,
}

impl Source for WhileUnchanged {
    fn schema(&self) -> SchemaRef {
        self.result.schema()
    }

    fn drain(self: Box<Self>, driver: &Driver, sink: &mut dyn Sink) -> pagestore_rows::Result<()> {
        let outcome = self.result.drain(driver, sink);
        self.inputs.iter().try_for_each(JobInput::check_unchanged).and(outcome)
    }
}

fn total(plan: &Plan, count: &dyn Fn(&dyn ExecutionPlan) -> Option<usize>) -> usize {
    count(&**plan).unwrap_or(0) + plan.children().into_iter().map(|child| total(child, count)).sum::<usize>()
}
