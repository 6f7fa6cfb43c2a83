//! Shares a long launch between threads, with the stores and the state that running in order would leave.
//!
//! Threads take pieces in order. A piece that ends early, because of a stop, makes all later ones void: their states are
//! dropped, and the bytes that they stored are put back. That needs every store to be known to land, so a kernel that
//! can end early and has a conditional or guarded store stays on one thread.

#![expect(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::launch::Launch;
use super::{LaunchStatistics, Options};
use crate::backend::CostPolicy;
use crate::backend::cpu::CpuKernel;
use crate::ir::kernel::Kernel;
use crate::platform::fork::PerProcess;
use crate::platform::threads::with_signals_blocked;

/// Waking a thread and waiting for it takes tens of microseconds, which this much work hides.
const WORTH_SHARING: Duration = Duration::from_micros(400);

/// A kernel without an inner loop does less than that in this many operations, so it need not read the clock.
const FEW_OPERATIONS: i64 = 1 << 19;

/// So many pieces for each thread even out iterations of unequal cost.
const PIECES_PER_THREAD: i64 = 32;

/// Sharing is given up after this many launches in a row that it did not speed up, as when other programs have the
/// cores.
const MAX_UNPROFITABLE_LAUNCHES: u32 = 8;

/// Threads that start when a loop first needs them, and end with the last clone of this.
#[derive(Clone, Debug, Default)]
pub struct Pool(Arc<PerProcess<Option<ThreadPool>>>);

pub struct Threads {
    count: usize,
    pool: Pool,
    min_iterations: i64,
    /// Its iterations may differ in cost, so the pace of some says little about the others.
    is_uneven: bool,
    is_forced: bool,
    unprofitable_launch_count: AtomicU32,
}

/// A run of iterations that some thread has finished with.
struct Piece {
    iterations: Range<i64>,
    reached: i64,
    state: Vec<u64>,
    /// What its stores replaced, if it might have to be undone.
    replaced: Vec<u8>,
}

/// The pieces that are known to count, merged, and those that wait for earlier ones.
struct Progress<'a> {
    reached: i64,
    state: &'a mut [u64],
    waiting: BTreeMap<i64, Piece>,
}

impl Threads {
    pub fn new(kernel: &Kernel, code: &CpuKernel, options: &Options) -> Option<Self> {
        let (has_loops, is_forced) = (kernel.loops().next().is_some(), options.cpu_policy == CostPolicy::Always);
        // A guard that is alike in every iteration has passed by the time that work is shared, since it starts alone.
        let stores_land =
            !kernel.fails_by_iteration() && kernel.stores.iter().all(|store| kernel.constant(store.when) == Some(1));
        let can_share = !code.may_end_early || stores_land || kernel.stores.is_empty();
        let is_heavy = has_loops || is_forced;
        (options.thread_count > 1 && can_share).then(|| Self {
            count: options.thread_count,
            pool: options.pool.clone(),
            min_iterations: if is_heavy { 0 } else { FEW_OPERATIONS / kernel.ids().len().max(1) as i64 },
            is_uneven: has_loops,
            is_forced,
            unprofitable_launch_count: AtomicU32::new(0),
        })
    }

    /// Like [`Launch::run`]. It starts on this thread, and uses the pool once its timing shows that enough work remains.
    ///
    /// # Safety
    /// As for [`Launch::run`]. The launch must be of the kernel that `self` was made for, and must permit any order.
    pub unsafe fn run(
        &self,
        launch: Launch,
        iterations: Range<i64>,
        state: &mut [u64],
        statistics: &LaunchStatistics,
    ) -> i64 {
        // SAFETY: each call passes whole vector iterations within the caller's `iterations`.
        let run_serially = |iterations, state: &mut [u64]| unsafe { launch.run(iterations, state) };
        let (count, lanes) = (iterations.end - iterations.start, launch.variant().vectorization_factor);
        if count < self.min_iterations.max(3 * lanes)
            || self.unprofitable_launch_count.load(Relaxed) >= MAX_UNPROFITABLE_LAUNCHES
        {
            return run_serially(iterations, state);
        }
        let piece = launch.variant().round_down(count / (PIECES_PER_THREAD * self.count as i64));
        let (piece, mut next) = (piece.clamp(lanes, launch.variant().max_run_length), iterations.start);
        let alone = loop {
            let (start, end) = (Instant::now(), iterations.end.min(next + piece));
            next = run_serially(next..end, state);
            if next < end || next == iterations.end || launch.is_safepoint_requested() {
                return next;
            }
            let alone = start.elapsed().mul_f64((iterations.end - next) as f64 / piece as f64);
            if alone >= WORTH_SHARING || self.is_forced {
                break alone;
            } else if !self.is_uneven {
                return run_serially(next..iterations.end, state);
            }
        };
        let builder = || ThreadPoolBuilder::new().num_threads(self.count - 1).thread_name(|_| "trufa-lanes".into());
        let build = || with_signals_blocked(|| builder().build().ok());
        let Some(pool) = self.pool.0.get_or_init(build) else { return run_serially(next..iterations.end, state) };

        let start = Instant::now();
        // SAFETY: `piece` and the rest of the caller's `iterations` are whole vector iterations.
        let reached = unsafe { self.run_in_parallel(pool, launch, next..iterations.end, piece, state) };
        statistics.record_threaded_iterations(reached - next);
        let helped = start.elapsed() < alone || self.is_uneven || self.is_forced;
        self.unprofitable_launch_count
            .store(if helped { 0 } else { self.unprofitable_launch_count.load(Relaxed) + 1 }, Relaxed);
        reached
    }

