//! Files of many shapes against the real process's memory. `BUDGET_SEEDS=0..200` chooses the seeds.
#![cfg(all(target_os = "linux", not(pagestore_asan)))]

use std::ops::Range;

use fastrand::Rng;
use pagestore_rows::arrow::array::{DictionaryArray, Int32Array, ListArray, StructArray};
use pagestore_rows::arrow::buffer::OffsetBuffer;
use pagestore_rows::arrow::datatypes::{DataType, Field};
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterPropertiesBuilder, WriterVersion};
use parquet::file::reader::{FileReader, SerializedFileReader};

use crate::process::{ALLOWANCE_MIB, watch_peak_mib};
use crate::*;

impl Folder {
    fn write_all(
        &self,
        name: &str,
        properties: WriterPropertiesBuilder,
        batches: impl IntoIterator<Item = RecordBatch>,
    ) {
        self.save(name, "");
        let (mut batches, file) = (batches.into_iter().peekable(), File::create(self.path(name)).unwrap());
        let mut writer =
            ArrowWriter::try_new(file, batches.peek().unwrap().schema(), Some(properties.build())).unwrap();
        batches.for_each(|batch| writer.write(&batch).unwrap());
        writer.close().unwrap();
    }

    /// Runs `job` within so many `mib`, or else within those that its refusal names. Returns which it was.
    fn run_within(&self, job: &str, mib: usize, rows: usize) -> usize {
        let attempt = |mib: usize| {
            let mut child = self.start("", &format!("{job}|--memory|{mib}MiB|--stats|s.json"));
            let peak = watch_peak_mib(&mut child);
            assert!(peak <= mib + ALLOWANCE_MIB, "{job} takes {peak} MiB on {mib}");
            let output = child.wait_with_output().unwrap();
            if output.status.success() { Ok(mib) } else { Err(String::from_utf8(output.stderr).unwrap()) }
        };
        let outcome = attempt(mib).or_else(|message| {
            let advice = message.split_once("use --memory ").and_then(|(_, rest)| rest.split_once("MiB"));
            attempt(advice.unwrap_or_else(|| panic!("{job}: {message}")).0.parse().unwrap())
        });
        let mib = outcome.unwrap_or_else(|message| panic!("{job} fails on the budget that it named: {message}"));
        assert_eq!(serde_json::from_str::<serde_json::Value>(&self.text("s.json")).unwrap()["rows_out"], rows, "{job}");
        mib
    }
}

fn keys(rows: Range<usize>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(rows.map(|row| (row as i64).wrapping_mul(0x5851_F42D_4C95_7F2D))))
}

/// They have `bytes` in common, and end in one of so many `kinds` of number.
fn strings(rows: Range<usize>, bytes: usize, kinds: usize) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(rows.map(|row| format!("{}{}", "x".repeat(bytes), row % kinds))))
}

fn lists(values: ArrayRef, length: usize) -> ArrayRef {
    let offsets = OffsetBuffer::from_repeated_length(length, values.len() / length);
    Arc::new(ListArray::new(Arc::new(Field::new("item", values.data_type().clone(), true)), offsets, values, None))
}

fn structs(values: ArrayRef) -> ArrayRef {
    Arc::new(StructArray::from(vec![(Arc::new(Field::new("s", values.data_type().clone(), true)), values)]))
}

/// So many `rows` in batches of `step`, each with a key `k` and the value `v` that `values` makes.
fn batches(
    rows: Range<usize>,
    step: usize,
    values: impl Fn(Range<usize>) -> ArrayRef,
) -> impl Iterator<Item = RecordBatch> {
    let end = rows.end;
    rows.step_by(step)
        .map(move |start| start..end.min(start + step))
        .map(move |rows| table([("k", keys(rows.clone())), ("v", values(rows))]))
}

fn snappy() -> WriterPropertiesBuilder {
    WriterProperties::builder().set_compression(Compression::SNAPPY)
}

