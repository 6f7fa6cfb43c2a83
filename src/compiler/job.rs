//! One compilation, from a graph to machine code. It runs on the compiler's thread, and never sees a heap.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use super::kernels::{self, LoopOutcome};
use super::options::{Dump, Options};
use super::worker::Task;
use crate::backend::disassembly::disassemble;
use crate::backend::scalar::{self, Code};
use crate::backend::{CostPolicy, ptx};
use crate::dispatch;
use crate::ir::Function;
use crate::platform::fork::Generation;
use crate::runtime::Location;
use crate::subscriber::{Span, enter_span};
use crate::vectorizer::RuntimeModel;

pub struct Output {
    pub code: Code,
    /// What became of each loop. The code points to their kernels.
    pub loops: Vec<LoopOutcome>,
}

/// What a unit needs to be compiled.
pub struct Request {
    pub function: Function,
    /// The Lua function's name, and where the unit is entered.
    pub name: String,
    pub location: Location,
    pub backend: scalar::Options,
    pub runtime_model: RuntimeModel,
    /// What a listing of machine code says of each origin.
    pub source_lines: Vec<String>,
    /// The file to write a dump to, less its extension.
    pub dump_path: Option<PathBuf>,
}

/// A compilation in progress. Dropping it cancels the work at the next pass or phase.
pub struct Job(Arc<OnceLock<Finished>>, Generation);

/// A result, until it is taken.
type Finished = std::sync::Mutex<Option<Result<Output, String>>>;

impl Job {
    /// `token` is dropped when the work is done or cancelled.
    pub fn start(request: Request, options: &Arc<Options>, token: Arc<()>) -> Job {
        let job = Job(Arc::default(), Generation::get_current());
        let (waiting, options_there, parent) =
            (Arc::downgrade(&job.0), options.clone(), Span::new(tracing::Span::current));
        // Setting any subscriber, even one that does nothing, would turn off the host's fallback to `log`.
        let dispatch = tracing::dispatcher::has_been_set().then(|| tracing::dispatcher::get_default(Clone::clone));
        let task: Task = Box::new(move || {
            let _token = token;
            let Some(slot) = waiting.upgrade() else { return };
            let _subscriber = dispatch.as_ref().map(tracing::dispatcher::set_default);
            let (function, file, line) = (&request.name, &request.location.file, request.location.line);
            let span = enter_span(
                || tracing::info_span!(target: "trufa", parent: parent.get_id(), "compile", function, file, line),
            );
            let is_cancelled = || Arc::strong_count(&slot) == 1;
            let result = contain(&options_there, || compile(request, &options_there, &is_cancelled));
            drop((span, parent));
            _ = slot.set(Some(result.unwrap_or_else(|| Err("a fault in the compiler".into()))).into());
        });
        let left =
            if options.stress_compile || options.export.is_some() { Err(task) } else { options.workers.submit(task) };
        left.unwrap_or_else(|task| task());
        job
    }

    /// The result, once, when it is there.
    pub fn take(&self, wait: bool) -> Option<Result<Output, String>> {
        if !self.1.is_current() && self.0.get().is_none() {
            return Some(Err("the process forked during the compilation".into()));
        }
        if wait { Some(self.0.wait()) } else { self.0.get() }?.lock().ok()?.take()
    }
}

fn compile(
    Request { mut function, backend, runtime_model, source_lines, dump_path, .. }: Request,
    options: &Options,
    is_cancelled: &dyn Fn() -> bool,
) -> Result<Output, String> {
    let check_cancellation = || if is_cancelled() { Err("the compilation was cancelled") } else { Ok(()) };
    crate::optimizer::optimize(&mut function, is_cancelled);
    check_cancellation()?;
    let loops = if options.vectorize { vectorize(&mut function, runtime_model, options) } else { Vec::new() };
    let dispatchers = || loops.iter().filter_map(|outcome| outcome.dispatcher.as_deref());
    crate::optimizer::prepare_for_codegen(&mut function);
    if let Some(((Dump::Ir, _), path)) = options.dump.as_ref().zip(dump_path.clone()) {
        let kernels: String = dispatchers().map(|it| format!("\n{}", it.loop_kernel().kernel)).collect();
        write_dump(options, path, "ir", &format!("{function}{kernels}"));
    }
    check_cancellation()?;
    let code = scalar::compile(function, &backend).map_err(|error| error.to_string())?;
    match options.dump.as_ref().zip(dump_path) {
        Some(((Dump::Asm, _), path)) => {
            let cpu_kernels = dispatchers().filter_map(|it| it.cpu_kernel().ok());
            let kernels: String = cpu_kernels.map(|it| format!("\n{}", it.disassemble(&source_lines))).collect();
            write_dump(options, path, "s", &(disassemble(code.bytes(), code.origins(), &source_lines) + &kernels));
        }
        Some(((Dump::Ptx, _), path)) => {
            for (number, it) in dispatchers().enumerate() {
                let listing = ptx::Program::new(it.loop_kernel().kernel.clone()).generate_listing();
                write_dump(options, path.clone(), &format!("{number}.ptx"), &listing);
            }
        }
        _ => {}
    }
    Ok(Output { code, loops })
}

fn vectorize(function: &mut Function, runtime_model: RuntimeModel, options: &Options) -> Vec<LoopOutcome> {
    let options = dispatch::Options {
        cpu: options.cpu,
        cpu_policy: if options.stress_compile { CostPolicy::Always } else { CostPolicy::IfProfitable },
        thread_count: options.threads,
        pool: options.pool.clone(),
        gpu: options.gpu.clone(),
    };
    kernels::vectorize(function, runtime_model, &options)
}

/// Runs a part of the compiler. A fault in it costs only speed, except under stress, which is there to find faults.
pub fn contain<T>(options: &Options, part: impl FnOnce() -> T) -> Option<T> {
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(part));
    assert!(result.is_ok() || !options.stress_compile, "the compiler failed");
    result.ok()
}

pub fn write_dump(options: &Options, path: PathBuf, extension: &str, text: &str) {
    if let Err(message) = options.emit_status.write_file(&path.with_added_extension(extension), text) {
        eprintln!("trufa: {message}");
    }
}
