//! What contexts share: options, and the layouts of the host's types.

use std::any::TypeId;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use arc_swap::ArcSwap;
use hashbrown::HashMap;
use once_cell::race::OnceBox;

use super::foreign::layout::{Layout, TypeRef};
use super::{ContextBuilder, Error, ErrorKind, Gpu, Result};
use crate::runtime::{Tier, Vm};
use crate::target::Target;
use crate::target::cpu::Cpu;

/// Makes rare paths common, to find faults in Trufa. Results stay the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stress {
    /// Compile at once, on the script's thread.
    pub compile: bool,
    /// Fail guards often.
    pub deopt: bool,
    /// Collect after very little allocation.
    pub gc: bool,
}

/// A form in which hot functions and loops can be written out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Emit {
    /// The tree of nodes, as it has specialized itself.
    Tree,
    /// The optimized SSA form.
    Ir,
    /// The machine code, with the source lines that it came from. With a [`target`](EngineBuilder::target), it is all
    /// that `Llvm` writes and `llc`'s assembly for that.
    Asm,
    /// The PTX of each loop that can run on a GPU. It needs none.
    Ptx,
    /// LLVM IR and a C header for each loop that has a kernel, for a [`target`](EngineBuilder::target).
    Llvm,
}

#[derive(Clone, Debug)]
struct Options {
    emit: Option<(Emit, PathBuf)>,
    perf_map: bool,
    target: Option<Target>,
    tier: Tier,
    cpu: Cpu,
    threads: usize,
    gpu: Gpu,
    #[cfg(feature = "jit")]
    driver: crate::dispatch::gpu::Driver,
    stress: Stress,
}

#[cfg(feature = "jit")]
impl Options {
    fn for_compiler(&self) -> Arc<crate::compiler::Options> {
        use crate::compiler::Dump;
        let dump = |form| match form {
            Emit::Tree => Some(Dump::Tree),
            Emit::Ir => Some(Dump::Ir),
            Emit::Asm if self.target.is_none() => Some(Dump::Asm),
            Emit::Ptx => Some(Dump::Ptx),
            Emit::Asm | Emit::Llvm => None,
        };
        let emit_status = crate::compiler::EmitStatus::default();
        let export = self.emit.clone().filter(|(form, _)| dump(*form).is_none()).map(|(form, output_directory)| {
            let target = self.target.clone().unwrap_or_else(Target::host);
            crate::compiler::ExportOptions::new(target, output_directory, form == Emit::Asm, emit_status.clone())
        });
        Arc::new(crate::compiler::Options {
            vectorize: self.tier == Tier::Vector,
            cpu: self.cpu,
            threads: self.threads,
            stress_compile: self.stress.compile,
            stress_deopt: self.stress.deopt,
            dump: self.emit.clone().and_then(|(form, output_directory)| Some((dump(form)?, output_directory))),
            emit_status,
            export,
            perf_map: self.perf_map,
            workers: Default::default(),
            pool: Default::default(),
            gpu: (self.gpu != Gpu::Off)
                .then(|| crate::dispatch::gpu::Options::new(self.gpu == Gpu::Always, self.driver.clone())),
        })
    }
}

/// Chooses an [`Engine`]'s options.
#[derive(Clone, Debug)]
#[must_use]
pub struct EngineBuilder(Options);

impl EngineBuilder {
    /// The highest tier. The default is [`Tier::Vector`].
    pub fn tier(mut self, tier: Tier) -> EngineBuilder {
        self.0.tier = tier;
        self
    }

    /// The widest instructions to use. The default, and the most, is what the processor has.
    pub fn cpu(mut self, cpu: Cpu) -> EngineBuilder {
        self.0.cpu = cpu.min(Cpu::detect());
        self
    }

    /// How many threads one loop may use. The default, and the least, is 1.
    pub fn threads(mut self, threads: usize) -> EngineBuilder {
        self.0.threads = threads.max(1);
        self
    }

    /// When loops run on a GPU. The default is [`Gpu::Off`]. With no device they run on the CPU, whatever this says;
    /// [`Engine::gpu_device`] tells whether there is one.
    pub fn gpu(mut self, gpu: Gpu) -> EngineBuilder {
        self.0.gpu = gpu;
        self
    }

    #[cfg(all(test, feature = "jit", target_arch = "x86_64"))]
    pub(crate) fn driver(mut self, driver: crate::dispatch::gpu::Driver) -> EngineBuilder {
        self.0.driver = driver;
        self
    }

    /// Which rare paths to make common. The default is none.
    pub fn stress(mut self, stress: Stress) -> EngineBuilder {
        self.0.stress = stress;
        self
    }

    /// Writes one file for each compiled function or loop in `output_directory`, which is created if it is missing.
    pub fn emit(mut self, form: Emit, output_directory: impl Into<PathBuf>) -> EngineBuilder {
        self.0.emit = Some((form, output_directory.into()));
        self
    }

    /// Whether compiled code is listed in `/tmp/perf-PID.map`, so that `perf` shows it by its Lua names. By default
    /// it is not.
    pub fn perf_map(mut self, is_written: bool) -> EngineBuilder {
        self.0.perf_map = is_written;
        self
    }

