//! A function written in Lua: its text, its tree once it has been called, and how it is entered.

#![expect(unsafe_code)]

use std::any::Any;
use std::cell::{Cell, OnceCell};
use std::ops::RangeInclusive;
use std::rc::Rc;

use super::load::parse_body;
use super::lower::{Failure, lower};
use super::node::run;
use super::{Node, Op, Slot, Source, naming};
use crate::heap::{Closure, ClosureBody, Gc, Heap, Marker, Opaque, Traced, Value};
use crate::runtime::link::FunctionSlot;
use crate::runtime::{Body, Entry, Location, Name, Result, Script, Site, Vm, outcome};
use crate::syntax::{self, FunctionId};

/// The native stack that parsing or lowering the deepest nesting may take.
pub(super) const NESTING_STACK: usize = 2 << 20;

/// A local's name, and the nodes during which it is in its slot.
pub struct LocalScope {
    pub name: syntax::Name,
    pub slot: Slot,
    pub nodes: std::ops::Range<usize>,
}

/// A function's nodes, in the order of evaluation.
pub struct Tree {
    /// What has the function's body: its proto's source, unless that had only an outline.
    pub source: Rc<Source>,
    pub nodes: Box<[Node]>,
    pub lines: Box<[u32]>,
    pub locals: Vec<LocalScope>,
    pub inner: Vec<Inner>,
    /// The slots that a frame needs.
    pub frame_size: usize,
}

/// A function that a `Closure` node makes, and where each of its upvalues comes from.
pub struct Inner {
    pub proto: ProtoRef,
    pub captures: Box<[super::Owner]>,
}

impl Tree {
    /// A node and its line.
    pub(super) const BYTES_PER_NODE: usize = size_of::<Node>() + size_of::<u32>();

    pub fn index_of(&self, site: &Site) -> usize {
        (std::ptr::from_ref(site) as usize - self.nodes.as_ptr() as usize) / size_of::<Node>()
    }

    /// The index of the node that the one at `index` jumps to.
    pub fn target_of(&self, index: usize) -> Option<usize> {
        let distance = self.nodes[index].op.target()?.0 as isize / size_of::<Node>() as isize;
        index.checked_add_signed(distance)
    }

    /// The line of the `for`, `while` or first statement of the loop whose back edge is the node at `edge`.
    pub fn loop_line(&self, edge: usize) -> u32 {
        self.lines[edge].min(self.lines[self.target_of(edge).unwrap_or(edge)])
    }

    /// Whether the node at `index` is the last before a line ends, or before control may go elsewhere.
    pub(super) fn is_sample_point(&self, index: usize) -> bool {
        let calls = |at: usize| matches!(self.nodes[at].op, Op::Call { .. } | Op::Iterate { .. } | Op::Return { .. });
        self.lines.get(index + 1) != Some(&self.lines[index])
            || self.target_of(index).is_some()
            || calls(index)
            || calls(index + 1)
    }

    fn bytes(&self) -> usize {
        self.nodes.len() * Tree::BYTES_PER_NODE
    }
}

#[repr(C)]
pub struct Proto {
    pub body: Body,
    start: Cell<*const Node>,
    frame_size: Cell<usize>,
    pub parameters: usize,
    /// Calls left until the next tick.
    countdown: Cell<u32>,
    /// Whether more than one closure has been made of it. It saturates.
    pub closures_made: Cell<u8>,
    /// Whether its calls have spans.
    is_traced: Cell<bool>,
    /// Whether its nodes were chosen while the context was sampled.
    is_sampled: Cell<bool>,
    /// What runs once any span is open and any extra arguments are set aside, if there is either.
    inner_entry: Cell<Entry>,
    tree: OnceCell<Tree>,
    /// Its machine code's bytes; and the syntax tree's, if this is the function that they are counted with.
    counted_bytes: Cell<usize>,
    pub source: Rc<Source>,
    pub id: FunctionId,
    /// Whatever a compiler keeps for this function.
    pub compiler_data: OnceCell<Rc<dyn Any>>,
}

