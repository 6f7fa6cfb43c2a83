//! The C header: the entry point and what its parameters mean, and for a GPU how to gather the work-items' results.

use std::fmt::Write;

use super::{Export, GROUP_SIZE, Kind, Parameter};
use crate::ir::kernel::Reduction;
use crate::ir::{BinaryOp, CompareOp};
use crate::target::Target;

/// What C and C++ reserve or commonly define, and the names that the header uses itself.
const TAKEN: &str = "alignas alignof and_eq asm assert auto bitand bitor bool case catch char class compl complex concept \
    const consteval constexpr constinit continue decltype default delete double enum errno explicit export extern \
    float friend i386 inline int linux long mutable namespace new noexcept not_eq nullptr operator or_eq powerpc PPC \
    private protected public register requires restrict short signed sizeof sparc static struct switch template this \
    throw try typedef typeid typename typeof union unix unsigned using virtual void volatile xor xor_eq NULL \
    break do else false for goto if return true while and not or int64_t uint64_t \
    chunk rows work_items";

/// The nearest name that is free for use in C, C++ and LLVM.
pub fn identifier(text: &str) -> String {
    let name: String = text.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    if name.starts_with(|c: char| c.is_ascii_digit()) || name.starts_with("__") || name.is_empty() {
        format!("lua{name}")
    } else if TAKEN.split(' ').any(|taken| taken == name) {
        name + "_"
    } else {
        name
    }
}

fn c_type(kind: Kind) -> &'static str {
    match kind {
        Kind::Integer => "int64_t ",
        Kind::Float => "double ",
        Kind::Bool => "int ",
        Kind::Pointer(_) => "void *",
    }
}

fn by_value(parameter: &Parameter) -> (String, String) {
    (format!("{}{}", c_type(parameter.kind), parameter.name), parameter.about.clone())
}

fn by_reference(variable: &Parameter) -> (String, String) {
    (format!("{}*{}", c_type(variable.kind), variable.name), format!("{}, before and after the loop", variable.about))
}

/// A parameter list with a comment on each line. `end` follows it.
fn parameter_list(parameters: &[(String, String)], end: &str) -> String {
    let width = parameters.iter().map(|parameter| parameter.0.len() + 1 + end.len()).max().unwrap_or(0);
    let lines = parameters.iter().enumerate().map(|(index, (declaration, about))| {
        let is_last = index + 1 == parameters.len();
        let declaration = if is_last { format!("{declaration}){end}") } else { format!("{declaration},") };
        format!("\n    {declaration:width$} // {about}")
    });
    if parameters.is_empty() { format!("(void){end}") } else { format!("({}", lines.collect::<String>()) }
}

pub fn header(export: &Export, target: &Target) -> String {
    let about: String = export.about.iter().map(|line| format!("// {line}").trim_end().to_owned() + "\n").collect();
    let (guard, declarations) = (format!("TRUFA_{}_H", export.name), &export.declarations);
    let entry = if target.is_gpu() { for_gpu(export) } else { for_cpu(export) };
    format!(
        "{about}\n#ifndef {guard}\n#define {guard}\n\n#include <stdbool.h>\n#include <stdint.h>\n\n\
         #ifdef __cplusplus\nextern \"C\" {{\n#endif\n\n\
         {declarations}{entry}\n\
         #ifdef __cplusplus\n}}\n#endif\n\n#endif\n"
    )
}

const STOPS: &str = "\
// The loop stops short at an iteration that would raise an error, leave by `break` or `return`, or take a branch that
// the script had not taken when this was written. That iteration has no effect. Some checks are made once for all
// iterations, and then none runs. Bytes that the loop assigns must not be reached through a second parameter.";

fn for_cpu(export: &Export) -> String {
    let variables = export.state.iter().flatten().map(by_reference);
    let parameters: Vec<_> = export.parameters.iter().map(by_value).chain(variables).collect();
    format!(
        "// Runs the loop, and returns how many iterations it did. Link with -lm.\n//\n{STOPS}\nint64_t {}{}\n",
        export.name,
        parameter_list(&parameters, ";")
    )
}

