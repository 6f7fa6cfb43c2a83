//! Sends a kernel's launches to a GPU, and leaves them to the CPU whenever that fails or would not pay.
//!
//! A launch goes in batches. A batch changes nothing that the script can see until it is known how many of its
//! iterations count, so giving one up is always safe. Arrays in managed memory are the exception, and [`batch`] says
//! what happens to them.

mod batch;
mod cost_model;
mod driver;
mod managed_memory;
mod plan;
mod statistics;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use once_cell::sync::OnceCell;

pub use driver::Driver;
pub use managed_memory::{get_device_name, is_managed, move_to_managed_memory};
pub use statistics::{Counters, OffloadStatistics};

use crate::backend::ptx::{self, Failure, Variant};
use crate::backend::{CostEstimate, CostPolicy};
use crate::heap::Attention;
use crate::ir::kernel::{Kernel, Order};
use crate::platform::threads::spawn_background;
use crate::runtime::Vm;
use batch::Batch;
use cost_model::CostModel;
use driver::Loaded;
use plan::Plan;
use statistics::OffloadFailure;

/// A batch without inner loops cannot be stopped. At this size it takes milliseconds, and so does its commit.
const MAX_BATCH_ROWS: i64 = 1 << 25;

/// A long launch runs on the CPU in this many slices, so that it can move to the device part of the way through.
const SLICES: i64 = 32;

/// How many modules one loop keeps loaded. A packed record has eight alignments.
const MAX_VARIANTS: usize = 16;

#[derive(Clone, Debug)]
pub struct Options {
    /// Sends every launch that can go, and starts the driver on the script's thread.
    pub always: bool,
    pub driver: Driver,
    /// The address of the context's `Vm`, once there is one.
    context: usize,
}

impl Options {
    pub fn new(always: bool, driver: Driver) -> Self {
        Self { always, driver, context: 0 }
    }

    pub fn get_policy(&self) -> CostPolicy {
        if self.always { CostPolicy::Always } else { CostPolicy::IfProfitable }
    }

    /// Makes these the options of one context, whose code alone may be compiled with them.
    pub fn attach(&mut self, vm: &mut Vm) {
        self.context = std::ptr::from_mut(vm).expose_provenance();
        managed_memory::install(vm, self.driver.clone());
    }
}

/// What a launch needs of the script that made it.
trait Script {
    /// The most readable memory around `address` that is known to be one block.
    fn block_around(&self, address: u64) -> Option<Range<u64>>;

    fn attention(&self) -> &Attention;

    fn is_stopping(&self) -> bool {
        self.attention().pending() & Attention::STOP != 0
    }
}

impl Script for Vm {
    fn block_around(&self, address: u64) -> Option<Range<u64>> {
        self.heap.regions.widest_around(address).map(|region| region.start..region.start + region.len)
    }

    fn attention(&self) -> &Attention {
        &self.heap.attention
    }
}

/// The kernel and the arguments of a launch. The functions that run a job state what it must satisfy.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub kernel: &'a Kernel,
    pub arguments: &'a [u64],
    /// Not `Scalar`.
    pub order: Order,
    /// The CPU takes iterations in multiples of this, a power of two.
    pub vectorization_factor: i64,
}

/// A module that is loaded, or soon will be.
type Slot = Arc<OnceCell<Result<Loaded, Failure>>>;

/// One loop's PTX program, with its loaded modules and its timings.
pub struct Offload {
    options: Options,
    program: ptx::Program,
    min_iterations: i64,
    history: Mutex<History>,
    statistics: OffloadStatistics,
}

#[derive(Default)]
struct History {
    cost_model: CostModel,
    /// The start time and the iteration count of the scalar loop, while it is being timed.
    scalar_sample: Option<(Instant, i64)>,
    /// The newest comes last.
    modules: Vec<(Variant, Slot)>,
}

impl Offload {
    pub fn new(
        program: ptx::Program,
        estimate: CostEstimate,
        options: &Options,
        statistics: OffloadStatistics,
    ) -> Self {
        statistics.record_failure(OffloadFailure::TooLittleWork);
        let (options, min_iterations) = (options.clone(), estimate.min_iterations);
        Self { options, program, min_iterations, history: Mutex::default(), statistics }
    }

    fn lock_history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs the first `count` iterations of a loop that has no CPU kernel, and returns how many ran. Returns `None` if
    /// the first batch was not offloaded.
    ///
    /// # Safety
    /// As for `run`.
    #[expect(unsafe_code)]
    pub unsafe fn run_without_fallback(&self, job: Job, count: i64, state: &mut [u64]) -> Option<i64> {
        // SAFETY: the attached context is the caller. A context never moves, and nothing changes it during a launch.
        let vm = unsafe { &*std::ptr::with_exposed_provenance::<Vm>(self.options.context) };
        let (mut history, mut next) = (self.lock_history(), 0);
        while next < count && !vm.is_stopping() {
            let end = count.min(next.saturating_add(MAX_BATCH_ROWS));
            // SAFETY: the caller guarantees the job, and the context's regions are readable.
            match unsafe { self.run_batch(&mut history, vm, job, next..end, state) } {
                Ok(reached) if reached == end => next = end,
                Ok(reached) => return Some(reached),
                Err(failure) => {
                    self.statistics.record_failure(failure);
                    return (next > 0).then_some(next);
                }
            }
        }
        Some(next)
    }

    /// Records that the runtime alias checks failed for a loop that has no CPU kernel.
    pub fn record_overlap(&self) {
        self.statistics.record_failure(OffloadFailure::ArraysOverlap);
    }

