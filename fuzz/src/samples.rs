//! Valid inputs, for a fuzzer to start from.

use std::sync::Arc;

use pagestore_files::Format;
use pagestore_rows::Batches;
use pagestore_rows::arrow::array::{ArrayRef, DictionaryArray, Int64Array, ListArray, RecordBatch, StringViewArray};
use pagestore_rows::arrow::datatypes::{Int8Type, Int32Type};

use crate::files::written;

const CSV: [&str; 5] = [
    "\0id,note,price,day\n1,\"a, \"\"b\"\"\nc\",1.50,2024-01-31\n2,é,NA,2024-02-01\n",
    "\0\u{feff}Sales\r\n\r\nshop;price;at\r\nnorth;1.234,5;31.1.2024 9:30\r\n;;\r\nsouth;-2,5;13.2.2024 23:59:59.5\r\n",
    "\0n\tflag\tat\n1e3\tTRUE\t2024-01-31T09:30+05:30\n007\tfalse\t5 Dec 2023 9:30 PM UTC\n",
    "\x0ca|b|c\n1|\"say \\\"hi\\\"\"\n2\n",
    "\x01 3, x\n 1, \"y\"\n",
];

const JSON: [&str; 2] = [
    "{\"k\":1.50,\"v\":{\"a\":[1,\"x\"]},\"d\":\"2024-01-31\"}\n\n{\"k\":NaN,\"v\":\"\\u00e9\\n\",\"late\":true}\n",
    "[\n {\"k\": 1, \"s\": \"],\\\"\"},\n {\"k\": \"1\", \"s\": null}\n]",
];

const KEYS: [&str; 5] = [
    "unit price desc nulls first, \"É\"\"\"\nunit price\né\"",
    "substr(day, 1, 7) as month, a\nday\na",
    "sum(price (USD)) as total, count(distinct a), count(*), corr(a, a)\nprice (USD)\na",
    "a = b, c\na\nb\nc",
    "zip=text, price: decimal(12, 2)\nzip\nprice",
];

/// For the function called `target`.
pub fn samples(target: &str) -> Vec<Vec<u8>> {
    let bytes = |texts: &[&str]| texts.iter().map(|text| text.as_bytes().to_vec()).collect();
    match target {
        "csv" => bytes(&CSV),
        "json" => bytes(&JSON),
        "keys" => bytes(&KEYS),
        "ipc" => [Format::Arrow, Format::ArrowStream].map(arrow_file).into(),
        "trace" => vec![trace_body()],
        _ => panic!("there is no target {target}"),
    }
}

fn arrow_file(format: Format) -> Vec<u8> {
    let columns: [(_, ArrayRef); 4] = [
        ("n", Arc::new(Int64Array::from(vec![Some(1), None]))),
        ("s", Arc::new(StringViewArray::from(vec!["a", "longer than a view holds"]))),
        ("d", Arc::new(DictionaryArray::<Int8Type>::from_iter(["x", "y"]))),
        ("l", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1)]), None]))),
    ];
    written(Batches::from_batch(RecordBatch::try_from_iter(columns).unwrap()), format).unwrap()
}

fn trace_body() -> Vec<u8> {
    let whole = include_bytes!("../../pagestore/tests/it/version-1.trace");
    whole[..whole.len() - size_of::<u64>()].to_vec()
}
