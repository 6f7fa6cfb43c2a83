//! Making contexts, and limiting them.

#![expect(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use trufa::{ContextBuilder, Engine, GlobalMutex, Gpu, Tier};

use crate::arguments::{Destructor, UserData, give, required};
use crate::registry::{ContextHandle, with_context};
use crate::status::{Failure, Result, Status, TRUFA_INVALID_ARGUMENT, TRUFA_INVALID_HANDLE, TRUFA_OK, guarded};
use crate::value::{ValueHandle, give_value};

/// `io`, `dofile`, `loadfile`, `os.remove`, `os.rename`, `os.tmpname`, and modules from `package.path`.
pub const TRUFA_ALLOW_FILES: u32 = 1;
/// `os.execute`, `os.exit` and `os.getenv`, and together with files `io.popen`.
pub const TRUFA_ALLOW_PROCESSES: u32 = 2;
/// `string.dump`, and loading what it writes.
pub const TRUFA_ALLOW_BINARY_CHUNKS: u32 = 4;
/// All of the `debug` library, and not only `traceback`. Scripts must then be trusted.
pub const TRUFA_ALLOW_DEBUG: u32 = 8;
/// Raw addresses, any cast, and C functions. Scripts must then be trusted as C is.
pub const TRUFA_ALLOW_NATIVE_ACCESS: u32 = 16;

pub const TRUFA_TIER_VECTOR: u32 = 0;
pub const TRUFA_TIER_SCALAR: u32 = 1;
pub const TRUFA_TIER_INTERPRETER: u32 = 2;

pub const TRUFA_GPU_OFF: u32 = 0;
pub const TRUFA_GPU_AUTO: u32 = 1;
/// trufa_context_new() then fails if there is no GPU.
pub const TRUFA_GPU_ALWAYS: u32 = 2;

/// How to make a context. All zeros is a sandbox that uses every CPU tier on one thread.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Any of TRUFA_ALLOW_*.
    grants: u32,
    /// The highest tier: one of TRUFA_TIER_*.
    tier: u32,
    /// How many threads one loop may use.
    threads: u32,
    /// One of TRUFA_GPU_*.
    gpu: u32,
    /// In bytes. With 0 it is a quarter of what the process may use, or none with TRUFA_ALLOW_NATIVE_ACCESS.
    memory_limit: usize,
}

/// Receives a line of `print` with its line feed, for the length of the call. It may not use the context.
pub type Printer = Option<unsafe extern "C" fn(data: *mut c_void, line: *const c_char, length: usize)>;

type Grant = unsafe fn(ContextBuilder) -> ContextBuilder;

impl Options {
    /// Contexts with the same options share an engine, and so its threads.
    fn engine(self) -> Result<Engine> {
        static ENGINES: GlobalMutex<BTreeMap<[u32; 3], Engine>> = GlobalMutex::new(BTreeMap::new());
        let unknown = |option| Failure::new(TRUFA_INVALID_ARGUMENT, format_args!("unknown value for '{option}'"));
        let tier = match self.tier {
            TRUFA_TIER_VECTOR => Tier::Vector,
            TRUFA_TIER_SCALAR => Tier::Scalar,
            TRUFA_TIER_INTERPRETER => Tier::Interpreter,
            _ => return Err(unknown("tier")),
        };
        let gpu = match self.gpu {
            TRUFA_GPU_OFF => Gpu::Off,
            TRUFA_GPU_AUTO => Gpu::Auto,
            TRUFA_GPU_ALWAYS => Gpu::Always,
            _ => return Err(unknown("gpu")),
        };
        if self.grants >= 2 * TRUFA_ALLOW_NATIVE_ACCESS {
            return Err(unknown("grants"));
        }
        let builder = Engine::builder().tier(tier).gpu(gpu).threads(self.threads as usize);
        let mut engines = ENGINES.lock();
        Ok(engines.entry([self.tier, self.threads.max(1), self.gpu]).or_insert_with(|| builder.build()).clone())
    }

