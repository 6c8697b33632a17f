//! Text files as people save them.

use crate::Folder;

const CLEAN: &str = "id,city,price,day\n1,Oslo,1234.5,2024-01-31\n2,Lima,9.25,2023-12-05\n3,Oslo,-100.5,2024-02-01\n";
const TOTALS: &str = "aggregate|x.csv|--by|city|--agg|sum(price) as s, max(day) as d, count(*) as n";

fn utf16(text: &str, bytes_of: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{FEFF}{text}").encode_utf16().flat_map(bytes_of).collect()
}

#[test]
fn every_way_to_save_a_table_gives_the_same_result() {
    let semicolons = CLEAN.replace(',', ";");
    let dates = |days: [&str; 3]| {
        CLEAN.replace("2024-01-31", days[0]).replace("2023-12-05", days[1]).replace("2024-02-01", days[2])
    };
    let texts = [
        CLEAN.to_owned(),
        semicolons.clone(),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', ", "),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace('\n', "\n\n  \n,,,\n"),
        CLEAN.trim_end().into(),
        CLEAN.replace("id,city,price", " ID , City,\" Price \""),
        CLEAN.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect(),
        format!("\u{FEFF}{CLEAN}"),
        format!("Sales\n{CLEAN}"),
        format!("Sales, by city\n\n{CLEAN}"),
        format!("Sales,,,\n,,,\n{CLEAN}"),
        format!("# Exported: 1 March, 2024\n# Source: tills\n{semicolons}"),
        format!("sep=;\n{semicolons}"),
        semicolons.replace('.', ","),
        semicolons.replace('.', ",").replace("1234", "1.234"),
        CLEAN.replace("1234.5", "\"1,234.5\""),
        dates(["31/01/2024", "05/12/2023", "01/02/2024"]),
        dates(["1/31/2024", "12/5/2023", "2/1/2024"]),
        dates(["31.1.2024", "5.12.2023", "1.2.2024"]),
        dates(["2024/01/31", "2023/12/05", "2024/02/01"]),
        dates(["31 Jan 2024", "5-DEC-23", "\"February 1, 2024\""]),
    ];
    let files = texts
        .map(String::into_bytes)
        .into_iter()
        .chain([u16::to_le_bytes, u16::to_be_bytes].map(|order| utf16(CLEAN, order)));
    for file in files {
        let (folder, shown) = (Folder::with_text(&file), String::from_utf8_lossy(&file));
        let totals = folder.unordered_output(TOTALS).to_lowercase();
        assert_eq!(totals, "city,s,d,n\nlima,9.25,2023-12-05,1\noslo,1134.00,2024-02-01,2", "{shown}");
        assert_eq!(folder.output("sort|x.csv|--by|price|--select|id").to_lowercase(), "id\n3\n2\n1\n", "{shown}");
        assert_eq!(folder.output("sort|x.csv|--by|day|--select|id").to_lowercase(), "id\n2\n1\n3\n", "{shown}");
    }
}

#[test]
fn what_is_ambiguous_names_the_option_that_settles_it() {
    let cases: [(&[u8], _, _); 5] = [
        (b"k,v\n01/02/2024,a\n02/01/2024,b\n", "--dates", [("day-first", "b\na"), ("month-first", "a\nb")]),
        (b"k;v\n1,234;a\n2;b\n", "--decimal", [("comma", "a\nb"), ("point", "b\na")]),
        (b"k;v;w\n1.234;a;0,5\n2;b;1,5\n", "--decimal", [("comma", "b\na"), ("point", "a\nb")]),
        (b"k,v\n2,\xE9\n1,b\n", "--encoding", [("latin1", "b\n\u{E9}"), ("windows-1251", "b\n\u{439}")]),
        (
            b"k,v\n2024-01-01 10:00,a\n2024-01-01T11:00+02:00,b\n",
            "--types",
            [("k=timestamptz", "b\na"), ("k=text", "a\nb")],
        ),
    ];
    for (file, option, answers) in cases {
        let folder = Folder::with_text(file);
        let message = folder.error("sort|x.csv|--by|k", 1);
        assert!(message.contains(option) && message.contains("line 2"), "{message}");
        for (value, rows) in answers {
            assert_eq!(
                folder.output(&format!("sort|x.csv|--by|k|--select|v|{option}|{value}")),
                format!("v\n{rows}\n")
            );
        }
    }
}

