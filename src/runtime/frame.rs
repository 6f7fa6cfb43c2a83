//! Frames, and the traversal of a thread's call stack.
//!
//! A frame is a range of slots, chained to its caller by a [`link`]. Returning therefore costs no bookkeeping, and only
//! the running frame needs a record, which is written on slow paths alone.
//!
//! A [`Frame`] is plain addresses. A [`StackFrame`] borrows the [`Vm`], so its function cannot return meanwhile.

#![expect(unsafe_code)]

use std::marker::PhantomData;
use std::ptr;

use super::link::{self, CallerRecord, FunctionSlot, MoveRecord};
use super::{Name, Script, ThreadRef, Vm};
use crate::heap::{Closure, Gc, Marker, Value};

/// The start of a node: what the runtime must know of a frame that is stopped there.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Site {
    /// How many slots hold values when the node starts.
    pub top: u16,
    /// The slot of the function that it calls, or `top` if it is not a call; and [`Site::TAIL_CALL`].
    callee: u16,
}

impl Site {
    const TAIL_CALL: u16 = 1 << 15;

    pub fn new(top: usize, callee: usize) -> Site {
        Site { top: top as u16, callee: callee as u16 & !Self::TAIL_CALL }
    }

    pub fn callee(self) -> usize {
        (self.callee & !Self::TAIL_CALL).into()
    }

    /// Compiled code may keep a frame that has made a tail call. Such a frame is dead, and is not shown.
    pub fn is_tail_call(self) -> bool {
        self.callee & Self::TAIL_CALL != 0
    }

    pub fn make_tail_call(&mut self) {
        self.callee |= Self::TAIL_CALL;
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Frame {
    /// Null when no function is running.
    pub base: *mut Value,
    /// Null in a native function.
    pub site: *const Site,
    /// The end of the slots that hold values.
    pub top: *mut Value,
}

impl Frame {
    pub const NONE: Frame = Frame { base: ptr::null_mut(), site: ptr::null(), top: ptr::null_mut() };

    /// A copy that is read a word at a time, as it was written. A wider load would wait for those stores.
    #[inline(always)]
    pub fn load(&self) -> Frame {
        // SAFETY: each is a reference to a word.
        unsafe {
            let (base, site) = (ptr::read_volatile(&self.base), ptr::read_volatile(&self.site));
            Frame { base, site, top: ptr::read_volatile(&self.top) }
        }
    }

    /// Iterates over this frame and its callers, as scripts see them.
    ///
    /// # Safety
    /// This is [`Frame::NONE`] or the newest frame of a thread, which does not run during `'vm`.
    #[inline]
    pub(super) unsafe fn iter_levels<'vm>(self) -> Levels<'vm> {
        Levels(self, PhantomData)
    }

    /// Marks the values of this frame and its callers.
    ///
    /// # Safety
    /// As for [`Frame::iter_levels`], and no reference to a slot of a dead frame exists.
    pub(super) unsafe fn trace(self, marker: &mut Marker) {
        // SAFETY: the caller guarantees that the frame is in progress.
        let newest = unsafe { StackFrame::read(self, false) };
        for frame in std::iter::successors(newest, StackFrame::read_caller) {
            marker.object(frame.function.erase());
            if frame.dead {
                // A hook can bring the frame back to life at its return, so what is not marked must not stay.
                // SAFETY: the slots and the extra arguments are the frame's own, and nothing else refers to them.
                unsafe {
                    std::slice::from_raw_parts_mut(frame.frame.base, frame.slots().len()).fill(Value::NIL);
                    (*frame.varargs).fill(Value::NIL);
                }
            }
            marker.values(frame.slots());
            marker.values(frame.varargs());
        }
    }
}

/// An iterator over a thread's frames, newest first. It skips dead frames.
pub struct Levels<'vm>(Frame, PhantomData<&'vm Vm>);

impl<'vm> Iterator for Levels<'vm> {
    type Item = StackFrame<'vm>;

    /// A frame that came back through memory would cost more than reading it does.
    #[inline(always)]
    fn next(&mut self) -> Option<StackFrame<'vm>> {
        // SAFETY: `self.0` is the frame that `iter_levels` was given, or one of its callers.
        let mut frame = unsafe { StackFrame::read(self.0, false) }?;
        while frame.caller_is_dead {
            let dead = frame.read_caller()?;
            (frame.tail_called, frame.caller, frame.caller_is_dead) = (true, dead.caller, dead.caller_is_dead);
        }
        self.0 = frame.caller;
        Some(frame)
    }

    #[inline(always)]
    fn nth(&mut self, level: usize) -> Option<StackFrame<'vm>> {
        for _ in 0..level {
            self.next()?;
        }
        self.next()
    }
}

