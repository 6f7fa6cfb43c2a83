//! Writes out each loop that has a kernel, for another machine and a caller in C.
//!
//! It works on a copy of the graph, on the script's thread, and has no effect on the code that runs. A loop has one set
//! of files, which each later compilation replaces, since that knows more of the loop's branches.

mod inputs;
mod interface;
mod records;

use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};

use super::code::Layout;
use super::kernels::Remark;
use super::options::ExportOptions;
use super::runtime_model::RUNTIME_MODEL;
use crate::backend::llvm::{LlvmBackend, SourceFiles, identifier};
use crate::backend::{KernelBackend, LoopContext, Rejection};
use crate::heap::{Marker, Traced};
use crate::ir::Function;
use crate::runtime::{Location, Vm};
use crate::vectorizer::Vectorizer;
use interface::{Candidate, USES_TABLES};

impl ExportOptions {
    fn write_files(&self, name: &str, files: SourceFiles) -> Result<(), String> {
        let file = |extension| self.output_directory.join(name).with_added_extension(extension);
        for (path, text) in [(file("ll"), files.module), (file("h"), files.header)] {
            self.status.write_file(&path, &text)?;
        }
        if self.assembly { self.llc()?.compile(&self.target, &file("ll"), &file("s")) } else { Ok(()) }
    }
}

/// A loop by its place and its back edge.
type Key = (Location, usize);

/// What a context has written out.
#[derive(Default)]
struct Written {
    names: BTreeMap<Key, String>,
    taken: HashSet<String>,
    /// The last thing that was said about each entry point.
    complaints: HashMap<String, String>,
}

impl Traced for Written {
    fn trace(&self, _: &mut Marker) {}
}

impl Written {
    fn name(&mut self, key: &Key) -> String {
        let Location { file, line } = &key.0;
        let stem = file.rsplit('/').next().unwrap_or_default().trim_end_matches(".lua");
        let stem = stem.trim_matches(|c: char| !c.is_ascii_alphanumeric());
        let stem = if stem.is_empty() { "loop" } else { stem };
        self.names.entry(key.clone()).or_insert_with(|| unused_name(&mut self.taken, &format!("{stem}_{line}"))).clone()
    }
}

/// An identifier like `wanted` that is not in `taken`, and now is.
fn unused_name(taken: &mut HashSet<String>, wanted: &str) -> String {
    let stem = identifier(wanted);
    let mut names = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}_{number}")));
    names.find(|name| taken.insert(name.clone())).expect("the numbers do not end")
}

/// Writes out the loops of a graph that has just been built. It tells the standard error of a kernel that it cannot.
pub fn write(vm: &mut Vm, options: &ExportOptions, built: &Function, layout: &Layout) {
    let mut function = built.clone();
    crate::optimizer::optimize_for_export(&mut function);
    let (mut vectorizer, target) = (Vectorizer::for_export(function, RUNTIME_MODEL), &options.target);
    let (nest, backend) = (vectorizer.nest(), LlvmBackend { target });
    // Of a loop's copies, the most general is one that is whole, then deepest in others, and then the last.
    let mut copies = BTreeMap::new();
    for (at, the_loop) in nest.forest.loops.iter().enumerate() {
        let Some(preheader) = the_loop.preheader else { continue };
        let origin = vectorizer.get_loop_origin(at);
        let edge = &layout.origins[origin as usize];
        let is_whole = !matches!(&edge.around.loops[..], [_, .., own] if layout.names.peeled.contains(own));
        let rank = (is_whole, the_loop.depth, nest.cfg.position(preheader));
        let best =
            copies.entry((edge.proto.location(edge.loop_line()), edge.node)).or_insert((rank, at, preheader, origin));
        *best = (*best).max((rank, at, preheader, origin));
    }
    for (key, ((is_whole, ..), at, preheader, origin)) in copies {
        let Ok(extraction) = &vectorizer.extract_kernel(at) else { continue };
        let estimate = backend.estimate_cost(&extraction.loop_kernel, LoopContext::default());
        // Such a loop is not a whole kernel, since the dispatcher adds the terms, so there is nothing to report.
        if estimate == Err(Rejection::OrderedFloatSum) {
            continue;
        }
        let (name, function, nest) = (vm.extension::<Written>().name(&key), vectorizer.function(), vectorizer.nest());
        let header = nest.forest.loops[at].header;
        let candidate = Candidate { built, function, layout, nest, header, preheader, origin, extraction };
        let describe = |rejection| Remark::Backend(rejection).to_string();
        let export = match estimate {
            _ if !extraction.is_native => Err(USES_TABLES.into()),
            _ if !is_whole => Err("a variable changes its type in the first iteration, as from 0 to a float".into()),
            Err(rejection) => Err(describe(rejection)),
            Ok(_) => candidate.export(&vm.types, target, name.clone(), &key.0.to_string()).map_err(String::from),
        };
        let files = export.and_then(|export| backend.compile(&export).map_err(describe));
        let Err(reason) = files.and_then(|files| options.write_files(&name, files)) else { continue };
        if vm.extension::<Written>().complaints.insert(name, reason.clone()).as_ref() != Some(&reason) {
            eprintln!("trufa: {}: the loop was not written out for {target}: {reason}", key.0);
        }
    }
}