#[test]
fn keys_and_carried_columns_come_out_as_they_went_in() {
    let (header, a, b) =
        ("k,n,flag,zip,big\n", "1.50,1e3,TRUE,007,.5\n", "10.5,+5, false,-0,0.10000000000000000000001\n");
    let folder = Folder::with_text([header, b, a].concat());
    assert_eq!(folder.output("sort|x.csv|--by|k"), [header, a, b].concat());
    assert_eq!(folder.output("sort|x.csv|--by|flag desc, n, k, zip"), [header, a, b].concat());
    assert_eq!(folder.unordered_output("aggregate|x.csv|--by|k, n, flag, zip, big") + "\n", [header, a, b].concat());
    assert_eq!(folder.unordered_output("join|x.csv|x.csv|--on|k|--how|semi") + "\n", [header, a, b].concat());
}

#[test]
fn equal_values_in_other_spellings_meet() {
    let folder = Folder::with_text("k,v\n1.50,a\n1.5,b\n2,c\n");
    folder.save("y.csv", "k;w\n1,500;x\n3,1;y\n");
    assert_eq!(
        folder.unordered_output("aggregate|x.csv|--by|k as key|--agg|count(*), sum(k)"),
        "key,count(*),sum(k)\n1.5,2,3.00\n2,1,2.00"
    );
    assert_eq!(
        folder.unordered_output("join|x.csv|y.csv|--on|k|--how|full"),
        "k,v,w\n\"3,1\",,y\n1.5,b,x\n1.50,a,x\n2,c,"
    );
    assert_eq!(
        folder.unordered_output("join|x.csv|y.csv|--on|k|--how|right|--select|w, k"),
        "w,k\nx,\"1,500\"\nx,\"1,500\"\ny,\"3,1\""
    );
    assert_eq!(
        folder.unordered_output("join|x.csv|y.csv|--on|k = k"),
        "k,v,k_right,w\n1.5,b,\"1,500\",x\n1.50,a,\"1,500\",x"
    );
}

#[test]
fn text_joins_with_parquet() {
    let folder = Folder::with_text("shop,v\n 1,a\n2,b\n");
    assert_eq!(folder.output("join|x.csv|shops.parquet|--on|shop"), "shop,v,Item\n 1,a,north\n");
    assert_eq!(folder.output("join|shops.parquet|x.csv|--on|shop"), "shop,Item,v\n1,north,a\n");
    assert_eq!(
        folder.unordered_output("join|x.csv|shops.parquet|--on|shop|--how|full"),
        "shop,v,Item\n1,a,north\n2,b,\n3,,south"
    );
    folder.save("x.csv", "shop\n001\n");
    assert!(folder.error("join|x.csv|shops.parquet|--on|shop", 2).contains("--types"));
    assert_eq!(folder.output("join|x.csv|shops.parquet|--on|shop|--types|shop=int"), "shop,Item\n001,north\n");
}

#[test]
fn ids_that_look_like_numbers_stay_apart() {
    let folder = Folder::with_text("id\n0042\n042\n42\n1234567890123456789012345\n42\n");
    let expected = "id,n\n0042,1\n042,1\n1234567890123456789012345,1\n42,2";
    assert_eq!(folder.unordered_output("aggregate|x.csv|--by|id|--agg|count(*) as n"), expected);
    folder.output("sort|x.csv|--by|id|-o|x.parquet");
    assert_eq!(folder.unordered_output("aggregate|x.parquet|--by|id|--agg|count(*) as n"), expected);
}

