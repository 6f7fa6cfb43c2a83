//! The entry points that compiled code calls to run a loop's leading iterations as a kernel.
//!
//! Arguments and results pass through a buffer with the layout of [`LaunchSite`]. Compiled code runs on one thread at a
//! time and a launch runs no Lua, so two launches of one loop never overlap.

#![expect(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tracing::Level;

use super::alias_checks::check_aliases;
use super::autotuner::{Autotuner, MAX_SAMPLE_ITERATIONS, TuningResult};
use super::gpu::{Job, Offload};
use super::launch::Launch;
use super::ordered_sums::run_with_sums;
use super::threads::Threads;
use super::{FallbackReason, LaunchStatistics, Options};
use crate::backend::cpu::{CpuKernel, Variant};
use crate::backend::{Backends, CostEstimate, JitBackend, LoopContext, Rejection};
use crate::ir::kernel::{LaunchSite, LoopKernel, Order};
use crate::runtime::{if_traced, is_traced, on_guarded_stack};

/// A launch that runs fewer iterations does not pay for its overhead.
const MIN_PROFITABLE_ITERATIONS: i64 = 24;

/// A kernel is disabled after this many unprofitable launches, beyond those that its other launches pay for.
const MAX_UNPROFITABLE_LAUNCHES: u64 = 256;

/// If scalar code is faster on a short loop, the kernel is tuned again on one that is this many times as long.
const RETRY_FACTOR: i64 = 4;

/// A loop's kernel, with its code from each back end that accepted it. At least one did.
pub struct Dispatcher {
    loop_kernel: LoopKernel,
    cpu: Result<CpuKernel, Rejection>,
    threads: Option<Threads>,
    gpu: Option<Offload>,
    buffer: Box<[AtomicU64]>,
    /// Whether launches time the scalar loop: for the autotuner, or for the GPU's cost model if there is no CPU kernel.
    is_measuring: AtomicBool,
    autotuner: Mutex<Autotuner>,
    unprofitable_launch_count: AtomicU64,
    statistics: Arc<LaunchStatistics>,
}

/// One call of a CPU kernel. The variant accepts the arguments, and the launch contract holds for the first `count`
/// iterations if they run in `order`.
struct Invocation<'a> {
    dispatcher: &'a Dispatcher,
    variant: &'a Variant,
    order: Order,
    safepoint_flags: Option<&'a AtomicU64>,
    count: i64,
    arguments: &'a mut [u64],
    state: &'a mut [u64],
    totals: &'a mut [u64],
}

