//! The command line: `lua`'s, and Trufa's own long options.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use trufa::{Cpu, Emit, Engine, Gpu, Stress, Target, Tier};

/// What runs before the script, in the order given.
pub enum Step {
    Execute(OsString),
    Require(OsString),
    Warn,
}

pub struct Options {
    pub engine: Engine,
    pub steps: Vec<Step>,
    /// Where the script's name is among the arguments. Zero if there is none.
    pub script: usize,
    pub interactive: bool,
    pub version: bool,
    pub ignore_environment: bool,
    pub sandbox: bool,
    pub timeout: Option<Duration>,
    pub max_memory: Option<usize>,
    pub explain: bool,
    pub profile: bool,
    pub flame_graph: Option<PathBuf>,
    pub trace: Option<PathBuf>,
    pub trace_functions: bool,
}

fn one_of<T: Copy + Send + Sync + 'static>(choices: &'static [(&str, T)]) -> impl TypedValueParser<Value = T> {
    let meaning = |word: String| choices.iter().find(|choice| choice.0 == word).expect("clap checked it").1;
    PossibleValuesParser::new(choices.iter().map(|choice| choice.0)).map(meaning)
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("expected a number of seconds")
}

fn size(text: &str) -> Result<usize, &'static str> {
    let unit = [('k', 10), ('m', 20), ('g', 30)].into_iter().find(|unit| text.to_ascii_lowercase().ends_with(unit.0));
    let (digits, shift) = unit.map_or((text, 0), |(_, shift)| (&text[..text.len() - 1], shift));
    let bytes = digits.parse::<usize>().ok().and_then(|count| count.checked_mul(1 << shift));
    bytes.ok_or("expected bytes, or a number with K, M or G")
}

fn command() -> Command {
    let flag = |id, help| Arg::new(id).action(ArgAction::SetTrue).help(help);
    let long = |id, value, help| Arg::new(id).long(id).value_name(value).help(help);
    let text = |id, value, help| {
        Arg::new(id).value_name(value).action(ArgAction::Append).value_parser(value_parser!(OsString)).help(help)
    };
    let tiers = &[("interpreter", Tier::Interpreter), ("scalar", Tier::Scalar), ("vector", Tier::Vector)];
    let cpus = &[("baseline", Cpu::Baseline), ("avx2", Cpu::Avx2), ("avx512", Cpu::Avx512)];
    let gpus = &[("off", Gpu::Off), ("auto", Gpu::Auto), ("always", Gpu::Always)];
    let forms = &[("tree", Emit::Tree), ("ir", Emit::Ir), ("asm", Emit::Asm), ("ptx", Emit::Ptx), ("llvm", Emit::Llvm)];
    Command::new("trufa")
        .about("Runs Lua 5.4 programs with a JIT compiler. It takes the arguments of 'lua'.")
        .override_usage("trufa [options] [script [args]]")
        .args_override_self(true)
        .args([
            text("execute", "stat", "Execute string 'stat'").short('e'),
            flag("interactive", "Enter interactive mode after executing 'script'").short('i'),
            text("require", "[g=]mod", "Require library 'mod' into global 'mod', or 'g'").short('l'),
            flag("version", "Show version information").short('v').long("version"),
            flag("ignore-environment", "Ignore environment variables").short('E'),
            text("warn", "", "Turn warnings on").short('W').num_args(0).default_missing_value(""),
            long("tier", "TIER", "Highest JIT tier; default vector, which vectorizes loops").value_parser(one_of(tiers)),
            long("cpu", "LEVEL", "Widest SIMD instructions; default what the CPU has").value_parser(one_of(cpus)),
            long("threads", "N", "Threads for one loop; default all cores").value_parser(value_parser!(u16).range(1..)),
            long("gpu", "MODE", "When loops run on an NVIDIA GPU; default off").value_parser(one_of(gpus)),
            flag(
                "sandbox",
                "Grant no capabilities: no files, processes, native access, binary chunks or 'debug' except its 'traceback'",
            )
            .long("sandbox"),
            long("timeout", "SECONDS", "Stop the program after this long").value_parser(seconds),
            long("max-memory", "SIZE", "Limit the program's memory, as in 64M").value_parser(size),
            flag("explain", "After the run, report on hot loops, inline caches and deoptimizations").long("explain"),
            flag("profile", "After the run, report the time by function, line and tier").long("profile"),
            long("flame-graph", "FILE", "Draw the profile as an SVG image").value_parser(value_parser!(PathBuf)),
            long("trace", "FILE", "Write a timeline that Perfetto opens").value_parser(value_parser!(PathBuf)),
            flag("trace-functions", "Put each call on the timeline").long("trace-functions").requires("trace"),
            flag("perf-map", "Have 'perf' show compiled code by its Lua names").long("perf-map"),
            long("emit", "FORM", "Write a file for each hot function or loop").value_parser(one_of(forms)),
            long("out", "DIR", "Where --emit writes; default '.'")
                .value_parser(value_parser!(PathBuf))
                .requires("emit"),
            long("target", "TARGET", "The CPU or AMD GPU that --emit llvm or asm writes kernels for")
                .value_parser(value_parser!(Target))
                .requires("emit"),
            long("stress", "MODES", "Compile at once, deoptimize often or collect garbage often; separated by commas")
                .value_parser(["compile", "deopt", "gc"])
                .value_delimiter(',')
                .action(ArgAction::Append),
            text("script", "script", "The program, or '-' for the standard input, and its arguments")
                .num_args(1..)
                .trailing_var_arg(true),
        ])
}

