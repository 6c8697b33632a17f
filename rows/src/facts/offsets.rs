//! Integers, dates, times and decimals as their distance from the least, in fewer bytes.

use std::ops::RangeInclusive;

use arrow::array::{Array, ArrayData, ArrayRef, make_array};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};

use crate::Result;
use crate::cpu::vectorized;

/// Numbers the integers of a range from 1 on, so that they can be stored in few bytes or be places in an array.
///
/// Values count as the signed integers with their bits, so the upper half of an unsigned type is negative.
///
/// ```
/// use pagestore_rows::Offsets;
/// use pagestore_rows::arrow::array::{Array, Int64Array};
///
/// let years = Int64Array::from(vec![Some(2001), None, Some(1999)]);
/// let offsets = Offsets::new(years.data_type(), 2000..=2030).unwrap();
/// let mut places = Vec::new();
/// offsets.places(&years, &mut places);
/// assert_eq!(places, [2, 0, offsets.count() + 1]);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Offsets {
    least: i64,
    count: u32,
}

/// The bytes of a value, if it is such an integer.
fn width_of(data_type: &DataType) -> Option<usize> {
    let is_integer = !data_type.is_floating() && !matches!(data_type, DataType::Interval(_));
    data_type.primitive_width().filter(|&width| is_integer && width <= size_of::<i128>())
}

/// Evaluates `$visit` with `$values` as the integers of `$array`.
macro_rules! with_integers {
    ($array:expr, $width:expr, $values:ident => $visit:expr) => {{
        let data = $array.to_data();
        match $width {
            1 => with_integers!(@ data, i8, $values => $visit),
            2 => with_integers!(@ data, i16, $values => $visit),
            4 => with_integers!(@ data, i32, $values => $visit),
            8 => with_integers!(@ data, i64, $values => $visit),
            _ => with_integers!(@ data, i128, $values => $visit),
        }
    }};
    (@ $data:ident, $type:ty, $values:ident => $visit:expr) => {{
        let $values = &$data.buffer::<$type>(0)[..$data.len()];
        $visit
    }};
}

/// The least and the greatest value, if the array has some and they are such integers.
pub(super) fn range_of(array: &dyn Array) -> Option<RangeInclusive<i64>> {
    fn of<T: ArrowNativeType + Ord>(values: &[T], nulls: Option<&NullBuffer>) -> Option<RangeInclusive<i64>> {
        let widen = |(least, greatest): (T, T), value: T| (least.min(value), greatest.max(value));
        let (least, greatest) = match nulls {
            None => {
                let first = *values.first()?;
                vectorized(
                    #[inline(always)]
                    || values.iter().copied().fold((first, first), widen),
                )
            }
            Some(nulls) => {
                let first = values[nulls.valid_indices().next()?];
                nulls.valid_indices().map(|row| values[row]).fold((first, first), widen)
            }
        };
        Some(least.to_i64()?..=greatest.to_i64()?)
    }
    with_integers!(array, width_of(array.data_type())?, values => of(values, array.nulls()))
}

impl Offsets {
    /// For values of `data_type` within `range`, if they are such integers and 32 bits are enough.
    pub fn new(data_type: &DataType, range: RangeInclusive<i64>) -> Option<Self> {
        width_of(data_type)?;
        // Codes for NULL and for a misfit must be left.
        let count = u32::try_from(range.end().checked_sub(*range.start())?).ok()?.checked_add(3)? - 2;
        Some(Self { least: *range.start(), count })
    }

    /// How many values the range has.
    pub fn count(self) -> u32 {
        self.count
    }

    /// Replaces `places` by one for each value of `array`: 0 for NULL, and `count + 1` for any outside the range.
    ///
    /// # Panics
    /// If the array has no such integers.
    pub fn places(self, array: &dyn Array, places: &mut Vec<u32>) {
        places.clear();
        self.encode(array, self.count + 1, places);
        if let Some(nulls) = array.nulls() {
            (!nulls.inner()).set_indices().for_each(|row| places[row] = 0);
        }
    }

    /// Appends the code of each value. One outside the range gets the code `misfit`.
    pub(super) fn encode(self, array: &dyn Array, misfit: u32, codes: &mut Vec<u32>) {
        #[inline(always)]
        fn append<T: ArrowNativeType>(offsets: Offsets, values: &[T], misfit: u32, codes: &mut Vec<u32>) {
            let code = move |value: i64| {
                let distance = value.wrapping_sub(offsets.least) as u64;
                if distance < offsets.count.into() { distance as u32 + 1 } else { misfit }
            };
            vectorized(
                #[inline(always)]
                || codes.extend(values.iter().map(|value| value.to_i64().map_or(misfit, code))),
            );
        }
        let width = width_of(array.data_type()).expect("the column has the type of its field");
        with_integers!(array, width, values => append(self, values, misfit, codes));
    }

    pub(super) fn decode(
        self,
        codes: impl ExactSizeIterator<Item = u32>,
        nulls: Option<NullBuffer>,
        data_type: &DataType,
    ) -> Result<ArrayRef> {
        let len = codes.len();
        let values = codes.map(move |code| self.least.wrapping_add(i64::from(code) - 1));
        let buffer = vectorized(
            #[inline(always)]
            || match data_type.primitive_width() {
                Some(1) => Buffer::from_vec(values.map(|value| value as i8).collect()),
                Some(2) => Buffer::from_vec(values.map(|value| value as i16).collect()),
                Some(4) => Buffer::from_vec(values.map(|value| value as i32).collect()),
                Some(8) => Buffer::from_vec(values.collect()),
                _ => Buffer::from_vec(values.map(i128::from).collect()),
            },
        );
        Ok(make_array(ArrayData::builder(data_type.clone()).len(len).nulls(nulls).add_buffer(buffer).build()?))
    }
}
