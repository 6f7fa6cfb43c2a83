//! Finding the layouts that Rust leaves unspecified, from real values. A layout that is not verified is reached by a call.

#![expect(unsafe_code)]

use std::mem::{ManuallyDrop, MaybeUninit};

use super::Foreign;
use super::layout::{Shape, locate};
use crate::pointer::{Key, Step};

/// Makes the compiler assume that `memory` has been overwritten, so that its padding counts as initialized.
fn freeze<T>(memory: &mut MaybeUninit<T>) -> &mut [u8] {
    // SAFETY: the assembly does nothing, but may write any bytes to `memory`, so they are all initialized afterwards.
    unsafe {
        std::arch::asm!("/* {0} */", in(reg) memory.as_mut_ptr(), options(nostack, preserves_flags));
        std::slice::from_raw_parts_mut(memory.as_mut_ptr().cast(), size_of::<T>())
    }
}

/// A bitwise copy of `value`, which is never dropped.
fn copy_bits<T>(value: &T) -> MaybeUninit<T> {
    // SAFETY: a `MaybeUninit` neither drops nor validates its contents.
    unsafe { std::ptr::from_ref(value).cast::<MaybeUninit<T>>().read() }
}

/// The step to the elements of a `T`. In `sample`, the address, the length and any capacity must all differ.
pub(super) fn create_slice_step<T: Foreign>(sample: &T) -> Step {
    // SAFETY: a sequence or a string takes no key.
    let (located, mut copy) = (unsafe { sample.locate(Key::default()) }, copy_bits(sample));
    let (words, _) = freeze(&mut copy).as_chunks();
    let find_offset = |expected: u64| {
        let mut indices = (0..words.len()).filter(|&index| u64::from_ne_bytes(words[index]) == expected);
        indices.next().filter(|_| indices.next().is_none()).map(|index| 8 * index as u32)
    };
    match find_offset(located.address).zip(find_offset(located.count)) {
        Some((pointer_offset, length_offset)) => Step::Slice { pointer_offset, length_offset },
        None => Step::Call { locate: locate::<T>, is_optional: false },
    }
}

/// Whether all zeros are a valid `T`, and it has no bit pattern that an `Option` could use for `None`.
fn is_plain_data(layout: &super::Layout) -> bool {
    match &layout.shape {
        Shape::Scalar(kind) => *kind != crate::types::ScalarKind::Bool,
        shape @ (Shape::Array(..) | Shape::Struct { .. }) => {
            !layout.needs_drop
                && !shape.hides_fields()
                && shape.list_parts().iter().all(|part| is_plain_data(&(part.layout)()))
        }
        _ => false,
    }
}

/// The step to the contents of an `Option<T>`.
pub(super) fn create_option_step<T: Foreign>() -> Step {
    /// Larger samples could overflow the stack, and a call costs little beside such a value.
    const MAX_SAMPLE_BYTES: usize = 1024;
    if T::IS_BOX {
        return Step::NonNull;
    }
    let is_sampled = size_of::<T>() <= MAX_SAMPLE_BYTES && is_plain_data(&T::layout());
    // SAFETY: all zeros are a valid `T`.
    let payload_offset = is_sampled.then(|| unsafe { find_payload_offset::<T>() }).flatten();
    payload_offset.map_or(Step::Call { locate: locate::<Option<T>>, is_optional: true }, |payload_offset| Step::Tag {
        payload_offset,
    })
}

/// The offset of the payload of an `Option<T>`, if its first byte is 0 for `None` and 1 for `Some`.
///
/// # Safety
/// All zeros are a valid `T`.
#[inline(never)]
unsafe fn find_payload_offset<T>() -> Option<u32> {
    // SAFETY: the caller guarantees the zeros.
    let some = ManuallyDrop::new(Some(unsafe { std::mem::zeroed::<T>() }));
    let payload_offset = std::ptr::from_ref(some.as_ref()?).addr() - std::ptr::from_ref(&*some).addr();
    let (mut some_bits, mut none_bits) = (copy_bits(&*some), MaybeUninit::new(None::<T>));
    if payload_offset == 0 || (freeze(&mut some_bits)[0], freeze(&mut none_bits)[0]) != (1, 0) {
        return None;
    }
    // The byte could be padding that only looks like a tag. With `None`'s value there, the copy is valid either way.
    freeze(&mut some_bits)[0] = 0;
    freeze(&mut some_bits);
    // SAFETY: the changed byte lies outside the payload, so the copy is either unchanged or `None`.
    unsafe { some_bits.assume_init_ref() }.is_none().then_some(payload_offset as u32)
}

/// Whether each of `variants`, which are all those of a fieldless enum, is one byte that holds its index.
pub fn is_stored_as_index<T>(variants: &[ManuallyDrop<T>]) -> bool {
    let is_index = |(index, variant)| matches!(*freeze(&mut copy_bits(variant)), [byte] if usize::from(byte) == index);
    variants.len() > 1 && !std::mem::needs_drop::<T>() && variants.iter().enumerate().all(is_index)
}
