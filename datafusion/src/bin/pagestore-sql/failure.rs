//! How a failure is worded for the command line, and which exit status it gets.

use std::error::Error;
use std::io;

use datafusion::error::DataFusionError;

pub fn explain(error: &(dyn Error + 'static)) -> (String, u8) {
    if let Some(pagestore_rows::Error::Write { source, .. }) = error.downcast_ref()
        && source.downcast_ref().is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe)
    {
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
