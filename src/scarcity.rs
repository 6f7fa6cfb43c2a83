//! The points at which memory can be refused. A unit test can have each refuse in turn; in any other build they are
//! constants.

/// What a refusal stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Point {
    /// A check against the memory limit.
    Limit,
    /// The mapping of a native stack.
    Stack,
    /// The system's allocator, asked for a region.
    Region,
}

#[cfg(not(test))]
#[inline(always)]
pub const fn refuses(_: Point) -> bool {
    false
}

#[cfg(test)]
pub use planned::{refuses, refusing};

#[cfg(test)]
mod planned {
    use std::cell::RefCell;
    use std::ops::Range;

    use super::Point;

    struct Plan {
        points: &'static [Point],
        refused: Range<usize>,
        passed: usize,
    }

    thread_local! {
        static PLAN: RefCell<Option<Plan>> = const { RefCell::new(None) };
    }

    pub fn refuses(point: Point) -> bool {
        let pass = |plan: &mut Plan| {
            plan.passed += 1;
            plan.refused.contains(&(plan.passed - 1))
        };
        PLAN.with_borrow_mut(|plan| plan.as_mut().filter(|plan| plan.points.contains(&point)).is_some_and(pass))
    }

    /// Numbers the `points` that `body` passes from zero, has those in `refused` refuse, and tells how many it passed.
    pub fn refusing<T>(points: &'static [Point], refused: Range<usize>, body: impl FnOnce() -> T) -> (T, usize) {
        PLAN.set(Some(Plan { points, refused, passed: 0 }));
        let result = body();
        (result, PLAN.take().map_or(0, |plan| plan.passed))
    }
}