fn for_gpu(export: &Export) -> String {
    let name = &export.name;
    let starts = export
        .picked()
        .map(|(_, it)| by_value(&Parameter { about: format!("{}, before the loop", it.about), ..it.clone() }));
    let own = [
        ("int64_t chunk".into(), "how many iterations each work-item runs; 1 is usual".into()),
        (format!("struct {name}_row *rows"), "room for a row from each work-item".into()),
    ];
    let parameters: Vec<_> = export.parameters.iter().map(by_value).chain(starts).chain(own).collect();
    let members: String =
        parameters.iter().map(|(declaration, about)| format!("  {declaration}; // {about}\n")).collect();
    let words = export.state.iter().enumerate().map(|(word, variable)| match variable {
        Some(variable) => format!("  {}{};\n", c_type(variable.kind), variable.name),
        None => format!("  int64_t trufa_picked_{word};\n"),
    });
    let (words, upper) = (words.collect::<String>(), name.to_uppercase());
    let gathered = [
        (format!("const struct {name}_row *rows"), "copied back from the device".to_owned()),
        ("int64_t work_items".into(), "how many were launched".into()),
        ("int64_t chunk".into(), "as in the launch".into()),
    ];
    let gathered: Vec<_> = gathered.into_iter().chain(export.state.iter().flatten().map(by_reference)).collect();
    let (gathered, merges) = (parameter_list(&gathered, ""), merges(export));
    format!(
        r#"// Launch the kernel in one dimension, in groups of this size. Work-item n runs `chunk` iterations from
// n * chunk, as far as the loop goes. No iteration may touch bytes that another one assigns.
#define {upper}_KERNEL "{name}"
#define {upper}_GROUP_SIZE {GROUP_SIZE}

// What one work-item did.
struct {name}_row {{
  int64_t trufa_iterations;
{words}}};

// The kernel's arguments, in order. The pointers are the device's.
struct {name}_arguments {{
{members}}};

// Gathers the rows on the host, and returns how many leading iterations were done.
//
{STOPS}
// After a stop, the work-items beyond it have made their stores all the same.
static inline int64_t {name}_finish{gathered}
{{
  int64_t trufa_done = 0;
  for (; work_items > 0; work_items--, rows++) {{
{merges}    trufa_done += rows->trufa_iterations;
    if (rows->trufa_iterations < chunk) break;
  }}
  return trufa_done;
}}
"#
    )
}

/// The statements that take a row's state into the variables, as [`Kernel::merge`](crate::ir::kernel::Kernel::merge) does.
fn merges(export: &Export) -> String {
    let mut text = String::new();
    for (reduction, words) in export.kernel.state_layout() {
        let variables: Vec<&Parameter> = export.state[words.clone()].iter().flatten().collect();
        let Some(Parameter { name: key, .. }) = variables.first() else { continue };
        _ = match reduction {
            Reduction::Fold { op, .. } => match op {
                BinaryOp::Add => writeln!(text, "    *{key} = (int64_t)((uint64_t)*{key} + (uint64_t)rows->{key});"),
                BinaryOp::Min => writeln!(text, "    if (rows->{key} < *{key}) *{key} = rows->{key};"),
                BinaryOp::Max => writeln!(text, "    if (rows->{key} > *{key}) *{key} = rows->{key};"),
                BinaryOp::And => writeln!(text, "    *{key} &= rows->{key};"),
                BinaryOp::Or => writeln!(text, "    *{key} |= rows->{key};"),
                _ => writeln!(text, "    *{key} ^= rows->{key};"),
            },
            Reduction::Pick { rule, .. } => {
                let beats = rule.map_or(String::new(), |rule| {
                    let (left, right) = rule.order(format!("rows->{key}"), format!("*{key}"));
                    format!(
                        " && {left} {} {right}",
                        if matches!(rule.op, CompareOp::Lt | CompareOp::FLt) { "<" } else { "<=" }
                    )
                });
                let copies: String = variables.iter().map(|it| format!("      *{0} = rows->{0};\n", it.name)).collect();
                writeln!(text, "    if (rows->trufa_picked_{}{beats}) {{\n{copies}    }}", words.end - 1)
            }
        };
    }
    text
}
