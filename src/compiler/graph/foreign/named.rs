//! Members of native data by computed names.
//!
//! The code probes a table of the type's members, and switches on how the one found is accessed. The probe is pure, so
//! it leaves any loop in which the name does not change.

use std::mem::offset_of;

use super::access::{is_supported, locate_record, read_member, write_member};
use super::encode::encode_scalar;
use crate::compiler::code::{Directory, DirectoryEntry};
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{check, continue_at_next, expect_type, finish_with, resume, suspend};
use crate::compiler::graph::decline::{Lowering, OrDecline};
use crate::compiler::graph::state::{Partition, Path};
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::heap::Value;
use crate::interop::{Access, MemberPlan, find_member};
use crate::ir::{Alias, BinaryOp, Edge, MemoryKind};
use crate::nodes;
use crate::pointer::Region;
use crate::types::{ScalarKind, TypeId};

/// A member that has been found, on the path for its kind of access.
struct FoundMember {
    access: Access,
    owner: MaterializedValue,
    address: V,
    proof: V,
}

fn find_constant_member(graph: &mut GraphBuilder, ty: TypeId, key: AbstractValue) -> Option<MemberPlan> {
    let name = graph.as_constant(key).and_then(Value::as_string)?;
    find_member(graph.vm, ty, graph.get_bytes(name))
}

pub fn read_named(
    graph: &mut GraphBuilder,
    owner: AbstractValue,
    ty: TypeId,
    key: AbstractValue,
    to: nodes::Slot,
) -> Lowering {
    if let Some(plan) = find_constant_member(graph, ty, key) {
        return read_member(graph, owner, plan, &|graph, value| finish_with(graph, to, value));
    }
    let directory = Directory::of(graph.vm, ty, |member| is_supported(member.access, member.offset)).or_decline()?;
    // Integers and floats stay apart through the next node, which is likely to use the value.
    let kinds = [(); 2].map(|()| Partition { id: graph.create_id(), until: graph.frame().index + 1 });
    probe_directory(graph, directory, owner, key, Region::READ, |graph, found| {
        let value = graph.b.load_native(found.access, found.owner, found.address, 0, found.proof);
        if graph.frame().partition.id == 0 && graph.may_speculate() {
            graph.frame_mut().partition = kinds[usize::from(value.ty == Ty::FLOAT)];
        }
        _ = finish_with(graph, to, value);
    })
}

/// With a name that is not constant, only for a number.
pub fn write_named(
    graph: &mut GraphBuilder,
    owner: AbstractValue,
    ty: TypeId,
    key: AbstractValue,
    value: AbstractValue,
) -> Lowering {
    if let Some(plan) = find_constant_member(graph, ty, key) {
        return write_member(graph, owner, plan, value).and_then(|()| continue_at_next(graph));
    }
    let takes_numbers = |member: &MemberPlan| match member.access {
        _ if !member.writable || !is_supported(member.access, member.offset) => false,
        Access::Scalar(scalar) => scalar.kind != ScalarKind::Bool,
        Access::BitField(field) => !field.is_bool,
        _ => false,
    };
    let (directory, value) =
        (Directory::of(graph.vm, ty, takes_numbers).or_decline()?, expect_type(graph, value, Ty::NUMBER)?);
    probe_directory(graph, directory, owner, key, Region::WRITE, |graph, found| {
        let bits = encode_scalar(graph, found.access, value).expect("it takes a number");
        graph.b.store_native(found.access, found.address, 0, bits, found.proof);
        graph.state.record_side_effect();
        _ = continue_at_next(graph);
    })
}

/// Has `access` end a path for each kind of member.
fn probe_directory(
    graph: &mut GraphBuilder,
    directory: Directory,
    owner: AbstractValue,
    key: AbstractValue,
    need: u8,
    mut access: impl FnMut(&mut GraphBuilder, FoundMember),
) -> Lowering {
    let name = expect_type(graph, key, Ty::STRING)?;
    let owner = expect_type(graph, owner, Ty::native(directory.plan.ty))?;
    let proof = locate_record(graph, owner.into(), directory.plan, need)?.proof;
    let spread = graph.b.binary_imm(BinaryOp::Mul, name.payload, directory.multiplier as i64);
    let index = graph.b.binary_imm(BinaryOp::Shr, spread, directory.shift.into());
    let offset = graph.b.binary_imm(BinaryOp::Mul, index, size_of::<DirectoryEntry>() as i64);
    let table = graph.b.embed_address(directory.entries.as_ptr());
    let (entry, always) = (graph.b.add(table, offset), graph.b.always());
    let found = graph.b.load_word(entry, offset_of!(DirectoryEntry, name) as i32, Alias::Immutable, always);
    let is_member = graph.b.eq(found, name.payload);
    let member = check(graph, is_member);
    let [offset, case] = [offset_of!(DirectoryEntry, offset), offset_of!(DirectoryEntry, access)]
        .map(|part| graph.b.load(MemoryKind::U32, entry, part as i32, Alias::Immutable, always));
    let (address, proof) = (graph.b.add(owner.payload, offset), graph.b.join(proof, member));

    let blocks: Vec<_> = directory.accesses.iter().map(|_| graph.b.create_block()).collect();
    let cases = blocks.iter().enumerate().skip(1).map(|(index, &block)| (index as i64, Edge::from(block)));
    graph.b.switch(case, cases.collect(), blocks[0]);
    let start = suspend(graph);
    for (&kind, block) in directory.accesses.iter().zip(blocks) {
        resume(graph, Path { block, ..start.clone() });
        let pinned = graph.b.pin();
        let proof = graph.b.join(proof, pinned);
        access(graph, FoundMember { access: kind, owner, address, proof });
    }
    graph.layout.directories.push(directory);
    Ok(())
}
