//! Plans for reading and writing a named member of any value, and the one lookup that makes them.
//!
//! A plan is a guard and an access. Running one never raises or calls; where it does not apply it says so, and the
//! caller falls back to `Vm::index` or `Vm::set_member`, which are the uncached twins.

use std::ops::ControlFlow::{Break, Continue};

use smallvec::SmallVec;

use super::host_type::host_type;
use super::lookup::record_of;
use super::path::find_variant_member;
use super::{Access, InlineCache, MemberPlan, find_member, get_paths, try_read_entry, try_write_entry};
use crate::heap::{ByteSource, Event, Gc, Header, Heap, ShapeRef, Str, Table, Value, tag};
use crate::pointer::{KeyKind, Pointer};
use crate::runtime::{ChainEnd, ChainLink, Vm, walk_index_chain};
use crate::types::TypeId;

/// How many classes up a plan follows `__index`.
const MOST_HOPS: usize = 6;

/// A table's shape, and the slot that the name has in it.
#[derive(Clone, Copy)]
pub struct Probe {
    pub shape: ShapeRef,
    pub slot: Option<u16>,
}

impl Probe {
    /// None if the name may be in the hash part.
    pub(super) fn of(table: Gc<Table>, name: Gc<Str>) -> Option<Probe> {
        let shape = table.shape();
        let slot = shape.slot(name).map(|slot| slot as u16);
        (slot.is_some() || !shape.is_open()).then_some(Probe { shape, slot })
    }

    #[inline(always)]
    pub(super) fn read(self, table: Gc<Table>) -> Option<Value> {
        (table.shape() == self.shape).then(|| self.slot.map_or(Value::NIL, |slot| table.field(slot.into())))
    }
}

/// One step along `__index`. It guards the metatable's shape and not its identity, since programs often make a fresh
/// metatable for each object.
#[derive(Clone, Copy)]
pub struct Hop {
    /// Where the metatable has its `__index`.
    pub index: Probe,
    /// The table found there, as `Heap::observe` names it.
    pub class: usize,
    pub member: Probe,
}

pub type Hops = SmallVec<Hop, 1>;

/// What a value with this metatable inherits.
#[inline(always)]
pub fn inherit(hops: &[Hop], mut metatable: Option<Gc<Table>>) -> Option<Value> {
    for hop in hops {
        let Some(holder) = metatable else { break };
        let class = hop.index.read(holder)?.as_table().filter(|class| class.address() == hop.class)?;
        let value = hop.member.read(class)?;
        if !value.is_nil() {
            return Some(value);
        }
        metatable = class.metatable();
    }
    metatable.is_none_or(|metatable| !metatable.shape().may_hold(Event::Index)).then_some(Value::NIL)
}

/// The guards for reading `name` from a value that lacks it and has this metatable. `None` unless the `__index` chain
/// has only tables, and at most [`MOST_HOPS`] of them.
fn plan_hops(heap: &mut Heap, metatable: Option<Gc<Table>>, name: Gc<Str>) -> Option<Hops> {
    /// An inherited table, and the slot of the `__index` that names it. It is `None` for the first receiver.
    type Class = Option<(Gc<Table>, Probe)>;
    let (mut hops, index_name) = (Hops::new(), heap.names.event(Event::Index));
    // Each `Break` says whether the chain can be cached.
    let record_hop = |heap: &mut Heap, receiver: Class, _| {
        let Some((class, index)) = receiver else { return Continue(()) };
        let Some(member) = Probe::of(class, name) else { return Break(false) };
        hops.push(Hop { index, class: heap.observe(class.erase()), member });
        if member.read(class).is_some_and(Value::is_nil) { Continue(()) } else { Break(true) }
    };
    let get_link = |_: &mut Heap, receiver: Class, _| {
        let metatable = receiver.map_or(metatable, |(class, _)| class.metatable());
        let Some(metatable) = metatable.filter(|it| it.shape().may_hold(Event::Index)) else {
            return Continue(ChainLink::End);
        };
        let next = Probe::of(metatable, index_name).and_then(|index| Some((index.read(metatable)?.as_table()?, index)));
        if next.is_some() { Continue(ChainLink::Next(next)) } else { Break(false) }
    };
    let end = walk_index_chain(heap, None, MOST_HOPS + 1, record_hop, get_link);
    matches!(end, ChainEnd::Break(true) | ChainEnd::Absent(_)).then_some(hops)
}

