//! Every format, from files, folders and pipes.

use std::fs::{self, File};

use parquet::basic::Compression;
use parquet::file::reader::{FileReader, SerializedFileReader};

use crate::Folder;

const SORTED: &str = "shop,price (USD),Item\n1,5,fig\n,7,\"\"\n1,9,yam\n2,,\"a, \"\"b\"\"\"\n";
const NAMES: [&str; 9] =
    ["x.parquet", "x.CSV", "x.tsv", "x.csv.gz", "x.tsv.zst", "x.jsonl", "x.jsonl.gz", "x.arrow", "x.arrows"];

#[test]
fn each_format_is_read_back_from_a_file_and_from_a_pipe() {
    let folder = Folder::new();
    for name in NAMES {
        folder.output(&format!("sort|sales.parquet|--by|Item|-o|{name}"));
        assert_eq!(folder.output(&format!("sort|{name}|--by|price (USD)")), SORTED, "{name}");
        for input in ["-", "/dev/stdin"] {
            let mut piped = folder.command(&format!("sort|{input}|--by|price (USD)"));
            piped.write_stdin(fs::read(folder.path(name)).unwrap()).assert().success().stdout(SORTED);
        }
    }
}

#[test]
fn a_spilled_sort_is_the_same_through_each_format() {
    let folder = Folder::with_big_file();
    let expected = folder.output("sort|big.parquet|--by|k");
    for name in ["x.csv.zst", "x.jsonl", "x.arrow"] {
        folder.output(&format!("sort|big.parquet|--by|text|--memory|16MiB|--threads|3|-o|{name}"));
        let stats = folder.stats(&format!("sort|{name}|--by|k|--memory|16MiB|--threads|3|-o|back.csv"));
        assert!(stats["spill_bytes_written"].as_u64().unwrap() > 0);
        assert!(folder.text("back.csv") == expected, "{name}");
    }
}

#[test]
fn a_file_that_is_cut_short_is_an_error() {
    let folder = Folder::with_big_file();
    for name in ["x.parquet", "x.csv.gz", "x.csv.zst", "x.arrow", "x.arrows"] {
        folder.output(&format!("sort|big.parquet|--by|k|--limit|100000|-o|{name}"));
        let bytes = fs::read(folder.path(name)).unwrap();
        folder.save(name, &bytes[..bytes.len() - 101]);
        assert!(folder.error(&format!("sort|{name}|--by|k|-o|out.csv"), 1).contains(name));
    }
}

#[test]
fn parquet_records_its_order_and_takes_any_codec() {
    let folder = Folder::new();
    let group = || {
        SerializedFileReader::new(File::open(folder.path("x.parquet")).unwrap())
            .unwrap()
            .metadata()
            .row_group(0)
            .clone()
    };
    folder.output(
        "sort|sales.parquet|--by|Item desc nulls first, shop, price (USD)|--select|price (USD), Item|-o|x.parquet",
    );
    let order: Vec<_> = group()
        .sorting_columns()
        .unwrap()
        .iter()
        .map(|key| (key.column_idx, key.descending, key.nulls_first))
        .collect();
    assert_eq!((order, group().column(0).compression()), (vec![(1, true, true)], Compression::SNAPPY));
    for (codec, stored) in
        [("none", "UNCOMPRESSED"), ("gzip", "GZIP"), ("zstd", "ZSTD"), ("lz4", "LZ4_RAW"), ("brotli", "BROTLI")]
    {
        folder.output(&format!("sort|sales.parquet|--by|Item|--compression|{codec}|-o|x.parquet"));
        assert!(group().column(0).compression().to_string().starts_with(stored));
        assert_eq!(folder.output("sort|x.parquet|--by|price (USD)"), SORTED);
    }
    for codec in ["lz4", "zstd"] {
        folder.output(&format!("sort|sales.parquet|--by|Item|--compression|{codec}|-o|x.arrow"));
        assert_eq!(folder.output("sort|x.arrow|--by|price (USD)"), SORTED);
    }
    assert!(folder.error("sort|sales.parquet|--by|Item|--compression|snappy|-o|x.csv", 2).contains("gzip or zstd"));
    assert!(folder.error("sort|sales.parquet|--by|Item|-o|x.parquet.gz", 2).contains("compressed inside"));
}

#[test]
fn schema_and_completions_print() {
    let folder = Folder::new();
    assert_eq!(folder.output("schema|shops.parquet"), "column,type,nullable\nshop,int,false\nItem,text,false\n");
    assert!(folder.output("completions|bash").contains("--escape-formulas"));
}
