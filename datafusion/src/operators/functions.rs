//! DataFusion's aggregate functions as ours: one of ours for each column of the function's state.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::{is_null, nullif};
use datafusion::arrow::datatypes::DataType;
use datafusion::functions_aggregate::{average, bool_and_or, count, min_max, stddev, sum, variance};
use datafusion::logical_expr::{AggregateUDFImpl, EmitTo};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::{Column, Literal};
use pagestore_aggregate::Function;
use pagestore_rows::Result;

use super::floats::{self, Use};
use super::projection::Projection;
use super::{Expression, conform};
use crate::checked_sum::CheckedSum;
use crate::errors::from_datafusion;

/// What a function is computed from.
#[derive(Clone, Copy)]
pub(super) enum Input<'a> {
    /// Its arguments, in the rows for which the condition holds.
    Rows(Option<&'a Expression>),
    /// The states of an earlier phase, which start at this column.
    States(usize),
}

/// How the results of our functions become DataFusion's columns.
pub(super) struct Call {
    stock: Arc<AggregateFunctionExpr>,
    /// The type of each of our results.
    types: Vec<DataType>,
    gives_states: bool,
}

#[derive(Clone, Copy)]
enum Part {
    Count,
    Sum,
    Min,
    Max,
    /// Its state is not DataFusion's, so it must be computed in one phase.
    Whole(fn(String) -> Function, Use),
}

impl Call {
    pub(super) fn new(
        stock: &Arc<AggregateFunctionExpr>,
        input: Input<'_>,
        gives_states: bool,
        columns: &mut Projection,
    ) -> Option<(Self, Vec<Function>)> {
        let ([argument], parts) = (&stock.expressions()[..], parts_of(stock)?) else { return None };
        let types: Vec<DataType> = match parts[..] {
            [Part::Whole(..)] if gives_states || matches!(input, Input::States(_)) => return None,
            [_] if !gives_states => vec![stock.field().data_type().clone()],
            _ => stock.state_fields().ok()?.iter().map(|field| field.data_type().clone()).collect(),
        };
        if types.len() != parts.len()
            || !stock.order_bys().is_empty()
            || parts.len() > 1 && !stock.groups_accumulator_supported()
        {
            return None;
        }
        let function = |(at, (&part, state)): (usize, (&Part, &DataType))| match input {
            Input::Rows(condition) => part.of(argument, condition, state, columns),
            Input::States(first) => {
                let part = if matches!(part, Part::Count) { Part::Sum } else { part };
                part.of(&(Arc::new(Column::new("state", first + at)) as _), None, state, columns)
            }
        };
        let mut functions: Vec<_> = parts.iter().zip(&types).enumerate().map(function).collect::<Option<_>>()?;
        // An error shows the name of the last. The count of an average cannot overflow.
        let last = functions.pop()?.named(stock.name());
        let counts = functions.into_iter().map(|count| count.named(format!("count in {}", stock.name())));
        let functions = counts.chain([last]).collect();
        Some((Self { stock: stock.clone(), types, gives_states }, functions))
    }

    /// Takes its own from the front of `results`.
    pub(super) fn finish(&self, results: &mut &[ArrayRef], columns: &mut Vec<ArrayRef>) -> Result<()> {
        let own;
        (own, *results) = results.split_at(self.types.len());
        let own = own.iter().zip(&self.types).map(|(array, state)| conform(floats::decode(array, state), state));
        let mut states = own.collect::<Result<Vec<_>>>()?;
        if let [count, sum] = &mut states[..] {
            *count = nullif(count, &is_null(sum)?)?;
            if !self.gives_states {
                // DataFusion divides, so that an average of decimals has its scale and its rounding.
                let groups = Vec::from_iter(0..sum.len());
                let average = self.stock.create_groups_accumulator().and_then(|mut average| {
                    average.merge_batch(&states, &groups, groups.len())?;
                    average.evaluate(EmitTo::All)
                });
                states = vec![average.map_err(from_datafusion)?];
            }
        }
        columns.extend(states);
        Ok(())
    }
}

/// A function is known by its type. Another of the same name may mean something else.
fn parts_of(stock: &AggregateFunctionExpr) -> Option<Vec<Part>> {
    fn is<T: AggregateUDFImpl>(stock: &AggregateFunctionExpr) -> bool {
        stock.fun().inner().is::<T>()
    }
    let spread = |function| Some(vec![Part::Whole(function, Use::Value)]);
    match () {
        _ if is::<min_max::Min>(stock) || is::<bool_and_or::BoolAnd>(stock) => Some(vec![Part::Min]),
        _ if is::<min_max::Max>(stock) || is::<bool_and_or::BoolOr>(stock) => Some(vec![Part::Max]),
        _ if stock.is_distinct() => {
            is::<count::Count>(stock).then(|| vec![Part::Whole(Function::count_distinct, Use::Order)])
        }
        _ if is::<count::Count>(stock) => Some(vec![Part::Count]),
        _ if is::<sum::Sum>(stock) || is::<CheckedSum>(stock) => Some(vec![Part::Sum]),
        _ if is::<average::Avg>(stock) => Some(vec![Part::Count, Part::Sum]),
        _ if is::<variance::VarianceSample>(stock) => spread(Function::var_samp),
        _ if is::<variance::VariancePopulation>(stock) => spread(Function::var_pop),
        _ if is::<stddev::Stddev>(stock) => spread(Function::stddev_samp),
        _ if is::<stddev::StddevPop>(stock) => spread(Function::stddev_pop),
        _ => None,
    }
}

impl Part {
    fn of(
        self,
        argument: &Expression,
        condition: Option<&Expression>,
        state: &DataType,
        columns: &mut Projection,
    ) -> Option<Function> {
        let given = columns.type_of(argument)?;
        let is_everywhere = argument.downcast_ref::<Literal>().is_some_and(|literal| !literal.value().is_null());
        let mut column = |purpose| columns.add(argument, purpose, condition);
        match (self, &given, state) {
            (Self::Count, ..) if is_everywhere && condition.is_none() => Some(Function::count_rows()),
            (_, DataType::Null | DataType::Union(..) | DataType::RunEndEncoded(..), _) => None,
            (Self::Count, ..) => column(Use::Value).map(Function::count),
            (Self::Whole(function, purpose), ..) => column(purpose).map(function),
            (Self::Min | Self::Max, ..) if given.is_nested() => None,
            (Self::Min, ..) => column(Use::Order).map(Function::min),
            (Self::Max, ..) => column(Use::Order).map(Function::max),
            (Self::Sum, DataType::Float64, DataType::Float64) => column(Use::Value).map(Function::sum),
            (Self::Sum, given, state) if is_exact(given) && is_exact(state) => column(Use::Value).map(Function::sum),
            (Self::Sum, ..) => None,
        }
    }
}

fn is_exact(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Int64 | DataType::UInt64 | DataType::Decimal128(..) | DataType::Decimal256(..))
}
