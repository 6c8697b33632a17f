//! How a failure is worded for the command line, and which exit status it gets.

use std::error::Error;

use datafusion::error::DataFusionError;
use pagestore_query::Failure;
use pagestore_rows::Error as OwnError;

type AnyError = dyn Error + 'static;

/// `error`, and what led to it.
pub fn causes(error: &AnyError) -> impl Iterator<Item = &AnyError> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// Whether DataFusion could make no sense of the SQL.
pub fn is_wrong_sql(error: &AnyError) -> bool {
    matches!(
        error.downcast_ref().map(DataFusionError::find_root),
        Some(DataFusionError::SQL(..) | DataFusionError::Plan(_) | DataFusionError::SchemaError(..))
    )
}

pub fn explain(error: &AnyError) -> (String, u8) {
    let root = error.downcast_ref().map(DataFusionError::find_root);
    // What DataFusion adds to an error of ours is only where it passed through.
    let own = causes(error)
        .filter_map(|cause| cause.downcast_ref::<OwnError>())
        .find(|own| !matches!(own, OwnError::Arrow(_)));
    match (own, root) {
        (Some(own), _) => {
            let failure = Failure::while_planning(own);
            (failure.message().into(), failure.status())
        }
        (_, Some(root)) if is_wrong_sql(error) => (without_internals(root.to_string()), 2),
        (_, Some(DataFusionError::ResourcesExhausted(_))) => {
            (format!("{error} (--memory sets the budget of each process)"), 1)
        }
        _ => (error.to_string(), 1),
    }
}

/// A call with arguments of the wrong type is the user's to mend, but DataFusion begins by asking for a bug report.
fn without_internals(message: String) -> String {
    match message.find("No function matches the given name") {
        Some(start) => format!("{} (--types gives a column of text another type)", message[start..].trim_end()),
        None => message,
    }
}