fn with_prefixes(properties: WriterPropertiesBuilder) -> WriterPropertiesBuilder {
    properties.set_dictionary_enabled(false).set_writer_version(WriterVersion::PARQUET_2_0)
}

#[test]
fn values_that_grow_late_or_expand_finish_on_a_small_budget() {
    let folder = Folder::new();
    let short_then = |short: fn(Range<usize>) -> ArrayRef, long: fn(Range<usize>) -> ArrayRef| {
        batches(0..100_000, 10_000, short).chain(batches(100_000..101_000, 8, long))
    };
    let all = usize::MAX;
    folder.write_all(
        "late.parquet",
        snappy(),
        short_then(|rows| strings(rows, 1, 9), |rows| strings(rows, 96_000, usize::MAX)),
    );
    let long_lists = |rows: Range<usize>| lists(Arc::new(Int64Array::from_value(7, 12_000 * rows.len())), 12_000);
    folder.write_all("lists.parquet", snappy(), short_then(|rows| lists(keys(rows), 1), long_lists));
    let prefixes = with_prefixes(snappy()).set_column_encoding("v".into(), Encoding::DELTA_BYTE_ARRAY);
    folder.write_all("prefixes.parquet", prefixes, batches(0..5000, 500, |rows| strings(rows, 20_000, all)));
    folder.write_all("structs.parquet", snappy(), batches(0..2000, 500, |rows| structs(strings(rows, 50_000, 4))));
    for (name, rows) in [("late", 101_000), ("lists", 101_000), ("prefixes", 5000), ("structs", 2000)] {
        assert_eq!(folder.run_within(&format!("sort|{name}.parquet|--by|k|--discard"), 16, rows), 16, "{name}");
    }
}

#[test]
fn what_a_file_stores_in_few_bytes_counts_as_what_it_becomes() {
    let folder = Folder::new();
    let vectors = DataType::new_fixed_size_list(DataType::Float32, 1536, true);
    let nulls = |rows: Range<usize>| pagestore_rows::arrow::array::new_null_array(&vectors, rows.len());
    folder.write_all("nulls.parquet", snappy(), batches(0..20_000, 500, nulls));
    let words = |rows: Range<usize>| match rows.start {
        0 => lists(strings(0..1, 500_000, 1), 1),
        _ => lists(strings(0..2000, 1, 50), 2000),
    };
    folder.write_all("words.parquet", snappy(), batches(0..200, 1, words));
    for (name, rows) in [("nulls", 20_000), ("words", 200)] {
        assert_eq!(folder.run_within(&format!("sort|{name}.parquet|--by|k|--discard"), 16, rows), 16, "{name}");
    }
}

#[test]
fn what_the_reader_frees_leaves_the_process_before_pages_take_its_place() {
    let (folder, rows) = (Folder::new(), 3000);
    let text = |row: usize| if row < rows - 60 { "a".into() } else { format!("{row:05}").repeat(2000) };
    let texts: ArrayRef = Arc::new(StringArray::from_iter_values((0..rows).map(text)));
    let columns = (0..200).map(|at| (format!("c{at}"), texts.clone())).chain([("k".into(), keys(0..rows))]);
    folder.write_all("wide.parquet", snappy(), [RecordBatch::try_from_iter(columns).unwrap()]);
    folder.run_within("sort|wide.parquet|--by|k|--discard", 32, rows);
}

#[test]
fn a_long_value_is_written_within_the_budget() {
    let folder = Folder::new();
    folder.write_all("long.parquet", snappy(), batches(0..1, 1, |rows| strings(rows, 40 << 20, 1)));
    for format in ["parquet", "arrow", "csv"] {
        folder.run_within(&format!("sort|long.parquet|--by|k|-o|out.{format}"), 220, 1);
    }
}

