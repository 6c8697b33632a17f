//! Where output goes. A file has no name until it is complete, so even a killed process leaves no part of it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use pagestore_rows::{Error, Result};

use super::draft::{Draft, folder_of};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// A file that appears whole or not at all, or a stream.
pub struct Target {
    path: PathBuf,
    place: Place,
}

enum Place {
    Stream(HeldBack),
    File(Draft),
}

/// A stream whose first bytes wait until more follow, so that a job that fails early prints nothing.
struct HeldBack {
    stream: Box<dyn Write + Send>,
    start: Option<Vec<u8>>,
}

/// What a path leads to.
enum Destination {
    /// One that the process has open, as `/dev/stdout` is.
    Descriptor(PathBuf),
    /// A pipe or a device, which cannot be replaced. A folder counts as one, and fails when it is opened.
    Special,
    /// A file by this name, which may not exist yet.
    File(PathBuf),
}

/// Whether what is written to `path` goes out at once, and cannot be taken back.
pub fn is_stream(path: &Path) -> bool {
    matches!(Destination::of(path), Ok(Destination::Descriptor(_) | Destination::Special))
}

impl Destination {
    /// A link stays a link, even if it leads nowhere yet: the file at its end is written.
    fn of(path: &Path) -> io::Result<Self> {
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            let folder = fs::canonicalize(folder_of(&path))?;
            if folder == Path::new("/dev/fd") || folder.starts_with("/proc") && folder.ends_with("fd") {
                return Ok(Self::Descriptor(path));
            }
            match fs::symlink_metadata(&path) {
                Ok(link) if link.is_symlink() => path = folder.join(fs::read_link(&path)?),
                Ok(other) if !other.is_file() => return Ok(Self::Special),
                _ => return Ok(Self::File(path)),
            }
        }
        Err(rustix::io::Errno::LOOP.into())
    }
}

impl Target {
    /// A stream, which errors call by `name`.
    pub fn stream(name: PathBuf, stream: Box<dyn Write + Send>) -> Self {
        Self { path: name, place: Place::Stream(HeldBack { stream, start: Some(Vec::new()) }) }
    }

    /// A file that will be called `path`.
    pub fn file(path: PathBuf) -> Result<Self> {
        let stream = |file: File| Self::stream(path.clone(), Box::new(file));
        let target = Destination::of(&path).and_then(|destination| match destination {
            Destination::Descriptor(descriptor) => open_descriptor(&descriptor).map(stream),
            Destination::Special => File::options().write(true).open(&path).map(stream),
            Destination::File(file) => {
                Draft::new(file).map(|draft| Self { path: path.clone(), place: Place::File(draft) })
            }
        });
        target.map_err(|error| failure(&path, error))
    }

    /// Its name.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes `contents`, and commits.
    pub fn commit_with(mut self, contents: &[u8]) -> Result<()> {
        self.write_all(contents).map_err(|error| failure(&self.path, error))?;
        self.commit()
    }

    /// Gives the file its name, in one step.
    pub fn commit(self) -> Result<()> {
        let outcome = match self.place {
            Place::Stream(mut stream) => stream.release().and_then(|()| stream.flush()),
            Place::File(draft) => draft.commit(),
        };
        outcome.map_err(|error| failure(&self.path, error))
    }

    fn writer(&mut self) -> &mut dyn Write {
        match &mut self.place {
            Place::Stream(stream) => stream,
            Place::File(draft) => &mut draft.file,
        }
    }
}

/// Output goes on from where the descriptor stands. Opening it anew would start at the file's first byte.
fn open_descriptor(path: &Path) -> io::Result<File> {
    match path.file_name().and_then(|number| number.to_str()) {
        Some("1") => io::stdout().as_fd().try_clone_to_owned().map(File::from),
        Some("2") => io::stderr().as_fd().try_clone_to_owned().map(File::from),
        _ => File::options().append(true).open(path),
    }
}

impl Write for Target {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer().flush()
    }
}

impl HeldBack {
    const MAX_BYTES: usize = 128 << 10;

    fn release(&mut self) -> io::Result<()> {
        self.stream.write_all(&self.start.take().unwrap_or_default())
    }
}

impl Write for HeldBack {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.start {
            Some(start) if start.len() + bytes.len() <= Self::MAX_BYTES => start.write(bytes),
            _ => self.release().and_then(|()| self.stream.write(bytes)),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}

pub(super) fn failure(path: &Path, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::Write { path: path.into(), source: source.into() }
}
