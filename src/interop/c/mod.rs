//! Calls between Lua and C, which exist only under native access.
//!
//! Nothing unwinds or yields through a C frame. An error in a callback waits until the C function has returned.
//! On AMD64, a C++ exception unwinds as far as the call, where it becomes a Lua error.

#[cfg(target_arch = "aarch64")]
mod aapcs64;
mod call;
mod callback;
mod convention;
#[cfg(feature = "jit")]
pub mod direct;
#[cfg(target_arch = "x86_64")]
mod eightbytes;
#[cfg(target_arch = "x86_64")]
mod exception;
mod library;
mod plan;
#[cfg(target_arch = "x86_64")]
mod sysv;

pub use call::function_for_call;
pub(super) use callback::{callback_method, implicit_callback, new_callback};
pub use callback::{swap_errno, track_float_modes};
pub use library::Library;
