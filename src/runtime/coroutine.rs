//! Switching between threads. Each has its own slots and native frames, so a yield can pass through any frame, compiled
//! or not.

#![expect(unsafe_code)]

use std::ptr;

use corosensei::{Coroutine, CoroutineResult, Yielder};

use super::call::MOST_NATIVE_DEPTH;
use super::native_stack::{RED_ZONE, SMALL, Span};
use super::shared_stack::{SharedStack, StackSnapshot, call_as_outermost_frame};
use super::thread::{FiberResult, TOUCHED_STACK};
use super::{ErrorKind, Frame, Handler, Result, Status, ThreadRef, Vm};
use crate::heap::Value;
use crate::sanitizer;

const SHARED_STACK_ASSIGNED: &str = "a thread with a snapshot has been assigned the shared stack";

/// How a resume ended. Values that were yielded or returned are in [`Vm::results`].
pub enum Resumed {
    Yielded,
    Returned,
    /// The coroutine raised this error, or could not be resumed.
    Failed(Value),
}

impl Vm {
    /// The thread that resumed the running one, the one that resumed that, and so on.
    pub(super) fn resumers(&self) -> impl Iterator<Item = ThreadRef> {
        std::iter::successors(self.state().resumer, |thread| thread.get_state(&self.threads).resumer)
    }

    /// Makes `next` the running thread, and leaves the present one as `status`.
    #[inline(always)]
    fn switch_to(&mut self, next: ThreadRef, status: Status) {
        let context = &mut self.context;
        let previous = context.thread;
        previous.set_status(status);
        let from = previous.get_state_mut(&mut self.threads);
        (from.frame, from.slot_limit, from.native_limit) =
            (context.frame.load(), context.slot_limit, context.native_limit);
        self.heap.barrier(previous.erase());
        next.set_status(Status::Running);
        let to = next.get_state_mut(&mut self.threads);
        (context.frame, to.frame) = (to.frame.load(), Frame::NONE);
        (context.slot_limit, context.native_limit, context.thread) = (to.slot_limit, to.native_limit, next);
    }

    /// Runs `thread` with [`Vm::results`] as its arguments. Only a stop or a lack of memory raises.
    pub fn resume(&mut self, thread: ThreadRef) -> Result<Resumed> {
        loop {
            let resumed = self.resume_once(thread)?;
            if !self.is_waiting {
                return Ok(resumed);
            }
            // The wait is not the thread's yield but its whole task's, so nothing else may resume it meanwhile.
            thread.set_status(Status::Normal);
            self.suspend()?;
            thread.set_status(Status::Suspended);
        }
    }

    /// As [`Vm::resume`] for the thread of a host's task, which nothing else can resume. It also tells whether a yield
    /// was a [`Vm::wait`].
    pub fn resume_task(&mut self, task: ThreadRef) -> Result<(Resumed, bool)> {
        // A task is `Normal` between polls. So is any thread with a resume in progress, which must not be resumed again.
        if task.status() == Status::Normal
            && task != self.main_thread
            && task.get_state(&self.threads).resumer.is_none()
        {
            task.set_status(Status::Suspended);
        }
        let resumed = self.resume_once(task)?;
        if task.status() == Status::Suspended {
            task.set_status(Status::Normal);
        }
        Ok((resumed, std::mem::take(&mut self.is_waiting)))
    }

    /// Whether the running thread is `task` or was resumed from it, with nothing between that a yield cannot pass.
    pub fn can_wait_in(&self, task: ThreadRef) -> bool {
        let threads = std::iter::once(self.thread).chain(self.resumers());
        threads.take_while(|thread| thread.is_yieldable()).any(|thread| thread == task)
    }

    /// Suspends every thread down to the task for which [`Vm::can_wait_in`] holds, until that is resumed.
    pub fn wait(&mut self) -> Result<()> {
        self.is_waiting = true;
        self.suspend()
    }

    #[inline(always)]
    fn resume_once(&mut self, thread: ThreadRef) -> Result<Resumed> {
        let refusal = match thread.status() {
            Status::Suspended if self.native_depth >= MOST_NATIVE_DEPTH - 1 => Some("C stack overflow"),
            Status::Suspended => None,
            Status::Dead => Some("cannot resume dead coroutine"),
            Status::Running | Status::Normal => Some("cannot resume non-suspended coroutine"),
        };
        if let Some(refusal) = refusal {
            return Ok(Resumed::Failed(self.heap.new_string(refusal).into()));
        }
        let resumer = self.thread;
        let ended = if thread.get_state(&self.threads).has_fiber() && self.shared_stack.is_none() {
            self.enter_thread(thread);
            // SAFETY: `thread` was suspended, and its fiber has a private stack.
            unsafe { thread.resume_fiber(self) }
        } else {
            self.prepare_and_resume(thread)?
        };
        self.native_depth -= 1;
        thread.get_state_mut(&mut self.threads).resumer = None;
        let CoroutineResult::Return(result) = ended else {
            self.switch_to(resumer, Status::Suspended);
            return Ok(Resumed::Yielded);
        };
        self.switch_to(resumer, Status::Dead);
        self.release_fiber(thread);
        let state = thread.get_state_mut(&mut self.threads);
        state.frame = state.failed_at.filter(|_| result.is_err()).unwrap_or(Frame::NONE);
        if result.is_ok() {
            self.release_slots(thread);
            return Ok(Resumed::Returned);
        }
        state.value = Some(self.error);
        self.check_stop()?;
        Ok(Resumed::Failed(self.error))
    }

