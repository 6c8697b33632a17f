//! Numbered objects in a folder, reached from threads that know nothing of async code.

use std::error::Error;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use bytes::Bytes;
use object_store::client::{HttpError, HttpErrorKind};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parking_lot::{Condvar, Mutex};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Semaphore;

const MAX_DELETIONS_AT_ONCE: usize = 8;

/// How many requests a store has made, not counting retries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Requests {
    /// Uploads of an object.
    pub puts: u64,
    /// Downloads of a range.
    pub gets: u64,
    /// Deletions of an object.
    pub deletes: u64,
}

/// Owns the threads. Dropping it waits for no request, and is allowed in async code.
pub(crate) struct Threads(Option<Runtime>);

pub(crate) struct Remote {
    client: Arc<dyn ObjectStore>,
    folder: Path,
    runtime: Handle,
    requests: Mutex<Requests>,
    /// How many requests are under way in the background.
    unfinished: Mutex<usize>,
    finished: Condvar,
    deletions: Semaphore,
    /// Until an upload succeeds again, dead objects are left to the bucket's lifecycle rule, rather than wait for each
    /// deletion to fail.
    has_failed_to_delete: AtomicBool,
}

impl Remote {
    /// `impatient` is `client` without retries. A server that accepts no connection at the start is most likely a wrong
    /// setting, which should not take two minutes to show.
    pub(crate) fn open(
        client: Arc<dyn ObjectStore>,
        impatient: Arc<dyn ObjectStore>,
        folder: Path,
    ) -> io::Result<(Arc<Self>, Threads)> {
        let runtime = Builder::new_multi_thread().worker_threads(2).thread_name("pagestore-s3").enable_all().build()?;
        let (handle, threads) = (runtime.handle().clone(), Threads(Some(runtime)));
        let (requests, unfinished, finished, has_failed_to_delete) = Default::default();
        let deletions = Semaphore::new(MAX_DELETIONS_AT_ONCE);
        let remote =
            Self { client, folder, runtime: handle, requests, unfinished, finished, deletions, has_failed_to_delete };
        let (client, probe) = (remote.client.clone(), remote.folder.clone().join("probe"));
        remote.wait_for(async move {
            match impatient.put(&probe, "pagestore".into()).await {
                Ok(_) => {}
                Err(error) if is_unreachable(&error) => return Err(error),
                Err(_) => drop(client.put(&probe, "pagestore".into()).await?),
            }
            client.delete(&probe).await
        })?;
        Ok((Arc::new(remote), threads))
    }

    pub(crate) fn requests(&self) -> Requests {
        *self.requests.lock()
    }

    /// Returns at once, and calls `then` on another thread.
    pub(crate) fn put(
        self: &Arc<Self>,
        number: u64,
        bytes: Bytes,
        then: impl FnOnce(Result<(), String>) + Send + 'static,
    ) {
        self.requests.lock().puts += 1;
        let remote = self.clone();
        self.in_background(async move {
            let outcome = remote.client.put(&remote.path(number), bytes.into()).await;
            remote.has_failed_to_delete.fetch_and(outcome.is_err(), Relaxed);
            then(outcome.map(drop).map_err(|error| error.to_string()));
        });
    }

    pub(crate) fn get(&self, number: u64, range: Range<usize>) -> io::Result<Bytes> {
        self.requests.lock().gets += 1;
        let (client, path) = (self.client.clone(), self.path(number));
        self.wait_for(async move { client.get_range(&path, range.start as u64..range.end as u64).await })
    }

    /// Returns at once.
    pub(crate) fn delete(self: &Arc<Self>, number: u64) {
        self.requests.lock().deletes += 1;
        let remote = self.clone();
        self.in_background(async move {
            let _turn = remote.deletions.acquire().await;
            if !remote.has_failed_to_delete.load(Relaxed) && remote.client.delete(&remote.path(number)).await.is_err() {
                remote.has_failed_to_delete.store(true, Relaxed);
            }
        });
    }

    pub(crate) fn wait_until_idle(&self) {
        self.finished.wait_while(&mut self.unfinished.lock(), |count| *count > 0);
    }

    fn path(&self, number: u64) -> Path {
        self.folder.clone().join(number.to_string())
    }

    fn in_background(self: &Arc<Self>, request: impl Future<Output = ()> + Send + 'static) {
        *self.unfinished.lock() += 1;
        let (request, remote) = (self.runtime.spawn(request), self.clone());
        self.runtime.spawn(async move {
            let _ = request.await;
            *remote.unfinished.lock() -= 1;
            remote.finished.notify_all();
        });
    }

    /// Unlike `block_on`, this works on a thread of another runtime too.
    fn wait_for<T: Send + 'static>(
        &self,
        request: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> io::Result<T> {
        let (sender, receiver) = mpsc::channel();
        self.runtime.spawn(async move { sender.send(request.await) });
        receiver.recv().map_err(io::Error::other)?.map_err(io::Error::other)
    }
}

fn is_unreachable(error: &object_store::Error) -> bool {
    std::iter::successors(error.source(), |&cause| cause.source())
        .any(|cause| cause.downcast_ref::<HttpError>().is_some_and(|http| http.kind() == HttpErrorKind::Connect))
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