/// A function in progress.
#[derive(Clone, Copy)]
pub struct StackFrame<'vm> {
    pub function: Gc<Closure>,
    pub tail_called: bool,
    frame: Frame,
    /// The arguments behind `...`.
    varargs: *mut [Value],
    caller: Frame,
    link: u64,
    dead: bool,
    caller_is_dead: bool,
    vm: PhantomData<&'vm Vm>,
}

impl<'vm> StackFrame<'vm> {
    /// # Safety
    /// `frame` is [`Frame::NONE`], or is in progress on a thread that does not run during `'vm`.
    #[inline(always)]
    unsafe fn read(frame: Frame, dead: bool) -> Option<StackFrame<'vm>> {
        if frame.base.is_null() {
            return None;
        }
        // SAFETY: every frame in progress is preceded by its `FunctionSlot`, and by the record that its link names.
        unsafe {
            let mut base = frame.base;
            let (function, varargs) = (FunctionSlot::get_function(base), link::get_varargs_or_empty(base));
            let (mut tail_called, mut caller_is_dead) = (false, false);
            let caller = loop {
                let slot = *FunctionSlot::locate(base);
                tail_called |= slot.link & link::TAIL_CALLED != 0;
                match slot.get_kind() {
                    link::MOVED => base = (*link::locate_record::<MoveRecord>(base)).original_base,
                    link::RECORDED | link::HOOK | link::FINALIZER => {
                        break (*link::locate_record::<CallerRecord>(base)).get_frame();
                    }
                    site => {
                        let (site, top) = (site as *const Site, base.sub(1));
                        caller_is_dead = (*site).is_tail_call() && function.is_script();
                        break Frame { base: top.sub((*site).callee()), site, top };
                    }
                }
            };
            let (link, vm) = ((*FunctionSlot::locate(base)).link, PhantomData);
            Some(StackFrame { function, frame, tail_called, varargs, caller, link, dead, caller_is_dead, vm })
        }
    }

    #[inline(always)]
    fn read_caller(&self) -> Option<StackFrame<'vm>> {
        // SAFETY: the caller of a frame in progress is in progress too.
        unsafe { StackFrame::read(self.caller, self.caller_is_dead) }
    }

    /// The address of its first slot, which identifies the frame.
    pub fn get_base(&self) -> *mut Value {
        self.frame.base
    }

    /// The address of its first extra argument.
    pub fn get_vararg_base(&self) -> *mut Value {
        self.varargs.cast()
    }

    /// The slots that hold values: a native function's arguments, or a script's locals and temporaries.
    pub fn slots(&self) -> &'vm [Value] {
        // SAFETY: the slots from the base to the top are initialized, and the thread does not run during `'vm`.
        unsafe { std::slice::from_raw_parts(self.frame.base, self.frame.top.offset_from_unsigned(self.frame.base)) }
    }

    pub fn varargs(&self) -> &'vm [Value] {
        // SAFETY: the extra arguments stay where they were passed until the function returns.
        unsafe { &*self.varargs }
    }

    pub fn site(&self) -> Option<&'vm Site> {
        // SAFETY: the site lives as long as the frame's function, which is a root.
        unsafe { self.frame.site.as_ref() }
    }

    /// `None` for a native function.
    pub fn get_script(&self) -> Option<&'vm dyn Script> {
        // SAFETY: no collection runs while the `Vm` is borrowed.
        unsafe { self.function.get_body_unchecked() }.get_script()
    }

    pub fn line(&self) -> Option<u32> {
        self.get_script()?.line(self.site()?)
    }

    /// The name by which its caller called it.
    pub fn name(&self) -> Option<Name<'vm>> {
        match self.link {
            _ if self.tail_called => None,
            link::HOOK => Some(Name { role: "hook", text: "?".into() }),
            link::FINALIZER => Some(Name { role: "metamethod", text: "__gc".into() }),
            _ => self.read_caller().and_then(|caller| caller.get_script()?.callee_name(caller.site()?)),
        }
    }
}

impl Vm {
    /// Iterates over the frames of `thread`, newest first. A failed thread keeps the frames in which it failed.
    #[inline]
    pub fn iter_frames(&self, thread: ThreadRef) -> Levels<'_> {
        let newest = if thread == self.thread { self.frame.load() } else { thread.get_state(&self.threads).frame };
        // SAFETY: `newest` is the thread's saved frame, and no thread runs while `self` is borrowed.
        unsafe { newest.iter_levels() }
    }

    /// The function `level` calls up from the running one.
    pub fn level(&self, level: usize) -> Option<StackFrame<'_>> {
        // SAFETY: `self.frame` is the running thread's saved frame, and no thread runs while `self` is borrowed.
        unsafe { self.frame.iter_levels() }.nth(level)
    }
}
