//! Tests and comparisons, each fused with its branch.

use super::arithmetic::{note_overload, typed_pair};
use super::at::At;
use super::kind::{self, CONSTANT, EITHER, IN_SLOT, Kind};
use super::node::{Exec, Flow, case, settled};
use super::profile::number_pair;
use super::{Comparison, Op, Operand, seen};
use crate::arithmetic::compare_numbers;
use crate::heap::{Event, Gc, Table, Value, tag};
use crate::runtime::Result;

const EQUAL: u8 = Comparison::Equal as u8;
const LESS: u8 = Comparison::Less as u8;
const LESS_OR_EQUAL: u8 = Comparison::LessOrEqual as u8;

#[inline(always)]
pub(super) fn not(at: &mut At<kind::Not>) -> Flow {
    let kind::Not { to, from } = at.operands();
    at.give(to, Value::bool(!at.get(from).is_truthy()))
}

#[inline(always)]
fn test<const WHEN: bool>(at: &mut At<kind::Test>) -> Flow {
    let kind::Test { value, target, .. } = at.operands();
    at.branch(at.get(value).is_truthy() == WHEN, target)
}

pub(super) fn test_any(at: &mut At<kind::Test>) -> Flow {
    let kind::Test { when, .. } = at.operands();
    if when { test::<true>(at) } else { test::<false>(at) }
}

#[inline(always)]
fn holds<const COMPARISON: u8>(left: Value, right: Value) -> Option<bool> {
    let (ints, floats) = (left.as_int().zip(right.as_int()), left.as_float().zip(right.as_float()));
    Some(match (COMPARISON, ints, floats) {
        (EQUAL, Some((a, b)), _) => a == b,
        (LESS, Some((a, b)), _) => a < b,
        (_, Some((a, b)), _) => a <= b,
        (EQUAL, _, Some((a, b))) => a == b,
        (LESS, _, Some((a, b))) => a < b,
        (_, _, Some((a, b))) => a <= b,
        _ => compare_numbers(left, right)?.is_some_and(|order| match COMPARISON {
            EQUAL => order.is_eq(),
            LESS => order.is_lt(),
            _ => order.is_le(),
        }),
    })
}

#[inline(always)]
fn typed<const COMPARISON: u8, const WHEN: bool, const PAIR: u16, const LEFT: u8, const RIGHT: u8>(
    at: &mut At<kind::Compare<LEFT, RIGHT>>,
) -> Option<Flow> {
    let kind::Compare { left, right, target, .. } = at.operands();
    let (left, right) = typed_pair::<PAIR, LEFT, RIGHT>(at, left, right)?;
    Some(at.branch(holds::<COMPARISON>(left, right)? == WHEN, target))
}

#[inline(always)]
fn any_numbers<const COMPARISON: u8, const WHEN: bool, const LEFT: u8, const RIGHT: u8>(
    at: &mut At<kind::Compare<LEFT, RIGHT>>,
) -> Option<Flow> {
    let kind::Compare { left, right, target, .. } = at.operands();
    Some(at.branch(holds::<COMPARISON>(at.operand(left), at.operand(right))? == WHEN, target))
}

/// Against nil, a boolean or a short string.
#[inline(always)]
fn identical<const WHEN: bool>(at: &mut At<kind::Compare<IN_SLOT, CONSTANT>>) -> Flow {
    let kind::Compare { left, target, .. } = at.operands();
    at.branch(at.operand(left).is(at.node().constant) == WHEN, target)
}

fn may_overload_equality(table: Gc<Table>) -> bool {
    table.metatable().is_some_and(|metatable| metatable.shape().may_hold(Event::Eq))
}

/// Any two values that need no metamethod and no look at their contents.
#[inline(always)]
fn equal_by_bits<const WHEN: bool>(at: &mut At<kind::Compare<IN_SLOT, EITHER>>) -> Option<Flow> {
    let kind::Compare { left, right, target, .. } = at.operands();
    let (left, right) = (at.operand(left), at.operand(right));
    let equal = match left.tag() {
        _ if left.tag() != right.tag() => {
            (left.tag().min(right.tag()) < tag::NATIVE && !(left.is_number() && right.is_number())).then_some(false)?
        }
        tag::FLOAT => left.as_float() == right.as_float(),
        _ if left.payload() == right.payload() => true,
        tag::TABLE => {
            (!may_overload_equality(left.as_table()?) && !may_overload_equality(right.as_table()?)).then_some(false)?
        }
        tag::STRING => left.as_string()?.is_short().then_some(false)?,
        tag::USERDATA | tag::NATIVE.. => return None,
        _ => false,
    };
    Some(at.branch(equal == WHEN, target))
}

