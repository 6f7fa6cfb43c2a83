//! What the emitter and a launcher agree on: where a kernel reads, how its stores are staged, and what one module
//! assumes of the addresses.

use std::ops::Range;

use crate::ir::kernel::{Access, Expr, Id, Kernel, Statement};

/// No kind is wider, so nothing is gained by knowing more of an address.
const WIDEST: u64 = 8;

/// What is known of some addresses: each leaves `phase` when divided by `modulus`, a power of two.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Alignment {
    pub modulus: u64,
    phase: u64,
}

impl Alignment {
    /// Of `address` and all that lie a multiple of `step` from it.
    pub fn new(address: u64, step: u64) -> Self {
        let modulus = 1 << (step | WIDEST).trailing_zeros();
        Self { modulus, phase: address % modulus }
    }

    /// The widest aligned pieces that `size` bytes at `offset` divide into.
    pub fn piece(self, offset: i32, size: u32) -> u32 {
        1 << (self.phase.wrapping_add_signed(offset.into()) | self.modulus | u64::from(size)).trailing_zeros()
    }
}

/// The loads that share an address.
#[derive(Clone, Debug)]
pub struct Site {
    pub address: Id,
    /// The parameter and the stride, if it steps.
    pub linear: Option<(usize, i64)>,
    /// From the first byte that is read to the last, as offsets.
    pub bytes: Range<i64>,
    /// Whether the kernel's own promises make all of those, and all between, readable in every iteration.
    pub is_certain: bool,
    widest: Access,
}

impl Site {
    /// As [`Alignment::new`], but only as much as its loads can use.
    pub fn alignment(&self, address: u64, step: u64) -> Alignment {
        Alignment::new(address, step | u64::from(self.widest.kind.size()))
    }
}

/// Where a store is staged. A column at `offset` starts `offset * capacity` bytes into the scratch memory.
#[derive(Clone, Copy, Debug)]
pub struct Column {
    pub offset: u64,
    /// The column of bytes that say which rows store, unless all do.
    pub flags: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Interface {
    pub sites: Vec<Site>,
    /// One for each store.
    pub columns: Vec<Column>,
    /// The bytes of one row of all the columns.
    pub row_bytes: u64,
    /// Whether it has a guard, or an inner loop that a stop can end.
    pub may_fail: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Read {
    pub alignment: Alignment,
    /// The site's address may stray from the bytes that the device has, and the iteration then fails.
    pub is_checked: bool,
}

/// How stores get to their places. On the device, each has the alignment of its address.
#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Delivery {
    /// They are staged, and the host copies those of the rows before the first failure.
    Host,
    /// They are staged, and a second entry copies them.
    Commit(Vec<Alignment>),
    /// They go straight there, which needs that no iteration can fail or read what another writes.
    InPlace(Vec<Alignment>),
}

/// Launches with equal variants share a module.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Variant {
    /// One for each site.
    pub reads: Vec<Read>,
    pub delivery: Delivery,
}

/// For each node, whether it is made only of constants and loads from stepping addresses, as a test of a tag is.
fn of_records_alone(kernel: &Kernel) -> Vec<bool> {
    let mut is_data: Vec<bool> = Vec::new();
    for id in kernel.ids() {
        is_data.push(match kernel[id].expr {
            Expr::Load { access, .. } => kernel.linear(access.address).is_some_and(|(_, stride)| stride != 0),
            Expr::Parameter(_) | Expr::Iteration | Expr::Carried | Expr::Result => false,
            expr => expr.operands().iter().all(|operand| is_data[operand.index()]),
        });
    }
    is_data
}

impl Interface {
    pub fn new(kernel: &Kernel) -> Self {
        let may_fail = kernel.statements().any(|it| matches!(it, Statement::Fail { .. } | Statement::Poll { .. }));
        let mut interface = Self { sites: Vec::new(), columns: Vec::new(), row_bytes: 0, may_fail };
        interface.find_sites(kernel, &kernel.body, true, &of_records_alone(kernel), &mut false);
        for (index, store) in kernel.stores.iter().enumerate() {
            let offset = interface.reserve(store.access.kind.size().into());
            let flags = match kernel.stores[..index].iter().position(|earlier| earlier.when == store.when) {
                Some(earlier) => interface.columns[earlier].flags,
                None => (kernel.constant(store.when) != Some(1)).then(|| interface.reserve(1)),
            };
            interface.columns.push(Column { offset, flags });
        }
        interface
    }

    /// Room for this many rows keeps every column aligned.
    pub fn capacity(rows: u64) -> u64 {
        rows.next_multiple_of(WIDEST)
    }

    fn reserve(&mut self, bytes: u64) -> u64 {
        self.row_bytes += bytes;
        self.row_bytes - bytes
    }

    /// Sets `has_guarded` at the first `Fail` that a later load's safety may rest on.
    fn find_sites(
        &mut self,
        kernel: &Kernel,
        body: &[Statement],
        is_outermost: bool,
        is_data: &[bool],
        has_guarded: &mut bool,
    ) {
        for statement in body {
            match statement {
                Statement::Let(id) => {
                    if let Expr::Load { access, when } = kernel[*id].expr {
                        self.add_load(
                            kernel,
                            access,
                            is_outermost && !*has_guarded && kernel.constant(when) == Some(1),
                        );
                    }
                }
                Statement::Fail { when } => *has_guarded |= !is_data[when.index()],
                Statement::Poll { .. } => {}
                Statement::Loop(inner) => self.find_sites(kernel, &inner.body, false, is_data, has_guarded),
            }
        }
    }

    fn add_load(&mut self, kernel: &Kernel, access: Access, always_runs: bool) {
        let (address, start) = (access.address, i64::from(access.offset));
        let (bytes, linear) = (start..start + i64::from(access.kind.size()), kernel.linear(address));
        let is_certain = always_runs && linear.is_some();
        let Some(site) = self.sites.iter_mut().find(|site| site.address == address) else {
            return self.sites.push(Site { address, linear, bytes, is_certain, widest: access });
        };
        site.is_certain &= is_certain || site.bytes.start <= bytes.start && bytes.end <= site.bytes.end;
        site.bytes = site.bytes.start.min(bytes.start)..site.bytes.end.max(bytes.end);
        if access.kind.size() > site.widest.kind.size() {
            site.widest = access;
        }
    }

    /// The variant for arrays in the host's memory that are as well aligned as their strides allow.
    pub fn usual_variant(&self) -> Variant {
        let read = |site: &Site| {
            let step = site.linear.map_or(0, |(_, stride)| stride as u64);
            Read { alignment: site.alignment(-i64::from(site.widest.offset) as u64, step), is_checked: false }
        };
        Variant { reads: self.sites.iter().map(read).collect(), delivery: Delivery::Host }
    }
}
