//! Collects which notations fit all the values of a column.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::options::{DateOrder, DecimalMark};
use crate::spelling::traits::*;
use crate::spelling::{
    Moment, Number, is_like_a_time, is_like_a_value, is_missing, is_placeholder, short_number, time_of_day, truth,
};

/// Of a column that is text, so many values are looked at, to see whether it was meant to be something else.
const TEXT_VALUES: u32 = 100;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Notation {
    Number(DecimalMark),
    Moment(DateOrder),
    TimeOfDay,
    Truth,
}

const NOTATIONS: [Notation; 6] = [
    Notation::Number(DecimalMark::Point),
    Notation::Number(DecimalMark::Comma),
    Notation::Moment(DateOrder::DayFirst),
    Notation::Moment(DateOrder::MonthFirst),
    Notation::TimeOfDay,
    Notation::Truth,
];

/// How some values look in one notation.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub(super) traits: Traits,
    /// The fewest and the most digits before the decimal mark.
    pub(super) whole: [u8; 2],
    /// The same after it.
    pub(super) scale: [u8; 2],
}

/// A value to show in a message.
#[derive(Clone)]
pub(super) struct Sighting {
    pub(super) path: Arc<Path>,
    pub(super) line: u64,
    pub(super) text: String,
}

#[derive(Clone)]
pub(super) struct Survey {
    /// For each notation that fits all values before the misfit.
    shapes: [Option<Shape>; 6],
    pub(super) first: Option<Sighting>,
    /// The first value that another notation would read in another way.
    pub(super) telling: Option<Sighting>,
    /// The first value that is a number with either decimal mark, and not the same one.
    pub(super) twofold: Option<Sighting>,
    /// The first value that no notation fits together with those before it.
    pub(super) misfit: Option<Sighting>,
    /// Placeholders are not counted.
    values: u32,
    /// How many of them are numbers or dates, or look like it.
    typed_values: u32,
    /// Some value is neither a whole number in its plain spelling nor a word.
    pub(super) has_odd_numbers: bool,
    /// Some value has more than digits.
    pub(super) has_signs: bool,
    /// It has JSON values other than strings.
    pub(super) has_bare_json: bool,
    /// It has cells without a value that are not NULL, such as `""` and `NA`.
    pub(super) has_blanks: bool,
}

impl Default for Survey {
    fn default() -> Self {
        let shapes = [Some(Shape::of(0)); 6];
        Self {
            shapes,
            first: None,
            telling: None,
            twofold: None,
            misfit: None,
            values: 0,
            typed_values: 0,
            has_odd_numbers: false,
            has_signs: false,
            has_bare_json: false,
            has_blanks: false,
        }
    }
}

impl Survey {
    pub(super) fn shape(&self, notation: Notation) -> Option<Shape> {
        NOTATIONS.iter().zip(self.shapes).find(|(known, _)| **known == notation)?.1
    }

    /// Whether it is text only because of a minority of its values.
    pub(super) fn is_mostly_typed(&self) -> bool {
        self.typed_values > 0 && self.typed_values >= self.values.div_ceil(2)
    }

    pub(super) fn is_settled(&self) -> bool {
        self.misfit.is_some() && self.values >= TEXT_VALUES
    }

    pub(super) fn see(&mut self, text: &str, is_json_string: bool, sight: impl Fn() -> Sighting) {
        if text.trim_ascii().is_empty() || is_missing(text) {
            self.has_blanks = true;
            return;
        }
        let mut shapes = self.shapes;
        for (shape, notation) in shapes.iter_mut().zip(NOTATIONS) {
            *shape = shape.and_then(|shape| Some(shape.and(notation.shape_of(text, is_json_string)?)));
        }
        let fits = shapes.iter().any(Option::is_some);
        self.values = self.values.saturating_add((!is_placeholder(text)).into());
        let is_typed = shapes[..5].iter().any(Option::is_some) || is_like_a_value(text) || is_like_a_time(text);
        self.typed_values = self.typed_values.saturating_add(is_typed.into());
        self.has_odd_numbers = self.has_odd_numbers || is_typed && !matches!(short_number(text, b'.'), Some((_, 0)));
        self.has_signs = self.has_signs || !text.bytes().all(|byte| byte.is_ascii_digit());
        self.first.get_or_insert_with(&sight);
        if !fits {
            self.misfit.get_or_insert_with(sight);
            return;
        }
        if self.telling.is_none() && shapes.iter().flatten().any(|shape| shape.traits & TELLING != 0) {
            self.telling = Some(sight());
        }
        if let [Some(point), Some(comma), ..] = shapes
            && (point.has(GROUPED) || comma.has(GROUPED))
        {
            self.twofold.get_or_insert_with(sight);
        }
        self.shapes = shapes;
    }

