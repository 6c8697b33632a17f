//! Translates DataFusion's operators into ours. Each function gives nothing for what must stay with DataFusion.

mod aggregate;
mod correlation;
mod decimals;
mod dynamic;
mod firsts;
mod floats;
mod functions;
mod join;
mod projection;
mod sort;
mod substr;
mod window;

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, SchemaRef};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use pagestore_rows::convert::widen_decimals;
use pagestore_rows::{Batches, BufferManager, Result};

pub(crate) use self::functions::{keeps_all_values, makes_a_list};
use self::projection::Projection;
pub(crate) use self::projection::evaluate;
pub(crate) use self::sort::sort;
pub use self::window::{may_have_filter, udf_of};
use crate::compact::{compact_schema, conform_columns, conformed};
use crate::exec::Plan;
use crate::feed::Feeds;
use crate::promises::Reliance;

type Expression = Arc<dyn PhysicalExpr>;
type Start = Box<dyn Fn(&BufferManager, Vec<Batches>) -> Result<Batches> + Send + Sync>;
type Finish = Arc<dyn Fn(RecordBatch) -> Result<Vec<ArrayRef>> + Send + Sync>;

/// One of our operators, between the columns that it needs and the columns that DataFusion expects.
pub(crate) struct Operator {
    pub(crate) name: &'static str,
    pub(crate) description: String,
    pub(crate) order: Option<LexOrdering>,
    /// Its rows are in the very order of those that it replaces, so what follows from that order holds too.
    pub(crate) keeps_all_orders: bool,
    inputs: Vec<Projection>,
    start: Start,
    /// Without one, its columns are those that DataFusion expects.
    finish: Option<Finish>,
}

pub(crate) struct Replacement {
    pub(crate) operator: Operator,
    pub(crate) inputs: Vec<Plan>,
    /// A limit that the operator does not apply itself.
    pub(crate) limit: Option<usize>,
}

pub(crate) fn replacement(plan: &Plan, reliance: Reliance) -> Option<Replacement> {
    let found = sort::replacement(plan).or_else(|| aggregate::replacement(plan)).or_else(|| join::replacement(plan));
    found.or_else(|| window::replacement(plan, reliance))
}

impl Operator {
    /// Its rows have the `declared` types, or [compact](crate::compact) ones.
    pub(crate) fn run(
        &self,
        pages: &BufferManager,
        inputs: &[Plan],
        feeds: &mut Feeds,
        declared: SchemaRef,
    ) -> Result<Batches> {
        let inputs = self.inputs.iter().zip(inputs);
        let inputs = inputs.map(|(columns, input)| Ok(columns.apply(feeds.rows_of(input, &columns.grouped_by)?)));
        let batches = (self.start)(pages, inputs.collect::<Result<_>>()?)?;
        let Some(finish) = self.finish.clone() else {
            let origins = Vec::from_iter((0..declared.fields().len()).map(Some));
            let schema = compact_schema(&batches.schema(), &declared, &origins);
            return Ok(conformed(batches, schema));
        };
        Ok(batches.map_batches(declared.clone(), move |batch| {
            let rows = batch.num_rows();
            conform_columns(finish(batch)?, &declared, rows)
        }))
    }

    pub(crate) fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.inputs.iter().flat_map(Projection::expressions)
    }
}

/// Our operators share one job among all threads, so moving rows between partitions first is wasted work.
fn below_exchanges(mut plan: &Plan) -> &Plan {
    while plan.is::<RepartitionExec>() || plan.is::<CoalescePartitionsExec>() && plan.fetch().is_none() {
        plan = plan.children()[0];
    }
    plan
}

pub(crate) fn conform(array: ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    Ok(match (array.data_type(), wanted) {
        (given, _) if given == wanted => array,
        // DataFusion does not check that a sum keeps to its precision.
        (DataType::Decimal128(_, given), DataType::Decimal128(_, scale)) if given == scale => {
            Arc::new(array.as_primitive::<Decimal128Type>().clone().with_data_type(wanted.clone()))
        }
        _ if let Some(wide) = widen_decimals(&array, wanted) => wide,
        _ => cast_with_options(&array, wanted, &CastOptions { safe: false, ..CastOptions::default() })?,
    })
}

fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    format!("[{}]", items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", "))
}
