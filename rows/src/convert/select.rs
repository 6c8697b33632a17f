//! Some rows of an array.
#![allow(unsafe_code)]

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, GenericByteViewArray, PrimitiveArray, UInt32Array, downcast_primitive_array,
};
use arrow::compute::take;
use arrow::datatypes::{ArrowPrimitiveType, ByteViewType, DataType};

use crate::Result;
use crate::cpu::gather;

/// As Arrow's `take`, but it prefetches in an array that is larger than the cache. Views keep their buffers.
///
/// # Errors
/// If Arrow cannot take rows from such an array.
///
/// # Panics
/// If one of the `rows` is out of bounds.
pub fn select_rows(array: &dyn Array, rows: &UInt32Array) -> Result<ArrayRef> {
    let plain = (array.null_count() == 0 && rows.null_count() == 0).then(|| {
        downcast_primitive_array! {
            array => select_values(array, rows.values()),
            DataType::Utf8View => select_views(array.as_string_view(), rows.values()),
            DataType::BinaryView => select_views(array.as_binary_view(), rows.values()),
            _ => None,
        }
    });
    plain.flatten().map_or_else(|| Ok(take(array, rows, None)?), Ok)
}

fn select_values<T: ArrowPrimitiveType>(array: &PrimitiveArray<T>, rows: &[u32]) -> Option<ArrayRef> {
    let mut values = Vec::new();
    gather(array.values(), rows, &mut values)?;
    Some(Arc::new(PrimitiveArray::<T>::new(values.into(), None).with_data_type(array.data_type().clone())))
}

fn select_views<T: ByteViewType>(array: &GenericByteViewArray<T>, rows: &[u32]) -> Option<ArrayRef> {
    let mut views = Vec::new();
    gather(array.views(), rows, &mut views)?;
    // SAFETY: each view is one of `array`, whose buffers it keeps.
    Some(Arc::new(unsafe {
        GenericByteViewArray::<T>::new_unchecked(views.into(), array.data_buffers().to_vec(), None)
    }))
}
