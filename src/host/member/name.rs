//! Member names, as keys that a cache can compare in two words.

use std::fmt;

/// The bytes that fit in a key beside the length.
const LONGEST_PACKED: usize = 15;

/// Equal keys mean equal names. No name has the key of all zeros.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Key(pub u64, pub u64);

impl Key {
    pub const NONE: Key = Key(0, 0);

    /// The name's own bytes, read in two pieces that may overlap. [`Key::NONE`] if it is too long.
    #[inline(always)]
    const fn packed(name: &[u8]) -> Key {
        let length = (name.len() as u64 + 1) << 56;
        if name.len() > LONGEST_PACKED {
            Key::NONE
        } else if let (Some(head), Some(tail)) = (name.first_chunk(), name.last_chunk()) {
            Key(u64::from_le_bytes(*head), u64::from_le_bytes(*tail) >> 8 | length)
        } else if let (Some(head), Some(tail)) = (name.first_chunk(), name.last_chunk()) {
            Key(u32::from_le_bytes(*head) as u64, u32::from_le_bytes(*tail) as u64 | length)
        } else if let (Some(&first), Some(&last)) = (name.first(), name.last()) {
            Key(u32::from_le_bytes([first, name[name.len() / 2], last, 0]) as u64, length)
        } else {
            Key(0, length)
        }
    }
}

/// A member's name, prepared so that reaching the member takes a few nanoseconds.
///
/// It can be a `const` or a `static`, and serves any number of contexts and threads. Each context caches where the
/// member lies in each kind of owner that it has met.
///
/// ```
/// use trufa::{Context, Member};
/// const HEALTH: Member = Member::new("health");
/// let mut cx = Context::new();
/// let player = cx.eval("player.lua", "return { health = 80 }")?;
/// assert_eq!(cx.get_member::<u8>(&player, HEALTH)?, 80);
/// # Ok::<(), trufa::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Member {
    text: &'static str,
    key: Key,
}

impl Member {
    /// Prepares a name.
    pub const fn new(name: &'static str) -> Member {
        Member { text: name, key: Key::packed(name.as_bytes()) }
    }

    /// The name.
    pub const fn as_str(&self) -> &'static str {
        self.text
    }
}

impl fmt::Debug for Member {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Member").field(&self.text).finish()
    }
}

/// A name as the messages use it. Hosts cannot name this type.
#[derive(Clone, Copy)]
pub struct Name<'a> {
    pub(in crate::host) text: &'a str,
    pub(super) key: Key,
    /// The program spells it out, so there are only so many like it.
    pub(super) is_static: bool,
}

/// What names a member: a string, or a [`Member`].
pub trait MemberName {
    #[doc(hidden)]
    fn name(&self) -> Name<'_>;
}

impl MemberName for Member {
    #[inline(always)]
    fn name(&self) -> Name<'_> {
        // The text never goes away, so its address will do for a long one. No packed key has the top bit.
        let by_address = Key(self.text.as_ptr().addr() as u64, self.text.len() as u64 | 1 << 63);
        Name { text: self.text, key: if self.key.1 == 0 { by_address } else { self.key }, is_static: true }
    }
}

impl MemberName for str {
    #[inline(always)]
    fn name(&self) -> Name<'_> {
        Name { text: self, key: Key::packed(self.as_bytes()), is_static: false }
    }
}

impl MemberName for String {
    #[inline(always)]
    fn name(&self) -> Name<'_> {
        self.as_str().name()
    }
}

impl<T: MemberName + ?Sized> MemberName for &T {
    #[inline(always)]
    fn name(&self) -> Name<'_> {
        T::name(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_and_the_length_reach_the_key() {
        let mut keys = vec![Key::NONE];
        for length in 0..=LONGEST_PACKED {
            let name = vec![0; length];
            keys.push(Key::packed(&name));
            for changed in 0..length {
                let mut name = name.clone();
                name[changed] = 0xff;
                keys.push(Key::packed(&name));
            }
        }
        for (index, key) in keys.iter().enumerate() {
            assert!(!keys[..index].contains(key), "key {index} is not distinct");
        }
    }
}
