//! Prints what the demo finds.

use bytesize::ByteSize;
use pagestore_lab::internal::Demo;

use crate::terminal::print;
use pagestore_query::Failure;

pub fn run() -> Result<(), Failure> {
    print("Generating TPC-H lineitem and orders...\n")?;
    let demo = Demo::generate(0.25)?;
    print(&format!(
        "{} and {} rows. Each job runs in memory, then far over budget.\n\n",
        demo.lineitem_rows(),
        demo.order_rows()
    ))?;
    let line = |[job, budget, rows, time, peak, spilled, answer]: [&str; 7]| {
        print(&format!("{job:<10}{budget:>11}{rows:>10}{time:>9}{peak:>13}{spilled:>12}  {answer}\n"))
    };
    line(["job", "budget", "rows out", "time", "peak memory", "spilled", "answer"])?;
    let mut is_all_right = true;
    for run in demo.runs(&[1 << 30, 16 << 20]) {
        let run = run?;
        let size = |bytes: u64| ByteSize(bytes).to_string();
        let (budget, peak, spilled) = (
            size(run.stats.budget_bytes as u64),
            size(run.stats.peak_bytes as u64),
            size(run.stats.spill_bytes_written),
        );
        let time = format!("{:.2} s", run.time.as_secs_f64());
        line([
            run.job,
            &budget,
            &run.rows.to_string(),
            &time,
            &peak,
            &spilled,
            if run.is_right { "right" } else { "WRONG" },
        ])?;
        is_all_right &= run.is_right;
    }
    print("\nAnswers are checked against the standard library's sort and hash map. Times include that check.\n")?;
    if is_all_right { Ok(()) } else { Err(Failure::Job("an answer is wrong: this is a bug in pagestore".into())) }
}