// SAFETY: it is `repr(C)`, and its first field is a `Body`.
unsafe impl ClosureBody for Proto {}

pub type ProtoRef = Gc<Opaque<Proto>>;

impl Proto {
    pub(super) fn create(heap: &mut Heap, source: Rc<Source>, id: FunctionId, counted_bytes: usize) -> ProtoRef {
        heap.new_opaque(Proto {
            // SAFETY: the body is the first field of this `repr(C)` proto, and `enter_first` runs any proto.
            body: unsafe { Body::script(enter_first, |body| Proto::of_body(body)) },
            start: Cell::new(std::ptr::null()),
            frame_size: Cell::new(0),
            parameters: source.chunk[id].parameters.len(),
            countdown: Cell::new(1),
            closures_made: Cell::new(0),
            is_traced: Cell::new(false),
            is_sampled: Cell::new(false),
            inner_entry: Cell::new(interpret),
            tree: OnceCell::new(),
            counted_bytes: Cell::new(counted_bytes),
            source,
            id,
            compiler_data: OnceCell::new(),
        })
    }

    /// # Safety
    /// `body` is the first field of a proto.
    unsafe fn of_body(body: &Body) -> &Proto {
        // SAFETY: the caller knows that the body starts a proto.
        unsafe { &*std::ptr::from_ref(body).cast() }
    }

    /// The proto of a function written in Lua.
    pub fn of(function: Gc<Closure>) -> Option<ProtoRef> {
        // SAFETY: protos are the only script bodies.
        function.is_script().then(|| unsafe { function.body.cast() })
    }

    /// The proto of the script function whose frame is at `base`.
    ///
    /// # Safety
    /// There is one.
    #[inline(always)]
    pub unsafe fn running(base: *mut Value) -> ProtoRef {
        // SAFETY: the caller's promise.
        unsafe { FunctionSlot::get_function(base).body.cast() }
    }

    pub fn function(&self) -> &syntax::Function {
        &self.source.chunk[self.id]
    }

    /// None until the function has been called.
    pub fn tree(&self) -> Option<&Tree> {
        self.tree.get()
    }

    /// Makes later calls run `code`, or the tree again.
    ///
    /// # Safety
    /// The function has been lowered. `code` was compiled for it, and stays mapped for as long as it is installed.
    pub unsafe fn install(&self, code: Option<Entry>) {
        let entry = code.unwrap_or(interpret);
        // SAFETY: the caller guarantees that `entry` can run this function.
        if self.has_outer_entry() { self.inner_entry.set(entry) } else { unsafe { self.body.set_entry(entry) } }
    }

    /// What runs the function once any extra arguments are set aside.
    pub fn get_fixed_entry(&self) -> Entry {
        if self.has_outer_entry() { self.inner_entry.get() } else { self.body.get_entry() }
    }

    /// Whether a call opens a span or sets extra arguments aside before it runs `inner_entry`.
    fn has_outer_entry(&self) -> bool {
        self.function().is_vararg || self.is_traced.get()
    }

    /// Has the nodes gain or lose their sample points, if sampling has started or stopped since the last tick.
    #[inline]
    pub(super) fn follow_sampling(&self, vm: &Vm) {
        // That would lift a hook's traps.
        if self.is_sampled.get() != vm.is_sampled() && !vm.has_hooks() {
            self.is_sampled.set(vm.is_sampled());
            self.tree().iter().flat_map(|tree| &tree.nodes).for_each(Node::resample);
        }
    }

    /// Counts memory that lives as long as the function against the limit.
    pub fn count_bytes(&self, heap: &mut Heap, bytes: usize) {
        self.counted_bytes.set(self.counted_bytes.get() + bytes);
        heap.add_external(bytes);
    }

    pub fn location(&self, line: u32) -> Location {
        Location { file: self.source.short_name.clone(), line }
    }
}

