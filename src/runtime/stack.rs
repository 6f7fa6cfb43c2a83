//! A thread's slots and native stack. Neither ever moves: a call that does not fit goes on in another segment.
//!
//! A return from a segment of slots polls. That is the safepoint of a returning recursion.

#![expect(unsafe_code)]

use std::mem::MaybeUninit;

use corosensei::stack::MIN_STACK_SIZE;

use super::link::{self, FunctionSlot, move_frame};
use super::native_stack::{self, Owned, RED_ZONE, Span};
use super::{Entry, Frame, Raised, Result, Vm, outcome, stack_pointer};
use crate::heap::{MIN_HEADROOM_BYTES, OutOfMemory, Value};
use crate::platform::pages::can_map;

/// The slots that a thread may use; `lua5.4` allows a million, and this leaves room for our larger frames.
const MOST_SLOTS: usize = 2_000_000;
/// More that a message handler may use after an overflow.
const HANDLER_SLOTS: usize = 100_000;
/// Native segments for each thread: 500 bytes for each slot, which only an unoptimized build comes near.
const MOST_NATIVE_SEGMENTS: usize = 128;
const FIRST_MAIN_SLOTS: usize = 2048;
/// A coroutine starts small, since there may be a hundred thousand.
const FIRST_COROUTINE_SLOTS: usize = 64;
const GROWTH: usize = 8;
/// Segments stop growing at this size, which bounds how many frames can return between two polls.
const MAX_SEGMENT_SLOTS: usize = 4096;
/// Larger frames get a segment for this many, so that the unused end of each segment stays a small share of it.
const MIN_FRAMES_PER_SEGMENT: usize = 16;
/// Calls that fit in this many segments of a coroutine touch only a few native pages.
const SHALLOW_SEGMENTS: usize = 2;
/// What a switch leaves on the stack that it came from. For a closure of a few words, that is some hundreds of bytes in
/// an unoptimized build.
pub(super) const SWITCH_FRAMES: usize = 2048;

/// Boxes that were leaked, so that frames may point into them.
struct Segment(*mut [MaybeUninit<Value>]);

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: the segment was a box, and no frame is in it any more.
        drop(unsafe { Box::from_raw(self.0) });
    }
}

#[derive(Default)]
pub(super) struct Stacks {
    segments: Vec<Segment>,
    in_use: usize,
    /// The slots in all of `segments`, and in those that are in use.
    allocated_slots: usize,
    used_slots: usize,
    overflowed: bool,
    /// Whether it has recursed under a memory limit, and so has touched native pages that only its slots account for.
    pub(super) has_gone_deep: bool,
    /// The native segments in use. They are held here so that an abandoned coroutine frees them.
    pub(super) native: Vec<Owned>,
}

impl Stacks {
    pub(super) fn bytes(&self) -> usize {
        self.allocated_slots * size_of::<Value>()
    }

    /// Frees the segments that are not in use, and returns their size in bytes.
    fn free_unused_segments(&mut self) -> usize {
        self.segments.truncate(self.in_use);
        (std::mem::replace(&mut self.allocated_slots, self.used_slots) - self.used_slots) * size_of::<Value>()
    }
}

impl Vm {
    /// Host code gets at least this much stack, and so a guard page below it.
    pub const HOST_STACK: usize = 256 << 10;
    /// `vm.native_limit` between calls from the host. There are two, so that one test picks the quick way in.
    pub const IDLE: usize = usize::MAX;
    pub(super) const IDLE_AND_SAMPLED: usize = usize::MAX - 1;
    /// `vm.native_limit` in [`Vm::on_host_stack`]. No stack has room by it, so whatever runs moves to a new one.
    const ON_HOST_STACK: usize = usize::MAX - 2;

    /// Gives the running thread an empty stack of slots.
    pub(super) fn start_slots(&mut self) {
        let first = if self.thread == self.main_thread { FIRST_MAIN_SLOTS } else { FIRST_COROUTINE_SLOTS };
        let stacks = &mut self.state_mut().stacks;
        (stacks.in_use, stacks.used_slots) = (0, 0);
        self.context.frame = Frame { top: self.enter_segment(first, first), ..Frame::NONE };
    }

