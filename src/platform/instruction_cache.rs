//! Making freshly written machine code safe to run. AMD64 needs nothing, since its caches are coherent.

#![cfg_attr(target_arch = "aarch64", expect(unsafe_code))]

/// For the thread that wrote `code`, before any thread runs it.
#[cfg_attr(not(target_arch = "aarch64"), expect(unused_variables))]
pub(super) fn publish(code: &[u8]) {
    #[cfg(target_arch = "aarch64")]
    {
        unsafe extern "C" {
            /// The C compiler's runtime has it.
            fn __clear_cache(start: *const u8, end: *const u8);
        }
        // SAFETY: the range is mapped, and its contents do not change.
        unsafe { __clear_cache(code.as_ptr_range().start, code.as_ptr_range().end) };
    }
}

/// For a thread that is about to run what another has published. It forgets the instructions that it has fetched ahead.
#[cfg(feature = "jit")]
pub fn acquire() {
    #[cfg(target_arch = "aarch64")]
    // SAFETY: it is only a barrier.
    unsafe {
        std::arch::asm!("isb", options(nostack, preserves_flags))
    };
}
