//! Where output goes. A file has no name until it is complete, so even a killed process leaves no part of it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use pagestore_rows::{Error, Result};
use tempfile::NamedTempFile;

/// A file that appears whole or not at all, or a stream.
pub struct Target {
    path: PathBuf,
    place: Place,
}

enum Place {
    Stream(HeldBack),
    #[cfg(target_os = "linux")]
    Unnamed(File),
    /// Where the file system has no unnamed files: a hidden one, which goes when it is dropped.
    Hidden(NamedTempFile),
}

/// A stream whose first bytes wait until more follow, so that a job that fails early prints nothing.
struct HeldBack {
    stream: Box<dyn Write + Send>,
    start: Option<Vec<u8>>,
}

impl Target {
    /// A stream, which errors call by `name`.
    pub fn stream(name: PathBuf, stream: Box<dyn Write + Send>) -> Self {
        Self { path: name, place: Place::Stream(HeldBack::new(stream)) }
    }

    /// A file that will be called `path`.
    pub fn file(path: PathBuf) -> Result<Self> {
        let place = match fs::metadata(&path) {
            // A pipe or a device cannot be replaced. A folder fails here, with the reason.
            Ok(existing) if !existing.is_file() => {
                File::options().write(true).open(&path).map(|file| Place::Stream(HeldBack::new(Box::new(file))))
            }
            _ => Place::beside(&resolved(&path)),
        };
        Ok(Self { place: place.map_err(|error| failure(&path, error))?, path })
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
    pub fn commit(mut self) -> Result<()> {
        let outcome = self.flush().and_then(|()| {
            let destination = resolved(&self.path);
            let hidden = match self.place {
                Place::Stream(mut stream) => return stream.release().and_then(|()| stream.flush()),
                #[cfg(target_os = "linux")]
                Place::Unnamed(file) => {
                    hidden_names().make_in(folder_of(&destination), |name| link(&file, name))?.into_temp_path()
                }
                Place::Hidden(file) => file.into_temp_path(),
            };
            if let Ok(replaced) = fs::metadata(&destination) {
                fs::set_permissions(&hidden, replaced.permissions())?;
            }
            Ok(hidden.persist(destination)?)
        });
        outcome.map_err(|error| failure(&self.path, error))
    }

    fn writer(&mut self) -> &mut dyn Write {
        match &mut self.place {
            Place::Stream(stream) => stream,
            #[cfg(target_os = "linux")]
            Place::Unnamed(file) => file,
            Place::Hidden(file) => file.as_file_mut(),
        }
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
    const MOST_BYTES: usize = 128 << 10;

    fn new(stream: Box<dyn Write + Send>) -> Self {
        Self { stream, start: Some(Vec::new()) }
    }

    fn release(&mut self) -> io::Result<()> {
        self.stream.write_all(&self.start.take().unwrap_or_default())
    }
}

impl Write for HeldBack {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.start {
            Some(start) if start.len() + bytes.len() <= Self::MOST_BYTES => start.write(bytes),
            _ => self.release().and_then(|()| self.stream.write(bytes)),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}

impl Place {
    fn beside(path: &Path) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        if Path::new("/proc/self/fd").exists() {
            use rustix::fs::{Mode, OFlags};
            let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
            if let Ok(file) = rustix::fs::open(folder_of(path), flags, Mode::from_raw_mode(0o666)) {
                return Ok(Self::Unnamed(file.into()));
            }
        }
        fs::metadata(folder_of(path))?;
        hidden_names().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder_of(path)).map(Self::Hidden)
    }
}

#[cfg(target_os = "linux")]
fn link(file: &File, name: &Path) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD};
    Ok(rustix::fs::linkat(CWD, format!("/proc/self/fd/{}", file.as_raw_fd()), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
}

fn hidden_names() -> tempfile::Builder<'static, 'static> {
    let mut names = tempfile::Builder::new();
    names.prefix(".pagestore-");
    names
}

/// A link stays a link: the file that it leads to is replaced.
fn resolved(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.into())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(super) fn failure(path: &Path, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::Write { path: path.into(), source: source.into() }
}
