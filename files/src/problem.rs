//! What is wrong with an input, and which settings would get past it.

use std::fmt;

use pagestore_rows::Error;

use crate::options::{DateOrder, DecimalMark};

/// Something that a caller can set, as a [`Problem`] names it in its remedy. It is displayed as the call that sets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "`Display` names the call that each stands for")]
pub enum Setting {
    /// A budget of at least so many bytes.
    Budget(usize),
    ColumnType,
    Select,
    Scan,
    Format,
    FilenameColumn,
    Separator,
    Header,
    NoHeader,
    RowNames,
    ShortRows,
    BackslashEscapes,
    NoQuotes,
    Null,
    // These have a value if the remedy needs a certain one.
    Skip(Option<usize>),
    SkipLast(Option<usize>),
    Encoding(Option<&'static str>),
    Decimal(Option<DecimalMark>),
    DateOrder(Option<DateOrder>),
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn call(name: &str, value: Option<impl fmt::Debug>) -> String {
            value.map_or_else(|| format!("TextOptions::{name}"), |value| format!("TextOptions::{name}({value:?})"))
        }
        f.write_str(&match *self {
            Self::Budget(bytes) => format!("a budget of {} MiB", bytes.div_ceil(1 << 20)),
            Self::ColumnType => "OpenInput::column_type".into(),
            Self::Select => "OpenInput::select".into(),
            Self::Scan => "Input::scan".into(),
            Self::Format => "Input::format".into(),
            Self::FilenameColumn => "Input::filename_column".into(),
            Self::Separator => "TextOptions::separator".into(),
            Self::Header => "TextOptions::header".into(),
            Self::NoHeader => "TextOptions::no_header".into(),
            Self::RowNames => "TextOptions::row_names".into(),
            Self::ShortRows => "TextOptions::short_rows".into(),
            Self::BackslashEscapes => "TextOptions::backslash_escapes".into(),
            Self::NoQuotes => "TextOptions::no_quotes".into(),
            Self::Null => "TextOptions::null".into(),
            Self::Skip(lines) => call("skip", lines),
            Self::SkipLast(lines) => call("skip_last", lines),
            Self::Encoding(label) => call("encoding", label),
            Self::Decimal(mark) => call("decimal", mark),
            Self::DateOrder(order) => call("date_order", order),
        })
    }
}

/// The source of an [`Error::Read`] that a [`Setting`] may cure.
///
/// ```
/// use pagestore_files::{Input, Problem, Setting};
/// use pagestore_rows::Error;
///
/// let folder = tempfile::tempdir()?;
/// let path = folder.path().join("pairs.csv");
/// std::fs::write(&path, "1,2\n3,4\n")?;
///
/// let Err(Error::Read { source, .. }) = Input::file(&path).open() else { panic!("the file has no header") };
/// assert!(source.downcast_ref::<Problem>().unwrap().remedies().contains(&Setting::NoHeader));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Problem {
    cause: String,
    /// Has a `{}` for each of the settings. None of the user's text is in it.
    remedy: &'static str,
    settings: Vec<Setting>,
    wording: Wording,
}

impl Problem {
    pub(crate) fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: "", settings: Vec::new(), wording: Wording::default() }
    }

    pub(crate) fn remedy<const N: usize>(self, remedy: &'static str, settings: [Setting; N]) -> Self {
        debug_assert_eq!(remedy.matches("{}").count(), N);
        Self { remedy, settings: settings.into(), ..self }
    }

    /// Puts words before the cause.
    pub(crate) fn after(self, words: impl fmt::Display) -> Self {
        Self { cause: format!("{words}{}", self.cause), ..self }
    }

    /// The settings that its message suggests.
    pub fn remedies(&self) -> &[Setting] {
        &self.settings
    }
}

impl From<&str> for Problem {
    fn from(cause: &str) -> Self {
        Self::new(cause)
    }
}

impl From<String> for Problem {
    fn from(cause: String) -> Self {
        Self::new(cause)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        if !self.remedy.is_empty() {
            f.write_str(": ")?;
        }
        let mut names = self.settings.iter().copied().map(self.wording.0);
        self.remedy.split("{}").try_for_each(|words| write!(f, "{words}{}", names.next().unwrap_or_default()))
    }
}

impl std::error::Error for Problem {}

/// The source of an error that need not come up if the types are found from all rows, by
/// [`Input::scan`](crate::Input::scan).
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unforeseen(pub(crate) Problem);

impl Unforeseen {
    /// What came up.
    pub fn problem(&self) -> &Problem {
        &self.0
    }
}

/// How an input's messages name the settings.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wording(pub(crate) fn(Setting) -> String);

impl Default for Wording {
    fn default() -> Self {
        Self(|setting| setting.to_string())
    }
}

impl Wording {
    pub(crate) fn text(self, problem: Problem) -> String {
        Problem { wording: self, ..problem }.to_string()
    }

    pub(crate) fn apply(self, mut error: Error) -> Error {
        if let Error::Read { source, .. } = &mut error {
            if let Some(Unforeseen(problem)) = source.downcast_mut() {
                problem.wording = self;
            } else if let Some(problem) = source.downcast_mut::<Problem>() {
                problem.wording = self;
            }
        }
        error
    }
}
