//! The input files in a folder.

use std::io;
use std::path::{Path, PathBuf};

use crate::Format;

/// The files under `folder` whose names say their format, in the order of their paths.
///
/// Names that start with `.` or `_` are left out, as are links to folders, which could form a loop.
pub fn files_under(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let (mut files, mut folders) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir()? {
            let entry = entry?;
            let path = entry.path();
            if matches!(entry.file_name().as_encoded_bytes().first(), Some(b'.' | b'_')) {
                continue;
            }
            if entry.file_type()?.is_dir() {
                folders.push(path);
            } else if Format::of_path(&path).is_some() {
                files.push(path);
            }
        }
    }
    if files.is_empty() {
        return Err(io::Error::other("the folder has no .parquet, .csv, .tsv, .jsonl or .arrow file: name the files"));
    }
    files.sort_unstable();
    Ok(files)
}