    /// Moves to the next segment, which gets `new_slot_count` slots unless it already has `needed`.
    fn enter_segment(&mut self, needed: usize, new_slot_count: usize) -> *mut Value {
        let stacks = &mut self.context.thread.get_state_mut(&mut self.threads).stacks;
        if stacks.segments.get(stacks.in_use).is_none_or(|segment| segment.0.len() < needed) {
            self.heap.remove_external(stacks.free_unused_segments());
            stacks.segments.push(Segment(Box::into_raw(Box::new_uninit_slice(new_slot_count))));
            stacks.allocated_slots += new_slot_count;
            self.heap.add_external(new_slot_count * size_of::<Value>());
        }
        let segment = stacks.segments[stacks.in_use].0;
        stacks.in_use += 1;
        stacks.used_slots += segment.len();
        stacks.has_gone_deep |= stacks.in_use > SHALLOW_SEGMENTS && self.heap.is_limited();
        self.has_deep_stack_pages |= stacks.in_use > SHALLOW_SEGMENTS;
        self.context.slot_limit = segment.cast::<Value>().wrapping_add(segment.len());
        segment.cast()
    }

    /// Frees the segments that deep recursion left behind.
    pub(super) fn trim_slots(&mut self) {
        let stacks = &mut self.context.thread.get_state_mut(&mut self.threads).stacks;
        self.heap.remove_external(stacks.free_unused_segments());
        if stacks.has_gone_deep {
            stacks.native.last().into_iter().for_each(Owned::shed_unused_pages);
        }
    }

    /// Runs `body` with the start of a new segment of at least `needed` slots.
    pub(super) fn on_new_slots<T>(
        &mut self,
        needed: usize,
        body: impl FnOnce(&mut Vm, *mut Value) -> Result<T>,
    ) -> Result<T> {
        let stacks = &self.state().stacks;
        let (used, last) = (stacks.used_slots, stacks.segments[..stacks.in_use].last().map_or(0, |it| it.0.len()));
        let left = (MOST_SLOTS + if stacks.overflowed { HANDLER_SLOTS } else { 0 }).saturating_sub(used);
        if needed > left {
            return Err(self.overflow());
        }
        // The rest of a segment that was left early is not lost to recursion.
        let max_slots = (needed * MIN_FRAMES_PER_SEGMENT).clamp(MAX_SEGMENT_SLOTS, MOST_SLOTS / 4);
        let new_slot_count = (last * GROWTH).min(max_slots).max(needed * 2).min(left);
        let bytes = new_slot_count * size_of::<Value>();
        if bytes > self.heap.room() || (bytes > MIN_HEADROOM_BYTES / 4 && !can_map(bytes + MIN_HEADROOM_BYTES)) {
            return Err(self.out_of_memory());
        }
        let limit = self.slot_limit;
        let start = self.enter_segment(needed, new_slot_count);
        let result = body(self, start);
        let stacks = &mut self.state_mut().stacks;
        (stacks.in_use, stacks.used_slots) = (stacks.in_use - 1, used);
        self.context.slot_limit = limit;
        result
    }

    #[cold]
    fn overflow(&mut self) -> Raised {
        if std::mem::replace(&mut self.state_mut().stacks.overflowed, true) {
            return self.handler_failed();
        }
        let raised = self.fail("stack overflow");
        self.state_mut().stacks.overflowed = false;
        raised
    }

    /// Runs `body` on a new native segment of 8 MB with a guard page.
    #[inline]
    fn on_new_native_stack<T>(&mut self, body: impl FnOnce(&mut Vm) -> Result<T>) -> Result<T> {
        let stacks = &self.state().stacks;
        if stacks.native.len() > MOST_NATIVE_SEGMENTS + usize::from(stacks.overflowed) {
            return Err(self.overflow());
        }
        let stack = self.spare_stacks.take(native_stack::LARGE).map_err(|error| self.refuse(error))?;
        // SAFETY: the thread holds the stack until `body` has returned or the thread is abandoned.
        let span = unsafe { self.state_mut().stacks.native.push_mut(stack).get_span() };
        let limit = std::mem::replace(&mut self.context.native_limit, span.get_low_address() + RED_ZONE);
        self.record_shared_extent();
        let result = corosensei::on_stack(span, || body(self));
        self.context.native_limit = limit;
        let stack = self.state_mut().stacks.native.pop().expect("it was pushed above");
        self.spare_stacks.give(stack);
        result
    }

