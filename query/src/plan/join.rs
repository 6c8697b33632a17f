//! Plans a join.

use std::slice;
use std::sync::Arc;

use pagestore_files::internal::JobInput;
use pagestore_files::{Location, OpenInput};
use pagestore_join::internal::input_columns;
use pagestore_join::{Join, JoinKey, JoinKind, JoinStrategy, Side};
use pagestore_rows::Result;

use super::inputs::{Inputs, Totals};
use super::{Planned, Promise, assemble, names, visible};
use crate::syntax::{self, Equation};

/// A merged key that is compared through twins, and the right side's column, which it takes its text from where the
/// left side has no row.
type StandIn = (String, String);

pub struct JoinQuery<'a> {
    pub left: &'a Location,
    pub right: &'a Location,
    pub on: &'a str,
    pub kind: JoinKind,
    pub are_nulls_equal: bool,
    pub select: Option<&'a str>,
    pub build_side: Option<Side>,
    pub strategy: JoinStrategy,
}

impl JoinQuery<'_> {
    pub fn plan(&self, inputs: &Inputs<'_>) -> Result<Planned> {
        let [mut left, mut right] =
            inputs.open([slice::from_ref(self.left), slice::from_ref(self.right)], Totals::Pass)?;
        let (keys, stand_ins) = self.keys(&mut left, &mut right)?;
        let schemas = [left.schema(), right.schema()];
        let mut join = self.on_keys(keys).victim_policy(inputs.victims.clone());
        let offered = join.output_schema(&schemas[0], &schemas[1])?;
        let known = visible(&offered);
        let mut selection = self.select.map(|select| syntax::columns("--select", select, &known)).transpose()?;
        if known.fields().len() < offered.fields().len() {
            selection.get_or_insert_with(|| names(&known));
        }

        let mut columns = selection.clone().unwrap_or_default();
        let mut sources = Vec::new();
        for (at, name) in selection.iter().flatten().enumerate() {
            sources.push(vec![at]);
            if let Some((_, stand_in)) = stand_ins.iter().find(|(key, _)| key == name) {
                sources[at].insert(if self.kind == JoinKind::Right { 0 } else { 1 }, columns.len());
                columns.push(stand_in.clone());
            }
        }
        let has_stand_ins = columns.len() > sources.len();
        if selection.is_some() {
            join = join.select(columns);
        }
        let mut declared = join.output_schema(&schemas[0], &schemas[1])?;
        let [left_columns, right_columns] = input_columns(&join, &schemas[0], &schemas[1])?;
        let read = |input: OpenInput, columns: Vec<usize>| inputs.read(input.blank_except(&columns));
        let mut batches = join.run(inputs.pages, read(left, left_columns)?, read(right, right_columns)?)?;
        if has_stand_ins {
            declared = Arc::new(declared.project(&Vec::from_iter(0..sources.len()))?);
            batches = assemble(batches, sources);
        }
        Ok(Planned::new(batches, declared, Promise::default()))
    }

    fn keys(&self, left: &mut OpenInput, right: &mut OpenInput) -> Result<(Vec<JoinKey>, Vec<StandIn>)> {
        let mut keys = Vec::new();
        let mut twinned = Vec::new();
        let keeps_right_rows = matches!(self.kind, JoinKind::Right | JoinKind::Full);
        for equation in syntax::join_keys(self.on, &left.schema(), &right.schema())? {
            let sides = [(&mut *left, &*equation.left), (&mut *right, &*equation.right)];
            let compared = OpenInput::join_keys(sides, equation.is_merged && keeps_right_rows)?;
            let key = JoinKey::new(&compared[0], &compared[1]);
            let has_right_twin = compared[1] != equation.right;
            keys.push(if equation.is_merged && !has_right_twin { key.merged() } else { key });
            twinned.extend((equation.is_merged && has_right_twin).then_some(equation));
        }
        let mut stand_ins = Vec::new();
        for Equation { left: key, right: column, .. } in twinned {
            stand_ins.extend(Some((key, right.hide(&column)?)).filter(|_| keeps_right_rows));
        }
        Ok((keys, stand_ins))
    }

    fn on_keys(&self, keys: Vec<JoinKey>) -> Join {
        let mut join = Join::on(keys).kind(self.kind).strategy(self.strategy);
        if let Some(side) = self.build_side {
            join = join.build_side(side);
        }
        if self.are_nulls_equal { join.nulls_equal() } else { join }
    }
}
