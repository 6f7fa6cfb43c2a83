//! Where samples wait until the script reaches a point at which its frames can be read.
//!
//! A signal handler adds to it, and the thread that it interrupts drains it. No other thread touches it meanwhile.

#![expect(unsafe_code)]

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

/// A loop without calls may run for hours between two drains. Past this many addresses, one stands for its neighbours.
const CAPACITY: usize = 1024;

#[derive(Default)]
struct Entry {
    address: AtomicUsize,
    periods: AtomicU64,
}

pub struct Inbox {
    /// How many entries are in use. It lies in the context, where running code can test it cheaply.
    waiting: *const AtomicUsize,
    is_draining: AtomicBool,
    entries: Box<[Entry]>,
}

impl Inbox {
    /// # Safety
    /// `waiting` is zero, outlives the inbox, and is written by nothing else.
    pub unsafe fn new(waiting: &AtomicUsize) -> Inbox {
        let entries = std::iter::repeat_with(Entry::default).take(CAPACITY).collect();
        Inbox { waiting, is_draining: AtomicBool::new(false), entries }
    }

    fn waiting(&self) -> &AtomicUsize {
        // SAFETY: the promise made to `new`.
        unsafe { &*self.waiting }
    }

    /// It takes no lock and does not allocate. The profiler's own time is left out.
    pub fn add(&self, address: usize, periods: u64) {
        if self.is_draining.load(SeqCst) {
            return;
        }
        let used = self.waiting().load(Relaxed);
        let distance = |entry: &&Entry| entry.address.load(Relaxed).abs_diff(address);
        match self.entries[..used].iter().min_by_key(distance) {
            Some(nearest) if distance(&nearest) == 0 || used == CAPACITY => {
                _ = nearest.periods.fetch_add(periods, Relaxed)
            }
            _ => {
                self.entries[used].address.store(address, Relaxed);
                self.entries[used].periods.store(periods, Relaxed);
                self.waiting().store(used + 1, Relaxed);
            }
        }
    }

    /// Takes each address, with the periods that were spent there.
    pub fn drain(&self, mut take: impl FnMut(usize, u64)) {
        self.is_draining.store(true, SeqCst);
        for entry in &self.entries[..self.waiting().swap(0, SeqCst)] {
            take(entry.address.load(Relaxed), entry.periods.load(Relaxed));
        }
        self.is_draining.store(false, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_inbox_loses_no_time() {
        let waiting = AtomicUsize::new(0);
        // SAFETY: the count outlives the inbox.
        let inbox = unsafe { Inbox::new(&waiting) };
        (0..CAPACITY).for_each(|at| inbox.add(at * 16, 1));
        inbox.add(32, 2);
        inbox.add(35, 4);
        let mut taken = Vec::new();
        inbox.drain(|address, periods| taken.push((address, periods)));
        assert_eq!((taken.len(), taken[2], taken[3]), (CAPACITY, (32, 7), (48, 1)));
    }
}