    /// Call this just before a switch to another stack on which Lua can run.
    #[inline(always)]
    pub(super) fn record_shared_extent(&mut self) {
        if let Some(shared) = &mut self.shared_stack {
            shared.record_extent();
        }
    }

    /// Call this before a coroutine is suspended. A large segment may be full of an earlier recursion's pages, which
    /// the memory limit does not see. That takes a system call, so under the default limit it waits for a recursion.
    #[inline(always)]
    pub(super) fn shed_native_pages(&mut self) {
        if let [.., newest] = &self.context.thread.get_state(&self.threads).stacks.native[..]
            && newest.get_size() == native_stack::LARGE
            && self.heap.is_limited()
            && (std::mem::take(&mut self.has_deep_stack_pages) || !self.heap.is_limit_default)
        {
            newest.shed_unused_pages();
        }
    }

    /// Whether no call from the host is in progress, so that there is no stack.
    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.native_limit >= Vm::IDLE_AND_SAMPLED
    }

    /// What [`Vm::with_native_stack`] does for an idle context, but quicker.
    #[inline(always)]
    pub fn on_entry_stack<T>(&mut self, body: impl FnOnce(&mut Vm) -> Result<T>) -> Result<T> {
        let stack = Owned::take_entry().map_err(|error| self.refuse(error))?;
        self.context.native_limit = stack.get_low_address() + RED_ZONE;
        let result = corosensei::on_stack(
            // SAFETY: `stack` is given back only after `body` has returned.
            unsafe { stack.get_span() },
            #[inline(always)]
            || body(self),
        );
        self.context.native_limit = Vm::IDLE;
        stack.give_entry();
        result
    }

    /// Runs `body` with at least `bytes` of native stack, up to 4 MB. From 256 KB on, there is a guard page below it.
    /// Host code and deep recursion, such as the parser's, go through this. So does the host's first call: until
    /// then there is no stack at all.
    #[inline]
    pub fn with_native_stack<T>(&mut self, bytes: usize, body: impl FnOnce(&mut Vm) -> Result<T>) -> Result<T> {
        if stack_pointer().saturating_sub(bytes) > self.native_limit {
            body(self)
        } else {
            self.on_new_native_stack(body)
        }
    }

    /// Runs `body`, which does not unwind, on a large stack, and notes where [`Vm::on_host_stack`] may go on with this one.
    #[inline]
    pub fn off_host_stack(&mut self, body: &mut dyn FnMut(&mut Vm)) -> std::result::Result<(), OutOfMemory> {
        let stack = Owned::take_entry()?;
        let outer = (self.native_limit, self.host_stack);
        (self.context.native_limit, self.host_stack) =
            (stack.get_low_address() + RED_ZONE, (below_caller() - SWITCH_FRAMES) & !15);
        // SAFETY: `stack` is given back only after `body` has returned.
        corosensei::on_stack(unsafe { stack.get_span() }, || body(self));
        (self.context.native_limit, self.host_stack) = outer;
        stack.give_entry();
        Ok(())
    }

    /// Runs `body`, which neither unwinds nor yields, on the stack that [`Vm::off_host_stack`] left, below its frames.
    /// If there is none, or it is in use, `body` runs here.
    #[inline]
    pub fn on_host_stack(&mut self, body: &mut dyn FnMut(&mut Vm)) {
        let top = std::mem::take(&mut self.host_stack);
        if top == 0 {
            return body(self);
        }
        let limit = std::mem::replace(&mut self.context.native_limit, Vm::ON_HOST_STACK);
        // SAFETY: the host's stack is free below `top`. A switch reads only the top; the true size and the guard page are
        // the host's.
        corosensei::on_stack(unsafe { Span::new(top - MIN_STACK_SIZE, MIN_STACK_SIZE) }, || body(self));
        (self.context.native_limit, self.host_stack) = (limit, top);
    }

    /// Whether a frame of `slots` fits at `base`, and the native stack has room for its function.
    #[inline(always)]
    pub fn has_room(&self, base: *mut Value, slots: usize) -> bool {
        base.wrapping_add(slots) <= self.slot_limit && stack_pointer() > self.native_limit
    }

    /// What an entry does when [`Vm::has_room`] says no: calls `entry` again where a frame of `slots` fits.
    ///
    /// # Safety
    /// The function at `base` has just been called with `count` arguments.
    #[cold]
    #[inline(never)]
    pub unsafe fn enter_with_room(&mut self, base: *mut Value, count: usize, slots: usize, entry: Entry) -> usize {
        // SAFETY: the caller guarantees that the function at `base` has `count` arguments.
        unsafe { self.save_native_frame(base, count) };
        // SAFETY: the caller's promise; and the new segment has room for the record, the arguments and the frame.
        let result = self.with_native_stack(4096, |vm| unsafe {
            if base.wrapping_add(slots) <= vm.slot_limit {
                return Ok(entry(vm, base, count));
            }
            let varargs = link::get_varargs_or_empty(base);
            let run_moved = |vm: &mut Vm, start| {
                let moved = move_frame(base, start, count, varargs);
                let ended = entry(vm, moved, count);
                let ended = vm.finish_tail_calls(moved, ended);
                if ended == outcome::ERROR { Err(Raised) } else { Ok((Value::load(moved.sub(1)), ended)) }
            };
            // A tail call replaces the function of the moved frame, and the poll below traces the original one.
            let function = FunctionSlot::get_function(base).into();
            let needed = link::RECORD_SLOTS + 1 + slots.max(count);
            let (first, ended) = vm.keeping(&[function], |vm| vm.on_new_slots(needed, run_moved))?;
            // The poll would trace these too, which a collection after such a tail call may have freed.
            (*varargs).fill(Value::NIL);
            vm.save_native_frame(base, 0);
            vm.poll_with_results(first, ended == outcome::MANY)?;
            base.sub(1).write(first);
            Ok(ended)
        });
        result.unwrap_or(outcome::ERROR)
    }

    /// The slots that a vararg function with a frame of `slots` needs when it is given `count` arguments.
    pub fn vararg_slots(count: usize, slots: usize) -> usize {
        count + link::RECORD_SLOTS + 1 + slots
    }

    /// Runs `entry` in a frame above the arguments, with the first `parameters` of them; the rest are its `...`.
    ///
    /// # Safety
    /// The function at `base` has just been called with `count` arguments, and there is room for [`Vm::vararg_slots`].
    #[inline(always)]
    pub unsafe fn enter_past_varargs(
        &mut self,
        base: *mut Value,
        count: usize,
        parameters: usize,
        entry: Entry,
    ) -> usize {
        let fixed = parameters.min(count);
        // SAFETY: the caller's promise.
        unsafe {
            let extra = std::ptr::slice_from_raw_parts_mut(base.add(fixed), count - fixed);
            let moved = move_frame(base, base.add(count), fixed, extra);
            let ended = entry(self, moved, fixed);
            self.leave_moved_frame(base, moved, ended)
        }
    }

    /// Takes a vararg function's result, or its tail call, back to where the function was called.
    ///
    /// # Safety
    /// It was called at `base` and ran at `moved` in the same segment, and has just returned `ended`.
    #[inline(always)]
    pub unsafe fn leave_moved_frame(&mut self, base: *mut Value, moved: *mut Value, ended: usize) -> usize {
        // SAFETY: the caller's promise. A tail call's arguments move down within one segment.
        unsafe {
            if ended == outcome::TAIL {
                FunctionSlot::replace_for_tail_call(base, FunctionSlot::get_function(moved));
                base.copy_from(moved, self.tail_count);
            } else if ended != outcome::ERROR {
                base.sub(1).write(Value::load(moved.sub(1)));
            }
            ended
        }
    }
}

/// An address below all of the caller's frame, which a function need not have set up until it makes a call.
#[inline(never)]
fn below_caller() -> usize {
    stack_pointer()
}
