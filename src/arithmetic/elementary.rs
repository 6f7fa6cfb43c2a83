//! `exp`, `log`, `sin`, `cos` and the usual case of `%`, each written once for every tier.
//!
//! The interpreter runs them on `f64` and the compilers emit them as IR, so all tiers give the same bits. They are
//! free of branches and tables, use only operations that AVX2 has in every lane, and stay within 1 ULP. Each
//! polynomial is a minimax fit of the function's relative error.

use super::{Arithmetic, Direct};

/// [`sin_of`] and [`cos_of`] hold for arguments up to this size. The multiple of π/2 then fits in 20 bits, so its
/// products with the 33-bit pieces of π/2 are exact.
pub const REDUCIBLE: f64 = 1e6;

/// Writes float arithmetic as an expression. `[c]` is a constant, and each operation stands in parentheses.
macro_rules! calculate {
    ($m:ident, [$constant:expr]) => { $m.constant($constant) };
    ($m:ident, ($($inner:tt)+)) => { calculate!($m, $($inner)+) };
    ($m:ident, $a:tt + $b:tt) => { calculate!(@apply $m, add, $a, $b) };
    ($m:ident, $a:tt - $b:tt) => { calculate!(@apply $m, sub, $a, $b) };
    ($m:ident, $a:tt * $b:tt) => { calculate!(@apply $m, mul, $a, $b) };
    ($m:ident, $a:tt / $b:tt) => { calculate!(@apply $m, div, $a, $b) };
    ($m:ident, $a:tt == $b:tt) => { calculate!(@apply $m, equal, $a, $b) };
    ($m:ident, $a:tt < $b:tt) => { calculate!(@apply $m, less, $a, $b) };
    ($m:ident, if $condition:tt then $a:tt else $b:tt) => {{
        let (condition, a, b) = (calculate!($m, $condition), calculate!($m, $a), calculate!($m, $b));
        $m.select(condition, a, b)
    }};
    ($m:ident, $name:ident) => { $name };
    (@apply $m:ident, $method:ident, $a:tt, $b:tt) => {{
        let (a, b) = (calculate!($m, $a), calculate!($m, $b));
        $m.$method(a, b)
    }};
}

const FRACTION_BITS: u32 = 52;
const EXPONENT_BIAS: f64 = 1023.0;
const SIGN: u64 = 1 << 63;
/// Floats from here to twice this are integers, held in their low bits.
const INTEGERS: f64 = (1u64 << FRACTION_BITS) as f64;
/// Adding this rounds a small number of either sign to an integer.
const ROUNDER: f64 = 1.5 * INTEGERS;
/// ln 2 as a sum. The first part has 40 bits, so its product with any exponent is exact.
const LN_2: [f64; 2] = [0.6931471805592082, 7.371002565167799e-13];

/// Evaluates a polynomial as a tree in `x`, `x²` and `x⁴`, whose chain is shorter than Horner's.
#[inline(always)]
fn polynomial<M: Arithmetic>(m: &mut M, x: M::Float, square: M::Float, coefficients: &[f64]) -> M::Float {
    let pair = |m: &mut M, at: usize| match coefficients.get(at + 1) {
        Some(&slope) => calculate!(m, (x * [slope]) + [coefficients[at]]),
        None => m.constant(coefficients[at]),
    };
    let group = |m: &mut M, at: usize| {
        let low = pair(m, at);
        if at + 2 >= coefficients.len() {
            return low;
        }
        let high = pair(m, at + 2);
        calculate!(m, (square * high) + low)
    };
    let fourth = m.mul(square, square);
    let groups = coefficients.len().div_ceil(4);
    let mut sum = group(m, (groups - 1) * 4);
    for index in (0..groups - 1).rev() {
        let low = group(m, index * 4);
        sum = calculate!(m, (fourth * sum) + low);
    }
    sum
}

