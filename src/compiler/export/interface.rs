//! Turns an extracted kernel into a function of the script's own variables, with the checks that it rests on.

use std::collections::BTreeSet;

use hashbrown::{HashMap, HashSet};

use super::inputs::{Aspect, Holder, Input, Inputs, Obstacle, Setup, without_cast};
use super::records::Records;
use super::unused_name;
use crate::backend::llvm::{Export, Kind, Parameter};
use crate::compiler::code::Layout;
use crate::compiler::code::variables::{Sort, Variable};
use crate::ir::kernel::{KernelBuilder, Reduction};
use crate::ir::{BinaryOp, Block, Function, HOISTED, Op, Terminator, UnaryOp, Value};
use crate::target::Target;
use crate::types::Types;
use crate::vectorizer::{Extraction, Limit, LoopNest, Prelude, Resume};

pub const USES_TABLES: &str = "it works on Lua's own tables or strings, and C can pass only native data";
const UNNAMED: &str = "it uses a value that no variable holds when it starts";
const OTHER_TYPES: &str = "it was compiled for variables of several types";

fn reason(obstacle: Obstacle) -> &'static str {
    if obstacle == Obstacle::Runtime { USES_TABLES } else { UNNAMED }
}

/// A loop that has a kernel.
pub struct Candidate<'a> {
    /// The function as it was built, and as it is now.
    pub built: &'a Function,
    pub function: &'a Function,
    pub layout: &'a Layout,
    pub nest: &'a LoopNest,
    pub header: Block,
    pub preheader: Block,
    pub origin: u32,
    pub extraction: &'a Extraction,
}

/// What holds whenever the loop starts.
#[derive(Clone, Copy)]
struct Condition {
    value: Value,
    holds: bool,
    /// The loop itself checks it, ahead of its first iteration.
    is_own: bool,
    origin: u32,
}

