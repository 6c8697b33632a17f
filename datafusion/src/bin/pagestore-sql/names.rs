//! Lets a query spell a column in another letter case than its file does.
//!
//! SQL makes a name without quotes lower case. Where DataFusion then misses a column, the tables that have it in another
//! case become views with the query's spelling. The result gets the files' spelling back.

use datafusion::common::{Column, SchemaError, TableReference};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::Statement;
use itertools::Itertools;

pub struct Names {
    tables: Vec<TableReference>,
    /// The query's spelling of a column, and all that the files have of it.
    respelled: Vec<(String, Vec<String>)>,
}

impl Names {
    pub fn new(tables: impl IntoIterator<Item = impl Into<TableReference>>) -> Self {
        Self { tables: tables.into_iter().map_into().collect(), respelled: Vec::new() }
    }

    pub async fn plan(&mut self, context: &SessionContext, statement: Statement) -> Result<LogicalPlan> {
        loop {
            let error = match context.state().statement_to_plan(statement.clone()).await {
                Err(error) => error,
                plan => return plan,
            };
            match missing_column(&error) {
                Some(name) if self.respell(context, name).await? => {}
                _ => return Err(error),
            }
        }
    }

    /// Whether any table has changed. A column changes once at most, and not if its table has it in two cases.
    async fn respell(&mut self, context: &SessionContext, name: &str) -> Result<bool> {
        let is_alike = |other: &str| other.to_lowercase() == name.to_lowercase();
        if self.respelled.iter().any(|(earlier, _)| is_alike(earlier)) {
            return Ok(false);
        }
        let mut spellings = Vec::new();
        for reference in &self.tables {
            // An earlier statement may have dropped it.
            let Ok(table) = context.table(reference.clone()).await else { continue };
            let alike = table.schema().fields().iter().map(|field| field.name().clone()).filter(|own| is_alike(own));
            let Ok(own) = alike.exactly_one() else { continue };
            if own != name {
                let view = renamed(table, |column| (column.name == own).then_some(name))?.into_view();
                context.deregister_table(reference.clone())?;
                context.register_table(reference.clone(), view)?;
            }
            spellings.push(own);
        }
        let has_changed = spellings.iter().any(|own| own != name);
        self.respelled.push((name.into(), spellings));
        Ok(has_changed)
    }

    /// A column that belongs to no table was named by the query. One on which the files disagree stays as it is too.
    pub fn restore(&self, result: DataFrame) -> Result<DataFrame> {
        let names: Vec<_> = result.schema().fields().iter().map(|field| field.name().clone()).collect();
        let original = |column: &Column| {
            let (_, spellings) = self.respelled.iter().find(|(name, _)| *name == column.name)?;
            let own = spellings.iter().all_equal_value().ok().filter(|own| !names.contains(own))?;
            column.relation.as_ref().map(|_| own.as_str())
        };
        renamed(result, original)
    }
}

fn missing_column(error: &DataFusionError) -> Option<&str> {
    let DataFusionError::SchemaError(error, _) = error.find_root() else { return None };
    if let SchemaError::FieldNotFound { field, .. } = &**error { Some(&field.name) } else { None }
}

fn renamed<'a>(frame: DataFrame, new_name: impl Fn(&Column) -> Option<&'a str>) -> Result<DataFrame> {
    let columns = frame.schema().columns();
    if columns.iter().all(|column| new_name(column).is_none()) {
        return Ok(frame);
    }
    frame.select(columns.into_iter().map(|column| match new_name(&column) {
        Some(name) => Expr::Column(column.clone()).alias_qualified(column.relation, name),
        None => Expr::Column(column),
    }))
}
