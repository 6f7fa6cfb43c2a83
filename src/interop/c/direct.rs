//! What compiled code needs to call a C function itself.
//!
//! Until a context has a callback, C cannot reach its heap, so such a call is one that only touches native memory.
//! Making the first callback discards all compiled code.

#![expect(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::AtomicUsize;

use super::call::{function_for_call, function_type};
use super::callback::{Callbacks, Gate};
use super::plan::{STACK_FOR_C, Transfer, plan_of};
use crate::heap::Value;
use crate::interop::cast::{implicit_address, target_of};
use crate::platform::errno::Errno;
use crate::platform::library::LoadedObject;
use crate::runtime::{Vm, outcome};
use crate::types::{Scalar, TypeId, TypeKind};

/// The routine through which compiled code calls C functions.
pub struct Trampoline {
    pub address: *const (),
    pub integer_register_count: usize,
    pub float_register_count: usize,
}

/// The trampoline that catches C++ exceptions, on a host that has one. `sysv::forward_call` specifies its arguments.
pub const TRAMPOLINE: Option<Trampoline> = cfg_select! {
    target_arch = "x86_64" => Some(Trampoline {
        address: super::sysv::forward_call as *const (),
        integer_register_count: 6,
        float_register_count: 8,
    }),
    _ => None,
};

/// An argument or a result that fits a register.
#[derive(Clone, Copy)]
pub enum Word {
    Scalar(Scalar),
    /// A pointer or, as an argument, a reference. Native data of type `ty` or `target` goes as it is.
    Address {
        ty: TypeId,
        target: TypeId,
        takes_strings: bool,
    },
}

pub struct DirectCall {
    pub parameters: Vec<Word>,
    pub result: Option<Word>,
    /// The Lua function that a traceback shows for it, if a callback could ask for one.
    pub stand_in: Option<Value>,
    /// For [`open_gate`] and [`close_gate`].
    pub gate: *const (),
    /// Where the context keeps `errno` between calls.
    pub saved_errno: *mut c_int,
    /// The word that is set when the function throws a C++ exception. It lives as long as the context.
    pub has_thrown: *const AtomicUsize,
    /// Whether a parameter is a function pointer.
    takes_function: bool,
}

impl DirectCall {
    /// The native stack that code with such a call needs.
    pub const STACK: usize = STACK_FOR_C;
    /// What [`converted_address`] gives for a value that it leaves to the complete conversion.
    pub const NO_ADDRESS: u64 = u64::MAX;

    /// None unless values of type `ty` are C functions that have been called, with a fixed number of single words.
    pub fn of(vm: &mut Vm, ty: TypeId) -> Option<DirectCall> {
        let function = function_type(&vm.types, ty).filter(|&function| super::plan::is_planned(vm, function))?;
        let plan = plan_of(vm, function).ok().filter(|plan| !plan.is_variadic)?;
        let word = |transfer: &Transfer| match transfer.scalar {
            Some(scalar) => Some(Word::Scalar(scalar)),
            None => {
                let (ty, target) = (vm.types.unqualified(transfer.ty), target_of(&vm.types, transfer.ty)?);
                let takes_strings = implicit_address(vm, vm.heap.names.out_of_memory.into(), ty).is_some();
                let target = if vm.types.record(target).is_some() { vm.types.unqualified(target) } else { ty };
                Some(Word::Address { ty, target, takes_strings })
            }
        };
        let parameters = plan.parameters.iter().map(word).collect::<Option<_>>()?;
        let is_value = |result: &&Transfer| !matches!(vm.types.kind(result.ty), TypeKind::Reference(_));
        let result = match &plan.result {
            Some(result) => Some(match word(Some(result).filter(is_value)?)? {
                Word::Address { target, takes_strings, .. } => Word::Address { ty: result.ty, target, takes_strings },
                scalar => scalar,
            }),
            None => None,
        };
        let stand_in = function_for_call(&vm.types, ty).filter(|_| vm.extension::<Callbacks>().needs_gate());
        let gate = std::rc::Rc::as_ptr(&plan.gate).cast();
        let (saved_errno, has_thrown) = (plan.gate.saved_errno(), &raw const plan.gate.has_thrown);
        let takes_function = plan.parameters.iter().any(|it| function_type(&vm.types, it.ty).is_some());
        Some(DirectCall { parameters, result, stand_in, gate, saved_errno, has_thrown, takes_function })
    }

    /// Whether a C++ exception can leave the function at `address`. In the C library, only a function argument throws.
    pub fn can_throw(&self, address: u64) -> bool {
        let object = LoadedObject::find_containing(address as usize);
        let path = object.as_ref().map(|object| object.path.to_bytes());
        let is_c_library = path.is_some_and(|path| path.ends_with(b"/libc.so.6") || path.ends_with(b"/libm.so.6"));
        self.takes_function || !is_c_library
    }
}

/// The address that a value passes as a `ty`, or [`DirectCall::NO_ADDRESS`].
///
/// # Safety
/// `tag` and `payload` are the words of a value.
pub unsafe extern "C" fn converted_address(vm: &Vm, tag: u64, payload: u64, ty: u64) -> u64 {
    // SAFETY: the caller guarantees the words.
    let value = unsafe { Value::from_words(tag, payload) };
    implicit_address(vm, value, TypeId(ty as u32)).unwrap_or(DirectCall::NO_ADDRESS)
}

/// Where this thread's `errno` is. The argument ties a call to the stretch of code in which the thread cannot change.
pub extern "C" fn thread_errno(_: usize) -> *mut c_int {
    Errno::locate().as_ptr()
}

/// Keeps what C has left in `errno`.
///
/// # Safety
/// `saved` is a [`DirectCall::saved_errno`].
pub unsafe extern "C" fn save_errno(saved: *mut c_int, errno: u64) {
    // SAFETY: the caller's promise, and only the context's thread uses it.
    unsafe { saved.write(errno as c_int) };
}

/// Lets callbacks run, above the stand-in's frame of `count` arguments at `base`.
///
/// # Safety
/// `gate` is a [`DirectCall::gate`], and the frame is written out.
pub unsafe extern "C" fn open_gate(vm: &mut Vm, gate: *const (), base: *mut Value, count: usize) {
    // SAFETY: the caller guarantees that the newest frame is at `base`, with `count` values.
    unsafe { vm.save_native_frame(base, count) };
    // SAFETY: the caller guarantees the gate, and compiled code calls `close_gate` before it uses `vm` again.
    unsafe { (*gate.cast::<Gate>()).start_call(vm, Errno::locate()) };
}

/// Ends what [`open_gate`] began, and returns the outcome of an error if a callback failed or C threw.
///
/// # Safety
/// As for [`open_gate`].
pub unsafe extern "C" fn close_gate(vm: &mut Vm, gate: *const ()) -> usize {
    // SAFETY: the caller's promise.
    if unsafe { &*gate.cast::<Gate>() }.finish_call(vm, Errno::locate()).is_ok() {
        outcome::NONE
    } else {
        outcome::ERROR
    }
}
