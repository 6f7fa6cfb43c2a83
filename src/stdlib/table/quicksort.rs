//! Quicksort on the median of three, over anything that can compare and swap by index.
//!
//! It makes the comparisons that `lua5.4` makes, so elements that tie end up in the same order. After a very uneven
//! split it takes pivots from a fixed pseudo-random sequence, where `lua5.4` takes them from the clock.

/// Shorter ranges always split at their middle element.
const SHORT_RANGE: usize = 100;

/// A split is uneven when one side is this many times the other.
const UNEVEN: usize = 128;

pub trait Sequence {
    type Error;

    fn less(&mut self, left: usize, right: usize) -> Result<bool, Self::Error>;

    fn swap(&mut self, left: usize, right: usize) -> Result<(), Self::Error>;

    /// The error for comparisons that contradict each other.
    fn invalid_order(&mut self) -> Self::Error;

    /// A chance to sort `low..=high` in a quicker way. Returns whether it did.
    fn take_over(&mut self, _low: usize, _high: usize) -> Result<bool, Self::Error> {
        Ok(false)
    }
}

/// Sorts the elements `low..=high`.
pub fn sort<S: Sequence>(sequence: &mut S, low: usize, high: usize) -> Result<(), S::Error> {
    // The larger side of each split waits here, so a logarithmic number do.
    let mut waiting = smallvec::SmallVec::<_, 16>::new();
    let (mut range, mut shuffle) = (Some((low, high)), 0usize);
    while let Some((low, high)) = range.take().or_else(|| waiting.pop()) {
        if low >= high || sequence.take_over(low, high)? {
            continue;
        }
        let span = high - low;
        let pivot = low + if shuffle == 0 || span < SHORT_RANGE { span / 2 } else { span / 4 + shuffle % (span / 2) };
        let Some(split) = partition(sequence, low, pivot, high)? else { continue };
        let (below, above) = ((low, split - 1), (split + 1, high));
        let (smaller, larger) = if split - low < high - split { (below, above) } else { (above, below) };
        if (larger.1 - larger.0) / UNEVEN > smaller.1 + 1 - smaller.0 {
            shuffle = (shuffle.wrapping_mul(0x9e37_79b9) ^ split).rotate_left(17) | 1;
        }
        waiting.push(larger);
        range = Some(smaller);
    }
    Ok(())
}

/// Swaps two elements if the second is less, and says whether it was.
#[inline]
fn order<S: Sequence>(sequence: &mut S, first: usize, second: usize) -> Result<bool, S::Error> {
    let reversed = sequence.less(second, first)?;
    if reversed {
        sequence.swap(first, second)?;
    }
    Ok(reversed)
}

/// Splits `low..=high` around the median of its ends and `middle`, and returns where that lands.
/// Up to three elements are simply sorted.
#[inline]
fn partition<S: Sequence>(sequence: &mut S, low: usize, middle: usize, high: usize) -> Result<Option<usize>, S::Error> {
    order(sequence, low, high)?;
    if high - low >= 2 && !order(sequence, low, middle)? {
        order(sequence, middle, high)?;
    }
    if high - low <= 2 {
        return Ok(None);
    }
    let pivot = high - 1;
    sequence.swap(middle, pivot)?;
    let (mut rising, mut falling) = (low + 1, pivot - 1);
    loop {
        while sequence.less(rising, pivot)? {
            if rising == pivot {
                return Err(sequence.invalid_order());
            }
            rising += 1;
        }
        while sequence.less(pivot, falling)? {
            if falling < rising {
                return Err(sequence.invalid_order());
            }
            falling -= 1;
        }
        if falling < rising {
            sequence.swap(pivot, rising)?;
            return Ok(Some(rising));
        }
        sequence.swap(rising, falling)?;
        (rising, falling) = (rising + 1, falling - 1);
    }
}