    fn builder(self) -> Result<ContextBuilder> {
        let engine = self.engine()?;
        if engine.gpu() == Gpu::Always {
            engine.gpu_device()?;
        }
        let grants: [(u32, Grant); 5] = [
            (TRUFA_ALLOW_FILES, ContextBuilder::allow_files),
            (TRUFA_ALLOW_PROCESSES, ContextBuilder::allow_processes),
            (TRUFA_ALLOW_BINARY_CHUNKS, ContextBuilder::allow_binary_chunks),
            (TRUFA_ALLOW_DEBUG, ContextBuilder::allow_debug),
            (TRUFA_ALLOW_NATIVE_ACCESS, ContextBuilder::allow_native_access),
        ];
        let granted = grants.into_iter().filter(|grant| self.grants & grant.0 != 0);
        // SAFETY: the host has asked for each, and the header says what that takes.
        Ok(granted.fold(engine.context(), |builder, grant| unsafe { grant.1(builder) }))
    }
}

/// The library's version, such as "0.1.0". The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Makes a context, which the caller gives to trufa_context_free(). `options` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_context_new(
    options: Option<&Options>,
    context: Option<&mut MaybeUninit<ContextHandle>>,
) -> Status {
    let options = options.copied().unwrap_or_default();
    let runs_finalizers = options.grants & (TRUFA_ALLOW_FILES | TRUFA_ALLOW_PROCESSES | TRUFA_ALLOW_NATIVE_ACCESS) != 0;
    guarded(|| {
        give(context, || {
            let mut context = options.builder()?.build();
            if options.memory_limit > 0 {
                context.set_memory_limit(Some(options.memory_limit));
            }
            ContextHandle::register(context, runs_finalizers)
        })
    })
}

/// Frees a context, releases its values, ends its loans and calls its destructors. A null handle is ignored.
/// It first runs scripts' finalizers if the context was allowed files, processes or native access.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_context_free(context: ContextHandle) -> Status {
    guarded(|| if context.is_null() { Ok(()) } else { context.free() })
}

/// Makes the running call fail with TRUFA_INTERRUPTED, or the next one if none is running. Scripts cannot catch that.
/// Any thread or signal handler may call it at any time, so it leaves trufa_error_message() as it is.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_interrupt(context: ContextHandle) -> Status {
    if context.interrupt() { TRUFA_OK } else { TRUFA_INVALID_HANDLE }
}

/// Makes whatever runs more than `seconds` from now fail with TRUFA_TIMEOUT, until this is called again. INFINITY
/// removes the deadline.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_set_deadline(context: ContextHandle, seconds: f64) -> Status {
    with_context(context, |cx| {
        if seconds.is_nan() {
            return Err(Failure::new(TRUFA_INVALID_ARGUMENT, "the deadline is not a number"));
        }
        let wait = Duration::try_from_secs_f64(seconds.max(0.0)).ok();
        cx.set_deadline(wait.and_then(|wait| Instant::now().checked_add(wait)));
        Ok(())
    })
}

/// Makes scripts fail with TRUFA_MEMORY once the context uses this much. 0 removes the limit. Lent memory is not counted.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_set_memory_limit(context: ContextHandle, bytes: usize) -> Status {
    with_context(context, |cx| {
        cx.set_memory_limit(Some(bytes).filter(|&bytes| bytes > 0));
        Ok(())
    })
}

/// The bytes that count against the memory limit.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_used_memory(context: ContextHandle, bytes: Option<&mut MaybeUninit<usize>>) -> Status {
    with_context(context, |cx| give(bytes, || Ok(cx.used_memory())))
}

/// Frees all that is unreachable, and runs the finalizers and destructors that are due.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_collect_garbage(context: ContextHandle) -> Status {
    with_context(context, |cx| Ok(cx.collect_garbage()?))
}

/// Sends `print` to `printer` instead of the standard output. The context takes `data`, even if this fails, and gives
/// it to `destructor`, which may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trufa_set_print(
    context: ContextHandle,
    printer: Printer,
    data: *mut c_void,
    destructor: Destructor,
) -> Status {
    // SAFETY: the caller's promise.
    let data = unsafe { UserData::new(data, destructor) };
    with_context(context, |cx| {
        let printer = required(printer)?;
        // SAFETY: the caller passes a function that takes these.
        cx.set_print(move |line| unsafe { printer(data.get(), line.as_ptr().cast(), line.len()) });
        Ok(())
    })
}

/// A string that says what each hot loop has become, and what kept it from more.
#[unsafe(no_mangle)]
pub extern "C" fn trufa_explain(context: ContextHandle, text: Option<&mut MaybeUninit<ValueHandle>>) -> Status {
    give_value(context, text, |cx| {
        let explanation = cx.explain().to_string();
        Ok(cx.value(explanation)?)
    })
}
