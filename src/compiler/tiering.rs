//! When to compile, and entering what has been compiled.

use std::cell::{Cell, RefCell, RefMut};
use std::path::PathBuf;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use super::code::{CompiledCode, EntryPoint, Records};
use super::job::{Job, Request, contain, write_dump};
use super::options::{Dump, Options};
use super::runtime_model::RUNTIME_MODEL;
use super::{deoptimization, export, report, symbols};
use crate::backend::scalar;
use crate::compiler::graph::{self, Bailout, EntryKind};
use crate::heap::{Aspect, Closure, Dependent, Gc, Value};
use crate::nodes::{Proto, ProtoRef};
use crate::platform::instruction_cache;
use crate::runtime::{Compiler, Entry, Explanation, Script, StaysInterpreted, Vm};

/// About a thousand calls or iterations: they take as long in the tree as building their graph does.
const FIRST_TICKS: u32 = 8;
/// In a function that has cost much to compile already, only a loop that is far hotter than that is worth more.
const FIRST_TICKS_IN_DEBT: u32 = 16 * FIRST_TICKS;
/// Code whose guards fail ticks at each failure. It goes on running until this many show that it is worth replacing,
/// and until its replacement is ready.
const FAILING_TICKS: u32 = 12;
/// Under `--stress compile`, with a tick each time: the first run leaves a record to compile from.
const STRESS_TICKS: u32 = 2;
/// The wait doubles after each compilation beyond these, so an entry that never settles is soon left to the tree.
const PROMPT_COMPILATIONS: u32 = 3;
/// Each restart rules out one function or assumption.
const MOST_RESTARTS: usize = 16;
/// Graphs are built faster than they are compiled, and those that wait do not count against the memory limit.
const MOST_WAITING: usize = 32;
/// What even the smallest unit takes: a page of code, and as much for its records.
const UNIT_BYTES: usize = 8 << 10;
/// Inlining recurses, and under stress the back end runs here too.
const BUILDER_STACK: usize = 4 << 20;

/// The signatures with which the scalar back end calls [`scalar::Options::on_exit`] and the sample points' function.
type ExitHandler = unsafe extern "C" fn(&mut Vm, *mut Value, &CompiledCode, usize, usize, *const u64) -> usize;
type SampleHandler = unsafe extern "C" fn(&mut Vm, *mut Value, &CompiledCode, usize);

struct Tiering {
    options: Arc<Options>,
    units: RefCell<Vec<Weak<CompiledCode>>>,
    started: Cell<usize>,
    /// Each job holds a clone until it is done.
    waiting: Arc<()>,
}

/// Has the context compile what gets hot from now on.
pub fn install(vm: &mut Vm, options: Arc<Options>) {
    if options.stress_compile {
        vm.tick_period = 1;
    }
    let (units, started, waiting) = Default::default();
    vm.compiler = Some(Rc::new(Tiering { options, units, started, waiting }));
}

impl Tiering {
    /// Counts a tick, and returns the entry point's unit if it has one that can run.
    fn tick(&self, vm: &mut Vm, function: Gc<Closure>, start: EntryKind) -> Option<Rc<CompiledCode>> {
        let header = if let EntryKind::Loop { header, .. } = start { Some(header) } else { None };
        let proto = Proto::of(function)?;
        let records = Records::of(&proto);
        let point = || RefMut::map(records.entry_points.borrow_mut(), |points| points.entry(header).or_default());
        let can_afford = records.earn(header.is_some()) || self.options.stress_compile;
        let can_afford = can_afford && Arc::strong_count(&self.waiting) <= MOST_WAITING;
        let first_ticks = if records.confines_loops() { FIRST_TICKS_IN_DEBT } else { FIRST_TICKS };
        if self.is_due(vm, &mut point(), can_afford, first_ticks) {
            let started = vm.with_native_stack(BUILDER_STACK, |vm| {
                Ok(vm.serving("(compiler)", |vm| self.start(vm, function, start, header)))
            });
            point().successor = started.ok().flatten();
            records.units.borrow_mut().extend(point().successor.clone());
        }
        let mut point = point();
        point.successor.iter().for_each(|successor| self.collect(vm, successor, false));
        if let Some(ready) = point.successor.take_if(|unit| unit.entry().is_some() && unit.is_valid()) {
            point.unit.replace(ready.clone()).iter().for_each(|old| old.discard());
            ready.is_offered.set(true);
            if header.is_none() {
                ready.is_installed.set(true);
                #[expect(unsafe_code)]
                // SAFETY: the unit was compiled for this function, and its records keep it until the function dies.
                unsafe {
                    ready.proto.install(ready.entry())
                };
            }
        }
        point.unit.clone()
    }