/// `e^x`, as `2^k e^r` with `|r| <= ln(2)/2`.
#[inline(always)]
pub fn exp_of<M: Arithmetic>(m: &mut M, x: M::Float) -> M::Float {
    /// `(e^r - 1 - r) / r²`.
    const CURVE: [f64; 10] = [
        0.5000000000000011,
        0.16666666666666421,
        0.041666666666530114,
        0.0083333333334884,
        0.0013888888943627959,
        0.0001984126952094245,
        2.4801493110290172e-05,
        2.7557572562064028e-06,
        2.763024205257298e-07,
        2.5004708171325633e-08,
    ];
    // Past these bounds the result is already zero or infinite. A NaN passes through.
    let x = calculate!(m, if (x < [-746.0]) then [-746.0] else x);
    let x = calculate!(m, if ([710.0] < x) then [710.0] else x);
    let rounder = ROUNDER + 2.0 * EXPONENT_BIAS;
    let rounded = calculate!(m, (x * [std::f64::consts::LOG2_E]) + [rounder]);
    let k = calculate!(m, rounded - [rounder]);
    let high = calculate!(m, x - (k * [LN_2[0]]));
    let low = calculate!(m, k * [LN_2[1]]);
    let r = m.sub(high, low);
    let square = m.mul(r, r);
    let curve = polynomial(m, r, square, &CURVE);
    // What `1 + high` rounds away joins the small terms, so that the result is nearly always the nearest float.
    let head = calculate!(m, high + [1.0]);
    let reduced = calculate!(m, ((square * curve) + ((([1.0] - head) + high) - low)) + head);

    // 2^k may not be a float, so it is applied in two halves, each with one of the two biases.
    let exponents = m.bits_of(rounded);
    let first = m.shift_right(exponents, 1);
    let second = m.int_sub(exponents, first);
    [first, second].into_iter().fold(reduced, |product, exponent| {
        let bits = m.shift_left(exponent, FRACTION_BITS);
        let scale = m.float_of(bits);
        m.mul(product, scale)
    })
}

/// The natural logarithm, as `k ln 2 + 2 atanh(s)`, where `x = 2^k (1 + f)` and `s = f / (2 + f)`.
#[inline(always)]
pub fn log_of<M: Arithmetic>(m: &mut M, x: M::Float) -> M::Float {
    /// `(2 atanh(s) / s - 2) / s²`, in `s²`.
    const CURVE: [f64; 7] = [
        0.6666666666666734,
        0.399999999994142,
        0.2857142874251135,
        0.2222219855909247,
        0.18183565121119727,
        0.15314028747205932,
        0.14796181663558045,
    ];
    const LOWEST: u64 = std::f64::consts::FRAC_1_SQRT_2.to_bits();
    const BIAS: f64 = INTEGERS + EXPONENT_BIAS;

    let subnormal = calculate!(m, x < [f64::MIN_POSITIVE]);
    let normal = calculate!(m, if subnormal then (x * [INTEGERS]) else x);
    // The offset carries into the exponent at √2, which leaves 1 + f between √½ and √2.
    let bits = m.bits_of(normal);
    let bits = m.offset(bits, 1f64.to_bits() - LOWEST);
    let fraction = m.mask(bits, (1 << FRACTION_BITS) - 1);
    let fraction = m.offset(fraction, LOWEST);
    let fraction = m.float_of(fraction);
    let exponent = m.shift_right(bits, FRACTION_BITS);
    let exponent = m.offset(exponent, INTEGERS.to_bits());
    let exponent = m.float_of(exponent);
    let k = calculate!(m, exponent - (if subnormal then [BIAS + f64::from(FRACTION_BITS)] else [BIAS]));
    // The rest of the sum is always finite, so a special result only has to replace `k`.
    let k = calculate!(m, if (x < [f64::INFINITY]) then k else x);
    let k = calculate!(m, if ([0.0] < x) then k else (if (x == [0.0]) then [f64::NEG_INFINITY] else [f64::NAN]));

    let f = calculate!(m, fraction - [1.0]);
    let s = calculate!(m, f / (fraction + [1.0]));
    let z = m.mul(s, s);
    let square = m.mul(z, z);
    let curve = polynomial(m, z, square, &CURVE);
    // 2s = f - f²/2 + s f²/2, which keeps the rounding of `s` out of the two largest terms.
    let half_square = calculate!(m, (f * [0.5]) * f);
    let small = calculate!(m, (s * ((z * curve) + half_square)) + (k * [LN_2[1]]));
    calculate!(m, ((small - half_square) + f) + (k * [LN_2[0]]))
}

