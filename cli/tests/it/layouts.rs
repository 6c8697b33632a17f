//! Where the table is in a file of text. No row is dropped on a guess.

use crate::Folder;

const COUNT: &str = "aggregate|x.csv|--agg|count(*) as n";

#[test]
fn a_header_is_not_taken_for_a_title() {
    for (name, text, rows) in [
        ("x.csv", "name,,score\nann,x,NA\nbob,y,4\n", 2),
        ("x.csv", "#,shop\nA1,north\n3,south\n", 2),
        ("x.csv", "\"\"\nann\nbob\n", 2),
        ("x.csv", "\"\",\"\"\n\"name\",\"n\"\n\"ann\",\"1\"\n", 1),
        ("x.csv", "code,\nb7,\na1,\n", 2),
        ("x.tsv", "name\nDoe, Jane\nRoe, Rick\nSmith, John\n", 3),
        ("x.csv", "tags\na|b\nc|d\ne|f\n", 3),
        ("x.csv", ",name,score\nr1,ann,absent\nr2,bob,5\nr3,cy,6\n", 3),
        ("x.csv", "name,score\r\r\nann,NA\r\r\nbob,5\r\r\ncy,7\r\r\n", 3),
        ("x.csv", "id,,\n1,a,b\n2,c,d\n", 2),
        ("x.csv", "# of items,color\n#1,ann\n#2,bob\n", 2),
        ("x.csv", "land,2023,2024\nNO,1,2\nSE,3,4\n", 2),
        ("x.csv", "Report\nGenerated: Jan 1, 2024\n\nname,n\nann,1\nbob,2\n", 2),
        ("x.csv", "Sales report, Q1\n\nname,city,land\nann,Oslo,NO\nbob,Rome,IT\n", 2),
        ("x.csv", &format!("k,v,\n{}1,b,note\n", "0,a,\n".repeat(120)), 121),
    ] {
        let folder = Folder::new();
        folder.save(name, text);
        assert_eq!(folder.output(&COUNT.replace("x.csv", name)), format!("n\n{rows}\n"), "{text}");
    }
}

#[test]
fn a_first_row_of_nulls_counts_without_a_header() {
    for text in ["\"\"\n1\n", "\"\",\n1,2\n"] {
        assert_eq!(Folder::with_text(text).output(&format!("{COUNT}|--no-header")), "n\n2\n", "{text}");
    }
}

#[test]
fn a_table_inside_a_quoted_cell_stays_a_cell() {
    let text = "id,note\n1,\"pasted:\nk|name|qty\n1|ab|10\n2|cd|4\"\n";
    assert_eq!(Folder::with_text(text).output("sort|x.csv|--by|id"), text);
}

#[test]
fn a_layout_in_doubt_names_the_option_that_reads_it() {
    for (text, option, rows) in [
        ("3,x\n1,y\n2,z\n", "--no-header", "column0,column1\n3,x\n1,y\n2,z\n"),
        ("3,x\n1,y\n2,z\n", "--header", "\"3\",x\n1,y\n2,z\n"),
        ("$9,x\n$10,y\n", "--no-header", "column0,column1\n$9,x\n$10,y\n"),
        ("Where,,How much\nid,city,price\n1,Oslo,2\n", "--skip|1", "id,city,price\n1,Oslo,2\n"),
        ("Where,,How much\n\nid,city,price\n1,Oslo,2\n", "--skip|2", "id,city,price\n1,Oslo,2\n"),
        ("Title\nname,city\nann,Oslo\n", "--skip|1", "name,city\nann,Oslo\n"),
        ("name,city\n\nann,unknown\nbob,5\n", "--skip|0", "name,city\nann,unknown\nbob,5\n"),
        ("k,v\n1,\"say \\\"hi\\\"\"\n", "--backslash-escapes", "k,v\n1,\"say \"\"hi\"\"\"\n"),
        ("a,b\nr1,x,NA\nr2,y,5\nr3,z,6\n", "--row-names", "column0,a,b\nr1,x,NA\nr2,y,5\nr3,z,6\n"),
        ("a,b,c\n1,x,y\n2,z\n3\n", "--short-rows", "a,b,c\n1,x,y\n2,z,\n3,,\n"),
    ] {
        let folder = Folder::with_text(text);
        let message = folder.error(COUNT, 1);
        assert!(message.contains(option.split('|').next().unwrap()), "{text}: {message}");
        let columns = rows.lines().next().unwrap();
        let copy = format!("sort|x.csv|--filename|file|--by|file|--stable|--select|{columns}|{option}");
        assert_eq!(folder.output(&copy), rows);
    }
}

#[test]
fn a_time_that_no_type_holds_names_the_option_that_reads_it() {
    let folder = Folder::with_text("at\n9999-12-31 23:59:59.9999999\n2020-05-01 00:00:00.0000000\n");
    assert!(folder.error("sort|x.csv|--by|at", 1).contains("--types"));
    let last = folder.output("aggregate|x.csv|--agg|max(at) as at|--types|at=timestamp");
    assert_eq!(last, "at\n9999-12-31T23:59:59.999999\n");
}

#[test]
fn a_bad_quote_in_the_header_is_named() {
    assert!(Folder::with_text("id,\"name\n1,x\n").error(COUNT, 1).contains("line 1"));
}

#[test]
fn a_row_of_totals_stops_an_aggregate_at_any_size() {
    for (rows, word) in [(7, "Total"), (7, "All"), (700_000, "Total")] {
        let text = format!("shop,n\n{}{word},{rows}\n\n", "a,1\n".repeat(rows));
        let (folder, sum) = (Folder::with_text(&text), "aggregate|x.csv|--agg|sum(n) as n");
        let message = folder.error(sum, 1);
        assert!(message.contains("--skip-last") && message.contains(&format!("line {}", rows + 2)), "{message}");
        folder.command(&sum.replace("x.csv", "-")).write_stdin(text).assert().code(1).stdout("");
        assert!(folder.error(&sum.replace("x.csv", "--skip-last|x.csv"), 2).contains("after the inputs"));
        assert_eq!(folder.output(&format!("{sum}|--skip-last")), format!("n\n{rows}\n"));
        assert_eq!(folder.output(&format!("{sum}|--skip-last|0")), format!("n\n{}\n", 2 * rows));
    }
}

#[test]
fn our_own_rows_of_nulls_are_read_back() {
    let folder = Folder::new();
    folder.save("x.jsonl", "{\"a\":1,\"b\":\"x\"}\n{\"a\":null,\"b\":null}\n{\"a\":2,\"b\":\" \"}\n");
    for format in ["csv", "tsv", "jsonl"] {
        for columns in ["a", "b", "a, b"] {
            let written =
                folder.output(&format!("sort|x.jsonl|--by|a nulls first|--select|{columns}|--format|{format}"));
            folder.command(&COUNT.replace("x.csv", "-")).write_stdin(written).assert().stdout("n\n3\n");
        }
    }
}
