//! A `sum` that fails where DataFusion's wraps around, for the sums that our grouping does not compute.
//!
//! It is DataFusion's, on values of a type that is too wide to overflow. Only the total must fit the result's type.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options};
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF, Signature};
use pagestore_rows::Error;

use crate::errors::from_pagestore;

/// Registered in a session, it takes the place of `sum`.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct CheckedSum(Sum);

/// The types of one call.
#[derive(Debug)]
struct Widening {
    result: FieldRef,
    wide: FieldRef,
}

#[derive(Debug)]
struct Widened<A: ?Sized> {
    types: Widening,
    stock: Box<A>,
}

impl Widening {
    fn of(result: &FieldRef) -> Self {
        let wide = match *result.data_type() {
            DataType::Int64 | DataType::UInt64 | DataType::Duration(_) => DataType::Decimal128(38, 0),
            DataType::Decimal32(_, scale) | DataType::Decimal64(_, scale) => DataType::Decimal128(38, scale),
            // A shorter one has ten digits more than its values.
            DataType::Decimal128(38, scale) => DataType::Decimal256(76, scale),
            ref other => other.clone(),
        };
        Self { result: result.clone(), wide: Arc::new((**result).clone().with_data_type(wide)) }
    }

    fn widen(&self, values: &[ArrayRef]) -> Result<[ArrayRef; 1]> {
        Ok([cast(&cast(&values[0], &without_unit(values[0].data_type()))?, self.wide.data_type())?])
    }

    fn narrow(&self, totals: &ArrayRef) -> Result<ArrayRef> {
        let (column, data_type) = (self.result.name().clone(), self.result.data_type());
        let checked = CastOptions { safe: false, ..CastOptions::default() };
        let fitting = cast_with_options(totals, &without_unit(data_type), &checked)
            .map_err(|_| from_pagestore(Error::Overflow { column, data_type: data_type.clone() }))?;
        Ok(cast(&fitting, data_type)?)
    }

    /// `make` gives DataFusion's accumulator.
    fn around<A: ?Sized>(
        args: AccumulatorArgs,
        make: impl FnOnce(AccumulatorArgs) -> Result<Box<A>>,
    ) -> Result<Widened<A>> {
        let types = Self::of(&Arc::new((*args.return_field).clone().with_name(args.name)));
        Ok(Widened { stock: make(AccumulatorArgs { return_field: types.wide.clone(), ..args })?, types })
    }
}

/// Arrow casts a duration only to and from its count of ticks.
fn without_unit(data_type: &DataType) -> DataType {
    if let DataType::Duration(_) = data_type { DataType::Int64 } else { data_type.clone() }
}

impl AggregateUDFImpl for CheckedSum {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.0.state_fields(StateFieldsArgs { return_field: Widening::of(&args.return_field).wide, ..args })
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Widening::around(args, |args| self.0.accumulator(args))?))
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        // DataFusion has this for no wider type.
        if args.is_distinct {
            return self.0.create_sliding_accumulator(args);
        }
        Ok(Box::new(Widening::around(args, |args| self.0.create_sliding_accumulator(args))?))
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        self.0.groups_accumulator_supported(args)
    }

    fn create_groups_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Widening::around(args, |args| self.0.create_groups_accumulator(args))?))
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

impl Accumulator for Widened<dyn Accumulator> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.stock.update_batch(&self.types.widen(values)?)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.stock.retract_batch(&self.types.widen(values)?)
    }

    fn supports_retract_batch(&self) -> bool {
        self.stock.supports_retract_batch()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.types.narrow(&self.stock.evaluate()?.to_array()?)?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.stock.state()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.stock.merge_batch(states)
    }

    fn size(&self) -> usize {
        self.stock.size()
    }
}

impl GroupsAccumulator for Widened<dyn GroupsAccumulator> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.stock.update_batch(&self.types.widen(values)?, groups, filter, count)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        self.types.narrow(&self.stock.evaluate(emit_to)?)
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        self.stock.state(emit_to)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.stock.merge_batch(states, groups, count)
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        self.stock.convert_to_state(&self.types.widen(values)?, filter)
    }

    fn size(&self) -> usize {
        self.stock.size()
    }
}
