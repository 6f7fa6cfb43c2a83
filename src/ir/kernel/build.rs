//! Makes kernels. Equal nodes are shared, and a pure node lands in the outermost loop that has its operands.

use hashbrown::HashMap;

use super::{Access, Carried, Expr, Id, Kernel, Loop, LoopResult, Node, Reduction, Statement, Store};
use crate::ir::{BinaryOp, CompareOp, MemoryKind, Type, UnaryOp};

pub struct KernelBuilder {
    kernel: Kernel,
    /// The statements of the kernel's body, and then of each open loop.
    open: Vec<Vec<Statement>>,
    /// For each node, how many loops are around it.
    depths: Vec<usize>,
    shared: HashMap<(Expr, Type), Id>,
    /// The origin of the nodes and stores that are made next.
    pub origin: u32,
}

impl Default for KernelBuilder {
    fn default() -> Self {
        Self::at(0)
    }
}

impl KernelBuilder {
    /// Starts the kernel of the loop at `origin`.
    pub fn at(origin: u32) -> Self {
        let kernel = Kernel { origin, ..Kernel::default() };
        Self { kernel, open: vec![Vec::new()], depths: Vec::new(), shared: HashMap::new(), origin }
    }

    /// Needs every loop to be closed.
    pub fn finish(mut self) -> Kernel {
        self.kernel.body = self.open.swap_remove(0);
        self.kernel
    }

    fn depth(&self) -> usize {
        self.open.len() - 1
    }

    fn define(&mut self, expr: Expr, ty: Type, depth: usize) -> Id {
        self.kernel.nodes.push(Node { expr, ty, origin: self.origin });
        self.depths.push(depth);
        Id(self.kernel.nodes.len() as u32 - 1)
    }

    fn pure(&mut self, expr: Expr, ty: Type) -> Id {
        if let Some(&id) = self.shared.get(&(expr, ty)) {
            return id;
        }
        let depth = expr.operands().iter().map(|operand| self.depths[operand.index()]).max().unwrap_or(0);
        let id = self.define(expr, ty, depth);
        self.open[depth].push(Statement::Let(id));
        self.shared.insert((expr, ty), id);
        id
    }

