//! Where this command's SQL differs from DataFusion's, so that its answers are those of `pagestore`.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult};
use datafusion::logical_expr::{Expr, cast};
use datafusion::optimizer::Analyzer;
use pagestore_datafusion::internal::CheckedSum;

use crate::arithmetic::{self, CheckedArithmetic};
use crate::columns::Columns;
use crate::ordering::DeclaredOrder;

/// Lets `substr` take the characters of a date, or of any other value.
#[derive(Debug)]
struct SubstringOfAnyType;

impl ExprPlanner for SubstringOfAnyType {
    fn plan_substring(&self, mut arguments: Vec<Expr>) -> Result<PlannerResult<Vec<Expr>>> {
        if let Some(value) = arguments.first_mut() {
            *value = cast(std::mem::take(value), DataType::Utf8View);
        }
        Ok(PlannerResult::Original(arguments))
    }
}

/// For tables with `columns`.
pub fn for_tables(mut builder: SessionStateBuilder, columns: &Arc<Columns>) -> SessionStateBuilder {
    builder.expr_planners().get_or_insert_default().insert(0, Arc::new(SubstringOfAnyType));
    builder.analyzer().get_or_insert_with(Analyzer::new).rules.insert(0, Arc::new(DeclaredOrder(columns.clone())));
    builder
}

/// Makes an overflow an error.
pub fn with_overflow_checks(builder: SessionStateBuilder) -> SessionStateBuilder {
    with_checked_functions(builder).with_analyzer_rule(Arc::new(CheckedArithmetic))
}

/// The part of that which a worker needs.
pub fn with_checked_functions(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    builder.aggregate_functions().get_or_insert_default().push(Arc::new(CheckedSum::default().into()));
    builder.scalar_functions().get_or_insert_default().extend(arithmetic::functions());
    builder
}
