//! Turns a loop of scalar IR into a kernel, or says why it cannot.
//!
//! The loop is first flattened into values of the function's own, in a block that nothing reaches, so that the IR's
//! simplifier sees through what used to be branches. What the IR has no operation for is a [`Leaf`]. The loop itself is
//! never changed.

mod affine;
mod bdd;
mod emit;
mod if_conversion;
mod memory;
mod predicate;
mod recurrence;
mod speculative_loads;

use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;

pub use speculative_loads::UNBOUNDED_LENGTH;

use super::{CallKind, LocatedFailure, LoopNest, VectorizationFailure};
use crate::ir::kernel::LoopKernel;
use crate::ir::{Alias, Block, Builder, Function, Op, Place, Type, Value};

/// Register allocation takes some tens of milliseconds at this many instructions. `sin` alone is about a hundred.
const MAX_INSTRUCTIONS: usize = 3000;

/// What must happen, in order, before a launch.
#[derive(Clone, Copy)]
pub enum Prelude {
    /// There is no launch unless this holds.
    Check(Value),
    /// As `Check`, that a region is bounded.
    IsBounded(Value),
    /// A load that gives the same in every iteration, provided that the alias checks pass.
    Load(Value),
}

/// A launch may run no more than `count` iterations. All of those take the back edge.
#[derive(Clone, Copy)]
pub struct Limit {
    pub count: Value,
    /// All the leading iterations that pass its test, which `count` may be one short of.
    pub exact: Value,
    /// The block that then leaves the loop, unless a guard fails then.
    pub exit: Option<Block>,
}

/// What a parameter of the header is after a launch.
#[derive(Clone, Copy)]
pub enum Resume {
    Same,
    /// It has grown by this much in each.
    Step(Value),
    /// It is this word of the kernel's state.
    State(usize),
}

/// A kernel, and how to launch it. Its values are available ahead of the loop, or are in no block and made of such.
pub struct Extraction {
    /// The index of the loop in the forest.
    pub loop_index: usize,
    pub preheader: Block,
    pub loop_kernel: LoopKernel,
    pub arguments: Vec<Value>,
    pub prelude: Vec<Prelude>,
    pub limits: Vec<Limit>,
    /// The address of the safepoint flags.
    pub poll: Option<Value>,
    pub resumes: Vec<Resume>,
    /// Whether the kernel touches nothing but native data.
    pub is_native: bool,
    /// The origin of the first ordered sum, or else of the loop.
    pub sum_origin: u32,
}

#[derive(Clone, Copy)]
enum Leaf {
    Iteration,
    /// A parameter of the loop's header, as the iteration before left it.
    Recurrence,
    /// `base + iteration * stride`.
    Address {
        base: Value,
        stride: i64,
    },
    Load {
        place: Place,
        when: Value,
    },
    Bounded {
        value: Value,
        limit: Value,
    },
    /// A parameter of an inner loop's header.
    Carried {
        initial: Value,
        next: Value,
        last: Option<Value>,
    },
    /// What `value` was on an inner loop's last trip.
    Result {
        value: Value,
    },
}

#[derive(Clone, Copy)]
enum Step {
    Value(Value),
    Fail(Value),
    Poll(Value),
    Loop(usize),
}

/// The loop itself, which is scope 0, or a loop inside it.
#[derive(Clone)]
struct Scope {
    parent: usize,
    enter: Value,
    repeat: Value,
    steps: Vec<Step>,
    carried: Vec<Value>,
    /// Each result, with its value inside.
    results: Vec<(Value, Value)>,
    /// What guards have shown: a value, a limit that it is below, and when.
    bounds: Vec<(Value, Value, Value)>,
    is_closed: bool,
}

impl Scope {
    fn new(parent: usize, enter: Value) -> Self {
        let (steps, carried, results, bounds) = Default::default();
        Self { parent, enter, repeat: enter, steps, carried, results, bounds, is_closed: false }
    }
}

