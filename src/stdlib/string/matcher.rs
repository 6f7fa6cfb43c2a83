//! Runs a translated pattern over a subject, by backtracking.
//!
//! It recurses only where it may have to come back, at most [`MAX_DEPTH`] deep, and looks for a stop at every
//! attempt and every [`SLICE`] bytes of a scan.

use std::ops::Range;

use super::pattern::{ByteSet, CaptureKind, Finder, Pattern, PatternError, Step};
use crate::heap::Attention;

/// Lua's own limit on pending alternatives.
const MAX_DEPTH: u32 = 200;

/// A scan this long takes well under a millisecond.
const SLICE: usize = 1 << 16;

/// The end of the match, if there is one.
type Outcome = Result<Option<usize>, PatternError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capture<'subject> {
    Text(&'subject [u8]),
    /// Counted from 1.
    Position(usize),
}

pub struct Matcher<'a> {
    pattern: &'a Pattern,
    subject: &'a [u8],
    /// Where each capture starts and ends. Most patterns need only the first few, which are quicker to clear.
    spans: smallvec::SmallVec<(usize, usize), 4>,
}

impl<'a> Matcher<'a> {
    #[inline]
    pub fn new(pattern: &'a Pattern, subject: &'a [u8]) -> Self {
        let spans = match pattern.captures.len() {
            ..=4 => [(0, 0); 4].into(),
            count => std::iter::repeat_n((0, 0), count).collect(),
        };
        Matcher { pattern, subject, spans }
    }

    pub fn subject(&self) -> &'a [u8] {
        self.subject
    }

    /// The first match that starts at `from` or, unless `anchored`, later. One that ends at `last_end` does not count.
    #[inline]
    pub fn search(
        &mut self,
        attention: &Attention,
        mut from: usize,
        anchored: bool,
        last_end: Option<usize>,
    ) -> Result<Option<Range<usize>>, PatternError> {
        let (pattern, mut attempt) =
            (self.pattern, Attempt { subject: self.subject, spans: &mut self.spans, attention });
        while from <= self.subject.len() {
            if let (Some(start), false) = (&pattern.start, anchored) {
                from = attempt.scan(start, from)?;
            }
            match attempt.run(&pattern.steps, from, 0)? {
                Some(end) if Some(end) != last_end => return Ok(Some(from..end)),
                _ if anchored => break,
                _ => from += 1,
            }
        }
        Ok(None)
    }

    pub fn capture_count(&self) -> usize {
        self.pattern.captures.len()
    }

    /// The total length of the first `count` captures of the last match.
    #[inline]
    pub fn captured_bytes(&self, count: usize) -> usize {
        self.spans[..count].iter().map(|(start, end)| end.saturating_sub(*start)).sum()
    }

    /// A capture of the last match, which was `whole`. Without any, the first is the whole match.
    #[inline]
    pub fn capture(&self, index: usize, whole: &Range<usize>) -> Result<Capture<'a>, PatternError> {
        match self.pattern.captures.get(index) {
            Some(CaptureKind::Text) => Ok(Capture::Text(&self.subject[self.spans[index].0..self.spans[index].1])),
            Some(CaptureKind::Position) => Ok(Capture::Position(self.spans[index].0 + 1)),
            Some(CaptureKind::Unfinished) => Err(PatternError::UnfinishedCapture),
            None if index == 0 => Ok(Capture::Text(&self.subject[whole.clone()])),
            None => Err(PatternError::InvalidCaptureIndex(index as u8 + 1)),
        }
    }
}

struct Attempt<'a> {
    subject: &'a [u8],
    spans: &'a mut [(usize, usize)],
    attention: &'a Attention,
}