/// The part of a tag that gives a value's type: all but a native pointer's region.
#[inline(always)]
pub fn type_tag(value: Value) -> u32 {
    value.tag() as u32
}

/// The plan for a data member of a record, or of an enum's current variant.
pub fn find_native_member(vm: &mut Vm, owner: Pointer, name: impl ByteSource) -> Option<MemberPlan> {
    find_member(vm, owner.ty(), name).or_else(|| {
        let path = find_variant_member(vm, owner, name)?;
        let writable = path.get(&vm.types).projection.is_writable;
        Some(MemberPlan { ty: owner.ty(), deref: None, offset: 0, access: Access::Host(path), writable, copy_size: 0 })
    })
}

/// Whether `ty` is a host's map or set whose keys are strings.
fn has_named_entries(vm: &Vm, ty: TypeId) -> bool {
    let entries = get_paths(&vm.types, ty).and_then(|paths| paths.entries.as_ref());
    entries.is_some_and(|path| path.projection.key_kind == Some(KeyKind::Text))
}

#[derive(Clone)]
pub enum ReadPlan {
    /// A table's own field, or else what it inherits, or else nil.
    Table {
        own: Probe,
        hops: Hops,
    },
    Native(MemberPlan),
    /// The entry with this name in a host's map or set of this type.
    Entry(TypeId),
    /// A method of a string, of userdata or of a metatype.
    Method {
        type_tag: u32,
        hops: Hops,
    },
}

impl ReadPlan {
    pub fn find(vm: &mut Vm, owner: Value, name: Gc<Str>) -> Option<ReadPlan> {
        if !name.is_short() {
            return None;
        }
        if let Some(table) = owner.as_table() {
            let own = Probe::of(table, name)?;
            let inherits = own.read(table)?.is_nil();
            let hops = plan_hops(&mut vm.heap, table.metatable().filter(|_| inherits), name)?;
            return Some(ReadPlan::Table { own, hops });
        }
        if let Some(member) = owner.as_native().and_then(|pointer| find_native_member(vm, pointer, name)) {
            return Some(ReadPlan::Native(member));
        } else if let Some(map) = owner.as_native().filter(|map| has_named_entries(vm, map.ty())) {
            return Some(ReadPlan::Entry(map.ty()));
        }
        let comes_before_metatype = |record| {
            let is_constant =
                vm.types.record(record).is_some_and(|record| record.constant(name.as_bytes(&vm.heap)).is_some());
            is_constant
                || host_type(&vm.types, record).is_some_and(|host| host.behaviour.answers(vm, name.as_bytes(&vm.heap)))
        };
        if owner.as_native().is_some_and(|pointer| comes_before_metatype(record_of(&vm.types, pointer.ty()))) {
            return None;
        }
        let metatable = vm.metatable(owner);
        Some(ReadPlan::Method { type_tag: type_tag(owner), hops: plan_hops(&mut vm.heap, metatable, name)? })
    }

    #[inline(always)]
    pub fn read(&self, vm: &Vm, owner: Value) -> Option<Value> {
        match self {
            ReadPlan::Table { own, hops } => {
                let table = owner.as_table()?;
                let value = own.read(table)?;
                if value.is_nil() { inherit(hops, table.metatable()) } else { Some(value) }
            }
            ReadPlan::Native(member) => member.read(&vm.heap.regions, owner.as_native()?),
            ReadPlan::Method { type_tag: wanted, hops } if type_tag(owner) == *wanted => {
                inherit(hops, vm.metatable(owner)).filter(|method| !method.is_nil())
            }
            ReadPlan::Method { .. } | ReadPlan::Entry(_) => None,
        }
    }

    /// What [`ReadPlan::read`] declines for a stale view or one of the host's containers. It may allocate.
    #[inline]
    pub fn read_indirect(&self, vm: &mut Vm, owner: Pointer, name: Gc<Str>) -> Option<Value> {
        match self {
            ReadPlan::Native(member) => member.read_indirect(vm, owner),
            &ReadPlan::Entry(ty) if ty == owner.ty() => try_read_entry(vm, owner, name.into()),
            _ => None,
        }
    }

