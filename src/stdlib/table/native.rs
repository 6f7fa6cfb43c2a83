//! The `table` library on native arrays and the host's lists, whose indices start at 0.

use super::quicksort::{self, Sequence};
use super::sort::{check_order, compare, invalid_order};
use crate::heap::Value;
use crate::interop;
use crate::pointer::Pointer;
use crate::runtime::{Call, Raised, Result, Returned, Vm};
use crate::stdlib::support::CallExt;

/// The view that `value` is, if that is such a list.
#[inline(always)]
pub fn as_list(vm: &Vm, value: Value) -> Option<Pointer> {
    let view = value.as_native()?;
    interop::is_list(vm, view).then_some(view)
}

fn get_length(vm: &mut Vm, list: Pointer) -> Result<i64> {
    interop::array_length(vm, list)?.map_or_else(|| super::length(vm, list.into()), |length| Ok(length as i64))
}

pub fn insert(call: &mut Call, list: Pointer) -> Result<Returned> {
    let length = get_length(call.vm, list)?;
    let index = match call.count() {
        2 => length,
        3 => call.int(2)?,
        _ => return Err(call.vm.fail("wrong number of arguments to 'insert'")),
    };
    call.require((0..=length).contains(&index), 2, "position out of bounds")?;
    let value = call.arg(call.count());
    interop::insert_element(call.vm, list, index as u64, value).map(|()| Returned::NONE)
}

pub fn remove(call: &mut Call, list: Pointer) -> Result<Returned> {
    let length = get_length(call.vm, list)?;
    let index = call.int_or(2, length - 1)?;
    if index == length || (length, index) == (0, -1) {
        return Ok(Value::NIL.into());
    }
    call.require((0..length).contains(&index), 2, "position out of bounds")?;
    interop::remove_element(call.vm, list, index as u64).map(Returned::from)
}

/// It sorts indices, and moves the elements only at the end, so an error leaves the list as it was.
pub fn sort(call: &mut Call, list: Pointer) -> Result<Returned> {
    let length = get_length(call.vm, list)?;
    if length > 1 {
        let order = check_order(call, length)?;
        let admitted = call.vm.heap.admit(length as usize * size_of::<u32>());
        call.vm.allocated(admitted)?;
        let mut indices: Vec<u32> = (0..length as u32).collect();
        quicksort::sort(&mut IndexList { vm: call.vm, list, order, indices: &mut indices }, 0, length as usize - 1)?;
        interop::permute_elements(call.vm, list, &mut indices)?;
    }
    Ok(Returned::NONE)
}

struct IndexList<'a> {
    vm: &'a mut Vm,
    list: Pointer,
    order: Value,
    indices: &'a mut [u32],
}

impl Sequence for IndexList<'_> {
    type Error = Raised;

    fn less(&mut self, left: usize, right: usize) -> Result<bool> {
        let (list, plan) = (self.list, interop::element_plan(self.vm, self.list.ty()));
        let get_element = |vm: &mut Vm, index: u32| {
            let element = plan.and_then(|plan| plan.read_indirect(vm, list, index.into()));
            element.map_or_else(|| vm.index(list.into(), i64::from(index).into()), Ok)
        };
        self.vm.poll()?;
        let first = get_element(self.vm, self.indices[left])?;
        let second = self.vm.keeping(&[first], |vm| get_element(vm, self.indices[right]))?;
        compare(self.vm, self.order, [first, second])
    }

    fn swap(&mut self, left: usize, right: usize) -> Result<()> {
        self.indices.swap(left, right);
        Ok(())
    }

    fn invalid_order(&mut self) -> Raised {
        invalid_order(self.vm)
    }
}
