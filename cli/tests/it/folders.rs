//! Several files as one table, and a table as a folder.

use std::sync::Arc;

use pagestore_rows::arrow::array::{Array, DictionaryArray, Int64Array, RecordBatch};
use pagestore_rows::arrow::datatypes::{DataType, Field, Int8Type, Schema};

use crate::Folder;

#[test]
fn files_and_folders_follow_each_other() {
    let folder = Folder::new();
    folder.save("parts/a.csv", "shop,Item\n1,no final newline");
    folder.save("parts/b.csv", "");
    folder.save("parts/deeper/c.tsv", "ITEM\tShop\nturned\t1\n");
    folder.save("parts/_log.csv", "not,data,at all\n");
    folder.save("parts/README.md", "Nor this.\n");
    assert_eq!(folder.output("sort|parts|--by|shop|--stable"), "shop,Item\n1,no final newline\n1,turned\n");
    let mixed = folder.output("sort|shops.parquet|parts|--by|shop|--stable");
    assert_eq!(mixed, "shop,Item\n1,north\n1,no final newline\n1,turned\n3,south\n");
    let twice = folder.command("join|-|-|--on|k").write_stdin("k\n1\n").assert().code(1);
    assert!(String::from_utf8_lossy(&twice.get_output().stderr).contains("only once"));
}

#[test]
fn text_files_are_matched_by_name_and_told_apart_by_their_paths() {
    let folder = Folder::new();
    folder.save("t/year=999/a.csv", "shop,price\n1,2\n");
    folder.save("t/year=2024/b.jsonl", "{\"town\":\"Oslo\",\"price\":0.5}\n");
    folder.save("t/year=__HIVE_DEFAULT_PARTITION__/c.csv", "price;shop\n7;3\n");
    let rows = folder.output("sort|t|--by|year|--filename|file|--select|year, shop, price, town, file");
    let expected = "year,shop,price,town,file\n999,1,2,,t/year=999/a.csv\n2024,,0.5,Oslo,t/year=2024/b.jsonl\n\
                    ,3,7,,t/year=__HIVE_DEFAULT_PARTITION__/c.csv\n";
    assert_eq!(rows, expected);
    assert_eq!(folder.output("aggregate|t|--agg|sum(price) as s, max(year) as y"), "s,y\n9.5,2024\n");
    folder.save("t/zsplit.csv", "ann,Oslo\nbob,Rome\n");
    assert!(folder.error("sort|t|--by|year", 1).contains("split.csv"));
}

#[test]
fn a_partitioned_output_is_read_back_as_it_was() {
    let folder = Folder::new();
    let rows_of = |input: &str| {
        folder.output(&format!("sort|{input}|--by|price (USD)|--select|shop, price (USD), Item|-o|back.parquet"));
        folder.read("back.parquet").columns().to_vec()
    };
    for format in ["parquet", "csv", "jsonl", "arrow"] {
        folder.output(&format!("sort|sales.parquet|--by|shop|--partition-by|item, shop|--format|{format}|-o|{format}"));
        assert_eq!(rows_of(format), rows_of("sales.parquet"), "{format}");
    }
    assert!(folder.path("csv/Item=fig/shop=1/part-0.csv").exists());
}

#[test]
fn a_partitioned_output_is_whole_or_absent_and_replaces_nothing() {
    let folder = Folder::with_text(format!("k,v\n{}2,late\n", "1,1\n".repeat(400_000)));
    assert!(
        folder.error("join|x.csv|x.csv|--on|k|--how|semi|--types|v=int|--partition-by|k|-o|parts", 1).contains("late")
    );
    folder.save("parts/old.csv", "k\n1\n");
    assert!(folder.error("sort|sales.parquet|--by|shop|--partition-by|shop|-o|parts", 1).contains("it exists"));
    assert_eq!(folder.text("parts/old.csv"), "k\n1\n");
}

#[test]
fn padded_numbers_in_folder_names_are_not_joined_as_text_unasked() {
    let folder = Folder::with_text("month,name\n1,January\n");
    folder.save("t/month=01/a.csv", "v\n7\n");
    assert!(folder.error("join|t|x.csv|--on|month", 2).contains("--types"));
    assert_eq!(folder.output("join|t|x.csv|--on|month|--types|month=int|--select|v, name"), "v,name\n7,January\n");
}

#[test]
fn categories_in_folder_names_are_not_ordered_as_text_unasked() {
    let sizes = DictionaryArray::<Int8Type>::from_iter(["small", "large"]);
    let size = Field::new("size", sizes.data_type().clone(), true).with_dict_is_ordered(true);
    let schema = Arc::new(Schema::new(vec![size, Field::new("v", DataType::Int64, true)]));
    let batch = RecordBatch::try_new(schema, vec![Arc::new(sizes), Arc::new(Int64Array::from(vec![1, 2]))]).unwrap();
    let folder = Folder::new();
    folder.write("x.parquet", &batch);
    folder.output("sort|x.parquet|--by|v|--partition-by|size|-o|t");
    assert!(folder.error("sort|t|--by|size", 2).contains("order of its categories"));
    assert_eq!(folder.output("sort|t|--by|size|--types|size=text|--select|v"), "v\n2\n1\n");
}
