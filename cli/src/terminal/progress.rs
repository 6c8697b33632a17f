//! What a terminal shows while a job runs, and the line that sums it up.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use pagestore_rows::BufferManager;
use pagestore_rows::pagestore::Stats;

use crate::args::Common;

/// A job that ends sooner shows no bar.
const FIRST_DELAY: Duration = Duration::from_millis(300);
const TICK: Duration = Duration::from_millis(125);

/// How far a job is.
#[derive(Default)]
pub struct Counts {
    pub rows_in: Arc<AtomicU64>,
    pub rows_out: Arc<AtomicU64>,
    /// About how many rows will be read; 0 if that is not known.
    pub expected_in: AtomicU64,
    /// Whether as many rows will be written as are read.
    pub keeps_rows: AtomicBool,
    pub has_printed: AtomicBool,
    bar: Mutex<Option<ProgressBar>>,
}

/// Draws on standard error until it is dropped.
pub struct Progress(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Progress {
    pub fn start(common: &Common, pages: &BufferManager, counts: &Arc<Counts>) -> Self {
        if !is_wanted(common) {
            return Self(None);
        }
        let (stop, stopped) = mpsc::channel();
        let pages = pages.clone();
        let counts = counts.clone();
        let start = Instant::now();
        counts.with_bar(|bar| *bar = Some(ProgressBar::new(100)));
        let draw = move || {
            let mut wait = FIRST_DELAY;
            while stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                counts.with_bar(|bar| bar.iter().for_each(|bar| counts.draw(bar, &pages.stats(), start.elapsed())));
                wait = TICK;
            }
            counts.clear_bar();
        };
        Self(thread::Builder::new().spawn(draw).ok().map(|thread| (stop, thread)))
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

impl Counts {
    pub fn clear_bar(&self) {
        self.with_bar(|bar| bar.take().iter().for_each(ProgressBar::finish_and_clear));
    }

    fn with_bar(&self, work: impl FnOnce(&mut Option<ProgressBar>)) {
        work(&mut self.bar.lock().unwrap_or_else(|poisoned| poisoned.into_inner()));
    }

    fn draw(&self, bar: &ProgressBar, stats: &Stats, elapsed: Duration) {
        let [rows_in, rows_out, expected] =
            [&*self.rows_in, &*self.rows_out, &self.expected_in].map(|rows| rows.load(Relaxed));
        let share = if !self.keeps_rows.load(Relaxed) {
            (100 * rows_in).checked_div(expected)
        } else if rows_out > 0 {
            Some(50 + 50 * rows_out / rows_in)
        } else {
            (50 * rows_in).checked_div(expected).map(|share| share.min(50))
        };
        let template = if share.is_some() { "{bar:6} {percent:>2}% {wide_msg}" } else { "{spinner} {wide_msg}" };
        bar.set_style(ProgressStyle::with_template(template).expect("it is well formed"));
        let phase = match stats.phase.split_once(": ") {
            Some((_, step)) => format!("{} ({step})", if rows_out > 0 { "writing" } else { "reading" }),
            None => stats.phase.into(),
        };
        let rate = (rows_in + rows_out) as f64 / elapsed.as_secs_f64() / 1e6;
        let (memory, spilled) = (ByteSize(stats.used_bytes as u64), ByteSize(stats.spill_bytes_written));
        bar.set_message(format!("{phase}, {rate:.1}M rows/s, {memory} held, {spilled} spilled"));
        bar.set_position(share.unwrap_or(0).min(99));
        bar.tick();
    }

    pub fn summary(&self, stats: &Stats, elapsed: Duration) -> String {
        let [rows_in, rows_out] = [&self.rows_in, &self.rows_out].map(|rows| HumanCount(rows.load(Relaxed)));
        let (seconds, peak) = (elapsed.as_secs_f64(), ByteSize(stats.peak_bytes as u64));
        let spilled = if stats.spill_bytes_written == 0 {
            "nothing".into()
        } else {
            ByteSize(stats.spill_bytes_written).to_string()
        };
        format!("{rows_in} rows in, {rows_out} out, {seconds:.2} s, {peak} of memory, {spilled} spilled")
    }
}

pub fn is_wanted(common: &Common) -> bool {
    !common.quiet && io::stderr().is_terminal()
}
