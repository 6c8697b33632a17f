//! Several files as one table, and a table as a folder.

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
