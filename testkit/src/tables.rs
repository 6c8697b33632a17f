//! Seeded tables with the values that break engines: extremes, NaNs, zero bytes, shared prefixes,
//! and rubbish under NULLs.

use std::sync::Arc;

use fastrand::Rng;
use pagestore_rows::Batches;
use pagestore_rows::arrow::array::*;
use pagestore_rows::arrow::buffer::{Buffer, OffsetBuffer};
use pagestore_rows::arrow::compute::{cast, nullif, take};
use pagestore_rows::arrow::datatypes::{DataType, Field, Int32Type, Schema};

/// One or more types for each way in which a value can be stored.
pub fn all_types() -> Vec<DataType> {
    let names = "Boolean; Int8; Int16; Int32; Int64; UInt8; UInt16; UInt32; UInt64; Float16; Float32; Float64; \
        Decimal32(9, 2); Decimal64(18, 0); Decimal128(15, 2); Decimal128(38, 10); Decimal256(70, 3); Date32; Date64; \
        Time32(ms); Time64(ns); Timestamp(ms, \"+05:00\"); Timestamp(ns); Duration(s); Interval(YearMonth); \
        Interval(DayTime); Interval(MonthDayNano); Utf8; LargeUtf8; Utf8View; Binary; LargeBinary; BinaryView; \
        FixedSizeBinary(3); FixedSizeBinary(16); FixedSizeBinary(21); Null; Dictionary(Int32, Utf8); \
        Dictionary(UInt16, Float64); Dictionary(Int16, Int64); List(Int32); LargeList(Utf8); List(List(Float32)); \
        ListView(Int8); FixedSizeList(2 x Int16); Struct(\"a\": Float64, \"b\": Utf8); List(Dictionary(Int32, Utf8))";
    let entries = DataType::Struct(
        vec![Field::new("key", DataType::Utf8, false), Field::new("value", DataType::Int32, true)].into(),
    );
    let runs =
        [Field::new("run_ends", DataType::Int32, false), Field::new("values", DataType::Utf8, true)].map(Arc::new);
    let others = [
        DataType::Map(Arc::new(Field::new("entries", entries, false)), false),
        DataType::RunEndEncoded(runs[0].clone(), runs[1].clone()),
    ];
    names.split("; ").map(|name| name.parse().unwrap()).chain(others).collect()
}

/// A batch of named columns. A column is nullable if it has NULLs.
pub fn table<'a>(columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(
        columns.into_iter().map(|(name, array)| (name, array.clone(), array.logical_null_count() > 0)),
    )
    .unwrap()
}

/// Columns `c0`, `c1` and so on, each with its type and about so many different values. Half have NULLs.
pub fn random_table(random: &mut Rng, rows: usize, columns: &[(DataType, usize)]) -> RecordBatch {
    let column = |(number, (data_type, distinct)): (usize, &(DataType, usize))| {
        let is_nullable = random.bool() || *data_type == DataType::Null;
        (
            Field::new(format!("c{number}"), data_type.clone(), is_nullable),
            random_array(random, data_type, rows, *distinct, is_nullable),
        )
    };
    let (fields, arrays): (Vec<_>, Vec<_>) = columns.iter().enumerate().map(column).unzip();
    RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).unwrap()
}

/// `batch` in slices of uneven length, some of them empty.
pub fn stream(batch: &RecordBatch) -> Batches {
    let (mut random, mut slices, mut start) = (Rng::with_seed(batch.num_rows() as u64), Vec::new(), 0);
    while start < batch.num_rows() {
        let most = if random.bool() { 70 } else { 9000 };
        let len = random.usize(..most).min(batch.num_rows() - start);
        slices.push(batch.slice(start, len));
        start += len;
    }
    Batches::from_batches(batch.schema(), slices)
}

/// `batch` in slices that are all long enough to be taken for a sample.
pub fn even_stream(batch: &RecordBatch) -> Batches {
    Batches::from_batches(batch.schema(), even_slices(batch))
}

pub(crate) fn even_slices(batch: &RecordBatch) -> Vec<RecordBatch> {
    let rows = batch.num_rows();
    (0..rows).step_by(2000).map(|start| batch.slice(start, 2000.min(rows - start))).collect()
}