#[test]
fn a_late_change_of_type_widens_it_or_is_named() {
    let rows = |last: &str| format!("x\n{}{last}\n", "12\n".repeat(400_000));
    let folder = Folder::with_text(rows("12.75"));
    for threads in [1, 3] {
        assert_eq!(folder.output(&format!("aggregate|x.csv|--agg|sum(x) as s|--threads|{threads}")), "s\n4800012.75\n");
    }
    let piped = folder.command("aggregate|-|--agg|sum(x) as s").write_stdin(rows("12.75")).assert().code(1).stdout("");
    let message = String::from_utf8_lossy(&piped.get_output().stderr).into_owned();
    assert!(message.contains("line 400002, column 1 (\"x\"): \"12.75\"") && message.contains("--types"), "{message}");
    let typed =
        folder.command("aggregate|-|--agg|sum(x) as s|--types|x=decimal(9, 2)").write_stdin(rows("12.75")).assert();
    typed.success().stdout("s\n4800012.75\n");

    for late in ["X12", "012", "1,200"] {
        folder.save("x.csv", rows(&format!("\"{late}\"")));
        let groups = folder.unordered_output("aggregate|x.csv|--by|x|--agg|count(*) as n").replace('"', "");
        assert!(groups.contains("\n12,400000") && groups.contains(&format!("\n{late},1")), "{groups}");
    }
    folder.save("x.csv", rows("X12"));
    let message = folder.error("aggregate|x.csv|--agg|sum(x)", 1);
    assert!(message.contains("\"X12\" in line 400002") && message.contains("--null"), "{message}");
    assert_eq!(folder.output("aggregate|x.csv|--agg|sum(x) as s|--null|X12"), "s\n4800000\n");
}

#[test]
fn later_rows_settle_dates_and_empty_columns() {
    let folder = Folder::with_text(format!("day,n\n{}13/01/2024,10\n14/01/2024,9\n", "01/02/2024,\n".repeat(100_000)));
    assert_eq!(folder.output("aggregate|x.csv|--agg|max(day) as day"), "day\n2024-02-01\n");
    assert_eq!(folder.output("sort|x.csv|--by|n|--limit|1"), "day,n\n14/01/2024,9\n");
}

#[test]
fn a_bad_row_is_reported_by_file_line_and_column() {
    let good = "1,\"two\nlines\"\n".repeat(100_000);
    for (bad, place) in [
        ("7", "line 200002, column 2 (\"b\"): the row ends"),
        ("7,8,9", "line 200002, column 3: the row has more cells"),
        ("7,\"8\"9", "line 200002, column 2 (\"b\"): a quoted cell goes on"),
        ("7,\"8", "line 200002, column 2 (\"b\"): a quote is never closed"),
    ] {
        let message = Folder::with_text(format!("a,b\n{good}{bad}\n")).error("sort|x.csv|--by|a|-o|out.csv", 1);
        assert!(message.contains(&format!("x.csv: {place}")), "{message}");
    }
    assert!(
        Folder::with_text("a,b\n1,2,3\n4,5,6\n")
            .error("aggregate|x.csv|--agg|count(*)", 1)
            .contains("line 2, column 3")
    );
    assert!(
        Folder::with_text("a\nx\n")
            .error("sort|x.csv|--by|a|--types|a=int", 1)
            .contains("line 2, column 1 (\"a\"): \"x\" is not of type int")
    );
    assert!(Folder::with_text("").error("sort|x.csv|--by|a", 1).contains("x.csv: it is empty"));
}

