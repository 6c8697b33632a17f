//! Our own decoder of Parquet against the parquet crate's.

use fastrand::Rng;
use pagestore_files::internal::JobInput;
use pagestore_rows::arrow::compute::nullif;
use pagestore_rows::{Facts, Result};
use pagestore_testkit::{Row, all_types, random_array, rows_of};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterProperties, WriterVersion};

use crate::*;

fn flat_types() -> Vec<DataType> {
    let is_flat = |data_type: &DataType| {
        data_type.is_numeric() || data_type.is_string() || matches!(data_type, DataType::Binary | DataType::Date32)
    };
    all_types()
        .into_iter()
        .filter(is_flat)
        .chain(["Timestamp(ns)", "List(Int32)"].map(|name| name.parse().unwrap()))
        .collect()
}

/// Three columns, with NULLs that are rare, common or in long runs.
fn random_batch(random: &mut Rng, rows: usize) -> RecordBatch {
    let types = flat_types();
    let mut column = || {
        let (data_type, distinct) = (&types[random.usize(..types.len())], 1 << random.u32(..14));
        let values = random_array(random, data_type, rows, distinct, false);
        let (run, percent) = ([1, 1, 20, 700][random.usize(..4)], [0, 0, 5, 50, 97][random.usize(..5)]);
        let runs: Vec<bool> = (0..=rows / run).map(|_| random.u8(..100) < percent).collect();
        nullif(&values, &(0..rows).map(|row| Some(runs[row / run])).collect()).unwrap()
    };
    table([("a", column()), ("b", column()), ("c", column())])
}

fn in_random_pages(random: &mut Rng, batch: &RecordBatch) -> Vec<u8> {
    let codecs = [Compression::SNAPPY, Compression::SNAPPY, Compression::UNCOMPRESSED, Compression::LZ4_RAW];
    let properties = WriterProperties::builder()
        .set_compression(codecs[random.usize(..codecs.len())])
        .set_writer_version(if random.bool() { WriterVersion::PARQUET_1_0 } else { WriterVersion::PARQUET_2_0 })
        .set_encoding(Encoding::PLAIN)
        .set_dictionary_enabled(random.u8(..4) > 0)
        .set_dictionary_page_size_limit(1 << random.u32(8..20))
        .set_write_batch_size(random.usize(1..1000))
        .set_data_page_row_count_limit(random.usize(100..6000))
        .set_max_row_group_row_count(Some(random.usize(2000..20_000)));
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

/// The rows by our decoder, and by the crate's.
fn read_both_ways(path: &Path, is_compact: bool) -> [Result<Vec<Row>>; 2] {
    [false, true].map(|is_oracle| {
        let input = Input::file(path).open()?;
        let input = if is_compact { input.compact_types().prefer_dictionaries(&["a", "b"]) } else { input };
        let batches = if is_oracle { input.without_own_decoder() } else { input }.read(&pages())?;
        Ok(batches.collect::<Result<Vec<_>>>()?.iter().flat_map(rows_of).collect())
    })
}

#[test]
fn every_kind_of_page_gives_what_was_written() {
    let (mut random, folder) = (Rng::with_seed(1), tempfile::tempdir().unwrap());
    let path = folder.path().join("x.parquet");
    for round in 0..120 {
        let batch = random_batch(&mut random, 9000);
        std::fs::write(&path, in_random_pages(&mut random, &batch)).unwrap();
        let expected = rows_of(&batch);
        assert!(
            read_both_ways(&path, round % 3 > 0).map(Result::unwrap).iter().all(|rows| *rows == expected),
            "{round}"
        );
    }
}

#[test]
fn a_damaged_page_gives_an_error_or_what_the_crate_reads() {
    let (mut random, folder) = (Rng::with_seed(2), tempfile::tempdir().unwrap());
    let (path, mut refusals) = (folder.path().join("x.parquet"), 0);
    for round in 0..60 {
        let batch = random_batch(&mut random, 300);
        let sound = in_random_pages(&mut random, &batch);
        let footer_bytes = u32::from_le_bytes(*sound[sound.len() - 8..].first_chunk().unwrap()) as usize;
        for _ in 0..25 {
            let mut damaged = sound.clone();
            damaged[random.usize(4..sound.len() - 8 - footer_bytes)] = random.u8(..);
            std::fs::write(&path, damaged).unwrap();
            match read_both_ways(&path, round % 2 == 0) {
                [Ok(ours), Ok(theirs)] => assert!(ours == theirs, "{round}"),
                // The crate also checks what is of no consequence, such as the size that a header states.
                [Ok(ours), Err(error)] => assert!(ours == rows_of(&batch), "{round}: {error}"),
                [Err(error), theirs] => {
                    assert!(theirs.is_err(), "{round}: {error}");
                    refusals += 1;
                }
            }
        }
    }
    assert!(refusals > 100);
}

#[test]
fn a_long_row_group_is_read_in_pieces_and_its_footer_gives_the_range() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.parquet");
    let numbers = (0..2_200_000).map(|row| (row % 11 > 0).then_some(row / 3 - 5));
    let batch = table([("x", Arc::new(Int32Array::from_iter(numbers)) as _)]);
    let properties = WriterProperties::builder().set_max_row_group_row_count(None).set_compression(Compression::SNAPPY);
    let mut writer =
        ArrowWriter::try_new(File::create(&path).unwrap(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
    let batches = Input::file(&path).open().unwrap().read(&pages()).unwrap();
    assert_eq!(batches.facts(0), Facts::default().with_range(-5..=733_328));
    assert_eq!(batches.concat().unwrap(), batch);
}

#[test]
#[ignore = "it wants a folder of other people's files in PARQUET_FOLDER"]
fn the_files_of_a_folder_give_the_same_rows_both_ways() {
    let folder = std::fs::read_dir(std::env::var("PARQUET_FOLDER").unwrap()).unwrap();
    let mut compared = 0;
    for path in folder.map(|entry| entry.unwrap().path()).filter(|path| path.extension() == Some("parquet".as_ref())) {
        for is_compact in [false, true] {
            let [own, oracle] = read_both_ways(&path, is_compact).map(Result::ok);
            assert!(own == oracle, "{path:?}");
            compared += usize::from(own.is_some());
        }
    }
    println!("{compared} readings agree");
    assert!(compared > 0);
}
