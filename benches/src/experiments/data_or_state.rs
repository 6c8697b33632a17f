//! When is it cheaper to spill input rows than aggregate states?

use pagestore_aggregate::{Aggregate, AggregateStrategy, Function};
use pagestore_lab::internal::{Figure, Panel, Scale};
use pagestore_rows::Result;

use crate::Settings;
use crate::digest::Digest;
use crate::generator::Shape;
use crate::report::Report;
use crate::timing::Expected;

const BUDGET: usize = 32 << 20;

pub(super) fn run(settings: &Settings) -> Result<()> {
    let shape = settings.shape(Shape::of(8_000_000));
    let functions =
        [Function::sum("v"), Function::min("v"), Function::max("v"), Function::avg("v"), Function::var_pop("v")];
    let mut report = Report::new(settings, "data-or-state", "functions,rows_per_key,spilling,seconds,mib_written")?;
    let mut panels = Vec::new();
    for (title, count) in [("sum", 1), ("sum, min, max, avg, var_pop", 5)] {
        let grouping = Aggregate::by(["k"]).compute(functions[..count].to_vec());
        let panel = |y| Panel::new(title, "rows for each key", y).scales(Scale::Steps, Scale::Linear);
        let (mut time, mut spill) = (panel("seconds"), panel("MiB written"));
        for rows_per_key in [1, 4, 16, 64, 256] {
            let table = Shape { cardinality: Some(shape.rows / rows_per_key), ..shape }.generate();
            let expected = Expected::InAnyOrder(Digest::of_groups(table.rows()));
            for (name, strategy) in [
                ("adaptive (default)", AggregateStrategy::Adaptive),
                ("states", AggregateStrategy::PreAggregate),
                ("input rows", AggregateStrategy::PartitionFirst),
            ] {
                let job = |pages: &_| grouping.clone().strategy(strategy).run(pages, table.stream());
                let timing = settings.time_job(BUDGET, expected, job)?;
                report.add(&[&count, &rows_per_key, &name], &[timing.seconds, timing.mib_written])?;
                time.point(name, rows_per_key as f64, timing.seconds);
                spill.point(name, rows_per_key as f64, timing.mib_written);
            }
        }
        panels.extend([time, spill]);
    }
    report.finish(Figure::new(format!("Grouping {} rows in 32 MiB", shape.rows), panels))
}