    fn push(&mut self, statement: Statement) {
        let depth = self.depth();
        self.open[depth].push(statement);
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Id {
        self.pure(Expr::Constant(bits), ty)
    }

    pub fn int(&mut self, value: i64) -> Id {
        self.constant(Type::I64, value as u64)
    }

    /// Adds a parameter after the others.
    pub fn parameter(&mut self, ty: Type) -> Id {
        self.kernel.parameters.push(ty);
        self.pure(Expr::Parameter(self.kernel.parameters.len() - 1), ty)
    }

    pub fn iteration(&mut self) -> Id {
        self.pure(Expr::Iteration, Type::I64)
    }

    /// `base + iteration * stride`, in the form that [`Kernel::linear`] knows.
    pub fn linear(&mut self, base: Id, stride: i64) -> Id {
        if stride == 0 {
            return base;
        }
        let (iteration, stride) = (self.iteration(), self.int(stride));
        let scaled = self.binary(BinaryOp::Mul, iteration, stride);
        self.binary(BinaryOp::Add, base, scaled)
    }

    pub fn unary(&mut self, op: UnaryOp, value: Id) -> Id {
        match self.kernel[value].expr {
            Expr::Unary(UnaryOp::Not, inner) if op == UnaryOp::Not => inner,
            _ => self.pure(Expr::Unary(op, value), op.signature().map_or(self.kernel[value].ty, |types| types.1)),
        }
    }

    pub fn binary(&mut self, op: BinaryOp, left: Id, right: Id) -> Id {
        let ty = self.kernel[left].ty;
        let identity = if op == BinaryOp::Mul { Some(1) } else { Reduction::identity(op) };
        let is_identity =
            |id| ty == Type::I64 && identity.is_some() && self.kernel.constant(id).map(|bits| bits as i64) == identity;
        if is_identity(left) {
            right
        } else if is_identity(right) {
            left
        } else if let Some(shifted) = self.shift_high_word(op, left, right) {
            shifted
        } else {
            self.pure(Expr::Binary(op, left, right), ty)
        }
    }

    /// A shift that keeps only the high word of a dword in memory loads just that word, which fits narrower lanes.
    fn shift_high_word(&mut self, op: BinaryOp, value: Id, count: Id) -> Option<Id> {
        let Expr::Load { access, when } = self.kernel[value].expr else { return None };
        let count = self.kernel.constant(count).filter(|count| (16..32).contains(count))?;
        (op == BinaryOp::Shr && access.kind == MemoryKind::U32).then_some(())?;
        let access = Access { kind: MemoryKind::U16, offset: access.offset.checked_add(2)?, ..access };
        let (word, rest) = (self.load_at(access, when, self.depths[value.index()]), self.int(count as i64 - 16));
        Some(self.binary(op, word, rest))
    }

    /// Converts `payload` if it is an integer, and otherwise takes it as a float's bits.
    pub fn number_to_float(&mut self, is_int: Id, payload: Id) -> Id {
        let (whole, float) = (self.unary(UnaryOp::IntToFloat, payload), self.unary(UnaryOp::BitsToFloat, payload));
        self.select(is_int, whole, float)
    }

    /// Of a comparison and its opposite only one is ever made, so that they share a node.
    pub fn compare(&mut self, op: CompareOp, left: Id, right: Id) -> Id {
        use CompareOp::*;
        match op.opposite() {
            Some(opposite) if matches!(op, Ne | Le | BelowEq | FNe) => {
                let fails = self.compare(opposite, right, left);
                self.unary(UnaryOp::Not, fails)
            }
            _ if op.is_commutative() && left > right => self.compare(op, right, left),
            _ => self.pure(Expr::Compare(op, left, right), Type::Bool),
        }
    }

    pub fn select(&mut self, condition: Id, if_true: Id, if_false: Id) -> Id {
        self.pure(Expr::Select { condition, if_true, if_false }, self.kernel[if_true].ty)
    }

    pub fn bounded(&mut self, value: Id, limit: Id) -> Id {
        self.pure(Expr::Bounded { value, limit }, Type::I64)
    }

    pub fn load(&mut self, access: Access, when: Id) -> Id {
        self.load_at(access, when, self.depth())
    }

    fn load_at(&mut self, access: Access, when: Id, depth: usize) -> Id {
        let id = self.define(Expr::Load { access, when }, access.kind.ty(), depth);
        self.open[depth].push(Statement::Let(id));
        id
    }

    pub fn fail(&mut self, when: Id) {
        self.push(Statement::Fail { when });
    }

    pub fn poll(&mut self, address: Id) {
        self.push(Statement::Poll { address });
    }

    pub fn open_loop(&mut self) {
        self.open.push(Vec::new());
    }

    /// A node for a [`Carried`] of the innermost open loop.
    pub fn carried(&mut self, ty: Type) -> Id {
        self.define(Expr::Carried, ty, self.depth())
    }

    /// Ends the innermost open loop, and returns a result for each of `values`.
    pub fn close_loop(&mut self, enter: Id, carried: Vec<Carried>, repeat: Id, values: &[Id]) -> Vec<Id> {
        let body = self.open.pop().unwrap_or_default();
        let ids: Vec<Id> =
            values.iter().map(|&value| self.define(Expr::Result, self.kernel[value].ty, self.depth())).collect();
        let results = ids.iter().zip(values).map(|(&id, &value)| LoopResult { id, value }).collect();
        self.push(Statement::Loop(Loop { enter, carried, body, repeat, results }));
        ids
    }

    pub fn store(&mut self, access: Access, value: Id, when: Id) {
        self.kernel.stores.push(Store { access, value, when, origin: self.origin });
    }

    pub fn reduce(&mut self, reduction: Reduction) {
        self.kernel.reductions.push(reduction);
    }
}