    /// The machine that [`Emit::Llvm`] and [`Emit::Asm`] write kernels for. Scripts run on this one all the same.
    /// The standard error is told of each kernel that cannot be written.
    ///
    /// ```no_run
    /// use trufa::{Emit, Engine};
    /// let engine = Engine::builder().emit(Emit::Asm, "kernels").target("gfx90a".parse()?).build();
    /// engine.check_emit()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn target(mut self, target: Target) -> EngineBuilder {
        self.0.target = Some(target);
        self
    }

    /// Makes the engine.
    pub fn build(self) -> Engine {
        Engine(Arc::new(Shared {
            #[cfg(feature = "jit")]
            compiler: self.0.for_compiler(),
            options: self.0,
            layouts: ArcSwap::default(),
        }))
    }
}

struct Shared {
    options: Options,
    #[cfg(feature = "jit")]
    compiler: Arc<crate::compiler::Options>,
    /// Replaced whole when a type is added, so that contexts read it without a lock.
    layouts: ArcSwap<HashMap<TypeId, Arc<Layout>>>,
}

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.options.fmt(f)
    }
}

/// Options, and the layouts of the host's types, for any number of contexts on any threads. Clones share them.
///
/// ```
/// use trufa::{Engine, Tier};
/// let engine = Engine::builder().tier(Tier::Scalar).build();
/// let mut cx = engine.context().memory_limit(64 << 20).build();
/// assert_eq!(cx.eval::<i64>("sum", "return 1 + 2")?, 3);
/// # Ok::<(), trufa::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Engine(Arc<Shared>);

impl Engine {
    /// Starts from the default options.
    pub fn builder() -> EngineBuilder {
        EngineBuilder(Options {
            tier: Tier::Vector,
            cpu: Cpu::detect(),
            threads: 1,
            gpu: Gpu::Off,
            #[cfg(feature = "jit")]
            driver: Default::default(),
            stress: Stress::default(),
            emit: None,
            perf_map: false,
            target: None,
        })
    }

    /// Starts a context that uses this engine. It is a sandbox until it is granted more.
    pub fn context(&self) -> ContextBuilder {
        ContextBuilder::new(self.clone())
    }

    /// The highest tier.
    pub fn tier(&self) -> Tier {
        if cfg!(feature = "jit") { self.0.options.tier } else { Tier::Interpreter }
    }

    /// The widest instructions that compiled code uses.
    pub fn cpu(&self) -> Cpu {
        self.0.options.cpu
    }

    /// How many threads one loop may use.
    pub fn threads(&self) -> usize {
        self.0.options.threads
    }

    /// When loops run on a GPU.
    pub fn gpu(&self) -> Gpu {
        self.0.options.gpu
    }

    /// Starts the GPU's driver, which can take some hundreds of milliseconds, and returns the device's name.
    ///
    /// # Errors
    /// If there is no driver or no device.
    pub fn gpu_device(&self) -> Result<String> {
        #[cfg(feature = "jit")]
        let name = self.0.options.driver.device_name();
        #[cfg(not(feature = "jit"))]
        let name = Err(super::gpu::NO_COMPILER);
        name.map_err(|reason| Error::new(ErrorKind::Host, format!("no GPU: {reason}")))
    }

    /// Checks that [`EngineBuilder::emit`] can write its files, and that it has written all of them so far.
    ///
    /// # Errors
    /// If the output directory cannot be created, if a write has failed, or if assembly is requested for a target and
    /// neither the variable `LLC` nor the path has a recent enough `llc`.
    pub fn check_emit(&self) -> Result<()> {
        #[cfg(feature = "jit")]
        if let Some((_, output_directory)) = &self.0.options.emit {
            let (compiler, to_error) = (&self.0.compiler, |reason| Error::new(ErrorKind::Host, reason));
            if let Some(export) = compiler.export.as_ref().filter(|export| export.assembly) {
                export.llc().map_err(to_error)?;
            }
            crate::compiler::EmitStatus::create_directory(output_directory).map_err(to_error)?;
            compiler.emit_status.get_failure().cloned().map(to_error).map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    pub(super) fn layout(&self, ty: TypeRef) -> Arc<Layout> {
        if let Some(known) = self.0.layouts.load().get(&ty.id) {
            return known.clone();
        }
        let layout = Arc::new((ty.layout)());
        self.0.layouts.rcu(|known| {
            let mut layouts = HashMap::clone(known);
            layouts.insert(ty.id, layout.clone());
            layouts
        });
        layout
    }

    /// Applies the options to a new heap whose libraries are open.
    pub(super) fn configure(&self, vm: &mut Vm) {
        if self.0.options.stress.gc {
            (vm.heap.pacing.stress, vm.tick_period) = (true, 1);
            vm.heap.repace();
        }
        #[cfg(feature = "jit")]
        if self.tier() > Tier::Interpreter {
            let mut options = self.0.compiler.clone();
            if options.gpu.is_some() {
                Arc::make_mut(&mut options).gpu.iter_mut().for_each(|gpu| gpu.attach(vm));
            }
            crate::compiler::install(vm, options);
        }
    }
}

/// The process's engine with the default options.
impl Default for Engine {
    fn default() -> Engine {
        static DEFAULT: OnceBox<Engine> = OnceBox::new();
        DEFAULT.get_or_init(|| Box::new(Engine::builder().build())).clone()
    }
}
