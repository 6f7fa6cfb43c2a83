//! Decides how each node of a kernel is held: once or per lane, and in how many bits.
//!
//! Only the low `demand` bits of an integer are ever right. A node is held in lanes narrower than 64 bits if no more
//! bits than that are demanded, or if its range says how to extend it.

use crate::ir::kernel::{Expr, Id, Kernel, Statement};
use crate::ir::{BinaryOp, CompareOp, Interval, MemoryKind, Type, UnaryOp};

/// Larger strides count as no pattern, so that a strip's offsets always fit an instruction.
const LARGEST_STRIDE: i64 = 1 << 22;

/// The size of a lane.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub enum Width {
    Word,
    Dword,
    Qword,
}

impl Width {
    pub const ALL: [Self; 3] = [Self::Word, Self::Dword, Self::Qword];

    pub fn bytes(self) -> usize {
        2 << self as usize
    }

    pub fn bits(self) -> u32 {
        16 << self as u32
    }

    fn first(test: impl Fn(Self) -> bool) -> Self {
        Self::ALL.into_iter().find(|&width| test(width)).unwrap_or(Self::Qword)
    }

    /// The narrowest with at least this many bits, or the widest.
    pub fn holding(bits: u32) -> Self {
        Self::first(|width| width.bits() >= bits)
    }

    pub fn wider(self) -> Self {
        Self::holding(self.bits() * 2)
    }

    pub fn narrower(self) -> Self {
        Self::holding(self.bits() / 2)
    }
}

/// How a node differs between the lanes of a strip.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Shape {
    /// Each lane is the one before plus this. An integer or a `Bool` of this shape is held once, for lane 0.
    Strided(i64),
    Varying,
}

impl Shape {
    pub const UNIFORM: Self = Self::Strided(0);

    fn strided(stride: Option<i64>) -> Self {
        stride.filter(|stride| stride.unsigned_abs() <= LARGEST_STRIDE as u64).map_or(Self::Varying, Self::Strided)
    }
}

pub struct Plan<'a> {
    kernel: &'a Kernel,
    narrowest: Width,
    ranges: &'a [Interval],
    demands: Vec<u32>,
    /// The node itself, or an operand that agrees with it in every demanded bit.
    sources: Vec<Id>,
    shapes: Vec<Shape>,
    widths: Vec<Width>,
}

impl<'a> Plan<'a> {
    pub fn new(kernel: &'a Kernel, ranges: &'a [Interval], narrowest: Width) -> Self {
        let count = kernel.ids().len();
        let mut plan = Self {
            kernel,
            narrowest,
            ranges,
            demands: vec![0; count],
            sources: kernel.ids().collect(),
            shapes: vec![Shape::UNIFORM; count],
            widths: vec![Width::Qword; count],
        };
        plan.find_demands();
        while plan.find_shapes(&kernel.body) {}
        plan.find_widths();
        plan
    }

    pub fn range(&self, id: Id) -> Interval {
        self.ranges[id.index()]
    }

    /// 0 if the node is unused.
    pub fn demand(&self, id: Id) -> u32 {
        self.demands[id.index()]
    }

    /// The node that stands for `id`.
    pub fn source(&self, id: Id) -> Id {
        self.sources[id.index()]
    }

    pub fn shape(&self, id: Id) -> Shape {
        self.shapes[self.source(id).index()]
    }

    pub fn is_varying(&self, id: Id) -> bool {
        self.shape(id) == Shape::Varying
    }

    /// The width that the node is computed in. A mask has that of the lanes that it selects.
    pub fn width(&self, id: Id) -> Width {
        self.widths[self.source(id).index()]
    }

    /// Whether any lanes are this narrow.
    pub fn uses(&self, width: Width) -> bool {
        self.kernel.ids().any(|id| self.demand(id) > 0 && self.is_varying(id) && self.width(id) == width)
    }

    pub fn fits_signed(&self, id: Id, width: Width) -> bool {
        self.range(id).is_within(Interval::signed(width.bits()))
    }

    pub fn fits_unsigned(&self, id: Id, width: Width) -> bool {
        self.range(id).is_within(Interval::unsigned(width.bits().min(63)))
    }

    /// The narrowest lanes in which all of `ids` are exact under one reading of the sign.
    fn exact(&self, ids: &[Id]) -> Width {
        Width::first(|width| {
            ids.iter().all(|&id| self.fits_signed(id, width)) || ids.iter().all(|&id| self.fits_unsigned(id, width))
        })
    }

    /// The count of a shift, if it is constant.
    pub fn count(&self, id: Id) -> Option<u32> {
        self.kernel.constant(id).map(|count| count as u32 & 63)
    }

