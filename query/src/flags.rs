//! How the commands name what a reader's remedy asks for.

use pagestore_files::{DateOrder, DecimalMark, Setting};

/// The option that sets `setting`.
pub fn flag_for(setting: Setting) -> String {
    let with = |flag: &str, value: Option<String>| value.map_or_else(|| flag.into(), |value| format!("{flag} {value}"));
    let mark = |mark| if mark == DecimalMark::Comma { "comma" } else { "point" }.into();
    let order = |order| if order == DateOrder::MonthFirst { "month-first" } else { "day-first" }.into();
    match setting {
        Setting::Budget(bytes) => format!("--memory {}MiB", bytes.div_ceil(1 << 20)),
        Setting::ColumnType => "--types".into(),
        Setting::Select => "--select".into(),
        Setting::Scan => "--full-scan".into(),
        Setting::Format => "--input-format".into(),
        Setting::FilenameColumn => "--filename".into(),
        Setting::Separator => "--separator".into(),
        Setting::Header => "--header".into(),
        Setting::NoHeader => "--no-header".into(),
        Setting::RowNames => "--row-names".into(),
        Setting::ShortRows => "--short-rows".into(),
        Setting::BackslashEscapes => "--backslash-escapes".into(),
        Setting::NoQuotes => "--no-quotes".into(),
        Setting::Null => "--null".into(),
        Setting::Skip(lines) => format!("--skip {}", lines.map_or("N".into(), |lines| lines.to_string())),
        Setting::SkipLast(lines) => with("--skip-last", lines.map(|lines| lines.to_string())),
        Setting::Encoding(label) => with("--encoding", label.map(String::from)),
        Setting::Decimal(value) => with("--decimal", value.map(mark)),
        Setting::DateOrder(value) => with("--dates", value.map(order)),
    }
}
