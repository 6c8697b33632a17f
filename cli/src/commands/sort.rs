//! `pagestore sort`.

use pagestore_files::Location;
use pagestore_files::internal::{JobInput, Purpose, UNORDERED, for_some_rows};
use pagestore_query::syntax;
use pagestore_rows::Result;
use pagestore_sort::{Sort, SortKey, SortStrategy};

use super::{Operation, Planned, Promise, names};
use crate::args::{Common, MergeName, SortArgs};
use crate::inputs::{Inputs, Totals};

impl Operation for SortArgs {
    fn common(&self) -> &Common {
        &self.common
    }

    fn locations(&self) -> Vec<&Location> {
        self.input.iter().collect()
    }

    fn plan(&self, inputs: &Inputs<'_>) -> Result<Planned> {
        let [mut input] = inputs.open([&self.input], Totals::Pass)?;
        let schema = input.schema();
        let mut asked = syntax::sort_keys(&self.by, &schema)?;
        // The folders' columns come first, which spares a partitioned output a sort of its own.
        if self.limit.is_none() {
            let folders = self.common.writing.partition_columns(&schema)?;
            if !folders.iter().any(|column| {
                input.is_text_column(column) || schema.field_with_name(column).is_ok_and(|field| UNORDERED.is_on(field))
            }) {
                asked.splice(..0, folders.into_iter().map(SortKey::ascending));
            }
        }
        let selection =
            self.select.as_deref().map(|select| syntax::columns("--select", select, &schema)).transpose()?;
        let compared = asked.iter().map(|key| input.key(key.column(), Purpose::Order)).collect::<Result<Vec<_>>>()?;
        let mut sort =
            self.by_keys(asked.iter().zip(&compared).map(|(key, column)| SortKey::new(column, key.options())), inputs);

        let keys: Vec<&str> = compared.iter().map(String::as_str).collect();
        if let Some(columns) = &selection {
            input = input.select(columns.iter().map(String::as_str).chain(keys.clone()))?;
        }
        // Text may have got twins, which are not written.
        let columns = selection.or_else(|| input.is_text().then(|| names(&schema)));
        sort = columns.iter().fold(sort, Sort::select);
        let mut declared = sort.output_schema(&input.schema())?;
        if self.limit.is_some() {
            declared = for_some_rows(&declared);
        }
        if let (Some(columns), Some(output)) = (&columns, inputs.output) {
            sort = input.pack(columns, &keys, output)?.into_iter().fold(sort, |sort, row| sort.select([row]));
        }

        let is_decided = |&at: &usize| self.stable || compared.contains(declared.field(at).name());
        let (ordered, others) = (0..declared.fields().len()).partition(is_decided);
        let arbitrary = if self.limit.is_some() { others } else { Vec::new() };
        let codebook = input.code_few_strings();
        let batches = codebook.decode(sort.run(inputs.pages, inputs.read(input)?)?);
        Ok(Planned {
            order: compared.iter().cloned().zip(asked.iter().map(SortKey::options)).collect(),
            keeps_rows: self.limit.is_none(),
            ..Planned::new(batches, declared, Promise { ordered, arbitrary, ..Promise::default() })
        })
    }
}

impl SortArgs {
    fn by_keys(&self, keys: impl Iterator<Item = SortKey>, inputs: &Inputs<'_>) -> Sort {
        let mut sort = Sort::by(keys).victim_policy(inputs.victims.clone()).strategy(match self.merge {
            MergeName::KWay => SortStrategy::KWay,
            MergeName::Cascade => SortStrategy::Cascade,
        });
        sort = self.limit.into_iter().fold(sort, Sort::limit);
        sort = self.buckets.into_iter().map(usize::from).fold(sort, Sort::most_buckets);
        if self.stable { sort.stable() } else { sort }
    }
}
