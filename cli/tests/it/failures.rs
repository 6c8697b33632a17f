use crate::*;

#[test]
fn a_wrong_call_says_what_would_be_right() {
    let folder = Folder::new();
    for (arguments, advice) in [
        ("sort|sales.parquet|--by|shpo desc", "no column \"shpo\": did you mean \"shop\"?"),
        ("sort|sales.parquet|--by|shop nulls", "\"first\" or \"last\""),
        ("sort|sales.parquet|--by|shop,", "needs a column at the end"),
        ("sort|sales.parquet|--by|shop|-o|out.xlsx", ".parquet"),
        ("sort|sales.parquet|--by|shop|--threads|0", "--threads"),
        ("aggregate|sales.parquet|--agg|summ(shop)", "did you mean sum"),
        ("aggregate|sales.parquet|--agg|sum(item)", "\"Item\" has type Utf8, but sum takes"),
        ("join|sales.parquet|shops.parquet|--on|shop = item", "cannot be compared"),
    ] {
        let message = folder.error(arguments, 2);
        assert!(message.contains(advice), "{arguments}: {message}");
    }
}

#[test]
fn a_file_that_cannot_be_used_is_named() {
    let folder = Folder::new();
    let whole = std::fs::read(folder.path("sales.parquet")).unwrap();
    std::fs::write(folder.path("cut.parquet"), &whole[..whole.len() / 2]).unwrap();
    for (arguments, name) in [
        ("absent.parquet", "absent.parquet"),
        ("cut.parquet", "cut.parquet"),
        ("sales.parquet|-o|nowhere/out.csv", "nowhere/out.csv"),
        ("sales.parquet|--spill-dir|nowhere", "nowhere"),
    ] {
        let message = folder.error(&format!("sort|--by|shop|{arguments}"), 1);
        assert!(message.contains(name), "{arguments}: {message}");
    }
}

#[test]
fn a_small_budget_names_one_that_works() {
    let folder = Folder::with_big_file();
    for job in [
        "sort|big.parquet|--by|text",
        "aggregate|big.parquet|--by|text|--agg|median(k)",
        "join|big.parquet|big.parquet|--on|k",
    ] {
        let message = folder.error(&format!("{job}|-o|new.parquet|--memory|100KiB"), 1);
        let advice = message.split_once("--memory ").unwrap().1.split(' ').next().unwrap();
        assert_eq!(folder.stats(&format!("{job}|-o|out.parquet|--memory|{advice}"))["rows_out"], 400_000);
    }
}

#[test]
fn a_failure_midway_leaves_the_old_output() {
    let folder = Folder::with_big_file();
    let message = folder.error("sort|big.parquet|--by|k|--memory|16MiB|--max-spill|1MiB|-o|shops.parquet", 1);
    assert!(message.contains("--max-spill"), "{message}");
    assert_eq!(folder.read("shops.parquet").num_rows(), 2);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_reported() {
    let folder = Folder::with_big_file();
    for name in ["full.csv", "full.parquet"] {
        std::os::unix::fs::symlink("/dev/full", folder.path(name)).unwrap();
        let message = folder.error(&format!("sort|big.parquet|--by|k|--threads|3|-o|{name}"), 1);
        assert!(message.contains(name) && message.contains("No space left"), "{message}");
    }
}