impl Gc<Opaque<Proto>> {
    /// The function's tree, which is built on first use. That does not collect.
    pub fn lowered(self, vm: &mut Vm) -> Result<&Tree> {
        if self.tree().is_none() {
            self.build_tree(vm)?;
        }
        Ok(self.as_ref(&vm.heap).tree().expect("`build_tree` has set the tree"))
    }

    fn build_tree(self, vm: &mut Vm) -> Result<()> {
        let proto: &Proto = &self;
        let body = proto.function().unparsed.is_some().then(|| parse_body(vm, proto)).transpose()?;
        let (id, source) =
            body.map_or_else(|| (proto.id, proto.source.clone()), |body| (body.chunk.main(), body.into()));
        let tree = vm.with_native_stack(NESTING_STACK, |vm| {
            lower(&mut vm.heap, &source, id, vm.tick_period).map_err(|failure| match failure {
                Failure::Stopped => vm.raise_stop(),
                Failure::OutOfMemory => vm.out_of_memory(),
                Failure::Limit(message) => vm.fail(message),
            })
        })?;
        vm.heap.add_external(tree.bytes());
        vm.heap.barrier(self.erase());
        let tree = proto.tree.get_or_init(|| tree);
        proto.start.set(tree.nodes.as_ptr());
        proto.frame_size.set(tree.frame_size);
        proto.countdown.set(vm.tick_period);
        proto.is_traced.set(vm.traces_functions);
        proto.is_sampled.set(vm.is_sampled());
        let entry = match proto.function().is_vararg {
            _ if vm.traces_functions => enter_traced,
            true => enter_vararg,
            false => interpret,
        };
        // SAFETY: each of these entries runs a lowered proto of the kind that it was selected for.
        unsafe { proto.body.set_entry(entry) };
        Ok(())
    }
}

impl Traced for Proto {
    fn trace(&self, marker: &mut Marker) {
        marker.object(self.source.long_strings.erase());
        let Some(tree) = self.tree() else { return };
        marker.object(tree.source.long_strings.erase());
        tree.inner.iter().for_each(|inner| marker.object(inner.proto.erase()));
        for node in &tree.nodes {
            marker.value(node.constant);
            if let Op::GetMember { name, .. } | Op::SetMember { name, .. } = node.op {
                marker.object(name.erase());
            }
        }
    }

    fn external_bytes(&self) -> usize {
        self.counted_bytes.get() + self.tree().map_or(0, Tree::bytes)
    }
}

impl Script for Proto {
    fn chunk(&self) -> &str {
        &self.source.short_name
    }

    fn name(&self) -> &str {
        self.source.function_name(self.id)
    }

    fn first_line(&self) -> u32 {
        self.function().first_line
    }

    fn serial(&self) -> (u64, u32) {
        (self.source.serial, self.id.0)
    }

    fn position(&self, site: &Site) -> usize {
        self.tree().map_or(0, |tree| tree.index_of(site))
    }

    fn loops(&self) -> Vec<(RangeInclusive<usize>, u32)> {
        let Some(tree) = self.tree() else { return Vec::new() };
        let ending_at = |edge| Some((tree.target_of(edge).filter(|&to| to <= edge)?..=edge, tree.loop_line(edge)));
        (0..tree.nodes.len()).filter_map(ending_at).collect()
    }

    fn quote(&self, line: u32) -> String {
        self.source.quote(line)
    }

    fn line(&self, site: &Site) -> Option<u32> {
        self.tree().filter(|_| !self.source.stripped).map(|tree| tree.lines[tree.index_of(site)])
    }

    fn operand_name(&self, site: &Site, slots: &[Value], value: Value) -> Option<Name<'_>> {
        naming::operand(self, self.tree()?.index_of(site), slots, value)
    }

    fn callee_name(&self, site: &Site) -> Option<Name<'_>> {
        naming::callee(self, self.tree()?.index_of(site))
    }
}

