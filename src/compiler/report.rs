//! The journal from which a run is explained: hot loops, generic member sites and deoptimizations.
//!
//! It holds text and counters only, so it outlives the code and the functions that it describes.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::{Rc, Weak};
use std::sync::Arc;

use super::code::{CompiledCode, Origin};
use super::diagnosis;
use super::kernels::{LoopOutcome, Remark};
use crate::dispatch::{Dispatcher, LaunchStatistics, gpu};
use crate::heap::{Dependent, Marker, Traced};
use crate::interop::SiteState;
use crate::nodes::{Op, ProtoRef};
use crate::runtime::{
    Deoptimization, Explanation, GenericSite, HotLoop, Location, LoopKey, Quote, Script, StaysInterpreted, Tier, Vm,
    if_traced,
};

/// Each list stops growing here, so that a host that loads scripts for ever does not leak.
const MOST_ENTRIES: usize = 4096;
/// How many kernels of one loop are remembered.
const MOST_VERSIONS: usize = 32;

#[derive(Default)]
struct Journal {
    loops: BTreeMap<LoopKey, Versions>,
    sites: BTreeMap<(Location, usize), GenericSite>,
    deoptimizations: BTreeMap<Location, Deoptimization>,
}

impl Traced for Journal {
    fn trace(&self, _: &mut Marker) {}
}

/// A kernel, and the code that launches it.
struct Version {
    statistics: Arc<LaunchStatistics>,
    unit: Weak<CompiledCode>,
}

/// Why a copy of a loop has no kernel.
struct Refused {
    reason: Remark,
    /// The line at fault, unless that is the loop's own.
    cause: Option<Quote>,
}

/// What became of one loop, in all the code that holds a copy of it.
#[derive(Default)]
struct Versions {
    source: String,
    /// Its own kernels, and those of the loops around it, oldest first.
    kernels: Vec<Version>,
    around: Vec<Version>,
    /// Its own kernels that have no CPU code.
    gpu_kernels: Vec<Version>,
    /// Whether a loop around it has a kernel in the newest code that holds it.
    is_newest_enclosed: bool,
    /// The latest refusal, and whether it was of the newest code that holds the loop.
    refused: Option<Refused>,
    is_refusal_newest: bool,
    /// Why the last attempt to compile it gave no code, if it did not.
    uncompiled: Option<StaysInterpreted>,
}

impl Version {
    fn has_run(&self) -> bool {
        self.statistics.get_fallback_reason().is_none()
    }

    fn is_valid(&self) -> bool {
        self.unit.upgrade().is_some_and(|unit| unit.is_valid())
    }
}

impl Versions {
    fn is_compiled(&self) -> bool {
        self.refused.is_some() || !self.kernels.is_empty()
    }

    /// Of the newest code with a kernel that `counts`, the kernel that has done most. A peeled copy runs only once.
    fn leading(&self, counts: fn(&LaunchStatistics) -> bool) -> Option<&Version> {
        let counted = || self.kernels.iter().filter(|kernel| counts(&kernel.statistics));
        let newest = &counted().next_back()?.unit;
        counted()
            .filter(|kernel| kernel.unit.ptr_eq(newest))
            .max_by_key(|kernel| kernel.statistics.get_iteration_count())
    }

    /// What its kernels have done, if the last to do anything is still launched.
    fn describe_simd_runs(&self) -> Option<(&Version, String)> {
        let latest = self.leading(|statistics| statistics.get_iteration_count() > 0).filter(|it| it.has_run())?;
        let total =
            |count: fn(&LaunchStatistics) -> u64| self.kernels.iter().map(|it| count(&it.statistics)).sum::<u64>();
        let (iterations, lanes, cpu) = (
            total(LaunchStatistics::get_iteration_count),
            latest.statistics.get_vectorization_factor(),
            latest.statistics.instruction_set?,
        );
        let shared = match total(LaunchStatistics::get_threaded_iteration_count) {
            0 => String::new(),
            threaded => format!(", {threaded} of them on several threads"),
        };
        Some((latest, format!("{iterations} iterations vectorized in {lanes} SIMD lanes of {cpu}{shared}")))
    }

    /// Why its newest code is not vectorized. A kernel that has not been launched yet has nothing to say while an
    /// older one has.
    fn find_remark(&self) -> Option<(Remark, Option<&Quote>)> {
        let refused = self.refused.as_ref().map(|refused| (refused.reason.clone(), refused.cause.as_ref()));
        let tried = self.leading(LaunchStatistics::was_attempted).or(self.kernels.last());
        match tried.filter(|_| !self.is_refusal_newest) {
            Some(kernel)
                if !kernel.statistics.was_attempted()
                    && kernel.unit.upgrade().is_some_and(|it| !it.is_offered.get()) =>
            {
                Some((Remark::TooLate, None))
            }
            Some(kernel) => kernel.statistics.get_fallback_reason().map(|reason| (Remark::Dispatch(reason), None)),
            None => refused,
        }
    }

