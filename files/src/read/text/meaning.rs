//! Decides from its survey what a column of text holds. No type is chosen that would change a value.

use std::collections::HashSet;

use pagestore_rows::arrow::datatypes::{DataType, TimeUnit};

use super::survey::{Notation, Shape, Survey};
use crate::options::{DateOrder, DecimalMark, TextOptions};
use crate::problem::{Problem, Setting};
use crate::spelling::traits::*;

/// Numbers with more decimals than this are measurements rather than amounts, and become floats if they can.
const MAX_DECIMALS_OF_AN_AMOUNT: u8 = 8;

#[derive(Clone)]
pub(crate) enum Meaning {
    /// No value was seen.
    Empty,
    Text,
    /// Text that could be read as values, such as `007`.
    Code(Parser),
    Value(Parser),
    /// Values that can be read in two ways. It says what they are, and which option settles it.
    Ambiguous(Problem),
}

/// How to read the cells of a column as values.
#[derive(Clone, PartialEq)]
pub(crate) struct Parser {
    pub(crate) data_type: DataType,
    pub(super) mark: DecimalMark,
    pub(super) order: DateOrder,
    /// A value with one of these would have led to another choice.
    pub(super) forbidden: Traits,
    /// Writing each surveyed value gives its text back.
    pub(crate) is_verbatim: bool,
    /// The user chose the type, so a value that does not fit is a bad value and not a surprise.
    pub(super) is_declared: bool,
    /// No unit holds all its times, and the user chose microseconds.
    pub(super) drops_nanoseconds: bool,
}

/// What is known beyond one column.
#[derive(Clone, Copy)]
pub(super) struct Habits {
    mark: Option<DecimalMark>,
    order: Option<DateOrder>,
    /// The decimal mark of the columns that leave no doubt, if they agree.
    usual_mark: Option<DecimalMark>,
    /// Semicolons separate cells where commas stand in numbers.
    has_semicolons: bool,
    /// The files were saved in different ways, so the mark of one says nothing of another's.
    is_mixed: bool,
}

impl Habits {
    pub(super) fn of(surveys: &[Survey], options: &TextOptions, separators: &HashSet<Option<u8>>) -> Self {
        let is_used = |mark, other| {
            let shows = |survey: &&Survey| survey.misfit.is_none() && survey.shape(Notation::Number(other)).is_none();
            let mut shapes = surveys.iter().filter(shows).filter_map(|survey| survey.shape(Notation::Number(mark)));
            shapes.any(|shape| shape.has(FRACTION) && !shape.has(LIKE_AN_ID))
        };
        let usual_mark = match (is_used(POINT, COMMA), is_used(COMMA, POINT)) {
            (true, false) => Some(POINT),
            (false, true) => Some(COMMA),
            _ => None,
        };
        let (has_semicolons, is_mixed) = (separators.contains(&Some(b';')), separators.len() > 1);
        Self { mark: options.decimal_mark, order: options.date_order, usual_mark, has_semicolons, is_mixed }
    }
}

const POINT: DecimalMark = DecimalMark::Point;
const COMMA: DecimalMark = DecimalMark::Comma;