/// `sin(x + quarter_turns π/2)` for `x >= 0`, with its sign flipped if the top bit of `flip` is set.
#[inline(always)]
fn wave<M: Arithmetic>(m: &mut M, x: M::Float, quarter_turns: f64, flip: Option<M::Int>) -> M::Float {
    /// π/2 as a sum. All parts but the last have 33 bits.
    const HALF_PI: [f64; 4] = [1.5707963267341256, 6.077100506303966e-11, 2.0222662487111665e-21, 8.4784276603689e-32];
    /// `(sin(r) - r) / r³`, in `r²`.
    const SINE: [f64; 6] = [
        -0.16666666666666632,
        0.00833333333332241,
        -0.00019841269829805116,
        2.75573136912383e-06,
        -2.5050758036776896e-08,
        1.5896792284385114e-10,
    ];
    /// `(cos(r) - 1 + r²/2) / r⁴`, in `r²`.
    const COSINE: [f64; 6] = [
        0.0416666666666666,
        -0.0013888888888874123,
        2.480158728948133e-05,
        -2.755731435219825e-07,
        2.0875723267147553e-09,
        -1.135964801259418e-11,
    ];
    let rounded = calculate!(m, (x * [std::f64::consts::FRAC_2_PI]) + [ROUNDER + quarter_turns]);
    let k = calculate!(m, rounded - [ROUNDER + quarter_turns]);
    // The reduced argument is `r + tail`, where `tail` gathers what the subtractions rounded away.
    let mut r = calculate!(m, x - (k * [HALF_PI[0]]));
    let [lost, more_lost] = [HALF_PI[1], HALF_PI[2]].map(|part| {
        let (before, product) = (r, calculate!(m, k * [part]));
        r = m.sub(before, product);
        calculate!(m, (before - r) - product)
    });
    let tail = calculate!(m, (lost + more_lost) - (k * [HALF_PI[3]]));

    let z = m.mul(r, r);
    let square = m.mul(z, z);
    let half = calculate!(m, z * [0.5]);
    let head = calculate!(m, [1.0] - half);
    let (sine, cosine) = (polynomial(m, z, square, &SINE), polynomial(m, z, square, &COSINE));
    let sine = calculate!(m, (((z * r) * sine) + (tail * head)) + r);
    let cosine = calculate!(m, ((square * cosine) + ((([1.0] - head) - half) - (r * tail))) + head);

    let quadrant = m.bits_of(rounded);
    let odd = m.mask(quadrant, 1);
    let is_even = m.is_zero(odd);
    let magnitude = m.select(is_even, sine, cosine);
    let sign = m.shift_left(quadrant, 62);
    let sign = flip.map_or(sign, |flip| m.bit_xor(sign, flip));
    let (sign, bits) = (m.mask(sign, SIGN), m.bits_of(magnitude));
    let bits = m.bit_xor(bits, sign);
    m.float_of(bits)
}

/// The sine of a number no larger than [`REDUCIBLE`].
#[inline(always)]
pub fn sin_of<M: Arithmetic>(m: &mut M, x: M::Float) -> M::Float {
    let (size, sign) = (m.abs(x), m.bits_of(x));
    wave(m, size, 0.0, Some(sign))
}

/// The cosine of a number no larger than [`REDUCIBLE`].
#[inline(always)]
pub fn cos_of<M: Arithmetic>(m: &mut M, x: M::Float) -> M::Float {
    let size = m.abs(x);
    wave(m, size, 1.0, None)
}

/// `a % b` without a loop over the quotient's bits, and whether that applies: `b` is positive, and the quotient is
/// under 2^26. The divisor is split so that both its products with the quotient are exact, and then so is the result.
#[inline(always)]
pub fn near_modulo_of<M: Arithmetic>(m: &mut M, a: M::Float, b: M::Float) -> (M::Float, [M::Bool; 2]) {
    const LOW_BITS: u32 = 26;
    /// Below this, no product overflows.
    const LARGEST_DIVISOR: f64 = 1e290;
    let (size, divisor_bits) = (m.abs(a), m.bits_of(b));
    let applies = [calculate!(m, size < (b * [f64::from(1 << LOW_BITS)])), calculate!(m, b < [LARGEST_DIVISOR])];
    let (quotient, high) = (m.div(size, b), m.mask(divisor_bits, u64::MAX << LOW_BITS));
    let (quotient, high) = (m.floor_in_range(quotient), m.float_of(high));
    let rest = calculate!(m, (size - (quotient * high)) - (quotient * (b - high)));
    // The quotient may have been rounded up to a whole number.
    let rest = calculate!(m, if (rest < [0.0]) then (rest + b) else rest);
    (modulo_from(m, rest, a, b), applies)
}

