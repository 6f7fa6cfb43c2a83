//! The module and its entry point: on a CPU a function that runs the loop, and on a GPU one that runs a part of it.

use super::lower::{Body, Operand, Run, type_name};
use super::{Export, GROUP_SIZE, Kind, Parameter};
use crate::ir::kernel::Reduction;
use crate::ir::{BinaryOp, CompareOp, Type};
use crate::target::{Isa, Machine, Target};

/// The least alignment that any target's C gives a 64-bit variable.
const WORD_ALIGNMENT: u32 = 4;

fn integer(number: i64) -> Operand {
    Operand::constant(Type::I64, number as u64)
}

/// The whole text of the `.ll` file.
pub fn module(export: &Export, target: &Target) -> String {
    let mut body = Body::new(target);
    let (mut signature, mut inputs) = (Vec::new(), Vec::new());
    export.parameters.iter().for_each(|parameter| inputs.push(receive(&mut body, &mut signature, parameter)));
    let (kind, trailer) = match target.is_gpu() {
        true => {
            work_item(&mut body, &mut signature, export, &inputs, target);
            ("amdgpu_kernel void", format!("\n!0 = !{{i32 {GROUP_SIZE}, i32 1, i32 1}}\n"))
        }
        false => {
            whole_loop(&mut body, &mut signature, export, &inputs);
            ("i64", String::new())
        }
    };
    let about: String = export.about.iter().map(|line| format!("; {line}").trim_end().to_owned() + "\n").collect();
    let (name, triple, signature, lines) = (&export.name, &target.triple, signature.join(", "), body.lines.join("\n"));
    let declarations: String = body.declarations.iter().map(|line| format!("{line}\n")).collect();
    let (attributes, size) = (attributes(target), if target.is_gpu() { " !reqd_work_group_size !0" } else { "" });
    format!(
        "{about}; The header beside this file describes the parameters.\n\n\
         target triple = \"{triple}\"\n\n\
         define {kind} @{name}({signature}) #0{size} {{\n{lines}\n}}\n\n\
         {declarations}\nattributes #0 = {{ nounwind{attributes} }}\n{trailer}"
    )
}

