//! Several jobs on one budget, and jobs that pause or end early.

use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use pagestore_rows::pagestore::{Error as MemoryError, PAGE_SIZE};

use crate::*;

#[test]
fn a_chain_finishes_at_its_minimum() {
    let chain = |pages: &BufferManager| {
        let joined = LARGE.job(Operator::Join, pages)?;
        let grouped =
            Aggregate::by(["k"]).compute([Function::min("text"), Function::max("text")]).run(pages, joined)?;
        Sort::by([SortKey::ascending("k")]).run(pages, grouped)
    };
    for threads in [1, 8] {
        assert!(
            Setting { threads, ..Setting::MINIMUM }.run_spilled(chain) == LARGE.answers[Operator::Aggregate as usize]
        );
    }
}

#[test]
fn concurrent_jobs_finish_on_the_sum_of_their_minimums() {
    let least: usize = OPERATORS.iter().map(|&operator| 2 * LARGE.minimum(operator)).sum();
    for budget in [least, 2 * least] {
        let (builder, store) = in_memory(budget);
        let pages = builder.build().unwrap();
        let jobs: Vec<_> =
            OPERATORS.repeat(2).into_iter().map(|operator| (operator, LARGE.job(operator, &pages))).collect();
        std::thread::scope(|scope| {
            jobs.into_iter()
                .for_each(|(operator, job)| drop(scope.spawn(move || LARGE.check(operator, job, 3).unwrap())));
        });
        assert!(pages.stats().page_reads > 0);
        assert_nothing_left(&pages, &store);
    }
}

#[test]
fn a_job_that_pins_more_than_its_grant_fails_alone() {
    for operator in OPERATORS {
        let (builder, store) = in_memory(SMALL.minimum(operator) + 3 * PAGE_SIZE);
        let pages = builder.build().unwrap();
        let grant = pages.grant(2 * PAGE_SIZE).unwrap();
        let job = SMALL.job(operator, &pages);
        let pins: Vec<_> = (0..63).map(|_| grant.pages().allocate()).collect();
        assert!(pins[..2].iter().all(Result::is_ok));
        assert!(pins[2..].iter().all(|pin| matches!(pin, Err(MemoryError::GrantExceeded { .. }))));
        SMALL.check(operator, job, 2).unwrap();
        drop((pins, grant));
        assert_nothing_left(&pages, &store);
    }
}

#[test]
fn a_paused_job_that_filled_the_budget_starves_nobody() {
    for paused in OPERATORS {
        let (builder, store) = in_memory(24 * MIB);
        let pages = builder.build().unwrap();
        let mut first = LARGE.job(paused, &pages).unwrap().driven_by(Driver::new(4));
        let mut rows = first.next().unwrap().unwrap().num_rows();
        assert!(pages.stats().page_writes > 0);
        LARGE.check(Operator::Sort, LARGE.job(Operator::Sort, &pages), 4).unwrap();
        rows += first.map(|batch| batch.unwrap().num_rows()).sum::<usize>();
        assert_eq!(rows, LARGE.answers[paused as usize].len());
        assert_nothing_left(&pages, &store);
    }
}

#[test]
fn any_number_of_threads_keeps_to_the_budget_behind_a_slow_consumer() {
    for (operator, threads) in
        OPERATORS.into_iter().flat_map(|operator| [1, 2, 16, 128].map(|threads| (operator, threads)))
    {
        let (builder, store) = in_memory(32 * MIB);
        let pages = builder.build().unwrap();
        let job = LARGE.job(operator, &pages).unwrap().driven_by(Driver::new(threads));
        let schema = job.schema();
        let slowly = job.map(Result::unwrap).inspect(|_| std::thread::sleep(Duration::from_millis(1)));
        LARGE.check(operator, Ok(Batches::from_batches(schema, slowly)), 1).unwrap();
        assert_nothing_left(&pages, &store);
    }
}

#[test]
fn cancelling_at_any_batch_returns_everything() {
    for operator in OPERATORS {
        for batches in 0.. {
            let (builder, store) = in_memory(SMALL.minimum(operator));
            let (pages, driver, left) = (builder.build().unwrap(), Driver::new(2), Arc::new(AtomicIsize::new(batches)));
            let watch = |stream: Batches| {
                let (schema, driver, left) = (stream.schema(), driver.clone(), left.clone());
                stream.map_batches(schema, move |batch| {
                    if left.fetch_sub(1, Relaxed) == 0 {
                        driver.cancel();
                    }
                    Ok(batch)
                })
            };
            let job = watch(SMALL.job_with(operator, &pages, Arc::new(MostSpilled), watch).unwrap());
            let outcome = job.drain(&driver, &mut pagestore_rows::Discard);
            assert_nothing_left(&pages, &store);
            if !matches!(outcome, Err(Error::Cancelled)) {
                assert!(outcome.is_ok() && left.load(Relaxed) >= 0 && batches > 5);
                break;
            }
        }
    }
}

#[test]
fn dropping_at_any_point_returns_everything() {
    for (operator, taken) in OPERATORS.into_iter().flat_map(|operator| [0, 1, 2, 5, 11].map(|taken| (operator, taken)))
    {
        let (builder, store) = in_memory(SMALL.minimum(operator));
        let pages = builder.build().unwrap();
        assert_eq!(SMALL.job(operator, &pages).unwrap().take(taken).map(Result::unwrap).count(), taken);
        assert_nothing_left(&pages, &store);
    }
}

#[test]
fn a_cancelled_job_lets_go_although_its_consumer_has_paused() {
    let (pages, driver) = (in_memory(8 * MIB).0.build().unwrap(), Driver::new(2));
    let mut job = LARGE.job(Operator::Sort, &pages).unwrap().driven_by(driver.clone());
    job.next().unwrap().unwrap();
    driver.cancel();
    let start = Instant::now();
    while pages.stats().promised_bytes > 0 {
        assert!(start.elapsed() < Duration::from_secs(60), "the job is stuck");
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(matches!(job.last(), Some(Err(Error::Cancelled))));
    assert_idle(&pages);
}
