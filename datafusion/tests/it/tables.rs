//! `pagestore-sql` reads text as `pagestore` does, and its arithmetic is exact or fails.

use crate::command::Folder;

fn with_table(text: &str) -> Folder {
    let folder = Folder::new();
    folder.save("t.csv", text);
    folder
}

#[test]
fn text_as_people_save_it_gives_the_same_answer_from_a_file_and_from_a_pipe() {
    let sql = "select substr(day, 1, 7) as month, sum(price) as total, max(day) as last from t group by 1";
    let expected = "month,total,last\n2024-01,0.30,2024-01-31\n";
    for text in [
        "shop,price,day\nnorth,0.10,2024-01-31\nnorth,0.20,2024-01-13\n",
        "\u{feff}Sales\r\n\r\nshop;price;day\r\nnorth;0,10;31.1.2024\r\n;;\r\nnorth;0,2;13.1.2024\r\nsouth;NA;1.1.2024",
    ] {
        // With no temporary folder, there can be no copy.
        with_table(text).query(sql, "-o -").env("TMPDIR", "/nowhere").assert().success().stdout(expected);
        Folder::new().query(sql, "--table t=-").write_stdin(text).assert().success().stdout(expected);
    }
    let long = "x\n12345678901234567.89\n";
    assert_eq!(with_table(long).output("select * from t", ""), long);
}

#[test]
fn a_query_may_spell_a_column_in_another_letter_case() {
    let folder = with_table("ID,Name,Price\n2,b,1.5\n1,a,2.5\n");
    folder.save("u.csv", "id,Town\n1,x\n");
    folder.save("twice.csv", "Aa,AA\n1,2\n");
    for (sql, expected) in [
        ("select Name, PRICE from t where id = 1", "Name,Price\na,2.5\n"),
        ("select * from t order by name", "ID,Name,Price\n1,a,2.5\n2,b,1.5\n"),
        ("select \"Name\", sum(price) as price from t group by 1 order by price", "Name,price\nb,1.5\na,2.5\n"),
        ("select name, town from t a join u b on a.id = b.id", "Name,Town\na,x\n"),
        ("select id, town from t join u using (id)", "id,Town\n1,x\n"),
        ("select a.name, b.name as other from t a, t b where a.id < b.id", "Name,other\na,b\n"),
        ("select count(*) as n from t natural join u", "n\n1\n"),
        ("select town from u where exists (select 1 from t where id = 2)", "Town\nx\n"),
        ("select * from t union all by name select * from u order by id, town limit 1", "id,Name,Price,Town\n1,,,x\n"),
        ("select * replace ('k' as name) from t where id = 1", "ID,name,Price\n1,k,2.5\n"),
        ("select upper(name) name, id from t where id = 1", "name,ID\nA,1\n"),
        ("create view v as select * from t; select max(name) as m from v", "m\nb\n"),
    ] {
        assert_eq!(folder.output(sql, ""), expected, "{sql}");
    }
    folder.output("copy (select * from t where name = 'a') to 'copy.txt' stored as csv", "");
    assert_eq!(std::fs::read_to_string(folder.path("copy.txt")).unwrap(), "ID,Name,Price\n1,a,2.5\n");
    for sql in ["select aa from twice", "select name, \"Name\" from t", "select nobody from t"] {
        assert!(folder.error(sql, "", 2).contains("No field named"), "{sql}");
    }
}

#[test]
fn what_is_in_doubt_names_an_option_that_exists() {
    for (text, sql, option, status, answer) in [
        ("3,x\n1,y\n", "select count(*) from t", "--no-header", 1, "2"),
        ("k,n\na,7\nTotal,7\n", "select sum(n) from t", "--skip-last", 1, "7"),
        ("n\n9\nn/k\n10\n", "select max(n) from t", "--null n/k", 2, "10"),
        ("n\n$9\n$10\n", "select * from t order by n limit 1", "--types n=text", 2, "$10"),
        ("d\n01/02/2024\n02/01/2024\n", "select min(d) from t", "--dates day-first", 2, "2024-01-02"),
    ] {
        let folder = with_table(text);
        let message = folder.error(sql, "", status);
        assert!(message.contains(option.split(' ').next().unwrap()), "{message}");
        assert_eq!(folder.output(sql, &format!("{option} --no-output-header")), format!("{answer}\n"));
    }
}

#[test]
fn a_late_change_of_type_is_met_whatever_the_query_does() {
    let text = format!("x,y\n{}12.75,3\n", "12,\n".repeat(400_000));
    let folder = with_table(&text);
    assert_eq!(folder.output("select sum(x) as s from t", ""), "s\n4800012.75\n");
    assert_eq!(folder.output("select sum(y) as s from t", ""), "s\n3\n");
    assert!(folder.output("select * from t", "") == text.replace("12,", "12.00,"));
    let copy = "copy t to 'copies/' stored as parquet; select count(*) as n from t";
    assert_eq!(folder.output(copy, ""), "n\n400001\n");
    assert_eq!(folder.output("select sum(x) as s from c", "--table c=copies"), "s\n4800012.75\n");

    let piped = Folder::new().query("select sum(x) from t", "--table t=-").write_stdin(text).assert().code(1);
    assert!(String::from_utf8_lossy(&piped.get_output().stderr).contains("line 400002"));
}

#[test]
fn an_overflow_is_an_error() {
    let folder = with_table("k,n\n1,9223372036854775807\n1,1\n2,-2\n");
    for sql in [
        "select sum(n) from t where k = 1",
        "select k, sum(n) from t group by k",
        "select k, sum(n), median(k) from t group by k",
        "select sum(distinct n), count(distinct k) from t where k = 1",
        "select sum(n) over (partition by k) from t",
        "select sum(n) over (order by n rows 1 preceding) from t",
        "select n + 1 from t",
        "select count(*) from t where n * 2 < 0",
        "select -(-n - 1) from t",
        "select 9223372036854775807 + 1",
    ] {
        let message = folder.error(sql, "", 1);
        assert!(message.contains("does not fit"), "{sql}: {message}");
    }
    // Only the total counts.
    let totals = folder.output("select sum(n), median(k), sum(k * 2 - -1) from t", "");
    assert_eq!(totals, "sum(t.n),median(t.k),sum(t.k * Int64(2) - Int64(-1))\n9223372036854775806,1.0,11\n");
    let rolled = folder.output("select k + 1 as next, count(*) as n from t group by rollup (k + 1) order by 1", "");
    assert_eq!(rolled, "next,n\n2,2\n3,1\n,3\n");
}

#[test]
fn a_cast_that_drops_decimals_is_compared_after_it() {
    let folder = with_table("d\n5.25\n7.00\n");
    for condition in ["cast(d as int) = 5", "cast(d as int) <= 5", "try_cast(d as decimal(9, 1)) in (5.3, 1, 2, 3)"] {
        assert_eq!(folder.output(&format!("select d from t where {condition}"), ""), "d\n5.25\n", "{condition}");
    }
    assert_eq!(folder.output("select cast(d as int) from t group by 1 order by 1", ""), "t.d\n5\n7\n");
}

#[test]
fn a_file_that_changes_under_a_query_is_named() {
    let folder = with_table("k\n1\n");
    folder.output("select * from t", "-o p.parquet");
    let message = folder.error("copy (select 2 as k) to 'p.parquet'; select * from p", "", 1);
    assert!(message.contains("p.parquet: it changed"), "{message}");
}