#[test]
fn a_large_page_is_refused_before_it_is_read() {
    let folder = Folder::new();
    // The largest chunk has small pages, and two others have ever larger ones.
    let one_page = || snappy().set_dictionary_enabled(false).set_data_page_size_limit(1 << 30);
    let long = |rows| batches(0..rows, 100, |rows| strings(rows, 50_000, usize::MAX));
    folder.write_all("t/a.parquet", snappy().set_dictionary_enabled(false), long(1500));
    folder.write_all("t/b.parquet", one_page(), long(400));
    folder.write_all("t/c.parquet", one_page(), long(1400));
    assert!(folder.run_within("sort|t|--by|k|--discard", 16, 3300) > 16);
    // There must be room for a page of 67 MiB, and for the next while that one is in use.
    assert!((134..160).contains(&folder.run_within("sort|t/c.parquet|--by|k|--discard", 16, 1400)));
}

#[test]
fn footers_take_little_however_many_they_are() {
    let folder = Folder::new();
    let wide = |rows: Range<usize>| {
        RecordBatch::try_from_iter((0..30).map(|at| (format!("c{at}"), keys(rows.clone())))).unwrap()
    };
    folder.write_all("many/0.parquet", snappy(), [wide(0..2)]);
    (1..3000).for_each(|file| {
        std::fs::hard_link(folder.path("many/0.parquet"), folder.path(&format!("many/{file}.parquet"))).unwrap()
    });
    assert_eq!(folder.run_within("sort|many|--by|c0|--discard", 16, 6000), 16);

    folder.write_all("groups.parquet", snappy().set_max_row_group_row_count(Some(2)), [wide(0..8000)]);
    assert_eq!(folder.run_within("sort|groups.parquet|--by|c0|--select|c0|-o|out.parquet", 16, 8000), 16);
    let expected = pagestore_rows::arrow::compute::sort(&keys(0..8000), None).unwrap();
    assert_eq!(folder.read("out.parquet").columns(), [expected]);
}

#[test]
fn files_that_differ_in_their_columns_share_what_is_kept_of_them() {
    let folder = Folder::new();
    for kind in 0..100 {
        let names = (0..20).map(|at| format!("c{at}")).chain([format!("extra{kind}")]);
        let batch = RecordBatch::try_from_iter(names.map(|name| (name, keys(0..2)))).unwrap();
        folder.write_all(&format!("many/0-{kind}.parquet"), snappy(), [batch]);
        for copy in 1..40 {
            let [from, to] = [0, copy].map(|copy| folder.path(&format!("many/{copy}-{kind}.parquet")));
            std::fs::hard_link(from, to).unwrap();
        }
    }
    folder.run_within("sort|many|--by|c0|--discard", 16, 8000);
}

#[test]
fn row_groups_grow_once_the_footer_is_long() {
    let (folder, rows) = (Folder::new(), 150_000);
    let wide =
        RecordBatch::try_from_iter((0..100).map(|at| (format!("c{at}"), keys(at * rows..(at + 1) * rows)))).unwrap();
    folder.write("wide.parquet", &wide);
    folder.run_within("sort|wide.parquet|--by|c0|-o|out.parquet", 16, rows);
    let file = SerializedFileReader::new(File::open(folder.path("out.parquet")).unwrap()).unwrap();
    let sizes: Vec<_> = file.metadata().row_groups().iter().map(|group| group.num_rows()).collect();
    assert!(sizes.iter().max().unwrap() > &(2 * sizes[0]), "{sizes:?}");
    let order = pagestore_rows::arrow::compute::sort_to_indices(wide.column(0), None, None).unwrap();
    assert!(folder.read("out.parquet") == pagestore_rows::arrow::compute::take_record_batch(&wide, &order).unwrap());
}

#[test]
fn a_dictionary_for_an_arrow_file_fits_or_names_a_budget_that_works() {
    let folder = Folder::new();
    for (entries, fits) in [(100_000, true), (600_000, false)] {
        let coded = |rows: Range<usize>| -> ArrayRef {
            Arc::new(DictionaryArray::new(
                Int32Array::from_iter_values(0..rows.len() as i32),
                strings(rows, 25, usize::MAX),
            ))
        };
        folder.write_all("coded.parquet", snappy(), batches(0..entries, 10_000, coded));
        assert_eq!(folder.run_within("sort|coded.parquet|--by|k|-o|out.arrow", 32, entries) == 32, fits);
    }
}