impl Meaning {
    pub(super) fn of(survey: &Survey, habits: Habits) -> Self {
        let Some(first) = &survey.first else { return Self::Empty };
        if survey.misfit.is_some() {
            return Self::Text;
        }
        let (parser, doubt) = Parser::in_notation_of(survey, habits);
        let found = if let Some(shape) = survey.shape(Notation::Number(parser.mark)) {
            // Points between thousands and no comma anywhere: these may be addresses or versions.
            let is_dotted = parser.mark == COMMA && shape.traits & (GROUPED | FRACTION) == GROUPED;
            let is_code = is_dotted && habits.mark.or(habits.usual_mark) != Some(COMMA);
            number_type(shape).map(|data_type| (data_type, shape, is_code))
        } else if let Some(shape) = survey.shape(Notation::Moment(parser.order)) {
            if shape.has(ZONE) && shape.has(NO_ZONE) {
                let remedy = "add the zones, or give it the type timestamptz with {}, which takes them as UTC";
                let doubt = Problem::new(format!("has times with and without a zone, starting with {first}"));
                return Self::Ambiguous(doubt.remedy(remedy, [Setting::ColumnType]));
            }
            if shape.has(NANOSECONDS) && shape.has(FAR) {
                let remedy = "give it the type timestamp with {}, which keeps microseconds, or the type text";
                let doubt = Problem::new("has both nanoseconds and years beyond 1677 to 2262, which no type holds");
                return Self::Ambiguous(doubt.remedy(remedy, [Setting::ColumnType]));
            }
            Some((moment_type(shape), shape, false))
        } else if let Some(shape) = survey.shape(Notation::TimeOfDay) {
            Some((DataType::Time64(unit_of(shape)), shape, false))
        } else {
            survey.shape(Notation::Truth).map(|shape| (DataType::Boolean, shape, false))
        };
        let Some((data_type, shape, is_code)) = found else { return Self::Text };
        let is_code = is_code || shape.has(LIKE_AN_ID) && !(habits.order.is_some() && shape.has(SHORT_YEAR));
        if let Some(doubt) = doubt {
            return Self::Ambiguous(doubt);
        }
        let unseen = !shape.traits & (LIKE_AN_ID | FRACTION | TIME | ZONE | NO_ZONE);
        let (forbidden, is_verbatim) = match data_type {
            DataType::Float64 => (unseen & LIKE_AN_ID | NOT_FLOAT, false),
            _ => (unseen, !shape.has(RESPELLED) && shape.scale[0] >= shape.scale[1]),
        };
        let parser = Parser {
            data_type,
            forbidden: parser.forbidden | forbidden,
            is_verbatim: is_verbatim && !survey.has_blanks,
            ..parser
        };
        if is_code { Self::Code(parser) } else { Self::Value(parser) }
    }

    /// The meaning of a column that the user says has `data_type`, unless text cannot spell that.
    pub(super) fn declared(data_type: &DataType, survey: &Survey, habits: Habits) -> Option<Self> {
        let (parser, doubt) = Parser::in_notation_of(survey, habits);
        let data_type = match data_type {
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => return Some(Self::Text),
            DataType::Dictionary(_, values) => return Self::declared(values, survey, habits),
            DataType::Boolean | DataType::Date32 | DataType::Timestamp(..) | DataType::Time64(_) => data_type.clone(),
            DataType::Date64 => DataType::Date32,
            DataType::Time32(_) => DataType::Time64(TimeUnit::Microsecond),
            other if other.is_numeric() => other.clone(),
            _ => return None,
        };
        let forbidden = parser.forbidden | if data_type == DataType::Date32 { TIME } else { 0 };
        let drops_nanoseconds =
            survey.shape(Notation::Moment(parser.order)).is_some_and(|shape| shape.has(NANOSECONDS) && shape.has(FAR));
        let parser = Parser { data_type, forbidden, is_declared: true, drops_nanoseconds, ..parser };
        Some(doubt.map_or(Self::Value(parser), Self::Ambiguous))
    }
}

impl Parser {
    /// A parser with the survey's decimal mark and order of dates, and the doubt about them if there is one.
    fn in_notation_of(survey: &Survey, habits: Habits) -> (Self, Option<Problem>) {
        let doubt = |readings: &str, settings: [Setting; 2]| {
            survey.telling.as_ref().map(|value| {
                Problem::new(format!("has {value}, which could {readings}")).remedy("use {} or {}", settings)
            })
        };
        let (mut forbidden, mut found_doubt) = (0, None);
        let mark = match (habits.mark, survey.shape(Notation::Number(POINT)), survey.shape(Notation::Number(COMMA))) {
            _ if survey.has_bare_json => POINT,
            (Some(mark), ..) => mark,
            (None, Some(point), Some(comma)) => {
                let is_open = point.has(GROUPED) && (habits.usual_mark.is_none() || comma.has(GROUPED))
                    || comma.has(GROUPED) && habits.usual_mark.map_or(habits.has_semicolons, |mark| mark == COMMA);
                if is_open {
                    found_doubt = doubt("have thousands or decimals", [Some(POINT), Some(COMMA)].map(Setting::Decimal));
                }
                forbidden |= if habits.usual_mark == Some(POINT) { 0 } else { GROUPED };
                habits.usual_mark.unwrap_or(POINT)
            }
            (None, None, Some(_)) => COMMA,
            (None, _, None) => POINT,
        };
        found_doubt = found_doubt.or_else(|| doubt_across_files(survey, habits, mark));
        let [by_day, by_month] =
            [DateOrder::DayFirst, DateOrder::MonthFirst].map(|order| survey.shape(Notation::Moment(order)));
        let order = match (habits.order, by_day, by_month) {
            (Some(order), ..) => order,
            (None, Some(shape), Some(_)) => {
                if shape.has(ORDERED) && !shape.has(LIKE_AN_ID) {
                    found_doubt = doubt(
                        "start with the day or with the month",
                        [Some(DateOrder::DayFirst), Some(DateOrder::MonthFirst)].map(Setting::DateOrder),
                    );
                }
                forbidden |= ORDERED;
                DateOrder::DayFirst
            }
            (None, None, Some(_)) => DateOrder::MonthFirst,
            (None, _, None) => DateOrder::DayFirst,
        };
        (
            Self {
                data_type: DataType::Int64,
                mark,
                order,
                forbidden,
                is_verbatim: false,
                is_declared: false,
                drops_nanoseconds: false,
            },
            found_doubt,
        )
    }

