//! The two types of twelve bytes, of which the parquet crate would lose a part.
//!
//! ```text
//! INT96     | nanoseconds of the day: 8 |  Julian day: 4  |    as nanoseconds, it wraps after 2262
//! INTERVAL  | months: 4 | days: 4 | milliseconds: 4 |          the crate drops the months
//! ```

use std::sync::Arc;

use pagestore_rows::arrow::array::{
    Array, ArrayRef, FixedSizeBinaryArray, Int64Array, IntervalDayTimeArray, IntervalMonthDayNanoArray,
    IntervalYearMonthArray,
};
use pagestore_rows::arrow::compute::cast;
use pagestore_rows::arrow::datatypes::{DataType, IntervalDayTime, IntervalMonthDayNano, IntervalUnit, TimeUnit};
use parquet::basic::{ConvertedType, Type};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{Int96, Int96Type};
use parquet::errors::Result;
use parquet::schema::types::ColumnDescriptor;

use super::footer::Footer;
use super::pages::pages_of;
use crate::read::Depth;
use crate::types::ticks_per_second;

const JULIAN_DAY_OF_1970: i64 = 2_440_588;
const ROWS_AT_ONCE: usize = 4096;

pub(super) fn is_twelve_bytes(column: &ColumnDescriptor) -> bool {
    column.physical_type() == Type::INT96
        || column.converted_type() == ConvertedType::INTERVAL && column.type_length() == 12
}

/// Whether an INT96 timestamp is finer than a microsecond. Spark's are not, and may be as late as 9999; Impala's may be.
pub(super) fn has_nanoseconds(footer: &Footer, leaf: usize, depth: Depth) -> Result<bool> {
    for chunk in footer.chunks(leaf) {
        let chunk = chunk?;
        let mut reader =
            ColumnReaderImpl::<Int96Type>::new(chunk.column_descr_ptr(), Box::new(pages_of(&footer.file, &chunk)?));
        loop {
            let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
            let (rows, ..) =
                reader.read_records(ROWS_AT_ONCE, Some(&mut definitions), Some(&mut repetitions), &mut values)?;
            let nanoseconds = |value: &Int96| i64::from(value.data()[1]) << 32 | i64::from(value.data()[0]);
            let is_found = values.iter().any(|value| nanoseconds(value) % 1000 != 0);
            if is_found || depth == Depth::FirstRows {
                return Ok(is_found);
            }
            if rows == 0 {
                break;
            }
        }
    }
    Ok(false)
}

/// `stored` as timestamps or intervals of `data_type`. Nothing, if that would change a value.
pub(super) fn decode(stored: &FixedSizeBinaryArray, data_type: &DataType) -> Option<ArrayRef> {
    fn each<T: Default, A: FromIterator<Option<T>> + Array + 'static>(
        stored: &FixedSizeBinaryArray,
        value: impl Fn([u32; 3]) -> Option<T>,
    ) -> Option<ArrayRef> {
        let words = |bytes: &[u8]| std::array::from_fn(|at| u32::from_le_bytes(bytes.as_chunks().0[at]));
        let values = stored.iter().map(|bytes| bytes.map_or(Some(None), |bytes| value(words(bytes)).map(Some)));
        Some(Arc::new(values.collect::<Option<A>>()?))
    }
    match data_type {
        DataType::Timestamp(unit, _) => {
            cast(&each::<_, Int64Array>(stored, |words| ticks(words, *unit))?, data_type).ok()
        }
        DataType::Interval(IntervalUnit::YearMonth) => {
            each::<_, IntervalYearMonthArray>(stored, |[months, days, time]| {
                (days == 0 && time == 0).then_some(months as i32)
            })
        }
        DataType::Interval(IntervalUnit::DayTime) => each::<_, IntervalDayTimeArray>(stored, |[months, days, time]| {
            (months == 0).then_some(IntervalDayTime::new(days as i32, time as i32))
        }),
        _ => each::<_, IntervalMonthDayNanoArray>(stored, |[months, days, time]| {
            Some(IntervalMonthDayNano::new(months as i32, days as i32, i64::from(time) * 1_000_000))
        }),
    }
}

fn ticks([low, high, day]: [u32; 3], unit: TimeUnit) -> Option<i64> {
    let (nanoseconds, days) = (i64::from(high) << 32 | i64::from(low), i64::from(day as i32) - JULIAN_DAY_OF_1970);
    let tick = 1_000_000_000 / ticks_per_second(unit);
    let ticks = i128::from(days) * i128::from(86_400 * ticks_per_second(unit)) + i128::from(nanoseconds / tick);
    match unit {
        _ if nanoseconds % tick != 0 => None,
        // Spark's own sum wraps around for its latest timestamps, and wrapping again gives them back.
        TimeUnit::Microsecond => Some(ticks as i64),
        _ => ticks.try_into().ok(),
    }
}
