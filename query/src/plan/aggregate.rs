//! Plans a grouping.

use std::sync::Arc;

use pagestore_aggregate::internal::{input_columns, is_arbitrary};
use pagestore_aggregate::{Aggregate, AggregateStrategy, Function, GroupKey};
use pagestore_files::Location;
use pagestore_files::internal::{JobInput, Purpose};
use pagestore_rows::Result;
use pagestore_rows::arrow::datatypes::Schema;

use super::inputs::{Inputs, Totals};
use super::{Planned, Promise, assemble};
use crate::syntax::{self, Key};

pub struct AggregateQuery<'a> {
    pub input: &'a [Location],
    pub by: Option<&'a str>,
    pub functions: Option<&'a str>,
    pub strategy: AggregateStrategy,
}

impl AggregateQuery<'_> {
    pub fn plan(&self, inputs: &Inputs<'_>) -> Result<Planned> {
        let [mut input] = inputs.open([self.input], Totals::Refuse)?;
        let schema = input.schema();
        let asked = self.by.map_or(Ok(Vec::new()), |by| syntax::group_keys(by, &schema))?;
        // A key of text that is compared through a twin is written in the first of its spellings.
        let mut keys = Vec::new();
        let mut spelled = Vec::new();
        for (at, Key { column, substring, name }) in asked.iter().enumerate() {
            keys.push(match *substring {
                Some((start, length)) => {
                    GroupKey::substr(input.argument(column, Purpose::Characters)?, start, length).named(name)
                }
                None => match input.key(column, Purpose::Equality)? {
                    same if same == *column => GroupKey::column(same).named(name),
                    twin => {
                        spelled.push(at);
                        GroupKey::column(twin).named(format!("{name} "))
                    }
                },
            });
        }
        let mut argument = |column: &str, purpose| input.argument(column, purpose);
        let functions =
            self.functions.map_or(Ok(Vec::new()), |text| syntax::functions(text, &schema, &mut argument))?;
        let results = keys.len()..keys.len() + functions.len();
        let arbitrary = results.clone().filter(|at| is_arbitrary(&functions[at - keys.len()])).collect();
        let spellings = spelled.iter().map(|&at| Function::min(&asked[at].column).named(&asked[at].name));
        let aggregate = Aggregate::by(keys).compute(functions).compute(spellings).victim_policy(inputs.victims.clone());
        let aggregate = aggregate.strategy(self.strategy);

        let key_columns: Vec<_> = asked.iter().map(|key| &key.column).collect();
        let input = input.select(input_columns(&aggregate))?.prefer_dictionaries(&key_columns);
        let mut declared = aggregate.output_schema(&input.schema())?;
        let rounded = results.clone().filter(|&at| declared.field(at).data_type().is_floating()).collect();
        let mut batches = aggregate.run(inputs.pages, inputs.read(input)?)?;
        if !spelled.is_empty() {
            let mut fields = declared.fields()[..results.end].to_vec();
            let mut sources = Vec::from_iter(0..results.end);
            for (at, spelling) in spelled.into_iter().zip(results.end..) {
                fields[at] = Arc::new(schema.field_with_name(&asked[at].column)?.clone().with_name(&asked[at].name));
                sources[at] = spelling;
            }
            declared = Arc::new(Schema::new(fields));
            batches = assemble(batches, sources.into_iter().map(|at| vec![at]).collect());
        }
        Ok(Planned::new(batches, declared, Promise { rounded, arbitrary, ..Promise::default() }))
    }
}
