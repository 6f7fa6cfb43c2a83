//! Tells profilers and listings what a piece of machine code is: our own sampler, `perf`, and `--emit asm`.

#![expect(unsafe_code)]

use std::io::Write;

use super::code::{CompiledCode, Layout};
use super::job::Output;
use crate::backend::origins::Origins;
use crate::heap::Value;
use crate::ir::HOISTED;
use crate::nodes::ProtoRef;
use crate::platform::files::open_private_log;
use crate::runtime::{CodeMap, Inlining, Location, Printable, Running, Script, Site, Tier, Vm};

/// Each piece of an output's code with its origins, and the origin of its loop if it is a kernel.
fn pieces(output: &Output) -> impl Iterator<Item = (&[u8], Origins, Option<u32>)> {
    let kernels = output
        .loops
        .iter()
        .filter_map(|outcome| Some((outcome.dispatcher.as_ref()?.cpu_kernel().ok()?, outcome.origin)));
    let programs = kernels.flat_map(|(kernel, origin)| {
        kernel.variants.iter().map(move |variant| (variant.program.code(), variant.program.origins(), Some(origin)))
    });
    programs.chain([(output.code.bytes(), output.code.origins().clone(), None)])
}

/// The unit is valid, so all its functions are alive.
pub fn tell_sampler(vm: &mut Vm, unit: &CompiledCode, output: &Output) {
    fn get_site((proto, node): &(ProtoRef, usize)) -> &Site {
        &proto.tree().expect("it was compiled").nodes[*node].site
    }
    let frames = unit.layout().origins.iter().map(|origin| {
        // As in a traceback, a function that has made a tail call is gone.
        let callers = origin.around.callers.iter().copied().filter(|caller| !get_site(caller).is_tail_call());
        callers.chain([(origin.proto, origin.node)]).map(|at| vm.sampled_place(&**at.0, get_site(&at))).collect()
    });
    let inlining: Inlining = frames.collect();
    for (code, origins, kernel) in pieces(output) {
        vm.map_code(CodeMap {
            addresses: code.as_ptr_range().start.addr()..code.as_ptr_range().end.addr(),
            origins: origins.when_interrupted(code),
            inlining: inlining.clone(),
            tier: if kernel.is_some() { Tier::Vector } else { Tier::Scalar },
        });
    }
    _ = unit.inlining.set(inlining);
}

/// The sample point after a call.
///
/// # Safety
/// The unit's code is running in the frame at `base`, and has just made that call from `origin`.
pub unsafe extern "C" fn on_samples(vm: &mut Vm, base: *mut Value, unit: &CompiledCode, origin: usize) {
    let number = origin as u32 & !HOISTED;
    let origin = &unit.layout().origins[number as usize];
    // If the frame has ended, a result is in place of its link. The caller's point comes next.
    if let Some(inlining) = unit.inlining.get().filter(|_| !origin.is_entry && !origin.may_end_frame) {
        let mut loops = unit.output.get().into_iter().flat_map(|output| &output.loops);
        let is_launch = loops.any(|outcome| outcome.origin == number && outcome.dispatcher.is_some());
        let tier = if is_launch { Tier::Vector } else { Tier::Scalar };
        let callee = |vm: &Vm| origin.node().native_callee(vm, &origin.proto);
        // SAFETY: the caller's promise, and the frame has not ended.
        unsafe { vm.sample_frame(base, std::ptr::null(), Running::Compiled(inlining, number, tier), &callee) };
    }
}

/// Adds the unit's code to the file in which `perf` looks for the names of generated code.
pub fn tell_perf(unit: &CompiledCode, output: &Output) {
    let mut lines = String::new();
    for (code, _, kernel) in pieces(output) {
        let (proto, kind, line) = match (kernel.map(|origin| &unit.layout().origins[origin as usize]), unit.header) {
            (Some(edge), _) => (edge.proto, " [kernel]", edge.loop_line()),
            (None, Some(header)) => (unit.proto, " [loop]", unit.proto.tree().map_or(0, |tree| tree.lines[header])),
            (None, None) => (unit.proto, "", unit.proto.first_line()),
        };
        let (name, location) = (Printable(proto.name()), proto.location(line));
        lines += &format!("{:x} {:x} {name} ({location}){kind}\n", code.as_ptr().addr(), code.len());
    }
    // `perf` looks nowhere else.
    let path = format!("/tmp/perf-{}.map", std::process::id());
    if let Err(error) = open_private_log(path.as_ref()).and_then(|mut file| file.write_all(lines.as_bytes())) {
        eprintln!("trufa: cannot write {path}: {error}");
    }
}

/// For each origin, its place and the text of its line.
pub fn source_lines(layout: &Layout) -> Vec<String> {
    let quoted = |(location, text): (Location, String)| format!("{location}: {}", Printable(&text));
    layout.origins.iter().map(|origin| (origin.location(), origin.proto.quote(origin.line()))).map(quoted).collect()
}
