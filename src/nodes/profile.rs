//! What nodes record of the values that they meet. Nothing here keeps an object alive.

use super::{Node, Proto};
use crate::heap::{Event, Gc, Kind, ShapeRef, Str, Value, tag};
use crate::interop::{
    ElementPlan, HandlerPlan, InlineCache, ReadCache, ReadPlan, SiteState, WriteCache, WritePlan, type_tag,
};
use crate::runtime::{Script, Vm};

/// The flags in [`Node::seen`]. Those of different kinds of node share bits.
pub mod seen {
    pub const EXECUTED: u16 = 1;
    /// Something that only the general form handles, such as a metamethod or an error.
    pub const OTHER: u16 = 1 << 1;

    /// The operands of arithmetic, of a comparison, or of a numeric `for`.
    pub const INTS: u16 = 1 << 2;
    pub const FLOATS: u16 = 1 << 3;
    pub const INT_FLOAT: u16 = 1 << 4;
    pub const FLOAT_INT: u16 = 1 << 5;
    pub const NUMBERS: u16 = INTS | FLOATS | INT_FLOAT | FLOAT_INT;
    pub const STRINGS: u16 = 1 << 6;
    pub const TABLES: u16 = 1 << 7;
    /// Native data that needed no metamethod.
    pub const NATIVES: u16 = 1 << 8;
    /// Any other pair that `==` tells apart by its bits.
    pub const IDENTITIES: u16 = 1 << 9;

    /// Indexing: an element of a table's array part.
    pub const ARRAY: u16 = 1 << 2;
    /// An integer key whose value was nil.
    pub const HOLE: u16 = 1 << 3;
    /// An integer key outside the array part.
    pub const OUTSIDE: u16 = 1 << 7;
    /// Any other raw access to a table.
    pub const HASHED: u16 = 1 << 4;
    /// The key 0, which a table keeps just before its array part.
    pub const ZERO: u16 = 1 << 8;
    /// An element of a table's array part, by a float.
    pub const WHOLE_FLOAT: u16 = 1 << 9;
    /// A key that `__index` or `__newindex` answers for. The profile has the overloads.
    pub const HANDLED: u16 = 1 << 10;
    /// A field of a table, by a computed name. The profile has the fields.
    pub const FIELD: u16 = 1 << 11;
    /// An element of a native array.
    pub const ELEMENT: u16 = 1 << 5;
    /// A member of native data, by a computed name.
    pub const NAMED: u16 = 1 << 6;
    /// An entry of a host's map, set or deque. The profile has their types.
    pub const ENTRY: u16 = 1 << 12;

    /// A member store that met a table on which compiled code relies.
    pub const WATCHED: u16 = 1 << 2;
    /// A member that was nil.
    pub const NIL: u16 = 1 << 3;

    /// A call that gave other than exactly one result.
    pub const NOT_ONE_RESULT: u16 = 1 << 2;
    /// A call's first argument was native data.
    pub const NATIVE_ARGUMENT: u16 = 1 << 5;
    /// The kinds of a call's first argument. See [`of_argument`] for the others.
    pub const INT_ARGUMENT: u16 = 1 << 7;
    pub const FLOAT_ARGUMENT: u16 = 1 << 8;
    pub const OTHER_ARGUMENT: u16 = 1 << 9;

    /// The flag for another argument. Only three are recorded.
    pub fn of_argument(flag: u16, index: usize) -> u16 {
        if index < 3 { flag << (3 * index) } else { 0 }
    }

    /// Any access: its owner was a table, and one with a metatable.
    pub const TABLE: u16 = 1 << 14;
    pub const METATABLE: u16 = 1 << 15;

    /// A generic `for` over `next`, over `ipairs` of a table, and over any other function.
    pub const NEXT: u16 = 1 << 3;
    pub const IPAIRS: u16 = 1 << 4;
    pub const CALLED: u16 = 1 << 6;
    /// One of those calls was not a step of `ipairs` over a native array.
    pub const UNPLANNED: u16 = 1 << 7;
    /// An element of such an array was nil.
    pub const NIL_ELEMENT: u16 = 1 << 8;
}

