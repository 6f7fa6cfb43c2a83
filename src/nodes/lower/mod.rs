//! Lays a function's syntax out as nodes in the order of evaluation.
//!
//! Locals take the lowest slots, and temporaries are stacked above them. A slot is counted in `top` only once it has
//! been written, so when a node starts, every slot below its `top` holds a value.

mod constructor;
mod expression;
mod statement;

use std::rc::Rc;

use super::proto::{Inner, LocalScope};
use super::{Node, Op, Operand, Slot, Source, Target, Tree};
use crate::heap::{Gc, Heap, Str, Value};
use crate::runtime::Site;
use crate::syntax::{self, Chunk, Constant, FunctionId, LabelId, Line, LocalId};

/// Room above the last temporary for a node's result, and for the call of an iterator or a metamethod.
const SPARE_SLOTS: usize = 5;
/// Leaves room under the limit for the longest run that starts at any slot.
const MOST_SLOTS: usize = Slot::LIMIT - 1024;
/// Jumps are 32-bit distances in bytes.
const MOST_NODES: usize = i32::MAX as usize / size_of::<Node>();
/// A straight run of nodes returns to its caller this often, which bounds the native stack in a build that does not
/// turn their last calls into jumps.
const LONGEST_RUN: usize = 256;

/// A function with fewer nodes than this is lowered in under a millisecond, whatever the host wants.
const NODES_BEFORE_STOP: usize = 4096;

/// Why a function has no tree.
pub(super) enum Failure {
    Stopped,
    OutOfMemory,
    Limit(&'static str),
}

/// An operand with its constant, if it is one.
#[derive(Clone, Copy)]
enum Input {
    Slot(Slot),
    Constant(Value),
}

impl Input {
    fn operand(self) -> Operand {
        match self {
            Input::Slot(slot) => Operand::Slot(slot),
            Input::Constant(_) => Operand::Constant,
        }
    }
}

/// The indices of jumps whose target is not known yet.
type Jumps = Vec<usize>;

struct Loop {
    breaks: Jumps,
    /// The slots that stay in scope after it.
    outer_slots: usize,
}

struct Lowering<'a> {
    heap: &'a mut Heap,
    source: &'a Rc<Source>,
    chunk: &'a Chunk,
    tick_period: u32,
    nodes: Vec<Node>,
    lines: Vec<Line>,
    locals: Vec<LocalScope>,
    inner: Vec<Inner>,
    top: usize,
    highest: usize,
    /// The indices in `locals` of those in scope.
    in_scope: Vec<usize>,
    to_close: Vec<Slot>,
    loops: Vec<Loop>,
    labels: hashbrown::HashMap<LabelId, Result<usize, Jumps>>,
    run_start: usize,
    /// What the memory limit leaves room for. A few bytes of source, such as a `break`, can make hundreds of nodes.
    affordable_nodes: usize,
    /// It stays set, since the host can withdraw an interrupt.
    has_stopped: bool,
}

pub(super) fn lower(heap: &mut Heap, source: &Rc<Source>, id: FunctionId, tick_period: u32) -> Result<Tree, Failure> {
    let function = &source.chunk[id];
    let mut lowering = Lowering {
        affordable_nodes: heap.room() / Tree::BYTES_PER_NODE,
        heap,
        source,
        chunk: &source.chunk,
        tick_period,
        nodes: Vec::new(),
        lines: Vec::new(),
        locals: Vec::new(),
        inner: Vec::new(),
        top: function.parameters.len(),
        highest: function.parameters.len(),
        in_scope: Vec::new(),
        to_close: Vec::new(),
        loops: Vec::new(),
        labels: Default::default(),
        run_start: 0,
        has_stopped: false,
    };
    lowering.function_body(function);
    if lowering.nodes.len() > lowering.affordable_nodes {
        return Err(Failure::OutOfMemory);
    }
    if lowering.nodes.len() > MOST_NODES {
        return Err(Failure::Limit("function is too long"));
    }
    if lowering.has_stopped {
        return Err(Failure::Stopped);
    }
    let Lowering { nodes, lines, locals, inner, highest, .. } = lowering;
    if highest >= MOST_SLOTS {
        return Err(Failure::Limit("function or expression needs too many registers"));
    }
    Ok(Tree { source: source.clone(), nodes: nodes.into(), lines: lines.into(), locals, inner, frame_size: highest })
}

