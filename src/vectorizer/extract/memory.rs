//! Loads and stores. Stores are held back to the end of the iteration, so later loads take their values from them.
//!
//! A load of a stepping address runs wherever its proof holds, not just where the script reaches it. That makes most
//! loads unconditional, and so part of a whole record.

use super::affine::Affine;
use super::speculative_loads::NativeRead;
use super::{Body, Leaf, Prelude, Step};
use crate::ir::kernel::{MemoryAccess, Order};
use crate::ir::{Alias, BinaryOp, MemoryKind, Op, Place, Type, Value};
use crate::vectorizer::{LocatedFailure, VectorizationFailure};

/// Addresses within this many strides of each other interleave in any strip, so they lie in one array.
const NEIGHBOURS: u64 = 4;

/// Fixed addresses this close share a parameter.
const NEARBY_BYTES: u64 = 256;

/// How deep in an address a checked index is looked for.
const INDEX_DEPTH: u32 = 5;

/// What a token says.
#[derive(Clone, Copy)]
pub struct Proof {
    /// The iterations in which it holds, unless it holds only within an inner loop.
    when: Option<Value>,
    /// It holds as soon as the prelude so far has passed.
    is_early: bool,
    /// It rests on control having come this far, as an access through a raw pointer does.
    is_pinned: bool,
}

impl Proof {
    pub fn at_launch(always: Value) -> Self {
        Self { when: Some(always), is_early: true, is_pinned: false }
    }
}

/// The accesses to one array whose addresses step together.
pub struct Stream {
    linear: Affine,
    pub alias: Alias,
    /// The address in the first iteration, and in each.
    pub base: Value,
    pub address: Value,
    pub stride: i64,
    pub accesses: Vec<MemoryAccess>,
}

#[derive(Clone, Copy)]
pub struct Store {
    /// Its address is a stream's.
    pub place: Place,
    pub value: Value,
    pub when: Value,
    pub origin: u32,
}

