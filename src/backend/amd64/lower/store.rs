//! Stores. Only the bytes that an iteration assigns are written, so other threads may own the rest.
//!
//! Members that touch are first merged in registers into units of up to 16 bytes. Units that fill their records go out
//! as whole vectors, and the others a lane at a time.

use iced_x86::Code;

use super::Lowering;
use crate::backend::amd64::machine::{Base, Condition, Flag, Operand, Operation, Reg};
use crate::backend::amd64::mask::Mask;
use crate::backend::amd64::plan::{Shape, Width};
use crate::backend::amd64::vector::{Lanes, Vectors};
use crate::backend::amd64::{BLOCK, Isa, forms};
use crate::ir::kernel::{Expr, Id, Store};
use crate::ir::{BinaryOp, MemoryKind};
use crate::target::kind::Kind;

/// How far apart the members of one group may lie. Lanes that are off write to this much of the workspace.
const GROUP_BYTES: i32 = 128;

/// Adjacent bytes of each lane's record, in registers.
struct Unit {
    offset: i32,
    size: usize,
    /// The bytes that a lane takes in a register. The unit is at their low end.
    element: usize,
    /// Each register, with the lane that its first block starts at.
    parts: Vec<(Reg, usize)>,
    /// How many lanes later each block starts than the one before.
    step: usize,
}

impl Unit {
    /// The register, the block and the byte there at which a lane's bytes start.
    fn locate(&self, lane: usize, blocks: usize) -> Option<(Reg, usize, usize)> {
        self.parts.iter().find_map(|&(part, first)| {
            let (block, slot) = (lane.checked_sub(first)? / self.step, (lane - first) % self.step);
            (block < blocks && slot < BLOCK / self.element).then_some((part, block, slot * self.element))
        })
    }
}

/// How many of `stores`, from the first, fill `size` bytes exactly without one crossing the middle of any half.
fn tiling(stores: &[Store], size: usize) -> Option<usize> {
    let first = stores.first()?.access;
    if first.kind.size() as usize >= size {
        return (first.kind.size() as usize == size).then_some(1);
    }
    let low = tiling(stores, size / 2)?;
    let touches = stores.get(low)?.access.offset == first.offset + size as i32 / 2;
    Some(low + tiling(&stores[low..], size / 2).filter(|_| touches)?)
}

