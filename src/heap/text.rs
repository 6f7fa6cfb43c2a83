//! Copying and comparing bytes, without a call when they are few.

#![expect(unsafe_code)]

use std::mem::MaybeUninit;

use super::{Gc, Str};

/// Room for a string's bytes, which is filled from its start.
pub struct Text<'a> {
    rest: &'a mut [MaybeUninit<u8>],
}

/// Copies from `N` to twice as many bytes, as two pieces that may overlap.
#[inline(always)]
fn copy_ends<const N: usize>(to: &mut [MaybeUninit<u8>], from: &[u8]) {
    let last = from.len() - N;
    to[..N].write_copy_of_slice(&from[..N]);
    to[last..][..N].write_copy_of_slice(&from[last..][..N]);
}

#[inline(always)]
fn have_same_ends<const N: usize>(left: &[u8], right: &[u8]) -> bool {
    left.first_chunk::<N>() == right.first_chunk() && left.last_chunk::<N>() == right.last_chunk()
}

#[inline(always)]
pub(super) fn are_same(left: &[u8], right: &[u8]) -> bool {
    match left.len() {
        len if len != right.len() => false,
        2..4 => have_same_ends::<2>(left, right),
        4..8 => have_same_ends::<4>(left, right),
        8..=16 => have_same_ends::<8>(left, right),
        17..=32 => have_same_ends::<16>(left, right),
        _ => left == right,
    }
}

impl<'a> Text<'a> {
    /// Has `fill` write all of `room`.
    #[inline(always)]
    pub(super) fn fill(room: &'a mut [MaybeUninit<u8>], fill: impl FnOnce(&mut Text)) -> &'a [u8] {
        let mut text = Text { rest: room };
        fill(&mut text);
        assert!(text.rest.is_empty());
        // SAFETY: whatever has left the rest has been written.
        unsafe { room.assume_init_ref() }
    }

    #[inline(always)]
    fn take(&mut self, len: usize) -> &'a mut [MaybeUninit<u8>] {
        self.rest.split_off_mut(..len).expect("the parts exceed the length that was passed to `compose_string`")
    }

    #[inline(always)]
    pub fn push(&mut self, part: &[u8]) {
        let to = self.take(part.len());
        match part.len() {
            0 => {}
            1 => _ = to[0].write(part[0]),
            2..4 => copy_ends::<2>(to, part),
            4..8 => copy_ends::<4>(to, part),
            8..=16 => copy_ends::<8>(to, part),
            17..=32 => copy_ends::<16>(to, part),
            _ => _ = to.write_copy_of_slice(part),
        }
    }

    #[inline(always)]
    pub fn push_string(&mut self, string: Gc<Str>) {
        self.push(string.contents());
    }

    /// Appends `len` bytes, which `next` gives from the last to the first.
    #[inline(always)]
    pub fn push_backward(&mut self, len: usize, mut next: impl FnMut() -> u8) {
        self.take(len).iter_mut().rev().for_each(|byte| _ = byte.write(next()));
    }
}

#[test]
fn every_length_is_copied_and_compared_whole() {
    let bytes: Vec<u8> = (1..=70).collect();
    for len in 0..bytes.len() {
        let (part, mut room) = (&bytes[..len], vec![MaybeUninit::new(0); len]);
        assert_eq!(Text::fill(&mut room, |text| text.push(part)), part);
        assert!(are_same(part, part) && !are_same(part, &bytes[..len + 1]));
        for changed in 0..len {
            let mut other = part.to_vec();
            other[changed] = 0;
            assert!(!are_same(part, &other));
        }
    }
}
