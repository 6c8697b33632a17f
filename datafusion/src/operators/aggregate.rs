//! `AggregateExec`. Its two phases become one operator, unless something else stands between them, such as a network.

use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use pagestore_aggregate::Aggregate;

use super::floats::{self, Use};
use super::functions::{Call, Input};
use super::projection::Projection;
use super::{Operator, Replacement, below_exchanges, listed};
use crate::exec::Plan;

pub(super) fn replacement(plan: &Plan) -> Option<Replacement> {
    let last = plan.downcast_ref::<AggregateExec>()?;
    let below = below_exchanges(last.input()).downcast_ref::<AggregateExec>();
    let first = below.filter(|below| takes_states(last) && *below.mode() == AggregateMode::Partial).unwrap_or(last);
    let groups = first.group_expr();
    // Groups that come in order need no table, so DataFusion streams them in constant memory.
    let is_streamed = *last.input_order_mode() == InputOrderMode::Sorted && !groups.expr().is_empty();
    if is_streamed || groups.has_grouping_set() || groups.expr().is_empty() && first.aggr_expr().is_empty() {
        return None;
    }
    let gives_states = matches!(last.mode(), AggregateMode::Partial | AggregateMode::PartialReduce);
    let input = below_exchanges(first.input());
    let mut columns = Projection::of(input, "c");

    let (mut keys, mut key_types) = (Vec::new(), Vec::new());
    for (at, (key, _)) in groups.expr().iter().enumerate() {
        keys.push(
            pagestore_aggregate::GroupKey::column(columns.add(key, Use::Equality, None)?).named(format!("key{at}")),
        );
        key_types.push(columns.type_of(key)?);
    }
    let (mut calls, mut functions, mut next_state) = (Vec::new(), Vec::new(), keys.len());
    for (stock, condition) in first.aggr_expr().iter().zip(first.filter_expr()) {
        let source = if takes_states(first) { Input::States(next_state) } else { Input::Rows(condition.as_ref()) };
        let (call, own) = Call::new(stock, source, gives_states, &mut columns)?;
        next_state += own.len();
        functions.extend(own);
        calls.push(call);
    }
    let aggregate = Aggregate::by(keys).compute(functions);
    aggregate.output_schema(&columns.schema()).ok()?;

    let phase = match (takes_states(first), gives_states) {
        (false, false) => "",
        (false, true) => "phase=partial, ",
        (true, true) => "phase=merge, ",
        (true, false) => "phase=final, ",
    };
    let (by, compute) = (
        listed(groups.expr().iter().map(|(_, name)| name)),
        listed(first.aggr_expr().iter().map(|stock| stock.name())),
    );
    let operator = Operator {
        name: "PagestoreAggregate",
        description: format!("{phase}by={by}, compute={compute}"),
        order: None,
        inputs: vec![columns],
        start: Box::new(move |pages, mut inputs| aggregate.run(pages, inputs.remove(0))),
        finish: Box::new(move |batch| {
            let (keys, mut results) = batch.columns().split_at(key_types.len());
            let mut columns: Vec<_> =
                keys.iter().zip(&key_types).map(|(key, original)| floats::decode(key, original)).collect();
            calls.iter().try_for_each(|call| call.finish(&mut results, &mut columns))?;
            Ok(columns)
        }),
    };
    Some(Replacement { operator, inputs: vec![input.clone()], limit: None })
}

fn takes_states(aggregate: &AggregateExec) -> bool {
    matches!(aggregate.mode(), AggregateMode::Final | AggregateMode::FinalPartitioned | AggregateMode::PartialReduce)
}
