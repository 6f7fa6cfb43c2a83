//! The thread's floating-point control modes: rounding direction, flush-to-zero and exception traps.
//!
//! Scripts always run with the default modes. Code that takes over from the host or from C calls
//! [`FloatModes::take`], and calls [`FloatModes::restore`] before it returns there. Status flags are not preserved.

#![expect(unsafe_code)]

use std::arch::asm;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The C library's functions that change their caller's modes. The ABI requires any other function to preserve them.
pub const MODE_SETTERS: [&str; 5] = ["feenableexcept", "fesetenv", "fesetmode", "fesetround", "feupdateenv"];

/// The control bits that differ from the defaults. A value is the default, or modes that a thread really had.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FloatModes(u32);

impl FloatModes {
    /// Returns the thread's modes, and resets them to the defaults.
    #[inline(always)]
    pub fn take() -> FloatModes {
        let modes = FloatModes((read_register() ^ DEFAULT_BITS) & CONTROL_MASK);
        if !modes.is_default() {
            write_register(DEFAULT_BITS);
        }
        modes
    }

    /// Installs these modes on a thread that has the defaults.
    #[inline(always)]
    pub fn restore(self) {
        if !self.is_default() {
            write_register(self.0 ^ DEFAULT_BITS);
        }
    }

    #[inline(always)]
    pub fn is_default(self) -> bool {
        self.0 == 0
    }
}

/// A [`FloatModes`] that threads may share, with relaxed ordering.
#[derive(Default)]
pub struct AtomicFloatModes(AtomicU32);

impl AtomicFloatModes {
    #[inline(always)]
    pub fn load(&self) -> FloatModes {
        FloatModes(self.0.load(Relaxed))
    }

    #[inline(always)]
    pub fn store(&self, modes: FloatModes) {
        self.0.store(modes.0, Relaxed);
    }
}

const DEFAULT_BITS: u32 = if cfg!(target_arch = "x86_64") { 0x1f80 } else { 0 };
/// The low six bits of `MXCSR` are status flags. `FPCR` has none.
const CONTROL_MASK: u32 = if cfg!(target_arch = "x86_64") { !0x3f } else { !0 };

#[inline(always)]
fn read_register() -> u32 {
    cfg_select! {
        target_arch = "x86_64" => {
            let mut bits = std::mem::MaybeUninit::<u32>::uninit();
            // SAFETY: the instruction writes the four bytes of `bits`.
            unsafe {
                asm!("stmxcsr [{}]", in(reg) bits.as_mut_ptr(), options(nostack, preserves_flags));
                bits.assume_init()
            }
        }
        _ => {
            let bits: u64;
            // SAFETY: the instruction only reads a register.
            unsafe { asm!("mrs {}, fpcr", out(reg) bits, options(nomem, nostack, preserves_flags)) };
            bits as u32
        }
    }
}

#[cold]
#[inline(never)]
fn write_register(bits: u32) {
    // SAFETY: `bits` are the defaults, or the modes that the code which runs next had set itself.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("ldmxcsr [{}]", in(reg) &bits, options(nostack, readonly));
        #[cfg(target_arch = "aarch64")]
        asm!("msr fpcr, {}", in(reg) u64::from(bits), options(nostack));
    }
}