    fn describe(&self, key: &LoopKey) -> HotLoop {
        let mut described = HotLoop::new(key, self.source.clone());
        if let Some(reason) = &self.uncompiled {
            return described.interpreted(reason);
        }
        let sum_gpu_counters = |kernels: &[&[Version]]| {
            gpu::Counters::sum(kernels.iter().copied().flatten().map(|kernel| &kernel.statistics.gpu))
        };
        let (simd_runs, remark) = (self.describe_simd_runs(), self.find_remark());
        let reason = remark.as_ref().map(|(remark, cause)| match cause {
            Some(cause) => format!("{remark} ({})", cause.location),
            None => remark.to_string(),
        });
        let gpu_only = sum_gpu_counters(&[&self.gpu_kernels]);
        let encloses = |kernel: &Version| kernel.has_run() && (self.is_newest_enclosed || kernel.is_valid());
        if simd_runs.is_none() && gpu_only.iterations > 0 {
            let cpu = reason.map_or(String::new(), |reason| format!("; not vectorized on the CPU: {reason}"));
            let note = format!("{} iterations on the GPU {}{cpu}", gpu_only.iterations, gpu_only.describe_batches());
            (described.tier, described.note) = (Tier::Vector, note);
            return described;
        } else if simd_runs.is_none() && self.around.iter().any(encloses) {
            (described.tier, described.note) = (Tier::Vector, "vectorized as part of the enclosing loop".into());
            return described;
        }
        let gpu = sum_gpu_counters(&[&self.kernels, &self.gpu_kernels]).describe_offload();
        (described.tier, described.note) = match (simd_runs, reason) {
            (Some((_, runs)), None) => (Tier::Vector, format!("{runs}{gpu}")),
            (Some((kernel, runs)), Some(reason)) if kernel.is_valid() => {
                (Tier::Vector, format!("{runs}{gpu}; a later version is not vectorized: {reason}"))
            }
            (Some((_, runs)), Some(reason)) => {
                (Tier::Scalar, format!("not vectorized: {reason}; an earlier version had {runs}{gpu}"))
            }
            (None, Some(reason)) => (Tier::Scalar, format!("not vectorized: {reason}{gpu}")),
            (None, None) => (Tier::Scalar, format!("not vectorized{gpu}")),
        };
        if let Some((remark, cause)) = remark {
            (described.advice, described.cause) = (remark.advice().map(String::from), cause.cloned());
        }
        described
    }

    /// A kernel that never ran and has lost its code has nothing to tell.
    fn forget_idle_kernels(&mut self) {
        for kernels in [&mut self.kernels, &mut self.around, &mut self.gpu_kernels] {
            kernels.retain(|kernel| kernel.unit.strong_count() > 0 || kernel.statistics.was_attempted());
            kernels.drain(..kernels.len().saturating_sub(MOST_VERSIONS));
        }
    }
}

fn quote(origin: &Origin) -> Quote {
    Quote { location: origin.location(), source: origin.proto.quote(origin.line()) }
}

/// The record of the loop whose back edge is the node at `edge`, unless the journal is full.
fn versions_of(vm: &mut Vm, proto: ProtoRef, edge: usize) -> Option<&mut Versions> {
    let (line, loops) = (proto.tree()?.loop_line(edge), &mut vm.extension::<Journal>().loops);
    let key = (proto.location(line), edge);
    (loops.len() < MOST_ENTRIES || loops.contains_key(&key))
        .then(|| loops.entry(key).or_insert_with(|| Versions { source: proto.quote(line), ..Versions::default() }))
}

/// Notes that the loop that starts at the node `header` got no code.
pub(super) fn note_uncompiled(vm: &mut Vm, proto: ProtoRef, header: usize, reason: StaysInterpreted) {
    for (nodes, _) in proto.loops().into_iter().filter(|(nodes, _)| *nodes.start() == header) {
        if let Some(versions) = versions_of(vm, proto, *nodes.end()) {
            versions.uncompiled = Some(reason.clone());
        }
    }
}