impl Body<'_> {
    /// The proof of a guard that has passed under `when`.
    pub(super) fn checked(&self, when: Value) -> Proof {
        Proof { when: (self.scope == 0).then_some(when), is_early: false, is_pinned: false }
    }

    pub(super) fn pinned(&self, when: Value) -> Proof {
        Proof { is_pinned: true, ..self.checked(when) }
    }

    /// What `token` says, for an instruction that runs under `when`.
    fn proof(&mut self, token: Value, when: Value) -> Proof {
        match self.proofs.get(&token) {
            Some(&proof) => proof,
            None if self.nest.is_outside(self.at, token) => Proof::at_launch(self.b.bool(true)),
            None => self.pinned(when),
        }
    }

    pub(super) fn both(&mut self, left: Proof, right: Proof) -> Proof {
        let when = left.when.zip(right.when).map(|(left, right)| self.and(left, right));
        Proof { when, is_early: left.is_early && right.is_early, is_pinned: left.is_pinned || right.is_pinned }
    }

    pub(super) fn join(&mut self, left: Value, right: Value, when: Value) -> Proof {
        let (left, right) = (self.proof(left, when), self.proof(right, when));
        self.both(left, right)
    }

    /// Records an access whose address steps, and returns it in terms of its stream, with the stride.
    fn record_access(&mut self, place: Place, writes: bool) -> Option<(Place, i64)> {
        let (place, mut linear) = (
            Place { alias: (self.nest.runtime.get_record_alias)(place.alias), part: 0, ..place },
            self.linear(place.address)?,
        );
        linear.constant = linear.constant.wrapping_add(place.offset.into());
        let reach = if linear.step == 0 { NEARBY_BYTES } else { NEIGHBOURS * linear.step.unsigned_abs() };
        let offset_in = |stream: &Stream| {
            let is_alike =
                (stream.alias, stream.stride, &stream.linear.terms) == (place.alias, linear.step, &linear.terms);
            let offset = i32::try_from(linear.constant.wrapping_sub(stream.linear.constant)).ok()?;
            (is_alike && u64::from(offset.unsigned_abs()) < reach).then_some(offset)
        };
        let found = self.streams.iter().enumerate().find_map(|(index, stream)| Some((index, offset_in(stream)?)));
        let (index, offset) = found.unwrap_or_else(|| {
            let (base, stride) = (self.start(&linear), linear.step);
            let address = self.leaf(Type::I64, Leaf::Address { base, stride });
            self.streams.push(Stream { linear, alias: place.alias, base, address, stride, accesses: Vec::new() });
            (self.streams.len() - 1, 0)
        });
        let (stream, mut position) = (&mut self.streams[index], self.stores.len());
        let place = Place { address: stream.address, offset, ..place };
        if writes {
            position = self.stores.iter().position(|store| store.place.is_same_memory(&place)).unwrap_or(position);
        }
        let access = MemoryAccess { offset: offset.into(), size: place.kind.size().into(), writes, position };
        if !stream.accesses.contains(&access) {
            stream.accesses.push(access);
        }
        Some((place, stream.stride))
    }

    /// The earlier store of this iteration to the bytes of `place`.
    fn earlier_store(&self, place: Place) -> Result<Option<usize>, VectorizationFailure> {
        let meets = |store: &Store| store.place.address == place.address && store.place.may_overlap(&place);
        let Some(index) = self.stores.iter().position(meets) else { return Ok(None) };
        let earlier = self.stores[index].place;
        let is_convertible = (earlier.kind == MemoryKind::F32) == (place.kind == MemoryKind::F32);
        if earlier.is_same_memory(&place) && is_convertible {
            Ok(Some(index))
        } else {
            Err(VectorizationFailure::PartialOverlap)
        }
    }

    /// The bits of `value` as the type that `kind` loads and stores.
    fn reinterpret(&mut self, value: Value, kind: MemoryKind) -> Value {
        match (self.b.ty(value), kind.ty()) {
            (Type::F64, Type::I64) => self.b.float_to_bits(value),
            (Type::I64, Type::F64) => self.b.bits_to_float(value),
            _ => value,
        }
    }

    pub(super) fn store(&mut self, place: Place, value: Value, when: Value) -> Result<(), VectorizationFailure> {
        if matches!(place.alias, Alias::Immutable | Alias::Volatile) {
            return Err(VectorizationFailure::OpaqueCall);
        } else if self.scope != 0 {
            return Err(VectorizationFailure::StoreInInnerLoop);
        }
        let (place, stride) = self.record_access(place, true).ok_or(VectorizationFailure::ScatteredStore)?;
        if stride.unsigned_abs() < place.kind.size().into() {
            return Err(if stride == 0 {
                VectorizationFailure::SharedStore
            } else {
                VectorizationFailure::CarriedDependence
            });
        }
        let mut store = Store { place, value, when, origin: self.b.origin() };
        match self.earlier_store(place)? {
            Some(index) => {
                let earlier = self.reinterpret(self.stores[index].value, place.kind);
                store.value = self.select(when, value, earlier);
                store.when = self.or(self.stores[index].when, when);
                self.stores[index] = store;
            }
            None => self.stores.push(store),
        }
        Ok(())
    }

    pub(super) fn load(&mut self, place: Place, token: Value, when: Value) -> Result<Value, VectorizationFailure> {
        if place.alias == Alias::Volatile {
            return Err(VectorizationFailure::OpaqueCall);
        }
        let proof = self.proof(token, when);
        if place.alias == Alias::Native && (self.varies(place.address) || !proof.is_early) {
            self.native_reads.push(NativeRead { token, is_pinned: proof.is_pinned, origin: self.b.origin() });
        }
        let Some((member, stride)) = self.record_access(place, false) else {
            let address = self.with_bounds(place.address, when, INDEX_DEPTH);
            let alias = (self.nest.runtime.get_record_alias)(place.alias);
            return Ok(self.read(Place { address, alias, ..place }, when, self.scope));
        };
        let is_early = proof.is_early || self.nest.is_exported && place.alias != Alias::Native;
        if stride == 0 && is_early && !self.varies(place.address) {
            let proof = self.b.always();
            let value = self.b.append(Op::Load { place, proof });
            self.prelude.push(Prelude::Load(value));
            return Ok(value);
        }
        let (condition, scope) = proof.when.map_or((when, self.scope), |safe| (safe, 0));
        let Some(index) = self.earlier_store(member)? else { return Ok(self.read(member, condition, scope)) };
        let store = self.stores[index];
        let stored = self.reinterpret(store.value, place.kind);
        let stored = self.b.narrow(place.kind, stored);
        if self.is_certain(store.when) || self.scope == 0 && self.implies(when, store.when) {
            return Ok(stored);
        }
        let old = self.read(member, condition, scope);
        Ok(self.b.select(store.when, stored, old))
    }

    /// Reads memory as it was before the iteration.
    fn read(&mut self, place: Place, when: Value, scope: usize) -> Value {
        if let Some(&value) = self.reads.get(&(place, when, scope)) {
            return value;
        }
        let value = self.leaf(place.kind.ty(), Leaf::Load { place, when });
        self.scopes[scope].steps.push(Step::Value(value));
        self.reads.insert((place, when, scope), value);
        value
    }

    /// `address`, with a mark on each part of it that a guard has bounded wherever `when` holds.
    fn with_bounds(&mut self, address: Value, when: Value, depth: u32) -> Value {
        if !self.varies(address) {
            return address;
        }
        let (mut scope, mut reached) = (self.scope, when);
        loop {
            for (value, limit, checked) in self.scopes[scope].bounds.clone() {
                if value == address && self.implies(reached, checked) {
                    return self.leaf(Type::I64, Leaf::Bounded { value, limit });
                }
            }
            if scope == 0 {
                break;
            }
            (scope, reached) = (self.scopes[scope].parent, self.scopes[scope].enter);
        }
        let Op::Binary { op: op @ (BinaryOp::Add | BinaryOp::Mul | BinaryOp::Shl), left, right } = *self.b.op(address)
        else {
            return address;
        };
        let Some(depth) = depth.checked_sub(1) else { return address };
        let marked = [left, right].map(|operand| self.with_bounds(operand, when, depth));
        if marked == [left, right] { address } else { self.b.binary(op, marked[0], marked[1]) }
    }

    /// How the iterations may run, going by the accesses that share a stream.
    pub(super) fn get_static_order(&self) -> Result<Order, LocatedFailure> {
        let mut known = Order::Any;
        for (position, store) in self.stores.iter().enumerate() {
            let own = MemoryAccess {
                offset: store.place.offset.into(),
                size: store.place.kind.size().into(),
                writes: true,
                position,
            };
            for stream in self.streams.iter().filter(|stream| stream.address == store.place.address) {
                let others =
                    stream.accesses.iter().filter(|access| (access.offset, access.size) != (own.offset, own.size));
                known = others.map(|&access| own.get_order(access, 0, stream.stride)).fold(known, Order::min);
            }
            if known == Order::Scalar {
                return Err(VectorizationFailure::CarriedDependence.at(store.origin));
            }
        }
        Ok(known)
    }
}
