//! An output ends where the shell's `>` would have put it.
#![cfg(target_os = "linux")]

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::process::CommandExt;

use crate::Folder;

const SORT: &str = "sort|shops.parquet|--by|shop";
const ROWS: &str = "shop,Item\n1,north\n3,south\n";
const NOBODY: u32 = 65_534;

fn is_root(folder: &Folder) -> bool {
    fs::metadata(folder.path("shops.parquet")).unwrap().uid() == 0
}

#[test]
fn a_descriptor_is_written_from_where_it_stands() {
    let folder = Folder::new();
    for (redirection, options) in
        [(">> log", "-o|/dev/stdout"), ("3>> log", "-o|/dev/fd/3"), ("2>> log", "--discard|--stats|/dev/stderr")]
    {
        folder.save("log", "earlier\n");
        assert!(folder.start(&format!("exec {redirection}"), &format!("{SORT}|{options}")).wait().unwrap().success());
        let log = folder.text("log");
        assert!(
            log.strip_prefix("earlier\n").is_some_and(|added| added == ROWS || added.contains("rows_out")),
            "{log}"
        );
    }
}

#[test]
fn a_replaced_file_keeps_its_links_its_permissions_and_its_owner() {
    let folder = Folder::new();
    symlink("absent.csv", folder.path("dangling.csv")).unwrap();
    folder.output(&format!("{SORT}|-o|dangling.csv"));
    assert!(folder.path("dangling.csv").is_symlink() && folder.text("absent.csv") == ROWS);

    folder.save("old.csv", "a text that is longer than the new one\n");
    fs::set_permissions(folder.path("old.csv"), Permissions::from_mode(0o640)).unwrap();
    chown(folder.path("old.csv"), is_root(&folder).then_some(NOBODY), None).unwrap();
    let traits = || fs::metadata(folder.path("old.csv")).map(|file| (file.mode(), file.uid())).unwrap();
    let before = traits();
    folder.output(&format!("{SORT} desc|-o|old.csv"));
    assert_eq!(traits(), before);
    fs::hard_link(folder.path("old.csv"), folder.path("twin.csv")).unwrap();
    folder.output(&format!("{SORT}|--limit|1|-o|old.csv"));
    assert_eq!((traits(), &*folder.text("twin.csv")), (before, "shop,Item\n1,north\n"));
}

#[test]
fn a_read_only_file_is_not_replaced() {
    let folder = Folder::new();
    folder.save("old.csv", "kept\n");
    fs::set_permissions(folder.path("old.csv"), Permissions::from_mode(0o444)).unwrap();
    fs::set_permissions(folder.path(""), Permissions::from_mode(0o777)).unwrap();
    // Root may write any file. Another user may not reach the build folder, but can run what is open already.
    let program = fs::File::open(env!("CARGO_BIN_EXE_pagestore")).unwrap();
    let mut command = std::process::Command::new("/proc/self/fd/0");
    command.stdin(program).current_dir(folder.path("")).args(SORT.split('|')).args(["-o", "old.csv"]);
    if is_root(&folder) {
        command.uid(NOBODY);
    }
    let output = command.output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("old.csv: Permission denied"), "{output:?}");
    assert_eq!(folder.text("old.csv"), "kept\n");
}
