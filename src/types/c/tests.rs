use crate::target::Isa;
use crate::types::{Declared, Parameter, TypeId, Types};

fn parse(types: &mut Types, source: &str) -> TypeId {
    types.parse_type(source.as_bytes(), &[], Isa::HOST).unwrap()
}

fn error_of(source: &str) -> String {
    Types::default().parse_declarations(source.as_bytes(), &[], Isa::HOST).unwrap_err().to_string()
}

#[test]
fn declarators_nest_as_in_c() {
    let mut types = Types::default();
    for (source, name) in [
        ("long unsigned long int", "uint64_t"),
        ("short const * const *", "const short *const *"),
        ("int *[3]", "int *[3]"),
        ("int (*)[3]", "int (*)[3]"),
        ("short[?][2]", "short [?][2]"),
        ("void (*(*)(int a[static 4], ...))(void)", "void (*(*)(int *, ...))()"),
        ("int (__stdcall *)(volatile int, int (double))", "int (*)(int, int (*)(double))"),
        ("complex", "complex double"),
        ("unsigned __attribute__((mode(HI)))", "unsigned short"),
        ("float __attribute__((vector_size(16)))", "float [4]"),
        ("_Complex float __attribute__((mode(DC)))", "complex double"),
        ("const _Atomic(short *) *", "short *const _Atomic *"),
        ("_Atomic short *volatile", "_Atomic short *volatile"),
        ("typeof(1ull << 3)", "uint64_t"),
        ("typeof((char) 1)", "char"),
        ("typeof(&*(volatile int *) 0)", "volatile int *"),
        ("double complex", "complex double"),
        ("long complex double *", "complex long double *"),
        ("complex float[2]", "complex float [2]"),
        ("void (*)(float complex, double complex z)", "void (*)(complex float, complex double)"),
        ("void (*)(int n, const double a[n][n + 1][2], int b[*][*])", "void (*)(int, const void *, void *)"),
        ("void (*)(int n, char (*a)[n], char b[n][sizeof n])", "void (*)(int, void *, char (*)[4])"),
        ("struct later &", "struct later &"),
    ] {
        let ty = parse(&mut types, source);
        assert_eq!(types.name_of(ty), name);
    }
}

#[test]
fn constant_expressions_follow_c() {
    for (source, expected) in [
        ("1 + 2 * 3 << 1", 14),
        ("-7 / 2 + -7 % 2", -4),
        ("-1 < 1u", 0),
        ("-1 < 1ll", 1),
        ("0xffffffff + 1", 0),
        ("4294967295 + 1", 1 << 32),
        ("~0u >> 28", 15),
        ("0 && 1 / 0 || 1 ? 010 : 1 % 0", 8),
        ("(unsigned char) 300 + '\\n' + '\\x01'", 55),
        ("sizeof(int[3]) + sizeof \"a\\n\" + _Alignof(short) + sizeof 1ll", 25),
    ] {
        let mut types = Types::default();
        types.parse_declarations(format!("static const int64_t K = {source};").as_bytes(), &[], Isa::HOST).unwrap();
        let Ok(Some(Declared::Constant(value, _))) = types.lookup("K", Isa::HOST) else { panic!("{source}") };
        assert_eq!(value, expected, "{source}");
    }
}

#[test]
fn layout_depends_on_the_target() {
    let source = b"struct { char c; long long : 0; char d; double x; long n; unsigned lo : 3, hi : 7; }";
    for (isa, size, align, offset) in [(Isa::Amd64, 40, 8, 32), (Isa::Ia32, 24, 4, 20), (Isa::Ppc, 32, 8, 28)] {
        let mut types = Types::default();
        let ty = types.parse_type(source, &[], isa).unwrap();
        let hi = types.find_member(ty, b"hi").unwrap();
        assert_eq!((types.size_of(ty), types.align_of(ty), hi.offset), (Some(size), align, offset), "{isa}");
        assert_eq!(hi.bits.map(|bits| (bits.first, bits.width)), Some((3, 7)));
    }
}

#[test]
fn packing_and_anonymous_members() {
    let mut types = Types::default();
    let source = "#pragma pack(push, 2)\nstruct a { char c; union { int i; struct { char p, q; }; }; };\n\
                  #pragma pack(pop)\nstruct b { char c; int i; int rest[]; };";
    types.parse_declarations(source.as_bytes(), &[], Isa::HOST).unwrap();
    let (a, b) = (parse(&mut types, "struct a"), parse(&mut types, "struct b"));
    assert_eq!((types.size_of(a), types.find_member(a, b"q").unwrap().offset), (Some(6), 3));
    assert_eq!((types.size_of(b), types.size_with_count(b, 3)), (Some(8), Ok(20)));
}

#[test]
fn parameters_stand_for_types_names_and_numbers() {
    let mut types = Types::default();
    let parameters = [Parameter::Type(parse(&mut types, "double")), Parameter::Name("int"), Parameter::Integer(3)];
    let ty = types.parse_type(b"struct { $ $[$]; }", &parameters, Isa::HOST).unwrap();
    assert_eq!(types.name_of(types.find_member(ty, b"int").unwrap().ty), "double [3]");
    assert!(types.parse_type(b"$ *", &parameters, Isa::HOST).is_err());
}

