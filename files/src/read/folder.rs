//! The input files in a folder. Each file is read, is plainly no data, or is refused by name.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pagestore_rows::Result;

use super::contents::Contents;
use super::failure;
use crate::problem::{Problem, Setting};
use crate::{Format, hive};

/// Files that describe data, and hold none.
const NOTE_NAMES: [&str; 5] = ["readme", "license", "licence", "thumbs.db", "desktop.ini"];
const NOTE_EXTENSIONS: [&str; 5] = ["md", "crc", "md5", "sha1", "sha256"];

/// The files under `folder`, in the order of their paths. Unless `is_format_given`, each must say its format.
pub(super) fn files_under(folder: &Path, is_format_given: bool) -> Result<Vec<PathBuf>> {
    refuse_part_of_a_table_format(folder)?;
    let mut files = Vec::new();
    walk(folder, &mut Vec::new(), &mut files)?;
    if files.is_empty() {
        return Err(failure(folder, "the folder has no file with data, other than hidden ones: name the files"));
    }
    files.sort_unstable();
    if !is_format_given {
        refuse_unknown(&files)?;
    }
    Ok(files)
}

/// `above` has the identities of the folders that lead here, because links can form a loop.
fn walk(folder: &Path, above: &mut Vec<(u64, u64)>, files: &mut Vec<PathBuf>) -> Result<()> {
    let identity =
        fs::metadata(folder).map(|found| (found.dev(), found.ino())).map_err(|error| failure(folder, error))?;
    if above.contains(&identity) {
        return Ok(());
    }
    refuse_table_format(folder)?;
    above.push(identity);
    let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let entries: Vec<PathBuf> = entries.map_err(|error| failure(folder, error))?;
    for path in entries {
        let name = name_of(&path);
        // A column's name may start with an underscore.
        if name.starts_with('.') || name.starts_with('_') && !(name.contains('=') && path.is_dir()) {
            continue;
        }
        let found = fs::metadata(&path).map_err(|error| failure(&path, error))?;
        if found.is_dir() {
            walk(&path, above, files)?;
        } else if Format::of_path(&path).is_some() || found.len() > 0 && !is_note(&name) {
            files.push(path);
        }
    }
    above.pop();
    Ok(())
}

fn is_note(name: &str) -> bool {
    let name = name.to_lowercase();
    NOTE_NAMES.iter().any(|note| name.starts_with(note))
        || name.rsplit_once('.').is_some_and(|(_, extension)| NOTE_EXTENSIONS.contains(&extension))
}

/// Beside another format, a `.json` file may as well be a manifest as data.
fn refuse_unknown(files: &[PathBuf]) -> Result<()> {
    let is_json = |file: &PathBuf| Format::is_named_json(file) || Format::of_path(file) == Some(Format::JsonLines);
    if files.iter().all(is_json) {
        return Ok(());
    }
    for file in files.iter().filter(|file| Format::of_path(file).is_none()) {
        let format = Contents::of(file.into()).and_then(|contents| contents.format());
        if format.map_err(|error| failure(file, error))?.is_none() {
            let problem = Problem::new("it is in the folder, but may or may not be part of the table").remedy(
                "name the files to read, move it out, or use {} if all files have one format",
                [Setting::Format],
            );
            return Err(failure(file, problem));
        }
    }
    Ok(())
}

/// The folders of partitions, and Iceberg's `data`, lie below the table's own.
fn refuse_part_of_a_table_format(folder: &Path) -> Result<()> {
    let folder = fs::canonicalize(folder).map_err(|error| failure(folder, error))?;
    let is_part = |inner: &&Path| name_of(inner) == "data" || hive::parse(&name_of(inner)).is_some();
    folder.ancestors().take_while(is_part).filter_map(Path::parent).try_for_each(refuse_table_format)
}

/// Such a table keeps files that it has removed, and only its log says which.
fn refuse_table_format(folder: &Path) -> Result<()> {
    let is_iceberg = || {
        let mut entries = folder.join("metadata").read_dir().into_iter().flatten().flatten();
        entries.any(|entry| entry.file_name().to_string_lossy().contains(".metadata.json"))
    };
    let (format, marker) = if folder.join("_delta_log").exists() {
        ("Delta Lake", "_delta_log")
    } else if folder.join(".hoodie").exists() {
        ("Hudi", ".hoodie")
    } else if is_iceberg() {
        ("Iceberg", "metadata")
    } else {
        return Ok(());
    };
    let problem = format!(
        "it is a table of {format}, whose folder {marker} says which files count: export it as plain Parquet first"
    );
    Err(failure(folder, problem))
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}