impl Candidate<'_> {
    /// The variables in scope, and the values that their parts are listed among.
    fn variables(&self) -> Option<(&[Variable], &[Value])> {
        let exit = self.function[self.preheader].insts.iter().rev().find_map(|&inst| match self.function.op(inst) {
            Op::LoopEntry { exit, .. } => Some(&self.function[*exit]),
            _ => None,
        })?;
        Some((self.layout.names.variables.get(&exit.id)?, &exit.values))
    }

    /// What becomes of a word that the builder gave the loop's header.
    fn resume(&self, word: Value) -> Option<Resume> {
        let (word, params) = (without_cast(self.function, word), &self.function[self.header].params);
        params.iter().position(|&param| param == word).map(|position| self.extraction.resumes[position])
    }

    /// Names the inputs, and returns notes on the variables that step, which follow from the count of iterations.
    fn name_inputs(&self, inputs: &mut Inputs, variables: &[Variable], listed: &[Value]) -> Vec<String> {
        let (mut ranges, mut notes) = (Vec::new(), Vec::new());
        for variable in variables {
            let (name, first) = (&variable.name, self.function.as_int(listed[variable.listed.payload]));
            let resume = self.resume(variable.at_header.payload);
            match (resume, first) {
                _ if variable.is_limit => {
                    ranges.push((variable, (format!("{name}_last"), format!("the last value of `{name}`"))));
                }
                (Some(Resume::Step(_)), Some(first)) => notes.push(format!("`{name}` starts at {first}.")),
                (Some(Resume::Step(_)), None) => {
                    ranges.push((variable, (format!("{name}_first"), format!("the first value of `{name}`"))));
                }
                (Some(Resume::State(_)), _) => {}
                _ => inputs.add_variable(variable, listed, (name.clone(), format!("`{name}`")), false),
            }
            if let Some(Resume::Step(step)) = resume.filter(|_| !variable.is_limit) {
                let step = self.function.as_int(step).map_or("the same amount".into(), |step| step.to_string());
                notes.push(format!("Each iteration adds {step} to `{name}`."));
            }
        }
        ranges.retain(|(variable, _)| !inputs.can_express(listed[variable.listed.payload]));
        ranges.into_iter().for_each(|(variable, names)| inputs.add_variable(variable, listed, names, true));
        inputs.add_neighbours(variables.iter().map(|variable| listed[variable.listed.payload]));
        notes
    }

    /// The guards and branches on every way to the loop, in order, and then the kernel's own checks.
    fn conditions(&self) -> Vec<Condition> {
        let (function, cfg) = (self.function, &self.nest.cfg);
        let mut blocks: Vec<Block> = std::iter::successors(Some(self.preheader), |&it| cfg.dominator(it)).collect();
        blocks.reverse();
        let mut conditions = Vec::new();
        for block in blocks {
            if let [from] = *cfg.predecessors(block)
                && let Terminator::Branch { condition: value, ref if_true, .. } = function[from].terminator
            {
                let (holds, origin) = (if_true.block == block, function[from].origin);
                conditions.push(Condition { value, holds, is_own: false, origin });
            }
            for &inst in &function[block].insts {
                if let Op::Guard { condition: value, .. } = *function.op(inst) {
                    let origin = function[inst].origin;
                    conditions.push(Condition { value, holds: true, is_own: origin & HOISTED != 0, origin });
                }
            }
        }
        let own = self.extraction.prelude.iter().filter_map(|step| match *step {
            Prelude::Check(value) | Prelude::IsBounded(value) => {
                Some(Condition { value, holds: true, is_own: true, origin: self.origin })
            }
            Prelude::Load(_) => None,
        });
        conditions.into_iter().chain(own).collect()
    }

    /// The conditions to check, each with whether it must hold. It adds what they need to `used`.
    ///
    /// The optimizer may have relied on any of them. Those from the loop's own text are checked, even if that takes more
    /// inputs, and the others if they are about nothing but the inputs.
    fn checks(&self, inputs: &mut Inputs, used: &mut BTreeSet<Input>) -> Result<Vec<(Value, bool)>, &'static str> {
        let mut candidates = Vec::new();
        for Condition { value, holds, is_own, origin } in self.conditions() {
            let is_inside = inputs.is_inside(origin);
            let needs = match inputs.needs(value) {
                Ok(needs) => needs,
                Err(Obstacle::Unnamed) if is_own && is_inside => return Err(UNNAMED),
                Err(_) => continue,
            };
            let is_general = !needs.reads_memory && needs.inputs.iter().all(|it| !inputs.holders[it.0].is_range);
            if is_inside && is_own && needs.is_false {
                return Err(OTHER_TYPES);
            } else if is_inside && (is_own || is_general) {
                used.extend(&needs.inputs);
            } else if !is_general {
                continue;
            }
            candidates.push((value, holds, needs.inputs));
        }
        candidates.retain(|(.., needed)| !needed.is_empty() && needed.is_subset(used));
        Ok(candidates.into_iter().map(|(value, holds, _)| (value, holds)).collect())
    }

    /// Whether the limit is a `for` loop's own test, which follows the whole of its last iteration.
    fn ends_after_body(&self, limit: &Limit) -> bool {
        let test = limit.exit.and_then(|block| self.function[block].terminator.operand());
        test.is_some_and(|test| matches!(self.function.op(test), Op::LoopMore { .. }))
    }

    /// The word of the state that a header's value is, with the constant that a pick replaces it by, if there is one.
    fn state_word(&self, value: Value) -> Option<(usize, Option<u64>)> {
        let (Some(Resume::State(word)), kernel) = (self.resume(value), &self.extraction.loop_kernel.kernel) else {
            return None;
        };
        let replacement = kernel.state_layout().find_map(|(reduction, words)| match reduction {
            Reduction::Pick { values, .. } if words.contains(&word) => kernel.constant(values[word - words.start]),
            _ => None,
        });
        Some((word, replacement))
    }

    /// The variable that each word of the kernel's state is.
    fn state(&self, variables: &[Variable], taken: &mut HashSet<String>) -> Option<Vec<Option<Parameter>>> {
        let (mut state, mut covered) = (vec![None; self.extraction.loop_kernel.kernel.state_words()], HashSet::new());
        for Variable { name, at_header: parts, sort, .. } in variables {
            let value = if *sort == Some(Sort::Bool) { parts.detail.unwrap_or(parts.tag) } else { parts.payload };
            let (value, tag) = (self.state_word(value), self.state_word(parts.tag));
            // A variable that the loop only ever assigns one kind of number is that kind in C.
            let assigned = [Sort::Integer, Sort::Float]
                .into_iter()
                .find(|it| value.is_some() && tag.is_some_and(|(_, replacement)| replacement == Some(it.tag())));
            let (kind, about) = match sort.or(assigned) {
                Some(Sort::Integer) => (Kind::Integer, format!("`{name}`")),
                Some(Sort::Float) => (Kind::Float, format!("`{name}`")),
                Some(Sort::Bool) => (Kind::Integer, format!("`{name}` as 0 or 1")),
                None => (Kind::Integer, format!("the bits of `{name}` as a number")),
                Some(_) => continue,
            };
            covered.extend(value.into_iter().chain(tag).map(|(word, _)| word));
            if let Some((word, _)) = value {
                state[word] = Some(Parameter { name: unused_name(taken, name), kind, about });
            }
            if let Some((word, _)) = tag.filter(|_| assigned.is_none()) {
                let about = format!("the type of `{name}` (0 nil, 1 false, 2 true, 3 integer, 4 float)");
                let name = unused_name(taken, &format!("{name}_type"));
                state[word] = Some(Parameter { name, kind: Kind::Integer, about });
            }
        }
        let is_covered = |resume: &Resume| !matches!(resume, Resume::State(word) if !covered.contains(word));
        self.extraction.resumes.iter().all(is_covered).then_some(state)
    }

    /// `name` is the entry point's, and `place` says where the loop is.
    pub fn export(&self, types: &Types, target: &Target, name: String, place: &str) -> Result<Export, &'static str> {
        let Extraction { loop_kernel, arguments, limits, .. } = self.extraction;
        let (variables, listed) = self.variables().ok_or(UNNAMED)?;
        let mut inputs =
            Inputs::new(self.built, self.function, self.layout, &self.layout.origins[self.origin as usize]);
        let notes = self.name_inputs(&mut inputs, variables, listed);
        let mut used = BTreeSet::new();
        for value in arguments.iter().copied().chain(limits.iter().map(|limit| limit.exact)) {
            used.extend(inputs.needs(value).map_err(reason)?.inputs);
        }
        let checks = self.checks(&mut inputs, &mut used)?;

        let (mut records, mut taken) = (Records::new(types, target, &name), HashSet::new());
        let (mut builder, mut nodes, mut parameters) = (KernelBuilder::default(), HashMap::new(), Vec::new());
        for &(holder, aspect) in &used {
            let described = parameter(&inputs.holders[holder], aspect, &mut records);
            nodes.insert((holder, aspect), (builder.parameter(described.kind.ty()), described.kind.ty()));
            parameters.push(Parameter { name: unused_name(&mut taken, &described.name), ..described });
        }
        let mut setup = Setup { inputs: &inputs, builder, parameters: nodes, nodes: HashMap::new() };
        for (value, holds) in checks {
            let condition = setup.node(value);
            let fails = if holds { setup.builder.unary(UnaryOp::Not, condition) } else { condition };
            setup.builder.fail(fails);
        }
        let mut count = setup.builder.int(i64::MAX);
        for limit in limits {
            let exact = setup.node(limit.exact);
            let allowed = setup.plus(exact, self.ends_after_body(limit).into());
            count = setup.builder.binary(BinaryOp::Min, count, allowed);
        }
        let arguments = arguments.iter().map(|&argument| setup.node(argument)).collect();
        let title = format!("The loop at {}, for {target}. Trufa wrote this file.", place.escape_debug());
        Ok(Export {
            about: [title].into_iter().chain(notes).collect(),
            declarations: records.text,
            state: self.state(variables, &mut taken).ok_or("it hands on something other than numbers and booleans")?,
            setup: setup.builder.finish(),
            kernel: loop_kernel.kernel.clone(),
            name,
            parameters,
            count,
            arguments,
        })
    }
}

fn parameter(Holder { name, about, sort, .. }: &Holder, aspect: Aspect, records: &mut Records) -> Parameter {
    let (suffix, kind, about) = match (aspect, sort) {
        (Aspect::Length, _) => ("_length", Kind::Integer, "how many elements it has".into()),
        (Aspect::Start, _) => ("_start", Kind::Pointer(1), "the start of the memory that it points into".into()),
        (Aspect::Size, _) => ("_size", Kind::Integer, "how many bytes that memory has".into()),
        (Aspect::Value, Sort::Native(ty)) => {
            let (pointee, alignment) = records.describe(*ty);
            ("", Kind::Pointer(alignment), format!("{about}: {pointee}"))
        }
        (Aspect::Value, Sort::Float) => ("", Kind::Float, about.clone()),
        (Aspect::Value, Sort::Bool) => ("", Kind::Bool, format!("whether {about} is true")),
        (Aspect::Value, _) => ("", Kind::Integer, about.clone()),
    };
    Parameter { name: format!("{name}{suffix}"), kind, about }
}
