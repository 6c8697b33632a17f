//! Readers and writers, through their public interface.

mod changes;
mod facts;
mod flat;
mod sieves;
mod text;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use pagestore_files::{Input, Output};
use pagestore_rows::arrow::array::{
    ArrayRef, Date32Array, Decimal64Array, DictionaryArray, Float64Array, Int32Array, Int64Array, RecordBatch,
    StringArray,
};
use pagestore_rows::arrow::compute::concat_batches;
use pagestore_rows::arrow::datatypes::{DataType, Field, Int8Type, Schema, SchemaRef};
use pagestore_rows::arrow::util::display::array_value_to_string;
use pagestore_rows::{Batches, BufferManager, Driver};
use pagestore_testkit::table;
use parquet::file::reader::{FileReader, SerializedFileReader};

fn pages() -> BufferManager {
    BufferManager::builder().memory(256 << 20).build().unwrap()
}

fn write(path: &Path, schema: SchemaRef, batches: Vec<RecordBatch>) {
    let batches = Batches::from_batches(batches[0].schema(), batches);
    Output::file(path).open(&pages(), schema).unwrap().write(&Driver::new(3), batches).unwrap();
}

fn read(path: &Path) -> Vec<RecordBatch> {
    Input::file(path).open().unwrap().read(&pages()).unwrap().map(Result::unwrap).collect()
}

fn declared(data_type: DataType) -> SchemaRef {
    Arc::new(Schema::new(vec![Field::new("x", data_type, false)]))
}

#[test]
fn short_parts_share_row_groups_and_keep_their_order() {
    let folder = tempfile::tempdir().unwrap();
    let (path, whole) =
        (folder.path().join("x.parquet"), table([("x", Arc::new(Int64Array::from_iter_values(0..40_000)) as _)]));
    write(&path, whole.schema(), (0..40_000).map(|row| whole.slice(row, 1)).collect());
    assert_eq!(SerializedFileReader::new(File::open(&path).unwrap()).unwrap().num_row_groups(), 1);
    assert_eq!(concat_batches(&whole.schema(), &read(&path)).unwrap(), whole);
}

#[test]
fn a_decimal_keeps_its_value_at_another_scale() {
    let folder = tempfile::tempdir().unwrap();
    let (path, prices) =
        (folder.path().join("x.parquet"), Decimal64Array::from(vec![123]).with_precision_and_scale(12, 2).unwrap());
    write(&path, declared(DataType::Decimal128(12, 4)), vec![table([("x", Arc::new(prices) as _)])]);
    assert_eq!(array_value_to_string(read(&path)[0].column(0), 0).unwrap(), "1.2300");
}

#[test]
fn a_long_value_that_repeats_comes_in_small_batches() {
    let folder = tempfile::tempdir().unwrap();
    let (path, long) = (folder.path().join("x.parquet"), Arc::new(StringArray::from(vec!["x".repeat(20_000)])));
    let repeated: ArrayRef = Arc::new(DictionaryArray::new(Int32Array::from(vec![0; 2000]), long));
    write(&path, declared(DataType::Utf8), vec![table([("x", repeated)])]);
    let batches = read(&path);
    assert_eq!(batches.iter().map(RecordBatch::num_rows).sum::<usize>(), 2000);
    assert!(batches.iter().all(|batch| batch.get_array_memory_size() < 1 << 20));
}

#[test]
fn an_arrow_file_keeps_dictionaries_that_differ_between_batches() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.arrow");
    let rows = [[Some("a"), None, Some("b")], [Some("c"), Some("a"), Some("a")]];
    let batches = rows.map(|rows| table([("x", Arc::new(DictionaryArray::<Int8Type>::from_iter(rows)) as _)]));
    write(&path, batches[0].schema(), batches.to_vec());
    assert!(read(&path).iter().map(RecordBatch::columns).eq(batches.iter().map(RecordBatch::columns)));
}

#[test]
fn csv_and_json_spell_every_number() {
    let folder = tempfile::tempdir().unwrap();
    let cents = Decimal64Array::from(vec![-5, 0, i64::MIN / 10]).with_precision_and_scale(18, 2).unwrap();
    let floats = Float64Array::from(vec![f64::NAN, f64::NEG_INFINITY, 0.1]);
    let days = Date32Array::from(vec![-719_162, 19_753, 3_000_000]);
    let batch = table([("c", Arc::new(cents) as _), ("f", Arc::new(floats) as _), ("d", Arc::new(days) as _)]);
    let text = |name: &str| {
        write(&folder.path().join(name), batch.schema(), vec![batch.clone()]);
        std::fs::read_to_string(folder.path().join(name)).unwrap()
    };
    assert_eq!(
        text("x.csv"),
        "c,f,d\n-0.05,NaN,0001-01-01\n0.00,-inf,2024-01-31\n-9223372036854775.80,0.1,+10183-09-21\n"
    );
    assert!(
        text("x.jsonl")
            .starts_with("{\"c\":-0.05,\"f\":\"NaN\",\"d\":\"0001-01-01\"}\n{\"c\":0.00,\"f\":\"-Infinity\"")
    );
}

#[test]
fn big_endian_arrow_is_refused() {
    let mut builder = flatbuffers::FlatBufferBuilder::new();
    let arguments = arrow_ipc::SchemaArgs { endianness: arrow_ipc::Endianness::Big, ..Default::default() };
    let header = Some(arrow_ipc::Schema::create(&mut builder, &arguments).as_union_value());
    let arguments =
        arrow_ipc::MessageArgs { header_type: arrow_ipc::MessageHeader::Schema, header, ..Default::default() };
    let message = arrow_ipc::Message::create(&mut builder, &arguments);
    builder.finish(message, None);
    let message = builder.finished_data();
    let stream = [&[0xFF; 4], &(message.len() as u32).to_le_bytes(), message].concat();
    let opened = Input::file(pagestore_files::Location::stream("big", std::io::Cursor::new(stream))).open();
    assert!(opened.err().unwrap().to_string().contains("big-endian"));
}