    /// Adds the survey of later values.
    pub(super) fn merge(&mut self, later: Self) {
        let shapes: [_; 6] = std::array::from_fn(|at| Some(self.shapes[at]?.and(later.shapes[at]?)));
        let fits = shapes.iter().any(Option::is_some);
        let clash = if fits { None } else { later.telling.clone().or(later.first.clone()) };
        *self = Self {
            shapes: if fits { shapes } else { self.shapes },
            first: self.first.take().or(later.first),
            telling: self.telling.take().or(later.telling),
            twofold: self.twofold.take().or(later.twofold),
            misfit: self.misfit.take().or(later.misfit).or(clash),
            values: self.values.saturating_add(later.values),
            typed_values: self.typed_values.saturating_add(later.typed_values),
            has_odd_numbers: self.has_odd_numbers || later.has_odd_numbers,
            has_signs: self.has_signs || later.has_signs,
            has_blanks: self.has_blanks || later.has_blanks,
            has_bare_json: self.has_bare_json || later.has_bare_json,
        };
    }
}

const TELLING: Traits = GROUPED | ORDERED | SHORT_YEAR | LIKE_AN_ID;

/// What JSON's quotes add to the traits of a number or a truth value: its writer meant it as text.
pub(super) const IN_JSON_QUOTES: Traits = LIKE_AN_ID | RESPELLED;

impl Notation {
    fn shape_of(self, text: &str, is_json_string: bool) -> Option<Shape> {
        let quotes = if is_json_string { IN_JSON_QUOTES } else { 0 };
        match self {
            Self::Number(mark) => {
                if let Some((value, scale)) = short_number(text, b'.').filter(|_| text.len() <= 15)
                    && (scale == 0 || mark == DecimalMark::Point)
                {
                    let whole = text.len() - usize::from(value < 0) - scale - usize::from(scale > 0);
                    let traits = FINITE | quotes | if scale > 0 { FRACTION } else { 0 };
                    return Some(Shape { traits, whole: [whole as u8; 2], scale: [scale as u8; 2] });
                }
                let number = Number::parse(text, mark)?;
                if number.traits & FINITE == 0 {
                    return Some(Shape::of(number.traits));
                }
                let [whole, scale] =
                    [number.whole.len(), number.fraction.len()].map(|digits| [digits.min(99) as u8; 2]);
                Some(Shape { traits: number.traits | number.limits() | quotes, whole, scale })
            }
            Self::Moment(order) => Some(Shape::of(Moment::parse(text, order)?.traits)),
            Self::TimeOfDay => Some(Shape::of(time_of_day(text)?.1)),
            Self::Truth => Some(Shape::of(truth(text)?.1 | quotes)),
        }
    }
}

impl Shape {
    fn of(traits: Traits) -> Self {
        Self { traits, whole: [u8::MAX, 0], scale: [u8::MAX, 0] }
    }

    fn and(self, other: Self) -> Self {
        let span = |a: [u8; 2], b: [u8; 2]| [a[0].min(b[0]), a[1].max(b[1])];
        Self {
            traits: self.traits | other.traits,
            whole: span(self.whole, other.whole),
            scale: span(self.scale, other.scale),
        }
    }

    pub(super) fn has(self, traits: Traits) -> bool {
        self.traits & traits != 0
    }
}

impl fmt::Display for Sighting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in line {} of {}", self.text, self.line, self.path.display())
    }
}

/// The start of `text`, in quotes.
pub(super) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
