//! Immutable byte strings. Short ones are interned, so they compare by address.

#![expect(unsafe_code)]

use std::cmp::Ordering;
use std::ffi::CStr;
use std::fmt;
use std::hash::{BuildHasher, Hasher};
use std::mem::MaybeUninit;

use hashbrown::{DefaultHashBuilder, HashTable};
use once_cell::race::OnceBox;

use super::text::{Text, are_same};
use super::{ByteSource, Gc, Header, Heap, Kind, NoGc, OutOfMemory};

/// Seeded for each process, so that scripts cannot prepare colliding keys.
static HASHER: OnceBox<DefaultHashBuilder> = OnceBox::new();

#[inline]
fn hash_bytes(bytes: &[u8]) -> u32 {
    let mut hasher = HASHER.get_or_init(Box::default).build_hasher();
    hasher.write(bytes);
    hasher.finish() as u32
}

/// Spreads a word over 64 bits, as hash tables take their buckets from the bottom and their tags from the top.
#[inline(always)]
pub(super) fn spread(word: u64) -> u64 {
    let product = u128::from(word) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

/// Its bytes follow it, and a zero follows them so that C can read them in place.
#[repr(C)]
pub struct Str {
    pub header: Header,
    len: usize,
}

impl Str {
    /// The longest string that is interned; `lua5.4` uses the same.
    pub const LONGEST_SHORT: usize = 40;
    pub const LEN_OFFSET: usize = std::mem::offset_of!(Str, len);
    pub const BYTES_OFFSET: usize = size_of::<Str>();

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn is_short(&self) -> bool {
        self.len <= Self::LONGEST_SHORT
    }

    /// Whether comparing it may take so long that a stop must be looked for each time.
    #[inline(always)]
    pub fn is_slow_to_compare(&self) -> bool {
        self.len > 4096
    }

    /// What `string.sub` selects: `bytes` from `first` to `last`, clamped to its length. Positions count from 1, or from
    /// the end if negative.
    #[inline(always)]
    pub fn slice(bytes: &[u8], first: i64, last: i64) -> &[u8] {
        let end_of = |at: i64| if at < 0 { (bytes.len() + 1).saturating_add_signed(at as isize) } else { at as usize };
        bytes.get(end_of(first).saturating_sub(1)..end_of(last).min(bytes.len())).unwrap_or_default()
    }

    /// Lets a short string enter shapes even when it is stored under a computed key.
    pub fn mark_as_name(&self) {
        if self.is_short() {
            self.header.set(Header::NAME);
        }
    }
}

impl Gc<Str> {
    /// The bytes, for as long as `no_gc` is borrowed.
    #[inline(always)]
    pub fn as_bytes(self, _no_gc: &impl AsRef<NoGc>) -> &[u8] {
        // SAFETY: the string is alive now, and no collection runs while `no_gc` is borrowed.
        unsafe { self.as_bytes_unchecked() }
    }

    /// The bytes of a string that the caller keeps alive across collections.
    ///
    /// # Safety
    /// The string is permanent, or reachable from a root for all of `'a`.
    #[inline(always)]
    pub unsafe fn as_bytes_unchecked<'a>(self) -> &'a [u8] {
        // SAFETY: `len` initialized bytes follow the string, which the caller keeps alive.
        unsafe { std::slice::from_raw_parts(self.as_ptr().add(1).cast(), self.len) }
    }

    /// Passes the bytes to `read`, for a caller that has no heap to borrow. An `Fn` cannot use a captured `&mut Heap`,
    /// so `read` cannot collect.
    #[inline(always)]
    pub fn with_bytes<T>(self, read: impl Fn(&[u8]) -> T) -> T {
        read(self.contents())
    }

    /// The bytes, for code in this module that does not collect while it holds them.
    #[inline(always)]
    pub(super) fn contents(&self) -> &[u8] {
        // SAFETY: a `Gc` is only held while its object is alive, and the slice does not outlive it.
        unsafe { self.as_bytes_unchecked() }
    }

    /// The bytes up to the first zero.
    pub fn to_c_str(self, _no_gc: &impl AsRef<NoGc>) -> &CStr {
        // SAFETY: a zero follows the bytes, and no collection runs while `no_gc` is borrowed.
        unsafe { CStr::from_ptr(self.as_ptr().add(1).cast()) }
    }

    /// Orders two strings by their bytes.
    #[inline(always)]
    pub fn compare(self, other: Gc<Str>) -> Ordering {
        self.contents().cmp(other.contents())
    }

    #[inline(always)]
    pub fn equals(self, other: Gc<Str>) -> bool {
        self == other || (!self.is_short() && self.contents() == other.contents())
    }

    #[inline(always)]
    pub fn content_hash(self) -> u64 {
        if !self.header.has(Header::HASHED) {
            self.hash_long();
        }
        spread(self.header.extra.get().into())
    }

    #[cold]
    fn hash_long(self) {
        self.header.extra.set(hash_bytes(self.contents()));
        self.header.set(Header::HASHED);
    }
}

/// Invalid UTF-8 is written as U+FFFD.
impl fmt::Display for Gc<Str> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        String::from_utf8_lossy(self.contents()).fmt(f)
    }
}

