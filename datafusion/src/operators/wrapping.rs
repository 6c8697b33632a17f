//! DataFusion's sum of integers and decimals, which wraps around where ours is an error.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, FieldRef, Int64Type, UInt64Type};
use pagestore_aggregate::Accumulator;
use pagestore_rows::Result;

/// A sum that has the type of its input.
pub(super) struct WrappingSum(pub(super) DataType);

/// The low and the high half of the total, and whether there was a value.
type State = [u64; 3];

impl Accumulator for WrappingSum {
    type State = State;

    fn output_type(&self, _: &[FieldRef]) -> Result<DataType> {
        Ok(self.0.clone())
    }

    fn lift(&self, inputs: &[ArrayRef]) -> Result<Vec<State>> {
        fn states<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &ArrayRef) -> Vec<State> {
            array.as_primitive::<T>().iter().map(|value| value.map_or([0; 3], |value| state(value.into(), 1))).collect()
        }
        Ok(match self.0 {
            DataType::Int64 => states::<Int64Type>(&inputs[0]),
            DataType::UInt64 => states::<UInt64Type>(&inputs[0]),
            _ => states::<Decimal128Type>(&inputs[0]),
        })
    }

    fn combine(&self, own: &mut State, other: &State) {
        *own = state(total(own).wrapping_add(total(other)), own[2] | other[2]);
    }

    fn finish(&self, states: &[State]) -> Result<ArrayRef> {
        let totals = states.iter().map(|state| (state[2] != 0).then(|| total(state)));
        Ok(match self.0 {
            DataType::Int64 => {
                Arc::new(PrimitiveArray::<Int64Type>::from_iter(totals.map(|total| Some(total? as i64))))
            }
            DataType::UInt64 => {
                Arc::new(PrimitiveArray::<UInt64Type>::from_iter(totals.map(|total| Some(total? as u64))))
            }
            _ => Arc::new(PrimitiveArray::<Decimal128Type>::from_iter(totals).with_data_type(self.0.clone())),
        })
    }
}

fn state(total: i128, has_value: u64) -> State {
    [total as u64, (total >> 64) as u64, has_value]
}

fn total(state: &State) -> i128 {
    i128::from(state[1] as i64) << 64 | i128::from(state[0])
}
