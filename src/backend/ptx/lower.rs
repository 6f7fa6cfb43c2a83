//! Turns a kernel into entries. Inner loops and failures are branches, and everything else is predicated.

use super::instruction::Suffix::{Pred, S32, S64, U32, U64};
use super::instruction::{Address, Class, Guard, Instruction, Label, Opcode, Operand, Register, Rounding, Special};
use super::{Alignment, Delivery, Entry, Interface, Module, Parameter, Variant};
use crate::ir::kernel::{Access, Expr, Id, Kernel, Loop, Reduction, Statement};
use crate::ir::{MemoryKind, Type};

/// A poll reads memory only once in this many trips, since the read cannot use the nearest cache.
const TRIPS_PER_POLL: i64 = 1024;

/// A thread's first poll comes sooner, since after a stop every thread that has yet to start runs that far.
const TRIPS_TO_FIRST_POLL: i64 = 16;

pub fn lower(kernel: &Kernel, interface: &Interface, variant: &Variant) -> Module {
    let commit = match &variant.delivery {
        Delivery::Commit(alignments) => Some(commit(kernel, interface, alignments)),
        _ => None,
    };
    Module { run: Lowering::new(kernel, interface, variant).run(), commit }
}

fn class_of(ty: Type) -> Class {
    match ty {
        Type::Bool => Class::Predicate,
        Type::F64 => Class::Double,
        _ => Class::Bits64,
    }
}

impl Entry {
    /// This thread's number, and how many there are.
    fn position(&mut self) -> [Register; 2] {
        let specials = [Special::Thread, Special::Block, Special::BlockSize, Special::Blocks];
        let [thread, block, size, blocks] = specials.map(|it| self.compute(Opcode::Move, U32, &[Operand::Special(it)]));
        let number = self.compute(Opcode::MulAdd, U32, &[block.into(), size.into(), thread.into()]);
        [number, self.apply(Opcode::Mul, U32, blocks, size)].map(|word| self.convert(Rounding::Exact, U64, U32, word))
    }

    /// Goes to `end` if there is no such row, and otherwise returns its iteration.
    fn enter_row(&mut self, row: Register, end: Label) -> Register {
        let (rows, first) = (self.parameter(Parameter::Rows), self.parameter(Parameter::First));
        let exists = self.apply(Opcode::SetLt, U64, row, rows);
        self.branch(exists.fails(), end);
        self.apply(Opcode::Add, S64, first, row)
    }

    /// Where `row` lies in a column of the scratch memory.
    fn cell(&mut self, column: u64, kind: MemoryKind, row: Register) -> Address {
        let (scratch, capacity) = (self.parameter(Parameter::Scratch), self.parameter(Parameter::Capacity));
        let start = self.scale(capacity, column as i64, scratch);
        Address::at(self.scale(row, i64::from(kind.size()), start))
    }
}

fn commit(kernel: &Kernel, interface: &Interface, alignments: &[Alignment]) -> Entry {
    let mut a = Entry::new("commit");
    let ([row, _], end) = (a.position(), a.label());
    let iteration = a.enter_row(row, end);
    for ((store, column), &alignment) in kernel.stores.iter().zip(&interface.columns).zip(alignments) {
        let guard = column.flags.and_then(|flags| {
            let cell = a.cell(flags, MemoryKind::U8, row);
            let flag = a.load(None, MemoryKind::U8, cell);
            a.apply(Opcode::SetNe, S64, flag, 0).holds()
        });
        let cell = a.cell(column.offset, store.access.kind, row);
        let value = a.load(guard, store.access.kind, cell);
        let (parameter, stride) = kernel.linear(store.access.address).expect("a store's address is linear");
        let first = a.parameter(Parameter::Argument(parameter));
        let base = a.scale(iteration, stride, first);
        a.store_member(guard, store.access, base, alignment, value);
    }
    a.bind(end);
    a.emit(None, Instruction::Return);
    a
}

struct Lowering<'a> {
    a: Entry,
    kernel: &'a Kernel,
    interface: &'a Interface,
    variant: &'a Variant,
    registers: Vec<Option<Register>>,
    row: Register,
    iteration: Register,
    /// How many trips of inner loops are left before the next poll.
    trips: Register,
    /// Where a failed row goes.
    fail: Label,
}

impl<'a> Lowering<'a> {
    fn new(kernel: &'a Kernel, interface: &'a Interface, variant: &'a Variant) -> Self {
        let mut a = Entry::new("run");
        let (row, iteration) = (a.register(Class::Bits64), a.register(Class::Bits64));
        let (trips, fail) = (a.copy(Class::Bits32, TRIPS_TO_FIRST_POLL), a.label());
        Self { a, kernel, interface, variant, registers: vec![None; kernel.ids().len()], row, iteration, trips, fail }
    }