    /// Whether this is a newer plan for the receivers of `old`.
    fn updates(&self, old: &ReadPlan) -> bool {
        match (self, old) {
            (ReadPlan::Table { own, hops }, ReadPlan::Table { own: old_own, hops: old_hops }) => {
                let same_class =
                    |(new, old): (&Hop, &Hop)| new.class == old.class && new.index.shape == old.index.shape;
                own.shape == old_own.shape && hops.first().zip(old_hops.first()).is_none_or(same_class)
            }
            (ReadPlan::Method { type_tag, .. }, ReadPlan::Method { type_tag: old, .. }) => {
                type_tag == old && *old >= tag::NATIVE as u32
            }
            _ => false,
        }
    }
}

#[derive(Clone, Copy)]
pub enum WritePlan {
    Replace { shape: ShapeRef, slot: u16 },
    Add { shape: ShapeRef, successor: ShapeRef },
    Native(MemberPlan),
    Entry(TypeId),
}

/// Whether a store to a key that the table lacks goes to the table itself.
#[inline(always)]
pub fn takes_new_keys(table: Gc<Table>) -> bool {
    table.metatable().is_none_or(|metatable| !metatable.shape().may_hold(Event::NewIndex))
}

impl WritePlan {
    pub fn find(vm: &mut Vm, owner: Value, name: Gc<Str>) -> Option<WritePlan> {
        if let Some(pointer) = owner.as_native() {
            let entry = has_named_entries(vm, pointer.ty()).then_some(WritePlan::Entry(pointer.ty()));
            return entry.or_else(|| find_native_member(vm, pointer, name).map(WritePlan::Native));
        }
        let table = owner.as_table().filter(|_| name.is_short())?;
        let Probe { shape, slot } = Probe::of(table, name)?;
        if !takes_new_keys(table) && table.get_name(name).is_nil() {
            return None;
        }
        Some(match slot {
            Some(slot) => WritePlan::Replace { shape, slot },
            None => WritePlan::Add { shape, successor: vm.heap.shape_with(shape, name, false)? },
        })
    }

    /// Whether `owner` has the layout that the plan is for.
    #[inline(always)]
    pub fn matches(&self, owner: Value) -> bool {
        match *self {
            WritePlan::Replace { shape, .. } | WritePlan::Add { shape, .. } => {
                owner.as_table().is_some_and(|t| t.shape() == shape)
            }
            WritePlan::Native(MemberPlan { ty, .. }) | WritePlan::Entry(ty) => {
                owner.as_native().is_some_and(|pointer| pointer.ty() == ty)
            }
        }
    }

    /// Whether some stores to its receivers replace or grow one of the host's containers, which no plan does.
    pub fn is_partial(&self) -> bool {
        matches!(
            self,
            WritePlan::Entry(_)
                | WritePlan::Native(MemberPlan { access: Access::Host(_) | Access::View(_), copy_size: 0, .. })
        )
    }