fn attributes(target: &Target) -> String {
    match (&target.machine, target.processor()) {
        (_, Some(name)) => {
            format!(r#" "target-cpu"="{name}" "amdgpu-flat-work-group-size"="{GROUP_SIZE},{GROUP_SIZE}""#)
        }
        // The x87 unit would round each result twice.
        (Machine::Cpu(Isa::Ia32), _) => r#" "target-features"="+sse2""#.into(),
        // Floats are passed in VFP registers, which the oldest ARM processors lack.
        (Machine::Cpu(Isa::Arm), _) if target.triple.ends_with("hf") => r#" "target-features"="+vfp2""#.into(),
        _ => String::new(),
    }
}

/// Adds a parameter to the signature, and returns it as a kernel takes it.
fn receive(body: &mut Body, signature: &mut Vec<String>, Parameter { name, kind, .. }: &Parameter) -> Operand {
    let declared = match kind {
        Kind::Pointer(_) => format!("{} %{name}", body.pointer_type()),
        Kind::Bool => format!("i32 %{name}"),
        _ => format!("{} %{name}", type_name(kind.ty())),
    };
    let operand = match kind {
        Kind::Pointer(alignment) => {
            Operand { zeros: alignment.ilog2(), ..body.value(Type::I64, format_args!("ptrtoint {declared} to i64")) }
        }
        Kind::Bool => body.value(Type::Bool, format_args!("icmp ne {declared}, 0")),
        _ => Operand::new(kind.ty(), format!("%{name}")),
    };
    signature.push(declared);
    operand
}

/// The state before any iteration, with zeros for what the picks start from.
fn fresh_state(export: &Export) -> Vec<Operand> {
    let words = export.kernel.reductions.iter().flat_map(|reduction| match reduction {
        Reduction::Fold { op, .. } => vec![integer(Reduction::identity(*op).unwrap_or_default())],
        Reduction::Pick { values, .. } => {
            values.iter().map(|&value| Operand::constant(export.kernel[value].ty, 0)).chain([integer(0)]).collect()
        }
    });
    words.collect()
}

fn whole_loop(body: &mut Body, signature: &mut Vec<String>, export: &Export, inputs: &[Operand]) {
    let mut state = fresh_state(export);
    let variables = || export.state.iter().enumerate().filter_map(|(word, it)| Some((word, &it.as_ref()?.name)));
    for (word, name) in variables() {
        let ty = state[word].ty;
        signature.push(format!("ptr %{name}"));
        state[word] = body.value(ty, format_args!("load {}, ptr %{name}, align {WORD_ALIGNMENT}", type_name(ty)));
    }
    let (reached, state) = iterate(body, export, inputs, integer(0), None, &state);
    for (word, name) in variables() {
        body.line(format_args!("store {}, ptr %{name}, align {WORD_ALIGNMENT}", state[word].typed()));
    }
    body.line(format_args!("ret i64 {reached}"));
}

/// Work-item `n` runs `chunk` iterations from `n * chunk`, and writes row `n`: how many it did, and then its state.
fn work_item(body: &mut Body, signature: &mut Vec<String>, export: &Export, inputs: &[Operand], target: &Target) {
    let (mut state, pointer) = (fresh_state(export), body.pointer_type());
    for (word, variable) in export.picked() {
        let first = receive(body, signature, variable);
        state[word] = body.reinterpret(&first, state[word].ty);
    }
    signature.extend(["i64 %chunk".into(), format!("{pointer} %rows")]);
    let coordinates = match target.machine {
        Machine::R600(_) => ["r600.read.tgid.x", "r600.read.tidig.x"],
        _ => ["amdgcn.workgroup.id.x", "amdgcn.workitem.id.x"],
    };
    let [group, member] = coordinates.map(|name| {
        let narrow = body.intrinsic(name, "i32", &[]);
        body.value(Type::I64, format_args!("zext i32 {narrow} to i64"))
    });
    let (leader, chunk) =
        (body.binary(BinaryOp::Mul, &group, &integer(GROUP_SIZE as i64)), Operand::new(Type::I64, "%chunk"));
    let item = body.binary(BinaryOp::Add, &leader, &member);
    let first = body.binary(BinaryOp::Mul, &item, &chunk);
    let end = body.binary(BinaryOp::Add, &first, &chunk);
    let (reached, state) = iterate(body, export, inputs, first.clone(), Some(end), &state);
    let done = body.binary(BinaryOp::Sub, &reached, &first);
    let row = format!("[{} x i64]", 1 + state.len());
    for (index, word) in [&done].into_iter().chain(&state).enumerate() {
        let cell = body.register(format_args!("getelementptr {row}, {pointer} %rows, i64 {item}, i64 {index}"));
        body.line(format_args!("store {}, {pointer} {cell}, align 8", word.typed()));
    }
    body.line("ret void");
}

/// Runs the setup, and then iterations from `first` until the loop's end, `end` or a failure. Returns the first
/// iteration that did not run, and the state.
fn iterate(
    body: &mut Body,
    export: &Export,
    inputs: &[Operand],
    first: Operand,
    end: Option<Operand>,
    state: &[Operand],
) -> (Operand, Vec<Operand>) {
    let [refused, header, stopped, done] = ["the.refusal", "the.loop", "the.stop", "the.end"];
    let mut setup = Run::new(&export.setup, inputs, integer(0), refused);
    body.statements(&mut setup, &export.setup.body);
    let arguments: Vec<Operand> = export.arguments.iter().map(|&id| setup.get(id).clone()).collect();
    let count = setup.get(export.count);
    let end = end.map_or(count.clone(), |end| body.binary(BinaryOp::Min, count, &end));

    let initial: Vec<&Operand> = [&first].into_iter().chain(state).collect();
    let (before, top) = (body.fall_into(header), body.lines.len());
    let current: Vec<Operand> = initial.iter().map(|it| body.future(it.ty)).collect();
    let has_more = body.compare(CompareOp::Lt, &current[0], &end);
    body.go_on_if(&has_more, stopped);
    let mut run = Run::new(&export.kernel, &arguments, current[0].clone(), stopped);
    body.statements(&mut run, &export.kernel.body);
    let mut next = body.commit(&run, &current[1..]);
    next.insert(0, body.binary(BinaryOp::Add, &current[0], &integer(1)));
    let latch = body.block.clone();
    body.line(format_args!("br label %{header}"));
    for (index, name) in current.iter().enumerate() {
        body.insert_phi(top + index, name, [(initial[index], &before), (&next[index], &latch)]);
    }

    body.start(refused);
    body.line(format_args!("br label %{done}"));
    body.start(stopped);
    body.fall_into(done);
    let mut last: Vec<Operand> = initial
        .iter()
        .zip(&current)
        .map(|(initial, current)| body.phi([(initial, refused), (current, stopped)]))
        .collect();
    (last.remove(0), last)
}
