//! Arguments of any numeric type, in the few types that states compute with.

use pagestore_rows::arrow::array::{ArrayRef, AsArray, downcast_integer_array};
use pagestore_rows::arrow::buffer::ScalarBuffer;
use pagestore_rows::arrow::compute::cast;
use pagestore_rows::arrow::datatypes::{
    ArrowNativeType, DataType, Decimal32Type, Decimal64Type, Field, Float32Type, Float64Type, Int32Type, Int64Type,
};
use pagestore_rows::types::value_type;
use pagestore_rows::{Error, Result};

/// Refuses a column that `function` cannot do arithmetic on.
pub(super) fn expect_number(field: &Field, function: &str) -> Result<()> {
    match value_type(field.data_type()) {
        DataType::Boolean | DataType::Null => Ok(()),
        number if number.is_numeric() => Ok(()),
        _ => Err(Error::UnsupportedType {
            column: field.name().clone(),
            data_type: field.data_type().clone(),
            reason: format!("{function} takes integers, decimals or floats"),
        }),
    }
}

/// Truth values, integers that fit, and the digits of short decimals.
pub(super) fn integers(array: &ArrayRef) -> ScalarBuffer<i64> {
    match array.data_type() {
        DataType::Int64 => array.as_primitive::<Int64Type>().values().clone(),
        DataType::Decimal64(..) => array.as_primitive::<Decimal64Type>().values().clone(),
        DataType::Decimal32(..) => array.as_primitive::<Decimal32Type>().values().iter().map(|&x| x.into()).collect(),
        DataType::Boolean => array.as_boolean().values().iter().map(i64::from).collect(),
        _ => downcast_integer_array! {
            array => array.values().iter().map(|x| x.to_i64().unwrap_or_default()).collect(),
            other => unreachable!("{other} was not bound as an integer"),
        },
    }
}

/// The nearest floats.
pub(super) fn floats(array: &ArrayRef) -> Result<ScalarBuffer<f64>> {
    // Arrow's casts look at every NULL, which the most common types need not wait for.
    Ok(match array.data_type() {
        DataType::Float64 => array.as_primitive::<Float64Type>().values().clone(),
        DataType::Float32 => array.as_primitive::<Float32Type>().values().iter().map(|&x| x.into()).collect(),
        DataType::Int32 => array.as_primitive::<Int32Type>().values().iter().map(|&x| x.into()).collect(),
        DataType::Int64 => array.as_primitive::<Int64Type>().values().iter().map(|&x| x as f64).collect(),
        _ => cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().values().clone(),
    })
}

const SIGN: u64 = 1 << 63;

/// A number in the order of the floats, with all NaNs as one after infinity.
#[inline(always)]
pub(super) fn rank_of(float: f64) -> u64 {
    let bits = if float.is_nan() { f64::NAN.abs() } else { float }.to_bits();
    bits ^ ((bits as i64 >> 63) as u64 | SIGN)
}

pub(super) fn float_of(rank: u64) -> f64 {
    f64::from_bits(rank ^ ((!rank as i64 >> 63) as u64 | SIGN))
}
