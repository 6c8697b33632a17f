//! A file that several threads read at their own positions.

use std::fs::{File, Metadata};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

#[derive(Clone)]
pub(super) struct SharedFile {
    file: Arc<File>,
    position: u64,
    stamp: Stamp,
}

/// Which file it is, and how it was when it was opened.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    identity: (u64, u64),
    len: u64,
    modified: (i64, i64),
}

impl Stamp {
    pub(super) fn of(file: &Metadata) -> Self {
        Self { identity: (file.dev(), file.ino()), len: file.len(), modified: (file.mtime(), file.mtime_nsec()) }
    }

    pub(super) fn check(self, file: &Metadata) -> io::Result<()> {
        if Self::of(file) == self {
            Ok(())
        } else {
            Err(io::Error::other("it changed while it was read: run the job again, on a copy if need be"))
        }
    }
}

impl SharedFile {
    pub(super) fn new(file: File) -> io::Result<Self> {
        Ok(Self { stamp: Stamp::of(&file.metadata()?), file: Arc::new(file), position: 0 })
    }

    pub(super) fn len(&self) -> u64 {
        self.stamp.len
    }

    pub(super) fn check(&self) -> io::Result<()> {
        self.stamp.check(&self.file.metadata()?)
    }

    /// So many bytes further on.
    pub(super) fn after(&self, bytes: u64) -> Self {
        self.at(self.position + bytes)
    }

    pub(super) fn at(&self, position: u64) -> Self {
        Self { position, ..self.clone() }
    }
}

impl Length for SharedFile {
    fn len(&self) -> u64 {
        self.stamp.len
    }
}

impl Read for SharedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read_at(buffer, self.position)?;
        if read == 0 {
            self.check()?;
        }
        self.position += read as u64;
        Ok(read)
    }
}

impl ChunkReader for SharedFile {
    type T = BufReader<Self>;

    fn get_read(&self, position: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(1024, self.at(position)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.stamp.len {
            return Err(ParquetError::EOF("a page lies past the end of the file".into()));
        }
        // Reading into spare capacity saves zeroing the buffer first.
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let position = start + bytes.len() as u64;
            match rustix::io::retry_on_intr(|| {
                rustix::io::pread(&*self.file, rustix::buffer::spare_capacity(&mut bytes), position)
            }) {
                Ok(0) => return Err(ParquetError::EOF("the file has shrunk".into())),
                outcome => outcome.map_err(io::Error::from)?,
            };
        }
        bytes.truncate(length);
        Ok(bytes.into())
    }
}