    /// Makes `thread` the running one, as resumed by the present one.
    #[inline(always)]
    fn enter_thread(&mut self, thread: ThreadRef) {
        thread.get_state_mut(&mut self.threads).resumer = Some(self.thread);
        self.native_depth += 1;
        self.switch_to(thread, Status::Normal);
    }

    /// Enters and resumes a thread that has not started, or any thread once the shared stack is in use.
    #[inline(never)]
    fn prepare_and_resume(&mut self, thread: ThreadRef) -> Result<FiberResult> {
        if !thread.get_state(&self.threads).has_fiber() {
            self.assign_stack(thread)?;
        }
        if thread.get_state(&self.threads).snapshot.is_none() {
            self.enter_thread(thread);
            self.record_shared_extent();
            // SAFETY: `thread` was suspended, and has a fiber on a private stack.
            return Ok(unsafe { thread.resume_fiber(self) });
        }
        if !self.get_shared_stack().is_occupied {
            self.enter_thread(thread);
            return Ok(self.resume_on_shared_stack(thread));
        }
        // The occupant is this frame's thread or one of its resumers, so the exchange runs on a third stack.
        let scratch = self.spare_stacks.take(SMALL).map_err(|error| self.refuse(error))?;
        self.enter_thread(thread);
        self.record_shared_extent();
        let vm = ptr::from_mut(self);
        // SAFETY: `scratch` is given back only after the closure has returned.
        let ended = corosensei::on_stack(unsafe { scratch.get_span() }, move || {
            let mut ended = None;
            let output = &mut ended;
            // SAFETY: the context is not on any stack, and this frame's caller does not use it meanwhile.
            call_as_outermost_frame(&mut move || *output = Some(unsafe { &mut *vm }.resume_over_occupant(thread)));
            ended
        });
        self.spare_stacks.give(scratch);
        Ok(ended.expect("`call_as_outermost_frame` runs its body"))
    }

    fn get_shared_stack(&mut self) -> &mut SharedStack {
        self.shared_stack.as_mut().expect(SHARED_STACK_ASSIGNED)
    }

    /// As [`Vm::resume_on_shared_stack`], with the occupant swapped out meanwhile. It runs on a scratch stack.
    fn resume_over_occupant(&mut self, thread: ThreadRef) -> FiberResult {
        let mut occupant = StackSnapshot::default();
        // SAFETY: this runs on a scratch stack.
        unsafe { self.get_shared_stack().save(&mut occupant) };
        self.heap.add_external(occupant.get_allocated_bytes());
        let ended = self.resume_on_shared_stack(thread);
        // SAFETY: as above, and `thread` has been saved or has returned.
        unsafe { self.get_shared_stack().restore(&occupant) };
        self.heap.remove_external(occupant.get_allocated_bytes());
        ended
    }

    /// Swaps in the frames of `thread`, resumes it, and swaps them out if it yields. Any occupant has been saved.
    fn resume_on_shared_stack(&mut self, thread: ThreadRef) -> FiberResult {
        let shared = self.shared_stack.as_mut().expect(SHARED_STACK_ASSIGNED);
        let was_occupied = std::mem::replace(&mut shared.is_occupied, true);
        let state = thread.get_state(&self.threads);
        match &state.snapshot {
            // SAFETY: the fiber's last yield saved the snapshot, and no frame on the shared stack is needed.
            Some(snapshot) if state.has_fiber() => unsafe { shared.restore(snapshot) },
            _ => {
                // SAFETY: the context owns the shared stack, and saves its occupant before it resumes this fiber.
                let span = unsafe { shared.get_span() };
                self.create_fiber(thread, span);
            }
        }
        // SAFETY: `thread` was suspended, and its fiber has just been restored or created.
        let ended = unsafe { thread.resume_fiber(self) };
        let shared = self.shared_stack.as_mut().expect(SHARED_STACK_ASSIGNED);
        shared.is_occupied = was_occupied;
        if let (CoroutineResult::Yield(_), Some(snapshot)) =
            (&ended, &mut thread.get_state_mut(&mut self.threads).snapshot)
        {
            self.heap.remove_external(snapshot.get_allocated_bytes());
            // SAFETY: this frame is not on the shared stack, since that was free or its occupant was left.
            unsafe { shared.save(snapshot) };
            self.heap.add_external(snapshot.get_allocated_bytes());
        }
        ended
    }