    /// Counts a tick, and returns whether to compile now.
    fn is_due(&self, vm: &mut Vm, point: &mut EntryPoint, can_afford: bool, first_ticks: u32) -> bool {
        point.unit.take_if(|unit| !unit.is_valid());
        point.successor.take_if(|unit| !unit.is_valid());
        if !can_afford || point.successor.is_some() || point.unit.as_ref().is_some_and(|unit| !unit.is_failing()) {
            return false;
        }
        let wait = match (&point.unit, point.compilations) {
            _ if self.options.stress_compile => STRESS_TICKS,
            (Some(_), _) => FAILING_TICKS,
            (None, 0) => first_ticks,
            (None, _) => 1,
        };
        point.ticks += 1;
        let is_due = point.ticks
            >= wait.saturating_mul(2u32.saturating_pow(point.compilations.saturating_sub(PROMPT_COMPILATIONS)));
        if is_due {
            (point.ticks, point.compilations) = (0, point.compilations + 1);
            point.unit.iter().for_each(|unit| deoptimization::blame(vm, unit));
        }
        is_due
    }

    fn start(
        &self,
        vm: &mut Vm,
        function: Gc<Closure>,
        start: EntryKind,
        header: Option<usize>,
    ) -> Option<Rc<CompiledCode>> {
        let proto = Proto::of(function)?;
        let line =
            header.map_or(proto.function().first_line, |header| proto.tree().map_or(0, |tree| tree.lines[header]));
        let building = crate::subscriber::enter_span(
            || tracing::info_span!(target: "trufa", "build_graph", function = proto.name(), file = proto.chunk(), line),
        );
        let mut denylist = graph::InliningDenylist::default();
        let built = (0..MOST_RESTARTS).find_map(|_| {
            let unit = Rc::new(CompiledCode::new(proto, header));
            vm.heap.assume(proto.erase(), Aspect::Existence, &(unit.clone() as Rc<dyn Dependent>));
            let build = || graph::build(vm, &self.options, &unit, function, start, &mut denylist);
            let built = contain(&self.options, build).unwrap_or(Err(Bailout::Fault)).inspect_err(|_| unit.discard());
            (built.as_ref().err() != Some(&Bailout::Restart)).then(|| built.map(|built| (unit, built)))
        });
        let built = built.unwrap_or(Err(Bailout::Restart)).inspect_err(|&bailout| {
            let reason = match bailout {
                Bailout::Interrupted => return,
                Bailout::TooLarge => StaysInterpreted::TooLarge,
                _ => StaysInterpreted::Failed("no graph could be built".into()),
            };
            header.into_iter().for_each(|header| report::note_uncompiled(vm, proto, header, reason.clone()));
        });
        let (unit, (graph, layout)) = built.ok()?;
        _ = unit.layout.set(layout);
        drop(building);

        if let Some(wanted) = &self.options.export {
            contain(&self.options, || export::write(vm, wanted, &graph, unit.layout()));
        }
        let dump_path = self.dump_path(proto, line);
        if let Some(((Dump::Tree, _), path)) = self.options.dump.as_ref().zip(dump_path.clone()) {
            write_dump(&self.options, path, "tree", &proto.to_string());
        }
        let (on_exit, on_samples): (ExitHandler, SampleHandler) = (deoptimization::on_exit, symbols::on_samples);
        let (on_exit, on_samples, exit_context) = (on_exit as usize, on_samples as usize, Rc::as_ptr(&unit) as usize);
        let sample_points = vm.is_sampled().then_some((vm.waiting_samples.as_ptr() as usize, on_samples));
        let is_listed = matches!(self.options.dump, Some((Dump::Asm, _)));
        let source_lines = if is_listed { symbols::source_lines(unit.layout()) } else { Vec::new() };
        let keeps_origins = is_listed || vm.is_sampled();
        let backend = scalar::Options { cpu: self.options.cpu, on_exit, exit_context, sample_points, keeps_origins };
        let (name, location) = (proto.name().into(), proto.location(line));
        let request =
            Request { function: graph, name, location, backend, runtime_model: RUNTIME_MODEL, source_lines, dump_path };
        *unit.job.borrow_mut() = Some(Job::start(request, &self.options, self.waiting.clone()));
        proto.count_bytes(&mut vm.heap, UNIT_BYTES);
        let mut units = self.units.borrow_mut();
        if units.len() == units.capacity() {
            units.retain(|unit| unit.upgrade().is_some_and(|unit| unit.is_valid()));
        }
        units.push(Rc::downgrade(&unit));
        Some(unit)
    }

