//! Arithmetic, bitwise operators and concatenation.

use super::at::At;
use super::kind::{self, CONSTANT, EITHER, IN_SLOT, Input, Kind};
use super::node::{Exec, Flow, case, settled};
use super::profile::number_pair;
use super::{Operand, seen};
use crate::arithmetic::Operator::{self, *};
use crate::heap::{Value, tag};
use crate::runtime::Result;

const OPERATORS: [Operator; 14] =
    [Add, Sub, Mul, Div, Mod, Pow, FloorDiv, Neg, BitAnd, BitOr, BitXor, Shl, Shr, BitNot];

/// Both operands, if they are of the kinds that `PAIR` names.
#[inline(always)]
pub(super) fn typed_pair<const PAIR: u16, const LEFT: u8, const RIGHT: u8>(
    at: &At<impl Kind>,
    left: Input<LEFT>,
    right: Input<RIGHT>,
) -> Option<(Value, Value)> {
    let left_tag = if PAIR & (seen::INTS | seen::INT_FLOAT) != 0 { tag::INT } else { tag::FLOAT };
    let right_tag = if PAIR & (seen::INTS | seen::FLOAT_INT) != 0 { tag::INT } else { tag::FLOAT };
    let (left, right) = (at.payload(left, left_tag)?, at.payload(right, right_tag)?);
    let to_number = |tag, payload: u64| {
        if tag == tag::INT { Value::int(payload as i64) } else { Value::float(f64::from_bits(payload)) }
    };
    Some((to_number(left_tag, left), to_number(right_tag, right)))
}

#[inline(always)]
fn typed<const OPERATOR: usize, const PAIR: u16, const LEFT: u8, const RIGHT: u8>(
    at: &mut At<kind::Arith<LEFT, RIGHT>>,
) -> Option<Flow> {
    let kind::Arith { to, left, right, .. } = at.operands();
    let (left, right) = typed_pair::<PAIR, LEFT, RIGHT>(at, left, right)?;
    Some(at.give(to, OPERATORS[OPERATOR].on_numbers(left, right)?))
}

#[inline(always)]
fn any_numbers<const OPERATOR: usize, const LEFT: u8, const RIGHT: u8>(
    at: &mut At<kind::Arith<LEFT, RIGHT>>,
) -> Option<Flow> {
    let kind::Arith { to, left, right, .. } = at.operands();
    Some(at.give(to, OPERATORS[OPERATOR].on_numbers(at.operand(left), at.operand(right))?))
}

pub(super) fn general(at: &mut At<kind::Arith>) -> Result<Flow> {
    let kind::Arith { operator, to, left, right } = at.operands();
    let (left, right) = (at.operand(left), at.operand(right));
    let result = at.stop().arith(operator, left, right)?;
    Ok(at.give(to, result))
}

fn by_types<const OPERATOR: usize, const LEFT: u8, const RIGHT: u8>(met: u16) -> Exec {
    match met {
        seen::INTS => case!(typed::<OPERATOR, { seen::INTS }, LEFT, RIGHT>),
        _ if OPERATORS[OPERATOR].is_bitwise() => settled!(any_numbers::<OPERATOR, EITHER, EITHER>),
        seen::FLOATS => case!(typed::<OPERATOR, { seen::FLOATS }, LEFT, RIGHT>),
        seen::INT_FLOAT => case!(typed::<OPERATOR, { seen::INT_FLOAT }, LEFT, RIGHT>),
        seen::FLOAT_INT => case!(typed::<OPERATOR, { seen::FLOAT_INT }, LEFT, RIGHT>),
        _ => settled!(any_numbers::<OPERATOR, LEFT, RIGHT>),
    }
}

fn by_forms<const OPERATOR: usize>(met: u16, left: Operand, right: Operand) -> Exec {
    match (left, right) {
        (Operand::Constant, _) => by_types::<OPERATOR, CONSTANT, IN_SLOT>(met),
        (_, Operand::Constant) => by_types::<OPERATOR, IN_SLOT, CONSTANT>(met),
        _ => by_types::<OPERATOR, IN_SLOT, IN_SLOT>(met),
    }
}

/// Records an operator's operands if they are not both numbers.
pub(super) fn note_overload(at: &mut At<impl Kind>, operands: [Value; 2]) {
    at.node().see(seen::OTHER);
    at.record(|vm, profile| profile.note_overload(vm, operands));
}

pub(super) fn specialize(at: &mut At<kind::Arith>) -> Exec {
    let kind::Arith { operator, left, right, .. } = at.operands();
    let values = [at.operand(left), at.operand(right)];
    match number_pair(values[0], values[1]) {
        Some(pair) => at.node().see(pair),
        None => note_overload(at, values),
    }
    if !at.node().has_seen(seen::NUMBERS) {
        return Exec::GENERAL;
    }
    macro_rules! choices {
        ($($index:literal)*) => { [$(by_forms::<$index>),*] };
    }
    let choose = choices!(0 1 2 3 4 5 6 7 8 9 10 11 12 13)[operator as usize];
    choose(at.node().seen.get() & !seen::EXECUTED, left.get(), right.get())
}

pub(super) fn concat(at: &mut At<kind::Concat>) -> Result<Flow> {
    let kind::Concat { to, first, count } = at.operands();
    // A few of these in a row can make a great deal of garbage.
    at.stop().poll()?;
    let values = at.get_slots(first, count);
    match values {
        _ if values.iter().all(|value| value.get().is_text()) => at.node().see(seen::STRINGS),
        [left, right] if at.vm.compiler.is_some() => note_overload(at, [left.get(), right.get()]),
        _ => at.node().see(seen::OTHER),
    }
    let joined = at.stop().concat(values)?;
    Ok(at.give(to, joined))
}