/// A loop while it is being flattened.
struct Body<'a> {
    b: &'a mut Builder,
    nest: &'a LoopNest,
    at: usize,
    /// The flat form of each of the loop's values, and the scope that it was made in.
    map: HashMap<Value, (Value, usize)>,
    proofs: HashMap<Value, memory::Proof>,
    leaves: HashMap<Value, Leaf>,
    /// The values that depend on a leaf, among the first `classified` instructions.
    varying: HashSet<Value>,
    classified: usize,
    predicates: predicate::Predicates,
    scopes: Vec<Scope>,
    scope: usize,
    streams: Vec<memory::Stream>,
    stores: Vec<memory::Store>,
    reads: HashMap<(Place, Value, usize), Value>,
    native_reads: Vec<speculative_loads::NativeRead>,
    prelude: Vec<Prelude>,
    limits: Vec<Limit>,
    poll: Option<Value>,
}

/// Extracts the loop with index `at`, whose own origin is `origin`.
pub fn extract_kernel(b: &mut Builder, nest: &LoopNest, at: usize, origin: u32) -> Result<Extraction, LocatedFailure> {
    let preheader = nest.forest.loops[at].preheader.ok_or(VectorizationFailure::IrregularFlow.at(origin))?;
    let initial = b[preheader].terminator.edges()[0].args.clone();
    let insts = || nest.forest.loops[at].blocks.iter().flat_map(|&block| &b[block].insts);
    if let Some(failure) = find_blocking_call(b, nest, at, origin) {
        return Err(failure);
    }
    if insts().nth(MAX_INSTRUCTIONS).is_some() {
        return Err(VectorizationFailure::TooLarge.at(origin));
    }
    let (scratch, always) = (b.create_block(), b.bool(true));
    b.switch_to(scratch);
    b.set_origin(origin);
    let body = Body {
        b,
        nest,
        at,
        map: HashMap::new(),
        proofs: HashMap::new(),
        leaves: HashMap::new(),
        varying: HashSet::new(),
        classified: 0,
        predicates: Default::default(),
        scopes: vec![Scope::new(0, always)],
        scope: 0,
        streams: Vec::new(),
        stores: Vec::new(),
        reads: HashMap::new(),
        native_reads: Vec::new(),
        prelude: Vec::new(),
        limits: Vec::new(),
        poll: None,
    };
    let extraction = body.extract(preheader, &initial, origin);
    b[scratch] = Default::default();
    extraction
}

/// The call that best explains why a loop has no kernel. A loop that allocates or calls also has one to poll, at its own
/// `origin`, and rare paths have others.
fn find_blocking_call(function: &Function, nest: &LoopNest, at: usize, origin: u32) -> Option<LocatedFailure> {
    let blocks = &nest.forest.loops[at].blocks;
    let classify = |target: Value| function.as_int(target).map_or(CallKind::Other, nest.runtime.classify_call);
    let insts = blocks.iter().flat_map(|&block| function[block].insts.iter().map(move |&inst| (block, inst)));
    let calls = insts.take(MAX_INSTRUCTIONS).filter_map(|(block, inst)| {
        let (rank, reason) = match function.op(inst) {
            Op::Call(call) if classify(call.target) == CallKind::Safepoint => (3, VectorizationFailure::Allocates),
            Op::Call(call) if classify(call.target) == CallKind::Allocation => (2, VectorizationFailure::Allocates),
            Op::ColdCall(call) if classify(call.target) == CallKind::Allocation => (2, VectorizationFailure::Allocates),
            Op::Call(_) => (u8::from(function[block].cold), VectorizationFailure::OpaqueCall),
            _ => return None,
        };
        Some((rank, reason.at(if rank == 3 { origin } else { function[inst].origin })))
    });
    calls.min_by_key(|call| call.0).map(|call| call.1)
}

