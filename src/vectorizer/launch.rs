//! Inserts a kernel's launch into its loop's preheader, behind a trip count test that lets short loops skip it.

use hashbrown::HashMap;

use super::{Extraction, LoopNest, Prelude, Resume};
use crate::ir::kernel::LaunchSite;
use crate::ir::{Alias, AliasSet, Block, Builder, CompareOp, Edge, Hint, MemoryKind, Op, Type, Value};

/// Emits an extraction's values, each once, into blocks that follow one another.
struct Launcher<'a> {
    b: &'a mut Builder,
    /// Values from this index on were made by extraction, and are in no block.
    first_loose: usize,
    copies: HashMap<Value, Value>,
    buffer: Value,
    /// The way to the loop that skips the launch.
    skip: Edge,
}

fn read(b: &mut Builder, buffer: Value, word: usize, ty: Type) -> Value {
    let (kind, always) = (if ty == Type::F64 { MemoryKind::F64 } else { MemoryKind::I64 }, b.always());
    let value = b.load(kind, buffer, word as i32 * 8, Alias::Volatile, always);
    if ty == Type::Bool { b.compare_imm(CompareOp::Ne, value, 0) } else { value }
}

/// Makes the loop's counted exits end a timing sample, if the site takes any.
pub fn instrument_exits(b: &mut Builder, nest: &LoopNest, extraction: &Extraction, site: &LaunchSite) {
    let Some(finish_sample) = site.finish_sample else { return };
    let mut sources: Vec<Block> = extraction.limits.iter().filter_map(|limit| limit.exit).collect();
    sources.dedup();
    for source in sources {
        let mut terminator = b[source].terminator.clone();
        for edge in
            terminator.edges_mut().into_iter().filter(|edge| !nest.forest.contains(extraction.loop_index, edge.block))
        {
            let block = b.create_block();
            b.switch_to(block);
            b.set_origin(b[source].origin);
            let (buffer, receiver) = (b.int(site.buffer), b.int(site.receiver));
            let (is_sampling, finish) = (read(b, buffer, LaunchSite::IS_SAMPLING, Type::Bool), b.int(finish_sample));
            b.call_if(is_sampling, finish, &[receiver], AliasSet::NONE);
            let onward = std::mem::replace(edge, block.into());
            b.jump(onward.block, &onward.args);
        }
        b[source].terminator = terminator;
    }
}

pub fn insert_launch(b: &mut Builder, nest: &LoopNest, extraction: &Extraction, site: &LaunchSite) {
    let preheader = extraction.preheader;
    let entry = b[preheader].terminator.edges()[0].clone();
    let mut insts = std::mem::take(&mut b[preheader].insts);
    insts.retain(|&inst| !matches!(b.op(inst), Op::LoopEntry { .. }));
    b[preheader].insts = insts;
    b.set_origin(extraction.loop_kernel.kernel.origin);

    // The loop keeps a single way in.
    let join = b.create_block();
    let types: Vec<Type> = entry.args.iter().map(|&arg| b.ty(arg)).collect();
    let params: Vec<Value> = types.iter().map(|&ty| b.add_param(join, ty)).collect();
    b.switch_to(join);
    b.jump(entry.block, &params);

    b.switch_to(preheader);
    let (buffer, skip) = (b.int(site.buffer), Edge::new(join, &entry.args));
    let mut launcher = Launcher { b, first_loose: nest.definitions.len(), copies: HashMap::new(), buffer, skip };
    let count = launcher.emit_prelude(extraction, site);
    let resumed = launcher.emit_call(extraction, site, count, &entry.args);
    b.jump(join, &resumed);
}

