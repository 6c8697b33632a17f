//! A file while it is written, and how it takes its name.
//!
//! Replacing a file ends as the shell's `>` would: it needs the right to write that file, and keeps its owner, its
//! permissions and its other names. Where a new file cannot have all that, the finished draft is copied into the old one.

use std::fs::{self, File, Metadata};
use std::io::{self, Seek};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

pub(super) struct Draft {
    pub(super) file: File,
    destination: PathBuf,
    ending: Ending,
}

enum Ending {
    /// It is renamed. Where the file system has no unnamed files, it has this hidden name, which goes if it is dropped.
    Rename(Option<TempPath>),
    CopyInto(File),
}

impl Draft {
    pub(super) fn new(destination: PathBuf) -> io::Result<Self> {
        let old = match File::options().write(true).open(&destination) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let (file, name) = hidden_in(folder_of(&destination), 0o666)?;
                return Ok(Self { file, destination, ending: Ending::Rename(name) });
            }
            old => old?,
        };
        let like = old.metadata()?;
        let Ok((file, name)) = hidden_in(folder_of(&destination), 0o600) else {
            return Ok(Self { file: tempfile::tempfile()?, destination, ending: Ending::CopyInto(old) });
        };
        let can_stand_in =
            like.nlink() == 1 && file.metadata()?.dev() == like.dev() && make_like(&file, &old, &like).is_ok();
        Ok(Self { file, destination, ending: if can_stand_in { Ending::Rename(name) } else { Ending::CopyInto(old) } })
    }

    pub(super) fn commit(mut self) -> io::Result<()> {
        let folder = folder_of(&self.destination);
        match self.ending {
            Ending::Rename(name) => {
                // A crash must not cost both the old file and the new. And a file system without unnamed files may
                // be a remote one, which reports a failed write only now.
                let is_replacing = self.destination.exists();
                if is_replacing || name.is_some() {
                    self.file.sync_all()?;
                }
                name.map_or_else(|| give_hidden_name(&self.file, folder), Ok)?.persist(&self.destination)?;
                // Not every folder can be opened or synced, and the file is whole under either name.
                let _ = is_replacing.then(|| File::open(folder).and_then(|folder| folder.sync_all()));
                Ok(())
            }
            Ending::CopyInto(mut old) => {
                let length = self.file.stream_position()?;
                reserve(&old, length)?;
                self.file.rewind()?;
                io::copy(&mut self.file, &mut old)?;
                old.set_len(length)?;
                old.sync_all()
            }
        }
    }
}

/// A file in `folder` that others do not see, and its name if it must have one.
fn hidden_in(folder: &Path, mode: u32) -> io::Result<(File, Option<TempPath>)> {
    #[cfg(target_os = "linux")]
    if Path::new("/proc/self/fd").exists() {
        use rustix::fs::{Mode, OFlags};
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        if let Ok(file) = rustix::fs::open(folder, flags, Mode::from_raw_mode(mode)) {
            return Ok((file.into(), None));
        }
    }
    let (file, name) = hidden_names().permissions(fs::Permissions::from_mode(mode)).tempfile_in(folder)?.into_parts();
    Ok((file, Some(name)))
}

fn give_hidden_name(file: &File, folder: &Path) -> io::Result<TempPath> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, linkat};
    let unnamed = format!("/proc/self/fd/{}", file.as_raw_fd());
    Ok(hidden_names()
        .make_in(folder, |name| Ok(linkat(CWD, &unnamed, CWD, name, AtFlags::SYMLINK_FOLLOW)?))?
        .into_temp_path())
}

fn make_like(new: &File, old: &File, like: &Metadata) -> io::Result<()> {
    // Access control lists are among the extended attributes.
    #[cfg(target_os = "linux")]
    {
        let (mut names, mut value) = (vec![0; 64 << 10], vec![0; 64 << 10]);
        let length = rustix::fs::flistxattr(old, &mut names[..]).unwrap_or(0);
        for name in names[..length].split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
            let length = rustix::fs::fgetxattr(old, name, &mut value[..])?;
            rustix::fs::fsetxattr(new, name, &value[..length], rustix::fs::XattrFlags::empty())?;
        }
    }
    fchown(new, Some(like.uid()), Some(like.gid()))?;
    new.set_permissions(like.permissions())
}

/// Finds out that the disk is full before the old bytes are touched.
fn reserve(file: &File, length: u64) -> io::Result<()> {
    use rustix::io::Errno;
    match rustix::fs::fallocate(file, rustix::fs::FallocateFlags::KEEP_SIZE, 0, length) {
        Err(error @ (Errno::NOSPC | Errno::DQUOT)) => Err(error.into()),
        _ => Ok(()),
    }
}

pub(super) fn hidden_names() -> tempfile::Builder<'static, 'static> {
    let mut names = tempfile::Builder::new();
    names.prefix(".pagestore-");
    names
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
