//! The columns that one of our operators needs, computed from the batches of a DataFusion plan.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, new_null_array};
use datafusion::arrow::compute::{not, nullif, prep_null_mask_filter};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::stats::Precision;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::{Statistics, StatisticsArgs, StatisticsContext};
use pagestore_rows::convert::substring;
use pagestore_rows::types::has_floats;
use pagestore_rows::{Batches, Facts, Result};

use super::floats::{self, Use};
use super::{Expression, conform, decimals, substr};
use crate::compact::{Widening, compact_schema, conform_columns};
use crate::errors::from_datafusion;
use crate::exec::{PagestoreExec, Plan};
use crate::feed::ours_below;
use crate::integers::integer_of;

#[derive(Clone)]
pub(super) struct Projection {
    input: SchemaRef,
    statistics: Option<Arc<Statistics>>,
    /// Only a scan's counts of NULLs are relied on.
    is_scan: bool,
    /// The input is one of our scans, which knows more than its statistics say.
    has_facts: bool,
    /// The input's columns that the operator groups by, if it has no other keys.
    pub(super) grouped_by: Vec<usize>,
    columns: Vec<Computed>,
    fields: Vec<Field>,
    prefix: &'static str,
}

#[derive(Clone)]
struct Computed {
    expression: Expression,
    data_type: DataType,
    purpose: Use,
    /// Where this is not true, the value is NULL.
    condition: Option<Expression>,
}

impl Projection {
    /// Without columns so far. Their names will start with `prefix`.
    pub(super) fn of(plan: &Plan, prefix: &'static str) -> Self {
        let statistics = StatisticsContext::new().compute(&**plan, &StatisticsArgs::new()).ok();
        let is_scan = plan.is::<DataSourceExec>() || plan.is::<PagestoreExec>();
        let has_facts = ours_below(plan).is_some();
        let (grouped_by, columns, fields) = Default::default();
        Self { input: plan.schema(), statistics, is_scan, has_facts, grouped_by, columns, fields, prefix }
    }

    /// The name of the input's column at `index`.
    pub(super) fn carry(&mut self, index: usize) -> Option<String> {
        self.add(&(Arc::new(Column::new(self.input.fields().get(index)?.name(), index)) as _), Use::Value, None)
    }

    /// The name of the column that holds `expression`, unless our operators would compare its values in another way.
    pub(super) fn add(
        &mut self,
        expression: &Expression,
        purpose: Use,
        condition: Option<&Expression>,
    ) -> Option<String> {
        let data_type = self.type_of(expression)?;
        let coded = floats::coded_type(&data_type, purpose);
        if purpose != Use::Value
            && (has_floats(&coded) || matches!(coded, DataType::Union(..) | DataType::RunEndEncoded(..)))
        {
            return None;
        }
        let purpose = if coded == data_type { Use::Value } else { purpose };
        let is_same = |known: &Computed| {
            let index = |expression: &Expression| expression.downcast_ref::<Column>().map(Column::index);
            let is_same_column = index(expression).is_some() && index(expression) == index(&known.expression);
            (is_same_column || known.expression.eq(expression))
                && known.purpose == purpose
                && known.condition.as_ref() == condition
        };
        let at = self.columns.iter().position(is_same).unwrap_or(self.columns.len());
        if at == self.columns.len() {
            let is_nullable =
                condition.is_some() || expression.downcast_ref().is_none_or(|column| self.may_be_null(column));
            self.fields.push(Field::new(format!("{}{at}", self.prefix), coded, is_nullable));
            self.columns.push(Computed {
                expression: expression.clone(),
                data_type,
                purpose,
                condition: condition.cloned(),
            });
        }
        Some(self.fields[at].name().clone())
    }

    pub(super) fn type_of(&self, expression: &Expression) -> Option<DataType> {
        expression.data_type(&self.input).ok()
    }

    /// A row without room for NULLs is smaller.
    fn may_be_null(&self, column: &Column) -> bool {
        let known =
            self.statistics.as_ref().filter(|_| self.is_scan).and_then(|all| all.column_statistics.get(column.index()));
        let field = self.input.field(column.index());
        let is_plain = !matches!(field.data_type(), DataType::Null | DataType::Dictionary(..));
        field.is_nullable() && !(is_plain && known.is_some_and(|known| known.null_count == Precision::Exact(0)))
    }