impl Lowering<'_> {
    pub(super) fn stores(&mut self) {
        let mut stores = self.kernel.stores.clone();
        stores.sort_by_key(|store| (store.access.address, store.when, store.access.offset));
        let mut rest = &stores[..];
        while let Some(first) = rest.first() {
            let belongs = |store: &&Store| {
                (store.access.address, store.when) == (first.access.address, first.when)
                    && store.access.offset - first.access.offset < GROUP_BYTES - 8
            };
            let group;
            (group, rest) = rest.split_at(rest.iter().take_while(belongs).count());
            self.out.machine.origin = first.origin;
            self.store_group(group, first.access.address, first.when);
        }
    }

    fn store_group(&mut self, stores: &[Store], address: Id, when: Id) {
        let Shape::Strided(stride) = self.plan.shape(address) else { return };
        let (base, stride) = (self.scalar(address), stride as i32);
        if self.is_true(when) {
            let units = self.units(stores);
            return self.out.store_units(&units, base, stride);
        }
        let wanted = self.in_any_lane(when);
        let (scope, done) = (self.out.machine.scope(), self.out.machine.block([]));
        self.out.machine.jump_if(wanted.opposite(), done, &[]);
        let units = self.units(stores);
        if self.plan.is_varying(when) {
            let mask = self.mask(when, self.plan.width(when));
            if !self.out.store_with_mask_registers(&units, base, stride, &mask) {
                if units[0].size as i32 == stride {
                    let (partial, some_off) = (self.out.machine.block([]), self.out.any(&mask.not()));
                    self.out.machine.jump_if(some_off, partial, &[]);
                    let whole = self.out.machine.scope();
                    self.out.store_units(&units, base, stride);
                    self.out.machine.jump(done, &[]);
                    self.out.machine.leave(whole);
                    self.out.machine.enter(partial);
                }
                self.out.store_set_lanes(&units, base, stride, &mask);
            }
        } else {
            self.out.store_units(&units, base, stride);
        }
        self.out.machine.jump(done, &[]);
        self.out.machine.leave(scope);
        self.out.machine.enter(done);
    }

    fn units(&mut self, mut stores: &[Store]) -> Vec<Unit> {
        let mut units = Vec::new();
        while let Some((size, count)) =
            [16, 8, 4, 2, 1].into_iter().find_map(|size| Some((size, tiling(stores, size)?)))
        {
            let members;
            (members, stores) = stores.split_at(count);
            let largest = members.iter().map(|store| Width::holding(store.access.kind.size() * 8)).max();
            let computed = members.iter().map(|store| self.plan.width(store.value)).min();
            let narrowest = Width::ALL.into_iter().find(|&width| self.out.part_count(width) > 0);
            // Qwords that hold less than a dword would waste most of each instruction.
            let width = [largest, computed.min(Some(Width::Dword)), narrowest].into_iter().flatten().max();
            units.push(self.unit(members, size, width.unwrap_or(Width::Qword)));
        }
        units
    }

    /// Merges members that tile `size` bytes: within lanes of `width` by shifting, and beyond that by interleaving.
    fn unit(&mut self, members: &[Store], size: usize, width: Width) -> Unit {
        let offset = members[0].access.offset;
        if size > width.bytes() {
            let (low, high) = members.split_at(tiling(members, size / 2).unwrap_or(1));
            let (low, high) = (self.unit(low, size / 2, width), self.unit(high, size / 2, width));
            let halves = Width::holding(size as u32 * 4) as usize;
            let mut parts = Vec::new();
            for (&(low, first), &(high, _)) in low.parts.iter().zip(&high.parts) {
                parts.push((self.out.shuffle(forms::UNPACK_LOW[halves], low, &[high.into()]), first));
                parts.push((self.out.shuffle(forms::UNPACK_HIGH[halves], low, &[high.into()]), first + BLOCK / size));
            }
            return Unit { offset, size, element: size, parts, step: low.step };
        }
        let mut merged = self.member(&members[0], width, (members.len() > 1).then_some(0));
        for store in &members[1..] {
            let placed = self.member(store, width, Some((store.access.offset - offset) as u32 * 8));
            merged = self.out.commutative(forms::OR, &merged, &placed);
        }
        let firsts = (0..).step_by(self.out.lanes_per_part(width));
        let parts = merged.parts.iter().map(|&part| self.out.register(part)).zip(firsts).collect();
        Unit { offset, size, element: width.bytes(), parts, step: BLOCK / width.bytes() }
    }

    /// The bytes that a store writes, alone at bit `position` of each lane, or else at the bottom below anything.
    fn member(&mut self, store: &Store, width: Width, position: Option<u32>) -> Lanes {
        let bits = store.access.kind.size() * 8;
        let (value, from) = match self.kernel[self.plan.source(store.value)].expr {
            _ if store.access.kind == MemoryKind::F32 => {
                let doubles = self.lanes(store.value, Width::Qword);
                let singles = self.out.contract(forms::DOUBLE_TO_SINGLE, &doubles);
                (self.out.resize(&singles, width, false), 0)
            }
            Expr::Binary(BinaryOp::Shr | BinaryOp::Sar, value, count)
                if let Some(count) = self.plan.count(count)
                    && position.is_some()
                    && count + bits <= width.bits() =>
            {
                (self.lanes(value, width), count)
            }
            _ => (self.lanes(store.value, width), 0),
        };
        match position {
            Some(position) => self.out.move_bits(&value, from, bits, position),
            None => value,
        }
    }
}

impl Vectors {
    /// Writes lanes to the workspace.
    pub fn save(&mut self, offset: i32, lanes: &Lanes) {
        for (index, &part) in lanes.parts.iter().enumerate() {
            let (place, part) = (Base::Workspace.at(offset + (index * self.isa.bytes()) as i32), self.register(part));
            self.machine.effect(Operation::new(self.isa.pick(forms::STORE), &[place, part.into()]));
        }
    }

