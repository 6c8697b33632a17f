//! What is each technique worth, on input that it is meant for?

use std::path::Path;

use pagestore_aggregate::{Aggregate, Function, internal as aggregate};
use pagestore_files::internal::JobInput;
use pagestore_files::{Input, Output};
use pagestore_join::{Join, Side, internal as join};
use pagestore_lab::internal::{Figure, Panel};
use pagestore_rows::arrow::array::RecordBatch;
use pagestore_rows::arrow::compute::cast;
use pagestore_rows::arrow::datatypes::DataType;
use pagestore_rows::{Batches, BufferManager, Error, Result};
use pagestore_sort::{Sort, internal as sort};

use crate::Settings;
use crate::digest::Digest;
use crate::generator::{KeyType, Shape, Table, scramble};
use crate::report::Report;
use crate::timing::{Expected, ROOMY, manager};

const TIGHT: usize = 64 << 20;

/// The tables have this many rows or keys where they are small.
const FEW: u64 = 100_000;

struct Trials<'a> {
    settings: &'a Settings,
    shape: Shape,
    file: &'a Path,
    report: Report,
    panels: Vec<Panel>,
}

/// A technique's name, a description of its input, and the budget.
type Case = (&'static str, &'static str, usize);

/// Makes the probe side and the build side.
type BothSides<'a> = &'a dyn Fn() -> Result<[Table; 2]>;

pub(super) fn run(settings: &Settings) -> Result<()> {
    let folder = tempfile::tempdir().map_err(|error| Error::Invalid(format!("no temporary folder: {error}")))?;
    let mut trials = Trials {
        settings,
        shape: Shape { width: 0, ..settings.shape(Shape::of(16_000_000)) },
        file: &folder.path().join("table.parquet"),
        report: Report::new(settings, "ablation", "technique,input,seconds_with,seconds_without,gain")?,
        panels: Vec::new(),
    };
    type Group<'a> = fn(&mut Trials<'a>) -> Result<()>;
    let groups: [(_, Group<'_>); 4] = [
        ("Scans", Trials::scans),
        ("Groupings", Trials::groupings),
        ("Joins", Trials::joins),
        ("Sorts", Trials::sorts),
    ];
    for (title, group) in groups {
        trials.panels.push(Panel::new(title, "technique", "time without, over time with"));
        group(&mut trials)?;
    }
    trials.report.finish(Figure::new("What each technique is worth", trials.panels))
}