    /// Refuses a value that would be written in another way than it was read.
    pub(crate) fn insisting_on_verbatim(self) -> Self {
        Self { forbidden: self.forbidden | RESPELLED, ..self }
    }

    pub(crate) fn respelling(self) -> Self {
        Self { forbidden: self.forbidden & !RESPELLED, ..self }
    }

    /// Takes `007` for 7.
    pub(crate) fn for_arithmetic(self) -> Self {
        Self { forbidden: self.forbidden & !LIKE_AN_ID, ..self }
    }

    pub(crate) fn into_timestamps(self) -> Self {
        Self { data_type: DataType::Timestamp(TimeUnit::Microsecond, None), is_verbatim: false, ..self }
    }

    pub(super) fn presumed(self) -> Self {
        Self { is_declared: false, forbidden: self.forbidden | NOT_FLOAT, ..self }
    }
}

/// Whether some of the files may have another decimal mark than the column's.
fn doubt_across_files(survey: &Survey, habits: Habits, mark: DecimalMark) -> Option<Problem> {
    let has_marks = survey.shape(Notation::Number(mark)).filter(|_| habits.is_mixed)?.has(FRACTION | GROUPED);
    match (habits.mark, &survey.twofold) {
        (Some(COMMA), _) if mark == POINT && has_marks => {
            Some(Problem::new("has JSON's decimal points beside decimal commas: convert the files one by one"))
        }
        (None, Some(value)) if habits.has_semicolons || mark == COMMA => Some(
            Problem::new(format!("has {value}, which could have thousands or decimals, in files of different kinds"))
                .remedy("convert them one by one, or use {} or {}", [Some(POINT), Some(COMMA)].map(Setting::Decimal)),
        ),
        _ => None,
    }
}

fn number_type(shape: Shape) -> Option<DataType> {
    let (scale, digits) = (shape.scale[1], shape.whole[1] + shape.scale[1]);
    // Three digits are left for values that have not been seen.
    let decimal = DataType::Decimal128(if digits <= 15 { 18 } else { 38 }, scale as i8);
    let is_decimal = digits <= 38 && !shape.has(ONLY_FLOAT);
    match () {
        _ if !shape.has(FINITE) => None,
        _ if !shape.has(FRACTION | ONLY_FLOAT | NOT_INT64) => Some(DataType::Int64),
        _ if is_decimal && (scale <= MAX_DECIMALS_OF_AN_AMOUNT || shape.has(NOT_FLOAT)) => Some(decimal),
        _ => (!shape.has(NOT_FLOAT)).then_some(DataType::Float64),
    }
}

fn moment_type(shape: Shape) -> DataType {
    if shape.has(TIME) {
        DataType::Timestamp(unit_of(shape), shape.has(ZONE).then(|| "UTC".into()))
    } else {
        DataType::Date32
    }
}

fn unit_of(shape: Shape) -> TimeUnit {
    if shape.has(NANOSECONDS) { TimeUnit::Nanosecond } else { TimeUnit::Microsecond }
}
