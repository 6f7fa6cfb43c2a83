//! Walks a function and emits Cranelift's IR for it: values, memory and calls.
//!
//! Constants and comparisons are emitted anew at each use. So no constant holds a register across a loop, and each
//! comparison fuses with its branch or select. Tokens vanish.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::{F32, F64, I8, I64};
use cranelift_codegen::ir::{self as clif, InstBuilder, StackSlot, StackSlotData, StackSlotKind};
use hashbrown::HashMap;

use super::Options;
use super::control::LoopEnd;
use super::exits::Exits;
use super::layout::Layout;
use super::machine::{self, ACCESS, Machine, WORD};
use crate::ir::{BinaryOp, Block, Call, Cfg, ColdCall, Function, MemoryKind, Op, Place, Point, Ranges, Type, Value};

pub struct Lowering<'a> {
    pub function: &'a Function,
    pub cfg: &'a Cfg,
    pub machine: &'a Machine,
    pub options: &'a Options,
    pub cursor: FuncCursor<'a>,
    pub layout: Layout,
    /// Computed for the first instruction that asks.
    pub ranges: Option<Ranges<'a>>,
    pub exits: Exits,
    pub blocks: Vec<Option<clif::Block>>,
    pub values: Vec<Option<clif::Value>>,
    /// For a block whose `LoopMore` tests the next index instead: that index, and the value it must not reach.
    pub loop_ends: HashMap<Block, (Value, LoopEnd)>,
    /// Stack space for the values of an exit or the arguments of a cold call.
    pub scratch: StackSlot,
    pub point: Point,
}

pub fn machine_type(ty: Type) -> Option<clif::Type> {
    match ty {
        Type::I64 => Some(I64),
        Type::F64 => Some(F64),
        Type::Bool => Some(I8),
        Type::Token | Type::Void => None,
    }
}

/// Also gives the ids of the exits that can be taken, in order.
pub fn lower(function: &Function, machine: &Machine, options: &Options) -> (clif::Function, Vec<u32>) {
    let cfg = Cfg::new(function);
    let mut output = clif::Function::with_name_signature(Default::default(), machine::signature([I64; 3], Some(I64)));
    let exits = Exits::new(function, &cfg, &mut output);
    let words = exits.most_values().max(ColdCall::MAX_ARGS + 1) as u32;
    let scratch =
        output.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, words * WORD as u32, 3));
    let mut lowering = Lowering {
        function,
        cfg: &cfg,
        machine,
        options,
        cursor: FuncCursor::new(&mut output),
        layout: Layout::new(function, &cfg),
        ranges: None,
        exits,
        blocks: vec![None; function.block_count()],
        values: vec![None; function.value_count()],
        loop_ends: HashMap::new(),
        scratch,
        point: Point::start(Function::ENTRY),
    };
    cfg.order().iter().for_each(|&block| lowering.declare(block));
    cfg.order().iter().for_each(|&block| lowering.block(block));
    lowering.finish_exits();
    let exits = lowering.exits.used_ids(function);
    (output, exits)
}