#[test]
fn errors_give_the_place_and_what_was_expected() {
    for (source, message) in [
        ("struct a {\n  int x\n};", "';' expected near '}' at line 3, column 1"),
        ("flaot f(void);", "declaration specifier expected near 'flaot' at line 1, column 1"),
        ("struct a { struct a inner; };", "size of 'struct a' is unknown at line 1, column 21"),
        ("struct a { int x, x; };", "duplicate member 'x' at line 1, column 19"),
        ("struct a {}; struct a {};", "attempt to redefine 'struct a' at line 1, column 21"),
        ("int a[1 - 2];", "array length is negative at line 1, column 7"),
        ("int a[1ll << 62];", "size of C type is too large at line 1, column 5"),
        ("enum { A = 1 / 0 };", "division by zero at line 1, column 14"),
    ] {
        assert_eq!(error_of(source), message);
    }
}

#[test]
fn nesting_is_bounded() {
    for unit in [
        "(",
        "struct {",
        "*",
        "[1]",
        "[-",
        "[(",
        "[1?",
        "(int",
        "[sizeof(int",
        " _Alignas(int",
        "[0[0",
        "[sizeof *",
        "[offsetof(int",
        "[[gnu::aligned(sizeof(int",
    ] {
        let source = format!("int {}{}", if unit == "struct {" { "x;" } else { "" }, unit.repeat(50_000));
        let source = if unit == "[-" { format!("int x[{}1]", "-".repeat(50_000)) } else { source };
        assert!(Types::default().parse_type(source.as_bytes(), &[], Isa::HOST).is_err(), "{unit}");
    }
    assert!(error_of(&"struct {".repeat(50_000)).contains("nested too deeply"));
}

#[test]
fn damaged_declarations_never_panic() {
    let source = "typedef struct __attribute__((aligned(8))) s { unsigned a : 3, : 0; union { char é[2 << 1]; }; \
                  static const int K = 'x'; enum e : short { A = -1, B } e; } s_t; /* c */ \n#pragma pack(1)\n\
                  extern int (*f(s_t *, ...))[sizeof \"\\x4\"] asm(\"g\"); static inline int h() { return 1.5; } \
                  [[gnu::aligned(8)]] char c[sizeof((s_t *) 0)->é[1] + (int) 0x1p1 + L'\\u00e9' + offsetof(s_t, e)]; \
                  \n#pragma pack(push, a, 2)\n#pragma pack(pop, a)\nasm(\"\"); void v(int n, int m[n][n]);"
        .as_bytes();
    Types::default().parse_declarations(source, &[], Isa::HOST).unwrap();
    let mut failures = 0;
    for position in 0..source.len() {
        for replacement in [&b""[..], b"(", b"}", b"\\", b"\"", b"#", b"$", b"\xff", b"99999999999", b"-"] {
            let damaged = [&source[..position], replacement, &source[position + 1..]].concat();
            failures += usize::from(Types::default().parse_declarations(&damaged, &[], Isa::HOST).is_err());
        }
    }
    assert!(failures > source.len());
}

#[test]
fn a_header_means_the_same_however_it_was_saved() {
    let lines = [
        "#pragma pack(1)",
        "struct s { char a; // 名前",
        "  int b; // in C:\\",
        "  double hidden_by_the_backslash;",
        "  char é; };",
    ];
    for (start, end) in [("", "\n"), ("", "\r\n"), ("", "\r"), ("\u{feff}", "\r\n")] {
        let (mut types, source) = (Types::default(), format!("{start}{}{end}", lines.join(end)));
        types.parse_declarations(source.as_bytes(), &[], Isa::HOST).unwrap();
        let record = parse(&mut types, "struct s");
        assert_eq!(types.size_of(record), Some(6), "{source:?}");
        assert_eq!(error_of(&format!("{source}int \u{a0}x;")), "stray character U+00A0 at line 6, column 5");
    }
    let in_utf16 = Types::default().parse_declarations(b"\xff\xfei\0n\0t\0", &[], Isa::HOST);
    assert_eq!(in_utf16.unwrap_err().to_string(), "text is not UTF-8 at line 1, column 1");
}

#[test]
fn conflicting_redeclarations_are_errors() {
    for source in [
        "typedef int a; typedef long a;",
        "typedef int a; typedef unsigned a;",
        "typedef int *a; typedef float *a;",
        "typedef int a[2]; typedef int a[];",
        "typedef int a; typedef volatile int a;",
        "typedef int a; typedef int a __attribute__((aligned(8)));",
        "typedef struct b a; typedef struct c a;",
        "typedef struct { int x, y; } a; typedef struct { int y, x; } a;",
        "typedef struct { int *x; } a; typedef struct { char *x; } a;",
        "struct uses_predefined { bool flag; }; typedef int bool;",
        "typedef int _Bool;",
        "int f(int); int f(double);",
        "int f(void); int f(int);",
        "int f(); long f(int);",
        "int f(); int f(int); int f(int, int);",
        "int f(int); int f(int, ...);",
        "extern int a; extern float a;",
        "extern int a[]; extern int a[2]; extern int a[3];",
    ] {
        assert!(error_of(source).starts_with("conflicting types for"), "{source}");
    }
    let expected = "conflicting types for 'a': declared as 'int', and now as 'float' at line 1, column 30";
    assert_eq!(error_of("typedef int a; typedef float a;"), expected);
}

