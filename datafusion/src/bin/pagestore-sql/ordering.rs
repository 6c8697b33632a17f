//! Orders a column as its file says. Ordered categories are compared by rank, and text that is nearly all numbers is
//! not compared at all.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr::{Case, FieldMetadata};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Distinct, Expr, ExprSchemable, LogicalPlan, Operator, Projection, SortExpr, lit};
use datafusion::optimizer::AnalyzerRule;
use pagestore_datafusion::internal::from_pagestore;
use pagestore_files::internal::UNORDERED;

use crate::columns::Columns;

/// It runs before casts are added, so that any cast is the user's.
#[derive(Debug)]
pub struct DeclaredOrder(pub Arc<Columns>);

/// A column with ordered categories.
#[derive(Clone)]
struct Scale {
    field: FieldRef,
    categories: ArrayRef,
}

/// Rewrites the expressions of one node.
struct Rewriter<'a> {
    columns: &'a Columns,
    schema: DFSchema,
    /// The results of `min` and `max` that have become ranks, by name.
    ranked: HashMap<String, Scale>,
}

impl AnalyzerRule for DeclaredOrder {
    fn name(&self) -> &str {
        "declared_order"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let rewrite = |node: LogicalPlan| {
            Rewriter { columns: &self.0, schema: merge_schema(&node.inputs()), ranked: HashMap::new() }.node(node)
        };
        Ok(plan.transform_up_with_subqueries(rewrite)?.data)
    }
}

impl Rewriter<'_> {
    fn node(mut self, mut node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        match &mut node {
            LogicalPlan::Sort(sort) => self.rank_keys(&mut sort.expr)?,
            LogicalPlan::Distinct(Distinct::On(distinct)) => {
                self.rank_keys(distinct.sort_expr.as_deref_mut().unwrap_or_default())?
            }
            _ => {}
        }
        let names = NamePreserver::new(&node);
        let rewritten = node.map_expressions(|expression| {
            let (saved, name) = (names.save(&expression), expression.schema_name().to_string());
            Ok(expression.transform_up(|part| self.expression(part, &name))?.update_data(|new| saved.restore(new)))
        })?;
        let node = rewritten.data.recompute_schema()?;
        if self.ranked.is_empty() {
            return Ok(Transformed::yes(node));
        }
        // An aggregate cannot stand inside another expression, so a projection turns its rank into the category.
        let columns = node.schema().columns().into_iter().map(|column| match self.ranked.get(&column.name) {
            Some(scale) => {
                let label = Some(FieldMetadata::from(&*scale.field));
                Ok(scale.category(column.clone().into())?.alias_with_metadata(column.name, label))
            }
            None => Ok(column.into()),
        });
        let columns = columns.collect::<Result<_>>()?;
        Ok(Transformed::yes(LogicalPlan::Projection(Projection::try_new(columns, Arc::new(node))?)))
    }

    /// `name` is that of the node's whole expression.
    fn expression(&mut self, mut expression: Expr, name: &str) -> Result<Transformed<Expr>> {
        let is_extreme = |function: &str| matches!(function, "min" | "max");
        let (function, arguments) = match &mut expression {
            Expr::AggregateFunction(call) => {
                self.rank_keys(&mut call.params.order_by)?;
                (call.func.name(), call.params.args.iter_mut().collect())
            }
            Expr::WindowFunction(call) => {
                let call = &mut **call;
                self.rank_keys(&mut call.params.order_by)?;
                (call.fun.name(), call.params.args.iter_mut().collect())
            }
            Expr::ScalarFunction(call) if matches!(call.func.name(), "greatest" | "least") => {
                return Ok(Transformed::yes(match self.rank_all(call.args.iter_mut().collect())? {
                    Some(scale) => scale.category(expression)?,
                    None => expression,
                }));
            }
            Expr::BinaryExpr(pair)
                if matches!(pair.op, Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq) =>
            {
                self.rank_all(vec![&mut pair.left, &mut pair.right])?;
                return Ok(Transformed::yes(expression));
            }
            Expr::Between(range) => {
                self.rank_all(vec![&mut range.expr, &mut range.low, &mut range.high])?;
                return Ok(Transformed::yes(expression));
            }
            _ => return Ok(Transformed::no(expression)),
        };
        if is_extreme(function)
            && let Some(scale) = self.rank_all(arguments)?
        {
            self.ranked.insert(name.into(), scale);
        }
        Ok(Transformed::yes(expression))
    }

    fn rank_keys(&self, keys: &mut [SortExpr]) -> Result<()> {
        keys.iter_mut().try_for_each(|key| self.rank_all(vec![&mut key.expr]).map(drop))
    }

    /// Puts ranks in place of operands that are compared with each other, if any of them has categories.
    fn rank_all(&self, operands: Vec<&mut Expr>) -> Result<Option<Scale>> {
        let scales: Vec<_> = operands.iter().map(|operand| self.scale_of(operand)).collect::<Result<_>>()?;
        let Some(scale) = scales.iter().flatten().next().cloned() else { return Ok(None) };
        for (operand, own) in operands.into_iter().zip(scales) {
            *operand = match (constant(operand), own) {
                (Some(value), _) => scale.rank_of_constant(value)?,
                (_, Some(own)) if *own.categories == *scale.categories => scale.rank(operand.clone())?,
                _ => return Err(scale.misfit(&operand.human_display())),
            };
        }
        Ok(Some(scale))
    }

    fn scale_of(&self, operand: &Expr) -> Result<Option<Scale>> {
        // Type coercion will report an operand that makes no sense.
        let field =
            operand.to_field(&self.schema).ok().filter(|_| !matches!(operand, Expr::Cast(_) | Expr::TryCast(_)));
        let Some((_, field)) = field else { return Ok(None) };
        if let Some(reason) = UNORDERED.of(&field).filter(|_| field.data_type().is_string()) {
            return plan_err!("{reason}");
        }
        Ok(self.columns.categories(&field).map_err(from_pagestore)?.map(|categories| Scale { field, categories }))
    }
}

