//! Runs SQL, and writes its rows.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::util::pretty::pretty_format_batches_with_schema;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::parser::DFParser;
use pagestore_datafusion::PagestoreRule;
use pagestore_datafusion::internal::{batches_of, from_pagestore};
use pagestore_files::Output;
use pagestore_files::internal::Target;
use pagestore_rows::internal::printable;
use pagestore_rows::{Batches, Discard, Error};

use crate::args::Query;
use crate::resources::Resources;
use crate::tables::Tables;
use crate::{Result, cluster};

const TERMINAL_ROWS: usize = 40;

pub fn run(query: &Query, resources: &Resources) -> Result<()> {
    let (start, runtime) = (Instant::now(), resources.runtime());
    let stats_file = query.stats.clone().map(Target::file).transpose()?;
    let context = session(query, resources)?;
    let _tables = Tables::register(&query.tables, &context, resources)?;
    let plan = runtime.block_on(plan(query, &context, resources))?;

    let rows_out = Arc::new(AtomicU64::new(0));
    let batches = batches_of(plan.clone(), context.task_ctx(), runtime.clone()).counted(rows_out.clone());
    if let Err(error) = write(batches, query, resources) {
        // The network's own error does not say which worker is gone.
        runtime.block_on(cluster::check(&query.workers))?;
        return Err(if let Error::Arrow(_) | Error::Memory(_) = error {
            from_pagestore(error).into()
        } else {
            error.into()
        });
    }

    let (Some(file), mut stats) = (stats_file, resources.stats()) else { return Ok(()) };
    stats["rows_in"] = total(&plan, &|node| node.children().is_empty().then(|| node.metrics()?.output_rows())?).into();
    stats["rows_out"] = rows_out.load(Relaxed).into();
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

fn session(query: &Query, resources: &Resources) -> Result<SessionContext> {
    let config = SessionConfig::new().with_target_partitions(resources.driver.threads()).with_information_schema(true);
    let builder = SessionStateBuilder::new().with_config(config).with_default_features();
    let builder = builder.with_runtime_env(resources.environment(query.stock)?);
    Ok(SessionContext::from(match &query.workers[..] {
        [] if query.stock => builder.build(),
        [] => builder.with_physical_optimizer_rule(Arc::new(PagestoreRule::new(&resources.pages))).build(),
        workers => cluster::distributing(builder, workers)?.build(),
    }))
}

/// Runs all statements but the last, and plans that.
async fn plan(query: &Query, context: &SessionContext, resources: &Resources) -> Result<Arc<dyn ExecutionPlan>> {
    cluster::check(&query.workers).await?;
    let mut statements = DFParser::parse_sql(query.sql.as_deref().unwrap_or(""))?;
    while let Some(statement) = statements.pop_front() {
        let frame = context.execute_logical_plan(context.state().statement_to_plan(statement).await?).await?;
        if !statements.is_empty() {
            futures::TryStreamExt::try_for_each(frame.execute_stream().await?, async |_| Ok(())).await?;
        } else if query.workers.is_empty() {
            return Ok(frame.create_physical_plan().await?);
        } else {
            let plan = frame.create_physical_plan().await?;
            return cluster::swap_outside_stages(plan, context.state().config_options(), &resources.pages);
        }
    }
    Err(Error::Invalid("-c needs a statement".into()).into())
}

fn write(batches: Batches, query: &Query, Resources { pages, driver, .. }: &Resources) -> pagestore_rows::Result<()> {
    let output = match query.output.as_ref().filter(|path| path.as_os_str() != "-") {
        Some(path) => Output::file(path),
        None if query.discard => return batches.drain(driver, &mut Discard),
        None if io::stdout().is_terminal() => return show(batches.driven_by(driver.clone())),
        None => Output::stream("standard output", io::stdout()),
    };
    output.open(pages, batches.schema())?.write(driver, batches)
}

fn show(batches: Batches) -> pagestore_rows::Result<()> {
    let (schema, mut head, mut rows) = (batches.schema(), Vec::<RecordBatch>::new(), 0);
    for batch in batches {
        let batch = batch?;
        head.extend((rows < TERMINAL_ROWS).then(|| batch.slice(0, batch.num_rows().min(TERMINAL_ROWS - rows))));
        rows += batch.num_rows();
    }
    let mut lines: Vec<_> =
        pretty_format_batches_with_schema(schema, &head)?.to_string().split('\n').map(printable).collect();
    if rows > TERMINAL_ROWS {
        lines
            .push(format!("The first {TERMINAL_ROWS} of {rows} rows. Write them all with -o FILE, or through a pipe."));
    }
    writeln!(io::stdout(), "{}", lines.join("\n"))
        .map_err(|error| Error::Write { path: "standard output".into(), source: error.into() })
}

fn total(plan: &Arc<dyn ExecutionPlan>, count: &dyn Fn(&dyn ExecutionPlan) -> Option<usize>) -> usize {
    count(&**plan).unwrap_or(0) + plan.children().into_iter().map(|child| total(child, count)).sum::<usize>()
}