impl Trials<'_> {
    fn scans(&mut self) -> Result<()> {
        for (case, key, cardinality) in [
            (("codes", "1,000 integers in dictionary pages", ROOMY), KeyType::Int, Some(1000)),
            (("plain", "IP addresses in plain pages", ROOMY), KeyType::Ip, None),
        ] {
            let (table, path) = (Shape { key, cardinality, ..self.shape }.generate(), self.file);
            self.save(&table)?;
            self.compare(case, Expected::InAnyOrder(Digest::of(table.rows())), |pages, is_on| {
                let file = Input::file(path).open()?.compact_types();
                if is_on { file } else { file.without_own_decoder() }.read(pages)
            })?;
        }
        Ok(())
    }

    fn groupings(&mut self) -> Result<()> {
        use aggregate::Technique::*;
        let shape = self.shape;
        let drawn = |key, keys| Shape { key, cardinality: Some(keys), ..shape }.generate();
        let cases: [(Case, _, &dyn Fn() -> Table); 6] = [
            (("columns", "100 integers in a range", ROOMY), Columns, &|| below(shape, 100)),
            (("dense", "100,000 integers in a range", ROOMY), DenseKeys, &|| below(shape, FEW)),
            (("runs", "runs of 20 equal keys", ROOMY), Runs, &|| shape.generate_with(|row| spread(row as u64 / 20))),
            (("labels", "100,000 numbered labels", ROOMY), NarrowKeys, &|| drawn(KeyType::Label, FEW as usize)),
            (("tails", "2 million URLs", TIGHT), NarrowKeys, &|| drawn(KeyType::Url, 2_000_000)),
            (("few", "100 IP addresses", ROOMY), NarrowKeys, &|| drawn(KeyType::Ip, 100)),
        ];
        for (case, technique, generate) in cases {
            let (table, sums) = (generate(), Aggregate::by(["k"]).compute([Function::sum("v")]));
            self.compare(case, Expected::InAnyOrder(Digest::of_groups(table.rows())), |pages, is_on| {
                if is_on { sums.clone() } else { aggregate::without(sums.clone(), technique) }
                    .run(pages, table.stream())
            })?;
        }
        Ok(())
    }

    /// Each probe row has one match or none, and the result has the probe side's key and number first.
    fn joins(&mut self) -> Result<()> {
        use join::Technique::*;
        let shape = self.shape;
        let keys = |rows: u64, width, key: fn(u64) -> i64| {
            Shape { rows: rows as usize, width, ..shape }.generate_with(|row| key(row as u64))
        };
        let all = shape.rows as u64;
        let labels = || Shape { key: KeyType::Label, rows: 1000, ..shape };
        let cases: [(Case, _, BothSides<'_>); 5] = [
            (("dense", "100,000 integers in a range", ROOMY), DenseKeys, &|| {
                Ok([below(shape, FEW), keys(FEW, 0, |row| row as i64)])
            }),
            (("entries", "a dictionary of 1,000 labels", ROOMY), Dictionaries, &|| {
                let probes = Shape { rows: shape.rows, cardinality: Some(1000), ..labels() }.generate();
                Ok([
                    with_column(probes, 0, &"Dictionary(Int32, Utf8)".parse()?)?,
                    Shape { cardinality: None, ..labels() }.generate(),
                ])
            }),
            (("runs", "runs of 8 equal keys", ROOMY), Runs, &|| {
                Ok([keys(all, 0, |row| spread(row / 8)), keys(all / 8 + 1, 0, spread)])
            }),
            (("shared", "100,000 rows with 60 bytes of text", ROOMY), SharedColumns, &|| {
                Ok([below(shape, FEW), with_column(keys(FEW, 60, |row| row as i64), 2, &DataType::Utf8View)?])
            }),
            (("narrow", "a few texts on both sides, spilled", TIGHT), NarrowRows, &|| {
                Ok([keys(all / 2, 30, spread), keys(all / 2, 30, spread)])
            }),
        ];
        let on_key = Join::on(["k"]).build_side(Side::Right);
        let variant = |is_on, technique| if is_on { on_key.clone() } else { join::without(on_key.clone(), technique) };
        for (case, technique, generate) in cases {
            let [probes, builds] = generate()?;
            let plain = if technique == Dictionaries {
                with_column(probes.clone(), 0, &DataType::Utf8)?
            } else {
                probes.clone()
            };
            self.compare(case, Expected::InAnyOrder(Digest::of(plain.rows())), |pages, is_on| {
                variant(is_on, technique).run(pages, probes.stream(), builds.stream())
            })?;
        }

        let (probes, builds, path) = (keys(all, 20, |row| row as i64), keys(FEW / 10, 0, |row| row as i64), self.file);
        self.save(&probes)?;
        let expected = Expected::InAnyOrder(Digest::of(probes.rows().take(FEW as usize / 10)));
        self.compare(("sieve", "10,000 neighbours in a file in order", ROOMY), expected, |pages, is_on| {
            variant(is_on, Sieves).run(pages, Input::file(path).open()?.compact_types().read(pages)?, builds.stream())
        })
    }

    fn sorts(&mut self) -> Result<()> {
        use sort::Technique::*;
        let shape = self.shape;
        let by_key = Sort::by(["k"]);
        let variant =
            |job: &Sort, is_on, technique| if is_on { job.clone() } else { sort::without(job.clone(), technique) };
        let cases: [(Case, _, &dyn Fn() -> Table); 2] = [
            (("narrow", "URLs and a few texts, spilled", TIGHT), NarrowRows, &|| {
                Shape { key: KeyType::Url, rows: shape.rows / 2, width: 30, ..shape }.generate()
            }),
            (("ranges", "nearly sorted integers, spilled", TIGHT), KnownRanges, &|| {
                shape.generate_with(|row| (row as i64 + scramble(row as u64) as i64 % 1000) << 20)
            }),
        ];
        for (case, technique, generate) in cases {
            let table = generate();
            self.compare(case, Expected::Sorted(Digest::of(table.rows())), |pages, is_on| {
                variant(&by_key, is_on, technique).run(pages, table.stream())
            })?;
        }

        let (table, top, path) =
            (Shape { width: 20, ..shape }.generate_with(|row| spread(row as u64)), by_key.limit(10), self.file);
        self.save(&table)?;
        let mut rows: Vec<_> = table.rows().collect();
        let expected = Expected::Sorted(Digest::of(rows.select_nth_unstable(10).0.iter().copied()));
        self.compare(("sieve", "the first 10 of a file in no order", ROOMY), expected, |pages, is_on| {
            variant(&top, is_on, Sieve).run(pages, Input::file(path).open()?.compact_types().read(pages)?)
        })
    }

    fn save(&self, table: &Table) -> Result<()> {
        let output = Output::file(self.file).open(&manager(ROOMY)?, table.0[0].schema())?;
        output.write(&self.settings.driver(), table.stream()).map(drop)
    }

    /// Times `job` with the technique on and off.
    fn compare(
        &mut self,
        (technique, input, budget): Case,
        expected: Expected,
        job: impl Fn(&BufferManager, bool) -> Result<Batches>,
    ) -> Result<()> {
        let time = |is_on| self.settings.time_job(budget, expected, |pages| job(pages, is_on));
        let (with, without) = (time(true)?.seconds, time(false)?.seconds);
        self.panels.last_mut().expect("a group has begun").bar("gain", technique, without / with);
        self.report.add(&[&technique, &input], &[with, without, without / with])
    }
}

/// Keys from 0 to before `end`, at random.
fn below(shape: Shape, end: u64) -> Table {
    shape.generate_with(|row| (scramble(row as u64) % end) as i64)
}

/// A key of its own for each number, far from the others.
fn spread(number: u64) -> i64 {
    scramble(number) as i64
}

fn with_column(table: Table, column: usize, data_type: &DataType) -> Result<Table> {
    let convert = |batch: &RecordBatch| {
        let (schema, mut columns) = (batch.schema(), batch.columns().to_vec());
        columns[column] = cast(&columns[column], data_type)?;
        let named = schema.fields().iter().zip(columns).map(|(field, array)| (field.name(), array, false));
        RecordBatch::try_from_iter_with_nullable(named)
    };
    Ok(Table(table.0.iter().map(convert).collect::<Result<_, _>>()?))
}
