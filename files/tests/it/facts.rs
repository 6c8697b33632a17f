//! Which strings Parquet files are known to have.

use std::collections::BTreeSet;

use pagestore_rows::arrow::array::AsArray;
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

/// Which columns of these files have a list of their strings. It must have just those that were written.
fn are_listed(files: &[RecordBatch], properties: WriterPropertiesBuilder) -> Vec<bool> {
    let (folder, properties) = (tempfile::tempdir().unwrap(), properties.build());
    for (number, batch) in files.iter().enumerate() {
        let file = File::create(folder.path().join(format!("{number}.parquet"))).unwrap();
        let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties.clone())).unwrap();
        writer.write(batch).unwrap();
        writer.close().unwrap();
    }
    let batches = Input::file(folder.path()).open().unwrap().read(&pages()).unwrap();
    let is_listed = |column: usize| {
        let written: BTreeSet<_> =
            files.iter().flat_map(|file| file.column(column).as_string::<i32>()).flatten().collect();
        batches.facts(column).strings().inspect(|listed| assert!(listed.iter().eq(written))).is_some()
    };
    (0..files[0].num_columns()).map(is_listed).collect()
}

#[test]
fn files_and_row_groups_may_have_different_strings_or_only_nulls() {
    let first = strings([None; 100].into_iter().chain([Some("zebra crossing ahead"), Some(""), None, Some("é")]));
    let files = [first, strings([Some("a"), Some("é")])].map(|column| table([("x", column)]));
    assert_eq!(are_listed(&files, short_groups()), [true]);
    assert_eq!(are_listed(&[table([("x", strings([None::<&str>; 3]))])], short_groups()), [true]);
}

#[test]
fn many_or_long_strings_are_unknown() {
    assert_eq!(are_listed(&[numbered(0..200), numbered(100..1023)], short_groups()), [true]);
    assert_eq!(are_listed(&[numbered(0..200), numbered(100..1024)], short_groups()), [false]);
    assert_eq!(are_listed(&[table([("x", strings([Some("x".repeat(20_000))]))])], short_groups()), [false]);
}

#[test]
fn strings_that_no_dictionary_lists_are_unknown() {
    assert_eq!(are_listed(&[numbered(0..90)], short_groups().set_dictionary_enabled(false)), [false]);
    let overflowing = short_groups().set_dictionary_page_size_limit(64).set_write_batch_size(10);
    assert_eq!(are_listed(&[numbered(0..90)], overflowing), [false]);
}

#[test]
fn columns_of_one_name_each_have_their_own_strings() {
    let columns = [("x", "a"), ("y", "b"), ("x", "c")].map(|(name, value)| (name, strings([Some(value)])));
    assert_eq!(are_listed(&[table(columns)], short_groups()), [true; 3]);
}
