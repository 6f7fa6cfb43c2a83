//! One batch on the device: copy up, run, find the first failed row, and commit the rows before it.
//!
//! Everything that can fail comes before the first store to the script's memory, unless the device itself stores to
//! managed arrays. If it fails in the middle of that, nobody knows what they hold, and the script is interrupted.

#![expect(unsafe_code)]

use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::TryLockError;
use std::time::{Duration, Instant};

use super::driver::{Buffer, Loaded, Workspace};
use super::plan::Plan;
use super::{Job, OffloadFailure, OffloadStatistics, Script};
use crate::backend::ptx::{Delivery, Device, Entry, Failure, Interface, Parameter, Placement, THREADS_PER_BLOCK};
use crate::heap::Attention;
use crate::ir::kernel::Reduction;
use crate::subscriber::enter_span;

/// A kernel that reduces has at most this many threads, since the host merges all their states. They fill a large
/// device's pipelines.
#[cfg(not(test))]
const MAX_REDUCTION_THREADS: u64 = 1 << 16;
#[cfg(test)]
const MAX_REDUCTION_THREADS: u64 = 2 * THREADS_PER_BLOCK as u64;

/// The host spins for this long, and then sleeps between looks for a small part of the time that it has waited.
const SPIN: Duration = Duration::from_millis(2);
const MAX_SLEEP: Duration = Duration::from_millis(1);

/// A buffer's bytes lie as far into a cache line as the host's do, which also keeps their alignment.
const LINE: u64 = 64;

/// The workspace's buffers. The windows' follow.
const FAILED: usize = 0;
const SCRATCH: usize = 1;
const PARTIALS: usize = 2;
const WINDOWS: usize = 3;

/// The host commits every store for this many rows before it goes on, so that the records are still in its cache.
const TILE: usize = 512;

pub struct Batch<'a> {
    pub job: Job<'a>,
    pub interface: &'a Interface,
    pub plan: &'a Plan,
    pub module: &'a Loaded,
    pub script: &'a dyn Script,
}

/// A batch that has the device to itself.
struct Running<'a> {
    batch: &'a Batch<'a>,
    device: &'a dyn Device,
    workspace: &'a mut Workspace,
    statistics: &'a OffloadStatistics,
    /// The rows that may still count.
    rows: u64,
}

impl Batch<'_> {
    /// Returns how many rows took effect. After an error none has.
    ///
    /// # Safety
    /// The job must keep a kernel's promises, and the plan and the module must have been made for it.
    pub unsafe fn run(&self, state: &mut [u64], statistics: &OffloadStatistics) -> Result<i64, OffloadFailure> {
        let (session, rows) = (self.module.session(), self.plan.rows());
        let (file, line) = statistics.location();
        let _span = enter_span(|| tracing::debug_span!(target: "trufa", "gpu_batch", file, line, iterations = rows));
        let workspace = &mut *match session.workspace.try_lock() {
            Ok(workspace) => workspace,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => return Err(OffloadFailure::Busy),
        };
        let mut running = Running { batch: self, device: &**session.device(), workspace, statistics, rows };
        // SAFETY: the caller's promise.
        let outcome = unsafe { running.run(state) };
        if outcome.is_err() {
            *workspace = Workspace::default();
        }
        let (ran, mut counters) = (outcome?, statistics.counters());
        (counters.iterations, counters.batches) = (counters.iterations + ran, counters.batches + 1);
        Ok(ran as i64)
    }
}

