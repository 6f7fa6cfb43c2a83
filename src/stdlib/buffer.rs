//! A string under construction. It reuses the context's scratch space, and counts against the memory limit.

use super::State;
use crate::heap::{ByteSource, Gc, Str, Value};
use crate::numeral;
use crate::runtime::{Call, Result, Vm};

/// Scratch space up to this size is kept for the next use, and is too small to be worth counting.
const KEPT_BYTES: usize = 16 << 10;

/// Room for any number as `tostring` writes it.
const NUMBER_BYTES: usize = 32;

pub struct Buffer {
    bytes: Vec<u8>,
    /// What the heap has been told of.
    counted: usize,
}

/// A context, or a call in one.
pub trait InVm {
    fn vm(&mut self) -> &mut Vm;
}

impl InVm for Vm {
    fn vm(&mut self) -> &mut Vm {
        self
    }
}

impl InVm for Call<'_> {
    fn vm(&mut self) -> &mut Vm {
        self.vm
    }
}

impl Buffer {
    /// Lends `body` an empty buffer. A coroutine must not yield through it.
    #[inline]
    pub fn with<Owner: InVm, T>(owner: &mut Owner, body: impl FnOnce(&mut Owner, &mut Buffer) -> T) -> T {
        let mut buffer = Buffer { bytes: std::mem::take(&mut State::of(owner.vm()).scratch), counted: 0 };
        let result = body(owner, &mut buffer);
        owner.vm().heap.remove_external(buffer.counted);
        if buffer.bytes.capacity() <= KEPT_BYTES {
            buffer.bytes.clear();
            State::of(owner.vm()).scratch = buffer.bytes;
        }
        result
    }

    /// The string that `fill` writes.
    #[inline]
    pub fn build(vm: &mut Vm, fill: impl FnOnce(&mut Vm, &mut Buffer) -> Result<()>) -> Result<Gc<Str>> {
        Buffer::with(vm, |vm, buffer| {
            fill(vm, buffer)?;
            string_of(vm, buffer.bytes())
        })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The bytes, with room to append `extra` more.
    #[inline(always)]
    pub fn room(&mut self, vm: &mut Vm, extra: usize) -> Result<&mut Vec<u8>> {
        if self.bytes.capacity() - self.bytes.len() < extra {
            self.grow(vm, extra)?;
        }
        Ok(&mut self.bytes)
    }

    #[cold]
    fn grow(&mut self, vm: &mut Vm, extra: usize) -> Result<()> {
        vm.check_stop()?;
        if vm.heap.admit(self.bytes.len().saturating_add(extra)).is_err() || self.bytes.try_reserve(extra).is_err() {
            return Err(vm.out_of_memory());
        }
        if self.bytes.capacity() > KEPT_BYTES {
            vm.heap.add_external(self.bytes.capacity() - self.counted);
            self.counted = self.bytes.capacity();
        }
        Ok(())
    }

    #[inline(always)]
    pub fn push(&mut self, vm: &mut Vm, text: impl ByteSource) -> Result<()> {
        let length = text.borrow_bytes(&vm.heap).len();
        match (self.room(vm, length)?, text.borrow_bytes(&vm.heap)) {
            (_, []) => {}
            (bytes, &[byte]) => bytes.push(byte),
            (bytes, text) => bytes.extend_from_slice(text),
        }
        Ok(())
    }

    /// Appends a string or a number. Returns false for any other value.
    #[inline(always)]
    pub fn push_text(&mut self, vm: &mut Vm, value: Value) -> Result<bool> {
        if let Some(string) = value.as_string() {
            self.push(vm, string)?;
        } else if let Some(int) = value.as_int() {
            numeral::write_int(self.room(vm, NUMBER_BYTES)?, int);
        } else if let Some(float) = value.as_float() {
            numeral::write_float(self.room(vm, NUMBER_BYTES)?, float);
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}

/// A string whose length a script chose.
#[inline]
pub fn string_of(vm: &mut Vm, bytes: &[u8]) -> Result<Gc<Str>> {
    if bytes.len() <= KEPT_BYTES {
        return Ok(vm.heap.new_string(bytes));
    }
    let string = vm.heap.try_string(bytes);
    vm.allocated(string)
}
