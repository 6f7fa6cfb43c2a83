//! Runs of values that a table owns: its fields and its array part, when they outgrow its own cell.

#![expect(unsafe_code)]

use std::alloc;
use std::ptr;

use super::space::layout;
use super::{Heap, OutOfMemory, Value};
use crate::pointer::SmallBlocks;

/// Runs up to this length come from free lists, which take a tenth of `malloc`'s time.
const LONGEST_POOLED: usize = 32;

pub(super) type Buffers = SmallBlocks<LONGEST_POOLED>;

const _: () = assert!(Buffers::LARGEST == LONGEST_POOLED * size_of::<Value>());

impl Heap {
    /// An uninitialized run of `length` values; `length` is not zero.
    #[inline]
    pub(super) fn allocate_values(&mut self, length: usize) -> Result<*mut Value, OutOfMemory> {
        let bytes = length * size_of::<Value>();
        let run = if length <= LONGEST_POOLED {
            self.buffers.take(bytes as u64).map_or(ptr::null_mut(), <*mut u8>::cast::<Value>)
        } else {
            self.admit(bytes)?;
            // SAFETY: the size is not zero.
            unsafe { alloc::alloc(layout(bytes)).cast() }
        };
        if run.is_null() {
            return Err(OutOfMemory);
        }
        self.add_bytes(bytes);
        Ok(run)
    }

    /// # Safety
    /// `run` came from [`Heap::allocate_values`] with this length, and is not used again.
    #[inline]
    pub(super) unsafe fn free_values(&mut self, run: *mut Value, length: usize) {
        self.bytes -= length * size_of::<Value>();
        // SAFETY: the caller's promise.
        unsafe {
            if length <= LONGEST_POOLED {
                self.buffers.release(run.cast(), (length * size_of::<Value>()) as u64);
            } else {
                alloc::dealloc(run.cast(), layout(length * size_of::<Value>()));
            }
        }
    }

    /// Moves a run to one of another length, keeping what fits. On failure the old one is untouched.
    ///
    /// # Safety
    /// `run` holds `old` values. If `owned`, it came from [`Heap::allocate_values`], and is not used again.
    pub(super) unsafe fn resize_values(
        &mut self,
        run: *mut Value,
        owned: bool,
        old: usize,
        new: usize,
    ) -> Result<*mut Value, OutOfMemory> {
        let (old_bytes, new_bytes) = (old * size_of::<Value>(), new * size_of::<Value>());
        // SAFETY: the caller's promise, and only what both runs have room for is copied.
        unsafe {
            if owned && old.min(new) > LONGEST_POOLED {
                self.admit(new_bytes)?;
                let moved = alloc::realloc(run.cast(), layout(old_bytes), new_bytes);
                if moved.is_null() {
                    return Err(OutOfMemory);
                }
                self.bytes -= old_bytes;
                self.add_bytes(new_bytes);
                return Ok(moved.cast());
            }
            let moved = if new == 0 { ptr::dangling_mut() } else { self.allocate_values(new)? };
            moved.copy_from_nonoverlapping(run, old.min(new));
            if owned {
                self.free_values(run, old);
            }
            Ok(moved)
        }
    }
}