impl Invocation<'_> {
    /// Returns how many iterations ran, and how many were attempted. `entry_time` is given while the autotuner runs.
    fn run(mut self, entry_time: Option<Instant>) -> (i64, i64) {
        let Invocation { dispatcher, variant, count, .. } = self;
        let end = variant.round_down(count);
        let Some((entry_time, Ok(mut autotuner))) = entry_time.map(|time| (time, dispatcher.autotuner.lock())) else {
            // SAFETY: `end` is whole vector iterations within the count.
            return (unsafe { self.run_with_remainder(0..end) }, end);
        };
        let (check_time, head) = (entry_time.elapsed(), variant.round_down((count - MAX_SAMPLE_ITERATIONS).max(0)));
        // SAFETY: `head` is whole vector iterations within the count.
        let mut done = unsafe { self.run_with_remainder(0..head) };
        let (start, is_simd) = (Instant::now(), autotuner.is_next_sample_simd());
        autotuner.start_sample(if is_simd { start - check_time } else { start }, count - head);
        dispatcher.buffer[LaunchSite::IS_SAMPLING].store(u64::from(done == head), Relaxed);
        if done == head && is_simd {
            // SAFETY: so is `end`, and the iterations before `head` have run.
            done = unsafe { self.run_with_remainder(head..end) };
        }
        (done, if is_simd { end } else { head })
    }

    /// If repeating an iteration has no effect, a last vector iteration that overlaps the previous runs the remainder.
    ///
    /// # Safety
    /// `iterations` must be whole vector iterations within the count, and all earlier iterations must have run.
    unsafe fn run_with_remainder(&mut self, iterations: Range<i64>) -> i64 {
        let (factor, remainder) = (self.variant.vectorization_factor, self.count - iterations.end);
        // SAFETY: the caller guarantees `iterations`.
        let done = unsafe { self.run_range(iterations.clone(), 0) };
        if self.dispatcher.is_idempotent() && done == iterations.end && (factor / 4..factor).contains(&remainder) {
            // SAFETY: the count is at least one vector iteration, and repeated iterations store only terms.
            return unsafe { self.run_range(self.count - factor..self.count, factor - remainder) }.max(done);
        }
        done
    }

    /// Runs `iterations` on the best device, and adds their terms except for the first `repeated_count`.
    ///
    /// # Safety
    /// As for `run_with_remainder`.
    #[inline]
    unsafe fn run_range(&mut self, iterations: Range<i64>, repeated_count: i64) -> i64 {
        let Invocation { dispatcher, variant, order, safepoint_flags, .. } = *self;
        let LoopKernel { kernel, sums, .. } = &dispatcher.loop_kernel;
        run_with_sums(
            sums,
            self.arguments,
            self.totals,
            iterations,
            repeated_count as usize,
            |arguments, iterations| {
                // SAFETY: `Dispatcher::compile` compiled the variant from this kernel, and it accepts the arguments.
                let launch = unsafe { Launch::new(kernel, variant, arguments, safepoint_flags) };
                // SAFETY: the sums and the offload divide the caller's iterations into whole vector iterations, and pass
                // those in order. Threads are used only if any order is permitted.
                let run_on_cpu = |iterations: Range<i64>, state: &mut [u64]| unsafe {
                    match &dispatcher.threads {
                        Some(threads) if order == Order::Any => {
                            threads.run(launch, iterations, state, &dispatcher.statistics)
                        }
                        _ => launch.run(iterations, state),
                    }
                };
                let job = Job { kernel, arguments, order, vectorization_factor: variant.vectorization_factor };
                match &dispatcher.gpu {
                    _ if launch.is_safepoint_requested() => iterations.start,
                    // SAFETY: the alias checks have passed, and a context runs only code compiled with its options.
                    Some(gpu) => on_guarded_stack(|| unsafe { gpu.run(job, iterations, self.state, run_on_cpu) }),
                    None => run_on_cpu(iterations, self.state),
                }
            },
        )
    }
}

fn compile_if_profitable<Code>(
    backend: &JitBackend<Code>,
    kernel: &LoopKernel,
    context: LoopContext,
) -> Result<(Code, CostEstimate), Rejection> {
    let estimate = backend.estimate_cost(kernel, context)?;
    Ok((backend.compile(kernel)?, estimate))
}

impl Dispatcher {
    /// Offers the kernel to each of `backends`. If all reject it, the error is the CPU's.
    pub fn compile(
        loop_kernel: &LoopKernel,
        context: LoopContext,
        backends: &Backends,
        options: &Options,
    ) -> Result<Self, Rejection> {
        let cpu = backends.cpu.as_ref().ok_or(Rejection::NoSimd);
        let cpu = cpu.and_then(|backend| compile_if_profitable(backend, loop_kernel, context));
        let gpu = backends.gpu.as_ref().and_then(|backend| compile_if_profitable(backend, loop_kernel, context).ok());
        let gpu = gpu.zip(options.gpu.as_ref());
        let estimate = match (&cpu, &gpu) {
            (Ok((code, estimate)), _) => {
                let factor = code.variants.iter().map(|variant| variant.vectorization_factor).min().unwrap_or(1);
                // The autotuner's scalar samples would bypass a GPU that is always to be used.
                let is_gpu_forced = gpu.as_ref().is_some_and(|(_, options)| options.always);
                CostEstimate {
                    min_iterations: estimate.min_iterations.max(factor),
                    needs_measurement: estimate.needs_measurement && !is_gpu_forced,
                }
            }
            (Err(_), Some(((_, estimate), _))) => *estimate,
            (Err(rejection), None) => return Err(rejection.clone()),
        };
        let (LoopKernel { kernel, sums, .. }, cpu) = (loop_kernel, cpu.map(|(code, _)| code));
        let statistics = Arc::new(LaunchStatistics::new(cpu.as_ref().ok().map(|code| code.instruction_set)));
        let word_count = LaunchSite::ARGUMENTS + kernel.parameters.len() + kernel.state_words() + sums.0.len();
        let dispatcher = Self {
            loop_kernel: loop_kernel.clone(),
            threads: cpu.as_ref().ok().filter(|_| sums.is_empty()).and_then(|code| Threads::new(kernel, code, options)),
            cpu,
            gpu: gpu
                .map(|((program, estimate), options)| Offload::new(program, estimate, options, statistics.gpu.clone())),
            buffer: (0..word_count).map(|_| AtomicU64::new(0)).collect(),
            is_measuring: AtomicBool::new(estimate.needs_measurement),
            autotuner: Mutex::default(),
            unprofitable_launch_count: AtomicU64::new(0),
            statistics,
        };
        dispatcher.set_threshold(estimate.min_iterations.max(1) - 1);
        Ok(dispatcher)
    }

