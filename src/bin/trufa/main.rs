//! The `trufa` command. It takes `lua`'s arguments, and uses only the public API.

mod options;
mod repl;
mod reports;
mod system;
mod timeline;

use std::ffi::{OsStr, OsString};
use std::io::{IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use options::{Options, Step};
use reports::Reports;
use trufa::{Bytes, Context, FromValues, Gpu, IntoValues, Result, Scope, Value, ValueKind, Variadic};

fn main() {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let program = arguments.first().map_or(&b"trufa"[..], |name| name.as_bytes());
    let refuse = |complaint: String| -> ! {
        report(Some(program), complaint.as_bytes());
        std::process::exit(1)
    };
    let options = Options::parse(&arguments).unwrap_or_else(|complaint| refuse(complaint));
    let mut cx = context(&options);
    let reports = Reports::start(&options, &mut cx).unwrap_or_else(|complaint| refuse(complaint));
    let finish = finisher(reports, program);
    cx.before_exit({
        let finish = finish.clone();
        move |cx| _ = finish(cx)
    });
    system::set_up_signals(cx.interrupter(), !options.sandbox);
    let complain = |failure: Failure| report(Some(program), &failure.0);
    let ran = run(&mut cx, &options, &arguments).map_err(complain);
    let finalized = system::interruptibly(|| cx.finalize());
    // After a failure, a deadline that has passed would only be reported again.
    let failed = ran.and_then(|()| finalized.map_err(|stop| complain(stop.into()))).is_err();
    let failed = !finish(&mut cx) || failed || options.engine.check_emit().is_err();
    // The system frees the heap faster than dropping it would, and C's `exit` flushes the files.
    std::process::exit(failed.into())
}

#[expect(unsafe_code)]
fn context(options: &Options) -> Context {
    let mut builder = options.engine.context().trace_functions(options.trace_functions);
    if !options.sandbox {
        // SAFETY: like `lua`, the command trusts its script.
        builder = unsafe { builder.allow_everything() }.path_variables(!options.ignore_environment);
    }
    let mut cx = builder.build();
    if options.max_memory.is_some() {
        cx.set_memory_limit(options.max_memory);
    }
    cx.set_deadline(options.timeout.and_then(|timeout| Instant::now().checked_add(timeout)));
    cx
}

/// What ends the reports, at the script's end or at its `os.exit`, and returns whether they were written.
fn finisher(reports: Reports, program: &[u8]) -> impl Fn(&mut Scope) -> bool + Clone + Send + use<> {
    let (reports, program) = (Arc::new(Mutex::new(Some(reports))), program.to_vec());
    move |cx| {
        let finished = reports.lock().ok().and_then(|mut reports| reports.take()).map_or(Ok(()), |it| it.finish(cx));
        finished.map_err(|complaint| report(Some(&program), complaint.as_bytes())).is_ok()
    }
}

/// What to print about an error.
struct Failure(Vec<u8>);

/// An error that is not a running script's has no traceback worth showing.
impl From<trufa::Error> for Failure {
    fn from(error: trufa::Error) -> Failure {
        Failure(error.message_bytes().to_vec())
    }
}

fn report(program: Option<&[u8]>, message: &[u8]) {
    system::flush();
    let prefix = program.map_or(Vec::new(), |program| [program, b": "].concat());
    _ = std::io::stderr().write_all(&[&prefix, message, b"\n"].concat());
}

fn print(text: &[u8]) {
    system::flush();
    let mut output = std::io::stdout();
    _ = output.write_all(text).and_then(|()| output.flush());
}

fn print_version() {
    print(concat!("Lua 5.4 (Trufa ", env!("CARGO_PKG_VERSION"), ")\n").as_bytes());
}

/// Calls a function as `lua` does: under a native frame, open to Ctrl-C, and with a traceback if it fails.
fn call<R: FromValues>(cx: &mut Scope, function: &Value, arguments: impl IntoValues<'static>) -> Result<R, Failure> {
    let function = cx.bind(function, ())?;
    system::interruptibly(|| cx.call(&function, arguments)).map_err(|error| {
        let is_text = |value: &Value| value.kind() == ValueKind::String || value.as_f64().is_some();
        let describes_itself = error.value().is_some_and(|value| !is_text(value) && has_tostring(cx, value));
        match error.traceback().filter(|_| !describes_itself && error.kind() != trufa::ErrorKind::Memory) {
            Some(traceback) => Failure([error.message_bytes(), b"\n", traceback.as_bytes()].concat()),
            None => error.into(),
        }
    })
}

fn has_tostring(cx: &mut Scope, value: &Value) -> bool {
    cx.metatable(value).and_then(|metatable| cx.has_member(&metatable, "__tostring")).unwrap_or(false)
}

fn run(cx: &mut Context, options: &Options, arguments: &[OsString]) -> Result<(), Failure> {
    if options.engine.gpu() == Gpu::Always {
        options.engine.gpu_device()?;
    }
    options.engine.check_emit()?;
    if options.version || options.interactive {
        print_version();
    }
    let numbered = (-(options.script as i64)..).zip(arguments.iter().map(|argument| Bytes(argument.as_bytes())));
    let table = cx.table_from(numbered)?;
    cx.set_global("arg", table)?;
    if !options.ignore_environment && !options.sandbox {
        run_init(cx)?;
    }
    options.steps.iter().try_for_each(|step| run_step(cx, step))?;
    if options.script > 0 {
        run_script(cx, &arguments[options.script], &arguments[options.script - 1])?;
    }
    let had_work = options.script > 0 || options.steps.iter().any(|step| matches!(step, Step::Execute(_)));
    if options.interactive {
        repl::run(cx)?;
    } else if had_work || options.version {
        // That was all.
    } else if std::io::stdin().is_terminal() {
        print_version();
        repl::run(cx)?;
    } else {
        let chunk = cx.load_stdin()?;
        call::<()>(cx, &chunk, ())?;
    }
    Ok(())
}

fn run_init(cx: &mut Scope) -> Result<(), Failure> {
    let set = ["LUA_INIT_5_4", "LUA_INIT"].into_iter().find_map(|name| Some((name, std::env::var_os(name)?)));
    let Some((name, init)) = set else { return Ok(()) };
    let chunk = match init.as_bytes() {
        [b'@', file @ ..] => cx.load_file(OsStr::from_bytes(file))?,
        source => cx.load(&format!("={name}"), source)?,
    };
    call(cx, &chunk, ())
}

fn run_step(cx: &mut Scope, step: &Step) -> Result<(), Failure> {
    match step {
        Step::Execute(source) => {
            let chunk = cx.load("=(command line)", source.as_bytes())?;
            call(cx, &chunk, ())
        }
        Step::Require(given) => {
            let given = given.as_bytes();
            let before = |mark| given.iter().position(|&byte| byte == mark).map(|at| &given[..at]);
            let (global, module) = match before(b'=') {
                Some(global) => (global, &given[global.len() + 1..]),
                None => (before(b'-').unwrap_or(given), given),
            };
            let (require, globals) = (cx.get_global("require")?, cx.globals());
            let module: Value = call(cx, &require, Bytes(module))?;
            Ok(cx.set_entry(&globals, Bytes(global), module)?)
        }
        Step::Warn => {
            cx.set_warnings(true);
            Ok(())
        }
    }
}

fn run_script(cx: &mut Scope, name: &OsStr, previous_argument: &OsStr) -> Result<(), Failure> {
    let chunk = if name == "-" && previous_argument != "--" { cx.load_stdin()? } else { cx.load_file(name)? };
    // An earlier `-e` may have changed the arguments.
    let arguments: Value = cx.get_global("arg")?;
    if arguments.kind() != ValueKind::Table {
        return Err(Failure(b"'arg' is not a table".into()));
    }
    let arguments: Vec<Value> = cx.convert(&arguments)?;
    call(cx, &chunk, Variadic(arguments))
}