/// `len` values, drawn from about `distinct`.
pub fn random_array(
    random: &mut Rng,
    data_type: &DataType,
    len: usize,
    distinct: usize,
    is_nullable: bool,
) -> ArrayRef {
    match data_type {
        DataType::RunEndEncoded(_, values) => {
            return cast(&random_array(random, values.data_type(), len, distinct, is_nullable), data_type).unwrap();
        }
        DataType::Null => return new_null_array(data_type, len),
        _ => {}
    }
    let pool = fresh_values(random, data_type, distinct.min(len).max(1), is_nullable);
    let drawn =
        take(&pool, &UInt32Array::from_iter_values((0..len).map(|_| random.u32(..pool.len() as u32))), None).unwrap();
    if is_nullable { nullif(&drawn, &(0..len).map(|_| Some(random.u8(..10) == 0)).collect()).unwrap() } else { drawn }
}

fn fresh_values(random: &mut Rng, data_type: &DataType, len: usize, is_nullable: bool) -> ArrayRef {
    use DataType::*;
    let converted = |array: ArrayRef| cast(&array, data_type).unwrap();
    let mut part = |field: &Field, len: usize| random_array(random, field.data_type(), len, 9, field.is_nullable());
    match data_type {
        Struct(fields) => {
            Arc::new(StructArray::new(fields.clone(), fields.iter().map(|field| part(field, len)).collect(), None))
        }
        FixedSizeList(item, size) => {
            Arc::new(FixedSizeListArray::new(item.clone(), *size, part(item, len * *size as usize), None))
        }
        List(item) | LargeList(item) | ListView(item) | Map(item, _) => {
            let offsets = OffsetBuffer::<i32>::from_lengths((0..len).map(|row| row % 5));
            let items = part(item, offsets[len] as usize);
            match data_type {
                Map(..) => Arc::new(MapArray::new(item.clone(), offsets, items.as_struct().clone(), None, false)),
                _ => converted(Arc::new(ListArray::new(item.clone(), offsets, items, None))),
            }
        }
        Dictionary(_, values) => {
            let values = random_array(random, values, len.min(30_000), len, is_nullable);
            converted(Arc::new(DictionaryArray::<Int32Type>::new((0..values.len() as i32).collect(), values)))
        }
        Boolean => Arc::new((0..len).map(|_| Some(random.bool())).collect::<BooleanArray>()),
        Float16 | Float32 | Float64 => converted(Arc::new((0..len).map(|_| float(random)).collect::<Float64Array>())),
        Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView => {
            converted(Arc::new(StringArray::from_iter_values((0..len).map(|_| text(random)))))
        }
        _ => {
            let width = if let FixedSizeBinary(width) = data_type {
                *width as usize
            } else {
                data_type.primitive_width().unwrap()
            };
            let bits = match *data_type {
                Decimal32(digits, _) | Decimal64(digits, _) | Decimal128(digits, _) | Decimal256(digits, _) => {
                    3 * usize::from(digits)
                }
                _ => 8 * width,
            };
            let bytes: Vec<u8> = (0..len).flat_map(|_| integer(random, width, bits / 8)).collect();
            make_array(
                ArrayData::builder(data_type.clone())
                    .len(len)
                    .add_buffer(Buffer::from(bytes))
                    .align_buffers(true)
                    .build()
                    .unwrap(),
            )
        }
    }
}

/// Little-endian bytes of a number of up to `used` bytes: small or large, of either sign, and now and then an extreme.
fn integer(random: &mut Rng, width: usize, used: usize) -> Vec<u8> {
    let mut bytes = vec![if random.bool() { 0xFF } else { 0 }; width];
    match random.u8(..32) {
        0 => {}
        1 if used == width => bytes[width - 1] ^= 0x80,
        _ => {
            let len = random.usize(1..=used);
            random.fill(&mut bytes[..len]);
        }
    }
    bytes
}

fn float(random: &mut Rng) -> f64 {
    let special = [0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MIN_POSITIVE, f64::MAX];
    special.get(random.usize(..64)).copied().unwrap_or_else(|| (random.f64() - 0.5) * 2_f64.powi(random.i32(-8..16)))
}

fn text(random: &mut Rng) -> String {
    let prefix = ["", "", "k", "twelve bytes", "https://example.org/a/long/shared/prefix/"][random.usize(..5)];
    let len = if random.u8(..100) == 0 { random.usize(..600) } else { random.usize(..20) };
    prefix.chars().chain((0..len).map(|_| ['\0', '\x01', 'a', 'b', 'c', 'z', 'é', '語'][random.usize(..8)])).collect()
}