    fn find_demands(&mut self) {
        let kernel = self.kernel;
        for store in &kernel.stores {
            let demand = &mut self.demands[store.value.index()];
            *demand = (store.access.kind.size() * 8).max(*demand);
        }
        for root in kernel.roots() {
            self.demands[root.index()] = 64;
        }
        for id in kernel.ids().rev().filter(|&id| !kernel[id].expr.operands().is_empty()) {
            let (source, demand) = (self.unchanged_operand(id), self.demand(id));
            self.sources[id.index()] = source.unwrap_or(id);
            for operand in kernel[id].expr.operands() {
                let needed = match source {
                    Some(source) if source != operand => 0,
                    None if demand > 0 => self.operand_demand(id, operand),
                    _ => demand,
                };
                self.demands[operand.index()] = needed.min(64).max(self.demand(operand));
            }
        }
        for id in kernel.ids() {
            self.sources[id.index()] = self.source(self.source(id));
        }
    }

    fn unchanged_operand(&self, id: Id) -> Option<Id> {
        let demand = self.demand(id);
        match self.kernel[id].expr {
            Expr::Bounded { value, .. } => Some(value),
            Expr::Unary(op, value) => {
                let bits = op.extended_bits()?;
                (demand <= bits || self.range(value).is_within(Interval::signed(bits))).then_some(value)
            }
            Expr::Binary(BinaryOp::And, value, mask) if self.kernel[id].ty == Type::I64 => {
                let kept = self.kernel.constant(mask)?.trailing_ones();
                (demand <= kept || self.range(value).is_within(Interval::unsigned(kept))).then_some(value)
            }
            _ => None,
        }
    }

    fn operand_demand(&self, id: Id, operand: Id) -> u32 {
        use BinaryOp::*;
        let demand = self.demand(id);
        match self.kernel[id].expr {
            _ if self.kernel[id].ty != Type::I64 || self.kernel[operand].ty != Type::I64 => 64,
            Expr::Unary(UnaryOp::Neg | UnaryOp::Not, _) | Expr::Select { .. } => demand,
            Expr::Unary(op, _) => op.extended_bits().unwrap_or(64),
            Expr::Binary(Add | Sub | Or | Xor, ..) => demand,
            // Multiplications read whole words, and are chosen by their operands' ranges.
            Expr::Binary(Mul, ..) => Width::holding(demand).bits(),
            Expr::Binary(And, _, mask) => {
                self.kernel.constant(mask).map_or(demand, |mask| demand.min(64 - (mask | 1).leading_zeros()))
            }
            Expr::Binary(Shl, _, count) if operand != count => {
                demand.saturating_sub(self.count(count).unwrap_or(0)).max(1)
            }
            Expr::Binary(Shr | Sar, _, count) if operand != count => self.count(count).map_or(64, |by| demand + by),
            _ => 64,
        }
    }

    /// Returns whether a loop turned out to carry something less regular than was assumed, which needs another pass.
    fn find_shapes(&mut self, body: &[Statement]) -> bool {
        let mut again = false;
        for statement in body {
            match statement {
                Statement::Let(id) => self.shapes[id.index()] = self.shape_of(*id),
                Statement::Loop(inner) => {
                    for carried in &inner.carried {
                        if self.kernel[carried.id].ty == Type::F64 {
                            self.shapes[carried.id.index()] = Shape::Varying;
                        } else if !self.is_varying(carried.id) {
                            self.shapes[carried.id.index()] = self.shape(carried.initial);
                        }
                    }
                    again |= self.find_shapes(&inner.body);
                    for carried in &inner.carried {
                        if !self.is_varying(carried.id) && self.shape(carried.id) != self.shape(carried.next) {
                            self.shapes[carried.id.index()] = Shape::Varying;
                            again = true;
                        }
                    }
                    for result in &inner.results {
                        let diverges = self.is_varying(inner.repeat);
                        self.shapes[result.id.index()] =
                            if diverges { Shape::Varying } else { self.shape(result.value) };
                    }
                }
                _ => {}
            }
        }
        again
    }

