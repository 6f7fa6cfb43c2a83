//! What a thread keeps for its debug hook. The nodes decide when it fires.

use std::rc::Rc;

use super::{Entry, Result, StackFrame, ThreadRef, Vm};
use crate::heap::Value;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum HookEvent {
    Call,
    TailCall,
    Return,
    /// None in a stripped function.
    Line(Option<u32>),
    Count,
}

/// Which events a hook wants.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub struct HookMask {
    pub calls: bool,
    pub returns: bool,
    pub lines: bool,
    /// The nodes between two count events, or zero for none.
    pub period: u32,
}

pub struct Hook {
    pub mask: HookMask,
    pub callback: fn(&mut Vm, HookEvent) -> Result<()>,
    /// The nodes left until the next count event.
    pub countdown: u32,
    /// Stands in for the entry of every function that native code calls.
    pub entry: Entry,
}

/// The values that a call or return event is about.
pub struct Transfer {
    /// The frame that is called or returns.
    pub base: *mut Value,
    /// The number that `debug.getlocal` gives the first.
    pub first: usize,
    /// They are roots elsewhere while the event lasts.
    pub values: Vec<Value>,
}

#[derive(Default)]
pub(super) struct Hooking {
    hook: Option<Hook>,
    /// Whether the hook is running, which silences it.
    is_running: bool,
    transfer: Option<Transfer>,
    /// Counts the thread in [`Vm::has_hooks`] for as long as it can still run with a hook.
    pub token: Option<Rc<()>>,
}

impl Vm {
    /// Whether any thread that can still run has a hook. Nothing is compiled meanwhile.
    #[inline]
    pub fn has_hooks(&self) -> bool {
        Rc::strong_count(&self.hook_token) > 1
    }

    /// The running thread's hook, unless it is silenced.
    #[inline]
    pub fn active_hook(&self) -> Option<&Hook> {
        let hooking = self.state().hooking.as_deref()?;
        hooking.hook.as_ref().filter(|_| !hooking.is_running && !self.is_finalizing())
    }

    /// Returns the mask of the hook of `thread`, silenced or not.
    pub fn get_hook_mask(&self, thread: ThreadRef) -> Option<HookMask> {
        Some(thread.get_state(&self.threads).hooking.as_ref()?.hook.as_ref()?.mask)
    }

    /// Returns the values of the call or return event that the hook of `thread` is handling for `frame`.
    pub fn get_transfer(&self, thread: ThreadRef, frame: &StackFrame) -> Option<&Transfer> {
        let hooking = thread.get_state(&self.threads).hooking.as_ref()?;
        hooking.transfer.as_ref().filter(|transfer| transfer.base == frame.get_base())
    }

    /// # Safety
    /// The hook's `entry` can run any function.
    #[expect(unsafe_code)]
    pub unsafe fn set_hook(&mut self, thread: ThreadRef, hook: Option<Hook>) {
        if hook.is_some() && !self.has_hooks() {
            self.discard_compiled_code();
        }
        let hooking = thread.get_state_mut(&mut self.threads).hooking.get_or_insert_default();
        hooking.token = hook.is_some().then(|| self.hook_token.clone());
        hooking.hook = hook;
    }

    /// Counts one node for the active hook, and returns whether a count event is due.
    pub fn advance_hook_countdown(&mut self) -> bool {
        let is_counting = self.active_hook().is_some_and(|hook| hook.mask.period > 0);
        let hook = self.state_mut().hooking.as_mut().and_then(|hooking| hooking.hook.as_mut());
        let Some(hook) = hook.filter(|_| is_counting) else { return false };
        hook.countdown -= 1;
        let is_due = hook.countdown == 0;
        if is_due {
            hook.countdown = hook.mask.period;
        }
        is_due
    }

    /// Runs the active hook if its mask includes `event`. `vm.frame` is the frame that the event is about.
    pub fn fire_hook(&mut self, event: HookEvent, get_transfer: impl FnOnce(&Vm) -> Option<Transfer>) -> Result<()> {
        let Some(&Hook { mask, callback, .. }) = self.active_hook() else { return Ok(()) };
        let is_enabled = match event {
            HookEvent::Call | HookEvent::TailCall => mask.calls,
            HookEvent::Return => mask.returns,
            HookEvent::Line(_) => mask.lines,
            HookEvent::Count => true,
        };
        if !is_enabled {
            return Ok(());
        }
        let transfer = get_transfer(self);
        let hooking = self.state_mut().hooking.get_or_insert_default();
        (hooking.transfer, hooking.is_running) = (transfer, true);
        let result = self.keeping_results(|vm| callback(vm, event));
        let hooking = self.state_mut().hooking.get_or_insert_default();
        (hooking.transfer, hooking.is_running) = (None, false);
        result
    }
}
