//! The intrinsics of the `math` library.

use super::arguments::{expect_float_argument, expect_integer_argument, expect_number_argument, get_seen_argument};
use super::declaration::{ANY, Intrinsic};
use crate::arithmetic::{self, OfFloat, elementary};
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{check, expect_type};
use crate::compiler::graph::decline::{Lowering, OrDecline, require};
use crate::compiler::graph::lowering::{apply_to_floats, compare_numbers};
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::compiler::helpers;
use crate::ir::{BinaryOp, Builder};
use crate::nodes::Comparison;

pub(super) const INTRINSICS: &[Intrinsic] = &[
    Intrinsic::value("math.abs", 1..=ANY, lower_abs),
    Intrinsic::value("math.floor", 1..=ANY, |graph, arguments| round_to_integer(graph, arguments, Builder::floor)),
    Intrinsic::value("math.ceil", 1..=ANY, |graph, arguments| round_to_integer(graph, arguments, Builder::ceil)),
    Intrinsic::value("math.min", 1..=ANY, |graph, arguments| select_extremum(graph, arguments, false)),
    Intrinsic::value("math.max", 1..=ANY, |graph, arguments| select_extremum(graph, arguments, true)),
    Intrinsic::value("math.fmod", 2..=2, lower_fmod),
    Intrinsic::value("math.tointeger", 1..=ANY, lower_tointeger),
    Intrinsic::value("math.type", 1..=ANY, lower_math_type),
    Intrinsic::value("math.ult", 2..=ANY, lower_ult),
    Intrinsic::value("math.random", 0..=2, |graph, arguments| lower_random(graph, arguments).map(Into::into)),
    Intrinsic::value("math.sqrt", 1..=ANY, |graph, arguments| apply_float_function(graph, arguments, Builder::sqrt)),
    Intrinsic::value("math.exp", 1..=ANY, |graph, arguments| {
        apply_float_function(graph, arguments, elementary::exp_of)
    }),
    Intrinsic::value("math.log", 1..=1, |graph, arguments| apply_float_function(graph, arguments, elementary::log_of)),
    Intrinsic::value("math.sin", 1..=ANY, |graph, arguments| {
        apply_periodic_function(graph, arguments, elementary::sin_of)
    }),
    Intrinsic::value("math.cos", 1..=ANY, |graph, arguments| {
        apply_periodic_function(graph, arguments, elementary::cos_of)
    }),
    Intrinsic::value("math.atan", 1..=2, lower_atan),
    Intrinsic::value("math.pow", 2..=2, lower_pow),
    Intrinsic::value("math.acos", 1..=ANY, |graph, arguments| call_float_function(graph, arguments, OfFloat::Acos)),
    Intrinsic::value("math.asin", 1..=ANY, |graph, arguments| call_float_function(graph, arguments, OfFloat::Asin)),
    Intrinsic::value("math.tan", 1..=ANY, |graph, arguments| call_float_function(graph, arguments, OfFloat::Tan)),
    Intrinsic::value("math.cosh", 1..=ANY, |graph, arguments| call_float_function(graph, arguments, OfFloat::Cosh)),
    Intrinsic::value("math.sinh", 1..=ANY, |graph, arguments| call_float_function(graph, arguments, OfFloat::Sinh)),
    Intrinsic::value("math.tanh", 1..=ANY, |graph, arguments| call_float_function(graph, arguments, OfFloat::Tanh)),
    Intrinsic::value("math.log10", 1..=ANY, |graph, arguments| call_float_function(graph, arguments, OfFloat::Log10)),
    Intrinsic::value("math.deg", 1..=ANY, |graph, arguments| call_float_function(graph, arguments, OfFloat::Degrees)),
    Intrinsic::value("math.rad", 1..=ANY, |graph, arguments| call_float_function(graph, arguments, OfFloat::Radians)),
];