    pub fn loop_kernel(&self) -> &LoopKernel {
        &self.loop_kernel
    }

    /// An error if the kernel runs only on the GPU.
    pub fn cpu_kernel(&self) -> Result<&CpuKernel, &Rejection> {
        self.cpu.as_ref()
    }

    pub fn statistics(&self) -> &Arc<LaunchStatistics> {
        &self.statistics
    }

    /// The code that is generated from the result must not outlive `self`.
    pub fn get_launch_site(self: &Arc<Self>) -> LaunchSite {
        let finish_sample = self.is_measuring.load(Relaxed).then_some(Self::finish_sample as extern "C" fn(&Self));
        LaunchSite::new(&**self, Self::launch, finish_sample, &self.buffer, &self.statistics.unbounded_flag)
    }

    /// Whether the kernel's only effect is to store the terms of sums.
    fn is_idempotent(&self) -> bool {
        let LoopKernel { kernel, sums, .. } = &self.loop_kernel;
        !sums.is_empty() && kernel.reductions.is_empty() && kernel.stores.len() == sums.count_terms()
    }

    /// Compiled code launches the kernel only for more than `threshold` iterations.
    fn set_threshold(&self, threshold: i64) {
        self.buffer[LaunchSite::THRESHOLD].store(threshold as u64, Relaxed);
    }

    /// Runs up to `count` iterations, and returns how many ran.
    ///
    /// # Safety
    /// The buffer must hold the current arguments and state, the loop's prelude must have passed, and `count` must be
    /// positive and within all the loop's limits. The caller must be the context whose options `self` was compiled
    /// with, and the back ends must have been those of `Options::select_backends`.
    unsafe extern "C" fn launch(&self, count: i64) -> i64 {
        let entry_time = self.is_measuring.load(Relaxed).then(Instant::now);
        // SAFETY: atomics may be written through a shared pointer, and nothing else accesses these during a launch.
        let words = unsafe {
            let words = &self.buffer[LaunchSite::ARGUMENTS..];
            std::slice::from_raw_parts_mut(words.as_ptr().cast::<u64>().cast_mut(), words.len())
        };
        let (arguments, state) = words.split_at_mut(self.loop_kernel.kernel.parameters.len());
        let (state, totals) = state.split_at_mut(state.len() - self.loop_kernel.sums.0.len());
        let Ok(cpu_kernel) = &self.cpu else {
            // SAFETY: the caller's guarantees are the same.
            return on_guarded_stack(|| unsafe { self.launch_on_gpu(arguments, state, count) });
        };
        let variant = cpu_kernel.variants.iter().find(|variant| variant.accepts(arguments, count));
        let Some(variant) = variant.filter(|variant| count >= variant.vectorization_factor) else {
            return self.record_unprofitable_launch(FallbackReason::TooShort);
        };
        let order = check_aliases(&self.loop_kernel, arguments, count);
        if order == Order::Scalar {
            return self.record_unprofitable_launch(FallbackReason::ArraysOverlap);
        }
        let poll_address = self.buffer[LaunchSite::POLL_ADDRESS].load(Relaxed) as usize;
        // SAFETY: the scalar loop polls this word too, so it outlives the call.
        let safepoint_flags = unsafe { std::ptr::with_exposed_provenance::<AtomicU64>(poll_address).as_ref() };
        let invocation =
            Invocation { dispatcher: self, variant, order, safepoint_flags, count, arguments, state, totals };
        let (done, attempted) = if is_traced(Level::DEBUG) {
            on_guarded_stack(|| {
                let _span = self.statistics.enter_launch_span(count, variant.vectorization_factor as usize);
                invocation.run(entry_time)
            })
        } else {
            invocation.run(entry_time)
        };
        self.statistics.record_launch(done, variant.vectorization_factor);
        if done < attempted.min(MIN_PROFITABLE_ITERATIONS) {
            self.record_unprofitable_launch(FallbackReason::EndsEarly);
        }
        done
    }

