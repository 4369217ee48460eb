//! Filters on numbers, most of them the functions of C's library.

use super::Builtin;
use crate::transform::jq::value::{Outcome, Value};

fn number(value: &Value) -> Outcome<f64> {
    value.as_f64().ok_or_else(|| value.error("number required"))
}

fn negate(value: Value) -> Outcome {
    match &value {
        Value::Number(number) => Ok(Value::Number(number.negated())),
        _ => Err(value.error("cannot be negated")),
    }
}

fn pair(first: f64, second: impl Into<f64>) -> Value {
    Value::from_iter([first.into(), second.into().into()])
}

/// The power of two of the first bit of `x`.
fn logb(x: f64) -> f64 {
    if x.is_finite() && x != 0.0 { libm::ilogb(x).into() } else { x.abs().log2() }
}

/// A filter that gives a function of its input.
macro_rules! of_input {
    ($function:expr) => {
        |x, _| Ok(($function)(number(&x)?).into())
    };
}

/// A filter that gives a function of its two arguments.
macro_rules! of_arguments {
    ($function:expr) => {
        |_, [x, y, _]| Ok(($function)(number(x)?, number(y)?).into())
    };
}

pub(super) fn find(name: &str, arguments: usize) -> Option<Builtin> {
    Some(Builtin::Plain(match (name, arguments) {
        ("-", 0) => |x, _| negate(x),
        ("abs", 0) => |x, _| if x.compare(&0.0.into()).is_lt() { negate(x) } else { Ok(x) },
        ("infinite", 0) => |_, _| Ok(f64::INFINITY.into()),
        ("nan", 0) => |_, _| Ok(f64::NAN.into()),
        ("have_decnum" | "have_literal_numbers", 0) => |_, _| Ok(true.into()),
        ("isinfinite", 0) => |x, _| Ok(x.as_f64().is_some_and(f64::is_infinite).into()),
        ("isfinite", 0) => |x, _| Ok(x.as_f64().is_some_and(|x| !x.is_infinite()).into()),
        ("isnan", 0) => |x, _| Ok(x.as_f64().is_some_and(f64::is_nan).into()),
        ("isnormal", 0) => |x, _| Ok(x.as_f64().is_some_and(f64::is_normal).into()),
        ("floor", 0) => of_input!(f64::floor),
        ("ceil", 0) => of_input!(f64::ceil),
        ("round", 0) => of_input!(f64::round),
        ("trunc", 0) => of_input!(f64::trunc),
        ("rint" | "nearbyint", 0) => of_input!(f64::round_ties_even),
        ("fabs", 0) => of_input!(f64::abs),
        ("sqrt", 0) => of_input!(f64::sqrt),
        ("cbrt", 0) => of_input!(f64::cbrt),
        ("exp", 0) => of_input!(f64::exp),
        ("exp2", 0) => of_input!(f64::exp2),
        ("exp10", 0) => of_input!(|x| 10_f64.powf(x)),
        ("expm1", 0) => of_input!(f64::exp_m1),
        ("log", 0) => of_input!(f64::ln),
        ("log2", 0) => of_input!(f64::log2),
        ("log10", 0) => of_input!(f64::log10),
        ("log1p", 0) => of_input!(f64::ln_1p),
        ("logb", 0) => of_input!(logb),
        ("significand", 0) => of_input!(|x| 2.0 * libm::frexp(x).0),
        ("sin", 0) => of_input!(f64::sin),
        ("cos", 0) => of_input!(f64::cos),
        ("tan", 0) => of_input!(f64::tan),
        ("asin", 0) => of_input!(f64::asin),
        ("acos", 0) => of_input!(f64::acos),
        ("atan", 0) => of_input!(f64::atan),
        ("sinh", 0) => of_input!(f64::sinh),
        ("cosh", 0) => of_input!(f64::cosh),
        ("tanh", 0) => of_input!(f64::tanh),
        ("asinh", 0) => of_input!(libm::asinh),
        ("acosh", 0) => of_input!(|x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
        ("atanh", 0) => of_input!(libm::atanh),
        ("erf", 0) => of_input!(libm::erf),
        ("erfc", 0) => of_input!(libm::erfc),
        ("gamma" | "lgamma", 0) => of_input!(libm::lgamma),
        ("tgamma", 0) => of_input!(libm::tgamma),
        ("j0", 0) => of_input!(libm::j0),
        ("j1", 0) => of_input!(libm::j1),
        ("y0", 0) => of_input!(libm::y0),
        ("y1", 0) => of_input!(libm::y1),
        ("frexp", 0) => of_input!(|x| pair(libm::frexp(x).0, libm::frexp(x).1)),
        ("modf", 0) => of_input!(|x| pair(libm::modf(x).0, libm::modf(x).1)),
        ("lgamma_r", 0) => of_input!(|x| pair(libm::lgamma_r(x).0, libm::lgamma_r(x).1)),
        ("pow", 2) => of_arguments!(f64::powf),
        ("atan2", 2) => of_arguments!(f64::atan2),
        ("hypot", 2) => of_arguments!(f64::hypot),
        ("copysign", 2) => of_arguments!(f64::copysign),
        ("fmin", 2) => of_arguments!(f64::min),
        ("fmax", 2) => of_arguments!(f64::max),
        ("fdim", 2) => of_arguments!(libm::fdim),
        ("fmod", 2) => of_arguments!(libm::fmod),
        ("drem" | "remainder", 2) => of_arguments!(libm::remainder),
        ("nextafter" | "nexttoward", 2) => of_arguments!(libm::nextafter),
        ("ldexp" | "scalbln", 2) => of_arguments!(|x, power| libm::ldexp(x, power as i32)),
        ("scalb", 2) => of_arguments!(|x, power: f64| match power.fract() {
            0.0 => libm::ldexp(x, power as i32),
            _ => f64::NAN,
        }),
        ("fma", 3) => |_, [x, y, z]| Ok(number(x)?.mul_add(number(y)?, number(z)?).into()),
        _ => return None,
    }))
}
