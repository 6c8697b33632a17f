use fastrand::Rng;
use pagestore_rows::arrow::array::AsArray;
use pagestore_rows::arrow::datatypes::{DataType, Int64Type};
use pagestore_testkit::{random_table, rows_of};

use crate::*;

#[test]
fn sort_writes_csv_and_tells_null_from_empty() {
    let sorted = Folder::new().output("sort|sales.parquet|--by|shop desc nulls first, price (USD) DESC");
    assert_eq!(sorted, "shop,price (USD),Item\n,7,\"\"\n2,,\"a, \"\"b\"\"\"\n1,9,yam\n1,5,fig\n");
}

#[test]
fn names_may_be_quoted_or_in_another_case() {
    let sorted =
        Folder::new().output("sort|sales.parquet|sales.parquet|--by|\"price (usd)\"|--select|ITEM|--limit|3|--stable");
    assert_eq!(sorted, "Item\nfig\nfig\n\"\"\n");
}

#[test]
fn aggregate_takes_keys_functions_or_both() {
    let folder = Folder::new();
    let both = folder.unordered_output(
        "aggregate|sales.parquet|--by|shop as s|--agg|sum(price (USD)) as total, count(*), max(item)",
    );
    assert_eq!(both, "s,total,count(*),max(Item)\n,7,1,\"\"\n1,14,2,yam\n2,,1,\"a, \"\"b\"\"\"");
    assert_eq!(folder.unordered_output("aggregate|sales.parquet|--by|substr(item, 2, 1) as c"), "c\n\"\"\n\",\"\na\ni");
    assert_eq!(
        folder.output("aggregate|sales.parquet|--agg|count(distinct shop) as n, median(price (USD)) as m"),
        "n,m\n2,7.0\n"
    );
    assert_eq!(folder.output("aggregate|sales.parquet|--agg|count(*) as n"), "n\n4\n");
}

#[test]
fn join_merges_a_shared_key_and_renames_a_clash() {
    let joined = |rest: &str| Folder::new().unordered_output(&format!("join|sales.parquet|shops.parquet|--on|{rest}"));
    assert_eq!(joined("shop"), "shop,price (USD),Item,Item_right\n1,5,fig,north\n1,9,yam,north");
    assert_eq!(
        joined("shop|--how|full|--select|item_right, shop"),
        "Item_right,shop\n,\"\"\n,2\nnorth,1\nnorth,1\nsouth,3"
    );
    assert_eq!(joined("shop = shop|--how|right|--select|shop, shop_right"), "shop,shop_right\n,3\n1,1\n1,1");
    assert_eq!(joined("shop|--how|not-in|--select|shop"), "shop\n2");
}

#[test]
fn parquet_keeps_its_types_and_values() {
    let folder = Folder::new();
    let types = "Int8; Utf8; LargeUtf8; Utf8View; Binary; Decimal128(15, 2); Decimal128(5, 1); Decimal128(38, 0); Float32; Boolean; \
        Timestamp(ms, \"+05:00\"); Dictionary(Int32, Utf8); List(Utf8); Struct(\"a\": Float64, \"b\": Utf8)";
    let input = random_table(
        &mut Rng::with_seed(1),
        500,
        &types.split("; ").map(|name| (name.parse::<DataType>().unwrap(), 100)).collect::<Vec<_>>(),
    );
    folder.write("in.parquet", &input);
    folder.output("sort|in.parquet|--by|c0|--stable|-o|out.parquet");
    let (mut expected, output) = (rows_of(&input), folder.read("out.parquet"));
    expected.sort_by(|a, b| a[0].sql_order(&b[0]));
    assert_eq!((output.schema().fields(), rows_of(&output)), (input.schema().fields(), expected));

    folder.output("aggregate|in.parquet|--by|c1|--agg|min(c5) as c5, max(c2) as c2|-o|out.parquet");
    assert!(
        folder
            .read("out.parquet")
            .schema()
            .fields()
            .iter()
            .all(|field| field.data_type() == input[field.name()].data_type())
    );
}

#[test]
fn a_spilled_sort_may_replace_its_input() {
    let folder = Folder::with_big_file();
    for limits in ["--memory|16MiB", "--memory|40MiB|--threads|4"] {
        let stats = folder.stats(&format!("sort|big.parquet|--by|k|-o|big.parquet|{limits}"));
        assert!(folder.read("big.parquet")["k"].as_primitive::<Int64Type>().values().iter().copied().eq(0..400_000));
        assert_eq!([&stats["rows_in"], &stats["rows_out"]], [400_000; 2]);
        assert!(
            stats["spill_bytes_read"].as_u64() > Some(0)
                && stats["peak_pool_bytes"].as_u64() <= stats["budget_bytes"].as_u64()
        );
    }
    let csv = folder.output("sort|big.parquet|--by|k desc|--select|k|--threads|4");
    assert!(csv.lines().skip(1).map(|line| line.parse::<i64>().unwrap()).eq((0..400_000).rev()));
}

#[test]
fn no_rows_replace_an_old_file() {
    let folder = Folder::new();
    folder.output("sort|sales.parquet|--by|shop|--limit|0|-o|shops.parquet");
    assert_eq!(folder.output("sort|shops.parquet|--by|shop"), "shop,price (USD),Item\n");
}

#[test]
fn a_sort_by_few_strings_is_in_their_order_and_spills_less() {
    let (folder, mut random) = (Folder::new(), Rng::with_seed(2));
    let modes = [Some("rail"), None, Some(""), Some("Road, then a ferry"), Some("é"), Some("air")];
    let column = |random: &mut Rng| -> ArrayRef {
        Arc::new(StringArray::from_iter((0..400_000).map(|_| modes[random.usize(..modes.len())])))
    };
    let numbers = Arc::new(Int64Array::from_iter_values(0..400_000));
    let input = table([("a", column(&mut random)), ("b", column(&mut random)), ("n", numbers)]);
    folder.write("in.parquet", &input);
    let mut expected = rows_of(&input);
    expected.sort_by(|x, y| y[0].sql_order(&x[0]));

    let sort = |file: &str| format!("sort|{file}|--by|a desc nulls first|--stable|--memory|16MiB|-o|out.parquet");
    folder.output("sort|in.parquet|--by|n|-o|in.arrow");
    let spilled = ["in.arrow", "in.parquet"].map(|file| {
        let stats = folder.stats(&sort(file));
        let output = folder.read("out.parquet");
        assert!(output.schema().fields() == input.schema().fields() && rows_of(&output) == expected, "{file}");
        stats["spill_bytes_written"].as_u64().unwrap()
    });
    assert!(spilled[0] > 2 * spilled[1], "{spilled:?}");
}