#[derive(Default)]
pub(super) struct Interner {
    all: HashTable<Gc<Str>>,
    /// The strings of one byte that have been made, which parsers make all the time. They are permanent.
    single_bytes: Vec<Option<Gc<Str>>>,
}

impl Interner {
    #[inline]
    pub(super) fn remove(&mut self, string: Gc<Str>) {
        if string.is_short()
            && let Ok(entry) = self.all.find_entry(string.content_hash(), |&other| other == string)
        {
            entry.remove();
        }
    }

    pub(super) fn get_table_bytes(&self) -> usize {
        self.all.allocation_size()
    }

    pub(super) fn trim(&mut self) {
        if self.all.len() * 8 < self.all.capacity() {
            self.all.shrink_to(self.all.len() * 2, |string| string.content_hash());
        }
    }
}

impl Heap {
    /// A string with these bytes. For a length that a script chose, use [`Heap::try_string`], which can refuse.
    #[inline]
    pub fn new_string(&mut self, bytes: impl AsRef<[u8]>) -> Gc<Str> {
        let bytes = bytes.as_ref();
        if bytes.len() <= Str::LONGEST_SHORT {
            return self.intern(bytes);
        }
        let cell = self.allocate(size_of::<Str>() + bytes.len() + 1);
        // SAFETY: the cell has room for the bytes.
        unsafe { copy_into(cell, bytes) }
    }

