//! `table.sort`.

use super::quicksort::{self, Sequence};
use super::{find_plain_range, get, mutable_list, native, plain, set};
use crate::heap::{ElementKind, Gc, Table, Value};
use crate::runtime::{Call, Raised, Result, Returned, Vm};
use crate::stdlib::support::CallExt;

/// Rust's sort cannot look for a stop, so it gets ranges that it finishes in a millisecond or two.
const LONGEST_UNPOLLED: usize = 1 << 14;

pub fn sort(call: &mut Call) -> Result<Returned> {
    if let Some(list) = native::as_list(call.vm, call.arg(1)) {
        return native::sort(call, list);
    }
    let (list, length) = mutable_list(call)?;
    if length > 1 {
        let order = check_order(call, length)?;
        let elements = find_plain_range(list, 1, length as usize).filter(|_| order.is_nil());
        match elements.and_then(|(table, range)| Some((table, table.get_element_kind(range)?))) {
            Some((table, kind)) => {
                quicksort::sort(&mut UniformList { vm: call.vm, table, kind }, 0, length as usize - 1)?;
            }
            None => quicksort::sort(&mut AnyList { vm: call.vm, list, order }, 1, length as usize)?,
        }
    }
    Ok(Returned::NONE)
}

/// The order function, or nil, for a list of `length` elements.
pub fn check_order(call: &mut Call, length: i64) -> Result<Value> {
    call.require(length < i32::MAX.into(), 1, "array too big")?;
    let order = call.arg(2);
    if order.is_nil() || order.as_function().is_some() { Ok(order) } else { Err(call.expected(2, "function")) }
}

#[inline(always)]
pub fn compare(vm: &mut Vm, order: Value, pair: [Value; 2]) -> Result<bool> {
    if order.is_nil() { vm.less_than(pair[0], pair[1]) } else { Ok(vm.call(order, &pair)?.is_truthy()) }
}

pub fn invalid_order(vm: &mut Vm) -> Raised {
    vm.fail("invalid order function for sorting")
}

/// The array part of a plain table whose elements are all of one kind, indexed from 0. No script runs while it is sorted.
struct UniformList<'a> {
    vm: &'a mut Vm,
    table: Gc<Table>,
    kind: ElementKind,
}

impl Sequence for UniformList<'_> {
    type Error = Raised;

    #[inline(always)]
    fn less(&mut self, left: usize, right: usize) -> Result<bool> {
        self.vm.check_stop()?;
        let (left, right) = (self.table.get_element(left), self.table.get_element(right));
        Ok(match self.kind {
            ElementKind::Int => (left.payload() as i64) < right.payload() as i64,
            ElementKind::Float => f64::from_bits(left.payload()) < f64::from_bits(right.payload()),
            ElementKind::String => left.as_string().zip(right.as_string()).is_some_and(|(a, b)| a.compare(b).is_lt()),
        })
    }

    #[inline(always)]
    fn swap(&mut self, left: usize, right: usize) -> Result<()> {
        self.table.swap_elements(&mut self.vm.heap, left, right);
        Ok(())
    }

    fn invalid_order(&mut self) -> Raised {
        invalid_order(self.vm)
    }

    fn take_over(&mut self, low: usize, high: usize) -> Result<bool> {
        let range = low..high + 1;
        let is_long = |offset| self.table.get_element(offset).as_string().is_some_and(|text| !text.is_short());
        if range.len() > LONGEST_UNPOLLED || self.kind == ElementKind::String && range.clone().any(is_long) {
            return Ok(false);
        }
        self.table.sort_elements(&mut self.vm.heap, range, self.kind);
        self.vm.check_stop().map(|()| true)
    }
}

/// Any list, which the order function and metamethods may change while it is sorted.
struct AnyList<'a> {
    vm: &'a mut Vm,
    list: Value,
    order: Value,
}

impl AnyList<'_> {
    #[inline(always)]
    fn pair(&mut self, left: usize, right: usize) -> Result<[Value; 2]> {
        if let Some(table) = plain(self.list) {
            return Ok([table.get_int(left as i64), table.get_int(right as i64)]);
        }
        let first = get(self.vm, self.list, left as i64)?;
        Ok([first, self.vm.keeping(&[first], |vm| get(vm, self.list, right as i64))?])
    }
}

impl Sequence for AnyList<'_> {
    type Error = Raised;

    #[inline]
    fn less(&mut self, left: usize, right: usize) -> Result<bool> {
        self.vm.check_stop()?;
        let pair = self.pair(left, right)?;
        compare(self.vm, self.order, pair)
    }

    #[inline]
    fn swap(&mut self, left: usize, right: usize) -> Result<()> {
        let (pair, list) = (self.pair(left, right)?, self.list);
        let store =
            |vm: &mut Vm| set(vm, list, left as i64, pair[1]).and_then(|()| set(vm, list, right as i64, pair[0]));
        if plain(list).is_some() { store(self.vm) } else { self.vm.keeping(&pair, store) }
    }

    fn invalid_order(&mut self) -> Raised {
        invalid_order(self.vm)
    }
}