/// # Safety
/// As for any [`Entry`].
unsafe extern "C" fn enter_first(vm: &mut Vm, base: *mut Value, count: usize) -> usize {
    // SAFETY: this is the entry of a proto, which has just been called.
    unsafe {
        vm.save_native_frame(base, count);
        let proto = Proto::running(base);
        if proto.lowered(vm).is_err() { outcome::ERROR } else { proto.body.get_entry()(vm, base, count) }
    }
}

/// # Safety
/// As for any [`Entry`].
unsafe extern "C" fn enter_traced(vm: &mut Vm, base: *mut Value, count: usize) -> usize {
    // SAFETY: this is the entry of a lowered proto, which has just been called.
    let proto = unsafe { Proto::running(base) };
    let entry = if proto.function().is_vararg { enter_vararg } else { proto.inner_entry.get() };
    let (file, line) = (proto.chunk(), proto.first_line());
    let span = |_: &Vm| tracing::info_span!(target: "trufa", "function", function = proto.name(), file, line);
    // SAFETY: as above.
    vm.in_span(span, |vm| unsafe { entry(vm, base, count) })
}

/// # Safety
/// As for any [`Entry`].
unsafe extern "C" fn enter_vararg(vm: &mut Vm, base: *mut Value, count: usize) -> usize {
    // SAFETY: this is the entry of a proto, which has just been called; and room is checked first.
    unsafe {
        let proto = Proto::running(base);
        let slots = Vm::vararg_slots(count, proto.frame_size.get());
        if !vm.has_room(base, slots) {
            return vm.enter_with_room(base, count, slots, enter_vararg);
        }
        vm.enter_past_varargs(base, count, proto.parameters, proto.inner_entry.get())
    }
}

/// The entry that runs a lowered function's tree.
///
/// # Safety
/// As for any [`Entry`].
pub unsafe extern "C" fn interpret(vm: &mut Vm, base: *mut Value, count: usize) -> usize {
    // SAFETY: this is the entry of a lowered proto, which has just been called; and room is checked first.
    unsafe {
        let proto = Proto::running(base);
        if !vm.has_room(base, proto.frame_size.get()) {
            return vm.enter_with_room(base, count, proto.frame_size.get(), interpret);
        }
        if count < proto.parameters {
            return interpret_padded(vm, base, count);
        }
        proto.countdown.set(proto.countdown.get() - 1);
        if proto.countdown.get() == 0 {
            return tick(vm, base);
        }
        run(vm, base, proto.start.get() as usize)
    }
}

/// As [`interpret`], starting with a poll.
///
/// # Safety
/// As for any [`Entry`].
pub unsafe fn interpret_after_poll(vm: &mut Vm, base: *mut Value, count: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe {
        Proto::running(base).countdown.set(1);
        interpret(vm, base, count)
    }
}

/// # Safety
/// As for any [`Entry`], and the function's frame fits on the stack.
#[inline(never)]
unsafe extern "C" fn interpret_padded(vm: &mut Vm, base: *mut Value, count: usize) -> usize {
    // SAFETY: the frame fits, and its parameters lie in it.
    unsafe {
        let parameters = Proto::running(base).parameters;
        (count..parameters).for_each(|index| base.add(index).write_volatile(Value::NIL));
        interpret(vm, base, parameters)
    }
}

/// # Safety
/// The frame at `base` is laid out, and about to run its first node.
#[cold]
#[inline(never)]
unsafe extern "C" fn tick(vm: &mut Vm, base: *mut Value) -> usize {
    // SAFETY: the frame is about to run its first node.
    unsafe {
        let proto = Proto::running(base);
        proto.countdown.set(vm.tick_period);
        proto.follow_sampling(vm);
        vm.stop_at(base, proto.start.get().cast());
        if vm.poll().is_err() {
            return outcome::ERROR;
        }
        if let Some(compiler) = vm.compiler.clone().filter(|_| !vm.has_hooks()) {
            compiler.function_tick(vm, FunctionSlot::get_function(base));
        }
        run(vm, base, proto.start.get() as usize)
    }
}