/// A function of one float, whose instructions `emit` appends.
fn apply_float_function(
    graph: &mut GraphBuilder,
    arguments: &[AbstractValue],
    emit: impl FnOnce(&mut Builder, V) -> V,
) -> Lowering<AbstractValue> {
    let argument = expect_float_argument(graph, arguments, 0)?;
    let result = emit(&mut graph.b, argument);
    Ok(graph.b.tag_float(result).into())
}

/// A function of one float that compiled code calls.
fn call_float_function(
    graph: &mut GraphBuilder,
    arguments: &[AbstractValue],
    function: OfFloat,
) -> Lowering<AbstractValue> {
    let argument = expect_float_argument(graph, arguments, 0)?;
    let result = graph.b.call_helper(helpers::declare_float_function(function.function()), [argument]);
    Ok(graph.b.tag_float(result).into())
}

/// `sin` or `cos`, for an angle that the shared range reduction covers.
fn apply_periodic_function(
    graph: &mut GraphBuilder,
    arguments: &[AbstractValue],
    emit: fn(&mut Builder, V) -> V,
) -> Lowering<AbstractValue> {
    let angle = expect_float_argument(graph, arguments, 0)?;
    let (magnitude, limit) = (graph.b.fabs(angle), graph.b.float(elementary::REDUCIBLE));
    let is_reducible = graph.b.flt(magnitude, limit);
    check(graph, is_reducible);
    let result = emit(&mut graph.b, angle);
    Ok(graph.b.tag_float(result).into())
}