    /// Writes `size` bytes from `byte` of a block.
    fn store_piece(&mut self, place: Operand, block: Reg, byte: usize, size: usize) {
        let whole = |form| Operation::new(self.isa.pick(form), &[place, block.into()]);
        self.machine.effect(match (size, byte) {
            (BLOCK, _) => whole(forms::STORE_BLOCK),
            (8, 0) => whole(forms::STORE_FIRST_QWORD),
            (8, _) => whole(forms::STORE_SECOND_QWORD),
            (4, 0) => whole(forms::STORE_FIRST_DWORD),
            _ => {
                let code = self.isa.pick(forms::STORE_ELEMENT[size.ilog2() as usize]);
                Operation::new(code, &[place, block.into(), Operand::Byte((byte / size) as u8)])
            }
        });
    }

    /// Writes one lane's units to the record at `base + offset`.
    fn store_lane(&mut self, units: &[Unit], lane: usize, base: Reg, offset: i32) {
        for unit in units {
            if let Some((part, block, byte)) = unit.locate(lane, self.isa.bytes() / BLOCK) {
                let block = self.block(part, block);
                self.store_piece(Base::Register(base).at(offset + unit.offset), block, byte, unit.size);
            }
        }
    }

    fn store_units(&mut self, units: &[Unit], base: Reg, stride: i32) {
        let unit = &units[0];
        if unit.size as i32 != stride {
            return (0..self.strip).for_each(|lane| self.store_lane(units, lane, base, lane as i32 * stride));
        }
        let place = |lane: usize| Base::Register(base).at(unit.offset + lane as i32 * stride);
        for &(mut part, first) in &unit.parts {
            if unit.step * unit.size == BLOCK {
                self.machine.effect(Operation::new(self.isa.pick(forms::STORE), &[place(first), part.into()]));
                continue;
            }
            let used = BLOCK / unit.element * unit.size;
            if used < BLOCK {
                let pattern =
                    self.byte_pattern(|at| (at < used).then(|| at / unit.size * unit.element + at % unit.size));
                part = self.shuffle(forms::SHUFFLE_BYTES, part, &[pattern]);
            }
            for index in 0..self.isa.bytes() / BLOCK {
                let block = self.block(part, index);
                self.store_piece(place(first + index * unit.step), block, 0, used);
            }
        }
    }

    /// Lanes that are off write to the workspace instead, so there is no branch to mispredict.
    fn store_set_lanes(&mut self, units: &[Unit], base: Reg, stride: i32, mask: &Mask) {
        let width = mask.width();
        let discard = self.machine.reserve(GROUP_BYTES as usize) - units[0].offset;
        for (index, part) in self.mask_parts(mask).into_iter().enumerate() {
            let bits = self.mask_bits(width, part);
            for slot in 0..self.lanes_per_part(width) {
                let lane = index * self.lanes_per_part(width) + slot;
                let offset = lane as i32 * stride;
                let elsewhere = self.machine.op(Code::Lea_r64_m, Kind::Qword, &[Base::Workspace.at(discard - offset)]);
                let bit = Operand::Byte((slot * self.bits_per_lane(width)) as u8);
                let target =
                    self.machine.choose(Condition::new(Code::Bt_rm64_imm8, bits, bit, Flag::Below), base, elsewhere);
                self.store_lane(units, lane, target, offset);
            }
        }
    }

    /// Uses AVX-512's masked stores if the records are an array of single lanes, and returns whether they are.
    fn store_with_mask_registers(&mut self, units: &[Unit], base: Reg, stride: i32, mask: &Mask) -> bool {
        let unit = &units[0];
        if self.isa != Isa::Avx512 || unit.size as i32 != stride || unit.step * unit.element != BLOCK {
            return false;
        }
        let width = Width::holding(unit.element as u32 * 8);
        let family = match unit.size {
            size if size == unit.element => forms::STORE_MASKED,
            1 => forms::STORE_LOW_BYTES,
            _ => forms::STORE_LOW_WORDS,
        };
        let mask = self.resize_mask(mask, width);
        for (&(part, first), mask) in unit.parts.iter().zip(self.mask_parts(&mask)) {
            let place = Base::Register(base).at(unit.offset + first as i32 * stride);
            let store = Operation::new(self.isa.pick(family[width as usize]), &[place, part.into()]);
            self.machine.effect(store.masked(mask, false));
        }
        true
    }
}