    /// A file name of letters and digits, whatever the chunk is called.
    fn dump_path(&self, proto: ProtoRef, line: u32) -> Option<PathBuf> {
        let number = self.started.replace(self.started.get() + 1);
        let file = proto.source.short_name.rsplit('/').next()?.trim_end_matches(".lua");
        let name: String = file.chars().map(|c| if c.is_alphanumeric() { c } else { '_' }).collect();
        Some(self.options.dump.as_ref()?.1.join(format!("{number:03}-{name}-{line}")))
    }

    /// Takes a valid unit's code from its job, if that is done. A unit whose job failed stays, so that it is not retried.
    fn collect(&self, vm: &mut Vm, unit: &Rc<CompiledCode>, wait: bool) {
        let Some(result) = unit.job.borrow().as_ref().and_then(|job| job.take(wait)) else { return };
        unit.job.take();
        let output = match (result, unit.header.filter(|_| unit.is_valid())) {
            (Ok(output), _) => output,
            (Err(words), Some(header)) => {
                return report::note_uncompiled(vm, unit.proto, header, StaysInterpreted::Failed(words));
            }
            (Err(_), None) => return,
        };
        instruction_cache::acquire();
        unit.proto.count_bytes(&mut vm.heap, output.code.bytes().len() * 4);
        let output = unit.accept(output);
        if !unit.is_valid() {
            return;
        }
        report::note_compiled(vm, unit, self.options.vectorize);
        if vm.is_sampled() {
            symbols::tell_sampler(vm, unit, output);
        }
        if self.options.perf_map {
            symbols::tell_perf(unit, output);
        }
    }
}

#[expect(unsafe_code)]
// SAFETY: `loop_tick` returns the entry and the frame size of the unit that was compiled for `header`.
unsafe impl Compiler for Tiering {
    fn function_tick(&self, vm: &mut Vm, function: Gc<Closure>) {
        if let Some(proto) = Proto::of(function).filter(|proto| proto.function().is_method)
            && let Some(frame) = vm.level(0).filter(|frame| frame.function == function)
            && let Some(&receiver) = frame.slots().first()
        {
            Records::of(&proto).note_receiver(&mut vm.heap, receiver);
        }
        self.tick(vm, function, EntryKind::Call);
    }

    fn loop_tick(&self, vm: &mut Vm, function: Gc<Closure>, header: usize) -> Option<(Entry, usize)> {
        let slots = smallvec::SmallVec::<_, 32>::from(vm.level(0)?.slots());
        let unit = self.tick(vm, function, EntryKind::Loop { header, slots: &slots })?;
        Some((unit.entry()?, unit.layout().slots))
    }

    fn explain(&self, vm: &mut Vm) -> Explanation {
        let units: Vec<_> = self.units.borrow().iter().filter_map(Weak::upgrade).collect();
        units.iter().filter(|unit| unit.is_valid()).for_each(|unit| self.collect(vm, unit, true));
        report::explain(vm)
    }

    fn discard_all(&self) {
        self.units.take().iter().filter_map(Weak::upgrade).for_each(|unit| unit.discard());
    }

    fn recompile_all(&self) {
        for unit in self.units.borrow().iter().filter_map(Weak::upgrade).filter(|unit| unit.is_valid()) {
            if let Some(point) = Records::of(&unit.proto).entry_points.borrow_mut().get_mut(&unit.header) {
                point.compilations = point.compilations.saturating_sub(1);
            }
        }
        self.discard_all();
    }
}