impl Lowering<'_> {
    fn declare(&mut self, block: Block) {
        let lowered = self.new_block();
        self.blocks[block.index()] = Some(lowered);
        for &param in &self.function[block].params {
            let ty = machine_type(self.function.ty(param));
            self.values[param.index()] = ty.map(|ty| self.cursor.func.dfg.append_block_param(lowered, ty));
        }
    }

    pub fn new_block(&mut self) -> clif::Block {
        self.cursor.func.dfg.make_block()
    }

    /// Goes on in `block`, which is out of line if it is `rare` or belongs to a block that is.
    pub fn start(&mut self, block: clif::Block, rare: bool) {
        let layout = &mut self.cursor.func.layout;
        layout.append_block(block);
        if rare || self.layout.is_aside(self.point.block) {
            layout.set_cold(block);
        }
        self.cursor.goto_bottom(block);
    }

    fn block(&mut self, block: Block) {
        self.point = Point::start(block);
        self.start(self.blocks[block.index()].expect("reachable blocks are declared"), false);
        if block == Function::ENTRY {
            self.save_frame();
        }
        for (index, &inst) in self.function[block].insts.iter().enumerate() {
            self.point.index = index;
            if !self.exits.is_left_to_exits(inst) && !self.is_made_at_uses(inst) {
                self.locate(self.function[inst].origin);
                self.values[inst.index()] = self.inst(inst);
            }
        }
        self.point = Point::end(block);
        self.locate(self.function[block].origin);
        self.terminator(block);
    }

    /// Gives what is emitted next this origin.
    pub fn locate(&mut self, origin: u32) {
        if self.options.keeps_origins {
            // Cranelift reserves the top bit of a source location.
            self.cursor.set_srcloc(clif::SourceLoc::new(origin & !crate::ir::HOISTED));
        }
    }

    /// Whether making `value` anew is cheaper than keeping it. That includes an address in the frame, which would
    /// otherwise be spilled around each call.
    pub fn is_made_at_uses(&self, value: Value) -> bool {
        let offset = self.function.as_binary_imm(value, BinaryOp::Add);
        let is_in_frame = offset.is_some_and(|(from, _)| self.function[Function::ENTRY].params.contains(&from));
        is_in_frame || self.function.is_constant(value) || self.is_test(value)
    }

    /// The lowered form of an operand.
    pub fn value(&mut self, value: Value) -> clif::Value {
        match (self.function.as_bits(value), self.function.ty(value)) {
            (Some(bits), Type::F64) => self.float(f64::from_bits(bits)),
            (Some(bits), Type::Bool) => self.cursor.ins().iconst(I8, bits as i64),
            (Some(bits), _) => self.int(bits as i64),
            _ if self.is_test(value) => self.test(value, true),
            _ => self.values[value.index()].unwrap_or_else(|| self.recompute(value)),
        }
    }

    pub fn int(&mut self, value: i64) -> clif::Value {
        self.cursor.ins().iconst(I64, value)
    }

    /// The lowered operands, without the tokens.
    pub fn operands(&mut self, values: &[Value]) -> Vec<clif::Value> {
        let function = self.function;
        values.iter().filter(|&&value| function.ty(value) != Type::Token).map(|&value| self.value(value)).collect()
    }

    pub fn inst(&mut self, inst: Value) -> Option<clif::Value> {
        let origin = self.function[inst].origin;
        match *self.function.op(inst) {
            Op::Copy { value } => return Some(self.copy(value)),
            Op::Unary { op, value } => return Some(self.unary(op, value)),
            Op::Binary { op, left, right } => return Some(self.binary(op, left, right)),
            Op::Select { condition, if_true, if_false } => return Some(self.select(condition, if_true, if_false)),
            Op::NumberToFloat { is_int, payload } => return Some(self.number_to_float(is_int, payload)),
            Op::Load { place, .. } => return Some(self.load(place)),
            Op::StackPointer => return Some(self.cursor.ins().get_stack_pointer(I64)),
            Op::Call(ref call) => {
                let result = self.call(call);
                self.sample_point(origin, false);
                return result;
            }
            Op::ColdCall(ref call) => return self.cold_call(call, origin),
            Op::Store { place, value } => self.store(place, value),
            Op::Guard { condition, exit } => {
                let failed = self.test(condition, false);
                self.exit_if(failed, exit, origin);
            }
            Op::Poll { address, offset, exit } => {
                let address = self.value(address);
                let word = self.cursor.ins().load(I64, ACCESS, address, offset);
                self.exit_if(word, exit, origin);
            }
            Op::Pin | Op::Join { .. } | Op::LoopEntry { .. } => {}
            Op::Constant(_) | Op::Param | Op::Compare { .. } | Op::LoopMore { .. } => unreachable!("lowered at uses"),
        }
        None
    }

    fn load(&mut self, place: Place) -> clif::Value {
        let address = self.value(place.address);
        let (ins, offset) = (self.cursor.ins(), place.offset);
        match place.kind {
            MemoryKind::I8 => ins.sload8(I64, ACCESS, address, offset),
            MemoryKind::U8 => ins.uload8(I64, ACCESS, address, offset),
            MemoryKind::I16 => ins.sload16(I64, ACCESS, address, offset),
            MemoryKind::U16 => ins.uload16(I64, ACCESS, address, offset),
            MemoryKind::I32 => ins.sload32(ACCESS, address, offset),
            MemoryKind::U32 => ins.uload32(ACCESS, address, offset),
            MemoryKind::I64 => ins.load(I64, ACCESS, address, offset),
            MemoryKind::F64 => ins.load(F64, ACCESS, address, offset),
            MemoryKind::F32 => {
                let single = ins.load(F32, ACCESS, address, offset);
                self.cursor.ins().fpromote(F64, single)
            }
        }
    }

    fn store(&mut self, place: Place, value: Value) {
        let address = self.value(place.address);
        let value = match (place.kind, self.function.as_bits(value)) {
            (MemoryKind::F64, Some(bits)) => self.int(bits as i64),
            _ => self.value(value),
        };
        let (ins, offset) = (self.cursor.ins(), place.offset);
        match place.kind {
            MemoryKind::I8 | MemoryKind::U8 => ins.istore8(ACCESS, value, address, offset),
            MemoryKind::I16 | MemoryKind::U16 => ins.istore16(ACCESS, value, address, offset),
            MemoryKind::I32 | MemoryKind::U32 => ins.istore32(ACCESS, value, address, offset),
            MemoryKind::F32 => {
                let single = ins.fdemote(F32, value);
                self.cursor.ins().store(ACCESS, single, address, offset)
            }
            MemoryKind::I64 | MemoryKind::F64 => ins.store(ACCESS, value, address, offset),
        };
    }

    pub fn call_with(
        &mut self,
        signature: clif::Signature,
        target: clif::Value,
        args: &[clif::Value],
    ) -> Option<clif::Value> {
        let signature = self.cursor.func.import_signature(signature);
        let call = self.cursor.ins().call_indirect(signature, target, args);
        self.cursor.func.dfg.inst_results(call).first().copied()
    }

    fn call(&mut self, call: &Call) -> Option<clif::Value> {
        let has_words = call.result != Type::F64 && call.args.iter().all(|&arg| self.function.ty(arg) == Type::I64);
        if has_words && call.args.len() <= ColdCall::MAX_ARGS && self.layout.is_detour(self.function, self.point.block)
        {
            let result = self.call_saving_registers(call.target, &call.args);
            return (call.result == Type::I64).then_some(result);
        }
        let params = call.args.iter().filter_map(|&arg| machine_type(self.function.ty(arg)));
        let signature = machine::signature(params, machine_type(call.result));
        let (args, target) = (self.operands(&call.args), self.value(call.target));
        self.call_with(signature, target, &args)
    }

    /// The arguments travel through the stack, so that only one register is fixed.
    fn call_saving_registers(&mut self, target: Value, args: &[Value]) -> clif::Value {
        for (position, &word) in [target].iter().chain(args).enumerate() {
            let word = self.value(word);
            self.store_word(word, self.scratch, position);
        }
        self.call_from_scratch()
    }

    fn call_from_scratch(&mut self) -> clif::Value {
        let record = self.cursor.ins().stack_addr(I64, self.scratch, 0);
        let trampoline = self.int(self.machine.trampoline.as_ptr() as i64);
        self.call_with(machine::trampoline_signature(), trampoline, &[record]);
        self.load_word(self.scratch, 0)
    }

    /// Follows a call, which may be `rare`.
    fn sample_point(&mut self, origin: u32, rare: bool) {
        let Some((word, handler)) = self.options.sample_points else { return };
        let (slow, next, word) = (self.new_block(), self.new_block(), self.int(word as i64));
        let waiting = self.cursor.ins().load(I64, ACCESS, word, 0);
        self.cursor.ins().brif(waiting, slow, &[], next, &[]);
        self.start(slow, true);
        let [handler, context, origin] =
            [handler, self.options.exit_context, origin as usize].map(|it| self.int(it as i64));
        let [vm, base] = self.saved_frame();
        for (position, word) in [handler, vm, base, context, origin].into_iter().enumerate() {
            self.store_word(word, self.scratch, position);
        }
        self.call_from_scratch();
        self.cursor.ins().jump(next, &[]);
        self.start(next, rare);
    }

    fn cold_call(&mut self, call: &ColdCall, origin: u32) -> Option<clif::Value> {
        let (slow, next) = (self.new_block(), self.new_block());
        let result = call.otherwise.map(|_| self.cursor.func.dfg.append_block_param(next, I64));
        let otherwise = call.otherwise.map(|value| self.value(value).into());
        let mut condition = call.condition;
        // The usual path tests only the first of two conditions.
        if let Some((first, second)) = self.function.as_binary(condition, BinaryOp::And) {
            let (between, may_be_needed) = (self.new_block(), self.test(first, true));
            self.cursor.ins().brif(may_be_needed, between, &[], next, otherwise.as_slice());
            self.start(between, true);
            condition = second;
        }
        let needed = self.test(condition, true);
        self.cursor.ins().brif(needed, slow, &[], next, otherwise.as_slice());

        self.start(slow, true);
        let returned = self.call_saving_registers(call.target, &call.args);
        self.sample_point(origin, true);
        let returned = result.map(|_| returned.into());
        self.cursor.ins().jump(next, returned.as_slice());
        self.start(next, false);
        result
    }

    pub fn store_word(&mut self, word: clif::Value, slot: StackSlot, position: usize) {
        let address = self.cursor.ins().stack_addr(I64, slot, position as i32 * WORD);
        self.cursor.ins().store(ACCESS, word, address, 0);
    }

    pub fn load_word(&mut self, slot: StackSlot, position: usize) -> clif::Value {
        let address = self.cursor.ins().stack_addr(I64, slot, position as i32 * WORD);
        self.cursor.ins().load(I64, ACCESS, address, 0)
    }
}