pub(super) fn note_compiled(vm: &mut Vm, unit: &Rc<CompiledCode>, may_vectorize: bool) {
    let (layout, outcomes) = (unit.layout(), unit.output.get().map_or(&[][..], |output| &output.loops));
    let identity =
        |origin: u32| (layout.origins[origin as usize].proto.address(), layout.origins[origin as usize].node);
    // The passes copy loops, and the rarer copy's refusal is of no interest if the other has a kernel.
    let with_kernels: BTreeSet<_> =
        outcomes.iter().filter(|it| it.remark.is_none()).map(|it| identity(it.origin)).collect();
    let with_outcomes: BTreeSet<_> = outcomes.iter().map(|outcome| identity(outcome.origin)).collect();
    for outcome in outcomes.iter().filter(|it| it.remark.is_none() || !with_kernels.contains(&identity(it.origin))) {
        note_outcome(vm, unit, outcome);
    }
    for &origin in
        layout.loops.iter().chain(&layout.unrolled).filter(|&&origin| !with_outcomes.contains(&identity(origin)))
    {
        let reason = if may_vectorize { Remark::Vanished } else { Remark::TierLimit };
        let edge = &layout.origins[origin as usize];
        if let Some(versions) = versions_of(vm, edge.proto, edge.node) {
            versions.uncompiled = None;
            if !versions.is_compiled() {
                versions.refused = Some(Refused { reason, cause: None });
            }
        }
    }
    layout.origins.iter().for_each(|origin| note_site(vm, origin));
}

fn note_outcome(vm: &mut Vm, unit: &Rc<CompiledCode>, outcome: &LoopOutcome) {
    let origins = &unit.layout().origins;
    let edge = &origins[outcome.origin as usize];
    if edge.proto.tree().and_then(|tree| tree.target_of(edge.node)).is_none_or(|header| header > edge.node) {
        return;
    }
    let start = edge.proto.location(edge.loop_line());
    let refused = outcome.remark.as_ref().map(|(reason, origin)| {
        let cause = &origins[*origin as usize];
        let is_own = (cause.proto, cause.node) == (edge.proto, edge.node) || cause.location() == start;
        let reason = diagnosis::narrow(vm, reason, cause, edge);
        if_traced(tracing::Level::DEBUG, || {
            tracing::debug!(name: "stay_scalar", target: "trufa", file = start.file, line = start.line, %reason, "stay_scalar");
        });
        Refused { reason, cause: (!is_own).then(|| quote(cause)) }
    });
    let version = |it: &Arc<Dispatcher>| Version { statistics: it.statistics().clone(), unit: Rc::downgrade(unit) };
    outcome.dispatcher.iter().for_each(|dispatcher| dispatcher.statistics().set_location(start.clone()));
    let Some(versions) = versions_of(vm, edge.proto, edge.node) else { return };
    versions.forget_idle_kernels();
    versions.around.extend(outcome.enclosing_dispatcher.iter().map(version));
    let kernels = if refused.is_some() { &mut versions.gpu_kernels } else { &mut versions.kernels };
    kernels.extend(outcome.dispatcher.iter().map(version));
    (versions.uncompiled, versions.is_refusal_newest) = (None, refused.is_some());
    versions.is_newest_enclosed = outcome.enclosing_dispatcher.is_some();
    versions.refused = refused.or(versions.refused.take());
}

fn note_site(vm: &mut Vm, origin: &Origin) {
    let Some(profile) =
        origin.node().profile(&vm.heap).filter(|profile| profile.member_state().0 == SiteState::Generic)
    else {
        return;
    };
    let member = match origin.node().op {
        Op::GetMember { name, .. } | Op::SetMember { name, .. } => Some(name.to_string()),
        _ => None,
    };
    let site = GenericSite { location: origin.location(), member, layouts: profile.layouts(vm) };
    let sites = &mut vm.extension::<Journal>().sites;
    if sites.len() < MOST_ENTRIES {
        sites.insert((site.location.clone(), origin.node), site);
    }
}

pub(super) fn note_deoptimization(vm: &mut Vm, origin: &Origin) {
    let (Quote { location, source }, all) = (quote(origin), &mut vm.extension::<Journal>().deoptimizations);
    if all.len() < MOST_ENTRIES {
        all.entry(location.clone()).or_insert(Deoptimization { location, source, count: 0 }).count += 1;
    }
}

pub(super) fn explain(vm: &mut Vm) -> Explanation {
    let journal = vm.extension::<Journal>();
    Explanation {
        loops: journal.loops.iter().map(|(key, versions)| versions.describe(key)).collect(),
        sites: journal.sites.values().cloned().collect(),
        deoptimizations: journal.deoptimizations.values().cloned().collect(),
        ..Explanation::default()
    }
}
