//! Keys that invite a fast path, and then perhaps leave it.

use fastrand::Rng;
use pagestore_aggregate::internal::{Technique, without};
use pagestore_rows::arrow::array::{Int64Array, StringViewArray};
use pagestore_rows::arrow::compute::cast;
use pagestore_rows::arrow::datatypes::DataType;
use pagestore_rows::{Batches, BufferManager, Facts};
use pagestore_testkit::even_stream;

use crate::oracle::*;
use crate::*;

const ROWS: usize = 40_000;

/// The key of a row.
type Nature<T> = fn(&mut Rng, usize) -> Option<T>;

const INTEGERS: [Nature<i64>; 6] = [
    |random, _| Some(random.i64(-20..20)),
    |random, _| Some(random.i64(1000..9000)),
    |_, row| Some(row as i64 / 7 * 1_000_003),
    |random, _| Some(random.i64(..)),
    |random, _| (random.u8(..20) == 0).then(|| random.i64(..5)),
    |random, _| Some([i64::MIN, i64::MAX, 0][random.usize(..3)]),
];

const STRINGS: [Nature<String>; 8] = [
    |random, _| Some(["yes", "no", "", "nobody has been asked"][random.usize(..4)].into()),
    |random, _| (random.u8(..9) > 0).then(|| format!("id{}", random.u32(..9000))),
    |random, _| Some(format!("id{:010}", random.u32(..9000))),
    |random, _| Some(format!("id{:01$}", random.u32(..30), random.usize(..11))),
    |random, _| Some(format!("{:x}", random.u16(..))),
    |random, _| {
        (random.u8(..9) > 0).then(|| format!("https://example.org/café/{}é", random.i32(..) >> random.u32(..32)))
    },
    |_, row| Some(format!("visitor number {} of the day", row / 5)),
    |_, _| None,
];

/// Rows whose key has the first nature, then the second, then the first again.
fn changing<T>(random: &mut Rng, natures: [Nature<T>; 2]) -> impl Iterator<Item = Option<T>> {
    (0..ROWS).map(move |row| natures[3 * row / ROWS % 2](random, row))
}

fn with_measurements(random: &mut Rng, keys: ArrayRef) -> RecordBatch {
    let others = measurements(random, keys.len(), &[]);
    let names = others.schema_ref().fields().iter().map(|field| field.name().as_str());
    table([("k", keys)].into_iter().chain(names.zip(others.columns().iter().cloned())))
}

/// Checks functions that are all updated from columns, on one thread at the minimum and on several with room.
fn check_on(input: &RecordBatch, stream: impl Fn() -> Batches, also_without: Technique) {
    let functions = [&plain_functions(1)[..4], &extremes("int", 1)].concat();
    check(input, 1, &functions, |aggregate| {
        let run =
            |setting: Setting, aggregate: &Aggregate| sorted(setting.run(|pages| aggregate.run(pages, stream())).0);
        let slower = without(aggregate.clone(), also_without);
        vec![run(Setting::ROOMY, aggregate), run(Setting::MINIMUM, aggregate), run(Setting::TIGHT, &slower)]
    });
}

fn techniques() -> impl Iterator<Item = Technique> {
    [Technique::Columns, Technique::DenseKeys, Technique::Runs, Technique::NarrowKeys].into_iter().cycle()
}

#[test]
fn integers_change_their_nature() {
    let mut random = Rng::with_seed(1);
    let pairs = [(0, 1), (0, 3), (1, 2), (1, 5), (2, 3), (3, 0), (4, 1), (5, 2)];
    for ((first, second), technique) in pairs.into_iter().zip(techniques()) {
        let keys = array(changing(&mut random, [INTEGERS[first], INTEGERS[second]]).collect::<Int64Array>());
        let input = with_measurements(&mut random, keys);
        check_on(&input, || even_stream(&input), technique);
    }
}

#[test]
fn strings_change_their_nature() {
    let mut random = Rng::with_seed(2);
    let types = [DataType::Utf8View, DataType::Utf8, "Dictionary(Int32, Utf8)".parse().unwrap()];
    let pairs = [(1, 3), (2, 3), (0, 4), (0, 1), (4, 5), (0, 6), (5, 4), (6, 7), (7, 2), (5, 6), (1, 2)];
    for (((first, second), technique), data_type) in pairs.into_iter().zip(techniques()).zip(types.iter().cycle()) {
        let keys = changing(&mut random, [STRINGS[first], STRINGS[second]]).collect::<StringViewArray>();
        let input = with_measurements(&mut random, cast(&keys, data_type).unwrap());
        check_on(&input, || even_stream(&input), technique);
    }
}

#[test]
fn false_facts_change_no_answer() {
    let mut random = Rng::with_seed(3);
    let keys = array(changing(&mut random, [INTEGERS[1], INTEGERS[5]]).collect::<Int64Array>());
    let input = with_measurements(&mut random, keys);
    let ranges = [(0, 0), (2000, 2254), (9, -9), (i64::MAX - 5, i64::MAX), (i64::MIN, i64::MAX), (0, u32::MAX.into())];
    for ((least, greatest), technique) in ranges.into_iter().zip(techniques()) {
        let facts = move |_| Facts::default().with_range(least..=greatest);
        check_on(&input, || even_stream(&input).with_facts(facts), technique);
    }
}

#[test]
fn memory_follows_the_groups_and_not_the_rows() {
    let mut random = Rng::with_seed(4);
    let mut peak = |rounds: usize| {
        let keys = (0..400_000).map(|_| format!("{:x}", random.u64(..60_000).wrapping_mul(0x9E37_79B9_7F4A_7C15)));
        let input = table([("k", array(StringViewArray::from_iter_values(keys)))]);
        let job = |pages: &BufferManager| {
            let batches = Batches::from_table(input.schema(), vec![input.clone(); rounds]);
            Aggregate::by(["k"]).compute([Function::count_rows()]).run(pages, batches)
        };
        Setting { threads: 1, ..Setting::ROOMY }.run(job).1.peak_bytes
    };
    let (short, long) = (peak(2), peak(12));
    assert!(long < short + short / 2, "{short} bytes have become {long}");
}

#[test]
fn narrow_keys_and_input_rows_spill_fewer_bytes() {
    let mut random = Rng::with_seed(5);
    let rows = 400_000;
    let keys = (0..rows).map(|_| format!("customer-{:07}", random.u32(..5_000_000)));
    let input = table([
        ("k", array(StringViewArray::from_iter_values(keys))),
        ("x", array(Int64Array::from_iter_values(0..rows))),
    ]);
    let aggregate = Aggregate::by(["k"]).compute([Function::sum("x"), Function::var_pop("x"), Function::max("x")]);
    let spilled = |aggregate: &Aggregate| {
        let setting = Setting { budget: Some(6 << 20), threads: 1 };
        setting.run(|pages| aggregate.run(pages, even_stream(&input))).1.spill_bytes_written as i64 / rows
    };
    let (narrow, wide) = (spilled(&aggregate), spilled(&without(aggregate, Technique::NarrowKeys)));
    assert!(narrow > 0 && narrow < 24 && wide > 3 * narrow / 2, "{narrow} and {wide} bytes for each row");
}
