//! Loads and stores. Nothing here assumes alignment, or that differently typed accesses are distinct.
//!
//! The checked forms prove that bytes are live, in bounds and not locked. That the bytes *mean* what the caller takes
//! them for (that they are initialized, or that any pattern may be stored) is known from the caller's types.

#![expect(unsafe_code)]

use std::ptr;

use super::{Fault, Region, Regions, Span};
use crate::platform::strings::find_c_string_length;

#[inline]
fn raw<T>(address: u64) -> *mut T {
    ptr::with_exposed_provenance_mut(address as usize)
}

/// Loads 1, 2, 4 or 8 bytes, extended with zeros.
///
/// # Safety
///
/// The bytes are readable and initialized.
#[inline(always)]
pub unsafe fn load_bits(address: u64, size: u64, swapped: bool) -> u64 {
    // SAFETY: the caller's promise.
    let bits = unsafe {
        match size {
            1 => raw::<u8>(address).read().into(),
            2 => raw::<u16>(address).read_unaligned().into(),
            4 => raw::<u32>(address).read_unaligned().into(),
            _ => raw::<u64>(address).read_unaligned(),
        }
    };
    if swapped { swap(bits, size) } else { bits }
}

/// Stores the low 1, 2, 4 or 8 bytes of `bits`.
///
/// # Safety
///
/// The bytes are writable.
#[inline(always)]
pub unsafe fn store_bits(address: u64, size: u64, swapped: bool, bits: u64) {
    let bits = if swapped { swap(bits, size) } else { bits };
    // SAFETY: the caller's promise.
    unsafe {
        match size {
            1 => raw::<u8>(address).write(bits as u8),
            2 => raw::<u16>(address).write_unaligned(bits as u16),
            4 => raw::<u32>(address).write_unaligned(bits as u32),
            _ => raw::<u64>(address).write_unaligned(bits),
        }
    }
}

/// Copies bytes, which may overlap.
///
/// # Safety
///
/// The source is readable, and the destination writable.
#[inline]
pub unsafe fn move_bytes(to: u64, from: u64, size: u64) {
    // SAFETY: the caller's promise.
    unsafe { ptr::copy(raw::<u8>(from), raw(to), size as usize) }
}

#[inline]
fn swap(bits: u64, size: u64) -> u64 {
    bits.swap_bytes() >> (64 - 8 * size)
}

impl Regions {
    /// Loads a span of 1, 2, 4 or 8 bytes.
    pub fn load(&self, span: Span, swapped: bool) -> Result<u64, Fault> {
        assert!(matches!(span.size, 1 | 2 | 4 | 8));
        self.check(span, Region::READ)?;
        // SAFETY: just checked.
        Ok(unsafe { load_bits(span.address, span.size, swapped) })
    }

    /// Stores to a span of 1, 2, 4 or 8 bytes.
    pub fn store(&mut self, span: Span, swapped: bool, bits: u64) -> Result<(), Fault> {
        assert!(matches!(span.size, 1 | 2 | 4 | 8));
        self.check(span, Region::WRITE)?;
        // SAFETY: just checked.
        unsafe { store_bits(span.address, span.size, swapped, bits) };
        Ok(())
    }

    pub fn slice(&self, span: Span) -> Result<&[u8], Fault> {
        self.check_block(span, Region::READ)?;
        if span.size == 0 {
            return Ok(&[]);
        }
        // SAFETY: just checked, and the region cannot end while the table is borrowed.
        Ok(unsafe { std::slice::from_raw_parts(raw(span.address), span.size as usize) })
    }

    pub fn slice_mut(&mut self, span: Span) -> Result<&mut [u8], Fault> {
        self.check_block(span, Region::WRITE)?;
        if span.size == 0 {
            return Ok(&mut []);
        }
        // SAFETY: just checked, and nothing else reaches the region while the table is borrowed exclusively.
        Ok(unsafe { std::slice::from_raw_parts_mut(raw(span.address), span.size as usize) })
    }

    /// The bytes of `span` before its first zero. No byte after that one is read, so the span may be unbounded.
    pub fn until_zero(&self, span: Span) -> Result<&[u8], Fault> {
        self.check(Span { size: 0, ..span }, Region::READ)?;
        if !self[span.region].is_unbounded() {
            let bytes = self.slice(span)?;
            return Ok(&bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]);
        }
        // SAFETY: raw addresses exist only under native access, where the script vouches for them.
        let size = unsafe { find_c_string_length(raw(span.address), span.size.min(isize::MAX as u64) as usize) };
        self.slice(Span { size: size as u64, ..span })
    }

    /// Copies between spans of one size, which may overlap.
    pub fn copy(&mut self, to: Span, from: Span) -> Result<(), Fault> {
        assert_eq!(to.size, from.size);
        self.check_block(from, Region::READ)?;
        self.check_block(to, Region::WRITE)?;
        // SAFETY: both were just checked.
        unsafe { move_bytes(to.address, from.address, to.size) };
        Ok(())
    }

    fn check_block(&self, span: Span, need: u8) -> Result<(), Fault> {
        if span.size > isize::MAX as u64 { Err(Fault::OutOfBounds) } else { self.check(span, need) }
    }
}