#[test]
fn headers_may_be_missing_repeated_or_alone() {
    let folder = Folder::with_text("2,b\n1,a\n");
    assert_eq!(folder.output("sort|x.csv|--no-header|--by|column0|--no-output-header"), "1,a\n2,b\n");
    assert!(folder.error("sort|x.csv|--by|column0", 1).contains("--no-header"));
    folder.save("x.csv", "id,v,v,,v_1\n3,a,b,c,d\n4,e,f,g,h\n");
    assert_eq!(folder.output("sort|x.csv|--by|id|--limit|1"), "id,v,v_2,column3,v_1\n3,a,b,c,d\n");
    folder.save("none.csv", "id,w\n");
    assert_eq!(folder.unordered_output("join|x.csv|none.csv|--on|id|--how|full|--select|id, w"), "id,w\n3,\n4,");
    assert_eq!(folder.output("join|shops.parquet|none.csv|--on|shop = id"), "shop,Item,id,w\n");
    assert_eq!(folder.output("aggregate|none.csv|--agg|count(*) as n, sum(w) as s, min(w) as m"), "n,s,m\n0,,\n");
    folder.output("sort|none.csv|--by|id|-o|none.csv");
    assert_eq!(folder.text("none.csv"), "id,w\n");
}

#[test]
fn options_overrule_what_is_found() {
    let folder = Folder::with_text("skip me\nk:v\n2:\"b\n:\n1:NA\n");
    let options = "sort|x.csv|--by|k|--skip|1|--separator|:|--no-quotes";
    assert_eq!(folder.output(options), "k,v\n1,NA\n2,\"\"\"b\"\n");
    assert_eq!(
        folder.output(&format!("{options}|--keep-empty-rows|--null|NA|--output-separator|;")),
        "k;v\n1;\n2;\"\"\"b\"\n\"\";\n"
    );
    folder.save("x.csv", "k,v,w\n1,5\" disk,a\n");
    for flag in ["--quiet", "--no-quotes"] {
        assert_eq!(folder.output(&format!("sort|x.csv|--by|k|{flag}")), "k,v,w\n1,\"5\"\" disk\",a\n");
    }
}

#[test]
fn words_for_a_missing_value_are_null_among_numbers_and_dates_only() {
    for missing in ["NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "\\N"] {
        let folder = Folder::with_text(format!(
            "n,day,land\n9,2024-01-31,NO\n{missing},{missing},{missing}\n1126,2023-01-31,SE\n"
        ));
        let totals = folder.output("aggregate|x.csv|--agg|max(n), count(n), max(day), count(land)|--no-output-header");
        assert_eq!(totals, "1126,2,2024-01-31,3\n", "{missing}");
        assert_eq!(folder.output("sort|x.csv|--by|n|--select|land"), format!("land\nNO\nSE\n{missing}\n"));
    }
}

#[test]
fn numbers_are_not_ordered_as_text_unasked() {
    for (cells, named) in [
        ("$9.00\n$10.00", "$9.00"),
        ("9%\n100%", "9%"),
        ("9\nn/k\n10", "n/k"),
        ("9 kg\n10 kg", "9 kg"),
        ("9 days 01:00:00\n10 days 01:00:00", "9 days"),
    ] {
        let folder = Folder::with_text(format!("k\n{cells}\n"));
        for job in ["sort|x.csv|--by|k", "aggregate|x.csv|--agg|max(k)"] {
            let message = folder.error(job, 1);
            assert!(message.contains(named) && message.contains("--types"), "{message}");
        }
        assert!(
            folder.output("sort|x.csv|--by|k|--types|k=text").trim_start_matches(['k', '\n', '$']).starts_with("10")
        );
    }
    assert_eq!(Folder::with_text("k\n10\nn/k\n9\n").output("sort|x.csv|--by|k|--null|n/k"), "k\n9\n10\n\"\"\n");
}

#[test]
fn placeholders_and_unread_dates_do_not_make_a_column_text() {
    for (cells, named) in
        [("9\n-\n-\n-\n10", "\"-\""), ("9\n#DIV/0!\n#DIV/0!\n#DIV/0!\n10", "#DIV/0!"), ("Jan-24\nFeb-24", "Jan-24")]
    {
        let message = Folder::with_text(format!("k\n{cells}\n")).error("sort|x.csv|--by|k", 1);
        assert!(message.contains(named) && message.contains("--types"), "{message}");
    }
}

