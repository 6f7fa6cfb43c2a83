//! Scripts against C libraries that are built from `tests/c`: calls, headers, debug info, and the sandbox.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::command::{in_repository, run, trufa};

fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

fn succeed(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

/// Runs `compiler`, which may carry options, on a file in `tests/c`.
fn compile(compiler: &str, source: &str, output: &str) -> PathBuf {
    let (mut words, output) = (compiler.split(' '), scratch(output));
    let mut command = Command::new(words.next().unwrap());
    succeed(command.args(words).arg(in_repository("tests/c").join(source)).arg("-o").arg(&output));
    output
}

fn script(path: &str, arguments: &[&dyn AsRef<OsStr>]) -> String {
    let ran = run(trufa().arg(in_repository(path)).args(arguments), "");
    assert_eq!(ran.code, Some(0), "{path}: {}", ran.stderr);
    ran.stdout
}

/// What a chunk prints, or else its error. `ffi` and `path` are in scope.
fn outcome(chunk: &str, path: &Path) -> String {
    let ran = run(trufa().arg("-").arg(path), &format!("local ffi, path = require 'ffi', ...; {chunk}"));
    assert!(matches!(ran.code, Some(0 | 1)), "exit {:?}: {}", ran.code, ran.stderr);
    ran.stdout + &ran.stderr
}

#[test]
fn sandbox_has_no_raw_addresses() {
    let ran = run(trufa().arg("--sandbox").arg(in_repository("tests/c/sandbox.lua")), "");
    assert_eq!(ran.code, Some(0), "{}", ran.stderr);
}

#[test]
fn declarations_count_against_the_memory_limit() {
    let chunk = "local ffi = require 'ffi'; while true do ffi.typeof 'struct { int a, b, c; }' end";
    let ran = run(trufa().args(["--sandbox", "--max-memory", "4M", "-"]), chunk);
    assert!(ran.stderr.contains("not enough memory"), "{}", ran.stderr);
}

#[test]
fn structs_pass_by_value_both_ways() {
    let library = compile("cc -O2 -shared -fPIC", "passing.c", "libpassing.so");
    script("tests/c/passing.lua", &[&library, &compile("cc -E -P", "passing.c", "passing.h")]);
}

#[test]
#[ignore = "needs gcc 12 or later"]
fn generated_structs_pass_as_gcc_passes_them() {
    const RECORD_COUNT: &str = "600";
    let source = scratch("generated_structs.c");
    fs::write(&source, script("tests/c/generate_structs.lua", &[&"1", &RECORD_COUNT])).unwrap();
    let source = source.to_str().unwrap();
    let library = compile("gcc -w -Wno-psabi -shared -fPIC", source, "libgenerated_structs.so");
    let header = compile("gcc -E -P", source, "generated_structs.i");
    script("tests/c/generated_structs.lua", &[&library, &header, &RECORD_COUNT]);
}

/// Runs a script of `tests/c` on `library` under each tier and stress mode, and checks what it prints.
fn check_in_every_mode(name: &str, library: &Path, expected: &str) {
    for options in ["--tier interpreter", "--tier scalar", "--stress compile", "--stress compile,deopt"] {
        let path = in_repository("tests/c").join(name);
        let ran = run(trufa().args(["--timeout", "60"]).args(options.split(' ')).arg(path).arg(library), "");
        assert_eq!((ran.code, &*ran.stdout), (Some(0), expected), "{name} with {options}: {}", ran.stderr);
    }
}

#[test]
#[ignore = "needs cc"]
fn volatile_accesses_stay_in_their_loops() {
    check_in_every_mode("volatile.lua", &compile("cc -pthread -shared -fPIC", "threads.c", "libvolatile.so"), "");
}

#[test]
#[ignore = "needs cc"]
fn callback_on_a_foreign_thread_zeroes_a_large_result() {
    let library = compile("cc -pthread -shared -fPIC", "threads.c", "libthreads.so");
    let chunk = r#"ffi.cdef "typedef struct { long values[5]; } Large; const char *call_on_new_thread(Large (*)(void));"
        print(ffi.string(ffi.load(path).call_on_new_thread(function() return { { 1, 2, 3, 4, 5 } } end)))"#;
    assert_eq!(outcome(chunk, &library), "zeros\n");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs c++"]
fn cpp_exception_becomes_a_lua_error() {
    let library = compile("c++ -O2 -shared -fPIC", "exceptions.cpp", "libexceptions.so");
    check_in_every_mode("exceptions.lua", &library, "0\n");
    // This library has its own unwinder and exports no `__cxa_begin_catch`.
    let compiler = "c++ -shared -fPIC -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL";
    script("tests/c/exceptions.lua", &[&compile(compiler, "exceptions.cpp", "libexceptions_static.so")]);
}

#[test]
fn the_c_library_headers_parse() {
    let header = compile("cc -E -P -O2", "headers.h", "headers.i");
    let chunk = r#"ffi.cdef(io.open(path):read "a")
        local status = ffi.new "struct stat"
        print(ffi.C.stat(path, status), status.st_size == #io.open(path):read "a", ffi.C.SOCK_STREAM)"#;
    assert_eq!(outcome(chunk, &header), "0\ttrue\t1\n");
}

#[test]
fn debug_info_replaces_declarations() {
    for (index, options) in ["-gdwarf-4", "-gdwarf-5 -O2", "-g -gz=zlib"].into_iter().enumerate() {
        let library =
            compile(&format!("cc {options} -shared -fPIC"), "inventory.c", &format!("libinventory{index}.so"));
        script("tests/c/inventory.lua", &[&library]);
        assert!(script("examples/debug_info.lua", &[&library]).ends_with("in all\t39\n"));
    }
}

#[test]
fn an_earlier_declaration_is_checked_at_the_import() {
    let library = compile("cc -g -shared -fPIC", "inventory.c", "libearlier.so");
    let message = outcome("ffi.cdef 'typedef struct { double x, y; } position;' ffi.import(path)", &library);
    assert!(message.contains("8  double y\nbut compiled as struct position: size 8"), "{message}");
    let bare = compile("cc -shared -fPIC", "inventory.c", "libbare.so");
    assert!(outcome("ffi.import(path)", &bare).contains("compile with -g"));
}

#[test]
fn damaged_debug_info_is_an_error() {
    let library = compile("cc -g -shared -fPIC", "inventory.c", "libdamaged.so");
    let (original, folder) = (fs::read(&library).unwrap(), scratch("damaged"));
    fs::create_dir_all(&folder).unwrap();
    // The debug sections and the section headers are the end of the file.
    let positions = (original.len().saturating_sub(6000)..original.len()).step_by(5);
    for (index, position) in positions.clone().enumerate() {
        let mut bytes = original.clone();
        bytes[position] = [0, 0xff, 0x31, bytes[position].wrapping_add(1)][index % 4];
        bytes.truncate(if index % 50 == 0 { position } else { usize::MAX });
        fs::write(folder.join(index.to_string()), bytes).unwrap();
    }
    let failures = (0..positions.len()).filter(|index| {
        let chunk = format!(
            "local target = require 'ffi'.target(require 'ffi'.arch); local names = target.import {:?}
             return target.layout 'struct item', target.layout 'struct record', names.RARE",
            folder.join(index.to_string())
        );
        // SAFETY: the chunk only reads types.
        unsafe { trufa::Context::builder().allow_native_access() }.build().eval::<()>("damaged", &chunk).is_err()
    });
    assert!((1..positions.len()).contains(&failures.count()));
    fs::remove_dir_all(folder).unwrap();
}

#[test]
#[ignore = "needs objcopy"]
fn debug_info_in_a_separate_file() {
    let (library, debug) =
        (compile("cc -g -shared -fPIC", "inventory.c", "libstripped.so"), scratch("libstripped.debug"));
    succeed(Command::new("objcopy").arg("--only-keep-debug").args([&library, &debug]));
    succeed(Command::new("objcopy").arg("--strip-debug").arg(&library));
    script("tests/c/inventory.lua", &[&library, &debug]);
    succeed(Command::new("objcopy").arg("--add-gnu-debuglink").args([&debug, &library]));
    script("tests/c/inventory.lua", &[&library]);
}

#[test]
#[ignore = "needs objcopy"]
fn stale_debug_file_is_rejected() {
    for (build_id, mismatch) in [("none", "CRC"), ("sha1", "build id")] {
        let compiler = format!("cc -g -shared -fPIC -Wl,--build-id={build_id}");
        let library = compile(&compiler, "inventory.c", &format!("libstale_{build_id}.so"));
        let debug_file = library.with_extension("debug");
        succeed(Command::new("objcopy").arg("--only-keep-debug").args([&library, &debug_file]));
        succeed(Command::new("objcopy").args(["--strip-debug", "--add-gnu-debuglink"]).args([&debug_file, &library]));
        script("tests/c/inventory.lua", &[&library]);

        let rebuilt = compile(&format!("{compiler} -fpack-struct"), "inventory.c", "librebuilt.so");
        succeed(Command::new("objcopy").arg("--only-keep-debug").args([&rebuilt, &debug_file]));
        for chunk in ["ffi.import(path)", "ffi.import(path, (path:gsub('so$', 'debug')))"] {
            let message = outcome(chunk, &library);
            assert!(message.contains(&format!("its {mismatch} does not match")), "{chunk}: {message}");
        }
    }
}

#[test]
#[ignore = "needs gcc"]
fn debug_info_gives_byte_order_and_argument_promotions() {
    for version in ["4", "5"] {
        let compiler = format!("gcc -std=gnu11 -gdwarf-{version} -shared -fPIC");
        script(
            "tests/c/gcc_extensions.lua",
            &[&compile(&compiler, "gcc_extensions.c", "libgcc_extensions.so"), &version],
        );
    }
}

#[test]
#[ignore = "needs rustc"]
fn debug_info_finds_unmangled_rust_symbols() {
    let library = compile("rustc -g --edition 2024 --crate-type cdylib", "exports.rs", "libexports.so");
    let chunk = "local library = ffi.import(path)
        print(library.scale_sum({ 1, 2 }, 0.5), library.LIMIT, library.negate_integer(4), library['exports::inner::negate'](5))";
    assert_eq!(outcome(chunk, &library), "1.5\t9\t-4\t-5\n");
}

#[test]
#[ignore = "needs c++ and clang-19"]
fn debug_info_from_cpp_and_from_clang() {
    for (index, compiler) in ["c++ -g", "clang++-19 -g -fstandalone-debug"].into_iter().enumerate() {
        let library = compile(&format!("{compiler} -shared -fPIC"), "shapes.cpp", &format!("libshapes{index}.so"));
        script("tests/c/shapes.lua", &[&library]);
    }
    script("tests/c/inventory.lua", &[&compile("clang-19 -g -shared -fPIC", "inventory.c", "libclang.so")]);
}

#[test]
#[ignore = "needs clang-19 and lld-19"]
fn debug_info_of_another_machine() {
    for version in [4, 5] {
        let compiler = format!(
            "clang-19 -target powerpc-linux-gnu -gdwarf-{version} -ffreestanding -nostdlib -fuse-ld=lld -shared -fPIC"
        );
        let image = compile(&compiler, "inventory.c", "ppc.elf");
        let chunk = r#"local ppc = ffi.target "ppc"; ppc.import(path)
            local item = ppc.new("struct item", { count = 3, charge = -1, next = 0x1234 })
            print(ffi.sizeof(item), string.unpack(">I2xxxxxxI4", ffi.string(item, 28), 17))"#;
        assert_eq!(outcome(chunk, &image), "32\t8188\t4660\t29\n");
        assert!(outcome("ffi.target('arm').import(path)", &image).contains("was built for ppc, not arm"));
    }
}

#[test]
#[ignore = "needs zlib's header"]
fn zlib_through_its_header() {
    assert!(script("examples/zlib.lua", &[]).contains("packed 11000 bytes into"));
}
