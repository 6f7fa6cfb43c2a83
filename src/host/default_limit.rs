//! The memory limit of a context whose host sets none, derived from what the process may use.

use crate::platform::memory_limit::get_process_memory_limit;

/// A script that fills its limit takes about twice that in resident memory, so this leaves half to the host.
const PROCESS_SHARE_DIVISOR: u64 = 4;

pub(super) fn compute_default_limit() -> usize {
    usize::try_from(get_process_memory_limit() / PROCESS_SHARE_DIVISOR).unwrap_or(usize::MAX)
}