impl Running<'_> {
    /// # Safety
    /// As for [`Batch::run`].
    unsafe fn run(&mut self, state: &mut [u64]) -> Result<u64, OffloadFailure> {
        let Batch { plan, module, script, .. } = *self.batch;
        self.reserve()?;
        // SAFETY: the caller's promise. Each launch has ended before the next step.
        unsafe {
            self.upload_windows()?;
            plan.managed.iter().for_each(|bytes| self.device.prefetch(bytes.start, bytes.end - bytes.start));
            if let Delivery::InPlace(_) = plan.variant.delivery {
                self.launch(&module.code().run, self.threads(), state)?;
                let partials = self.wait(false).and_then(|()| self.partials()).map_err(|it| self.lose(it))?;
                self.merge(state, &partials);
                return Ok(self.rows);
            }
            // The threads' states take in rows beyond a failure, so a kernel that reduces runs again without those.
            while !self.run_staged(state)? && !state.is_empty() && self.rows > 0 {}
            if self.rows < plan.rows() && !script.is_stopping() {
                self.statistics.record_failure(OffloadFailure::FailedGuard);
            }
            if self.rows == 0 {
                return Ok(0);
            }
            let partials = self.partials()?;
            if let Some(commit) = &module.code().commit {
                self.launch(commit, self.rows, state)?;
                self.wait(false).map_err(|failure| self.lose(failure))?;
            } else {
                self.commit_on_host()?;
            }
            self.merge(state, &partials);
        }
        Ok(self.rows)
    }

    fn lose(&self, failure: Failure) -> OffloadFailure {
        self.batch.script.attention().request(Attention::INTERRUPT);
        OffloadFailure::Lost(failure)
    }

    fn threads(&self) -> u64 {
        let wanted =
            if self.batch.job.kernel.reductions.is_empty() { self.rows } else { self.rows.min(MAX_REDUCTION_THREADS) };
        wanted.next_multiple_of(THREADS_PER_BLOCK.into())
    }

    fn capacity(&self) -> u64 {
        Interface::capacity(self.batch.plan.rows())
    }

    fn partial_bytes(&self) -> u64 {
        self.threads() * self.batch.job.kernel.state_words() as u64 * 8
    }

    /// Zero for a buffer that this batch does not need.
    fn address(&self, buffer: usize) -> u64 {
        self.workspace.buffers[buffer].as_ref().map_or(0, Buffer::address)
    }

    /// Where a window's first byte lies on the device.
    fn window_address(&self, window: usize) -> u64 {
        self.address(WINDOWS + window) + self.batch.plan.windows[window].bytes.start % LINE
    }

    fn reserve(&mut self) -> Result<(), Failure> {
        let Batch { plan, interface, module, .. } = *self.batch;
        let is_staged = !matches!(plan.variant.delivery, Delivery::InPlace(_));
        let scratch = if is_staged { self.capacity() * interface.row_bytes } else { 0 };
        let windows = plan.windows.iter().map(|window| window.bytes.start % LINE + plan.window_bytes(window));
        let sizes: Vec<u64> = [8, scratch, self.partial_bytes()].into_iter().chain(windows).collect();
        let buffers = &mut self.workspace.buffers;
        buffers.resize_with(buffers.len().max(sizes.len()), || None);
        for (buffer, &bytes) in buffers.iter_mut().zip(&sizes) {
            if bytes > buffer.as_ref().map_or(0, Buffer::size) {
                *buffer = None;
                *buffer = Some(Buffer::new(module.session().device(), bytes, Placement::Device)?);
            }
        }
        Ok(())
    }

    fn staging(&mut self, bytes: u64) -> Result<&mut [u8], Failure> {
        let (staging, bytes) = (&mut self.workspace.staging, bytes as usize);
        staging.try_reserve_exact(bytes.saturating_sub(staging.len())).map_err(|_| Failure::OutOfMemory)?;
        staging.resize(staging.len().max(bytes), 0);
        Ok(&mut staging[..bytes])
    }

    /// The host's address of a stepping site or store in row 0.
    fn first_address(&self, (parameter, stride): (usize, i64)) -> u64 {
        self.batch.job.arguments[parameter].wrapping_add_signed(self.batch.plan.iterations.start.wrapping_mul(stride))
    }

    /// # Safety
    /// As for [`Batch::run`], and the buffers are reserved.
    unsafe fn upload_windows(&mut self) -> Result<(), Failure> {
        let Batch { plan, interface, .. } = *self.batch;
        for (index, window) in plan.windows.iter().enumerate() {
            let (mut from, bytes) = (with_exposed_provenance(window.bytes.start as usize), plan.window_bytes(window));
            let _span = self.statistics.enter_copy_span("to device", bytes);
            let site = interface.sites.iter().zip(&plan.reaches).find(|(_, reach)| reach.window == Some(index));
            if let (Some(pitch), Some((site, _))) = (window.pitch, site)
                && let Some(linear @ (_, stride)) = site.linear
            {
                let first = self.first_address(linear).wrapping_add_signed(site.bytes.start);
                let (packed, width) = (self.staging(bytes)?, (site.bytes.end - site.bytes.start) as usize);
                for (row, record) in (0..).zip(packed.chunks_exact_mut(pitch as usize)) {
                    let source = with_exposed_provenance(first.wrapping_add_signed(row * stride) as usize);
                    // SAFETY: these bytes lie in the window, and a record is no wider than the pitch.
                    unsafe { record.as_mut_ptr().copy_from_nonoverlapping(source, width) };
                }
                from = packed.as_ptr();
            }
            // SAFETY: the plan found the window readable, and its buffer has room.
            unsafe { self.device.upload(self.window_address(index), from, bytes) }?;
            self.statistics.counters().uploaded += bytes;
        }
        Ok(())
    }

    fn download(&mut self, buffer: usize, bytes: u64) -> Result<&[u8], Failure> {
        assert!(
            bytes <= self.workspace.buffers[buffer].as_ref().map_or(0, Buffer::size),
            "buffer {buffer} has fewer than {bytes} bytes"
        );
        let (device, from) = (self.device, self.address(buffer));
        let _span = (bytes > 0).then(|| self.statistics.enter_copy_span("to host", bytes));
        self.statistics.counters().downloaded += bytes;
        let staging = self.staging(bytes)?;
        if bytes > 0 {
            // SAFETY: the bytes lie in one of the workspace's buffers, which only this batch uses.
            unsafe { device.download(staging, from) }?;
        }
        Ok(staging)
    }

    fn download_words(&mut self, buffer: usize, bytes: u64) -> Result<Vec<u64>, Failure> {
        Ok(self.download(buffer, bytes)?.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
    }

    fn partials(&mut self) -> Result<Vec<u64>, Failure> {
        self.download_words(PARTIALS, self.partial_bytes())
    }

    fn argument(&self, parameter: Parameter, state: &[u64]) -> u64 {
        let Batch { job, plan, interface, .. } = *self.batch;
        let pitch = |site: usize| plan.reaches[site].window.and_then(|window| plan.windows[window].pitch);
        let moved = |site: usize, address: u64| match plan.reaches[site].window {
            Some(window) => {
                address.wrapping_sub(plan.windows[window].bytes.start).wrapping_add(self.window_address(window))
            }
            None => address,
        };
        match parameter {
            Parameter::Argument(index) => job.arguments[index],
            Parameter::First => plan.iterations.start as u64,
            Parameter::Rows => self.rows,
            Parameter::Failed => self.address(FAILED),
            Parameter::Scratch => self.address(SCRATCH),
            Parameter::Capacity => self.capacity(),
            Parameter::Partials => self.address(PARTIALS),
            Parameter::Initial(word) => state[word],
            Parameter::Base(site) if pitch(site).is_some() => {
                moved(site, plan.reaches[site].bytes.start).wrapping_add_signed(-interface.sites[site].bytes.start)
            }
            Parameter::Base(site) => moved(site, interface.sites[site].linear.map_or(0, |it| self.first_address(it))),
            Parameter::Stride(site) => pitch(site).unwrap_or(interface.sites[site].linear.map_or(0, |it| it.1 as u64)),
            Parameter::Start(site) => moved(site, plan.reaches[site].bytes.start),
            Parameter::Length(site) => plan.reaches[site].bytes.end - plan.reaches[site].bytes.start,
        }
    }

    /// # Safety
    /// As for [`Batch::run`], and the buffers that the entry reads are filled.
    unsafe fn launch(&self, entry: &Entry, threads: u64, state: &[u64]) -> Result<(), Failure> {
        let mut arguments: Vec<u64> = entry.parameters.iter().map(|&(name, _)| self.argument(name, state)).collect();
        let blocks = threads.div_ceil(THREADS_PER_BLOCK.into()) as u32;
        // SAFETY: the arguments lead to this batch's buffers, and to managed arrays within the kernel's promises.
        unsafe { self.device.launch(self.batch.module.handle(), entry.name, blocks, &mut arguments) }
    }

    /// With `heeds_stop`, a stop makes the launch fail at row 0.
    fn wait(&self, mut heeds_stop: bool) -> Result<(), Failure> {
        let began = Instant::now();
        while !self.device.is_done()? {
            if heeds_stop && self.batch.script.is_stopping() {
                // SAFETY: that buffer is one word.
                heeds_stop = unsafe { self.device.signal(self.address(FAILED)) }.is_err();
            }
            match began.elapsed() {
                waited if waited < SPIN => std::thread::yield_now(),
                waited => std::thread::sleep(MAX_SLEEP.min(waited / 128)),
            }
        }
        self.statistics.counters().in_kernels += began.elapsed();
        Ok(())
    }

    /// Runs the rows into the scratch memory. If one fails, it drops that and all later ones, and returns false.
    ///
    /// # Safety
    /// As for [`Batch::run`], and the windows are uploaded.
    unsafe fn run_staged(&mut self, state: &[u64]) -> Result<bool, Failure> {
        let entry = &self.batch.module.code().run;
        let may_fail = entry.parameters.iter().any(|&(name, _)| name == Parameter::Failed);
        // SAFETY: that buffer is one word, and the rest is the caller's promise.
        unsafe {
            if may_fail {
                self.device.upload(self.address(FAILED), self.rows.to_le_bytes().as_ptr(), 8)?;
            }
            self.launch(entry, self.threads(), state)?;
        }
        self.wait(may_fail)?;
        let failed = if may_fail { self.download_words(FAILED, 8)?[0].min(self.rows) } else { self.rows };
        Ok(std::mem::replace(&mut self.rows, failed) == failed)
    }

    /// Writes just the bytes that the rows assigned.
    ///
    /// # Safety
    /// As for [`Batch::run`], and the scratch memory holds the rows' stores.
    unsafe fn commit_on_host(&mut self) -> Result<(), Failure> {
        let Batch { job, interface, .. } = *self.batch;
        let (capacity, rows) = (self.capacity() as usize, self.rows as usize);
        self.download(SCRATCH, self.capacity() * interface.row_bytes)?;
        for tile in (0..rows).step_by(TILE).map(|first| first..rows.min(first + TILE)) {
            for (store, column) in job.kernel.stores.iter().zip(&interface.columns) {
                let linear = job.kernel.linear(store.access.address).expect("a store's address is linear");
                let first = self.first_address(linear).wrapping_add_signed(store.access.offset.into());
                let cells = |column: u64| &self.workspace.staging[column as usize * capacity..];
                let (values, flags) = (cells(column.offset), column.flags.map(cells));
                let stored = tile.clone().filter(|&row| flags.is_none_or(|flags| flags[row] != 0));
                let places = stored.map(|row| (row, first.wrapping_add_signed(row as i64 * linear.1)));
                // SAFETY: these rows did not fail, so the script makes these very stores.
                unsafe {
                    match store.access.kind.size() {
                        1 => scatter::<1>(values, places),
                        2 => scatter::<2>(values, places),
                        4 => scatter::<4>(values, places),
                        _ => scatter::<8>(values, places),
                    }
                }
            }
        }
        Ok(())
    }

    /// Takes in every thread's state, with the result that running in order would give.
    fn merge(&self, state: &mut [u64], partials: &[u64]) {
        let threads = self.threads() as usize;
        for (reduction, words) in self.batch.job.kernel.state_layout() {
            let (last, mut best, mut offered) = (words.len() - 1, Vec::new(), Vec::new());
            for thread in 0..threads {
                offered.clear();
                offered.extend(words.clone().map(|word| partials[word * threads + thread]));
                if let Reduction::Fold { .. } = reduction {
                    reduction.take(&mut state[words.clone()], &offered);
                } else if offered[last] != 0 {
                    take_in_order(reduction, &mut best, &mut offered);
                }
            }
            if !best.is_empty() {
                reduction.take(&mut state[words], &best);
            }
        }
    }
}

/// Leaves in `best` the pick that wins when the two come in the order of their rows, which are their last words.
fn take_in_order(pick: &Reduction, best: &mut Vec<u64>, offered: &mut Vec<u64>) {
    if best.is_empty() || offered.last() < best.last() {
        std::mem::swap(best, offered);
    }
    let Some(last) = offered.len().checked_sub(1) else { return };
    let row = std::mem::take(&mut best[last]);
    pick.take(best, offered);
    best[last] = if best[last] == 0 { row } else { offered[last] };
}

/// # Safety
/// Each place is a row of `values`, and an address where that many bytes may be written.
unsafe fn scatter<const SIZE: usize>(values: &[u8], places: impl Iterator<Item = (usize, u64)>) {
    let values = values.as_chunks::<SIZE>().0;
    // SAFETY: the caller's promise.
    places.for_each(|(row, address)| unsafe {
        with_exposed_provenance_mut::<[u8; SIZE]>(address as usize).write(values[row])
    });
}