    /// As [`ReadPlan::read_indirect`].
    #[inline]
    pub fn write_indirect(&self, vm: &mut Vm, owner: Pointer, name: Gc<Str>, value: Value) -> Option<()> {
        match self {
            WritePlan::Native(member) => member.write_indirect(vm, owner, value),
            &WritePlan::Entry(ty) if ty == owner.ty() => try_write_entry(vm, owner, name.into(), value),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn write(&self, vm: &mut Vm, owner: Value, value: Value) -> Option<()> {
        match *self {
            _ if !self.matches(owner) || owner.as_table().is_some_and(|table| table.is_frozen()) => None,
            WritePlan::Replace { slot, .. } => {
                let table = owner.as_table()?;
                (!table.field(slot.into()).is_nil() || takes_new_keys(table))
                    .then(|| table.set_field(&mut vm.heap, slot.into(), value))
            }
            WritePlan::Add { successor, .. } => {
                let table =
                    owner.as_table().filter(|&table| takes_new_keys(table) && !table.header.has(Header::WATCHED))?;
                table.add_field(&mut vm.heap, successor, value).ok()
            }
            WritePlan::Native(member) => member.write(&vm.heap.regions, owner.as_native()?, value).then_some(()),
            WritePlan::Entry(_) => None,
        }
    }
}

/// A plan in a cache. A site whose key is computed has entries for several names.
#[derive(Clone)]
pub struct Cached<P> {
    pub name: Gc<Str>,
    pub plan: P,
    /// The table that it was made for. If that one changes shape, the entry is obsolete.
    table: Option<u64>,
}

impl<P> Cached<P> {
    fn new(name: Gc<Str>, plan: P, owner: Value) -> Cached<P> {
        Cached { name, plan, table: owner.as_table().map(|_| owner.payload()) }
    }

    fn is_for_same_table(&self, other: &Cached<P>) -> bool {
        self.table.is_some() && self.table == other.table
    }
}

fn has_members(vm: &Vm, owner: Value, event: Event) -> bool {
    match owner.as_native() {
        Some(pointer) => {
            let ty = record_of(&vm.types, pointer.ty());
            vm.types.record(ty).is_some() || vm.metatable(owner).is_some() || host_type(&vm.types, ty).is_some()
        }
        None => matches!(owner.tag(), tag::TABLE | tag::CTYPE) || !vm.metamethod(owner, event).is_nil(),
    }
}

/// The caller keeps each name alive for as long as the cache.
pub type ReadCache = InlineCache<Cached<ReadPlan>>;
pub type WriteCache = InlineCache<Cached<WritePlan>>;

impl ReadCache {
    #[inline(always)]
    pub fn read(&self, vm: &Vm, owner: Value, name: Gc<Str>) -> Option<Value> {
        self.entries().iter().filter(|entry| entry.name == name).find_map(|entry| entry.plan.read(vm, owner))
    }

    /// [`ReadPlan::read_indirect`] with the first entry that applies.
    #[inline(never)]
    pub fn read_indirect(&self, vm: &mut Vm, owner: Pointer, name: Gc<Str>) -> Option<Value> {
        self.entries()
            .iter()
            .filter(|entry| entry.name == name)
            .find_map(|entry| entry.plan.read_indirect(vm, owner, name))
    }

    /// Makes the cache cover this access, if it does not.
    pub fn respecialize(&mut self, vm: &mut Vm, owner: Value, name: Gc<Str>) {
        let applies = |vm: &mut Vm, plan: &ReadPlan| {
            plan.read(vm, owner).or_else(|| plan.read_indirect(vm, owner.as_native()?, name)).is_some()
        };
        if self.entries().iter().any(|entry| entry.name == name && applies(vm, &entry.plan)) {
            return;
        }
        match ReadPlan::find(vm, owner, name).filter(|plan| applies(vm, plan)) {
            Some(plan) => self.learn(Cached::new(name, plan, owner), |new, old| {
                new.name == old.name && (new.plan.updates(&old.plan) || new.is_for_same_table(old))
            }),
            None if has_members(vm, owner, Event::Index) => self.give_up(),
            None => self.fall_back(),
        }
    }
}

impl WriteCache {
    #[inline(always)]
    pub fn write(&self, vm: &mut Vm, owner: Value, name: Gc<Str>, value: Value) -> Option<()> {
        self.entries().iter().filter(|entry| entry.name == name).find_map(|entry| entry.plan.write(vm, owner, value))
    }

    /// [`WritePlan::write_indirect`] with the first entry that applies.
    #[inline(never)]
    pub fn write_indirect(&self, vm: &mut Vm, owner: Pointer, name: Gc<Str>, value: Value) -> Option<()> {
        let mut entries = self.entries().iter().filter(|entry| entry.name == name);
        entries.find_map(|entry| entry.plan.write_indirect(vm, owner, name, value))
    }

    /// Makes the cache cover this access, if it does not.
    pub fn respecialize(&mut self, vm: &mut Vm, owner: Value, name: Gc<Str>) {
        match WritePlan::find(vm, owner, name) {
            Some(_) if self.entries().iter().any(|entry| entry.name == name && entry.plan.matches(owner)) => {}
            Some(plan) => self.learn(Cached::new(name, plan, owner), |new, old| {
                new.name == old.name && new.is_for_same_table(old) && !matches!(old.plan, WritePlan::Add { .. })
            }),
            None if has_members(vm, owner, Event::NewIndex) => self.give_up(),
            None => self.fall_back(),
        }
    }
}
