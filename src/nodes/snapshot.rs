//! Multiple assignment of views. A view names a location, so in `a[0], a[1] = a[1], a[0]` the first store would change
//! the value of the second.

use super::at::At;
use super::kind;
use super::node::{Exec, Flow, case, settled};
use super::seen;
use crate::interop::{Storage, copy_for_store, get_storage, is_rust_view, swap_views};
use crate::pointer::Pointer;
use crate::runtime::Result;

/// The value, if both it and the owner are native data.
#[inline(always)]
fn get_native_value(at: &At<kind::Snapshot>) -> Option<Pointer> {
    let kind::Snapshot { value, owner, .. } = at.operands();
    at.get(value).as_native().filter(|_| at.owner(owner).as_native().is_some())
}

#[inline(always)]
fn skip_unless_native(at: &mut At<kind::Snapshot>) -> Option<Flow> {
    let kind::Snapshot { value, .. } = at.operands();
    at.get(value).as_native().is_none().then(|| at.next())
}

#[inline(always)]
fn skip_unless_rust_view(at: &mut At<kind::Snapshot>) -> Option<Flow> {
    get_native_value(at).is_none_or(|view| !is_rust_view(at.vm, view)).then(|| at.next())
}

pub(super) fn run_general(at: &mut At<kind::Snapshot>) -> Result<Flow> {
    let kind::Snapshot { value, owner, is_swap, key } = at.operands();
    let Some(view) = get_native_value(at).filter(|&view| is_rust_view(at.vm, view)) else { return Ok(at.next()) };
    at.node().see(seen::OTHER);
    let name = at.operand(key).as_string();
    let storage = at.owner(owner).as_native().map_or(Storage::Handle, |owner| get_storage(at.vm, owner.ty(), name));
    if storage == Storage::Handle {
        return Ok(at.next());
    }
    if let Some(other) = is_swap.then(|| at.get(value.plus(1)).as_native()).flatten()
        && swap_views(at.stop(), view, other)?
    {
        at.set(value.plus(1), view.into());
        return Ok(at.give(value, other.into()));
    }
    let copy = copy_for_store(at.stop(), view, storage)?;
    Ok(at.give(value, copy))
}

pub(super) fn specialize(at: &At<kind::Snapshot>) -> Exec {
    let kind::Snapshot { value, .. } = at.operands();
    if at.get(value).as_native().is_some() { settled!(skip_unless_rust_view) } else { case!(skip_unless_native) }
}