impl Body<'_> {
    fn extract(mut self, preheader: Block, initial: &[Value], origin: u32) -> Result<Extraction, LocatedFailure> {
        let (mut resumes, mut carries) = self.bind_header(initial);
        let (back, _) = self.trip(self.at)?;
        carries.iter_mut().for_each(|carry| carry.next = back.args[carry.position]);
        let reductions = self.reductions(&carries)?;
        let static_order = self.get_static_order()?;
        if self.predicates.bdd.overflowed() {
            return Err(VectorizationFailure::TooLarge.at(origin));
        } else if self.limits.is_empty() {
            return Err(VectorizationFailure::NotCounted.at(origin));
        }
        if self.may_end_early() {
            self.require_bounded_regions()?;
        }
        let is_native = self.reads.keys().all(|read| read.0.alias == Alias::Native)
            && self.stores.iter().all(|store| store.place.alias == Alias::Native);
        let sum_origin = reductions.iter().find_map(|reduction| match reduction {
            recurrence::Reduction::Sum { carry, .. } => Some(self.b[carry.next].origin),
            _ => None,
        });
        let (loop_kernel, arguments) = emit::emit(&mut self, reductions, static_order, &mut resumes, origin)?;
        Ok(Extraction {
            is_native,
            loop_index: self.at,
            preheader,
            loop_kernel,
            arguments,
            prelude: self.prelude,
            limits: self.limits,
            poll: self.poll,
            resumes,
            sum_origin: sum_origin.unwrap_or(origin),
        })
    }

    fn may_end_early(&self) -> bool {
        self.scopes.iter().flat_map(|scope| &scope.steps).any(|step| matches!(step, Step::Fail(_)))
    }

    fn leaf(&mut self, ty: Type, leaf: Leaf) -> Value {
        let (scratch, origin) = (self.b.block(), self.b.origin());
        let value = self.b.add_param(scratch, ty);
        self.b[value].origin = origin;
        self.leaves.insert(value, leaf);
        self.varying.insert(value);
        value
    }

    /// Whether a flat value can differ between iterations.
    fn varies(&mut self, value: Value) -> bool {
        let insts = &self.b[self.b.block()].insts;
        for &inst in &insts[self.classified..] {
            if !self.b.op(inst).all_operands(|operand| !self.varying.contains(&operand)) {
                self.varying.insert(inst);
            }
        }
        self.classified = insts.len();
        self.varying.contains(&value)
    }

    /// What the kernel computes a value from.
    fn inputs(&mut self, value: Value) -> SmallVec<Value, 3> {
        match self.leaves.get(&value).copied() {
            Some(Leaf::Iteration | Leaf::Recurrence | Leaf::Address { .. }) => SmallVec::new(),
            Some(Leaf::Load { place, when }) => [place.address, when].into(),
            Some(Leaf::Bounded { value, limit }) => [value, limit].into(),
            Some(Leaf::Carried { initial, next, last }) => [initial, next].into_iter().chain(last).collect(),
            Some(Leaf::Result { value }) => [value].into(),
            None => {
                let mut operands = SmallVec::new();
                if self.varies(value) {
                    self.b.op(value).for_each_operand(|operand| operands.push(operand));
                }
                operands
            }
        }
    }

    /// The values that decide what an iteration stores, whether it fails, and how long it takes.
    fn effects(&self) -> Vec<Value> {
        let stored = self.stores.iter().flat_map(|store| [store.value, store.when]);
        let tested = self.scopes.iter().flat_map(|scope| {
            let failures =
                scope.steps.iter().filter_map(|step| if let Step::Fail(when) = step { Some(*when) } else { None });
            failures.chain([scope.enter, scope.repeat])
        });
        stored.chain(tested).collect()
    }

    fn reachable(&mut self, roots: impl IntoIterator<Item = Value>) -> HashSet<Value> {
        let (mut reached, mut pending) = (HashSet::new(), Vec::from_iter(roots));
        while let Some(value) = pending.pop() {
            if reached.insert(value) {
                pending.extend(self.inputs(value));
            }
        }
        reached
    }
}
