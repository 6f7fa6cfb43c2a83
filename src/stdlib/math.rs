//! The `math` library, with the functions of Lua 5.3 that `lua5.4` keeps.

use std::f64::consts::PI;

use super::Grants;
use super::support::{CallExt, library_entry, put, table_of};
use crate::arithmetic::{self, OfFloat, elementary};
use crate::heap::{Gc, Table, Value};
use crate::numeral;
use crate::platform::clock::get_unix_time;
use crate::runtime::{Call, Generator, Result, Returned, Vm, builtin};

/// A [`library_entry`] for a function of one float.
macro_rules! float_entry {
    ($name:literal, $function:expr) => {
        library_entry!($name, |call: &mut Call| Ok($function(call.number(1)?).into()))
    };
}

pub fn open(vm: &mut Vm, _: Grants) -> Result<Gc<Table>> {
    let atan = builtin!("math.atan", atan);
    let functions = [
        library_entry!("math.abs", abs),
        float_entry!("math.acos", OfFloat::Acos.function()),
        float_entry!("math.asin", OfFloat::Asin.function()),
        ("atan", atan),
        library_entry!("math.ceil", |call: &mut Call| round(call, f64::ceil)),
        float_entry!("math.cos", elementary::cos),
        float_entry!("math.deg", OfFloat::Degrees.function()),
        float_entry!("math.exp", elementary::exp),
        library_entry!("math.floor", |call: &mut Call| round(call, f64::floor)),
        library_entry!("math.fmod", fmod),
        library_entry!("math.log", log),
        library_entry!("math.max", extreme::<true>),
        library_entry!("math.min", extreme::<false>),
        library_entry!("math.modf", modf),
        float_entry!("math.rad", OfFloat::Radians.function()),
        library_entry!("math.random", random),
        library_entry!("math.randomseed", randomseed),
        float_entry!("math.sin", elementary::sin),
        float_entry!("math.sqrt", f64::sqrt),
        float_entry!("math.tan", OfFloat::Tan.function()),
        library_entry!("math.tointeger", tointeger),
        library_entry!("math.type", type_of),
        library_entry!("math.ult", ult),
        ("atan2", atan),
        float_entry!("math.cosh", OfFloat::Cosh.function()),
        library_entry!("math.frexp", frexp),
        library_entry!("math.ldexp", ldexp),
        float_entry!("math.log10", OfFloat::Log10.function()),
        library_entry!("math.pow", |call: &mut Call| Ok(arithmetic::power(call.number(1)?, call.number(2)?).into())),
        float_entry!("math.sinh", OfFloat::Sinh.function()),
        float_entry!("math.tanh", OfFloat::Tanh.function()),
    ];
    let library = table_of(vm, &functions)?;
    put(vm, library, "pi", PI)?;
    put(vm, library, "huge", f64::INFINITY)?;
    put(vm, library, "maxinteger", i64::MAX)?;
    put(vm, library, "mininteger", i64::MIN)?;
    Ok(library)
}

fn abs(call: &mut Call) -> Result<Returned> {
    match call.arg(1).as_int() {
        Some(int) => Ok(int.wrapping_abs().into()),
        None => Ok(call.number(1)?.abs().into()),
    }
}

/// A whole float as an integer if it fits in one.
#[inline(always)]
fn narrow(whole: f64) -> Value {
    Value::float(whole).as_whole().map_or(Value::float(whole), Value::int)
}

#[inline(always)]
fn round(call: &mut Call, to_whole: fn(f64) -> f64) -> Result<Returned> {
    match call.arg(1).as_int() {
        Some(int) => Ok(int.into()),
        None => Ok(narrow(to_whole(call.number(1)?)).into()),
    }
}

fn modf(call: &mut Call) -> Result<Returned> {
    if let Some(int) = call.arg(1).as_int() {
        return call.all(&[int.into(), 0.0.into()]);
    }
    let float = call.number(1)?;
    let whole = float.trunc();
    call.all(&[narrow(whole), Value::float(if whole == float { 0.0 } else { float - whole })])
}

