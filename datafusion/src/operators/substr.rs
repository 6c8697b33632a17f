//! `substr` with constant bounds. DataFusion's own makes arrays of the bounds, and walks every string's characters.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions::unicode::substr::SubstrFunc;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::Literal;

use super::Expression;

/// The strings, the start and the length, if `expression` is a call that our own `substring` answers alike.
pub(super) fn arguments(expression: &Expression) -> Option<(&Expression, i64, i64)> {
    let call = ScalarFunctionExpr::try_downcast_func::<SubstrFunc>(&**expression)?;
    let (strings, start, length) = match call.args() {
        [strings, start] => (strings, constant(start)?, i64::MAX),
        [strings, start, length] => (strings, constant(start)?, constant(length)?),
        _ => return None,
    };
    // Ours counts backwards with negative bounds, and always gives views.
    (start >= 1 && length >= 0 && *call.return_type() == DataType::Utf8View).then_some((strings, start, length))
}

fn constant(expression: &Expression) -> Option<i64> {
    match expression.downcast_ref::<Literal>()?.value() {
        ScalarValue::Int64(value) => *value,
        _ => None,
    }
}
