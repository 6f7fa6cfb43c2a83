//! A perfect hash table of a native type's members, which compiled code probes when a member's name is computed.

use crate::interop::{Access, MemberPlan, find_member};
use crate::runtime::Vm;
use crate::types::TypeId;

/// A larger type is left to the general lookup, since the table grows with the square of its members.
const MOST_MEMBERS: usize = 128;
/// How many ways of reading a member the switch after the probe may have.
const MOST_ACCESSES: usize = 16;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Entry {
    /// The address of a permanent string, or zero.
    pub name: u64,
    pub offset: u32,
    /// An index into [`Directory::accesses`].
    pub access: u32,
}

/// A name's entry is at `(address * multiplier) >> shift`.
pub struct Directory {
    pub entries: Box<[Entry]>,
    pub multiplier: u64,
    pub shift: u32,
    pub accesses: Vec<Access>,
    /// The plan of one member. All check the receiver alike.
    pub plan: MemberPlan,
}

impl Directory {
    /// The members of `ty`, or of what it points at, that are `supported`.
    pub fn of(vm: &mut Vm, ty: TypeId, supported: impl Fn(&MemberPlan) -> bool) -> Option<Directory> {
        let record = vm.types.pointee(ty).unwrap_or(ty);
        let names: Vec<String> = vm.types.members(record).into_iter().map(|(name, _)| name.into()).collect();
        let (mut members, mut accesses, mut plan) = (Vec::new(), Vec::new(), None);
        for name in names.iter().take(MOST_MEMBERS) {
            let Some(member) = find_member(vm, ty, name.as_bytes()).filter(&supported) else {
                continue;
            };
            if !accesses.contains(&member.access) && accesses.len() < MOST_ACCESSES {
                accesses.push(member.access);
            }
            if let Some(access) = accesses.iter().position(|&known| known == member.access) {
                let name = vm.heap.permanent_name(name).address() as u64;
                members.push(Entry { name, offset: member.offset as u32, access: access as u32 });
                plan = Some(member);
            }
        }
        // With a quarter as many entries as pairs of members, about one multiplier in eight has no collision.
        let size = (members.len() * members.len() / 4).max(members.len() * 2).max(2).next_power_of_two();
        let (shift, plan) = (64 - size.ilog2(), plan?);
        (1..1000u64).map(|attempt| attempt.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1).find_map(|multiplier| {
            let mut entries = vec![Entry::default(); size].into_boxed_slice();
            for &member in &members {
                let replaced =
                    std::mem::replace(&mut entries[(member.name.wrapping_mul(multiplier) >> shift) as usize], member);
                (replaced.name == 0).then_some(())?;
            }
            Some(Directory { entries, multiplier, shift, accesses: accesses.clone(), plan })
        })
    }
}