/// How many different functions a call site records.
const MOST_CALLEES: usize = 8;
/// How many fields a computed key is compared with, before it is looked up instead.
const MOST_FIELDS: usize = 6;
/// How many types of the host's maps a site records.
const MAX_MAP_TYPES: usize = 4;
/// How many of a table's names describe it.
const NAMES_SHOWN: usize = 6;

/// Something that a site has called. Objects are named as by `Heap::observe`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Callee {
    /// `closure` is zero once a second closure of the body has been seen.
    Function {
        body: usize,
        closure: usize,
    },
    Ctype(crate::types::TypeId),
    /// Native data of this type, which may be a C function.
    Native(crate::types::TypeId),
    /// A value with a `__call`, or one callee too many.
    Other,
}

/// The operands of an operator that were not numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Overload {
    pub type_tags: [u32; 2],
    /// For each operand that is a table, its observed metatable or zero.
    pub metatables: [usize; 2],
}

/// The lengths of the lists that a node has given, as bits. The highest stands for all that are longer.
#[derive(Clone, Copy, Default)]
pub struct Lengths(u16);

impl Lengths {
    pub const LONGEST: usize = 14;

    pub(super) fn note(&mut self, length: usize) {
        self.0 |= 1 << length.min(Self::LONGEST + 1);
    }

    /// None if it has met no list, or a long one.
    pub fn all(self) -> Option<Vec<usize>> {
        let lengths = (0..=Self::LONGEST).filter(|length| self.0 >> length & 1 == 1);
        (1..2 << Self::LONGEST).contains(&self.0).then(|| lengths.collect())
    }
}

#[derive(Default)]
pub struct Profile {
    pub reads: ReadCache,
    pub writes: WriteCache,
    pub handlers: InlineCache<HandlerPlan>,
    pub elements: InlineCache<ElementPlan>,
    /// The types of the host's maps, sets and deques that it has indexed.
    pub maps: Vec<crate::types::TypeId>,
    pub overloads: InlineCache<Overload>,
    pub callees: Vec<Callee>,
    /// What a call of `pcall` or `xpcall` has had them call, or the ctypes that a builtin has been given first.
    pub subjects: Vec<Callee>,
    /// Those of `...`, or of a call of `table.unpack`.
    pub lengths: Lengths,
    /// The fields that a computed key has named, as shapes and slots.
    pub fields: Vec<(ShapeRef, usize)>,
}

impl Profile {
    /// The state of a member site, and how many entries it has.
    pub fn member_state(&self) -> (SiteState, usize) {
        let plain = match self.reads.state() {
            SiteState::Uninitialized => (self.writes.state(), self.writes.entries().len()),
            state => (state, self.reads.entries().len()),
        };
        match (plain.0, self.handlers.state()) {
            (_, SiteState::Uninitialized) => plain,
            (SiteState::Generic, _) => (plain.0, plain.1 + self.handlers.entries().len()),
            (_, state) => (state, plain.1 + self.handlers.entries().len()),
        }
    }

    /// The layouts that a member site has recorded, as a script would know them.
    pub fn layouts(&self, vm: &Vm) -> Vec<String> {
        let table = |shape: ShapeRef| {
            let names = (0..shape.len().min(NAMES_SHOWN)).map(|slot| shape.name(slot).to_string());
            format!(
                "{{{}}}",
                names.chain((shape.len() > NAMES_SHOWN).then(|| "...".into())).collect::<Vec<_>>().join(", ")
            )
        };
        let reads = self.reads.entries().iter().map(|entry| match entry.plan {
            ReadPlan::Table { own, .. } => table(own.shape),
            ReadPlan::Native(member) => vm.types.name_of(member.ty).to_string(),
            ReadPlan::Entry(ty) => vm.types.name_of(ty),
            ReadPlan::Method { type_tag, .. } if u64::from(type_tag) >= tag::NATIVE => {
                vm.types.name_of(crate::types::TypeId(type_tag >> 8))
            }
            ReadPlan::Method { type_tag, .. } => Value::get_kind_name(type_tag.into()).into(),
        });
        let writes = self.writes.entries().iter().map(|entry| match entry.plan {
            WritePlan::Replace { shape, .. } | WritePlan::Add { shape, .. } => table(shape),
            WritePlan::Entry(ty) => vm.types.name_of(ty),
            WritePlan::Native(member) => vm.types.name_of(member.ty).to_string(),
        });
        let mut layouts: Vec<String> = reads.chain(writes).collect();
        layouts.dedup();
        layouts
    }