    fn shape_of(&self, id: Id) -> Shape {
        let stride = |id| match self.shape(id) {
            Shape::Strided(stride) => Some(stride),
            Shape::Varying => None,
        };
        let constant = |id| self.kernel.constant(id).map(|bits| bits as i64);
        let expr = self.kernel[id].expr;
        Shape::strided(match expr {
            Expr::Iteration => Some(1),
            Expr::Load { access, .. } => stride(access.address).filter(|&stride| stride == 0),
            _ if expr.operands().iter().all(|&operand| stride(operand) == Some(0)) => Some(0),
            Expr::Unary(UnaryOp::Neg, value) => stride(value).map(|stride| -stride),
            Expr::Binary(op, left, right) => stride(left).and_then(|step| match op {
                BinaryOp::Add => Some(step + stride(right)?),
                BinaryOp::Sub => Some(step - stride(right)?),
                BinaryOp::Mul => step.checked_mul(constant(right)?),
                BinaryOp::Shl => step.checked_mul(1 << self.count(right)?),
                _ => None,
            }),
            _ => None,
        })
    }

    /// The narrowest lanes that the node can be computed in.
    fn least_width(&self, id: Id) -> Width {
        use BinaryOp::*;
        let demand = self.demand(id);
        let result = Width::holding(demand).min(self.exact(&[id]));
        match self.kernel[id].expr {
            Expr::Load { access, .. } => Width::holding(access.kind.size() * 8),
            Expr::Compare(op, left, right) if !op.is_float() => self.exact(&[left, right]),
            Expr::Compare(CompareOp::FEq | CompareOp::FNe | CompareOp::FLt | CompareOp::FLe, ..) => Width::Qword,
            Expr::Carried | Expr::Result => Width::Qword,
            _ if self.kernel[id].ty == Type::Bool => Width::Word,
            _ if self.kernel[id].ty == Type::F64 => Width::Qword,
            Expr::Unary(UnaryOp::Abs, value) => Width::first(|width| self.fits_signed(value, width)),
            Expr::Binary(Min | Max, left, right) => self.exact(&[left, right]),
            Expr::Binary(op @ (Shl | Shr | Sar), value, count) => {
                let is_small = self.range(count).is_within(Interval::new(0, 31));
                let read = match (op, self.count(count)) {
                    (Shl, _) => result,
                    (Shr, Some(count)) if demand + count > 64 && self.range(value).low < 0 => Width::Qword,
                    (_, Some(count)) => Width::holding(demand + count).min(self.exact(&[value])),
                    (Shr, None) if self.range(value).low < 0 => Width::Qword,
                    (_, None) => self.exact(&[value]),
                }
                .max(result);
                match self.count(count) {
                    Some(_) => read,
                    None => read.max(if is_small { Width::Dword } else { Width::Qword }),
                }
            }
            Expr::Unary(op, _) if op.extended_bits().is_some() => result,
            Expr::Unary(UnaryOp::Neg | UnaryOp::Not | UnaryOp::BoolToInt, _) => result,
            Expr::Binary(Add | Sub | Mul | And | Or | Xor, ..) => result,
            // The result of any other operation may depend on all the bits of its operands.
            Expr::Unary(..) | Expr::Binary(..) => Width::Qword,
            _ => result,
        }
    }

    /// A node stays as wide as its narrowest operand, which saves converting there and back.
    fn find_widths(&mut self) {
        let kernel = self.kernel;
        let mut narrowest_use = vec![Width::Qword; self.widths.len()];
        for id in kernel.ids().filter(|&id| self.sources[id.index()] == id) {
            let mut operands = kernel[id].expr.operands();
            match kernel[id].expr {
                Expr::Load { .. } => operands.clear(),
                Expr::Select { if_true, if_false, .. } if self.is_varying(if_true) || self.is_varying(if_false) => {
                    operands.remove(0);
                }
                _ => {}
            }
            operands.retain(|operand| self.is_varying(*operand));
            let inherited = operands.iter().map(|&operand| self.operand_width(operand)).min();
            let width = self.least_width(id).max(inherited.unwrap_or(Width::Word)).max(self.narrowest);
            self.widths[id.index()] = if self.is_varying(id) { width } else { Width::Qword };
            for operand in operands.into_iter().filter(|_| self.demands[id.index()] > 0) {
                let used = &mut narrowest_use[self.source(operand).index()];
                *used = width.min(*used);
            }
        }
        for store in &kernel.stores {
            narrowest_use[self.source(store.value).index()] = Width::Word;
        }
        // Small members load straight into dwords if nothing wants them in words.
        for id in kernel.ids().filter(|&id| matches!(kernel[id].expr, Expr::Load { .. })) {
            self.widths[id.index()] = self.widths[id.index()].max(narrowest_use[id.index()].min(Width::Dword));
        }
    }

    /// A single float is loaded in dwords, and is a double from then on.
    fn operand_width(&self, id: Id) -> Width {
        match self.kernel[self.source(id)].expr {
            Expr::Load { access, .. } if access.kind == MemoryKind::F32 => Width::Qword,
            _ => self.width(id),
        }
    }
}
