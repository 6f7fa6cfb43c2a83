//! What the targets share: a sandbox with limits, and the check that it keeps them.
//!
//! An input is a fault if it crashes or panics, fails a driver's assertion, or gets far past a limit.

#[path = "../../tests/suite/allocations.rs"]
mod allocations;

use std::cell::RefCell;
use std::time::Duration;

use trufa::{Bytes, Context, Engine, ErrorKind, Result, Scope, Stress, Value};

const MEMORY_LIMIT: usize = 4 << 20;
/// The limit counts what is live. Garbage, stacks and buffers that double come on top.
const MOST_MEMORY: usize = 8 * MEMORY_LIMIT;
const DEADLINE: Duration = Duration::from_millis(50);
/// Instrumented code is some thirty times slower, and so is the way to each next look at the deadline.
const MOST_TIME: Duration = Duration::from_secs(2);

/// Parts the fields of a driver's input.
const SEPARATOR: u8 = 0x1f;

/// A silent sandbox that can load dumps. For one length of input in four it collects all the time.
pub fn sandbox(input: &[u8]) -> Context {
    let engine = Engine::builder().stress(Stress { gc: input.len() % 4 == 3, ..Stress::default() }).build();
    let mut cx = engine.context().allow_binary_chunks().memory_limit(MEMORY_LIMIT).build();
    cx.set_print(|_| {});
    cx.set_global("warn", false).expect("a new context has room");
    cx
}

/// One length of source in three is indented to 4 KB, since constant tables are packed only in chunks that long.
pub fn padded(source: &[u8]) -> Vec<u8> {
    [&[b' '; 4096][..if source.len().is_multiple_of(3) { 4096 } else { 0 }], source].concat()
}

/// This thread's, which does not depend on how busy the machine is.
fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: this only writes `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Runs `body` under the deadline, and panics if it takes far more time or memory than it was given.
pub fn within_limits<T>(cx: &mut Scope, body: impl FnOnce(&mut Scope) -> T) -> T {
    let start = cpu_time();
    let (outcome, memory) = allocations::with_peak(|| cx.with_timeout(DEADLINE, body));
    let time = cpu_time() - start;
    assert!(time <= MOST_TIME, "took {time:?} of CPU time with a deadline of {DEADLINE:?}");
    assert!(memory <= MOST_MEMORY, "took {memory} bytes with a limit of {MEMORY_LIMIT}");
    outcome
}

/// Passes on a result, unless a limit was reached. Any other error is a fault.
pub fn expect_success<T>(result: Result<T>) -> Option<T> {
    match result {
        Err(error) if !matches!(error.kind(), ErrorKind::Timeout | ErrorKind::Memory) => panic!("{error}"),
        result => result.ok(),
    }
}

/// A Lua chunk that takes the fields of an input as its arguments, and raises if it finds a fault.
pub struct Driver {
    cx: Context,
    chunk: Value,
}

impl Driver {
    pub fn new(mut cx: Context, source: &str) -> Driver {
        let chunk = cx.load("driver", source).expect("the driver compiles");
        Driver { cx, chunk }
    }

    pub fn run(&mut self, input: &[u8]) {
        within_limits(&mut self.cx, |cx| {
            let fields: Result<Vec<_>> = input.split(|&byte| byte == SEPARATOR).map(|it| cx.value(Bytes(it))).collect();
            expect_success(fields.and_then(|fields| cx.call_with(&self.chunk, &fields, drop)));
        });
    }

    /// Runs a driver that leaves nothing behind, so that one context serves every input.
    pub fn run_shared(source: &str, input: &[u8]) {
        thread_local!(static SHARED: RefCell<Option<Driver>> = const { RefCell::new(None) });
        SHARED.with_borrow_mut(|shared| shared.get_or_insert_with(|| Driver::new(sandbox(&[]), source)).run(input));
    }
}