#[test]
fn compatible_redeclarations_keep_the_most_complete_type() {
    for (source, expected) in [
        ("typedef int a; typedef int32_t a;", "int"),
        ("typedef struct { int x; } a; typedef struct { int x; } a;", "struct a"),
        ("struct b { struct b *p; }; struct c { struct c *p; }; typedef struct b a; typedef struct c a;", "struct b"),
        ("int a(const char *); int a(void *);", "int (const char *)"),
        ("int a(); int a(double); int a();", "int (double)"),
        ("extern int a[]; extern int a[2]; extern int a[];", "int [2]"),
        ("extern int a; extern volatile int a;", "volatile int"),
        ("typedef unsigned short wchar_t; typedef wchar_t a;", "unsigned short"),
    ] {
        let mut types = Types::default();
        types.parse_declarations(source.as_bytes(), &[], Isa::HOST).unwrap();
        let ty = parse(&mut types, "typeof(a)");
        assert_eq!(types.name_of(ty), expected, "{source}");
    }
}

#[test]
fn declarations_without_a_known_layout_are_errors() {
    for (source, expected) in [
        ("struct __attribute__((ms_struct)) a { int x : 1; };", "'ms_struct' changes the ABI"),
        ("struct [[gnu::ms_struct]] a { int x : 1; };", "'ms_struct' changes the ABI"),
        ("#pragma ms_struct on", "'#pragma ms_struct' changes the ABI"),
        ("struct a { int x; } __attribute__((scalar_storage_order(\"big-endian\")));", "'scalar_storage_order("),
        ("#pragma scalar_storage_order big-endian", "'#pragma scalar_storage_order' changes the ABI"),
        ("int f(int) __attribute__((ms_abi));", "'ms_abi' changes the ABI"),
        ("typedef float v __attribute__((ext_vector_type(4)));", "'ext_vector_type' changes the ABI"),
        ("typedef int v __attribute__((vector_size(6)));", "vector size 6 is not"),
        ("struct a { int x; } __attribute__((copy((struct b *) 0)));", "'copy' is not supported"),
        ("struct a { int x __attribute__((align(8))); };", "write 'aligned'"),
        ("struct a { int *p __attribute__((mode(DI))); };", "number type expected"),
        ("struct a { char c; int x; } [[gnu::packed]];", "must start the declaration"),
        ("struct a { struct b { int x; }; int y; };", "member name expected after 'struct b'"),
        ("struct a { double complex __attribute__((unused)); };", "member name expected"),
        ("#pragma pack(push, a)\n#pragma pack(pop, b)", "has no matching push"),
        ("#pragma pack(pop, 4)", "'#pragma pack' expects"),
        ("enum e : char { A = 300 };", "does not fit in 8 bits"),
        ("int a[_Alignof(struct b)];", "size of 'struct b' is unknown"),
        ("typedef _Atomic struct b a;", "size of 'struct b' is unknown"),
        ("typedef int t __attribute__((aligned(1))); struct a { t x : 16; };", "GCC and Clang disagree"),
        ("#pragma pack(2)\nstruct a { char c; int x : 3 __attribute__((aligned(8))); };", "GCC and Clang disagree"),
        ("int a[1.5];", "got a constant 'double'"),
        ("extern int n; int a[n];", "got a non-constant 'int'"),
        ("int a[(char) 1e3];", "1000.0 is out of range for 'char'"),
        ("int a[(int) 1.5L];", "got a non-constant 'int'"),
        ("struct a { int x : 3; }; int b[sizeof(((struct a *) 0)->x)];", "a bit-field has no size"),
        ("struct a { int x : 3; }; int b[offsetof(struct a, x)];", "has no address"),
        ("struct a { int x; }; int b[offsetof(struct a, y)];", "'struct a' has no member 'y'"),
        ("extern int x; int b[__alignof__(x)];", "alignment of an object"),
        ("extern char c; int b[sizeof(++c)];", "near '++'"),
    ] {
        let message = error_of(source);
        assert!(message.contains(expected), "{source}: {message}");
    }
}

#[test]
fn deepest_nesting_fits_the_parser_stack() {
    let parse_all = || {
        for unit in [
            "(",
            "0[",
            "(int)",
            "sizeof(int[",
            "(int(*)(int[1][",
            "offsetof(typeof(",
            "sizeof(struct{int x:",
            "sizeof(enum{A=",
        ] {
            assert!(error_of(&format!("int x[{}", unit.repeat(100))).contains("nested too deeply"), "{unit}");
        }
    };
    std::thread::Builder::new().stack_size(crate::types::PARSER_STACK).spawn(parse_all).unwrap().join().unwrap();
}