    pub(super) fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(self.fields.clone()))
    }

    pub(super) fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.columns.iter().flat_map(Computed::expressions)
    }

    pub(super) fn apply(&self, input: Batches) -> Batches {
        let (columns, given) = (self.columns.clone(), input.schema());
        let schema = compact_schema(&given, &self.schema(), &Vec::from_iter(columns.iter().map(Computed::carried)));
        let computed = columns.iter().filter(|column| column.carried().is_none());
        let widening = Widening::new(&given, &self.input, computed.flat_map(Computed::expressions));
        let input = if self.has_facts { input } else { self.with_facts(input) };
        let batches = input.map_columns(schema.clone(), columns.iter().map(Computed::origin).collect(), move |batch| {
            let wide = widening.apply(&batch)?;
            let columns = columns.iter().map(|column| match column.carried() {
                Some(index) => Ok(batch.column(index).clone()),
                None => column.of(&wide),
            });
            conform_columns(columns.collect::<Result<_>>()?, &schema, batch.num_rows())
        });
        let rows = self.statistics.as_ref().and_then(|statistics| statistics.num_rows.get_value());
        match rows {
            Some(&rows) => batches.with_row_count_hint(rows as u64),
            None => batches,
        }
    }

    fn with_facts(&self, input: Batches) -> Batches {
        let integer = |bound: &Precision<_>| integer_of(bound.get_value()?);
        let columns = self.statistics.iter().flat_map(|statistics| &statistics.column_statistics);
        let ranges: Vec<_> =
            columns.map(|known| Some(integer(&known.min_value)?..=integer(&known.max_value)?)).collect();
        if ranges.iter().all(Option::is_none) {
            return input;
        }
        input.with_facts(move |column| {
            ranges
                .get(column)
                .cloned()
                .flatten()
                .map_or_else(Facts::default, |range| Facts::default().with_range(range))
        })
    }
}

impl Computed {
    /// The input column whose values it has.
    fn origin(&self) -> Option<usize> {
        self.expression.downcast_ref().filter(|_| self.purpose == Use::Value).map(Column::index)
    }

    /// The input column that it is.
    fn carried(&self) -> Option<usize> {
        self.origin().filter(|_| self.condition.is_none())
    }

    fn expressions(&self) -> impl Iterator<Item = &Expression> {
        std::iter::once(&self.expression).chain(&self.condition)
    }

    fn of(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let array = match &self.condition {
            Some(condition) => self.only_where(condition, batch)?,
            None => evaluate(&self.expression, batch)?,
        };
        Ok(floats::encode(conform(array, &self.data_type)?, self.purpose))
    }

    /// The other rows are not evaluated: the condition may be what keeps a division from failing.
    fn only_where(&self, condition: &Expression, batch: &RecordBatch) -> Result<ArrayRef> {
        let holds = conform(evaluate(condition, batch)?, &DataType::Boolean)?;
        let holds = holds.as_boolean();
        let holds = if holds.nulls().is_some() { prep_null_mask_filter(holds) } else { holds.clone() };
        let array = if self.expression.is::<Column>() {
            evaluate(&self.expression, batch)?
        } else if holds.true_count() == 0 {
            return Ok(new_null_array(&self.data_type, batch.num_rows()));
        } else {
            let selected = self.expression.evaluate_selection(batch, &holds);
            selected.and_then(|value| value.into_array(batch.num_rows())).map_err(from_datafusion)?
        };
        Ok(nullif(&array, &not(&holds)?)?)
    }
}

pub(crate) fn evaluate(expression: &Expression, batch: &RecordBatch) -> Result<ArrayRef> {
    if let Some((strings, start, length)) = substr::arguments(expression) {
        return substring(&evaluate(strings, batch)?, start, length);
    }
    if let Some(results) = decimals::arithmetic(expression, batch) {
        return Ok(results);
    }
    expression.evaluate(batch).and_then(|value| value.into_array(batch.num_rows())).map_err(from_datafusion)
}
