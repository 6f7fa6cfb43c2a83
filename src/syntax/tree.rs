//! The resolved tree of one chunk.
//!
//! Nodes live in arenas and name each other by index, so dropping a tree never recurses.
//! `chunk[id]` gives a node and `chunk[list]` a slice.
//!
//! Nesting is at most 200 deep, **except along [`ExprKind::first_operand`]**: `a + b + ...`,
//! `a.b.c...` and `f()()...` grow without limit there, so a walker follows that edge with a loop.
//! A list of arguments, results or assigned values has at most 255 entries.

use std::marker::PhantomData;
use std::ops::{Index, Range};
use std::rc::Rc;

use super::names::Names;
use crate::arithmetic::Operator;

/// A line of the source, counted from 1.
pub type Line = u32;

/// An interned name or string literal. Equal bytes have equal indices within one chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Name(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ExprId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StatId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LocalId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LabelId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FunctionId(pub u32);

/// A run of entries in one of the chunk's pools.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct List<T> {
    pub(super) start: u32,
    pub(super) len: u32,
    entry: PhantomData<T>,
}

impl<T> List<T> {
    pub(super) fn new(start: usize, len: usize) -> Self {
        List { start: start as u32, len: len as u32, entry: PhantomData }
    }

    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

impl List<Local> {
    /// The locals of one declaration, in order.
    pub fn ids(self) -> impl DoubleEndedIterator<Item = LocalId> + ExactSizeIterator + Clone {
        (self.start..self.start + self.len).map(LocalId)
    }
}

/// A parsed source text.
#[derive(Default)]
pub struct Chunk {
    /// The text, or the image, that [`Function::source`] indexes.
    pub(super) source: Rc<[u8]>,
    pub(super) names: Names,
    pub(super) exprs: Vec<Expr>,
    pub(super) stats: Vec<Stat>,
    pub(super) locals: Vec<Local>,
    pub(super) labels: Vec<Label>,
    pub(super) functions: Vec<Function>,
    pub(super) expr_lists: Vec<ExprId>,
    pub(super) stat_lists: Vec<StatId>,
    pub(super) fields: Vec<Field>,
    pub(super) clauses: Vec<Clause>,
    /// The constant tables, which only the outermost function has, and their bytes.
    pub(super) tables: Vec<DataTable>,
    pub(super) data: Vec<u8>,
}

/// A constructor that holds only constants and other such constructors.
pub(super) struct DataTable {
    pub source: Range<usize>,
    pub last_line: Line,
    pub bytes: Range<usize>,
}

impl Chunk {
    /// The outermost function. Inner functions have lower indices than those around them.
    pub fn main(&self) -> FunctionId {
        FunctionId(self.functions.len() as u32 - 1)
    }

    /// The memory that it takes, without a text that it shares.
    pub fn bytes(&self) -> usize {
        use allocated_bytes as of;
        let captures = self.functions.iter().map(|function| of(&function.upvalues) + of(&function.outer_constants));
        let arenas = of(&self.exprs) + of(&self.stats) + of(&self.locals) + of(&self.labels) + of(&self.functions);
        let pools = of(&self.expr_lists) + of(&self.stat_lists) + of(&self.fields) + of(&self.clauses);
        let source = if Rc::strong_count(&self.source) == 1 { self.source.len() } else { 0 };
        source + self.names.bytes() + captures.sum::<usize>() + arenas + pools + of(&self.tables) + of(&self.data)
    }
}

/// A large list's spare room is never touched. A small one has room for four, and a header from the allocator.
pub(super) fn allocated_bytes<T>(entries: &[T]) -> usize {
    if entries.is_empty() { 0 } else { entries.len().max(4) * size_of::<T>() + 2 * size_of::<usize>() }
}

impl Index<Name> for Chunk {
    type Output = [u8];