    /// # Safety
    /// As for `run`, and `piece` must be a multiple of the vectorization factor.
    unsafe fn run_in_parallel(
        &self,
        pool: &ThreadPool,
        launch: Launch,
        iterations: Range<i64>,
        piece: i64,
        state: &mut [u64],
    ) -> i64 {
        let (unclaimed, has_ended) = (AtomicI64::new(iterations.start), AtomicBool::new(false));
        let fresh = launch.kernel().fresh(state);
        let progress = Mutex::new(Progress { reached: iterations.start, state, waiting: BTreeMap::new() });
        let work = || {
            while !has_ended.load(Relaxed) && !launch.is_safepoint_requested() {
                let start = unclaimed.fetch_add(piece, Relaxed);
                if start >= iterations.end {
                    break;
                }
                // SAFETY: no other thread claims these iterations, and `new` checked that stores can be undone.
                let piece = unsafe { Piece::run(launch, start..iterations.end.min(start + piece), fresh.clone()) };
                has_ended.fetch_or(piece.reached < piece.iterations.end, Relaxed);
                progress.lock().unwrap_or_else(PoisonError::into_inner).add(launch.kernel(), piece);
            }
        };
        pool.in_place_scope(|scope| {
            (1..self.count).for_each(|_| scope.spawn(|_| work()));
            work();
        });
        let progress = progress.into_inner().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the pieces ran in this launch, and the scope has joined all threads.
        progress.waiting.into_values().for_each(|piece| unsafe { piece.undo(launch) });
        progress.reached
    }
}

impl Progress<'_> {
    fn add(&mut self, kernel: &Kernel, piece: Piece) {
        self.waiting.insert(piece.iterations.start, piece);
        while let Some(piece) = self.waiting.remove(&self.reached) {
            kernel.merge(self.state, &piece.state);
            self.reached = piece.reached;
        }
    }
}

/// The address and the size of each store in `iterations`.
fn stored<'a>(launch: Launch<'a>, iterations: Range<i64>) -> impl Iterator<Item = (*mut u8, usize)> + use<'a> {
    launch.kernel().stores.iter().flat_map(move |store| {
        let (parameter, stride) = launch.kernel().linear(store.access.address).expect("a store's address is linear");
        let first = launch.arguments()[parameter].wrapping_add_signed(store.access.offset.into());
        iterations.clone().map(move |iteration| {
            let address = first.wrapping_add_signed(iteration.wrapping_mul(stride));
            (std::ptr::with_exposed_provenance_mut(address as usize), store.access.kind.size() as usize)
        })
    })
}

impl Piece {
    /// # Safety
    /// As for [`Launch::run`]. If the variant can fail, every store must be valid in every one of `iterations`.
    unsafe fn run(launch: Launch, iterations: Range<i64>, mut state: Vec<u64>) -> Self {
        let mut replaced = Vec::new();
        if launch.variant().can_fail {
            for (address, size) in stored(launch, iterations.clone()) {
                // SAFETY: such a kernel is shared only if each iteration is sure to store here, and no other does.
                replaced.extend_from_slice(unsafe { std::slice::from_raw_parts(address, size) });
            }
        }
        // SAFETY: the caller guarantees `iterations`.
        Self { reached: unsafe { launch.run(iterations.clone(), &mut state) }, iterations, state, replaced }
    }

    /// Only a piece of a program that can fail is ever left waiting.
    ///
    /// # Safety
    /// The piece must have run in `launch`, and no thread may still be running that.
    unsafe fn undo(self, launch: Launch) {
        let mut replaced = &self.replaced[..];
        for (address, size) in stored(launch, self.iterations) {
            let Some((bytes, rest)) = replaced.split_at_checked(size) else { return };
            // SAFETY: `run` read these same bytes, and every thread has finished.
            unsafe { address.copy_from_nonoverlapping(bytes.as_ptr(), size) };
            replaced = rest;
        }
    }
}
