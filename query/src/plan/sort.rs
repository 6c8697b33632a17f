//! Plans a sort.

use pagestore_files::Location;
use pagestore_files::internal::{JobInput, Purpose, UNORDERED, for_some_rows};
use pagestore_rows::Result;
use pagestore_sort::{Sort, SortKey, SortStrategy};

use super::inputs::{Inputs, Totals};
use super::{Planned, Promise, names};
use crate::file_args::Writing;
use crate::syntax;

pub struct SortQuery<'a> {
    pub input: &'a [Location],
    pub by: &'a str,
    pub select: Option<&'a str>,
    pub limit: Option<usize>,
    pub is_stable: bool,
    pub strategy: SortStrategy,
    pub max_buckets: Option<usize>,
    pub writing: &'a Writing,
}

impl SortQuery<'_> {
    pub fn plan(&self, inputs: &Inputs<'_>) -> Result<Planned> {
        let [mut input] = inputs.open([self.input], Totals::Pass)?;
        let schema = input.schema();
        let mut asked = syntax::sort_keys(self.by, &schema)?;
        // The folders' columns come first, which spares a partitioned output a sort of its own.
        if self.limit.is_none() {
            let folders = self.writing.partition_columns(&schema)?;
            if !folders.iter().any(|column| {
                input.is_text_column(column) || schema.field_with_name(column).is_ok_and(|field| UNORDERED.is_on(field))
            }) {
                asked.splice(..0, folders.into_iter().map(SortKey::ascending));
            }
        }
        let selection = self.select.map(|select| syntax::columns("--select", select, &schema)).transpose()?;
        let compared = asked.iter().map(|key| input.key(key.column(), Purpose::Order)).collect::<Result<Vec<_>>>()?;
        let mut sort =
            self.by_keys(asked.iter().zip(&compared).map(|(key, column)| SortKey::new(column, key.options())), inputs);

        let keys: Vec<&str> = compared.iter().map(String::as_str).collect();
        if let Some(columns) = &selection {
            input = input.select(columns.iter().map(String::as_str).chain(keys.clone()))?;
        }
        // Text may have got twins, which are not written.
        let columns = selection.or_else(|| input.is_text().then(|| names(&schema)));
        if let Some(columns) = &columns {
            sort = sort.select(columns);
        }
        let mut declared = sort.output_schema(&input.schema())?;
        if self.limit.is_some() {
            declared = for_some_rows(&declared);
        }
        if let (Some(columns), Some(output)) = (&columns, inputs.output)
            && let Some(row) = input.pack(columns, &keys, output)?
        {
            sort = sort.select([row]);
        }

        let is_decided = |&at: &usize| self.is_stable || compared.contains(declared.field(at).name());
        let (ordered, others) = (0..declared.fields().len()).partition(is_decided);
        let arbitrary = if self.limit.is_some() { others } else { Vec::new() };
        let batches = sort.run(inputs.pages, inputs.read(input)?)?;
        Ok(Planned {
            order: compared.iter().cloned().zip(asked.iter().map(SortKey::options)).collect(),
            keeps_rows: self.limit.is_none(),
            ..Planned::new(batches, declared, Promise { ordered, arbitrary, ..Promise::default() })
        })
    }

    fn by_keys(&self, keys: impl Iterator<Item = SortKey>, inputs: &Inputs<'_>) -> Sort {
        let mut sort = Sort::by(keys).victim_policy(inputs.victims.clone()).strategy(self.strategy);
        if let Some(rows) = self.limit {
            sort = sort.limit(rows);
        }
        if let Some(buckets) = self.max_buckets {
            sort = sort.most_buckets(buckets);
        }
        if self.is_stable { sort.stable() } else { sort }
    }
}
