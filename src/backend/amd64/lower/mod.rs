//! Lowers a kernel to machine instructions that run a strip of iterations at a time.
//!
//! A strip runs its whole body for all lanes, and only then stores and reduces. If any lane fails, the code returns
//! the strip's first iteration and the strip has had no effect.

mod arithmetic;
mod inner_loop;
mod load;
mod reduce;
mod scalar;
mod skip;
mod store;

use hashbrown::HashMap;
use iced_x86::Code;

use super::machine::{Base, Condition, Flag, Label, Operand, Operation, Reg};
use super::mask::Mask;
use super::plan::{Plan, Shape, Width};
use super::vector::{Lanes, Vectors};
use super::{Draft, Error, Isa, forms};
use crate::ir::Type;
use crate::ir::kernel::{Expr, Id, Kernel, Statement};
use crate::target::kind::Kind;
pub use reduce::LaneState;

/// Where the workspace holds the first iteration to run, and afterwards the first that was not run.
pub const NEXT_ITERATION: i32 = 0;

/// Where it holds the iteration to stop at.
pub const END_ITERATION: i32 = 8;

/// Larger offsets are refused, so that adding a lane's own never overflows.
const LARGEST_OFFSET: u32 = 1 << 30;

const PROLOGUE: Label = Label(0);

/// A node at run time.
#[derive(Clone, Debug)]
enum Held {
    /// An integer or a `Bool` that is not varying: its value in lane 0.
    Scalar(Reg),
    Lanes(Lanes),
    Mask(Mask),
}

struct Lowering<'a> {
    kernel: &'a Kernel,
    plan: &'a Plan<'a>,
    out: Vectors,
    held: HashMap<Id, Held>,
    /// The workspace's copies of arguments, one for each lane.
    broadcasts: HashMap<(usize, Width), Operand>,
    records: load::Records,
    branches: Vec<Option<skip::Branch>>,
    /// The nodes of branches that nothing has needed yet.
    waiting: Vec<Id>,
    /// The lanes that run the inner loop being lowered, unless all do. There is always at least one.
    active: Option<Mask>,
    iteration: Reg,
    failure: Label,
}

/// The code for strips of `strip` lanes.
pub fn lower(kernel: &Kernel, plan: &Plan, isa: Isa, strip: usize) -> Result<Draft, Error> {
    let loads = kernel.ids().filter_map(|id| match kernel[id].expr {
        Expr::Load { access, .. } => Some(access),
        _ => None,
    });
    let mut accesses = loads.chain(kernel.stores.iter().map(|store| store.access));
    if accesses.any(|access| access.offset.unsigned_abs() > LARGEST_OFFSET)
        || kernel.stores.iter().any(|store| plan.is_varying(store.access.address))
    {
        return Err(Error("its elements are too large".into()));
    }

    let mut out = Vectors::new(isa, strip);
    out.machine.origin = kernel.origin;
    out.machine.reserve(END_ITERATION as usize + 8);
    let states = reduce::lay_out(kernel, plan, &mut out);
    let first = out.machine.unshared(Code::Mov_r64_rm64, Kind::Qword, &[Base::Workspace.at(NEXT_ITERATION)]);
    let initial = [vec![first], reduce::initial_sums(&states, &mut out)].concat();
    let kinds = || initial.iter().map(|reg| reg.kind);
    let (head, done, failure) = (out.machine.block(kinds()), out.machine.block(kinds()), out.machine.block([]));
    out.machine.jump(head, &initial);

    let before = out.machine.enter(head);
    let mut lowering = Lowering {
        kernel,
        plan,
        out,
        held: HashMap::new(),
        broadcasts: HashMap::new(),
        records: load::Records::new(kernel, plan),
        branches: skip::branches(kernel, plan),
        waiting: Vec::new(),
        active: None,
        iteration: before[0],
        failure,
    };
    lowering.statements(&kernel.body);
    lowering.prefetch();
    lowering.stores();
    lowering.out.machine.origin = kernel.origin;
    let sums = lowering.reductions(&states, &before[1..]);

    let mut out = lowering.out;
    let next = out.machine.op(Code::Lea_r64_m, Kind::Qword, &[Base::Register(before[0]).at(strip as i32)]);
    let after = [vec![next], sums].concat();
    let finished = Condition::new(Code::Cmp_r64_rm64, next, Base::Workspace.at(END_ITERATION), Flag::NotLess);
    out.machine.jump_if(finished, done, &after);
    out.machine.jump(head, &after);
    let can_fail = out.machine.is_target(failure);
    if can_fail {
        out.machine.enter(failure);
        out.machine.jump(done, &before);
    }
    let last = out.machine.enter(done);
    out.machine.effect(Operation::new(Code::Mov_rm64_r64, &[Base::Workspace.at(NEXT_ITERATION), last[0].into()]));
    reduce::save_sums(&states, &last[1..], &mut out);
    out.machine.prune();
    Ok(Draft { machine: out.machine, isa, lanes: strip, states, can_fail })
}