impl Lowering<'_> {
    /// Whether the host has asked for a stop, or the nodes are too many. What can be long is then cut short, and the
    /// nodes are thrown away.
    fn is_stopping(&mut self) -> bool {
        let (count, most) = (self.nodes.len(), self.affordable_nodes.min(MOST_NODES));
        self.has_stopped |= count > NODES_BEFORE_STOP && (count > most || self.heap.attention.is_stopping());
        self.has_stopped
    }

    fn emit(&mut self, op: Op, line: Line) -> usize {
        self.emit_with(op, &[], line)
    }

    /// Adds a node, whose constant is that of whichever input has one.
    fn emit_with(&mut self, op: Op, inputs: &[Input], line: Line) -> usize {
        let follows_iterate = matches!(op, Op::IterateTest { .. });
        if self.nodes.len() - self.run_start >= LONGEST_RUN && !op.takes_results() && !follows_iterate {
            self.run_start = self.nodes.len();
            let pause = self.emit(Op::Jump { target: Target(0) }, line);
            self.land(vec![pause]);
        }
        let constant =
            inputs.iter().find_map(|input| if let Input::Constant(value) = input { Some(*value) } else { None });
        let callee = match op {
            Op::Call { callee, .. } => callee.index(),
            _ => self.top,
        };
        let site = Site::new(self.top, callee);
        let node = self.nodes.push_mut(Node::new(op, site, constant.into(), self.tick_period));
        // A loop may be compiled in its first iteration, and under stress a function after its first call.
        let has_record = matches!(op, Op::GetMember { .. } | Op::SetMember { .. } | Op::Call { .. });
        if has_record && self.loops.is_empty() && self.tick_period > 1 {
            node.defer_record();
        }
        self.lines.push(line);
        self.nodes.len() - 1
    }

    /// The slot that the next temporary goes to.
    fn free(&self) -> Slot {
        Slot::new(self.top.min(MOST_SLOTS))
    }

    /// Counts the slots below `top` as written.
    fn set_top(&mut self, top: usize) {
        self.top = top;
        self.highest = self.highest.max(top + SPARE_SLOTS);
    }

    fn aim(&mut self, jump: usize, target: usize) {
        let distance = (target as isize - jump as isize) * size_of::<Node>() as isize;
        *self.nodes[jump].op.target_mut().expect("only jumps are aimed") = Target(distance as i32);
    }

    /// Aims `jumps` at the next node.
    fn land(&mut self, jumps: Jumps) {
        jumps.into_iter().for_each(|jump| self.aim(jump, self.nodes.len()));
    }

    fn jump(&mut self, line: Line) -> usize {
        self.emit(Op::Jump { target: Target(0) }, line)
    }

    fn repeat(&mut self, header: usize, line: Line) {
        let jump = self.emit(Op::Repeat { target: Target(0) }, line);
        self.aim(jump, header);
    }

    fn string(&mut self, name: syntax::Name) -> Gc<Str> {
        let (text, made) = (&self.chunk[name], self.source.long_strings);
        if text.len() <= Str::LONGEST_SHORT {
            return self.heap.new_string(text);
        }
        made.get_int(name.0.into()).as_string().unwrap_or_else(|| {
            let string = self.heap.new_string(text);
            // Sharing only saves memory, so it can go when there is none.
            _ = made.set_int(self.heap, name.0.into(), string.into());
            string
        })
    }

    fn member_name(&mut self, name: syntax::Name) -> Gc<Str> {
        let string = self.string(name);
        string.mark_as_name();
        string
    }

    fn constant(&mut self, constant: Constant) -> Value {
        match constant {
            Constant::Nil => Value::NIL,
            Constant::Bool(flag) => flag.into(),
            Constant::Int(int) => int.into(),
            Constant::Float(float) => float.into(),
            Constant::String(name) => self.string(name).into(),
        }
    }

    fn slot_of(&self, local: LocalId) -> Slot {
        Slot::new(self.chunk[local].slot.into())
    }
}
