//! Random kernels, through `llc` and a C program, against the evaluator. `.ci/cross` runs the tests in `cross`.

mod tools;

use std::fmt::Write;
use std::path::{Path, PathBuf};

use super::*;
use crate::ir::kernel::random::{Case, ITERATIONS, MEMORY_BYTES};
use crate::ir::kernel::{KernelBuilder, Reduction};

/// An address that is free in a static program on every target.
const BASE: u64 = 0x3000_0000;

fn cases() -> Vec<Case> {
    let count = std::env::var("TRUFA_SEEDS").ok().and_then(|count| count.parse().ok()).unwrap_or(100);
    (0..count).map(|seed| Case::new(seed, BASE)).collect()
}

/// The kernel with its own arguments as the parameters.
fn export(name: String, kernel: &Kernel) -> Export {
    let describe = |name: String, ty| {
        let kind = [Kind::Integer, Kind::Float, Kind::Bool].into_iter().find(|kind| kind.ty() == ty).unwrap();
        Parameter { name, kind, about: "random".into() }
    };
    let words = kernel.reductions.iter().flat_map(|reduction| match reduction {
        Reduction::Fold { .. } => vec![Some(Type::I64)],
        Reduction::Pick { values, .. } => values.iter().map(|&it| Some(kernel[it].ty)).chain([None]).collect(),
    });
    let mut setup = KernelBuilder::default();
    Export {
        name,
        about: Vec::new(),
        declarations: String::new(),
        parameters: kernel.parameters.iter().enumerate().map(|(at, &ty)| describe(format!("p{at}"), ty)).collect(),
        arguments: kernel.parameters.iter().map(|&ty| setup.parameter(ty)).collect(),
        count: setup.int(ITERATIONS),
        setup: setup.finish(),
        kernel: kernel.clone(),
        state: words.enumerate().map(|(at, ty)| Some(describe(format!("s{at}"), ty?))).collect(),
    }
}

/// Writes each case's module, header and memory.
fn write_cases(name: &str, target: &Target, cases: &[Case]) -> (PathBuf, Vec<Export>) {
    let folder = tools::empty_folder(&std::env::temp_dir(), &format!("trufa-{name}-{target}"));
    let exports: Vec<_> =
        cases.iter().enumerate().map(|(seed, case)| export(format!("k{seed}"), &case.kernel)).collect();
    for (export, case) in exports.iter().zip(cases) {
        let texts = [module(export, target), header(export, target)];
        for (extension, bytes) in [("ll", texts[0].as_bytes()), ("h", texts[1].as_bytes()), ("bin", &case.memory)] {
            std::fs::write(folder.join(&export.name).with_extension(extension), bytes).unwrap();
        }
    }
    (folder, exports)
}

/// Joins the modules, so that `llc` starts once.
fn link(folder: &Path, exports: &[Export]) -> PathBuf {
    let mut linker = std::process::Command::new("llvm-link-19");
    linker.current_dir(folder).args(["-S", "-o", "all.ll"]).args(exports.iter().map(|it| format!("{}.ll", it.name)));
    tools::output(&mut linker);
    folder.join("all.ll")
}

fn assemble(target: &Target, module: &Path) -> PathBuf {
    let assembly = module.with_extension("s");
    Llc::find().unwrap().compile(target, module, &assembly).unwrap();
    assembly
}

/// The C that runs one case, leaves the memory in its file, and prints the iterations done and the variables.
fn call(export: &Export, case: &Case, is_gpu: bool) -> String {
    let name = &export.name;
    let member = |parameter: &Parameter| if parameter.kind == Kind::Float { "f" } else { "i" };
    let words = |words: &[u64]| words.iter().map(|word| format!("{{{word:#x}ULL}}, ")).collect::<String>();
    let variables = || export.state.iter().enumerate().filter_map(|(word, it)| Some((word, it.as_ref()?)));
    let results: String = variables().map(|(word, it)| format!(", &s[{word}].{}", member(it))).collect();
    let passed: Vec<_> =
        export.parameters.iter().enumerate().map(|(at, it)| format!("p[{at}].{}", member(it))).collect();
    let mut text =
        format!("  {{ union word p[] = {{{}}}, s[] = {{{}{{0}}}};\n", words(&case.arguments), words(&case.state));
    let (passed, picked) = (passed.join(", "), export.picked().collect::<Vec<_>>());
    _ = writeln!(text, "    (void)s; move(\"{name}.bin\", \"rb\");");
    if is_gpu {
        let c_type = |it: &Parameter| ["int64_t, ", "double, ", "int, "][it.kind.ty() as usize];
        let types: String = export.parameters.iter().chain(picked.iter().map(|it| it.1)).map(c_type).collect();
        let starts: String = picked.iter().map(|(word, it)| format!(", s[{word}].{}", member(it))).collect();
        _ = writeln!(text, "    static struct {name}_row rows[256]; void {name}({types}int64_t, void *);");
        _ = writeln!(text, "    for (work_item = 255; work_item >= 0; work_item--) {name}({passed}{starts}, 5, rows);");
        _ = writeln!(text, "    show({name}_finish(rows, 256, 5{results}));");
    } else {
        _ = writeln!(text, "    show({name}({passed}{results}));");
    }
    variables().for_each(|(word, _)| _ = writeln!(text, "    show(s[{word}].i);"));
    text + &format!("    puts(\"\"); move(\"{name}.bin\", \"wb\"); }}\n")
}

