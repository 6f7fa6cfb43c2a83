//! Lua patterns, translated once into steps over byte sets.
//!
//! Translation never fails. Lua reports a malformed pattern only when matching gets that far, so the fault becomes
//! the last step. Captures are numbered here, which leaves the matcher nothing to undo when it backtracks.

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;

/// Lua's own limit.
const MAX_CAPTURES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatternError {
    EndsWithEscape,
    MissingBracket,
    MissingBalanceArguments,
    MissingFrontierSet,
    InvalidCaptureIndex(u8),
    InvalidCapture,
    UnfinishedCapture,
    TooManyCaptures,
    TooComplex,
    /// The host asked the script to stop.
    Stopped,
}

impl fmt::Display for PatternError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::EndsWithEscape => "malformed pattern (ends with '%')",
            Self::MissingBracket => "malformed pattern (missing ']')",
            Self::MissingBalanceArguments => "malformed pattern (missing arguments to '%b')",
            Self::MissingFrontierSet => "missing '[' after '%f' in pattern",
            Self::InvalidCaptureIndex(index) => return write!(f, "invalid capture index %{index}"),
            Self::InvalidCapture => "invalid pattern capture",
            Self::UnfinishedCapture => "unfinished capture",
            Self::TooManyCaptures => "too many captures",
            Self::TooComplex => "pattern too complex",
            Self::Stopped => "interrupted",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ByteSet([u64; 4]);

impl ByteSet {
    const EMPTY: ByteSet = ByteSet([0; 4]);
    pub const ALL: ByteSet = ByteSet([u64::MAX; 4]);

    const fn with_range(mut self, first: u8, last: u8) -> ByteSet {
        let mut byte = first as usize;
        while byte <= last as usize {
            self.0[byte / 64] |= 1 << (byte % 64);
            byte += 1;
        }
        self
    }

    const fn range(first: u8, last: u8) -> ByteSet {
        ByteSet::EMPTY.with_range(first, last)
    }

    const fn of(byte: u8) -> ByteSet {
        ByteSet::range(byte, byte)
    }

    /// What `%` and `letter` stand for, in the C locale.
    fn escaped(letter: u8) -> ByteSet {
        const LETTERS: ByteSet = ByteSet::range(b'a', b'z').with_range(b'A', b'Z');
        let set = match letter.to_ascii_lowercase() {
            b'a' => LETTERS,
            b'c' => const { ByteSet::range(0, 31).with_range(127, 127) },
            b'd' => const { ByteSet::range(b'0', b'9') },
            b'g' => const { ByteSet::range(b'!', b'~') },
            b'l' => const { ByteSet::range(b'a', b'z') },
            b'p' => const { ByteSet::range(33, 47).with_range(58, 64).with_range(91, 96).with_range(123, 126) },
            b's' => const { ByteSet::range(b'\t', b'\r').with_range(b' ', b' ') },
            b'u' => const { ByteSet::range(b'A', b'Z') },
            b'w' => const { LETTERS.with_range(b'0', b'9') },
            b'x' => const { ByteSet::range(b'0', b'9').with_range(b'a', b'f').with_range(b'A', b'F') },
            b'z' => ByteSet::of(0),
            _ => return ByteSet::of(letter),
        };
        if letter.is_ascii_uppercase() { set.complement() } else { set }
    }

    fn complement(self) -> ByteSet {
        ByteSet(self.0.map(|word| !word))
    }

    fn union(self, other: ByteSet) -> ByteSet {
        ByteSet(std::array::from_fn(|index| self.0[index] | other.0[index]))
    }

    fn overlaps(self, other: ByteSet) -> bool {
        self.0.iter().zip(other.0).any(|(word, other)| word & other != 0)
    }

    fn only_member(self) -> Option<u8> {
        let is_single = self.0.iter().map(|word| word.count_ones()).sum::<u32>() == 1;
        let index = self.0.iter().position(|&word| word != 0).filter(|_| is_single)?;
        Some((index * 64) as u8 + self.0[index].trailing_zeros() as u8)
    }

    #[inline(always)]
    pub fn contains(&self, byte: u8) -> bool {
        self.0[usize::from(byte / 64)] >> (byte % 64) & 1 != 0
    }
}

/// A quick way to find the next byte of a set.
#[derive(Clone, Copy, Debug)]
pub enum Finder {
    Nothing,
    Byte(u8),
    Set(ByteSet),
}

