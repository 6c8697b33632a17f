//! Numbers as people write them: `-12.5`, `1.234,5`, `1e-3`, `NaN`.

use std::borrow::Cow;

use super::traits::*;
use crate::DecimalMark;

/// Any decimal with so many digits comes back from a float.
const FLOAT_DIGITS: usize = 15;

/// With a plus and so many digits, it is more likely a phone number.
const PHONE_DIGITS: usize = 7;

pub(crate) struct Number<'a> {
    is_negative: bool,
    /// The digits before the decimal mark, or the name of what is not finite.
    pub(crate) whole: Cow<'a, str>,
    pub(crate) fraction: &'a str,
    exponent: i32,
    /// As it is written, such as `E+05`.
    power: &'a str,
    pub(crate) traits: Traits,
}

/// The usual case, quickly: up to 18 digits, spelled as they would be written. Gives the digits and how many are decimals.
#[inline(always)]
pub(crate) fn short_number(text: &str, mark: u8) -> Option<(i64, usize)> {
    let digits = text.as_bytes().strip_prefix(b"-").unwrap_or(text.as_bytes());
    let (mut value, mut whole) = (0_i64, digits.len());
    if digits.len() > 18 {
        return None;
    }
    for (at, &byte) in digits.iter().enumerate() {
        if byte.is_ascii_digit() {
            value = value * 10 + i64::from(byte - b'0');
        } else if byte == mark && whole == digits.len() && at + 1 < digits.len() {
            whole = at;
        } else {
            return None;
        }
    }
    let is_negative = digits.len() < text.len();
    let is_usual = whole > 0 && (whole == 1 || digits[0] != b'0') && !(is_negative && value == 0);
    is_usual.then(|| (if is_negative { -value } else { value }, digits.len().saturating_sub(whole + 1)))
}

impl<'a> Number<'a> {
    pub(crate) fn parse(text: &'a str, mark: DecimalMark) -> Option<Self> {
        let (decimal, thousands) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
        let trimmed = text.trim();
        let unsigned = trimmed.strip_prefix(['-', '\u{2212}', '+']).unwrap_or(trimmed);
        let (has_plus, is_negative) = (trimmed.starts_with('+'), trimmed.starts_with(['-', '\u{2212}']));
        if ["nan", "inf", "infinity"].iter().any(|word| unsigned.eq_ignore_ascii_case(word)) {
            return Some(Self {
                is_negative,
                whole: unsigned.into(),
                fraction: "",
                exponent: 0,
                power: "",
                traits: ONLY_FLOAT,
            });
        }
        if !unsigned.starts_with(|first: char| first.is_ascii_digit() || first == decimal) {
            return None;
        }
        let (digits, exponent) = unsigned.split_once(['e', 'E']).map_or((unsigned, None), |(a, b)| (a, Some(b)));
        let (grouped, fraction) = digits.split_once(decimal).map_or((digits, None), |(a, b)| (a, Some(b)));
        let whole = if is_digits(grouped) { Cow::Borrowed(grouped) } else { Cow::Owned(ungroup(grouped, thousands)?) };
        if fraction.is_some_and(|fraction| fraction.is_empty() || !is_digits(fraction)) || digits.is_empty() {
            return None;
        }
        let is_zero = || digits.bytes().all(|byte| !matches!(byte, b'1'..=b'9'));
        let is_like_an_id =
            whole.len() > 1 && whole.starts_with('0') || has_plus && fraction.is_none() && whole.len() >= PHONE_DIGITS;
        let is_respelled = text.len() != unsigned.len() + usize::from(text.starts_with('-'))
            || whole.len() != grouped.len()
            || whole.is_empty()
            || is_negative && is_zero()
            || fraction.is_some() && mark != DecimalMark::Point;
        let traits = [
            (true, FINITE),
            (is_like_an_id, LIKE_AN_ID | RESPELLED),
            (is_respelled, RESPELLED),
            (fraction.is_some(), FRACTION),
            (grouped.contains(thousands), GROUPED),
            (exponent.is_some(), ONLY_FLOAT | RESPELLED),
        ];
        Some(Self {
            is_negative,
            whole,
            fraction: fraction.unwrap_or(""),
            exponent: exponent.map_or(Ok(0), str::parse::<i16>).ok()?.into(),
            power: &unsigned[digits.len()..],
            traits: traits.iter().filter(|(holds, _)| *holds).fold(0, |all, (_, bits)| all | bits),
        })
    }