#[test]
fn a_long_row_of_text_names_a_budget_for_a_later_and_longer_one() {
    let row = |bytes: usize| format!("{bytes},{}\n", "x".repeat(bytes));
    let folder = Folder::with_text(format!("k,v\n{}{}{}", row(1).repeat(400_000), row(3 << 20), row(40 << 20)));
    assert!(folder.run_within("sort|x.csv|--by|k|--discard", 8, 400_002) > 8);
}

#[test]
fn random_files_keep_to_the_budget_or_name_one_that_works() {
    let seeds = std::env::var("BUDGET_SEEDS").unwrap_or("0..4".into());
    let (first, end) = seeds.split_once("..").expect("BUDGET_SEEDS is a range, as in 0..200");
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let (folder, random) = (Folder::new(), &mut Rng::with_seed(seed));
        let (width, files, nesting) = (1 << random.usize(..8), 1 << random.usize(..3).pow(3), random.usize(..3));
        // The values have one size and then another, and each half takes up to 32 MB.
        let sizes = [0, 1].map(|_| 1 << random.usize(..18));
        let counts =
            sizes.map(|bytes: usize| (random.usize(1..32 << 20) / (bytes + 8 * width) / files).clamp(1, 200_000));
        let kinds = 1 << random.usize(..24);
        let half = |at: usize, first_row: usize| {
            let values = move |rows: Range<usize>| match nesting {
                0 => strings(rows, sizes[at], kinds),
                1 => structs(strings(rows, sizes[at], kinds)),
                _ => lists(strings(4 * rows.start..4 * rows.end, sizes[at] / 4, kinds), 4),
            };
            batches(first_row..first_row + counts[at], 1000, values).map(move |batch| {
                let columns = [("k".into(), batch.column(0).clone()), ("v".into(), batch.column(1).clone())];
                let more = (1..width).map(|at| (format!("c{at}"), batch.column(0).clone()));
                RecordBatch::try_from_iter(columns.into_iter().chain(more)).unwrap()
            })
        };
        let rows_each = counts[0] + counts[1];
        let properties = [snappy(), with_prefixes(snappy()), snappy().set_dictionary_enabled(false)][random.usize(..3)]
            .clone()
            .set_data_page_size_limit(1 << random.usize(14..26))
            .set_max_row_group_row_count(Some((rows_each >> random.usize(..8)).max(1)));
        for file in 0..files {
            let halves = half(0, file * rows_each).chain(half(1, file * rows_each + counts[0]));
            folder.write_all(&format!("t/{file}.parquet"), properties.clone(), halves);
        }

        let formats = &["parquet", "arrow", "jsonl", "csv"][..if nesting == 0 { 4 } else { 3 }];
        let mut input = "t".to_owned();
        if random.usize(..3) == 0 {
            input = format!("in.{}", random.choice(&formats[1..]).unwrap());
            folder.output(&format!("sort|t|--by|k|--memory|1GiB|-o|{input}"));
        }
        let job = match random.usize(..3) {
            0 => format!("sort|{input}|--by|k"),
            1 => format!("aggregate|{input}|--by|k|--agg|any_value(v)"),
            _ => format!("join|{input}|{input}|--on|k|--how|semi"),
        };
        let job = format!("{job}|--threads|{}|-o|out.{}", 1 << random.usize(..6), random.choice(formats).unwrap());
        println!(
            "seed {seed}: {job}, {width} wide, {files} files, nesting {nesting}, {counts:?} values of {sizes:?} bytes"
        );
        folder.run_within(&job, 16 << random.usize(..3), files * rows_each);
    }
}