pub(super) fn general(at: &mut At<kind::Compare>) -> Result<Flow> {
    let kind::Compare { comparison, when, left, right, target } = at.operands();
    let (left, right) = (at.operand(left), at.operand(right));
    let holds = match comparison {
        Comparison::Equal => at.stop().equals(left, right)?,
        Comparison::Less => at.stop().less_than(left, right)?,
        Comparison::LessOrEqual => at.stop().less_or_equal(left, right)?,
    };
    Ok(at.branch(holds == when, target))
}

fn by_types<const COMPARISON: u8, const WHEN: bool, const LEFT: u8, const RIGHT: u8>(met: u16) -> Exec {
    match met {
        seen::INTS => case!(typed::<COMPARISON, WHEN, { seen::INTS }, LEFT, RIGHT>),
        seen::FLOATS => case!(typed::<COMPARISON, WHEN, { seen::FLOATS }, LEFT, RIGHT>),
        _ if COMPARISON == EQUAL && met & !seen::NUMBERS != 0 => settled!(equal_by_bits::<WHEN>),
        _ => settled!(any_numbers::<COMPARISON, WHEN, LEFT, RIGHT>),
    }
}

fn by_forms<const COMPARISON: u8, const WHEN: bool>(met: u16, left: Operand, right: Operand) -> Exec {
    match (left, right) {
        (Operand::Constant, _) => by_types::<COMPARISON, WHEN, CONSTANT, IN_SLOT>(met),
        (_, Operand::Constant) => by_types::<COMPARISON, WHEN, IN_SLOT, CONSTANT>(met),
        _ => by_types::<COMPARISON, WHEN, IN_SLOT, IN_SLOT>(met),
    }
}

fn note_operands(at: &mut At<impl Kind>, comparison: Comparison, left: Value, right: Value) {
    let event = [Event::Eq, Event::Lt, Event::Le][comparison as usize];
    let overloaded = !at.vm.binary_metamethod(event, left, right).is_nil();
    let flag = number_pair(left, right).or(match (left.kind(), right.kind()) {
        (tag::STRING, tag::STRING) => Some(seen::STRINGS),
        (tag::NATIVE, tag::NATIVE) if !overloaded => Some(seen::NATIVES),
        _ if comparison != Comparison::Equal => None,
        (tag::TABLE, tag::TABLE) if !overloaded => Some(seen::TABLES),
        (a, b) => (a != b || !matches!(a, tag::TABLE | tag::USERDATA | tag::NATIVE)).then_some(seen::IDENTITIES),
    });
    match flag {
        Some(flag) => at.node().see(flag),
        None => note_overload(at, [left, right]),
    }
    if flag == Some(seen::NATIVES) {
        at.record(|vm, profile| profile.note_overload(vm, [left, right]));
    }
}

pub(super) fn specialize(at: &mut At) -> Exec {
    let node = at.node();
    let chosen = match node.op {
        Op::Test { when: true, .. } => case!(test::<true>),
        Op::Test { when: false, .. } => case!(test::<false>),
        Op::Compare { comparison: Comparison::Equal, when, right: Operand::Constant, .. }
            if node.constant.equals_by_bits() =>
        {
            if when {
                case!(identical::<true>)
            } else {
                case!(identical::<false>)
            }
        }
        Op::Compare { comparison, when, left, right, .. } => {
            let inputs = at.cast::<kind::Compare>().operands();
            note_operands(at, comparison, at.operand(inputs.left), at.operand(inputs.right));
            let choose = match (comparison, when) {
                (Comparison::Equal, true) => by_forms::<EQUAL, true>,
                (Comparison::Equal, false) => by_forms::<EQUAL, false>,
                (Comparison::Less, true) => by_forms::<LESS, true>,
                (Comparison::Less, false) => by_forms::<LESS, false>,
                (Comparison::LessOrEqual, true) => by_forms::<LESS_OR_EQUAL, true>,
                (Comparison::LessOrEqual, false) => by_forms::<LESS_OR_EQUAL, false>,
            };
            choose(node.seen.get() & !seen::EXECUTED, left, right)
        }
        _ => return case!(not),
    };
    if at.vm.compiler.is_some() && !node.get_branch_history().is_full() { Exec::UNSETTLED } else { chosen }
}

impl Value {
    /// Whether only a value with the same bits is equal to this constant.
    pub fn equals_by_bits(self) -> bool {
        self.tag() <= tag::TRUE || self.as_string().is_some_and(|string| string.is_short())
    }
}