impl Attempt<'_> {
    #[inline(always)]
    fn poll(&self) -> Result<(), PatternError> {
        if self.attention.is_stopping() { Err(PatternError::Stopped) } else { Ok(()) }
    }

    /// The first position from `at` on where `finder` finds a byte, or the end.
    #[inline(always)]
    fn scan(&self, finder: &Finder, mut at: usize) -> Result<usize, PatternError> {
        loop {
            let end = self.subject.len().min(at + SLICE);
            match finder.find(&self.subject[at..end]) {
                Some(offset) => return Ok(at + offset),
                None if end == self.subject.len() => return Ok(end),
                None => at = end,
            }
            self.poll()?;
        }
    }

    #[inline(always)]
    fn has(&self, set: &ByteSet, at: usize) -> bool {
        self.subject.get(at).is_some_and(|&byte| set.contains(byte))
    }

    fn run(&mut self, mut steps: &[Step], mut at: usize, depth: u32) -> Outcome {
        self.poll()?;
        if depth >= MAX_DEPTH {
            return Err(PatternError::TooComplex);
        }
        while let [step, rest @ ..] = steps {
            steps = rest;
            match step {
                Step::Byte(byte) if self.subject.get(at) == Some(byte) => at += 1,
                Step::One(set) if self.has(set, at) => at += 1,
                Step::End if at == self.subject.len() => {}
                Step::Frontier(set) if self.is_frontier(set, at) => {}
                Step::Byte(_) | Step::One(_) | Step::End | Step::Frontier(_) => return Ok(None),
                Step::Open(index) => self.spans[usize::from(*index)].0 = at,
                Step::Close(index) => self.spans[usize::from(*index)].1 = at,
                Step::Optional(set) => {
                    if self.has(set, at)
                        && let Some(end) = self.run(rest, at + 1, depth + 1)?
                    {
                        return Ok(Some(end));
                    }
                }
                Step::Longest { stop, minimum, backtracks } => {
                    let shortest = at + usize::from(*minimum);
                    at = self.scan(stop, at)?;
                    if at < shortest {
                        return Ok(None);
                    }
                    if *backtracks && at > shortest {
                        return self.give_back(rest, shortest, at, depth + 1);
                    }
                }
                Step::Shortest(set) if self.has(set, at) => return self.take_more(rest, set, at, depth + 1),
                Step::Shortest(_) => {}
                Step::BackReference(index) => {
                    let (start, end) = self.spans[usize::from(*index)];
                    if !self.subject[at..].starts_with(&self.subject[start..end]) {
                        return Ok(None);
                    }
                    at += end - start;
                }
                Step::Balanced { open, close } => match self.balanced(*open, *close, at)? {
                    Some(end) => at = end,
                    None => return Ok(None),
                },
                Step::Malformed(error) => return Err(*error),
            }
        }
        Ok(Some(at))
    }

    /// Whether `steps` could match at `at`, by a glance at the first that reads anything.
    #[inline(always)]
    fn is_promising(&self, steps: &[Step], at: usize) -> bool {
        match steps {
            [Step::Byte(byte), ..] | [Step::Close(_), Step::Byte(byte), ..] => self.subject.get(at) == Some(byte),
            _ => true,
        }
    }

    /// Tries `rest` at each position from `longest` down to `shortest`.
    fn give_back(&mut self, rest: &[Step], shortest: usize, longest: usize, depth: u32) -> Outcome {
        for at in (shortest..longest + 1).rev() {
            self.poll()?;
            if self.is_promising(rest, at)
                && let Some(end) = self.run(rest, at, depth)?
            {
                return Ok(Some(end));
            }
        }
        Ok(None)
    }

    /// Tries `rest` at `at`, and then after each further byte of `set`.
    fn take_more(&mut self, rest: &[Step], set: &ByteSet, mut at: usize, depth: u32) -> Outcome {
        loop {
            self.poll()?;
            if self.is_promising(rest, at)
                && let Some(end) = self.run(rest, at, depth)?
            {
                return Ok(Some(end));
            }
            if !self.has(set, at) {
                return Ok(None);
            }
            at += 1;
        }
    }

    /// Both ends of the subject count as a zero byte.
    fn is_frontier(&self, set: &ByteSet, at: usize) -> bool {
        let byte_at = |index: usize| self.subject.get(index).copied().unwrap_or(0);
        set.contains(byte_at(at)) && !set.contains(byte_at(at.wrapping_sub(1)))
    }

    fn balanced(&self, open: u8, close: u8, start: usize) -> Outcome {
        if self.subject.get(start) != Some(&open) {
            return Ok(None);
        }
        let mut unclosed = 1usize;
        for (at, &byte) in self.subject.iter().enumerate().skip(start + 1) {
            if byte == close {
                unclosed -= 1;
                if unclosed == 0 {
                    return Ok(Some(at + 1));
                }
            } else if byte == open {
                unclosed += 1;
            }
            if at % SLICE == 0 {
                self.poll()?;
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn search(subject: &str, pattern: &str, attention: &Attention) -> Result<Option<Range<usize>>, PatternError> {
        Matcher::new(&Pattern::get(pattern.as_bytes()), subject.as_bytes()).search(attention, 0, false, None)
    }

    #[test]
    fn runs_give_back_only_what_helps() {
        let calm = Attention::default();
        assert_eq!(search("xaaab", "a*ab", &calm), Ok(Some(1..5)));
        assert_eq!(search("12 34.", "%d+%.", &calm), Ok(Some(3..6)));
        assert_eq!(search("a=b=c", ".-=", &calm), Ok(Some(0..2)));
        assert_eq!(search("a=b=c", ".*=", &calm), Ok(Some(0..4)));
    }

    #[test]
    fn a_fault_shows_only_when_reached() {
        let calm = Attention::default();
        assert_eq!(search("b", "a[", &calm), Ok(None));
        assert_eq!(search("a", "a[", &calm), Err(PatternError::MissingBracket));
    }

    #[test]
    fn a_stop_ends_a_hopeless_match() {
        let attention = Attention::default();
        std::thread::scope(|scope| {
            scope.spawn(|| attention.request(Attention::INTERRUPT));
            assert_eq!(search(&"a".repeat(100), &("a*".repeat(30) + "b"), &attention), Err(PatternError::Stopped));
        });
    }
}