    /// Starts to time `iteration_count` iterations of the scalar loop, which stands in for a missing CPU kernel.
    pub fn start_scalar_sample(&self, iteration_count: i64) {
        self.lock_history().scalar_sample = Some((Instant::now(), iteration_count));
    }

    /// Ends the sample, and returns the iteration count that a launch must now exceed to be considered.
    pub fn finish_scalar_sample(&self, now: Instant) -> i64 {
        let mut history = self.lock_history();
        if let Some((start, iteration_count)) = history.scalar_sample.take() {
            history.cost_model.record_cpu_time(iteration_count, now - start);
        }
        let has_failed = matches!(self.options.driver.started(), Some(Err(_)));
        if has_failed { i64::MAX } else { history.cost_model.get_threshold() }
    }

    /// Runs `iterations`, on the device or with `on_cpu`, and returns the first that did not run.
    ///
    /// # Safety
    /// The job must be of this kernel and keep a kernel's promises, and the attached context must be making it.
    #[expect(unsafe_code)]
    pub unsafe fn run(
        &self,
        job: Job,
        iterations: Range<i64>,
        state: &mut [u64],
        on_cpu: impl Fn(Range<i64>, &mut [u64]) -> i64,
    ) -> i64 {
        if iterations.end - iterations.start < self.min_iterations {
            return on_cpu(iterations, state);
        }
        // SAFETY: the caller's promise. A context never moves, and nothing changes it during a launch.
        unsafe {
            let vm = &*std::ptr::with_exposed_provenance::<Vm>(self.options.context);
            self.run_for(vm, job, iterations, state, on_cpu)
        }
    }

    /// # Safety
    /// The job must be of this kernel and keep a kernel's promises, and the script's blocks must be readable.
    #[expect(unsafe_code)]
    unsafe fn run_for(
        &self,
        script: &dyn Script,
        job: Job,
        Range { start, end }: Range<i64>,
        state: &mut [u64],
        on_cpu: impl Fn(Range<i64>, &mut [u64]) -> i64,
    ) -> i64 {
        let mut history = self.lock_history();
        let (mut next, slice) = (
            start,
            (((end - start) / SLICES) & -job.vectorization_factor).clamp(job.vectorization_factor, MAX_BATCH_ROWS),
        );
        while next < end && !script.is_stopping() {
            let mut goal = end.min(next.saturating_add(MAX_BATCH_ROWS));
            // SAFETY: the caller's promise.
            next = match unsafe { self.run_batch(&mut history, script, job, next..goal, state) } {
                Ok(reached) => reached,
                Err(reason) => {
                    let may_move = reason.is_transient() && history.cost_model.is_worth_slicing(end - start);
                    goal = if may_move { end.min(next.saturating_add(slice)) } else { end };
                    self.statistics.record_failure(reason);
                    let began = Instant::now();
                    let reached = on_cpu(next..goal, state);
                    history.cost_model.record_cpu_time(reached - next, began.elapsed());
                    reached
                }
            };
            if next < goal {
                break;
            }
        }
        next
    }

    /// Runs one batch on the device, or nothing at all.
    ///
    /// # Safety
    /// As for `run_for`.
    #[expect(unsafe_code)]
    unsafe fn run_batch(
        &self,
        history: &mut History,
        script: &dyn Script,
        job: Job,
        rows: Range<i64>,
        state: &mut [u64],
    ) -> Result<i64, OffloadFailure> {
        let (&Options { always, ref driver, .. }, count) = (&self.options, rows.end - rows.start);
        if let Some(Err(failure)) = driver.started() {
            return Err(failure.into());
        } else if !always {
            history.cost_model.check_batch_size(count)?;
        }
        let plan = Plan::new(job, self.program.interface(), rows.clone(), script, driver);
        let plan = plan.map_err(|reason| history.cost_model.record_unprofitable_launch(reason))?;
        let is_loaded = history.modules.iter().any(|(variant, _)| *variant == plan.variant);
        if !always {
            history.cost_model.check_profitability(
                count,
                plan.bytes_moved(self.program.interface()),
                driver.started().is_some(),
                is_loaded,
            )?;
        }
        let slot = self.load_module(history, &plan.variant);
        let module = slot.get().ok_or(OffloadFailure::Starting)?.as_ref();
        let module = module.map_err(|failure| history.cost_model.record_unprofitable_launch(failure.clone().into()))?;

        let (began, batch) =
            (Instant::now(), Batch { job, interface: self.program.interface(), plan: &plan, module, script });
        // SAFETY: the caller's promise, and the plan and the module were made for this batch.
        let ran = unsafe { batch.run(state, &self.statistics) }
            .map_err(|reason| history.cost_model.record_unprofitable_launch(reason))?;
        history.cost_model.record_device_time(ran, began.elapsed());
        Ok(rows.start + ran)
    }

    /// Starts to load the variant's module, unless that has been done.
    fn load_module(&self, history: &mut History, variant: &Variant) -> Slot {
        if let Some((_, slot)) = history.modules.iter().find(|(known, _)| known == variant) {
            return slot.clone();
        }
        let (slot, module) = (Slot::default(), self.program.generate_module(variant));
        history.modules.drain(..history.modules.len().saturating_sub(MAX_VARIANTS - 1));
        history.modules.push((variant.clone(), slot.clone()));
        let (driver, destination) = (self.options.driver.clone(), slot.clone());
        let load = move || _ = destination.set(driver.load(module));
        if self.options.always {
            load();
        } else if let Err(error) = spawn_background(std::thread::Builder::new().name("trufa-gpu".into()), load) {
            _ = slot.set(Err(Failure::Other(error.to_string())));
        }
        slot
    }
}