    fn run(mut self) -> Entry {
        let ([thread, threads], top, end) = (self.a.position(), self.a.label(), self.a.label());
        let state = self.fresh_state();
        self.a.assign(None, self.row, thread);
        self.a.bind(top);
        let iteration = self.a.enter_row(self.row, end);
        self.a.assign(None, self.iteration, iteration);
        self.statements(&self.kernel.body);
        self.stores();
        if !state.is_empty() {
            self.reduce(&state);
            let next = self.a.apply(Opcode::Add, S64, self.row, threads);
            self.a.assign(None, self.row, next);
            self.a.branch(None, top);
        }

        let a = &mut self.a;
        a.bind(end);
        for (word, &value) in (0..).zip(&state) {
            let (partials, index) = (a.parameter(Parameter::Partials), a.scale(threads, word, thread));
            let address = a.scale(index, 8, partials);
            a.store(None, MemoryKind::I64, Address::at(address), value);
        }
        a.emit(None, Instruction::Return);
        if self.interface.may_fail || self.variant.reads.iter().any(|read| read.is_checked) {
            a.bind(self.fail);
            let failed = a.parameter(Parameter::Failed);
            a.emit(None, Instruction::Lower { word: Address::at(failed), value: self.row });
            a.emit(None, Instruction::Return);
        }
        self.a
    }

    fn get(&self, id: Id) -> Register {
        self.registers[id.index()].expect("a node is computed before it is used")
    }

    fn guard(&self, when: Id) -> Option<Guard> {
        if self.kernel.constant(when) == Some(1) { None } else { self.get(when).holds() }
    }

    fn statements(&mut self, body: &[Statement]) {
        for statement in body {
            match statement {
                Statement::Let(id) => self.registers[id.index()] = Some(self.node(*id)),
                Statement::Fail { when } => self.a.branch(self.get(*when).holds(), self.fail),
                // The loop that holds it polls at its end.
                Statement::Poll { .. } => {}
                Statement::Loop(inner) => self.inner_loop(inner),
            }
        }
    }

    fn node(&mut self, id: Id) -> Register {
        let class = class_of(self.kernel[id].ty);
        match self.kernel[id].expr {
            Expr::Constant(bits) if class == Class::Double => self.a.copy(class, Operand::Float(bits)),
            Expr::Constant(bits) => self.a.copy(class, bits as i64),
            Expr::Parameter(index) if class == Class::Predicate => {
                let flag = self.a.parameter_of(Parameter::Argument(index), MemoryKind::U8);
                self.a.apply(Opcode::SetNe, S64, flag, 0)
            }
            Expr::Parameter(index) => {
                let kind = if class == Class::Double { MemoryKind::F64 } else { MemoryKind::I64 };
                self.a.parameter_of(Parameter::Argument(index), kind)
            }
            Expr::Iteration => self.iteration,
            Expr::Unary(op, value) => self.a.unary(op, self.get(value)),
            Expr::Binary(op, left, right) => self.a.binary(op, self.get(left), self.get(right)),
            Expr::Compare(op, left, right) => self.a.compare(op, self.get(left), self.get(right)),
            Expr::Select { condition, if_true, if_false } => {
                self.a.select(self.get(condition), self.get(if_true), self.get(if_false))
            }
            Expr::Load { access, when } => self.load(access, when),
            Expr::Bounded { value, .. } => self.get(value),
            Expr::Carried | Expr::Result => unreachable!("a loop defines its own nodes"),
        }
    }

    fn load(&mut self, access: Access, when: Id) -> Register {
        let site = self.interface.sites.iter().position(|site| site.address == access.address);
        let site = site.expect("every load has a site");
        let (read, base) = (self.variant.reads[site], self.a.parameter(Parameter::Base(site)));
        let address = if self.interface.sites[site].linear.is_some() {
            let stride = self.a.parameter(Parameter::Stride(site));
            self.a.scale(self.row, stride, base)
        } else {
            self.a.apply(Opcode::Add, S64, self.get(access.address), base)
        };
        if read.is_checked {
            let (when, a) = (self.get(when), &mut self.a);
            let (start, length) = (a.parameter(Parameter::Start(site)), a.parameter(Parameter::Length(site)));
            let distance = a.apply(Opcode::Sub, S64, address, start);
            let [before, beyond] = [0, access.kind.size() - 1].map(|byte| {
                let position = a.apply(Opcode::Add, S64, distance, i64::from(access.offset) + i64::from(byte));
                a.apply(Opcode::SetLe, U64, length, position)
            });
            let is_outside = a.apply(Opcode::Or, Pred, before, beyond);
            let strays = a.apply(Opcode::And, Pred, is_outside, when);
            a.branch(strays.holds(), self.fail);
        }
        self.a.load_member(self.guard(when), access, address, read.alignment)
    }