/// Whether `b` is 1, 2, 4 or a higher power.
#[cfg(feature = "jit")]
pub fn is_power_of_two(b: f64) -> bool {
    (1.0..f64::INFINITY).contains(&b) && b.to_bits().trailing_zeros() >= FRACTION_BITS
}

/// `a % b` for any `a`, where [`is_power_of_two`] holds of `b`, so that each step is exact.
#[cfg(feature = "jit")]
pub fn power_modulo_of<M: Arithmetic>(m: &mut M, a: M::Float, b: M::Float) -> M::Float {
    let size = m.abs(a);
    let quotient = m.div(size, b);
    let quotient = m.floor(quotient);
    let rest = calculate!(m, size - (quotient * b));
    modulo_from(m, rest, a, b)
}

/// `a % b`, given `|a| % b`.
#[inline(always)]
fn modulo_from<M: Arithmetic>(m: &mut M, rest: M::Float, a: M::Float, b: M::Float) -> M::Float {
    let bits = m.bits_of(a);
    let (rest, sign) = (m.bits_of(rest), m.mask(bits, SIGN));
    let signed = m.bit_xor(rest, sign);
    let signed = m.float_of(signed);
    calculate!(m, if (signed < [0.0]) then (signed + b) else signed)
}

#[inline(always)]
pub fn near_modulo(a: f64, b: f64) -> Option<f64> {
    let (result, applies) = near_modulo_of(&mut Direct, a, b);
    (applies == [true; 2]).then_some(result)
}

pub fn exp(x: f64) -> f64 {
    exp_of(&mut Direct, x)
}

pub fn log(x: f64) -> f64 {
    log_of(&mut Direct, x)
}

pub fn sin(x: f64) -> f64 {
    if x.abs() <= REDUCIBLE { sin_of(&mut Direct, x) } else { x.sin() }
}

pub fn cos(x: f64) -> f64 {
    if x.abs() <= REDUCIBLE { cos_of(&mut Direct, x) } else { x.cos() }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Unary = fn(f64) -> f64;
    const FUNCTIONS: [(&str, Unary, Unary); 4] =
        [("exp", exp, f64::exp), ("log", log, f64::ln), ("sin", sin, f64::sin), ("cos", cos, f64::cos)];

    /// The C library rounds nearly always correctly, so a result within 1 ULP is its result or a neighbour.
    fn assert_close(x: f64) {
        for (name, ours, reference) in FUNCTIONS {
            let (got, expected) = (ours(x), reference(x));
            let close = got.to_bits().abs_diff(expected.to_bits()) <= 1 || got.is_nan() && expected.is_nan();
            assert!(close, "{name}({x:e}) is {got:e}, not {expected:e}");
        }
    }

    #[test]
    fn special_values_are_exact() {
        for x in [0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, -f64::NAN] {
            for (name, ours, reference) in FUNCTIONS {
                assert_eq!(format!("{:?}", ours(x)), format!("{:?}", reference(x)), "{name}({x})");
            }
        }
        assert_eq!((log(1.0).to_bits(), log(std::f64::consts::E)), (0, 1.0));
        assert_eq!((exp(1.0), exp(709.79), exp(-745.2)), (std::f64::consts::E, f64::INFINITY, 0.0));
    }

    /// Scripts count digits with `log(x) / log(base)`, which a different last place would change.
    #[test]
    fn logarithms_of_round_numbers_match_the_c_library() {
        for x in (0..60).map(|power| 2f64.powi(power)).chain((0..20).map(|power| 10f64.powi(power))) {
            assert_eq!(log(x), x.ln(), "log({x})");
        }
    }

    #[test]
    fn every_magnitude_is_within_one_ulp() {
        for step in 0..200_000u64 {
            let bits = step.wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let unit = (bits as i64) as f64 / i64::MAX as f64;
            let samples = [f64::from_bits(bits), f64::from_bits(bits >> 12), 1.0 + unit / 2.0, unit * 750.0];
            samples.into_iter().chain([unit * 4.0, unit * REDUCIBLE]).for_each(assert_close);
        }
    }

    #[test]
    fn the_floats_nearest_each_multiple_of_half_pi_are_within_one_ulp() {
        for multiple in 1..(REDUCIBLE / std::f64::consts::FRAC_PI_2) as u32 {
            let x = f64::from(multiple) * std::f64::consts::FRAC_PI_2;
            [x.next_down(), x, x.next_up()].into_iter().for_each(assert_close);
        }
    }
}
