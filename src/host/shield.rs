//! What stands between scripts and the host's code: room on the stack, and a barrier that no panic crosses.

#![expect(unsafe_code)]

use std::any::Any;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Result, Scope};
use crate::heap::Attention;
use crate::runtime::{self, Raised, Vm};
use crate::subscriber::catch_panic;

/// Runs host code on a script's behalf. A panic stops the script, and goes on once the host has control again.
#[inline(always)]
pub(super) fn run_host<T>(vm: &mut Vm, body: impl FnOnce(&mut Scope) -> runtime::Result<T>) -> runtime::Result<T> {
    vm.with_native_stack(Vm::HOST_STACK, |vm| {
        let scope = Scope::from_vm(vm);
        catch_unwind(AssertUnwindSafe(|| body(scope))).unwrap_or_else(|panic| Err(scope.hold_panic(panic)))
    })
}

/// As [`run_host`] where the running frame may be a script's, through which a coroutine could otherwise yield.
pub(super) fn run_hook<T>(vm: &mut Vm, body: impl FnOnce(&mut Scope) -> Result<T>) -> runtime::Result<T> {
    vm.without_yield(|vm| {
        run_host(vm, |scope| {
            let result = body(scope);
            scope.vm.reset_float_modes();
            result.map_err(|error| scope.raise(error))
        })
    })
}

impl Scope {
    #[cold]
    fn hold_panic(&mut self, panic: Box<dyn Any + Send>) -> Raised {
        self.state().panic = Some(panic);
        self.vm.heap.attention.request(Attention::INTERRUPT);
        self.vm.check_stop().err().unwrap_or(Raised)
    }
}

/// A host's value that the collector drops. A panic in its `Drop` is reported by the panic hook, and goes no further.
#[repr(transparent)]
pub(super) struct QuietDrop<T>(ManuallyDrop<T>);

impl<T> From<T> for QuietDrop<T> {
    fn from(value: T) -> QuietDrop<T> {
        QuietDrop(ManuallyDrop::new(value))
    }
}

impl<T> Deref for QuietDrop<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Drop for QuietDrop<T> {
    fn drop(&mut self) {
        // SAFETY: this is the only place that drops the value.
        catch_panic(|| unsafe { ManuallyDrop::drop(&mut self.0) });
    }
}

#[test]
fn the_payload_of_a_panic_in_drop_is_freed() {
    struct Panicking(std::sync::Arc<()>);
    impl Drop for Panicking {
        fn drop(&mut self) {
            std::panic::resume_unwind(Box::new(self.0.clone()));
        }
    }
    let witness = std::sync::Arc::new(());
    drop(QuietDrop::from(Panicking(witness.clone())));
    assert_eq!(std::sync::Arc::strong_count(&witness), 1);
}