fn lower_atan(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering<AbstractValue> {
    let rise = expect_float_argument(graph, arguments, 0)?;
    let run = if arguments.len() == 1 { graph.b.float(1.0) } else { expect_float_argument(graph, arguments, 1)? };
    let angle = graph.b.call_helper(helpers::ATAN2, [rise, run]);
    Ok(graph.b.tag_float(angle).into())
}

fn lower_pow(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering<AbstractValue> {
    let (base, exponent) = (expect_float_argument(graph, arguments, 0)?, expect_float_argument(graph, arguments, 1)?);
    let power = apply_to_floats(graph, arithmetic::Operator::Pow, base, exponent);
    Ok(graph.b.tag_float(power).into())
}

fn lower_abs(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering<AbstractValue> {
    let number = expect_number_argument(graph, arguments, 0)?;
    let (is_int, float) = (graph.b.has_type(number, Ty::INT), graph.b.bits_to_float(number.payload));
    let (int, float) = (graph.b.abs(number.payload), graph.b.fabs(float));
    let (int, float) = (graph.b.tag_int(int), graph.b.tag_float(float));
    Ok(graph.b.select_number(is_int, int, float).into())
}

/// `floor` or `ceil`, where the result fits an integer.
fn round_to_integer(
    graph: &mut GraphBuilder,
    arguments: &[AbstractValue],
    round: fn(&mut Builder, V) -> V,
) -> Lowering<AbstractValue> {
    let number = expect_number_argument(graph, arguments, 0)?;
    let (is_int, float) = (graph.b.has_type(number, Ty::INT), graph.b.bits_to_float(number.payload));
    let rounded = round(&mut graph.b, float);
    let (fits, int) = (graph.b.fits_integer(float), graph.b.float_to_int(rounded));
    let converts = graph.b.or(is_int, fits);
    check(graph, converts);
    let int = graph.b.select(is_int, number.payload, int);
    Ok(graph.b.tag_int(int).into())
}

/// `min`, or `max` if `is_max`.
fn select_extremum(graph: &mut GraphBuilder, arguments: &[AbstractValue], is_max: bool) -> Lowering<AbstractValue> {
    let mut best = expect_number_argument(graph, arguments, 0)?;
    for index in 1..arguments.len() {
        let next = expect_number_argument(graph, arguments, index)?;
        best = select_extremum_of_pair(graph, is_max, best, next);
    }
    Ok(best.into())
}

/// The later number wins only if it is strictly beyond the earlier.
fn select_extremum_of_pair(
    graph: &mut GraphBuilder,
    largest: bool,
    best: MaterializedValue,
    next: MaterializedValue,
) -> MaterializedValue {
    if (best.ty, next.ty) == (Ty::INT, Ty::INT) {
        let int = graph.b.binary(if largest { BinaryOp::Max } else { BinaryOp::Min }, best.payload, next.payload);
        return graph.b.tag_int(int);
    }
    let (low, high) = if largest { (best, next) } else { (next, best) };
    let is_beyond = compare_numbers(graph, Comparison::Less, low, high);
    graph.b.select_number(is_beyond, next, best)
}

fn lower_fmod(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering<AbstractValue> {
    let seen = [0, 1].map(|index| get_seen_argument(graph, index));
    if seen.contains(&Ty::FLOAT) {
        let (dividend, divisor) =
            (expect_number_argument(graph, arguments, 0)?, expect_number_argument(graph, arguments, 1)?);
        require(dividend.ty == Ty::FLOAT || divisor.ty == Ty::FLOAT)?;
        let operands = [dividend, divisor].map(|number| graph.b.convert_to_float(number));
        let remainder = graph.b.call_helper(helpers::FLOAT_REMAINDER, operands);
        return Ok(graph.b.tag_float(remainder).into());
    }
    require(seen == [Ty::INT; 2])?;
    let (dividend, divisor) =
        (expect_type(graph, arguments[0], Ty::INT)?.payload, expect_type(graph, arguments[1], Ty::INT)?.payload);
    // With these signs, truncating and rounding down agree.
    let zero = graph.b.int(0);
    let (is_natural, is_positive) = (graph.b.le(zero, dividend), graph.b.lt(zero, divisor));
    let agree = graph.b.and(is_natural, is_positive);
    check(graph, agree);
    let remainder = graph.b.floor_mod(dividend, divisor);
    Ok(graph.b.tag_int(remainder).into())
}

fn lower_tointeger(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering<AbstractValue> {
    let int = expect_integer_argument(graph, arguments, 0)?;
    Ok(graph.b.tag_int(int).into())
}

fn lower_ult(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering<AbstractValue> {
    let (left, right) = (expect_integer_argument(graph, arguments, 0)?, expect_integer_argument(graph, arguments, 1)?);
    let is_below = graph.b.below(left, right);
    Ok(graph.b.tag_bool(is_below).into())
}

fn lower_math_type(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering<AbstractValue> {
    let number = expect_number_argument(graph, arguments, 0)?;
    let is_int = graph.b.has_type(number, Ty::INT);
    let [int, float] = ["integer", "float"].map(|name| graph.embed_name(name));
    let (name, proof) = (graph.b.select(is_int, int, float), graph.b.always());
    Ok(graph.b.tag_payload(name, Ty::STRING, proof).into())
}

fn lower_random(graph: &mut GraphBuilder, arguments: &[AbstractValue]) -> Lowering<MaterializedValue> {
    let generator = graph.vm.generator.as_mut().map(std::ptr::from_mut).or_decline()?;
    let generator = graph.b.embed_address(generator);
    let number = if arguments.is_empty() {
        let float = graph.b.call_helper(helpers::RANDOM_FLOAT, [generator]);
        graph.b.tag_float(float)
    } else {
        let low = if arguments.len() == 2 { expect_integer_argument(graph, arguments, 0)? } else { graph.b.int(1) };
        let high = expect_integer_argument(graph, arguments, arguments.len() - 1)?;
        let (is_interval, span) = (graph.b.le(low, high), graph.b.sub(high, low));
        check(graph, is_interval);
        let above = graph.b.call_helper(helpers::RANDOM_UP_TO, [generator, span]);
        let int = graph.b.add(low, above);
        graph.b.tag_int(int)
    };
    graph.state.record_side_effect();
    Ok(number)
}