    /// A string of `len` bytes, which `fill` writes over zeros.
    #[inline]
    pub fn build_string(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<Gc<Str>, OutOfMemory> {
        if len <= Str::LONGEST_SHORT {
            let mut bytes = [0; Str::LONGEST_SHORT];
            fill(&mut bytes[..len]);
            return Ok(self.intern(&bytes[..len]));
        }
        self.admit(len)?;
        let cell = self.try_allocate(size_of::<Str>() + len + 1)?;
        // SAFETY: the cell has room for the bytes, and they are zeroed before a slice is made of them.
        Ok(unsafe {
            initialize(cell, len, |text| {
                text.write_bytes(0, len);
                fill(std::slice::from_raw_parts_mut(text, len));
            })
        })
    }

    /// As [`Heap::build_string`], for a string so long that a stop may come meanwhile, which gives none.
    /// `fill` gets each `slice` bytes in turn, with their offset.
    pub fn build_long_string(
        &mut self,
        len: usize,
        slice: usize,
        mut fill: impl FnMut(usize, &mut [u8]),
    ) -> Result<Option<Gc<Str>>, OutOfMemory> {
        assert!(len > Str::LONGEST_SHORT);
        self.admit(len)?;
        let cell = self.try_allocate(size_of::<Str>() + len + 1)?;
        let is_wanted = || !self.attention.is_stopping();
        let mut filled = 0;
        // SAFETY: the cell has room for the bytes, and each is zeroed before a slice is made of it. An unfinished string
        // is never seen, and the collector reads no long string's bytes.
        let string = unsafe {
            initialize(cell, len, |text| {
                while filled < len && is_wanted() {
                    let count = slice.min(len - filled);
                    text.add(filled).write_bytes(0, count);
                    fill(filled, std::slice::from_raw_parts_mut(text.add(filled), count));
                    filled += count;
                }
            })
        };
        Ok((filled == len).then_some(string))
    }

    /// A string of `len` bytes, all of which `fill` appends.
    #[inline(always)]
    pub fn compose_string(&mut self, len: usize, fill: impl FnOnce(&mut Text)) -> Result<Gc<Str>, OutOfMemory> {
        if len <= Str::LONGEST_SHORT {
            return Ok(self.intern(Text::fill(&mut [MaybeUninit::uninit(); Str::LONGEST_SHORT][..len], fill)));
        }
        self.admit(len)?;
        let cell = self.try_allocate(size_of::<Str>() + len + 1)?;
        // SAFETY: the cell has room for the bytes.
        Ok(unsafe {
            initialize(cell, len, |text| _ = Text::fill(std::slice::from_raw_parts_mut(text.cast(), len), fill))
        })
    }

    /// As [`Heap::new_string`], for a length that a script chose.
    #[inline]
    pub fn try_string(&mut self, bytes: &[u8]) -> Result<Gc<Str>, OutOfMemory> {
        if bytes.len() <= Str::LONGEST_SHORT {
            return Ok(self.intern(bytes));
        }
        self.compose_string(bytes.len(), |text| text.push(bytes))
    }

    /// A string with the bytes that [`Str::slice`] selects from `string`.
    #[inline]
    pub fn try_substring(&mut self, string: Gc<Str>, first: i64, last: i64) -> Result<Gc<Str>, OutOfMemory> {
        self.try_string(Str::slice(string.contents(), first, last))
    }

    /// As [`Heap::try_string`], for the bytes of `prefix` followed by those of `suffix`.
    pub fn try_concat(&mut self, prefix: &[u8], suffix: impl ByteSource) -> Result<Gc<Str>, OutOfMemory> {
        // Allocation never collects, so a token of its own may bound the borrow.
        let no_gc = NoGc::new();
        let suffix = suffix.borrow_bytes(&no_gc);
        self.compose_string(prefix.len() + suffix.len(), |text| {
            text.push(prefix);
            text.push(suffix);
        })
    }

    /// The short string with these bytes, if there is one. No table has a key that is not.
    #[inline]
    pub fn find_interned(&self, bytes: &[u8]) -> Option<Gc<Str>> {
        self.find_hashed(bytes, hash_bytes(bytes))
    }

    #[inline(always)]
    fn find_hashed(&self, bytes: &[u8], hash: u32) -> Option<Gc<Str>> {
        let same = |string: &Gc<Str>| string.header.extra.get() == hash && are_same(string.contents(), bytes);
        let string = *self.strings.all.find(spread(hash.into()), same)?;
        self.revive(string);
        Some(string)
    }

    #[inline]
    fn intern(&mut self, bytes: &[u8]) -> Gc<Str> {
        let &[byte] = bytes else { return self.find_or_add(bytes) };
        self.strings.single_bytes.get(usize::from(byte)).copied().flatten().unwrap_or_else(|| {
            let string = self.find_or_add(bytes);
            string.header.mark.set(Header::PERMANENT);
            self.strings.single_bytes.resize(256, None);
            *self.strings.single_bytes[usize::from(byte)].insert(string)
        })
    }

    fn find_or_add(&mut self, bytes: &[u8]) -> Gc<Str> {
        let hash = hash_bytes(bytes);
        if let Some(string) = self.find_hashed(bytes, hash) {
            return string;
        }
        let cell = self.allocate(size_of::<Str>() + bytes.len() + 1);
        // SAFETY: the cell has room for the bytes.
        let string = unsafe { copy_into(cell, bytes) };
        string.header.extra.set(hash);
        string.header.set(Header::HASHED);
        self.strings.all.insert_unique(spread(hash.into()), string, |string| string.content_hash());
        string
    }

    /// A member name that lives as long as the heap.
    pub fn permanent_name(&mut self, name: impl AsRef<[u8]>) -> Gc<Str> {
        let string = self.new_string(name);
        self.make_permanent_name(string)
    }

    /// Makes `string` a member name that lives as long as the heap, and returns it.
    pub fn make_permanent_name(&mut self, string: Gc<Str>) -> Gc<Str> {
        string.mark_as_name();
        string.header.mark.set(Header::PERMANENT);
        string
    }
}

/// # Safety
/// `cell` is fresh with room for `len` bytes and a zero, and `fill` initializes those bytes.
#[inline(always)]
unsafe fn initialize((cell, words): (*mut u8, u8), len: usize, fill: impl FnOnce(*mut u8)) -> Gc<Str> {
    // SAFETY: the caller's promise.
    unsafe {
        cell.cast::<Str>().write(Str { header: Header::new(Kind::Str, words, 0), len });
        let text = cell.add(size_of::<Str>());
        fill(text);
        text.add(len).write(0);
        Gc::from_address(cell as usize)
    }
}

/// # Safety
/// `cell` is fresh with room for the bytes and a zero.
#[inline(always)]
unsafe fn copy_into(cell: (*mut u8, u8), bytes: &[u8]) -> Gc<Str> {
    // SAFETY: the caller's promise.
    unsafe {
        initialize(cell, bytes.len(), |room| {
            Text::fill(std::slice::from_raw_parts_mut(room.cast(), bytes.len()), |text| text.push(bytes));
        })
    }
}