impl Finder {
    fn new(set: ByteSet) -> Finder {
        match set.only_member() {
            Some(byte) => Finder::Byte(byte),
            None if set == ByteSet::EMPTY => Finder::Nothing,
            None => Finder::Set(set),
        }
    }

    #[inline(always)]
    pub fn find(&self, bytes: &[u8]) -> Option<usize> {
        match self {
            Finder::Nothing => None,
            Finder::Byte(byte) => memchr::memchr(*byte, bytes),
            Finder::Set(set) => bytes.iter().position(|&byte| set.contains(byte)),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Byte(u8),
    One(ByteSet),
    Optional(ByteSet),
    /// The longest run of at least `minimum` bytes before `stop`. It `backtracks` if a shorter run could help.
    Longest {
        stop: Finder,
        minimum: u8,
        backtracks: bool,
    },
    Shortest(ByteSet),
    Open(u8),
    Close(u8),
    BackReference(u8),
    Balanced {
        open: u8,
        close: u8,
    },
    Frontier(ByteSet),
    End,
    Malformed(PatternError),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaptureKind {
    Text,
    Position,
    Unfinished,
}

pub struct Pattern {
    text: Box<[u8]>,
    pub steps: Vec<Step>,
    pub captures: Vec<CaptureKind>,
    /// Finds the bytes that a match can start with, when a match must have some.
    pub start: Option<Finder>,
}

impl Pattern {
    /// An upper bound on the memory that translating one byte of a pattern takes.
    pub const BYTES_PER_BYTE: usize = size_of::<Step>() + 1;

    /// The translation of `text`, which has no leading `^`. Recent ones are kept.
    #[inline]
    pub fn get(text: &[u8]) -> Rc<Pattern> {
        /// Enough for a lexer's rules; with the length below, a thread keeps under 1 MB.
        const ENTRIES: usize = 128;
        const LONGEST_KEPT: usize = 128;
        thread_local! {
            static RECENT: RefCell<[Option<Rc<Pattern>>; ENTRIES]> = const { RefCell::new([const { None }; ENTRIES]) };
        }
        let index = (text.as_ptr() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - ENTRIES.ilog2());
        let cached = |recent: &RefCell<[Option<Rc<Pattern>>; ENTRIES]>| match &mut recent.borrow_mut()[index as usize] {
            Some(pattern) if *pattern.text == *text => pattern.clone(),
            entry => entry.insert(Pattern::translate(text)).clone(),
        };
        // A finalizer can match while its thread is ending, after the cache is gone.
        let kept = (text.len() <= LONGEST_KEPT).then(|| RECENT.try_with(cached).ok());
        kept.flatten().unwrap_or_else(|| Pattern::translate(text))
    }

    #[inline(never)]
    fn translate(text: &[u8]) -> Rc<Pattern> {
        let mut reader = Reader { rest: text, captures: Vec::new() };
        let mut steps = Vec::new();
        while !reader.rest.is_empty() {
            steps.push(reader.step().unwrap_or_else(|error| {
                reader.rest = &[];
                Step::Malformed(error)
            }));
        }
        for index in 0..steps.len() {
            let next = Needs::of(&steps[index + 1..]);
            if let Step::Longest { stop, backtracks, .. } = &mut steps[index] {
                *backtracks = match next {
                    Needs::Nothing | Needs::End => false,
                    Needs::Byte(set) => set.overlaps(members(stop).complement()),
                    Needs::Unknown => true,
                };
            }
        }
        let start = match Needs::of(&steps) {
            Needs::Byte(set) => Some(Finder::new(set)),
            _ => None,
        };
        Rc::new(Pattern { text: text.into(), steps, captures: reader.captures, start })
    }
}

fn members(finder: &Finder) -> ByteSet {
    match *finder {
        Finder::Nothing => ByteSet::EMPTY,
        Finder::Byte(byte) => ByteSet::of(byte),
        Finder::Set(set) => set,
    }
}

/// What a run of steps demands of the position where it starts.
enum Needs {
    Nothing,
    End,
    Byte(ByteSet),
    Unknown,
}

impl Needs {
    fn of(steps: &[Step]) -> Needs {
        match steps.iter().find(|step| !matches!(step, Step::Open(_) | Step::Close(_))) {
            None => Needs::Nothing,
            Some(Step::End) => Needs::End,
            Some(&Step::Byte(byte) | &Step::Balanced { open: byte, .. }) => Needs::Byte(ByteSet::of(byte)),
            Some(&Step::One(set)) => Needs::Byte(set),
            Some(Step::Longest { stop, minimum: 1, .. }) => Needs::Byte(members(stop).complement()),
            Some(_) => Needs::Unknown,
        }
    }
}

struct Reader<'text> {
    rest: &'text [u8],
    captures: Vec<CaptureKind>,
}

impl Reader<'_> {
    fn step(&mut self) -> Result<Step, PatternError> {
        let (step, length) = match *self.rest {
            [b'(', b')', ..] => (self.open(CaptureKind::Position)?, 2),
            [b'(', ..] => (self.open(CaptureKind::Unfinished)?, 1),
            [b')', ..] => (self.close()?, 1),
            [b'$'] => (Step::End, 1),
            [b'%', b'b', open, close, ..] => (Step::Balanced { open, close }, 4),
            [b'%', b'b', ..] => return Err(PatternError::MissingBalanceArguments),
            [b'%', b'f', b'[', ..] => {
                self.rest = &self.rest[2..];
                (Step::Frontier(self.class()?), 0)
            }
            [b'%', b'f', ..] => return Err(PatternError::MissingFrontierSet),
            [b'%', digit @ b'0'..=b'9', ..] => (self.back_reference(digit - b'0')?, 2),
            _ => {
                let set = self.class()?;
                let stop = Finder::new(set.complement());
                match self.rest.first() {
                    Some(b'?') => (Step::Optional(set), 1),
                    Some(b'*') => (Step::Longest { stop, minimum: 0, backtracks: true }, 1),
                    Some(b'+') => (Step::Longest { stop, minimum: 1, backtracks: true }, 1),
                    Some(b'-') => (Step::Shortest(set), 1),
                    _ => (set.only_member().map_or(Step::One(set), Step::Byte), 0),
                }
            }
        };
        self.rest = &self.rest[length..];
        Ok(step)
    }

    fn open(&mut self, kind: CaptureKind) -> Result<Step, PatternError> {
        if self.captures.len() == MAX_CAPTURES {
            return Err(PatternError::TooManyCaptures);
        }
        self.captures.push(kind);
        Ok(Step::Open(self.captures.len() as u8 - 1))
    }

    fn close(&mut self) -> Result<Step, PatternError> {
        let open = self.captures.iter().rposition(|&kind| kind == CaptureKind::Unfinished);
        let index = open.ok_or(PatternError::InvalidCapture)?;
        self.captures[index] = CaptureKind::Text;
        Ok(Step::Close(index as u8))
    }

    fn back_reference(&self, number: u8) -> Result<Step, PatternError> {
        match self.captures.get(usize::from(number).wrapping_sub(1)) {
            Some(CaptureKind::Text) => Ok(Step::BackReference(number - 1)),
            // A position equals no text.
            Some(CaptureKind::Position) => Ok(Step::One(ByteSet::EMPTY)),
            _ => Err(PatternError::InvalidCaptureIndex(number)),
        }
    }

    /// Reads what stands for one byte.
    fn class(&mut self) -> Result<ByteSet, PatternError> {
        let set;
        (set, self.rest) = match self.rest {
            [b'.', rest @ ..] => (ByteSet::ALL, rest),
            [b'%', letter, rest @ ..] => (ByteSet::escaped(*letter), rest),
            [] | [b'%'] => return Err(PatternError::EndsWithEscape),
            [b'[', b'^', rest @ ..] => bracket(rest).map(|(set, rest)| (set.complement(), rest))?,
            [b'[', rest @ ..] => bracket(rest)?,
            [byte, rest @ ..] => (ByteSet::of(*byte), rest),
        };
        Ok(set)
    }
}

/// The set that `text` starts with, after its `[`, and what follows its `]`. A `]` that comes first is a member.
fn bracket(text: &[u8]) -> Result<(ByteSet, &[u8]), PatternError> {
    let mut end = 0;
    while end == 0 || text.get(end) != Some(&b']') {
        end += if *text.get(end).ok_or(PatternError::MissingBracket)? == b'%' { 2 } else { 1 };
    }
    let (mut set, mut items) = (ByteSet::EMPTY, &text[..end]);
    loop {
        (set, items) = match items {
            [] => return Ok((set, &text[end + 1..])),
            [b'%', letter, rest @ ..] => (set.union(ByteSet::escaped(*letter)), rest),
            [first, b'-', last, rest @ ..] => (set.with_range(*first, *last), rest),
            [byte, rest @ ..] => (set.with_range(*byte, *byte), rest),
        };
    }
}
