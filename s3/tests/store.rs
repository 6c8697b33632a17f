//! The store against a real S3 server on loopback.

use std::io::{Read, Write};
use std::sync::Arc;
use std::time::Duration;

use object_store::ObjectStore;
use object_store::aws::AmazonS3Builder;
use pagestore::spill::{PageBytes, Slot, SpillStore};
use pagestore::{BufferManager, PAGE_SIZE};
use pagestore_s3::{S3Store, S3StoreBuilder};
use pagestore_testkit::s3::{BUCKET, Server};

fn builder(server: &Server, url: &str) -> S3StoreBuilder {
    server.environment().into_iter().fold(S3Store::builder(url), |builder, (key, value)| builder.option(key, value))
}

fn open(server: &Server, prefix: &str, object_pages: usize) -> S3Store {
    builder(server, &format!("s3://{BUCKET}/{prefix}"))
        .object_bytes(object_pages * PAGE_SIZE)
        .retries(2)
        .open()
        .unwrap()
}

/// How many objects the server has under `prefix`, by a client of its own.
fn objects(server: &Server, prefix: &str) -> usize {
    let option = |builder: AmazonS3Builder, (key, value): (&str, String)| {
        builder.with_config(key.to_lowercase().parse().unwrap(), value)
    };
    let client = server.environment().into_iter().fold(AmazonS3Builder::new(), option);
    let client = client.with_bucket_name(BUCKET).with_allow_http(true).build().unwrap();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut count = 0;
        for folder in client.list_with_delimiter(Some(&prefix.into())).await.unwrap().common_prefixes {
            count += client.list_with_delimiter(Some(&folder)).await.unwrap().objects.len();
        }
        count
    })
}

fn write(store: &S3Store, fills: &[u8]) -> std::io::Result<Slot> {
    let pages: Vec<PageBytes> = fills.iter().map(|&fill| [fill; PAGE_SIZE]).collect();
    store.write(&Vec::from_iter(&pages))
}

fn read(store: &S3Store, first: Slot, count: usize) -> std::io::Result<Vec<u8>> {
    let mut pages = vec![[0; PAGE_SIZE]; count];
    store.read(first, &mut Vec::from_iter(&mut pages))?;
    assert!(pages.iter().all(|page| page == &[page[0]; PAGE_SIZE]));
    Ok(pages.iter().map(|page| page[0]).collect())
}

#[test]
fn a_manager_spills_in_few_requests_and_leaves_nothing() {
    let server = Server::start();
    let store = Arc::new(open(&server, "manager", 64));
    let pages = BufferManager::builder().memory(20 << 20).spill_store(store.clone()).build().unwrap();
    let (mut written, mut read, mut writer) = (vec![0; 40 << 20], Vec::new(), pages.writer());
    fastrand::Rng::with_seed(1).fill(&mut written);
    writer.write_all(&written).unwrap();
    store.flush().unwrap();
    assert!(objects(&server, "manager") >= 10);
    writer.into_reader().read_to_end(&mut read).unwrap();
    assert!(read == written);

    let (stats, requests) = (pages.stats(), store.requests());
    assert!(stats.peak_bytes <= 20 << 20 && stats.page_reads >= 640, "{stats:?}");
    assert!(requests.puts <= stats.page_writes / 32 && requests.gets <= stats.page_reads / 4, "{requests:?} {stats:?}");
    store.flush().unwrap();
    assert_eq!(objects(&server, "manager"), 0);
}

#[test]
fn random_writes_reads_and_frees_agree_with_a_list() {
    let (server, mut random) = (Server::start(), fastrand::Rng::with_seed(2));
    let (store, mut live) = (open(&server, "random", 8), Vec::<(Slot, Vec<u8>)>::new());
    for _ in 0..150 {
        let fills: Vec<u8> = (0..random.usize(1..12)).map(|_| random.u8(..)).collect();
        live.push((write(&store, &fills).unwrap(), fills));
        let (first, fills) = &live[random.usize(..live.len())];
        let skipped = random.usize(..fills.len());
        assert_eq!(read(&store, first + skipped as Slot, fills.len() - skipped).unwrap(), fills[skipped..]);
        if random.bool() {
            let (first, fills) = live.swap_remove(random.usize(..live.len()));
            (first..).take(fills.len()).for_each(|slot| store.free(slot));
        }
    }
    assert!(store.requests().gets > 0 && store.requests().deletes > 0 && objects(&server, "random") > 0);
    drop(store);
    assert_eq!(objects(&server, "random"), 0);
}

#[test]
fn a_brief_failure_is_retried_and_a_lasting_one_loses_nothing() {
    let server = Server::in_process();
    let store = open(&server, "faults", 2);
    let stored = write(&store, &[1, 2]).unwrap();
    server.fail_next(2);
    store.flush().unwrap();
    server.fail_next(2);
    assert_eq!(read(&store, stored, 2).unwrap(), [1, 2]);

    server.fail_next(u64::MAX);
    let held = write(&store, &[3]).unwrap();
    assert!(store.flush().is_err() && write(&store, &[4]).is_err() && read(&store, stored, 1).is_err());
    assert_eq!(read(&store, held, 1).unwrap(), [3]);

    // The job that failed frees its pages, and the next job finds a store that works.
    store.free(held);
    store.flush().unwrap();
    server.fail_next(0);
    let later = write(&store, &[5]).unwrap();
    store.flush().unwrap();
    assert_eq!(read(&store, later, 1).unwrap(), [5]);
    drop(store);
    assert_eq!(objects(&server, "faults"), 0);
}

#[test]
fn a_wrong_place_is_refused_at_once() {
    let server = Server::in_process();
    assert!(
        builder(&server, "spill/prefix").open().is_err_and(|error| error.to_string().contains("s3://bucket/prefix"))
    );
    let stranger = builder(&server, &format!("s3://{BUCKET}")).option("aws_secret_access_key", "wrong");
    assert!(stranger.open().is_err_and(|error| error.to_string().contains("403")));
}

#[test]
fn a_request_is_sent_again_for_as_long_as_the_server_is_unavailable() {
    let server = Server::in_process();
    server.fail_next(u64::MAX);
    let store = std::thread::scope(|scope| {
        let opening = scope.spawn(|| builder(&server, &format!("s3://{BUCKET}/patient")).open());
        std::thread::sleep(Duration::from_secs(5));
        server.fail_next(0);
        opening.join().unwrap().unwrap()
    });
    let stored = write(&store, &[1]).unwrap();
    server.fail_next(6);
    store.flush().unwrap();
    assert_eq!(read(&store, stored, 1).unwrap(), [1]);
}

#[test]
fn a_server_that_is_not_there_is_not_waited_for() {
    let absent = builder(&Server::in_process(), &format!("s3://{BUCKET}"));
    // The listener closes in the background.
    std::thread::sleep(Duration::from_millis(200));
    let message = absent.open().err().unwrap().to_string();
    assert!(message.contains("127.0.0.1") && !message.contains("retries"), "{message}");
}
