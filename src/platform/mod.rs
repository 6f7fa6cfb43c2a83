//! Every call into the operating system and the C library. It imports no other module of the crate.
//!
//! No type or constant of `libc` is part of an interface here. Other modules use only the portable parts of `std`.

pub mod calendar;
pub mod clock;
pub mod errno;
pub mod executable;
pub mod files;
pub mod float_environment;
pub mod fork;
pub mod instruction_cache;
pub mod library;
pub mod memory_limit;
pub mod native_access;
pub mod pages;
pub mod process;
#[cfg(target_os = "linux")]
pub mod sampling_timer;
pub mod stacks;
pub mod stream;
pub mod strings;
pub mod threads;

#[cfg(test)]
mod tests;
