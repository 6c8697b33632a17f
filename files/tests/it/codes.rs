//! Columns of few strings, read as codes.

use pagestore_files::internal::JobInput;
use pagestore_testkit::rows_of;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};

use crate::*;

fn strings<S: AsRef<str>>(values: impl IntoIterator<Item = Option<S>>) -> ArrayRef {
    Arc::new(StringArray::from_iter(values))
}

fn numbered(numbers: impl Iterator<Item = usize>) -> RecordBatch {
    table([("x", strings(numbers.map(|number| Some(number.to_string()))))])
}

fn short_groups() -> WriterPropertiesBuilder {
    WriterProperties::builder().set_max_row_group_row_count(Some(100))
}

/// Which columns of these files are read as codes. They must decode to the rows that were written.
fn are_coded(files: &[RecordBatch], properties: WriterPropertiesBuilder) -> Vec<bool> {
    let (folder, properties) = (tempfile::tempdir().unwrap(), properties.build());
    for (number, batch) in files.iter().enumerate() {
        let file = File::create(folder.path().join(format!("{number}.parquet"))).unwrap();
        let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties.clone())).unwrap();
        writer.write(batch).unwrap();
        writer.close().unwrap();
    }
    let mut input = Input::file(folder.path()).open().unwrap().compact_types();
    let (codebook, coded) = (input.code_few_strings(), input.read(&pages()).unwrap());
    let are_coded = coded.schema().fields().iter().map(|field| *field.data_type() == DataType::UInt8).collect();
    let decoded = rows_of(&codebook.decode(coded).concat().unwrap());
    assert_eq!(decoded, Vec::from_iter(files.iter().flat_map(rows_of)));
    are_coded
}

#[test]
fn files_and_row_groups_may_have_different_strings_or_only_nulls() {
    let first = strings([None; 100].into_iter().chain([Some("zebra crossing ahead"), Some(""), None, Some("é")]));
    let files = [first, strings([Some("a"), Some("é")])].map(|column| table([("x", column)]));
    assert_eq!(are_coded(&files, short_groups()), [true]);
    assert_eq!(are_coded(&[table([("x", strings([None::<&str>; 3]))])], short_groups()), [true]);
}

#[test]
fn many_or_long_strings_stay_strings() {
    assert_eq!(are_coded(&[numbered(0..200), numbered(100..256)], short_groups()), [true]);
    assert_eq!(are_coded(&[numbered(0..200), numbered(100..257)], short_groups()), [false]);
    assert_eq!(are_coded(&[table([("x", strings([Some("x".repeat(5000))]))])], short_groups()), [false]);
}

#[test]
fn strings_that_no_dictionary_lists_stay_strings() {
    assert_eq!(are_coded(&[numbered(0..90)], short_groups().set_dictionary_enabled(false)), [false]);
    let overflowing = short_groups().set_dictionary_page_size_limit(64).set_write_batch_size(10);
    assert_eq!(are_coded(&[numbered(0..90)], overflowing), [false]);
}

#[test]
fn columns_of_one_name_each_have_their_own_codes() {
    let columns = [("x", "a"), ("y", "b"), ("x", "c")].map(|(name, value)| (name, strings([Some(value)])));
    assert_eq!(are_coded(&[table(columns)], short_groups()), [true; 3]);
}
