//! Integers, dates, times and short decimals as their distance from the least, in fewer bytes.

use std::ops::RangeInclusive;

use arrow::array::{Array, ArrayData, ArrayRef, make_array};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};

use super::narrowing::MISFIT;
use crate::Result;
use crate::cpu::vectorized;

/// Code 0 is NULL, and code 1 the least value.
#[derive(Clone, Copy, Debug)]
pub(super) struct Offsets {
    least: i64,
    /// How many values have a code.
    count: u32,
}

/// The values of an array as Arrow stores them. Unsigned ones beyond the signed range count as negative.
enum Integers {
    Four(ScalarBuffer<i32>),
    Eight(ScalarBuffer<i64>),
}

fn integers_of(array: &dyn Array) -> Option<Integers> {
    let data_type = array.data_type();
    let width = data_type
        .primitive_width()
        .filter(|_| !data_type.is_floating() && !matches!(data_type, DataType::Interval(_)))?;
    let data = array.to_data();
    match width {
        4 => Some(Integers::Four(ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len()))),
        8 => Some(Integers::Eight(ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len()))),
        _ => None,
    }
}

/// The least and the greatest value, if the array has some and they are such integers.
pub(super) fn range_of(array: &dyn Array) -> Option<RangeInclusive<i64>> {
    fn of<T: ArrowNativeType + Ord + Into<i64>>(
        values: &[T],
        nulls: Option<&NullBuffer>,
    ) -> Option<RangeInclusive<i64>> {
        let (least, greatest) = match nulls {
            None => vectorized(
                #[inline(always)]
                || (values.iter().copied().min(), values.iter().copied().max()),
            ),
            Some(nulls) => {
                let present = || nulls.valid_indices().map(|row| values[row]);
                (present().min(), present().max())
            }
        };
        Some(least?.into()..=greatest?.into())
    }
    match integers_of(array)? {
        Integers::Four(values) => of(&values, array.nulls()),
        Integers::Eight(values) => of(&values, array.nulls()),
    }
}

impl Offsets {
    /// For values like `sample` within `range`, if codes of 32 bits are enough.
    pub(super) fn new(sample: &dyn Array, range: RangeInclusive<i64>) -> Option<Self> {
        integers_of(sample)?;
        let count = u32::try_from(range.end().checked_sub(*range.start())?).ok()?.checked_add(2)? - 1;
        Some(Self { least: *range.start(), count })
    }

    pub(super) fn greatest_code(self) -> u32 {
        self.count
    }

    /// Appends the code of each value. One outside the range gets [`MISFIT`].
    pub(super) fn encode(self, array: &dyn Array, codes: &mut Vec<u32>) {
        let Self { least, count } = self;
        let code = move |value: i64| {
            let distance = value.wrapping_sub(least) as u64;
            if distance < count.into() { distance as u32 + 1 } else { MISFIT }
        };
        let integers = integers_of(array).expect("the column has the type of its sample");
        vectorized(
            #[inline(always)]
            || match &integers {
                Integers::Four(values) => codes.extend(values.iter().map(|&value| code(value.into()))),
                Integers::Eight(values) => codes.extend(values.iter().map(|&value| code(value))),
            },
        );
    }

    pub(super) fn decode(
        self,
        codes: impl ExactSizeIterator<Item = u32>,
        nulls: Option<NullBuffer>,
        data_type: &DataType,
    ) -> Result<ArrayRef> {
        let len = codes.len();
        let values = codes.map(|code| self.least.wrapping_add(i64::from(code) - 1));
        let buffer = match data_type.primitive_width() {
            Some(4) => Buffer::from_vec(values.map(|value| value as i32).collect()),
            _ => Buffer::from_vec(values.collect()),
        };
        Ok(make_array(ArrayData::builder(data_type.clone()).len(len).nulls(nulls).add_buffer(buffer).build()?))
    }
}