impl Launcher<'_> {
    fn copy(&mut self, value: Value) -> Value {
        if value.index() < self.first_loose || self.b.is_constant(value) {
            return value;
        } else if let Some(&copy) = self.copies.get(&value) {
            return copy;
        }
        let mut op = self.b.op(value).clone();
        op.map_operands(|operand| self.copy(operand));
        let copy = self.b.emit(op);
        self.copies.insert(value, copy);
        copy
    }

    /// Whether `value` can be had ahead of the prelude, and cheaply.
    fn is_ready(&self, value: Value, depth: u32) -> bool {
        let op = self.b.op(value);
        value.index() < self.first_loose
            || !matches!(op, Op::Load { .. })
                && op.all_operands(|operand| depth > 0 && self.is_ready(operand, depth - 1))
    }

    fn skip_launch_unless(&mut self, condition: Value) {
        let next = self.b.create_block();
        self.b.set_cold(next);
        self.b.branch(condition, next, self.skip.clone(), Hint::Unlikely);
        self.b.switch_to(next);
    }

    /// Returns how many iterations may run.
    fn emit_prelude(&mut self, extraction: &Extraction, site: &LaunchSite) -> Value {
        /// Deep enough for the count of any plain loop.
        const DEPTH: u32 = 6;
        let threshold = read(self.b, self.buffer, LaunchSite::THRESHOLD, Type::I64);
        let first = extraction.limits.iter().find(|limit| limit.exit.is_some() && self.is_ready(limit.count, DEPTH));
        if let Some(limit) = first {
            let count = self.copy(limit.count);
            let is_long = self.b.lt(threshold, count);
            self.skip_launch_unless(is_long);
        }
        for &step in &extraction.prelude {
            match step {
                Prelude::Check(condition) => {
                    let condition = self.copy(condition);
                    self.skip_launch_unless(condition);
                }
                Prelude::IsBounded(condition) => {
                    let (condition, flag) = (self.copy(condition), self.b.int(site.unbounded_flag));
                    let is_unbounded = self.b.not(condition);
                    let is_unbounded = self.b.bool_to_int(is_unbounded);
                    self.b.store(MemoryKind::U8, flag, 0, is_unbounded, Alias::Volatile);
                    self.skip_launch_unless(condition);
                }
                Prelude::Load(value) => _ = self.copy(value),
            }
        }
        let most = self.b.int(i64::MAX);
        let count = extraction.limits.iter().fold(most, |count, limit| {
            let limit = self.copy(limit.count);
            self.b.min(count, limit)
        });
        let is_long = self.b.lt(threshold, count);
        self.skip_launch_unless(is_long);
        count
    }

    fn write(&mut self, word: usize, value: Value) {
        let value = self.copy(value);
        let (kind, value) = match self.b.ty(value) {
            Type::F64 => (MemoryKind::F64, value),
            Type::Bool => (MemoryKind::I64, self.b.bool_to_int(value)),
            _ => (MemoryKind::I64, value),
        };
        self.b.store(kind, self.buffer, word as i32 * 8, value, Alias::Volatile);
    }

    /// Returns what the loop's header takes after the launch.
    fn emit_call(&mut self, extraction: &Extraction, site: &LaunchSite, count: Value, initial: &[Value]) -> Vec<Value> {
        let state = LaunchSite::ARGUMENTS + extraction.arguments.len();
        let arguments = (LaunchSite::ARGUMENTS..).zip(extraction.arguments.iter().copied());
        let reduced = extraction.resumes.iter().zip(initial).filter_map(|(resume, &value)| match resume {
            Resume::State(word) => Some((state + word, value)),
            _ => None,
        });
        for (word, value) in
            extraction.poll.map(|poll| (LaunchSite::POLL_ADDRESS, poll)).into_iter().chain(arguments).chain(reduced)
        {
            self.write(word, value);
        }
        let b = &mut *self.b;
        let (target, receiver) = (b.int(site.launch), b.int(site.receiver));
        // An ordinary call would make the register allocator keep the loop's floats on the stack, in the loop too.
        let (never, none) = (b.bool(false), b.int(0));
        let done = b.value_or_call(never, none, target, &[receiver, count], AliasSet::ALL);
        let resumed = extraction.resumes.iter().zip(initial).map(|(resume, &first)| match *resume {
            Resume::Same => first,
            Resume::Step(step) => {
                let travelled = b.mul(done, step);
                b.add(first, travelled)
            }
            Resume::State(word) => read(b, self.buffer, state + word, b.ty(first)),
        });
        resumed.collect()
    }
}