    /// Ends a trip of a loop that polls. The poll is a loop around it, so most trips only count down.
    ///
    /// A poll gives up once the host has asked for a stop or an earlier row has failed. The script would never have
    /// come to this iteration then, so its loop need not end.
    fn repeat_with_poll(&mut self, repeat: Register, top: Label, end: Label) {
        let a = &mut self.a;
        let left = a.apply(Opcode::Sub, S32, self.trips, 1);
        a.assign(None, self.trips, left);
        let has_trips = a.apply(Opcode::SetLt, S32, 0, left);
        let goes_on = a.apply(Opcode::And, Pred, repeat, has_trips);
        a.branch(goes_on.holds(), top);
        a.branch(repeat.fails(), end);
        a.assign(None, self.trips, TRIPS_PER_POLL);
        let (word, failed) = (a.parameter(Parameter::Failed), a.register(Class::Bits64));
        a.emit(None, Instruction::LoadVolatile { to: failed, from: Address::at(word) });
        let is_void = a.apply(Opcode::SetLe, U64, failed, self.row);
        a.branch(is_void.holds(), self.fail);
        a.branch(None, top);
    }

    fn inner_loop(&mut self, inner: &Loop) {
        let (top, end) = (self.a.label(), self.a.label());
        self.a.branch(self.get(inner.enter).fails(), end);
        for carried in &inner.carried {
            let initial = self.get(carried.initial);
            self.registers[carried.id.index()] = Some(self.a.copy(initial.class, initial));
        }
        self.a.bind(top);
        self.statements(&inner.body);
        // Any of these may be a carried node itself, so all are read before one is replaced.
        let mut snapshot = |id: Id| self.a.copy(self.get(id).class, self.get(id));
        let repeat = snapshot(inner.repeat);
        let results: Vec<Register> = inner.results.iter().map(|result| snapshot(result.value)).collect();
        let next: Vec<Register> = inner.carried.iter().map(|carried| snapshot(carried.next)).collect();
        inner.carried.iter().zip(next).for_each(|(carried, next)| self.a.assign(None, self.get(carried.id), next));
        inner.results.iter().zip(results).for_each(|(result, value)| self.registers[result.id.index()] = Some(value));
        if inner.body.iter().any(|statement| matches!(statement, Statement::Poll { .. })) {
            self.repeat_with_poll(repeat, top, end);
        } else {
            self.a.branch(repeat.holds(), top);
        }
        self.a.bind(end);
    }

    fn stores(&mut self) {
        let mut flagged = Vec::new();
        for (index, (store, column)) in self.kernel.stores.iter().zip(&self.interface.columns).enumerate() {
            let (guard, value) = (self.guard(store.when), self.get(store.value));
            if let Delivery::InPlace(alignments) = &self.variant.delivery {
                self.a.store_member(guard, store.access, self.get(store.access.address), alignments[index], value);
                continue;
            }
            let cell = self.a.cell(column.offset, store.access.kind, self.row);
            self.a.store(guard, store.access.kind, cell, value);
            if let Some(flags) = column.flags.filter(|flags| !flagged.contains(flags)) {
                let (cell, flag) = (self.a.cell(flags, MemoryKind::U8, self.row), self.a.bits(self.get(store.when)));
                self.a.store(None, MemoryKind::U8, cell, flag);
                flagged.push(flags);
            }
        }
    }

    /// A register for each word of this thread's state.
    fn fresh_state(&mut self) -> Vec<Register> {
        let mut state = Vec::new();
        for (reduction, words) in self.kernel.state_layout() {
            state.push(match reduction {
                Reduction::Fold { op, .. } => self.a.copy(Class::Bits64, Reduction::identity(*op).unwrap_or_default()),
                Reduction::Pick { .. } => self.a.parameter(Parameter::Initial(words.start)),
            });
            state.extend(words.skip(1).map(|_| self.a.copy(Class::Bits64, 0)));
        }
        state
    }

    fn reduce(&mut self, state: &[Register]) {
        for (reduction, words) in self.kernel.state_layout() {
            let words = &state[words];
            match reduction {
                Reduction::Fold { op, value } => {
                    let folded = self.a.binary(*op, words[0], self.get(*value));
                    self.a.assign(None, words[0], folded);
                }
                Reduction::Pick { when, rule, values } => {
                    let mut wins = self.get(*when);
                    if let Some(rule) = rule {
                        let class = if rule.op.is_float() { Class::Double } else { Class::Bits64 };
                        let candidate = self.a.bits(self.get(values[0]));
                        let (left, right) = rule.order(self.a.copy(class, candidate), self.a.copy(class, words[0]));
                        let beats = self.a.compare(rule.op, left, right);
                        wins = self.a.apply(Opcode::And, Pred, wins, beats);
                    }
                    let mark = self.a.apply(Opcode::Add, S64, self.row, 1);
                    let offered: Vec<Register> = values.iter().map(|&value| self.get(value)).chain([mark]).collect();
                    for (&word, value) in words.iter().zip(offered) {
                        let bits = self.a.bits(value);
                        self.a.assign(wins.holds(), word, bits);
                    }
                }
            }
        }
    }
}
