use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::task::Poll;
use std::time::Duration;

use pagestore_rows::arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchReader, StringArray};
use pagestore_rows::{Batches, Discard, Driver, Error};
use pagestore_testkit::{rows_of, stream, table};

fn numbers(count: i64) -> RecordBatch {
    table([("n", Arc::new(Int64Array::from_iter_values(0..count)) as ArrayRef)])
}

#[test]
fn many_threads_keep_the_order() {
    let batch = numbers(100_000);
    let uneven = stream(&batch).map_batches(batch.schema(), |batch| {
        std::thread::sleep(Duration::from_micros(batch.num_rows() as u64 % 700));
        Ok(batch)
    });
    assert!(uneven.driven_by(Driver::new(8)).flat_map(|batch| rows_of(&batch.unwrap())).eq(rows_of(&batch)));
}

#[test]
fn a_slow_consumer_holds_the_producer_back_and_can_leave() {
    let (batch, made) = (numbers(10), Arc::new(AtomicUsize::new(0)));
    let counter = made.clone();
    let endless = std::iter::repeat(batch.clone()).inspect(move |_| _ = counter.fetch_add(1, Relaxed));
    let mut batches = Batches::from_batches(batch.schema(), endless).driven_by(Driver::new(4));
    batches.next().unwrap().unwrap();
    std::thread::sleep(Duration::from_millis(50));
    drop(batches);
    assert!(made.load(Relaxed) < 12);
    assert_eq!(Arc::strong_count(&made), 1);
}

#[test]
fn a_panic_becomes_an_error() {
    let batch = numbers(100_000);
    let failing = stream(&batch).map_batches(batch.schema(), |batch| match batch.num_rows() {
        ..70 => std::panic::resume_unwind(Box::new("short batch")),
        _ => Ok(batch),
    });
    let outcome: Result<Vec<_>, _> = failing.driven_by(Driver::new(4)).collect();
    assert!(matches!(outcome, Err(Error::Worker(message)) if message == "short batch"));
}

#[test]
fn a_batch_that_contradicts_its_schema_is_refused() {
    let strings = table([("n", Arc::new(StringArray::from(vec!["1"])) as ArrayRef)]);
    let outcome = Batches::from_batches(numbers(1).schema(), [strings]).drain(&Driver::new(1), &mut Discard);
    assert!(matches!(outcome, Err(Error::Arrow(_))));
}

/// A stream that gives a batch whenever the sender says so.
fn on_demand() -> (mpsc::Sender<()>, Batches) {
    let (sender, receiver) = mpsc::channel();
    (sender, Batches::from_batches(numbers(1).schema(), receiver.into_iter().map(|()| numbers(3))))
}

#[test]
fn polling_gives_up_without_ending_the_job() {
    let (sender, mut batches) = on_demand();
    assert!(batches.next_timeout(Duration::from_millis(5)).is_pending());
    sender.send(()).unwrap();
    assert!(matches!(batches.next_timeout(Duration::MAX), Poll::Ready(Some(Ok(batch))) if batch == numbers(3)));
    drop(sender);
    assert!(matches!(batches.next_timeout(Duration::MAX), Poll::Ready(None)));
}

#[test]
fn another_thread_can_cancel_before_or_during_the_job() {
    for batches_before in [0, 5] {
        let mut endless = Batches::from_batches(numbers(1).schema(), std::iter::repeat(numbers(3)));
        assert_eq!(endless.by_ref().take(batches_before).flatten().count(), batches_before);
        let canceller = endless.canceller();
        std::thread::spawn(move || canceller.cancel()).join().unwrap();
        assert!(matches!(endless.last(), Some(Err(Error::Cancelled))));
    }
}

#[test]
fn rows_and_errors_pass_through_a_record_batch_reader() {
    let batch = numbers(50_000);
    let reader: Box<dyn RecordBatchReader + Send> = Box::new(stream(&batch).into_reader());
    assert_eq!(Batches::from(reader).concat().unwrap(), batch);

    let failing = stream(&batch).map_batches(batch.schema(), |_| Err(Error::Policy("failed")));
    assert!(matches!(Batches::from(failing.into_reader()).concat(), Err(Error::Policy("failed"))));
}