    /// Gives a new thread a private stack and its fiber, or else the shared stack. Under `--stress gc` all share.
    fn assign_stack(&mut self, thread: ThreadRef) -> Result<()> {
        let is_stressed = self.heap.pacing.stress && !sanitizer::IS_ON;
        if !is_stressed && thread.get_state(&self.threads).snapshot.is_none() && self.spare_stacks.has_private_stack() {
            let stack = self.spare_stacks.take(SMALL).map_err(|error| self.refuse(error))?;
            // SAFETY: the thread holds the stack for as long as it has the fiber.
            self.create_fiber(thread, unsafe { stack.get_span() });
            let state = thread.get_state_mut(&mut self.threads);
            state.native_limit = stack.get_low_address() + RED_ZONE;
            state.stacks.native.push(stack);
            self.heap.add_external(TOUCHED_STACK);
            return Ok(());
        }
        if self.shared_stack.is_none() {
            let stack = self.spare_stacks.take(SMALL).map_err(|error| self.refuse(error))?;
            self.shared_stack = Some(SharedStack::new(stack));
        }
        let native_limit = self.get_shared_stack().get_low_address() + RED_ZONE;
        let state = thread.get_state_mut(&mut self.threads);
        (state.native_limit, state.snapshot) = (native_limit, Some(StackSnapshot::default()));
        Ok(())
    }

    /// Writes the first frame of `thread` to the top of `stack`.
    fn create_fiber(&mut self, thread: ThreadRef, stack: Span) {
        let fiber = Coroutine::with_stack(stack, |yielder: &Yielder<_, _>, vm: *mut Vm| {
            // SAFETY: the context never moves, and its resumer does not use it until this yields or returns.
            let vm = unsafe { &mut *vm };
            vm.state_mut().yielder = yielder;
            vm.start_slots();
            let function = vm.state_mut().value.take().into();
            vm.call_with_results(function)
        });
        thread.set_fiber(&mut self.threads, fiber);
    }

    /// Panics unless `thread` is suspended or dead.
    fn release_fiber(&mut self, thread: ThreadRef) {
        assert!(matches!(thread.status(), Status::Suspended | Status::Dead));
        // SAFETY: the status has just been checked.
        self.heap.remove_external(unsafe { thread.abandon_fiber(&mut self.threads) });
        let state = thread.get_state_mut(&mut self.threads);
        if let Some(hooking) = &mut state.hooking {
            hooking.token = None;
        }
        state.stacks.native.drain(..).for_each(|stack| self.spare_stacks.give(stack));
    }

    fn release_slots(&mut self, thread: ThreadRef) {
        let state = thread.get_state_mut(&mut self.threads);
        (state.frame, state.failed_at) = (Frame::NONE, None);
        self.heap.remove_external(std::mem::take(&mut state.stacks).bytes());
    }

    /// Hands [`Vm::results`] to the resumer, and returns with what it passes next in their place.
    #[inline]
    pub fn suspend(&mut self) -> Result<()> {
        if !self.thread.is_yieldable() {
            let in_main = self.thread == self.main_thread;
            let from = if in_main { "from outside a coroutine" } else { "across a C-call boundary" };
            return Err(self.fail_here(ErrorKind::Runtime, format_args!("attempt to yield {from}")));
        }
        self.sample_running_frame();
        self.shed_native_pages();
        let suspend = |vm: &mut Vm| {
            vm.record_shared_extent();
            // SAFETY: a yieldable thread is running on its fiber, whose yielder lies on that fiber's stack.
            unsafe { (*vm.state().yielder).suspend(vm) };
        };
        if self.state().spans.is_empty() {
            suspend(self);
        } else {
            self.outside_spans(suspend);
        }
        Ok(())
    }

    /// Closes the main thread's variables from whichever thread is running, since the process is about to end.
    pub fn close_main_variables(&mut self) -> Result<()> {
        self.state_mut().to_close = std::mem::take(&mut self.main_thread.get_state_mut(&mut self.threads).to_close);
        self.protect(Handler::None, |vm| vm.without_yield(|vm| vm.close_down_to(0, None))).map(drop)
    }

    /// As [`Vm::close_thread`], but raises if the thread is neither suspended nor dead.
    pub fn close_coroutine(&mut self, thread: ThreadRef) -> Result<Option<Value>> {
        match thread.status() {
            Status::Suspended | Status::Dead => self.close_thread(thread),
            status => Err(self.fail(format_args!("cannot close a {} coroutine", status.as_str()))),
        }
    }

    /// Closes the variables of a thread that is suspended or dead, and returns the error that it ends with.
    pub fn close_thread(&mut self, thread: ThreadRef) -> Result<Option<Value>> {
        self.release_fiber(thread);
        self.release_slots(thread);
        let (closer, native_limit) = (self.thread, self.native_limit);
        let state = thread.get_state_mut(&mut self.threads);
        let error = state.value.take().filter(|_| thread.status() == Status::Dead);
        state.kept.clear();
        state.protected_depth = 0;
        (state.handler, state.native_limit, state.resumer) = (Handler::None, native_limit, Some(closer));
        self.switch_to(thread, Status::Normal);
        self.start_slots();
        let closed = self.protect(Handler::None, |vm| vm.without_yield(|vm| vm.close_down_to(0, error)));
        self.switch_to(closer, Status::Dead);
        thread.get_state_mut(&mut self.threads).resumer = None;
        self.release_slots(thread);
        Ok(closed?.unwrap_or_else(Some))
    }
}
