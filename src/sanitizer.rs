//! Tells AddressSanitizer about memory reused without `free`: cells, runs of values, native data and stacks.
//!
//! It takes `--cfg trufa_asan` and corosensei's feature `sanitizer`, as in `.ci/sanitize`. Otherwise it is nothing.

#[cfg(trufa_asan)]
use std::sync::atomic::{AtomicBool, Ordering};

pub const IS_ON: bool = cfg!(trufa_asan);

#[cfg(trufa_asan)]
#[allow(unsafe_code)]
unsafe extern "C" {
    safe fn __asan_poison_memory_region(address: usize, bytes: usize);
    safe fn __asan_unpoison_memory_region(address: usize, bytes: usize);
    #[cfg(test)]
    safe fn __asan_address_is_poisoned(address: usize) -> i32;
}

/// Makes any access to these bytes a fault.
#[inline(always)]
pub fn poison(_address: usize, _bytes: usize) {
    #[cfg(trufa_asan)]
    __asan_poison_memory_region(_address, _bytes);
}

#[inline(always)]
pub fn unpoison(_address: usize, _bytes: usize) {
    #[cfg(trufa_asan)]
    __asan_unpoison_memory_region(_address, _bytes);
}

#[cfg(trufa_asan)]
static SKIPS_LEAK_CHECK: AtomicBool = AtomicBool::new(false);

/// For a process that ends on a script's stack. The check would see only that, and take the host's data for leaks.
pub fn skip_leak_check() {
    #[cfg(trufa_asan)]
    SKIPS_LEAK_CHECK.store(true, Ordering::Relaxed);
}

/// The sanitizer asks this as the process ends.
#[cfg(trufa_asan)]
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
extern "C" fn __lsan_is_turned_off() -> i32 {
    SKIPS_LEAK_CHECK.load(Ordering::Relaxed).into()
}

#[cfg(all(test, trufa_asan))]
pub fn is_poisoned(address: usize) -> bool {
    __asan_address_is_poisoned(address) != 0
}
