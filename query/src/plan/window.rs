//! Plans a window, or a sort with a limit for each group.

use clap::Args;
use pagestore_files::internal::{JobInput, Purpose, for_some_rows};
use pagestore_rows::Result;
use pagestore_sort::SortKey;
use pagestore_window::{Function, Window};

use super::inputs::Inputs;
use super::{Planned, Promise, Query, names};
use crate::syntax;

#[derive(Args)]
#[command(next_help_heading = None)]
pub struct WindowQuery {
    /// The keys of the groups, as in SQL's PARTITION BY [default: one group]
    #[arg(long, value_name = "KEYS")]
    pub(super) per: Option<String>,
    /// The order within each group, as in 'a, b desc' [default: that of the input]
    #[arg(long, value_name = "KEYS")]
    pub(super) by: Option<String>,
    /// The columns to add, as in 'row_number() as n, lag(x) as before, sum(x) as running'
    ///
    /// The functions are row_number, rank, dense_rank, lag(x, rows, default), lead, first_value, last_value, count, sum,
    /// avg, min and max. With --by, the last seven go up to the last row that ties with this one, and otherwise over the
    /// whole group. 'sum(x) over rows' stops at this row, and 'sum(x) over group' always takes the whole group.
    #[arg(long, value_name = "FUNCTIONS", required = true)]
    pub(super) compute: Option<String>,
    /// The columns of the input to write [default: all]
    #[arg(long, value_name = "COLUMNS")]
    pub(super) select: Option<String>,
    /// Keep rows that tie in the order of the input
    #[arg(long)]
    pub(super) stable: bool,
    /// It is a sort's, which then has no functions.
    #[arg(skip)]
    pub(super) limit: Option<usize>,
}

impl Query for WindowQuery {
    fn adds_rows_up(&self) -> bool {
        self.compute.is_some()
    }

    fn plan(&self, inputs: &Inputs<'_>) -> Result<Planned> {
        let [mut input] = inputs.open(self)?;
        let schema = input.schema();
        let columns =
            self.select.as_ref().map_or(Ok(names(&schema)), |select| syntax::columns("--select", select, &schema))?;

        // Any column may also be written, so each keeps its text.
        let mut used = columns.clone();
        let mut argument =
            |column: &str, purpose| input.key(column, purpose).inspect(|compared| used.push(compared.clone()));
        let mut keys = Vec::new();
        for column in self.per.as_ref().map_or(Ok(Vec::new()), |per| syntax::columns("--per", per, &schema))? {
            keys.push(SortKey::ascending(argument(&column, Purpose::Equality)?));
        }
        let group_keys = keys.len();
        for key in self.by.as_ref().map_or(Ok(Vec::new()), |by| syntax::sort_keys(by, &schema))? {
            keys.push(SortKey::new(argument(key.column(), Purpose::Order)?, key.options()));
        }
        let functions = self
            .compute
            .as_ref()
            .map_or(Ok(Vec::new()), |text| syntax::window_functions(text, &schema, &mut argument))?;

        // Without an order, a user expects that of the file.
        let is_stable = self.stable || self.by.is_none() && functions.iter().any(Function::depends_on_ties);
        let mut window = Window::per(keys[..group_keys].to_vec()).by(keys[group_keys..].to_vec()).select(&columns);
        window = window.compute(functions.clone()).victim_policy(inputs.victims.clone());
        if is_stable {
            window = window.stable();
        }
        if let Some(rows) = self.limit {
            window = window.limit(rows);
        }
        let input = input.select(used)?;
        let mut declared = window.output_schema(&input.schema())?;
        if self.limit.is_some() {
            declared = for_some_rows(&declared);
        }

        let is_key = |&at: &usize| keys.iter().any(|key| key.column() == columns[at]);
        let (ordered, others): (Vec<_>, _) = (0..columns.len()).partition(|at| is_stable || is_key(at));
        let mut promise = Promise { ordered, ..Promise::default() };
        promise.arbitrary.extend(others.into_iter().filter(|_| self.limit.is_some()));
        for (function, at) in functions.iter().zip(columns.len()..) {
            if function.depends_on_ties() && !is_stable {
                promise.arbitrary.push(at);
            } else if declared.field(at).data_type().is_floating() {
                promise.rounded.push(at);
            }
        }
        Ok(Planned {
            order: keys.iter().map(|key| (key.column().into(), key.options())).collect(),
            keeps_rows: self.limit.is_none(),
            ..Planned::new(window.run(inputs.pages, inputs.read(0, input)?)?, declared, promise)
        })
    }
}
