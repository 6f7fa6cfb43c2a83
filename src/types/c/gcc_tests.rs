//! Declarations whose layouts and constants must be GCC's.
//!
//! Each case is a set of declarations, an expression and its value on AMD64. One test checks the values against the
//! parser, and another against GCC itself.

use std::io::Write as _;
use std::process::{Command, Stdio};

use crate::target::Isa;
use crate::types::Types;

const RECORD: &str = "struct r { char tag; int values[5]; struct { short x, y; } points[3]; long bits : 3; \
                      union { char low; double wide; }; }; extern struct r record, *pointer; short get_short(int);";

const AMD64_CASES: &[(&str, &str, i64)] = &[
    ("typedef int bool; struct a { bool x, y; short z; };", "sizeof(struct a)", 12),
    ("typedef enum { false, true } bool;", "sizeof(bool)", 4),
    ("struct a { char c; double complex; };", "__builtin_offsetof(struct a, complex)", 8),
    ("struct a { float complex, real; };", "sizeof(struct a)", 8),
    ("struct a { float complex[3]; };", "sizeof(struct a)", 12),
    ("struct a { unsigned complex : 1; long simple; };", "sizeof(struct a)", 16),
    ("typedef struct complex { char re, im; } complex; struct a { complex z; };", "sizeof(struct a)", 2),
    ("struct p { int x, y; }; struct a { char c; _Atomic struct p p; };", "sizeof(struct a)", 16),
    ("struct p { long x, y; };", "_Alignof(_Atomic(struct p))", 16),
    ("struct p { int x, y; }; struct a { char c; _Atomic struct p p[2]; };", "sizeof(struct a)", 20),
    ("struct p { char x[3]; };", "sizeof(_Atomic struct p) + _Alignof(_Atomic struct p)", 4),
    ("", "_Alignof(_Atomic _Complex float)", 8),
    ("struct a { char c; int i;\n#pragma pack(1)\nchar d; int j; };", "sizeof(struct a)", 10),
    ("#pragma pack(1)\nstruct a { char c; int i;\n#pragma pack()\n};", "sizeof(struct a)", 8),
    ("#pragma pack(2)\n#pragma pack(pop)\nstruct a { char c; int i; };", "sizeof(struct a)", 6),
    ("#pragma /* comment */ pack( 1 )\nstruct a { char c; int i; };", "sizeof(struct a)", 5),
    (
        "#pragma pack(2)\n#pragma pack(push, outer, 1)\n#pragma pack(push, 4)\n#pragma pack(pop, outer)\n\
         struct a { char c; int i; };",
        "sizeof(struct a)",
        6,
    ),
    ("struct a { int x; } __attribute__((scalar_storage_order(\"little-endian\")));", "sizeof(struct a)", 4),
    ("struct a { char c; int *__attribute__((aligned(2))) p; };", "sizeof(struct a)", 10),
    ("struct a { char c; int *__attribute__((aligned(16))) *p; };", "sizeof(struct a)", 16),
    ("struct a { char c; int *__attribute__((packed)) p; };", "sizeof(struct a)", 16),
    ("struct a { char c; __attribute__((packed)) struct { int x; }; };", "sizeof(struct a)", 8),
    ("struct a { char c; _Alignas(16) struct { int x; }; };", "sizeof(struct a)", 32),
    ("struct __attribute__((aligned(16))) a { int x; } __attribute__((aligned(8)));", "sizeof(struct a)", 8),
    ("typedef int __attribute__((aligned(8))) t __attribute__((aligned(16)));", "_Alignof(t)", 8),
    ("enum __attribute__((mode(HI))) e { A };", "sizeof(enum e)", 2),
    ("struct [[gnu::packed, deprecated(\"x\")]] a { char c; int i; };", "sizeof(struct a)", 5),
    ("struct [[packed]] a { char c; int i; };", "sizeof(struct a)", 8),
    (
        "struct a { char c; [[gnu::aligned(8)]] char d, e; char f [[__gnu__::__aligned__(4)]] [2]; };",
        "sizeof(struct a)",
        24,
    ),
    ("[[nodiscard]] int f([[maybe_unused]] int x); enum { A [[deprecated]] = 3 }; void g() { [[]]; }", "A", 3),
    ("__asm__(\".symver a, b@V\" \"1\"); __extension__ _Static_assert(1, \"\"); enum { A = 2 };", "A", 2),
    ("enum { n = 2 }; typedef void f(int n, int a[n][n], int b[*][*]);", "n", 2),
    (RECORD, "sizeof(((struct r *) 0)->values)", 20),
    (RECORD, "sizeof record.points / sizeof *record.points", 3),
    (RECORD, "sizeof pointer->points[1].x + sizeof(pointer[0].tag)", 3),
    (RECORD, "sizeof(record.values + 0) + sizeof &record + sizeof(0, record.values)", 24),
    (RECORD, "sizeof(record.tag + record.tag) + sizeof -record.tag + sizeof(record.bits + 0)", 12),
    (RECORD, "sizeof get_short(1) + sizeof(record.tag ? 1 : 1.0) + sizeof(record.wide < 1)", 14),
    (RECORD, "sizeof(pointer - pointer) + sizeof(record.tag << 1l)", 12),
    (RECORD, "__builtin_offsetof(struct r, points[2].y)", 34),
    (RECORD, "__builtin_offsetof(struct r, wide)", 40),
    (RECORD, "(unsigned long) &((struct r *) 0)->values[2]", 12),
    (RECORD, "(char *) &((struct r *) 0)->points - (char *) 0", 24),
    ("static const char c = 1;", "sizeof c + sizeof((short) 1) + sizeof 'a'", 7),
    ("", "sizeof 1.f + sizeof 1. + sizeof 1.L", 28),
    ("", "(int) 1e3 + (int) 25e-1 + (int) .5 + (int) 0x1.8p+1", 1005),
    ("", "(int) -2.9 + (int) (1.5 * 4) + (0.1f == 0.1) + (_Bool) 0.5", 5),
    ("", "(long) 16777217.f - (long) (float) 16777217", 0),
    ("", r"L'a' + u'é' + U'\U0001F600' + L'\xffffffff'", 97 + 0xe9 + 0x1f600 - 1),
    ("", r"'\377' + 'ab' + '\e'", -1 + 0x6162 + 27),
    ("", r#"sizeof L'a' + sizeof u'a' + sizeof u8"é" + sizeof(L"a" "b") + sizeof u"\U0001F600""#, 27),
    ("", r#"sizeof "\x4" "1" + sizeof "\u00e9""#, 6),
];

const IA32_CASES: &[(&str, &str, i64)] = &[
    ("", "_Alignof(long long) * 10 + __alignof__(long long)", 48),
    (
        "struct a { double d; };",
        "__alignof__(double[2]) * 100 + __alignof__(_Complex double) * 10 + __alignof__(struct a)",
        884,
    ),
    ("struct a { char c; _Atomic long long x; char d; _Atomic long long y[1]; };", "sizeof(struct a)", 32),
];

/// Each case as its target and a source that asserts its value.
fn list_sources() -> impl Iterator<Item = (Isa, String)> {
    [(Isa::Amd64, AMD64_CASES), (Isa::Ia32, IA32_CASES)].into_iter().flat_map(|(isa, cases)| {
        cases.iter().map(move |(declarations, expression, expected)| {
            (isa, format!("{declarations}\n_Static_assert(({expression}) == {expected}, \"\");\n"))
        })
    })
}

#[test]
fn parser_computes_the_expected_values() {
    let failures = list_sources().filter_map(|(isa, source)| {
        let error = Types::default().parse_declarations(source.as_bytes(), &[], isa).err()?;
        Some(format!("{source}{error}\n"))
    });
    assert_eq!(failures.collect::<String>(), "");
}

#[test]
#[ignore = "needs x86_64-linux-gnu-gcc"]
fn gcc_computes_the_expected_values() {
    let failures = list_sources().filter(|(isa, source)| {
        let mut gcc = Command::new("x86_64-linux-gnu-gcc")
            .args([if *isa == Isa::Ia32 { "-m32" } else { "-m64" }, "-std=gnu17", "-w", "-fsyntax-only", "-xc", "-"])
            .stdin(Stdio::piped())
            .spawn()
            .expect("gcc is installed");
        gcc.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
        !gcc.wait().unwrap().success()
    });
    assert_eq!(failures.collect::<Vec<_>>(), []);
}
