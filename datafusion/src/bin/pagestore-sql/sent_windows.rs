//! Keeps what DataFusion leaves out when it sends a window to a worker: `IGNORE NULLS`, that its planner has reversed a
//! function, and that a key is constant. It also leaves out a `FILTER`, so one that is still there is refused.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::functions_window::all_default_window_functions;
use datafusion::logical_expr::function::{ExpressionArgs, PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{PartitionEvaluator, Signature, WindowUDF, WindowUDFImpl};
use datafusion::physical_expr::expressions::{Literal, lit};
use datafusion::physical_expr::window::{StandardWindowExpr, WindowExpr};
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, WindowUDFExpr, create_udwf_window_expr};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, PhysicalExpr};
use pagestore_datafusion::internal::{may_have_filter, udf_of};

type Plan = Arc<dyn ExecutionPlan>;
type Call = Arc<dyn WindowExpr>;

/// For a plan that will be cut into stages.
#[derive(Debug)]
pub struct SentWindows;

/// A function with `IGNORE NULLS` in its name.
#[derive(Debug, PartialEq, Eq, Hash)]
struct IgnoringNulls {
    function: Arc<WindowUDF>,
    name: String,
}

/// A worker finds them by name.
pub fn functions() -> impl Iterator<Item = Arc<WindowUDF>> {
    all_default_window_functions().into_iter().map(ignoring_nulls)
}

fn ignoring_nulls(function: Arc<WindowUDF>) -> Arc<WindowUDF> {
    Arc::new(IgnoringNulls { name: format!("{}_ignore_nulls", function.name()), function }.into())
}

impl PhysicalOptimizerRule for SentWindows {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(|node| Ok(sendable(&node)?.map_or(Transformed::no(node), Transformed::yes))).data()
    }

    fn name(&self) -> &str {
        "pagestore_sent_windows"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn sendable(plan: &Plan) -> Result<Option<Plan>> {
    let spelled = |calls: &[Call]| -> Result<Vec<Call>> {
        calls.iter().map(|call| spelled_out(call, &plan.children()[0].schema())).collect()
    };
    if let Some(window) = plan.downcast_ref::<BoundedWindowAggExec>() {
        let (calls, is_partitioned) = (spelled(window.window_expr())?, !window.partition_keys().is_empty());
        let (input, mode) = (by_all_keys(window.input(), &calls[0]), window.input_order_mode.clone());
        return Ok(Some(Arc::new(BoundedWindowAggExec::try_new(calls, input, mode, is_partitioned)?)));
    }
    let Some(window) = plan.downcast_ref::<WindowAggExec>() else { return Ok(None) };
    let (calls, is_partitioned) = (spelled(window.window_expr())?, !window.partition_keys().is_empty());
    let input = by_all_keys(window.input(), &calls[0]);
    Ok(Some(Arc::new(WindowAggExec::try_new(calls, input, is_partitioned)?)))
}

/// The planner sorts by no key that it knows to be constant. A worker does not know that, and would miss the order.
fn by_all_keys(input: &Plan, call: &Call) -> Plan {
    let is_constant = |key: &&Arc<dyn PhysicalExpr>| input.equivalence_properties().is_expr_constant(key).is_some();
    let constants = call.partition_by().iter().filter(is_constant).cloned().map(PhysicalSortExpr::new_default);
    let Some(mut order) = LexOrdering::new(constants) else { return input.clone() };
    order.extend(input.output_ordering().into_iter().flatten().cloned());
    let sort = input.downcast_ref::<SortExec>().filter(|sort| sort.fetch().is_none());
    Arc::new(SortExec::new(order, sort.map_or(input, SortExec::input).clone()).with_preserve_partitioning(true))
}

/// The same call, with all that it means in its function and its arguments.
fn spelled_out(call: &Call, input: &Schema) -> Result<Call> {
    if may_have_filter(&**call) {
        return plan_err!("the FILTER of {} cannot be sent to a worker: leave out --workers", call.name());
    }
    let Some(udf) = udf_of(&**call) else { return Ok(call.clone()) };
    let Some((is_reversed, ignores_nulls)) = flags_of(udf) else {
        return plan_err!("{} cannot be sent to a worker: leave out --workers", call.name());
    };
    let (mut function, mut arguments) = (udf.fun().clone(), udf.args().to_vec());
    if is_reversed && ["lag", "lead", "nth_value"].contains(&function.name()) {
        arguments.resize(arguments.len().max(2), lit(1));
        arguments[1] = negated(&arguments[1])?;
    }
    if ignores_nulls {
        function = ignoring_nulls(function);
    }
    let udf = create_udwf_window_expr(&function, &arguments, input, call.name().into(), false)?;
    Ok(Arc::new(StandardWindowExpr::new(udf, call.partition_by(), call.order_by(), call.get_window_frame().clone())))
}

/// Whether `udf` is reversed, and whether it ignores NULLs. Only its debug form shows that, so a change there gives nothing.
fn flags_of(udf: &WindowUDFExpr) -> Option<(bool, bool)> {
    let shown = format!("{udf:?}");
    let (_, flags) = shown.strip_suffix(" }")?.rsplit_once("is_reversed: ")?;
    let (is_reversed, ignores_nulls) = flags.split_once(", ignore_nulls: ")?;
    Some((is_reversed.parse().ok()?, ignores_nulls.parse().ok()?))
}

fn negated(offset: &Arc<dyn PhysicalExpr>) -> Result<Arc<dyn PhysicalExpr>> {
    match offset.downcast_ref::<Literal>().map(|offset| offset.value().cast_to(&DataType::Int64)).transpose()? {
        Some(ScalarValue::Int64(Some(rows))) => Ok(lit(rows.wrapping_neg())),
        _ => plan_err!("the offset {offset} is no whole number"),
    }
}

impl WindowUDFImpl for IgnoringNulls {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        self.function.signature()
    }

    fn expressions(&self, arguments: ExpressionArgs) -> Vec<Arc<dyn PhysicalExpr>> {
        self.function.expressions(arguments)
    }

    fn partition_evaluator(&self, call: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        let call = PartitionEvaluatorArgs::new(call.input_exprs(), call.input_fields(), false, true);
        self.function.partition_evaluator_factory(call)
    }

    fn field(&self, call: WindowUDFFieldArgs) -> Result<FieldRef> {
        self.function.field(call)
    }
}
