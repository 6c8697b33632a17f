//! When is it cheaper to spill input rows than aggregate states?

use std::sync::Mutex;

use pagestore_aggregate::{Aggregate, AggregateStrategy, Function};
use pagestore_lab::internal::{Figure, Panel, Scale};
use pagestore_rows::{Batches, BufferManager, Collection, Driver, Result};

use crate::Settings;
use crate::digest::{Digest, hash};
use crate::generator::{Shape, Table, rows_of};
use crate::report::Report;

const BUDGET: usize = 32 << 20;
const PARTITIONS: usize = 128;

type Method<'a> = &'a dyn Fn(&BufferManager) -> Result<Digest>;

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
            let expected = Digest::of_groups(table.rows());
            let of_states = |strategy, pages: &_| {
                Digest::of_stream(grouping.clone().strategy(strategy).run(pages, table.stream())?, &settings.driver())
            };
            let methods: [(&str, Method<'_>); 3] = [
                ("adaptive (default)", &|pages| of_states(AggregateStrategy::Adaptive, pages)),
                ("pre-aggregated states", &|pages| of_states(AggregateStrategy::PreAggregate, pages)),
                ("input rows", &|pages| spilling_rows(&grouping, &table, pages, &settings.driver())),
            ];
            for (name, method) in methods {
                let timing = settings.time(BUDGET, |pages| method(pages)?.check(expected))?;
                report.add(&[&count, &rows_per_key, &name], &[timing.seconds, timing.mib_written])?;
                time.point(name, rows_per_key as f64, timing.seconds);
                spill.point(name, rows_per_key as f64, timing.mib_written);
            }
        }
        panels.extend([time, spill]);
    }
    report.finish(Figure::new(format!("Grouping {} rows in 32 MiB", shape.rows), panels))
}

/// Partitions the input as it is, and then groups each partition by itself.
fn spilling_rows(grouping: &Aggregate, table: &Table, pages: &BufferManager, driver: &Driver) -> Result<Digest> {
    let schema = table.0[0].project(&[0, 1])?.schema();
    let collection = Collection::new(pages, schema.clone(), PARTITIONS)?;
    let workers = driver.threads().min(4);
    let mut appenders = (0..workers).map(|_| collection.appender()).collect::<Result<Vec<_>>>()?;
    driver.share(&mut appenders, table.0.iter(), |appender, batch| {
        let partitions: Vec<_> =
            rows_of(batch).map(|(key, _)| ((hash(key) >> 32) as usize % PARTITIONS) as u16).collect();
        appender.append(&batch.project(&[0, 1])?, &partitions)
    })?;
    appenders.into_iter().for_each(|appender| appender.finish());

    let total = Mutex::new(Digest::default());
    driver.share(0..workers.min(2), 0..PARTITIONS, |_, partition| {
        (partition + 2..PARTITIONS).take(1).try_for_each(|later| collection.prefetch(later))?;
        let (mut batches, rows) = (Vec::new(), collection.summary(partition).rows as u64);
        collection.scan(partition, |batch| {
            batches.push(batch);
            Ok(())
        })?;
        collection.clear(partition);
        let groups = grouping.run(pages, Batches::from_batches(schema.clone(), batches).with_row_count_hint(rows))?;
        let part = Digest::of_stream(groups, &Driver::new(1))?;
        let mut total = total.lock().unwrap();
        *total = total.and(part);
        Ok(())
    })?;
    Ok(total.into_inner().unwrap())
}