impl Lowering<'_> {
    fn statements(&mut self, body: &[Statement]) {
        for statement in body {
            match statement {
                &Statement::Let(id) => {
                    if self.plan.demand(id) > 0 && self.plan.source(id) == id {
                        self.define_or_hold(id);
                    }
                }
                Statement::Fail { when } => {
                    let fails = self.in_any_lane(*when);
                    self.fail_if(fails);
                }
                Statement::Poll { address } => {
                    let word = Base::Register(self.scalar(*address)).at(0);
                    self.fail_if(Condition::new(Code::Cmp_rm64_imm32, word, Operand::Int(0), Flag::NotEqual));
                }
                Statement::Loop(inner) => {
                    self.define_waiting();
                    self.inner_loop(inner);
                }
            }
        }
        self.define_waiting();
    }

    fn fail_if(&mut self, condition: Condition) {
        self.out.machine.jump_if(condition, self.failure, &[]);
    }

    /// Whether the node is held in a general register.
    fn is_scalar(&self, id: Id) -> bool {
        !self.plan.is_varying(id) && self.kernel[id].ty != Type::F64
    }

    fn define(&mut self, id: Id) {
        self.out.machine.origin = self.kernel[id].origin;
        let held = match self.kernel[id].expr {
            Expr::Constant(_) => return,
            Expr::Parameter(_) if !self.is_scalar(id) => return,
            Expr::Load { access, when } => self.load(id, access, when),
            _ if !self.is_scalar(id) => self.compute(id),
            _ => Held::Scalar(match self.compute_scalar(id) {
                Some(scalar) => scalar,
                None => self.first_lane(id),
            }),
        };
        self.held.insert(id, held);
    }

    /// Computes a uniform node in lanes, for want of a scalar instruction.
    fn first_lane(&mut self, id: Id) -> Reg {
        match self.compute(id) {
            Held::Scalar(scalar) => scalar,
            Held::Lanes(lanes) => {
                let part = self.out.register(lanes.parts[0]).view(Kind::V128Qword);
                self.out.op(forms::TO_GENERAL, Kind::Qword, &[part.into()])
            }
            Held::Mask(mask) => {
                let holds = self.out.any(&mask);
                self.out.machine.truth(holds)
            }
        }
    }

    fn scalar(&mut self, id: Id) -> Reg {
        let id = self.plan.source(id);
        match (self.held.get(&id), self.kernel.constant(id)) {
            (Some(Held::Scalar(scalar)), _) => *scalar,
            (_, Some(bits)) => self.out.machine.integer(bits as i64),
            _ => unreachable!("{id:?} was planned as a scalar"),
        }
    }

    /// A number in lanes of `width`, of which it fills all or its demanded bits.
    fn lanes(&mut self, id: Id, width: Width) -> Lanes {
        let id = self.plan.source(id);
        match (self.kernel[id].expr, self.held.get(&id), self.plan.shape(id)) {
            (Expr::Constant(bits), ..) => self.out.constant(width, bits as i64),
            (Expr::Parameter(index), ..) => self.argument(index, width),
            (_, Some(Held::Lanes(lanes)), _) => self.out.resize(lanes, width, self.plan.range(id).low < 0),
            (_, Some(&Held::Scalar(scalar)), Shape::UNIFORM) => self.out.broadcast(width, scalar),
            (_, Some(&Held::Scalar(scalar)), Shape::Strided(stride)) => {
                let first = self.out.broadcast(width, scalar);
                let steps = self.out.table(width, |lane| lane as i64 * stride);
                self.out.add(&first, &steps)
            }
            _ => unreachable!("{id:?} was planned as a number"),
        }
    }

    /// Broadcasts an argument once, ahead of all strips.
    fn argument(&mut self, index: usize, width: Width) -> Lanes {
        let out = &mut self.out;
        let copy = *self.broadcasts.entry((index, width)).or_insert_with(|| {
            let copy = Base::Workspace.at(out.machine.reserve(out.isa.bytes()));
            let current = out.machine.resume(PROLOGUE);
            let code = out.isa.pick(forms::BROADCAST[width as usize]);
            let spread = out.machine.unshared(code, out.kind(width), &[Base::Arguments.at(index as i32 * 8)]);
            out.machine.effect(Operation::new(out.isa.pick(forms::STORE), &[copy, spread.into()]));
            out.machine.resume(current);
            copy
        });
        self.out.repeat(width, copy)
    }

    fn mask(&mut self, id: Id, width: Width) -> Mask {
        match self.held.get(&id) {
            Some(Held::Mask(mask)) => self.out.resize_mask(mask, width),
            _ => {
                let truth = self.scalar(id);
                self.out.uniform_mask(width, truth)
            }
        }
    }

    fn is_true(&self, id: Id) -> bool {
        self.kernel.constant(id) == Some(1)
    }

    fn only_active(&mut self, mask: Mask) -> Mask {
        let Some(active) = &self.active else { return mask };
        let active = self.out.resize_mask(active, mask.width());
        self.out.both(&mask, &active)
    }

    /// The active lanes in which `when` holds, unless those are all the lanes.
    fn lanes_where(&mut self, when: Id, width: Width) -> Option<Mask> {
        if self.is_true(when) {
            return self.active.as_ref().map(|active| self.out.resize_mask(active, width));
        }
        let mask = self.mask(when, width);
        Some(self.only_active(mask))
    }

    /// Whether `when` holds in an active lane.
    fn in_any_lane(&mut self, when: Id) -> Condition {
        if !self.plan.is_varying(when) {
            return self.condition(when);
        }
        let mask = self.mask(when, self.plan.width(when));
        let mask = self.only_active(mask);
        self.out.any(&mask)
    }
}
