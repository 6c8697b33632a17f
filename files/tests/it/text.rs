//! The parallel parser against naive ones, on seeded random text.

use std::io::Cursor;

use pagestore_files::{Input, Location, TextOptions};
use pagestore_rows::Driver;
use pagestore_rows::arrow::array::{Array, AsArray, RecordBatch};
use pagestore_rows::arrow::compute::concat_batches;
use pagestore_rows::arrow::datatypes::{DataType, Decimal128Type, Float64Type, TimeUnit, TimestampNanosecondType};

use crate::pages;

fn parse(text: String, types: &[DataType]) -> RecordBatch {
    let input = Input::file(Location::stream("random", Cursor::new(text))).text(TextOptions::default().separator(b','));
    let mut input = input.open().unwrap();
    for (at, data_type) in types.iter().enumerate() {
        input = input.column_type(&format!("c{at}"), data_type.clone()).unwrap();
    }
    let schema = input.schema();
    let batches: Vec<_> = input.read(&pages()).unwrap().driven_by(Driver::new(3)).map(Result::unwrap).collect();
    concat_batches(&schema, &batches).unwrap()
}

#[test]
fn cells_come_back_wherever_chunks_end() {
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut text, mut expected) = (String::from("c0,c1,c2\n"), Vec::new());
        while text.len() < 1_500_000 {
            text.push_str("row");
            for _ in 0..2 {
                let length = if random.u32(..40_000) == 0 { 600_000 } else { random.usize(..8) };
                let cell: String =
                    (0..length).map(|_| random.choice(['a', 'é', '"', ',', '\n', '\r', ' ']).unwrap()).collect();
                let is_bare = !cell.contains([',', '\n', '\r']) && !cell.trim_start().starts_with('"') && random.bool();
                text += &if is_bare { format!(",{cell}") } else { format!(",\"{}\"", cell.replace('"', "\"\"")) };
                expected.push(Some(cell).filter(|cell| !(is_bare && cell.is_empty())));
            }
            text.push_str(random.choice(["\n", "\r\n", "\r", "\n\n"]).unwrap());
        }
        let batch = parse(text, &[]);
        let cell = |at: usize| {
            Some(batch.column(1 + at % 2).as_string::<i32>())
                .filter(|cells| cells.is_valid(at / 2))
                .map(|cells| cells.value(at / 2))
        };
        assert_eq!(2 * batch.num_rows(), expected.len(), "seed {seed}");
        assert!(expected.iter().enumerate().all(|(at, expected)| cell(at) == expected.as_deref()), "seed {seed}");
    }
}

#[test]
fn values_are_read_exactly() {
    let (mut random, mut text, mut expected) = (fastrand::Rng::with_seed(7), String::from("c0,c1,c2,c3\n"), Vec::new());
    for _ in 0..20_000 {
        let (cents, nanoseconds) = (random.i128(..) >> random.u32(10..127), random.i64(..) / 2);
        let amount = format!("{}{}.{:02}", if cents < 0 { "-" } else { "" }, cents.abs() / 100, cents.abs() % 100);
        let float = Some(f64::from_bits(random.u64(..))).filter(|float| !float.is_nan()).unwrap_or(-0.0);
        let zone = chrono::FixedOffset::east_opt(random.i32(-48..48) * 900).unwrap();
        let moment = chrono::DateTime::from_timestamp_nanos(nanoseconds).with_timezone(&zone).to_rfc3339();
        text += &format!("{},{amount},{float:e},{moment}\n", amount.trim_end_matches('0').trim_end_matches('.'));
        expected.push((cents, amount.parse::<f64>().unwrap().to_bits(), float.to_bits(), nanoseconds));
    }
    let time = DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into()));
    let batch = parse(text, &[DataType::Decimal128(38, 2), DataType::Float64, DataType::Float64, time]);
    for (row, expected) in expected.into_iter().enumerate() {
        let bits = |at: usize| batch.column(at).as_primitive::<Float64Type>().value(row).to_bits();
        let nanoseconds = batch.column(3).as_primitive::<TimestampNanosecondType>().value(row);
        assert_eq!(
            (batch.column(0).as_primitive::<Decimal128Type>().value(row), bits(1), bits(2), nanoseconds),
            expected
        );
    }
}