fn fmod(call: &mut Call) -> Result<Returned> {
    let Some((dividend, divisor)) = call.arg(1).as_int().zip(call.arg(2).as_int()) else {
        return Ok(arithmetic::float_remainder(call.number(1)?, call.number(2)?).into());
    };
    call.require(divisor != 0, 2, "zero")?;
    Ok(dividend.wrapping_rem(divisor).into())
}

fn atan(call: &mut Call) -> Result<Returned> {
    let rise = call.number(1)?;
    Ok(arithmetic::angle(rise, if call.arg(2).is_nil() { 1.0 } else { call.number(2)? }).into())
}

fn log(call: &mut Call) -> Result<Returned> {
    let power = call.number(1)?;
    if call.arg(2).is_nil() {
        return Ok(elementary::log(power).into());
    }
    Ok(match call.number(2)? {
        2.0 => power.log2(),
        10.0 => power.log10(),
        base => power.ln() / base.ln(),
    }
    .into())
}

/// The first of the largest or the smallest arguments.
fn extreme<const LARGEST: bool>(call: &mut Call) -> Result<Returned> {
    call.any(1)?;
    let mut best = 1;
    for n in 2..call.count() + 1 {
        let (low, high) = if LARGEST { (call.arg(best), call.arg(n)) } else { (call.arg(n), call.arg(best)) };
        if call.vm.less_than(low, high)? {
            best = n;
        }
    }
    Ok(call.arg(best).into())
}

fn tointeger(call: &mut Call) -> Result<Returned> {
    Ok(call.any(1)?.coerce_to_number().and_then(Value::as_whole).into())
}

fn type_of(call: &mut Call) -> Result<Returned> {
    match call.any(1)? {
        value if value.as_int().is_some() => call.text(b"integer"),
        value if value.is_number() => call.text(b"float"),
        _ => Ok(Value::NIL.into()),
    }
}

fn ult(call: &mut Call) -> Result<Returned> {
    Ok(((call.int(1)? as u64) < call.int(2)? as u64).into())
}

/// A finite float's magnitude as `mantissa * 2^exponent`.
fn decompose(float: f64) -> (u64, i64) {
    let (biased, fraction) = (float.abs().to_bits() >> 52, float.to_bits() & ((1 << 52) - 1));
    (fraction | u64::from(biased != 0) << 52, biased.max(1) as i64 - 1075)
}

fn scale(float: f64, power: i64) -> f64 {
    let (mantissa, exponent) = decompose(float);
    if float.is_finite() { numeral::round_to_float(mantissa, exponent + power).copysign(float) } else { float }
}

fn ldexp(call: &mut Call) -> Result<Returned> {
    Ok(scale(call.number(1)?, (call.int(2)? as i32).into()).into())
}

fn frexp(call: &mut Call) -> Result<Returned> {
    let float = call.number(1)?;
    let (mantissa, exponent) = decompose(float);
    let power = if float.is_finite() && float != 0.0 { exponent + i64::from(mantissa.ilog2()) + 1 } else { 0 };
    call.all(&[scale(float, -power).into(), power.into()])
}

/// The time, and bits that differ from one call to the next.
#[cold]
fn arbitrary_seed() -> (i64, i64) {
    use std::hash::{BuildHasher, RandomState};
    (get_unix_time(), RandomState::new().hash_one(()) as i64)
}

#[inline]
fn generator(vm: &mut Vm) -> &mut Generator {
    vm.generator.get_or_insert_with(|| Generator::new(arbitrary_seed()))
}

fn random(call: &mut Call) -> Result<Returned> {
    let (low, high) = match call.count() {
        0 => return Ok(generator(call.vm).float().into()),
        1 => match call.int(1)? {
            0 => return Ok((generator(call.vm).bits() as i64).into()),
            high => (1, high),
        },
        2 => (call.int(1)?, call.int(2)?),
        _ => return Err(call.vm.fail("wrong number of arguments")),
    };
    call.require(low <= high, 1, "interval is empty")?;
    Ok(low.wrapping_add_unsigned(generator(call.vm).up_to(high.abs_diff(low))).into())
}

fn randomseed(call: &mut Call) -> Result<Returned> {
    let seed = if call.count() == 0 { arbitrary_seed() } else { (call.int(1)?, call.int_or(2, 0)?) };
    call.vm.generator = Some(Generator::new(seed));
    call.all(&[seed.0.into(), seed.1.into()])
}
