//! The builder's own fields: the node being lowered, its speculation level, and bailouts.

use std::rc::Rc;

use hashbrown::{HashMap, HashSet};

use crate::compiler::code::{CompiledCode, Layout, Nesting, Origin, Records};
use crate::compiler::graph::emitter::Emitter;
use crate::compiler::graph::state::{AbstractFrame, AbstractState, CallKind, Path, find_loops};
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::compiler::options::Options;
use crate::heap::{Aspect, Gc, Object, Str, Value};
use crate::interop::{self, Metadata, PathRef};
use crate::nodes::{Callee, Node, Profile, ProtoRef};
use crate::runtime::Vm;

/// A graph with a greater [`GraphBuilder::get_size`] than this takes too long to compile.
const MAX_GRAPH_SIZE: usize = 200_000;
/// Compiling takes up to about this much memory for each unit of size, so a memory limit lowers the maximum.
const BYTES_PER_GRAPH_SIZE: usize = 1 << 10;
/// No memory limit lowers it below this, which ordinary functions do not reach.
const MAX_GRAPH_SIZE_AT_ANY_LIMIT: usize = 20_000;
/// This many slots or fields in frame states cost as much time and memory as one value does.
const FRAME_STATE_ENTRIES_PER_VALUE: usize = 8;

/// Why no graph was built.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Bailout {
    TooLarge,
    /// A termination request arrived.
    Interrupted,
    /// The builder broke one of its own invariants.
    Fault,
    /// The builder learnt something that it should have known from the start.
    Restart,
}

/// How much a node may speculate, after deoptimizations that its type feedback does not explain.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SpeculationLevel {
    Full,
    /// It keeps slower paths for the cases that it has not recorded.
    Reduced,
    /// It takes its generic path.
    Generic,
}

/// What earlier attempts at a graph have shown of the functions that it calls.
#[derive(Default)]
pub struct InliningDenylist {
    pub never_inline: HashSet<ProtoRef>,
    /// Those that are not inlined under a `pcall`.
    pub never_protected: HashSet<ProtoRef>,
}

/// Where a string that names an enum's variant came from.
pub struct VariantName {
    pub index: V,
    pub names: Box<[Gc<Str>]>,
}

pub struct GraphBuilder<'a> {
    pub vm: &'a mut Vm,
    pub metadata: Metadata<'a>,
    pub b: Emitter,
    pub options: &'a Options,
    pub unit: Rc<CompiledCode>,
    pub layout: Layout,
    /// The state at the end of the current block.
    pub state: AbstractState,
    /// The root, then each function inlined in it down to the one being lowered.
    pub frames: Vec<AbstractFrame<'a>>,
    pub root_function: MaterializedValue,
    /// The root's nodes that the graph covers, if that is not all of them.
    pub root_node_range: Option<std::ops::RangeInclusive<usize>>,
    /// Whether the guards on the code's entry are being emitted.
    pub is_entering: bool,
    /// The paths on which a check of the current alternative has failed. Without this list a failure deoptimizes.
    pub failed_checks: Option<Vec<Path>>,
    pub denylist: &'a mut InliningDenylist,
    pub inlined_nodes: usize,
    /// The functions, by their payloads, for which versions of loops are being built.
    pub known_callees: Vec<(V, Callee)>,
    /// The payloads that were loaded as the name of an enum's variant.
    pub variant_names: HashMap<V, VariantName>,
    pub bailout: Option<Bailout>,
    /// The watchpoints registered so far.
    pub(super) assumed: HashSet<(Gc<Object>, usize)>,
    /// The slots and the fields of virtual objects in all frame states so far.
    pub(super) frame_state_entry_count: usize,
    next_id: u32,
    /// Loops and inlined calls recurse through this pointer, so that their modules do not import the walker's.
    walk_nodes: fn(&mut GraphBuilder, usize),
}

impl<'a> GraphBuilder<'a> {
    pub fn new(
        vm: &'a mut Vm,
        options: &'a Options,
        unit: &Rc<CompiledCode>,
        denylist: &'a mut InliningDenylist,
        walk_nodes: fn(&mut GraphBuilder, usize),
    ) -> Self {
        let (mut b, (vm, metadata)) = (Emitter::new(), vm.split_metadata());
        GraphBuilder {
            root_function: b.create_literal(Value::NIL),
            vm,
            metadata,
            b,
            options,
            unit: unit.clone(),
            layout: Layout::default(),
            state: AbstractState::default(),
            frames: Vec::new(),
            root_node_range: None,
            is_entering: true,
            failed_checks: None,
            denylist,
            inlined_nodes: 0,
            known_callees: Vec::new(),
            variant_names: HashMap::new(),
            bailout: None,
            assumed: HashSet::new(),
            frame_state_entry_count: 0,
            next_id: 0,
            walk_nodes,
        }
    }

