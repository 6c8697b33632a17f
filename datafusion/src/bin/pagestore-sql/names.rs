//! Lets SQL name a column without quotes, whatever its letter case in the file.
//!
//! DataFusion makes such a name lower case. So the tables get the columns that the SQL mentions in lower case too, and
//! the result gets the files' spelling back.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{ScalarValue, TableReference};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use itertools::Itertools;

pub struct Names {
    /// The words without quotes, in lower case.
    bare: HashSet<String>,
    quoted: HashSet<String>,
    /// It matches columns without naming them, as `NATURAL JOIN` and `UNION BY NAME` do.
    matches_all: bool,
    /// For a name in lower case, how each table that the SQL mentions spells it.
    spellings: HashMap<String, Vec<String>>,
}

impl Names {
    pub fn of(sql: &str) -> Result<Self> {
        let tokens = Tokenizer::new(&GenericDialect, sql).tokenize();
        let tokens = tokens.map_err(|error| DataFusionError::from(ParserError::from(error)))?;
        let words =
            tokens.into_iter().filter_map(|token| if let Token::Word(word) = token { Some(word) } else { None });
        let (quoted, bare): (Vec<_>, Vec<_>) = words.partition(|word| word.quote_style.is_some());
        let bare = Vec::from_iter(bare.iter().map(|word| word.value.to_ascii_lowercase()));
        let has = |word: &str| bare.iter().any(|own| own == word);
        Ok(Self {
            matches_all: has("natural") || has("union") && bare.windows(2).any(|pair| pair == ["by", "name"]),
            bare: bare.into_iter().collect(),
            quoted: quoted.into_iter().map(|word| word.value).collect(),
            spellings: HashMap::new(),
        })
    }

    /// `table`, or a view of it in lower case.
    pub fn lower(&mut self, name: &TableReference, table: Arc<dyn TableProvider>) -> Result<Arc<dyn TableProvider>> {
        let (schema, mut lowered) = (table.schema(), HashMap::new());
        let columns = schema.fields().iter().map(|field| field.name().clone());
        for (lower, spellings) in columns.into_group_map_by(|column| column.to_ascii_lowercase()) {
            let [own] = &spellings[..] else { continue };
            if (self.matches_all || self.bare.contains(&lower)) && !self.quoted.contains(own) {
                if self.bare.contains(name.table()) || self.quoted.contains(name.table()) {
                    self.spellings.entry(lower.clone()).or_default().push(own.clone());
                }
                lowered.extend((*own != lower).then(|| (own.clone(), lower)));
            }
        }
        if lowered.is_empty() {
            return Ok(table);
        }
        let scan = LogicalPlanBuilder::scan(name.clone(), provider_as_source(table), None)?.build()?;
        Ok(Arc::new(ViewTable::new(renamed(scan, &lowered)?, None)))
    }

    /// Gives what `plan` writes the files' spelling, where they agree on it and the SQL has not chosen the name itself.
    pub fn restore(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let originals = |rows: &LogicalPlan| {
            let originals = self.spellings.iter().filter_map(|(lower, spellings)| {
                let own = spellings.iter().all_equal_value().ok()?;
                let is_free = !has_alias(rows, lower) && !rows.schema().has_column_with_unqualified_name(own);
                is_free.then(|| (lower.clone(), own.clone()))
            });
            HashMap::from_iter(originals)
        };
        match plan {
            LogicalPlan::Copy(mut copy) => {
                let originals = originals(&copy.input);
                for column in &mut copy.partition_by {
                    *column = originals.get(column).unwrap_or(column).clone();
                }
                copy.input = Arc::new(renamed(Arc::unwrap_or_clone(copy.input), &originals)?);
                Ok(LogicalPlan::Copy(copy))
            }
            // These write no rows of a table.
            LogicalPlan::Explain(_)
            | LogicalPlan::Analyze(_)
            | LogicalPlan::DescribeTable(_)
            | LogicalPlan::Dml(_)
            | LogicalPlan::Ddl(_) => Ok(plan),
            _ => {
                let originals = originals(&plan);
                renamed(plan, &originals)
            }
        }
    }
}

/// The aliases of our views have a table, and those with which `UNION BY NAME` fills its gaps are of NULL.
fn has_alias(plan: &LogicalPlan, name: &str) -> bool {
    let is_chosen = |column: &Expr| {
        matches!(column, Expr::Alias(alias) if alias.name == name && alias.relation.is_none()
            && !matches!(*alias.expr, Expr::Literal(ScalarValue::Null, _)))
    };
    plan.expressions().iter().any(is_chosen) || plan.inputs().into_iter().any(|input| has_alias(input, name))
}

fn renamed(plan: LogicalPlan, new_names: &HashMap<String, String>) -> Result<LogicalPlan> {
    let columns = plan.schema().columns();
    if !columns.iter().any(|column| new_names.contains_key(&column.name)) {
        return Ok(plan);
    }
    let columns = columns.into_iter().map(|column| match new_names.get(&column.name) {
        Some(name) => Expr::Column(column.clone()).alias_qualified(column.relation, name),
        None => Expr::Column(column),
    });
    LogicalPlanBuilder::from(plan).project(columns)?.build()
}