    /// The same digits as a number of JSON, unless it is not finite or is like an ID.
    pub(crate) fn json(&self) -> Option<String> {
        let sign = if self.is_negative { "-" } else { "" };
        let whole = if self.whole.is_empty() { "0" } else { &self.whole };
        let point = if self.fraction.is_empty() { "" } else { "." };
        (self.traits & (FINITE | LIKE_AN_ID) == FINITE)
            .then(|| [sign, whole, point, self.fraction, self.power].concat())
    }

    fn digits(&self) -> impl DoubleEndedIterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.bytes())
    }

    /// The number times ten to the power of `scale`, if that is a whole number of 128 bits.
    pub(crate) fn scaled(&self, scale: i32) -> Option<i128> {
        if self.traits & FINITE == 0 {
            return None;
        }
        let count = self.whole.len() + self.fraction.len();
        let shift = i64::from(scale + self.exponent) - self.fraction.len() as i64;
        let kept = count.saturating_sub((-shift).max(0) as usize);
        if self.digits().skip(kept).any(|digit| digit != b'0') {
            return None;
        }
        let push = |value: i128, digit: u8| value.checked_mul(10)?.checked_add((digit - b'0').into());
        let value =
            self.digits().take(kept).try_fold(0, push)?.checked_mul(10_i128.checked_pow(shift.max(0) as u32)?)?;
        Some(if self.is_negative { -value } else { value })
    }

    /// The nearest float, and `NOT_FLOAT` if that does not give these digits back.
    pub(crate) fn float(&self) -> Option<(f64, Traits)> {
        let sign = if self.is_negative { -1.0 } else { 1.0 };
        if self.traits & FINITE == 0 {
            return Some((self.whole.parse::<f64>().ok()?.copysign(sign), 0));
        }
        let digits = [&self.whole, self.fraction].concat();
        let exponent = i64::from(self.exponent) - self.fraction.len() as i64;
        let value: f64 = [&digits, "e", itoa::Buffer::new().format(exponent)].concat().parse().ok()?;
        let digits = digits.trim_matches('0');
        let has_digits_of = |written: &str| {
            let mantissa = written.split('e').next().unwrap_or(written).trim_matches(['0', '.']);
            mantissa.bytes().filter(|&byte| byte != b'.').eq(digits.bytes())
        };
        // Programs write either the shortest digits that stand for a float, or a fixed number of them.
        let is_kept = digits.is_empty()
            || value.is_normal() && digits.len() <= FLOAT_DIGITS
            || has_digits_of(zmij::Buffer::new().format(value))
            || digits.len() < 60 && has_digits_of(&format!("{value:.*e}", digits.len() - 1));
        Some((value.copysign(sign), if is_kept { 0 } else { NOT_FLOAT }))
    }

    /// The traits that take arithmetic to find.
    pub(crate) fn limits(&self) -> Traits {
        let count = self.whole.len() + self.fraction.len();
        let is_int64 = count <= 18 || self.scaled(0).is_some_and(|value| i64::try_from(value).is_ok());
        let is_float =
            count <= FLOAT_DIGITS && self.exponent.abs() < 280 || self.float().is_some_and(|(_, lost)| lost == 0);
        (if is_int64 { 0 } else { NOT_INT64 }) | (if is_float { 0 } else { NOT_FLOAT })
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The digits of `1,234,567`. Apostrophes and spaces that do not break may group them too.
fn ungroup(text: &str, thousands: char) -> Option<String> {
    let mark = text.chars().find(|character| !character.is_ascii_digit())?;
    let mut groups = text.split(mark);
    let is_grouped = [thousands, '\'', '\u{2019}', '\u{A0}', '\u{202F}'].contains(&mark)
        && groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'))
        && groups.all(|group| group.len() == 3 && is_digits(group));
    is_grouped.then(|| text.replace(mark, ""))
}
