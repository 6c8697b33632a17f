//! Makes floats that are equal as keys equal as bits: -0.0 becomes 0.0, and all NaNs become one.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Float16Type, Float32Type, Float64Type};

use super::{children, map_children, value_type};
use crate::Result;

type Half = <Float16Type as ArrowPrimitiveType>::Native;

/// Whether there is a float anywhere in the type.
pub fn has_floats(data_type: &DataType) -> bool {
    value_type(data_type).is_floating() || children(data_type).iter().any(|field| has_floats(field.data_type()))
}

/// `array` with every float in it, however deep, in its canonical form. That NaN is the positive one.
pub fn canonical_floats(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Float16 => map::<Float16Type>(array, |x| if x.is_nan() { Half::NAN } else { x + Half::ZERO }),
        DataType::Float32 => map::<Float32Type>(array, |x| if x.is_nan() { f32::NAN.abs() } else { x + 0.0 }),
        DataType::Float64 => map::<Float64Type>(array, |x| if x.is_nan() { f64::NAN.abs() } else { x + 0.0 }),
        DataType::Dictionary(_, values) if has_floats(values) => {
            let dictionary = array.as_any_dictionary();
            dictionary.with_values(canonical_floats(dictionary.values())?)
        }
        nested if has_floats(nested) => map_children(array, nested, &mut canonical_floats)?,
        _ => array.clone(),
    })
}

fn map<T: ArrowPrimitiveType>(array: &ArrayRef, canonical: impl Fn(T::Native) -> T::Native) -> ArrayRef {
    Arc::new(array.as_primitive::<T>().unary::<_, T>(canonical))
}
