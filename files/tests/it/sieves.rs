//! Rows that a sieve rules out are not read.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pagestore_rows::Sieve;
use pagestore_rows::arrow::array::{AsArray, ListArray};
use pagestore_rows::arrow::buffer::BooleanBuffer;
use pagestore_rows::arrow::compute::filter_record_batch;
use pagestore_rows::arrow::datatypes::Int64Type;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::*;

/// Lets a few short stretches of a range pass.
#[derive(Default)]
struct Stretches {
    sifted: AtomicUsize,
}

fn passes(key: i64) -> bool {
    (70_000..130_000).contains(&key) && key % 11_000 < 50
}

impl Sieve for Stretches {
    fn may_pass(&self, _: &DataType, range: RangeInclusive<i64>, _: bool) -> bool {
        range.into_iter().any(passes)
    }

    fn sift(&self, values: &ArrayRef) -> Option<BooleanBuffer> {
        self.sifted.fetch_add(values.len(), Relaxed);
        Some(values.as_primitive::<Int64Type>().values().iter().map(|&key| passes(key)).collect())
    }
}

#[test]
fn row_groups_and_pages_are_skipped_and_the_other_columns_stay_in_step() {
    let keys = || 0..200_000_i64;
    let lists = keys().map(|key| Some([Some(key)]));
    let batch = table([
        (
            "text",
            Arc::new(StringArray::from_iter(keys().map(|key| (key % 7 > 0).then(|| format!("text number {key}")))))
                as _,
        ),
        ("key", Arc::new(Int64Array::from_iter_values(keys())) as _),
        ("few", Arc::new(Int32Array::from_iter_values(keys().map(|key| key as i32 % 9))) as _),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists)) as _),
    ]);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.parquet");
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_row_count(Some(50_000))
        .set_data_page_row_count_limit(3000);
    let mut writer =
        ArrowWriter::try_new(File::create(&path).unwrap(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();

    let (mut batches, sieve) =
        (Input::file(&path).open().unwrap().read(&pages()).unwrap(), Arc::new(Stretches::default()));
    batches.add_sieve(1, sieve.clone());
    let expected = filter_record_batch(&batch, &keys().map(|key| Some(passes(key))).collect()).unwrap();
    assert_eq!(batches.concat().unwrap().columns(), expected.columns());
    assert_eq!(sieve.sifted.load(Relaxed), 100_000);
}
