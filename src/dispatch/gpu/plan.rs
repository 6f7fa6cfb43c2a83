//! Works out from a batch's arguments which bytes the device needs, and which variant of the kernel suits them.
//!
//! Only memory that is known to be readable is copied: what the kernel is sure to read, or part of one of the script's
//! blocks. A load that might stray beyond that is checked on the device.

use std::ops::Range;

use super::{Driver, Job, OffloadFailure, Order, Script};
use crate::backend::ptx::{Alignment, Delivery, Interface, Read, Site, Variant};
use crate::ir::kernel::{self, Expr, Id};
use crate::ir::{BinaryOp, Interval};

/// How many additions deep an array's address is looked for.
const BASE_DEPTH: u32 = 4;

/// Some of the host's bytes, which go to one buffer.
pub struct Window {
    pub bytes: Range<u64>,
    /// The distance between records in the buffer, if only its one site's part of each goes.
    pub pitch: Option<u64>,
}

/// What one site reads.
pub struct Reach {
    pub bytes: Range<u64>,
    /// There is none in a managed array.
    pub window: Option<usize>,
}

pub struct Plan {
    pub iterations: Range<i64>,
    /// One for each site.
    pub reaches: Vec<Reach>,
    pub windows: Vec<Window>,
    /// What it reads or writes of managed arrays.
    pub managed: Vec<Range<u64>>,
    pub variant: Variant,
}

/// The bytes at these offsets from any of the addresses, unless some would not be addresses.
fn hull(addresses: Interval, offsets: &Range<i64>) -> Option<Range<u64>> {
    let add = |address: i64, offset| u64::try_from(address.checked_add(offset)?).ok();
    Some(add(addresses.low, offsets.start)?..add(addresses.high, offsets.end)?)
}

/// The arguments that are terms of an address. One of them points into or near its array.
fn terms(job: Job, address: Id, depth: u32) -> Vec<u64> {
    match job.kernel[address].expr {
        Expr::Parameter(index) => vec![job.arguments[index]],
        Expr::Constant(bits) => vec![bits],
        Expr::Binary(BinaryOp::Add, left, right) if depth > 0 => {
            [left, right].into_iter().flat_map(|term| terms(job, term, depth - 1)).collect()
        }
        _ => Vec::new(),
    }
}

/// The bytes to give a site, and whether it might read others.
fn readable(job: Job, site: &Site, addresses: Interval, script: &dyn Script) -> Option<(Range<u64>, bool)> {
    let whole = hull(addresses, &site.bytes);
    if site.is_certain {
        return Some((whole?, false));
    }
    let middle = whole.as_ref().map(|bytes| bytes.start.midpoint(bytes.end));
    let bound = |address: i64, offset| address.saturating_add(offset).max(0) as u64;
    let (start, end) = (bound(addresses.low, site.bytes.start), bound(addresses.high, site.bytes.end));
    let blocks =
        terms(job, site.address, BASE_DEPTH).into_iter().chain(middle).filter_map(|it| script.block_around(it));
    let bytes = blocks.map(|block| block.start.max(start)..block.end.min(end)).find(|bytes| !bytes.is_empty())?;
    Some((bytes.clone(), whole != Some(bytes)))
}

impl Plan {
    pub fn new(
        job: Job,
        interface: &Interface,
        iterations: Range<i64>,
        script: &dyn Script,
        driver: &Driver,
    ) -> Result<Self, OffloadFailure> {
        let argument = |index| Interval::exactly(job.arguments[index] as i64);
        let ranges = job.kernel.ranges(argument, Interval::new(iterations.start, iterations.end - 1));
        let variant = Variant { reads: Vec::new(), delivery: Delivery::Host };
        let mut plan = Self { iterations, reaches: Vec::new(), windows: Vec::new(), managed: Vec::new(), variant };
        for site in &interface.sites {
            let addresses = ranges[site.address.index()];
            let (bytes, is_checked) = readable(job, site, addresses, script).ok_or(OffloadFailure::UnknownExtent)?;
            let step = site.linear.map_or(addresses.step, |(_, stride)| stride as u64);
            plan.variant.reads.push(Read { alignment: site.alignment(addresses.low as u64, step), is_checked });
            plan.reaches.push(Reach { bytes, window: None });
        }
        plan.open_windows(interface, driver);
        plan.choose_delivery(job, interface, &ranges, driver);
        plan.managed.sort_by_key(|bytes| bytes.start);
        plan.managed.dedup_by(|next, last| {
            let meets = next.start < last.end;
            last.end = if meets { last.end.max(next.end) } else { last.end };
            meets
        });
        Ok(plan)
    }

    /// Sites whose bytes overlap share a window, so that no byte goes twice.
    fn open_windows(&mut self, interface: &Interface, driver: &Driver) {
        let mut by_address: Vec<usize> = (0..self.reaches.len()).collect();
        by_address.sort_by_key(|&site| self.reaches[site].bytes.start);
        for index in by_address {
            let (bytes, site) = (self.reaches[index].bytes.clone(), &interface.sites[index]);
            if driver.is_managed(&bytes) {
                self.managed.push(bytes);
                continue;
            }
            if let Some(window) = self.windows.last_mut().filter(|window| bytes.start < window.bytes.end) {
                *window = Window { bytes: window.bytes.start..window.bytes.end.max(bytes.end), pitch: None };
            } else {
                // Packing is a copy of its own, so it must save half.
                let Read { alignment, is_checked } = self.variant.reads[index];
                let pitch = ((site.bytes.end - site.bytes.start) as u64).next_multiple_of(alignment.modulus);
                let is_sparse = site.linear.is_some_and(|(_, stride)| stride.unsigned_abs() >= 2 * pitch);
                self.windows.push(Window { bytes, pitch: (is_sparse && !is_checked).then_some(pitch) });
            }
            self.reaches[index].window = Some(self.windows.len() - 1);
        }
    }

    /// Stores stay on the device only if they all go to managed arrays.
    fn choose_delivery(&mut self, job: Job, interface: &Interface, ranges: &[Interval], driver: &Driver) {
        let target = |store: &kernel::Store| {
            let (addresses, offset) = (ranges[store.access.address.index()], i64::from(store.access.offset));
            let bytes = hull(addresses, &(offset..offset + i64::from(store.access.kind.size())))?;
            let alignment = Alignment::new(addresses.low as u64, job.kernel.linear(store.access.address)?.1 as u64);
            driver.is_managed(&bytes).then_some((bytes, alignment))
        };
        let targets: Option<(Vec<_>, Vec<_>)> = job.kernel.stores.iter().map(target).collect();
        let Some((bytes, alignments)) = targets.filter(|(bytes, _)| !bytes.is_empty()) else { return };
        let is_total = !interface.may_fail && self.variant.reads.iter().all(|read| !read.is_checked);
        self.managed.extend(bytes);
        self.variant.delivery = match job.order {
            Order::Any if is_total => Delivery::InPlace(alignments),
            _ => Delivery::Commit(alignments),
        };
    }

    pub fn rows(&self) -> u64 {
        (self.iterations.end - self.iterations.start) as u64
    }

    pub fn window_bytes(&self, window: &Window) -> u64 {
        window.pitch.map_or(window.bytes.end - window.bytes.start, |pitch| pitch * self.rows())
    }

    /// In both directions.
    pub fn bytes_moved(&self, interface: &Interface) -> u64 {
        let down = if self.variant.delivery == Delivery::Host { interface.row_bytes * self.rows() } else { 0 };
        self.windows.iter().map(|window| self.window_bytes(window)).sum::<u64>() + down
    }
}