/// The plan of a view has its casts already.
fn constant(operand: &Expr) -> Option<&ScalarValue> {
    match operand {
        Expr::Cast(cast) => constant(&cast.expr),
        other => other.as_literal(),
    }
}

impl Scale {
    fn rank(&self, category: Expr) -> Result<Expr> {
        Ok(lookup(category, self.pairs()?.into_iter().map(|(rank, category)| (category, rank))))
    }

    fn category(&self, rank: Expr) -> Result<Expr> {
        Ok(lookup(rank, self.pairs()?))
    }

    fn rank_of_constant(&self, value: &ScalarValue) -> Result<Expr> {
        if value.is_null() {
            return Ok(lit(ScalarValue::Int32(None)));
        }
        let wanted = value.cast_to(self.field.data_type())?;
        let pair = self.pairs()?.into_iter().find(|(_, category)| *category == wanted);
        pair.map(|(rank, _)| lit(rank)).ok_or_else(|| self.misfit(value))
    }

    /// Each rank and its category. The last are NULLs, so that there is a pair even without categories.
    fn pairs(&self) -> Result<Vec<(ScalarValue, ScalarValue)>> {
        let pair = |at: usize| Ok((ScalarValue::from(at as i32), ScalarValue::try_from_array(&self.categories, at)?));
        let nulls = ScalarValue::try_from(self.field.data_type()).map(|null| (ScalarValue::Int32(None), null));
        (0..self.categories.len()).map(pair).chain([nulls]).collect()
    }

    fn misfit(&self, operand: &dyn std::fmt::Display) -> datafusion::error::DataFusionError {
        let name = self.field.name();
        plan_datafusion_err!(
            "{operand} is not among the ordered categories of {name:?}: cast that to compare plain values"
        )
    }
}

fn lookup(key: Expr, table: impl IntoIterator<Item = (ScalarValue, ScalarValue)>) -> Expr {
    let arms = table.into_iter().map(|(when, then)| (Box::new(lit(when)), Box::new(lit(then))));
    Expr::Case(Case::new(Some(Box::new(key)), arms.collect(), None))
}