    fn index(&self, name: Name) -> &[u8] {
        self.names.get(name)
    }
}

macro_rules! arenas {
    ($($id:ty => $arena:ident: $node:ty),*) => {$(
        impl Index<$id> for Chunk {
            type Output = $node;

            fn index(&self, id: $id) -> &$node {
                &self.$arena[id.0 as usize]
            }
        }
    )*};
}

macro_rules! pools {
    ($($pool:ident: $entry:ty),*) => {$(
        impl Index<List<$entry>> for Chunk {
            type Output = [$entry];

            fn index(&self, list: List<$entry>) -> &[$entry] {
                &self.$pool[list.start as usize..][..list.len()]
            }
        }
    )*};
}

arenas!(ExprId => exprs: Expr, StatId => stats: Stat, LocalId => locals: Local,
    LabelId => labels: Label, FunctionId => functions: Function);
pools!(expr_lists: ExprId, stat_lists: StatId, fields: Field, clauses: Clause, locals: Local);

#[derive(Clone, Debug)]
pub struct Function {
    /// A method's first parameter is `self`.
    pub parameters: List<Local>,
    pub is_vararg: bool,
    pub is_method: bool,
    /// A chunk's main function has exactly one: `_ENV`.
    pub upvalues: Vec<Upvalue>,
    /// The folded `<const>` locals of outer functions that this one's text mentions.
    pub outer_constants: Vec<(Name, Constant)>,
    /// Its `end_line` is the line of the implicit final `return`.
    pub body: Block,
    /// Set if the function came from an outline. Its body is then empty, and [`parse_body`](super::parse_body) has it.
    pub unparsed: Option<Unparsed>,
    /// `linedefined` and `lastlinedefined`. Both are 0 for a main function.
    pub first_line: Line,
    pub last_line: Line,
    /// From the `(` of the parameters through `end`; all the text for a main function.
    pub source: Range<usize>,
    /// The line on which `source` starts.
    pub source_line: Line,
}

/// Where an image has the outlines of what is in a function.
#[derive(Clone, Debug)]
pub struct Unparsed {
    pub(super) functions: Range<usize>,
    pub(super) tables: Range<usize>,
}

#[derive(Clone, Copy, Debug)]
pub struct Upvalue {
    pub name: Name,
    pub source: Capture,
    /// The declaration that it leads to, however far out.
    pub origin: LocalId,
    /// Whether any function assigns the variable after its declaration.
    pub assigned: bool,
}

/// Where a new closure finds one of its upvalues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capture {
    /// A local of the enclosing function.
    Local(LocalId),
    /// An upvalue of the enclosing function.
    Upvalue(u8),
    /// Whoever loads the chunk supplies it. Only the outermost function has these.
    Loader,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Local {
    pub name: Name,
    pub attribute: Attribute,
    /// How many locals of its function are in scope below it, the hidden ones of `for` included
    /// and folded constants left out. `debug.getlocal` calls it `slot + 1`.
    pub slot: u8,
    /// Whether an inner function mentions it.
    pub captured: bool,
    /// Whether any function assigns it after its declaration.
    pub assigned: bool,
}

impl Local {
    pub(super) fn new(name: Name) -> Local {
        Local { name, attribute: Attribute::None, slot: 0, captured: false, assigned: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attribute {
    None,
    Const,
    Close,
}

#[derive(Clone, Copy, Debug)]
pub struct Label {
    /// The locals with a slot below this stay in scope on a jump here; the others are left.
    pub live_slots: u8,
    /// Whether a `goto` further down jumps back here, which makes a loop.
    pub is_loop: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Block {
    pub stats: List<StatId>,
    /// The line on which the block's variables are closed.
    pub end_line: Line,
}

/// The `if` or one `elseif` of an `if` statement.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clause {
    pub condition: ExprId,
    /// The line of `then`, where the truth of a plain value is tested.
    pub then_line: Line,
    pub body: Block,
}

#[derive(Clone, Copy, Debug)]
pub struct Stat {
    pub kind: StatKind,
    /// The line of the statement's own step: the store of an assignment, the `return`, the jump,
    /// the checks before a `for` loop's first iteration.
    pub line: Line,
}

/// `function a.b() end` is an `Assign`. Empty statements and folded constants leave nothing.
#[derive(Clone, Copy, Debug)]
pub enum StatKind {
    /// A `Call` or `MethodCall` whose results are dropped.
    Call(ExprId),
    Local {
        locals: List<Local>,
        values: List<ExprId>,
    },
    /// The local is in scope inside the function, and this does not count as assigning it.
    LocalFunction {
        local: LocalId,
        function: FunctionId,
    },
    /// Each target is a `Variable`, `Global` or `Index`.
    Assign {
        targets: List<ExprId>,
        values: List<ExprId>,
    },
    Do(Block),
    If {
        clauses: List<Clause>,
        otherwise: Option<Block>,
    },
    While {
        condition: ExprId,
        body: Block,
    },
    /// The condition sees the body's locals.
    Repeat {
        body: Block,
        condition: ExprId,
    },
    /// `state` is three locals named `(for state)`, in the slots just below `variable`.
    NumericFor {
        state: List<Local>,
        variable: LocalId,
        start: ExprId,
        limit: ExprId,
        step: Option<ExprId>,
        body: Block,
        /// The line of the step from one iteration to the next.
        loop_line: Line,
    },
    /// `state` is four locals named `(for state)`; the last is closed when the loop ends.
    GenericFor {
        state: List<Local>,
        variables: List<Local>,
        values: List<ExprId>,
        body: Block,
        /// The line of the call to the iterator.
        loop_line: Line,
        /// The line of `end`, where the last of `state` is closed.
        end_line: Line,
    },
    /// `is_tail_call`: the one value is a call, and no variable waits to be closed.
    Return {
        values: List<ExprId>,
        is_tail_call: bool,
    },
    Break,
    Goto(LabelId),
    Label(LabelId),
}

#[derive(Clone, Copy, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    /// The line that an error in this operation reports.
    pub line: Line,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Constant<Text = Name> {
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    String(Text),
}

impl<Text> Constant<Text> {
    pub fn is_truthy(&self) -> bool {
        !matches!(self, Constant::Nil | Constant::Bool(false))
    }

    /// The same constant with its string held in another way.
    pub fn map_string<Other>(self, convert: impl FnOnce(Text) -> Other) -> Constant<Other> {
        match self {
            Constant::Nil => Constant::Nil,
            Constant::Bool(flag) => Constant::Bool(flag),
            Constant::Int(int) => Constant::Int(int),
            Constant::Float(float) => Constant::Float(float),
            Constant::String(text) => Constant::String(convert(text)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variable {
    Local(LocalId),
    /// An index into the running function's [`Function::upvalues`].
    Upvalue(u8),
}

#[derive(Clone, Copy, Debug)]
pub enum ExprKind {
    Constant(Constant),
    Vararg,
    Variable(Variable),
    /// `_ENV.name`, with `_ENV` resolved.
    Global {
        env: Variable,
        name: Name,
    },
    /// `object[key]`; in `object.name` the key is a string constant.
    Index {
        object: ExprId,
        key: ExprId,
    },
    Call {
        callee: ExprId,
        arguments: List<ExprId>,
    },
    /// `method` is a string constant, whose line is that of the lookup.
    MethodCall {
        object: ExprId,
        method: ExprId,
        arguments: List<ExprId>,
    },
    Function(FunctionId),
    Table(List<Field>),
    /// A constant table, by its number for [`DataReader`](super::DataReader).
    Data(u32),
    Unary {
        op: UnaryOp,
        operand: ExprId,
    },
    Arithmetic {
        op: Operator,
        left: ExprId,
        right: ExprId,
    },
    Compare {
        op: CompareOp,
        left: ExprId,
        right: ExprId,
    },
    /// Two or more operands, evaluated from the left and joined from the right.
    Concat(List<ExprId>),
    And {
        left: ExprId,
        right: ExprId,
    },
    Or {
        left: ExprId,
        right: ExprId,
    },
    /// Exactly one value. Parentheses around a constant are dropped.
    Paren(ExprId),
}

impl ExprKind {
    /// The operand that is evaluated first, for the kinds that chain to the left without limit.
    pub fn first_operand(&self) -> Option<ExprId> {
        match *self {
            ExprKind::Index { object, .. } | ExprKind::MethodCall { object, .. } => Some(object),
            ExprKind::Call { callee, .. } => Some(callee),
            ExprKind::Arithmetic { left, .. }
            | ExprKind::Compare { left, .. }
            | ExprKind::And { left, .. }
            | ExprKind::Or { left, .. } => Some(left),
            _ => None,
        }
    }

    pub fn is_call(&self) -> bool {
        matches!(self, ExprKind::Call { .. } | ExprKind::MethodCall { .. })
    }

    /// Whether it gives all its values when it ends a list.
    pub fn is_multiple(&self) -> bool {
        self.is_call() || matches!(self, ExprKind::Vararg)
    }
}

/// One entry of a table constructor. `name = value` has a string constant as its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Positional(ExprId),
    Keyed { key: ExprId, value: ExprId },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    Negate,
    Not,
    Length,
    BitNot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompareOp {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}