fn engine(matches: &ArgMatches) -> Engine {
    let stressed = |mode| matches.get_many::<String>("stress").into_iter().flatten().any(|given| given == mode);
    let stress = Stress { compile: stressed("compile"), deopt: stressed("deopt"), gc: stressed("gc") };
    let all_cores = || std::thread::available_parallelism().map_or(1, usize::from);
    let threads = matches.get_one::<u16>("threads").map_or_else(all_cores, |&threads| threads.into());
    let mut engine =
        Engine::builder().stress(stress).threads(threads).gpu(matches.get_one("gpu").copied().unwrap_or_default());
    if let Some(&tier) = matches.get_one("tier") {
        engine = engine.tier(tier);
    }
    if let Some(&cpu) = matches.get_one("cpu") {
        engine = engine.cpu(cpu);
    }
    if let Some(&form) = matches.get_one("emit") {
        engine = engine.emit(form, matches.get_one("out").cloned().unwrap_or_else(|| PathBuf::from(".")));
    }
    if let Some(target) = matches.get_one::<Target>("target") {
        engine = engine.target(target.clone());
    }
    engine.perf_map(matches.get_flag("perf-map")).build()
}

fn steps(matches: &ArgMatches) -> Vec<Step> {
    let given = |id, step: fn(OsString) -> Step| {
        let values = matches.get_many::<OsString>(id).into_iter().flatten().cloned().map(step);
        matches.indices_of(id).into_iter().flatten().zip(values)
    };
    let all =
        given("execute", Step::Execute).chain(given("require", Step::Require)).chain(given("warn", |_| Step::Warn));
    let mut steps: Vec<_> = all.collect();
    steps.sort_by_key(|&(index, _)| index);
    steps.into_iter().map(|(_, step)| step).collect()
}

/// Puts the two mistakes that `lua` knows in its words.
fn complaint(error: &clap::Error) -> String {
    let culprit = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    let lacks_value = error.get(ContextKind::InvalidValue).is_some_and(|value| value.to_string().is_empty());
    match error.kind() {
        ErrorKind::UnknownArgument => format!("unrecognized option '{culprit}'"),
        ErrorKind::InvalidValue if lacks_value => {
            format!("'{}' needs argument", culprit.split(' ').next().unwrap_or_default())
        }
        _ => error.to_string().trim_start_matches("error: ").split("\n\n").next().unwrap_or_default().to_owned(),
    }
}

impl Options {
    /// Fails with what to print. A request for help ends the process.
    pub fn parse(arguments: &[OsString]) -> Result<Options, String> {
        let matches = command().try_get_matches_from(arguments).map_err(|error| match error.kind() {
            ErrorKind::DisplayHelp => error.exit(),
            _ => format!(
                "{}\nusage: trufa [options] [script [args]]\n'trufa --help' lists the options",
                complaint(&error)
            ),
        })?;
        if matches.contains_id("target") && !matches!(matches.get_one("emit"), Some(Emit::Llvm | Emit::Asm)) {
            return Err("'--target' goes with '--emit llvm' or '--emit asm'".into());
        }
        let script = matches.get_many::<OsString>("script");
        Ok(Options {
            engine: engine(&matches),
            steps: steps(&matches),
            script: script.map_or(0, |rest| arguments.len() - rest.len()),
            interactive: matches.get_flag("interactive"),
            version: matches.get_flag("version"),
            ignore_environment: matches.get_flag("ignore-environment"),
            sandbox: matches.get_flag("sandbox"),
            timeout: matches.get_one("timeout").copied(),
            max_memory: matches.get_one("max-memory").copied(),
            explain: matches.get_flag("explain"),
            profile: matches.get_flag("profile"),
            flame_graph: matches.get_one("flame-graph").cloned(),
            trace: matches.get_one("trace").cloned(),
            trace_functions: matches.get_flag("trace-functions"),
        })
    }
}
