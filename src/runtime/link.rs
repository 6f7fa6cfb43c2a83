//! The slots below a frame's base, which link it to its caller. They hold raw words, not values.
//!
//! ```text
//! base - 3, base - 2    a `CallerRecord` or a `MoveRecord`, if the link says so
//! base - 1              the `FunctionSlot`: a link and the function
//! ```
//!
//! A link is the address of the calling [`Site`], or one of the constants here. The function's slot holds a value
//! before the call, and the first result after it.

#![expect(unsafe_code)]

use std::mem::MaybeUninit;

use super::{Frame, Site};
use crate::heap::{Closure, Gc, Value};

/// Set in any link whose function was reached by a tail call.
pub const TAIL_CALLED: u64 = 1;
/// A [`CallerRecord`] precedes the function's slot.
pub const RECORDED: u64 = 2;
/// The frame was moved, to a new segment or past its extra arguments. A [`MoveRecord`] precedes the function's slot.
pub const MOVED: u64 = 4;
/// As [`RECORDED`], for a hook and for a finalizer, which the previous frame did not call.
pub(super) const HOOK: u64 = 6;
pub(super) const FINALIZER: u64 = 8;
/// The size of either record in slots.
pub const RECORD_SLOTS: usize = 2;

/// The slot below the base of a frame in progress. The link replaces the tag of the function's value.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct FunctionSlot {
    pub link: u64,
    pub function: Gc<Closure>,
}

/// The frame of a caller that is not at a call node.
#[repr(C)]
pub(super) struct CallerRecord {
    top: *mut Value,
    padding: MaybeUninit<u64>,
    base: *mut Value,
    site: *const Site,
}

#[repr(C)]
pub(super) struct MoveRecord {
    first_vararg: *mut Value,
    vararg_count: usize,
    /// The base at which the function was called.
    pub original_base: *mut Value,
    padding: MaybeUninit<u64>,
}

const _: () = {
    assert!(size_of::<FunctionSlot>() == size_of::<Value>());
    assert!(size_of::<CallerRecord>() == RECORD_SLOTS * size_of::<Value>());
    assert!(size_of::<MoveRecord>() == RECORD_SLOTS * size_of::<Value>());
};

impl FunctionSlot {
    /// Returns the address of the function's slot for the frame at `base`.
    #[inline(always)]
    pub fn locate(base: *mut Value) -> *mut FunctionSlot {
        base.wrapping_sub(1).cast()
    }

    /// # Safety
    /// A frame is in progress at `base`.
    #[inline(always)]
    pub unsafe fn get_function(base: *mut Value) -> Gc<Closure> {
        // SAFETY: the caller guarantees that a `FunctionSlot` precedes `base`.
        unsafe { (*Self::locate(base)).function }
    }

    /// Replaces the function of the frame at `base` for a tail call, and keeps the link to its caller.
    ///
    /// # Safety
    /// A frame is in progress at `base`, and is about to return [`outcome::TAIL`](super::outcome::TAIL).
    #[inline(always)]
    pub unsafe fn replace_for_tail_call(base: *mut Value, function: Gc<Closure>) {
        let slot = Self::locate(base);
        // SAFETY: the caller guarantees that a `FunctionSlot` precedes `base`.
        unsafe { slot.write(FunctionSlot { link: (*slot).link | TAIL_CALLED, function }) }
    }

    /// The link without [`TAIL_CALLED`].
    #[inline(always)]
    pub(super) fn get_kind(self) -> u64 {
        self.link & !TAIL_CALLED
    }
}

/// Returns the address of the record of the frame at `base`.
#[inline(always)]
pub(super) fn locate_record<Record>(base: *mut Value) -> *mut Record {
    base.wrapping_sub(1 + RECORD_SLOTS).cast()
}

impl CallerRecord {
    #[inline(always)]
    pub fn get_frame(&self) -> Frame {
        Frame { base: self.base, site: self.site, top: self.top }
    }
}

impl Frame {
    /// Writes a record of this frame and the slot of `function` at `destination`, and returns the callee's base.
    ///
    /// # Safety
    /// `destination` has room for both, and `link` is [`RECORDED`] or has its layout.
    #[inline(always)]
    pub unsafe fn record(self, destination: *mut Value, link: u64, function: Gc<Closure>) -> *mut Value {
        // SAFETY: the caller guarantees room for the record and the function's slot.
        unsafe {
            let (record, base) = (destination.cast::<CallerRecord>(), destination.add(RECORD_SLOTS + 1));
            ((*record).top, (*record).base, (*record).site) = (self.top, self.base, self.site);
            FunctionSlot::locate(base).write(FunctionSlot { link, function });
            base
        }
    }
}

/// Returns the extra arguments of the frame at `base`.
///
/// # Safety
/// The frame's link is [`MOVED`], as that of every running vararg function is.
#[inline(always)]
pub unsafe fn get_varargs(base: *mut Value) -> *mut [Value] {
    // SAFETY: the caller guarantees that the frame has a `MoveRecord`.
    let record = unsafe { &*locate_record::<MoveRecord>(base) };
    std::ptr::slice_from_raw_parts_mut(record.first_vararg, record.vararg_count)
}

/// As [`get_varargs`] for any frame. The slice is empty unless the frame was moved.
///
/// # Safety
/// A frame is in progress at `base`.
#[inline(always)]
pub(super) unsafe fn get_varargs_or_empty(base: *mut Value) -> *mut [Value] {
    // SAFETY: the caller guarantees that a `FunctionSlot` precedes `base`, and the link is tested.
    unsafe { if (*FunctionSlot::locate(base)).get_kind() == MOVED { get_varargs(base) } else { &mut [] } }
}

/// Copies the function at `base` and `count` arguments to `destination`, linked to `base`. Returns the new base.
///
/// # Safety
/// A function was called at `base` with at least `count` arguments. `destination` has room for them, the function and
/// a record, and overlaps neither the arguments nor `varargs`.
#[inline(always)]
pub(super) unsafe fn move_frame(
    base: *mut Value,
    destination: *mut Value,
    count: usize,
    varargs: *mut [Value],
) -> *mut Value {
    // SAFETY: the caller guarantees that both ranges are valid and disjoint.
    unsafe {
        let (record, moved) = (destination.cast::<MoveRecord>(), destination.add(RECORD_SLOTS + 1));
        ((*record).first_vararg, (*record).vararg_count) = (varargs.cast(), varargs.len());
        (*record).original_base = base;
        FunctionSlot::locate(moved).write(FunctionSlot { link: MOVED, function: FunctionSlot::get_function(base) });
        (0..count).for_each(|index| moved.add(index).write(Value::load(base.add(index))));
        moved
    }
}
