//! An input that changes after it was opened is an error, and never a wrong value.

use std::fs;

use crate::*;

fn assert_named(input: pagestore_files::OpenInput, name: &str) {
    let message = input.read(&pages()).and_then(Batches::concat).unwrap_err().to_string();
    assert!(message.contains(name) && message.contains("changed"), "{message}");
}

#[test]
fn a_file_that_is_replaced_is_named() {
    let numbers = |first: i64| Arc::new(Int64Array::from(vec![first])) as ArrayRef;
    for extension in ["parquet", "arrow", "csv", "jsonl"] {
        let folder = tempfile::tempdir().unwrap();
        let save = |name: &str, batch: RecordBatch| {
            write(&folder.path().join(name).with_extension(extension), batch.schema(), vec![batch]);
        };
        save("first", table([("a", numbers(1)), ("b", numbers(2))]));
        save("second", table([("a", numbers(3)), ("b", numbers(4))]));
        let input = Input::file(folder.path()).open().unwrap();
        save("second", table([("b", numbers(4)), ("a", numbers(3))]));
        assert_named(input, "second");
    }
}

#[test]
fn text_that_is_cut_while_it_is_read_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.csv");
    fs::write(&path, format!("a,b\n{}", "1,2\n".repeat(1_000_000))).unwrap();
    let (input, file) = (Input::file(&path).open().unwrap(), File::options().write(true).open(&path).unwrap());
    let cutting = input.clone().read(&pages()).unwrap().map_batches(input.schema(), move |batch| {
        file.set_len(2_000_000).unwrap();
        Ok(batch)
    });
    assert!(cutting.concat().unwrap_err().to_string().contains("x.csv: it changed"));
    assert_named(input, "x.csv");
}