    /// Launches a loop that has no CPU kernel. The scalar loop runs what the device does not, and is timed for the
    /// offload cost model.
    ///
    /// # Safety
    /// As for `launch`.
    #[cold]
    unsafe fn launch_on_gpu(&self, arguments: &[u64], state: &mut [u64], count: i64) -> i64 {
        let Some(gpu) = &self.gpu else { return 0 };
        let has_unfinished_sample = self.buffer[LaunchSite::IS_SAMPLING].swap(0, Relaxed) != 0;
        let order = check_aliases(&self.loop_kernel, arguments, count);
        if order == Order::Scalar {
            gpu.record_overlap();
            return self.record_unprofitable_launch(FallbackReason::ArraysOverlap);
        }
        let job = Job { kernel: &self.loop_kernel.kernel, arguments, order, vectorization_factor: 1 };
        let span = self.statistics.enter_launch_span(count, 1);
        // SAFETY: the alias checks have passed, and the caller guarantees the prelude and the context.
        let outcome = unsafe { gpu.run_without_fallback(job, count, state) };
        drop(span);
        let done = outcome.unwrap_or(0);
        self.statistics.record_launch(done, 1);
        let starts_sample = outcome.is_none() && self.is_measuring.load(Relaxed);
        // A loop that leaves through an uncounted exit never finishes a sample, so it can never be offloaded.
        if done < count.min(MIN_PROFITABLE_ITERATIONS) && (!starts_sample || has_unfinished_sample) {
            self.record_unprofitable_launch(FallbackReason::EndsEarly);
        }
        if starts_sample {
            self.buffer[LaunchSite::IS_SAMPLING].store(1, Relaxed);
            gpu.start_scalar_sample(count);
        }
        done
    }

    /// Disables the kernel if most of its launches are unprofitable. Returns 0, the number of iterations that ran.
    #[cold]
    fn record_unprofitable_launch(&self, reason: FallbackReason) -> i64 {
        let launch_count = self.unprofitable_launch_count.load(Relaxed) + 1;
        self.unprofitable_launch_count.store(launch_count, Relaxed);
        self.statistics.record_fallback(reason);
        let amortized_count = self.statistics.get_iteration_count() / MIN_PROFITABLE_ITERATIONS as u64;
        if launch_count > MAX_UNPROFITABLE_LAUNCHES + amortized_count {
            self.set_threshold(i64::MAX);
            self.statistics.set_disabled(true);
        }
        0
    }

    /// Called at the end of the scalar loop while a sample is being timed.
    extern "C" fn finish_sample(&self) {
        let now = Instant::now();
        self.buffer[LaunchSite::IS_SAMPLING].store(0, Relaxed);
        if let (Err(_), Some(gpu)) = (&self.cpu, &self.gpu) {
            return self.set_threshold(gpu.finish_scalar_sample(now));
        }
        let Some(result) = self.autotuner.lock().ok().and_then(|mut it| it.finish_sample(now)) else { return };
        if_traced(Level::TRACE, || tracing::trace!(?result, "autotune"));
        self.statistics.set_disabled(result != TuningResult::Simd);
        match result {
            TuningResult::Simd => self.is_measuring.store(false, Relaxed),
            TuningResult::Scalar { max_iterations, speedup } => {
                let was_short = max_iterations < MAX_SAMPLE_ITERATIONS / 2;
                self.set_threshold(if was_short { max_iterations * RETRY_FACTOR } else { i64::MAX });
                self.statistics.record_fallback(FallbackReason::ScalarIsFaster { speedup });
            }
        }
    }
}
