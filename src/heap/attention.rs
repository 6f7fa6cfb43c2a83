//! The one word that running code polls.

use std::sync::atomic::{AtomicUsize, Ordering};

/// Requests to the running script, from the allocator or from any thread. Zero means "carry on".
#[derive(Default, Debug)]
#[repr(C)]
pub struct Attention {
    all: AtomicUsize,
    /// All but [`Attention::COLLECT`], for loops that do not allocate and so need not stop for the collector.
    urgent: AtomicUsize,
}

impl Attention {
    pub const COLLECT: usize = 1;
    pub const INTERRUPT: usize = 2;
    pub const DEADLINE: usize = 4;
    /// An interrupt that is cleared when it is raised, so that scripts can catch it.
    pub const BREAK: usize = 1 << 8;
    /// The requests that stay set until control is back with the host.
    pub const LASTING: usize = Self::INTERRUPT | Self::DEADLINE;
    /// The requests for which whatever runs must raise.
    pub const STOP: usize = Self::LASTING | Self::BREAK;

    pub const URGENT_OFFSET: usize = std::mem::offset_of!(Attention, urgent);

    #[inline(always)]
    pub fn pending(&self) -> usize {
        self.all.load(Ordering::Relaxed)
    }

    #[inline(always)]
    pub fn is_stopping(&self) -> bool {
        self.pending() & Self::STOP != 0
    }

    pub fn request(&self, bits: usize) {
        if bits != Self::COLLECT || self.pending() & bits == 0 {
            self.all.fetch_or(bits, Ordering::Relaxed);
            self.urgent.fetch_or(bits & !Self::COLLECT, Ordering::Release);
        }
    }

    pub fn clear(&self, bits: usize) {
        if (self.pending() | self.urgent.load(Ordering::Relaxed)) & bits != 0 {
            self.urgent.fetch_and(!bits, Ordering::Relaxed);
            self.all.fetch_and(!bits, Ordering::Relaxed);
        }
    }
}