    /// Changes whenever the profile does.
    pub fn revision(&self) -> usize {
        let shared = self.callees.iter().filter(|callee| matches!(callee, Callee::Function { closure: 0, .. })).count();
        self.reads.revision()
            + self.writes.revision()
            + self.handlers.revision()
            + self.elements.revision()
            + self.overloads.revision()
            + self.maps.len()
            + self.callees.len()
            + self.subjects.len()
            + self.lengths.0.count_ones() as usize
            + self.fields.len()
            + shared
    }

    /// Records the function that answers for the member, and returns whether there is one.
    pub(super) fn note_handler(&mut self, vm: &mut Vm, owner: Value, name: Gc<Str>, event: Event) -> bool {
        if self.handlers.entries().iter().any(|plan| plan.function(vm, owner).is_some()) {
            return true;
        }
        // A handler may fill in the member the first time that it is asked for, as a lazy module does.
        let is_for_owner = |plan: &HandlerPlan| plan.own.is_some() && plan.sample == owner.payload();
        let plan = HandlerPlan::find(vm, owner, name, event);
        match plan {
            Some(plan) => self.handlers.learn(plan, |_, old| is_for_owner(old)),
            None => self.handlers.forget(is_for_owner),
        }
        plan.is_some()
    }

    pub(super) fn note_callee(callees: &mut Vec<Callee>, vm: &mut Vm, value: Value) {
        let callee = match (value.as_function(), value.as_ctype()) {
            (Some(function), _) => {
                for known in callees.iter_mut() {
                    if let Callee::Function { body, closure } = known
                        && *body & !1 == function.body.address()
                    {
                        *closure = if *closure & !1 == function.address() { *closure } else { 0 };
                        return;
                    }
                }
                Callee::Function { body: vm.heap.observe(function.body), closure: vm.heap.observe(function.erase()) }
            }
            (_, Some(ty)) => Callee::Ctype(ty),
            _ => value.as_native().map_or(Callee::Other, |native| Callee::Native(native.ty())),
        };
        let callee = if callees.len() < MOST_CALLEES { callee } else { Callee::Other };
        if !callees.contains(&callee) {
            callees.push(callee);
        }
    }

    pub(super) fn note_overload(&mut self, vm: &mut Vm, operands: [Value; 2]) {
        let metatable = |value: Value| value.as_table().and_then(|table| table.metatable());
        let metatables =
            operands.map(|value| metatable(value).map_or(0, |metatable| vm.heap.observe(metatable.erase())));
        // Which kind of number an operand is matters only inside the handler.
        let type_tags = operands.map(|value| if value.is_number() { tag::INT as u32 } else { type_tag(value) });
        let overload = Overload { type_tags, metatables };
        if !self.overloads.entries().contains(&overload) {
            self.overloads.learn(overload, |_, _| false);
        }
    }

    /// Returns whether there was room for the field.
    pub(super) fn note_field(&mut self, shape: ShapeRef, slot: usize) -> bool {
        if self.fields.len() < MOST_FIELDS && !self.fields.contains(&(shape, slot)) {
            self.fields.push((shape, slot));
        }
        self.fields.contains(&(shape, slot))
    }

    /// Records a host's map, set or deque. Returns whether the owner is one, and there was room for it.
    pub(super) fn note_map(&mut self, vm: &Vm, owner: Value) -> bool {
        let Some(ty) = owner.as_native().map(|owner| owner.ty()) else { return false };
        let has_entries = crate::interop::get_paths(&vm.types, ty).is_some_and(|paths| paths.entries.is_some());
        if has_entries && self.maps.len() < MAX_MAP_TYPES && !self.maps.contains(&ty) {
            self.maps.push(ty);
        }
        self.maps.contains(&ty)
    }

    #[inline(always)]
    pub(super) fn find_element_plan(&self, owner: crate::pointer::Pointer) -> Option<&ElementPlan> {
        self.elements.entries().iter().find(|plan| plan.ty == owner.ty())
    }

    /// Records a native array or pointer. Returns whether there is a plan for its elements.
    pub(super) fn note_elements(&mut self, vm: &mut Vm, owner: Value) -> bool {
        let Some(plan) = owner.as_native().and_then(|pointer| crate::interop::element_plan(vm, pointer.ty())) else {
            return false;
        };
        if self.elements.entries().iter().all(|known| known.ty != plan.ty) {
            self.elements.learn(plan, |_, _| false);
        }
        self.elements.is_complete()
    }
}

