use std::sync::Arc;

use fastrand::Rng;
use pagestore_rows::arrow::array::{ArrayRef, Int64Array, StringArray};
use pagestore_rows::pagestore::spill::{MemoryStore, PageBytes, Slot, SpillStore};
use pagestore_rows::{BufferManager, Collection, Error};
use pagestore_testkit::{Row, assert_idle, rows_of, sorted, table};

const ROWS: usize = 60_000;

/// About 12 MiB in three partitions, appended by two threads, and the rows that each should have.
fn filled(pages: &BufferManager) -> (Collection, [Vec<Row>; 3]) {
    let mut random = Rng::with_seed(3);
    let texts = StringArray::from_iter_values((0..ROWS).map(|row| format!("{row:>0$}", random.usize(..400))));
    let input = table([
        ("n", Arc::new(Int64Array::from_iter_values(0..ROWS as i64)) as ArrayRef),
        ("text", Arc::new(texts) as _),
    ]);
    let homes = Vec::from_iter((0..ROWS).map(|_| random.u16(..3)));
    let collection = Collection::new(pages, input.schema(), 3).unwrap();
    std::thread::scope(|scope| {
        for start in [0, ROWS / 2] {
            let (mut appender, half, homes) = (collection.appender().unwrap(), input.slice(start, ROWS / 2), &homes);
            scope.spawn(move || {
                assert!(appender.append(&half, &[3; ROWS / 2]).is_err() && appender.append(&half, &[0]).is_err());
                appender.append(&half, &homes[start..][..ROWS / 2]).unwrap();
                appender.finish();
            });
        }
    });
    let rows = rows_of(&input);
    let expected =
        |home| rows.iter().zip(&homes).filter(|(_, other)| **other == home).map(|(row, _)| row.clone()).collect();
    (collection, [0, 1, 2].map(expected))
}

fn scanned(collection: &Collection, partition: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    let keep = |batch| {
        rows.extend(rows_of(&batch));
        Ok(())
    };
    collection.scan(partition, keep).unwrap();
    sorted(rows)
}

#[test]
fn a_spilled_collection_is_read_only_by_scans_and_keeps_its_rows() {
    let pages = BufferManager::builder().memory(4 << 20).build().unwrap();
    let (collection, expected) = filled(&pages);
    assert_eq!([0, 1, 2].map(|partition| collection.summary(partition).rows), expected.each_ref().map(Vec::len));
    assert!(collection.summary(2).spilled_bytes > 0 && pages.stats().page_reads == 0);

    assert!(matches!(collection.scan(2, |_| Err(Error::Cancelled)), Err(Error::Cancelled)));
    let writes = [(); 4].map(|()| {
        collection.prefetch(1).unwrap();
        assert!([0, 1, 2].map(|partition| scanned(&collection, partition)) == expected);
        pages.stats().page_writes
    });
    assert!(pages.stats().page_reads > 0 && writes[3] - writes[2] < writes[0] / 8, "{writes:?}");

    (0..3).for_each(|partition| collection.clear(partition));
    assert!(scanned(&collection, 0).is_empty());
    assert_idle(&pages);
}

#[test]
fn a_partition_that_could_not_be_read_never_passes_for_whole() {
    struct WriteOnly(MemoryStore);
    impl SpillStore for WriteOnly {
        fn write(&self, pages: &[&PageBytes]) -> std::io::Result<Slot> {
            self.0.write(pages)
        }
        fn read(&self, _: Slot, _: &mut [&mut PageBytes]) -> std::io::Result<()> {
            Err(std::io::ErrorKind::TimedOut.into())
        }
        fn free(&self, slot: Slot) {
            self.0.free(slot);
        }
        fn place(&self) -> String {
            "nowhere".into()
        }
    }
    let pages = BufferManager::builder()
        .memory(4 << 20)
        .spill_store(Arc::new(WriteOnly(MemoryStore::default())))
        .build()
        .unwrap();
    let (collection, _) = filled(&pages);
    assert!(matches!(collection.scan(2, |_| Ok(())), Err(Error::Memory(_))));
    assert!(matches!(collection.scan(2, |_| Ok(())), Err(Error::Invalid(_))));
}

#[test]
fn draining_frees_the_pages_as_it_goes() {
    let pages = BufferManager::builder().memory(6 << 20).build().unwrap();
    let (collection, expected) = filled(&pages);
    for (partition, expected) in expected.into_iter().enumerate() {
        let mut live_pages = vec![pages.stats().live_pages];
        let mut rows = Vec::new();
        for batch in collection.drain(partition).unwrap() {
            rows.extend(rows_of(&batch.unwrap()));
            live_pages.push(pages.stats().live_pages);
        }
        assert!(sorted(rows) == expected && scanned(&collection, partition).is_empty());
        assert!(live_pages[live_pages.len() / 2] < live_pages[0]);
    }
    assert!(pages.stats().page_reads > 0);
    assert_idle(&pages);
}