#[test]
fn bytes_that_the_encoding_lacks_are_an_error() {
    let folder = Folder::with_text(b"k,v\n1,\x93\xFA\n2,\x93\x20\n");
    assert!(folder.error("sort|x.csv|--by|k|--encoding|shift_jis", 1).contains("line 3"));
    folder.save("x.csv", b"k,v\n1,\x93\xFA\n");
    assert_eq!(folder.output("sort|x.csv|--by|k|--encoding|shift_jis"), "k,v\n1,日\n");
}

#[test]
fn json_keeps_numbers_from_strings_and_comes_as_python_writes_it() {
    let folder = Folder::new();
    folder.save("x.jsonl", "{\"k\":1}\n{\"k\":\"1\"}\n{\"k\":1}\n");
    let mut groups = Vec::from_iter(
        folder.output("aggregate|x.jsonl|--by|k|--agg|count(*) as n|--format|jsonl").lines().map(String::from),
    );
    groups.sort();
    assert_eq!(groups, [r#"{"k":"1","n":1}"#, r#"{"k":1,"n":2}"#]);
    folder.save("x.jsonl", "{\"x\": NaN}\n{\"x\": 1.5}\n{\"x\": -Infinity}\n");
    assert_eq!(folder.output("aggregate|x.jsonl|--agg|min(x), max(x)|--no-output-header"), "-inf,NaN\n");
    folder.save("x.json", "[\n  {\n    \"k\": 2, \"s\": \"],{\"\n  },\n  {\"k\": 1}\n]\n");
    assert_eq!(folder.output("sort|x.json|--by|k"), "k,s\n1,\n2,\"],{\"\n");
}

#[test]
fn the_characters_of_a_date_are_those_of_iso_8601() {
    let folder = Folder::with_text("day\n1/31/2024\n");
    folder.output("sort|x.csv|--by|day|-o|x.parquet");
    for file in ["x.csv", "x.parquet"] {
        assert_eq!(folder.output(&format!("aggregate|{file}|--by|substr(day, 1, 7) as month")), "month\n2024-01\n");
    }
}

#[test]
fn formulas_stay_text_on_request() {
    let text = "k,=h,v\n1,=1+1,-5\n2,@x,-1+2\n3,a;=b,+1.5\n";
    let folder = Folder::with_text(text);
    assert_eq!(folder.output("sort|x.csv|--by|k"), text);
    let escaped = "k,\"'=h\",v\n1,\"'=1+1\",-5\n2,\"'@x\",\"'-1+2\"\n3,\"a;=b\",+1.5\n";
    assert_eq!(folder.output("sort|x.csv|--by|k|--escape-formulas"), escaped);
    assert_eq!(folder.output("sort|x.csv|--by|k, =h|--escape-formulas"), escaped);
}

#[test]
fn types_never_change_a_value() {
    let folder = Folder::with_text(
        "i,d,f,long,huge,zip,yes,day,at,utc,clock,none\n\
         1,1.50,1e-3,0.12345678901234567890,99999999999999999999,007,TRUE,2024-01-31,2024-01-31 9:30,2024-01-31T09:30+05:30,9:30 PM,\n",
    );
    let types: Vec<_> = folder
        .output("schema|x.csv")
        .lines()
        .skip(1)
        .map(|line| line.split_once(',').unwrap().1.replace(",true", ""))
        .collect();
    let expected = "int \"decimal(18, 2)\" float \"decimal(38, 20)\" \"decimal(38, 0)\" text bool date timestamp timestamptz time text";
    assert_eq!(types.join(" "), expected);
    folder.output("sort|x.csv|--by|i|-o|x.parquet");
    let row = "1,1.50,0.001,0.12345678901234567890,99999999999999999999,007,true,2024-01-31,2024-01-31T09:30:00,2024-01-31T04:00:00Z,21:30:00,";
    assert_eq!(folder.output("sort|x.parquet|--by|i").lines().nth(1), Some(row));
}

#[test]
fn json_keeps_its_values_and_finds_late_keys() {
    let (a, b) = (r#"{"k":1.50,"v":{"a": [1, "x"]},"w":"1"}"#, r#"{"k":10,"v":"é\n","w":1}"#);
    let folder = Folder::new();
    folder.save("x.jsonl", format!("{b}\n\n{a}"));
    assert_eq!(folder.output("sort|x.jsonl|--by|k|--format|jsonl"), format!("{a}\n{b}\n"));
    assert_eq!(folder.unordered_output("aggregate|x.jsonl|--by|v, k|--format|jsonl").lines().count(), 2);
    assert_eq!(folder.output("sort|x.jsonl|--by|k|--select|v"), "v\n\"{\"\"a\"\": [1, \"\"x\"\"]}\"\n\"é\n\"\n");
    folder.save("x.jsonl", "{\"k\":2}\n".repeat(200_000) + "{\"late\":true,\"k\":1}\n");
    assert_eq!(folder.output("sort|x.jsonl|--by|k|--limit|2"), "k,late\n1,true\n2,\n");
    for (bad, words) in [("[1]", "one JSON object"), ("{\"k\":1,}", "line 2"), ("{\"k\":1,\"k\":2}", "twice")] {
        folder.save("x.jsonl", format!("{a}\n{bad}\n"));
        assert!(folder.error("sort|x.jsonl|--by|k", 1).contains(words));
    }
}

#[test]
fn numbers_and_truth_values_of_csv_keep_their_meaning_in_json() {
    let folder = Folder::new();
    for (cells, options, expected) in [
        ("1.234 950", "|--decimal|comma", "1234 950"),
        ("1.234 1,5 -2.000,25 ,5", "", "1234 1.5 -2000.25 0.5"),
        ("1,234.50 +2 1.5E+05 -0", "", "1234.50 2 1.5E+05 -0"),
        ("1.5 NaN NA", "", "1.5 \"NaN\" null"),
        ("TRUE false", "", "true false"),
        ("007 1", "", "\"007\" \"1\""),
        ("1.234 950", "", "\"1.234\" \"950\""),
    ] {
        folder.save("x.csv", format!("k;v\n{}", String::from_iter(cells.split(' ').map(|cell| format!("0;{cell}\n")))));
        let expected = String::from_iter(expected.split(' ').map(|value| format!("{{\"v\":{value}}}\n")));
        assert_eq!(folder.output(&format!("sort|x.csv|--by|k|--stable|--select|v|--format|jsonl{options}")), expected);
    }
    // Only rows after the first MiB show the decimal mark.
    folder.save("x.csv", format!("k;v\n{}1;1.234\n2;1,5\n", "9;7\n".repeat(300_000)));
    assert_eq!(folder.output("sort|x.csv|--by|k|--limit|2|--select|v|--format|jsonl"), "{\"v\":1234}\n{\"v\":1.5}\n");
}

#[test]
fn a_long_cell_passes_or_names_a_budget_that_works() {
    let text = format!("k,v,w\n1,a,b\n2,\"{}\",c\n", "long,\n".repeat(2_000_000));
    let folder = Folder::with_text(&text);
    let message = folder.error("sort|x.csv|--by|k|--memory|16MiB", 1);
    assert!(message.contains("line 3: the row takes 11.4 MiB"), "{message}");
    let budget = message.split("--memory ").nth(1).unwrap().split(' ').next().unwrap();
    assert!(folder.output(&format!("sort|x.csv|--by|k|--memory|{budget}")) == text);
    folder.save("x.csv", text.replace("\",c", ""));
    assert!(folder.error("sort|x.csv|--by|k|--memory|16MiB", 1).contains("line 3: a quote is never closed"));
}

#[test]
fn a_mark_that_could_mean_two_things_is_not_guessed() {
    let folder = Folder::with_text("ann;2,5\nbob;4,5\n");
    assert!(folder.error("aggregate|x.csv|--no-header|--agg|sum(column1)", 1).contains("--separator"));
    folder.save("x.csv", "k;x\n1;1.234\n2;950\n");
    assert!(folder.error("aggregate|x.csv|--agg|sum(x)", 1).contains("--decimal"));
    folder.save("y.jsonl", "{\"k\":1,\"w\":1.234}\n");
    folder.output("join|x.csv|y.jsonl|--on|k|--decimal|comma|-o|out.parquet");
    assert_eq!(folder.output("sort|out.parquet|--by|k"), "k,x,w\n1,1234,1.234\n");
}

#[test]
fn one_file_does_not_settle_the_mark_of_another_kind() {
    let folder = Folder::new();
    folder.save("points.csv", "k,v\n0,1.234\n");
    folder.save("commas.csv", "k;v\n0;1,5\n");
    folder.save("thousands.csv", "k;v\n0;1.234\n");
    folder.save("x.jsonl", "{\"k\":0,\"v\":2.5}\n");
    let sum = |inputs: &str| format!("aggregate|{inputs}|--agg|sum(v)|--no-output-header");
    for inputs in ["points.csv|commas.csv", "x.jsonl|thousands.csv", "thousands.csv|x.jsonl|--decimal|comma"] {
        assert!(folder.error(&sum(inputs), 1).contains("one by one"), "{inputs}");
    }
    assert_eq!(folder.output(&sum("points.csv|x.jsonl")), "3.734\n");
    assert_eq!(folder.output(&sum("thousands.csv|x.jsonl|--decimal|point")), "3.734\n");
    assert_eq!(folder.output(&sum("thousands.csv|commas.csv")), "1235.5\n");
}

#[test]
fn the_answer_does_not_depend_on_where_a_value_is() {
    let folder = Folder::with_text(format!("k,v\n{}2,1.5\n3,1.50\n", "1000000,\n".repeat(150_000)));
    assert_eq!(folder.unordered_output("aggregate|x.csv|--by|v|--agg|count(*) as n"), "v,n\n,150000\n1.5,2");
    assert_eq!(folder.output("join|x.csv|x.csv|--on|v").lines().count(), 5);
    folder.output("sort|x.csv|--by|k|-o|x.parquet");
    assert!(folder.output("schema|x.parquet").contains("decimal(18, 2)"));
    folder.save("x.csv", format!("d\n{}1/2/2024\n13/02/2024\n", "01/02/2024\n".repeat(150_000)));
    assert_eq!(folder.unordered_output("aggregate|x.csv|--by|d"), "d\n01/02/2024\n13/02/2024");
    let prices = format!("price\n{}1.5\n", "1.25\n".repeat(300_000));
    folder.command("sort|-|--by|price desc|--limit|1").write_stdin(prices).assert().stdout("price\n1.5\n");
}

#[test]
fn blank_keys_signs_and_json_results_keep_their_meaning() {
    for text in ["k,v\n\"\",1\n\"\",2\n", "k,v\n-7,1\n-5,2\n+1,3\n\"\",4\n", "k,v\n7,1\n\"\",2\n"] {
        assert_eq!(Folder::with_text(text).output("sort|x.csv|--by|k, v"), text);
    }
    let folder = Folder::with_text("d\n2024-01-31\n");
    folder.save("y.jsonl", "{\"d\":\"2024-01-31 00:00\",\"o\":{\"x\":1}}\n");
    assert_eq!(folder.output("join|x.csv|y.jsonl|--on|d|--select|d"), "d\n2024-01-31\n");
    assert_eq!(folder.output("aggregate|y.jsonl|--agg|any_value(o) as o|--format|jsonl"), "{\"o\":{\"x\":1}}\n");
}