/// The pair's flag, if both are numbers.
pub(super) fn number_pair(left: Value, right: Value) -> Option<u16> {
    match (left.tag(), right.tag()) {
        (tag::INT, tag::INT) => Some(seen::INTS),
        (tag::FLOAT, tag::FLOAT) => Some(seen::FLOATS),
        (tag::INT, tag::FLOAT) => Some(seen::INT_FLOAT),
        (tag::FLOAT, tag::INT) => Some(seen::FLOAT_INT),
        _ => None,
    }
}

/// Which way a branch went while it was sampled.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Bias {
    Unknown,
    Taken,
    NotTaken,
    /// It changed direction so often that a processor would guess wrong.
    Erratic,
}

impl Node {
    /// The name of what this node of `proto` calls, if it has recorded only native functions.
    pub fn native_callee(&self, vm: &Vm, proto: &Proto) -> Option<String> {
        let callees = &self.profile(&vm.heap).filter(|profile| !profile.callees.is_empty())?.callees;
        let is_native = |callee: &Callee| match *callee {
            Callee::Function { body, .. } => {
                vm.heap.recall(body, Kind::Opaque).is_some_and(|body| body.downcast::<Proto>().is_none())
            }
            Callee::Native(_) => true,
            Callee::Ctype(_) | Callee::Other => false,
        };
        callees.iter().all(is_native).then_some(())?;
        let only = if let [Callee::Function { closure, .. }] = callees[..] {
            vm.heap.recall(closure, Kind::Closure)
        } else {
            None
        };
        #[expect(unsafe_code)]
        // SAFETY: `recall` returns only an object of the requested kind.
        let only = only.map(|object| unsafe { object.cast::<crate::heap::Closure>() });
        let name = only.and_then(|closure| vm.global_name(closure));
        name.or_else(|| Some(proto.callee_name(&self.site)?.text.into())).or_else(|| Some(Vm::UNNAMED.into()))
    }

    /// The flag with which it records that a member or an element of native data was nil.
    #[inline(always)]
    pub fn get_nil_flag(&self) -> u16 {
        match self.op {
            super::Op::Iterate { .. } => seen::NIL_ELEMENT,
            super::Op::GetIndex { .. } => seen::HOLE,
            _ => seen::NIL,
        }
    }

    #[inline(always)]
    pub(super) fn note_nil(&self, value: Value) {
        if value.is_nil() {
            self.see(self.get_nil_flag());
        }
    }

    pub(super) fn note_owner(&self, owner: Value) {
        if let Some(table) = owner.as_table() {
            self.see(seen::TABLE | if table.metatable().is_some() { seen::METATABLE } else { 0 });
        }
    }

    pub(super) fn note_arguments(&self, arguments: &[Value]) {
        self.see(if arguments.first().is_some_and(|first| first.as_native().is_some()) {
            seen::NATIVE_ARGUMENT
        } else {
            0
        });
        for (index, argument) in arguments.iter().enumerate().take(3) {
            let flag = match argument.tag() {
                tag::INT => seen::INT_ARGUMENT,
                tag::FLOAT => seen::FLOAT_ARGUMENT,
                _ => seen::OTHER_ARGUMENT,
            };
            self.see(seen::of_argument(flag, index));
        }
    }

    /// Panics unless the node is a `Test` or a `Compare`.
    pub fn bias(&self) -> Bias {
        let history = self.get_branch_history();
        let (samples, outcomes) = (history.get_sample_count(), history.get_outcomes());
        // Outcomes that repeat with a short period are predicted, however often they change.
        let surprises =
            |period: u32| ((outcomes ^ (outcomes >> period)) & ((1 << (samples - period)) - 1)).count_ones();
        match outcomes.count_ones() {
            _ if samples < 16 => Bias::Unknown,
            taken if taken * 16 < samples => Bias::NotTaken,
            taken if (samples - taken) * 16 < samples => Bias::Taken,
            _ if (1..=8).all(|period| surprises(period) * 6 >= samples) => Bias::Erratic,
            _ => Bias::Unknown,
        }
    }
}
