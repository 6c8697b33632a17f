//! Floats as integers that compare as DataFusion compares floats.
//!
//! DataFusion orders them by IEEE's total order, in which -0.0 is less than 0.0 and NaNs have signs. As keys of a
//! grouping or a join, the two zeros are equal, and NaNs are equal if their bits are. Our operators differ in both.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Float32Type, Float64Type, Int32Type, Int64Type};

/// What an operator does with a column.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    /// Nothing that depends on how floats compare.
    Value,
    Order,
    Equality,
}

pub(super) fn coded_type(data_type: &DataType, purpose: Use) -> DataType {
    match data_type {
        DataType::Float32 if purpose != Use::Value => DataType::Int32,
        DataType::Float64 if purpose != Use::Value => DataType::Int64,
        other => other.clone(),
    }
}

pub(super) fn encode(array: ArrayRef, purpose: Use) -> ArrayRef {
    let joins_zeros = purpose == Use::Equality;
    match array.data_type() {
        _ if purpose == Use::Value => array,
        DataType::Float32 => Arc::new(array.as_primitive::<Float32Type>().unary::<_, Int32Type>(|float| {
            if joins_zeros && float == 0.0 { 0 } else { flip_32(float.to_bits() as i32) }
        })),
        DataType::Float64 => Arc::new(array.as_primitive::<Float64Type>().unary::<_, Int64Type>(|float| {
            if joins_zeros && float == 0.0 { 0 } else { flip_64(float.to_bits() as i64) }
        })),
        _ => array,
    }
}

/// `array` as it was before it was encoded, when it had the type `original`.
pub(super) fn decode(array: &ArrayRef, original: &DataType) -> ArrayRef {
    match (array.data_type(), original) {
        (DataType::Int32, DataType::Float32) => Arc::new(
            array.as_primitive::<Int32Type>().unary::<_, Float32Type>(|code| f32::from_bits(flip_32(code) as u32)),
        ),
        (DataType::Int64, DataType::Float64) => Arc::new(
            array.as_primitive::<Int64Type>().unary::<_, Float64Type>(|code| f64::from_bits(flip_64(code) as u64)),
        ),
        _ => array.clone(),
    }
}

/// Reverses the order of negative numbers. It is its own inverse.
fn flip_32(bits: i32) -> i32 {
    bits ^ ((bits >> 31) & i32::MAX)
}

fn flip_64(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}
