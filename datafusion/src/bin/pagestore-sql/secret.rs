//! What a query shows a worker, which would otherwise read its owner's files for anyone who can connect.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use subtle::ConstantTimeEq;
use tempfile::NamedTempFile;
use tonic::codegen::http::{HeaderMap, HeaderValue, header};
use tonic::service::Interceptor;
use tonic::{Request, Status};

use crate::Result;

const MIN_BYTES: usize = 16;
const MAX_BYTES: usize = 1024;

/// As it stands in a request's `Authorization` header.
#[derive(Clone)]
pub struct Secret(HeaderValue);

impl Secret {
    /// From `file`, or else from the default one.
    pub fn read(file: Option<&Path>) -> Result<Self> {
        let path = path_of(file)?;
        let read = || -> io::Result<Vec<u8>> {
            let (file, mut bytes) = (File::open(&path)?, Vec::new());
            if file.metadata()?.permissions().mode() & 0o077 != 0 {
                return Err(io::Error::other("other users may read or change it, which `chmod 600` ends"));
            }
            file.take(MAX_BYTES as u64).read_to_end(&mut bytes).map(|_| bytes)
        };
        let remedy = "A worker makes one when it starts: copy that here, or name it with --secret-file";
        let bytes =
            read().map_err(|error| format!("cannot use the secret in {}: {error}. {remedy}", path.display()))?;
        if bytes.trim_ascii().len() < MIN_BYTES {
            return Err(format!("the secret in {} needs {MIN_BYTES} characters or more", path.display()).into());
        }
        let mut value = HeaderValue::try_from(format!("Bearer {}", hex(bytes.trim_ascii())))?;
        value.set_sensitive(true);
        Ok(Self(value))
    }

    pub fn read_or_make(file: Option<&Path>) -> Result<Self> {
        let path = path_of(file)?;
        if fs::symlink_metadata(&path).is_err() {
            make(&path).map_err(|error| {
                format!("cannot make a secret in {}: {error}. Name another --secret-file", path.display())
            })?;
        }
        Self::read(Some(&path))
    }

    pub fn headers(&self) -> HeaderMap {
        HeaderMap::from_iter([(header::AUTHORIZATION, self.0.clone())])
    }
}

impl Interceptor for Secret {
    fn call(&mut self, request: Request<()>) -> std::result::Result<Request<()>, Status> {
        let shown = request.metadata().get(header::AUTHORIZATION.as_str());
        if shown.is_some_and(|shown| shown.as_bytes().ct_eq(self.0.as_bytes()).into()) {
            return Ok(request);
        }
        Err(Status::unauthenticated("a worker has another secret: give all processes the same --secret-file"))
    }
}

fn path_of(file: Option<&Path>) -> Result<PathBuf> {
    let default = || Some(std::env::home_dir()?.join(".config/pagestore/secret"));
    Ok(file
        .map(PathBuf::from)
        .or_else(default)
        .ok_or("there is no home folder for the secret: name a --secret-file")?)
}

/// Workers that start together agree on one, because only a whole file gets the name, and only the first.
fn make(path: &Path) -> io::Result<()> {
    let folder = std::path::absolute(path)?.parent().map(PathBuf::from).unwrap_or_default();
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let (mut file, mut random) = (NamedTempFile::new_in(folder)?, [0; 32]);
    getrandom::fill(&mut random)?;
    writeln!(file, "{}", hex(&random))?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
