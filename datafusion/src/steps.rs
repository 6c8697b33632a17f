//! DataFusion's filters, projections and exchanges, run on the threads of the operator above them.

use datafusion::arrow::array::AsArray;
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::DataType;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use pagestore_rows::{Batches, Result};

use crate::compact::{Widening, compact_schema, conform_columns};
use crate::exec::Plan;
use crate::operators::{conform, evaluate};

/// Whether `plan` passes batches on as they come, whichever partition they are in.
pub(crate) fn is_exchange(plan: &Plan) -> bool {
    let merges_one =
        plan.is::<SortPreservingMergeExec>() && plan.children()[0].output_partitioning().partition_count() == 1;
    (plan.is::<RepartitionExec>() || plan.is::<CoalescePartitionsExec>() || plan.is::<CooperativeExec>() || merges_one)
        && plan.fetch().is_none()
}

pub(crate) fn is_step(plan: &Plan) -> bool {
    is_exchange(plan) || plan.is::<ProjectionExec>() || plan.is::<FilterExec>() && plan.fetch().is_none()
}

/// For each column of `step`, the column of its input whose values it has.
pub(crate) fn origins(step: &Plan) -> Vec<Option<usize>> {
    if let Some(projection) = step.downcast_ref::<ProjectionExec>() {
        return projection.expr().iter().map(|column| column.expr.downcast_ref().map(Column::index)).collect();
    }
    match step.downcast_ref::<FilterExec>().and_then(|filter| filter.projection().as_deref()) {
        Some(kept) => kept.iter().copied().map(Some).collect(),
        None => (0..step.schema().fields().len()).map(Some).collect(),
    }
}

/// What `step` makes of its input's `rows`.
pub(crate) fn apply(step: &Plan, rows: Batches) -> Batches {
    let (given, declared, origins) = (rows.schema(), step.children()[0].schema(), origins(step));
    let schema = compact_schema(&given, &step.schema(), &origins);
    if let Some(projection) = step.downcast_ref::<ProjectionExec>() {
        let expressions: Vec<_> = projection.expr().iter().map(|column| column.expr.clone()).collect();
        let widening = Widening::new(&given, &declared, expressions.iter().filter(|own| !own.is::<Column>()));
        return rows.map_columns(schema.clone(), origins, move |batch| {
            let wide = widening.apply(&batch)?;
            let columns = expressions.iter().map(|own| evaluate(own, if own.is::<Column>() { &batch } else { &wide }));
            conform_columns(columns.collect::<Result<_>>()?, &schema, batch.num_rows())
        });
    }
    let Some(filter) = step.downcast_ref::<FilterExec>() else { return rows };
    let (predicate, kept) = (filter.predicate().clone(), Vec::from_iter(origins.iter().flatten().copied()));
    let widening = Widening::new(&given, &declared, [&predicate]);
    rows.map_columns(schema, origins, move |batch| {
        let holds = conform(evaluate(&predicate, &widening.apply(&batch)?)?, &DataType::Boolean)?;
        Ok(filter_record_batch(&batch.project(&kept)?, holds.as_boolean())?)
    })
}
