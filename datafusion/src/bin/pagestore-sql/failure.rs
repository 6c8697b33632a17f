//! How a failure is worded for the command line, and which exit status it gets.

use std::error::Error;

use datafusion::error::DataFusionError;
use pagestore_files::internal::is_closed_pipe;

pub fn explain(error: &(dyn Error + 'static)) -> (String, u8) {
    if error.downcast_ref().is_some_and(is_closed_pipe) {
        return (String::new(), 0);
    }
    match (error.downcast_ref().map(DataFusionError::find_root), error.downcast_ref()) {
        (Some(DataFusionError::SQL(..) | DataFusionError::Plan(_) | DataFusionError::SchemaError(..)), _)
        | (_, Some(pagestore_rows::Error::Invalid(_) | pagestore_rows::Error::UnsupportedType { .. })) => {
            (error.to_string(), 2)
        }
        (Some(DataFusionError::ResourcesExhausted(_)), _) => {
            (format!("{error} (--memory sets the budget of each process)"), 1)
        }
        _ => (error.to_string(), 1),
    }
}