fn program(exports: &[Export], cases: &[Case], is_gpu: bool) -> String {
    let includes: String = exports.iter().map(|export| format!("#include \"{}.h\"\n", export.name)).collect();
    let calls: String = exports.iter().zip(cases).map(|(export, case)| call(export, case, is_gpu)).collect();
    format!(
        r#"#include <stdio.h>
#include <sys/mman.h>
{includes}
union word {{ int64_t i; double f; }};
static int work_item;
int group_id(void) {{ return 0; }}
int member_id(void) {{ return work_item; }}
static void show(int64_t word) {{ printf("%llx ", (unsigned long long)word); }}
static void move(const char *name, const char *mode) {{
  FILE *file = fopen(name, mode);
  if (*mode == 'r') fread((void *){BASE}, 1, {MEMORY_BYTES}, file); else fwrite((void *){BASE}, 1, {MEMORY_BYTES}, file);
  fclose(file);
}}
int main(void) {{
  mmap((void *){BASE}, {MEMORY_BYTES}, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
{calls}}}
"#
    )
}

fn check(cpu: &tools::Cpu, is_gpu: bool) {
    let (target, cases): (Target, _) = (if is_gpu { tools::GPUS[0] } else { cpu.target }.parse().unwrap(), cases());
    let (folder, exports) = write_cases(&format!("run-{:?}", std::thread::current().id()), &target, &cases);
    let module = link(&folder, &exports);
    let assembly = if is_gpu { tools::work_items_for_this_machine(&module) } else { assemble(&target, &module) };
    let printed = cpu.run(&folder, &program(&exports, &cases, is_gpu), &[assembly]);
    assert_eq!(printed.lines().count(), cases.len());
    for ((mut case, export), line) in cases.into_iter().zip(exports).zip(printed.lines()) {
        let done = case.kernel.evaluate(&case.arguments, &mut case.state, 0..ITERATIONS, BASE, &mut case.memory);
        let variables = case.state.iter().zip(&export.state).filter(|it| it.1.is_some()).map(|it| *it.0);
        let expected: String = [done as u64].into_iter().chain(variables).map(|word| format!("{word:x} ")).collect();
        assert_eq!(line, expected, "{} on {target}\n{}", export.name, case.kernel);
        let memory = std::fs::read(folder.join(&export.name).with_extension("bin")).unwrap();
        // Work-items go on beyond a failure.
        let is_same = memory == case.memory || is_gpu && done < ITERATIONS;
        assert!(is_same, "the stores of {} on {target}\n{}", export.name, case.kernel);
    }
    std::fs::remove_dir_all(folder).unwrap();
}

#[test]
fn names_become_identifiers() {
    let names = ["speed", "int", "rows", "3d", "__LINE__", "größe", "a*/b", ""].map(identifier);
    assert_eq!(names, ["speed", "int_", "rows_", "lua3d", "lua__LINE__", "gr__e", "a__b", "lua"]);
}

#[test]
#[ignore = "needs llc and gcc"]
fn random_kernels_match_the_evaluator_on_this_machine() {
    check(&tools::NATIVE, false);
    check(&tools::NATIVE, true);
}

mod cross {
    use super::*;

    #[test]
    #[ignore = "needs llc, cross compilers and qemu-user"]
    fn random_kernels_match_the_evaluator_on_six_cpus() {
        tools::EMULATED.iter().for_each(|cpu| check(cpu, false));
    }

    #[test]
    #[ignore = "needs llc and llvm-mc"]
    fn random_kernels_assemble_for_amd_gpus() {
        for gpu in tools::GPUS {
            let target = gpu.parse().unwrap();
            let (folder, exports) = write_cases("assemble", &target, &cases());
            tools::assemble_for_gpu(gpu, &assemble(&target, &link(&folder, &exports)));
            std::fs::remove_dir_all(folder).unwrap();
        }
    }
}
