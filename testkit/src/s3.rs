//! An S3 server on loopback: one in this process, or the one that `PAGESTORE_TEST_S3` names.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use s3s::auth::SimpleAuth;
use s3s::service::S3ServiceBuilder;
use tempfile::TempDir;
use tokio::runtime::Runtime;

/// The bucket that every server has.
pub const BUCKET: &str = "spill";

/// Both the access key and the secret.
pub const KEY: &str = "dummy";

/// A server, which ends when it is dropped.
pub struct Server {
    endpoint: String,
    faults: Arc<Faults>,
    own: Option<(Runtime, TempDir)>,
}

#[derive(Default)]
struct Faults {
    latency_micros: AtomicU64,
    failures_left: AtomicU64,
}

impl Server {
    /// The server at the loopback port in `PAGESTORE_TEST_S3`, or else one in this process.
    pub fn start() -> Self {
        match std::env::var("PAGESTORE_TEST_S3") {
            Ok(port) => {
                let endpoint = format!("http://127.0.0.1:{}", port.parse::<u16>().expect("it is a port"));
                Self { endpoint, faults: Arc::default(), own: None }
            }
            Err(_) => Self::in_process(),
        }
    }

    /// A server in this process, which can be made slow or faulty.
    pub fn in_process() -> Self {
        let (folder, faults) = (tempfile::tempdir().unwrap(), Arc::new(Faults::default()));
        std::fs::create_dir(folder.path().join(BUCKET)).unwrap();
        let mut builder = S3ServiceBuilder::new(s3s_fs::FileSystem::new(folder.path()).unwrap());
        builder.set_auth(SimpleAuth::from_single(KEY, KEY));
        let (s3, shared) = (builder.build(), faults.clone());
        let service = service_fn(move |request| {
            let (s3, faults) = (s3.clone(), shared.clone());
            async move {
                let latency = faults.latency_micros.load(Relaxed);
                if latency > 0 {
                    tokio::time::sleep(Duration::from_micros(latency)).await;
                }
                match faults.failures_left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)) {
                    Ok(_) => Ok(Response::builder()
                        .status(StatusCode::SERVICE_UNAVAILABLE)
                        .body(s3s::Body::empty())
                        .unwrap()),
                    Err(_) => Service::call(&s3, request).await,
                }
            }
        });
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        listener.set_nonblocking(true).unwrap();
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        runtime.spawn(async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service.clone()));
            }
        });
        Self { endpoint, faults, own: Some((runtime, folder)) }
    }

    /// All that a client needs, so that it contacts nothing else.
    pub fn environment(&self) -> [(&'static str, String); 4] {
        [
            ("AWS_ENDPOINT_URL", self.endpoint.clone()),
            ("AWS_ACCESS_KEY_ID", KEY.into()),
            ("AWS_SECRET_ACCESS_KEY", KEY.into()),
            ("AWS_REGION", "us-east-1".into()),
        ]
    }

    /// Makes each request to a server in this process wait so long.
    pub fn delay(&self, latency: Duration) {
        self.faults.latency_micros.store(latency.as_micros() as u64, Relaxed);
    }

    /// Makes the next requests to a server in this process fail.
    pub fn fail_next(&self, requests: u64) {
        self.faults.failures_left.store(requests, Relaxed);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.own.take().into_iter().for_each(|(runtime, _folder)| runtime.shutdown_background());
    }
}