    /// The values created, the nodes visited and the size of the frame states, in discarded attempts too.
    pub fn get_size(&self) -> usize {
        self.b.value_count() + self.layout.origins.len() + self.frame_state_entry_count / FRAME_STATE_ENTRIES_PER_VALUE
    }

    /// Why building must end now, if it must.
    pub fn find_bailout(&self) -> Option<Bailout> {
        let max_size = (self.vm.heap.limit / BYTES_PER_GRAPH_SIZE).clamp(MAX_GRAPH_SIZE_AT_ANY_LIMIT, MAX_GRAPH_SIZE);
        if self.vm.is_stopping() {
            Some(Bailout::Interrupted)
        } else {
            (self.get_size() > max_size).then_some(Bailout::TooLarge)
        }
    }

    pub fn frame(&self) -> &AbstractFrame<'a> {
        self.frames.last().expect("there is a root")
    }

    pub fn frame_mut(&mut self) -> &mut AbstractFrame<'a> {
        self.frames.last_mut().expect("there is a root")
    }

    /// The node being lowered.
    pub fn node(&self) -> &'a Node {
        &self.frame().tree.nodes[self.frame().index]
    }

    /// The profile of the node being lowered.
    #[expect(unsafe_code)]
    pub fn get_profile(&self) -> Option<&'a Profile> {
        // SAFETY: the builder has the only `&mut Vm` during `'a`, and runs no Lua.
        unsafe { self.node().get_profile_unchecked() }
    }

    pub fn get_path(&self, path: PathRef) -> &'a interop::Path {
        self.metadata.get_path(&self.vm.types, path)
    }

    pub fn push_frame(&mut self, proto: ProtoRef, base: usize, index: usize) {
        self.assume(proto.erase(), Aspect::Existence);
        let tree = self.borrow_object(proto).tree().expect("a function that has run has a tree");
        self.layout.slots = self.layout.slots.max(base + tree.frame_size);
        let (partition, active, waiting, at_header, returns) = Default::default();
        self.frames.push(AbstractFrame {
            proto,
            tree,
            base,
            called_at: base,
            index,
            partition,
            loops: find_loops(tree),
            active,
            waiting,
            at_header,
            returns,
            call_kind: CallKind::Plain,
        });
    }

    pub fn get_speculation_level(&self) -> SpeculationLevel {
        match Records::of(&self.frame().proto).failures(self.frame().index, self.is_entering) {
            0..2 => SpeculationLevel::Full,
            2..4 => SpeculationLevel::Reduced,
            _ => SpeculationLevel::Generic,
        }
    }

    /// Attributes what is emitted next to the node being lowered.
    pub fn record_origin(&mut self) {
        let loops =
            self.frames.iter().flat_map(|frame| frame.active.iter().map(|&id| (frame.proto, frame.loops[id].end)));
        let callers = self.frames[..self.frames.len() - 1].iter().map(|frame| (frame.proto, frame.index));
        let around = Nesting { loops: loops.collect(), callers: callers.collect() };
        let shared = self.layout.origins.last().map(|last| last.around.clone()).filter(|last| **last == around);
        let around = shared.unwrap_or_else(|| Rc::new(around));
        let origin = Origin::new(self.frame().proto, self.frame().index, self.is_entering, around);
        self.b.set_origin(self.layout.origins.len() as u32);
        self.layout.origins.push(origin);
    }

    pub fn create_id(&mut self) -> u32 {
        self.next_id += 1;
        self.next_id
    }

    pub fn bail_out(&mut self, reason: Bailout) {
        self.bailout.get_or_insert(reason);
    }

    /// Call this ahead of anything that can raise. In a protected function it starts again, and calls that instead.
    pub fn leave_protection(&mut self) {
        if let Some(frame) = self.frames.iter().find(|frame| frame.call_kind.protection().is_some()) {
            self.denylist.never_protected.insert(frame.proto);
            self.bail_out(Bailout::Restart);
        }
    }

    pub fn is_exporting(&self) -> bool {
        self.options.export.is_some()
    }

    /// Whether the node being lowered may omit the cases that its type feedback has not recorded.
    pub fn may_speculate(&self) -> bool {
        self.get_speculation_level() == SpeculationLevel::Full
    }

    /// Lowers the current frame's waiting paths, up to the node `end`.
    pub fn walk(&mut self, end: usize) {
        (self.walk_nodes)(self, end);
    }

    /// What the version of the loop being built has found `function` to be.
    pub fn find_known_callee(&self, function: AbstractValue) -> Option<Callee> {
        let AbstractValue::Materialized(function) = function else { return None };
        self.known_callees.iter().find(|known| known.0 == function.payload).map(|known| known.1)
    }
}
