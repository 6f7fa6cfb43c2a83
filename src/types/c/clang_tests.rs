//! Compares the layout of seeded random declarations with Clang's, on every target.

use std::fmt::Write as _;
use std::io::Write as _;
use std::process::{Command, Stdio};

use hashbrown::HashMap;

use crate::target::Isa;
use crate::types::Types;

const RECORDS_PER_TARGET: usize = 5_000;

const INTEGERS: [(&str, u64); 12] = [
    ("char", 8),
    ("signed char", 8),
    ("unsigned char", 8),
    ("short", 16),
    ("unsigned short", 16),
    ("int", 32),
    ("unsigned", 32),
    ("long", 32),
    ("long long", 64),
    ("unsigned long long", 64),
    ("_Bool", 1),
    ("enum plain", 32),
];
const OTHERS: [&str; 13] = [
    "float",
    "double",
    "long double",
    "void *",
    "float _Complex",
    "double _Complex",
    "enum small",
    "enum wide",
    "loose",
    "tight",
    "lanes",
    "many_lanes",
    "__builtin_va_list",
];
const PRELUDE: &str = "
    enum plain { PLAIN = 1 }; enum __attribute__((packed)) small { SMALL = 300 }; enum wide { WIDE = 1ll << 40 };
    typedef long long loose __attribute__((aligned(2))); typedef char tight[16] __attribute__((aligned(16)));
    typedef short lanes __attribute__((vector_size(8))); typedef float many_lanes __attribute__((vector_size(32)));\n";

struct Generator {
    state: u64,
    source: String,
    /// For each record, whether each of its fields is a member, and not just padding.
    is_member: Vec<Vec<bool>>,
    /// Records that others may contain: small, and without a flexible array.
    leaves: Vec<String>,
    names: usize,
    /// The `#pragma pack` of the record being generated.
    pack_limit: Option<usize>,
}

impl Generator {
    fn below(&mut self, bound: usize) -> usize {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.state >> 33) as usize % bound
    }

    fn attribute(&mut self) -> String {
        match self.below(14) {
            0 => " __attribute__((packed))".to_owned(),
            1 => format!(" __attribute__((aligned({})))", 1 << self.below(6)),
            2 => format!(" __attribute__((packed, aligned({})))", 1 << self.below(4)),
            3 if self.below(4) == 0 => " __attribute__((aligned))".to_owned(),
            _ => String::new(),
        }
    }

    fn field(&mut self, may_nest: bool) -> (String, bool) {
        self.names += 1;
        let (name, attribute) = (format!("f{}", self.names), self.attribute());
        let (integer, bits) = INTEGERS[self.below(INTEGERS.len())];
        let text = match self.below(12) {
            // An alignment over the pack limit is an error on a bit-field.
            0..=3 if let Some(limit) = self.pack_limit.filter(|_| attribute.contains("aligned")) => {
                let align = limit.min(1 << self.below(5));
                return (
                    format!("{integer} {name} : {} __attribute__((aligned({align})));", 1 + self.below(bits as usize)),
                    true,
                );
            }
            0..=3 => format!("{integer} {name} : {}", 1 + self.below(bits as usize)),
            4 => return (format!("{integer} : {};", self.below(2) * self.below(bits as usize + 1)), false),
            5 => format!("{integer} {name}[{}]", self.below(5)),
            6 | 7 => format!("{} {name}", OTHERS[self.below(OTHERS.len())]),
            8 if may_nest && !self.leaves.is_empty() => {
                let leaf = self.below(self.leaves.len());
                format!("{} {name}{}", self.leaves[leaf].clone(), ["", "[2]"][self.below(2)])
            }
            9 if may_nest => {
                let keyword = ["struct", "union"][self.below(2)];
                return (format!("{keyword} {{ {} {} }}{attribute};", self.field(false).0, self.field(false).0), true);
            }
            _ => format!("{integer} {name}"),
        };
        (format!("{text}{attribute};"), true)
    }

    fn record(&mut self) {
        let is_union = self.below(6) == 0;
        let name = format!("{} s{}", if is_union { "union" } else { "struct" }, self.is_member.len());
        let may_nest = self.below(2) == 0;
        self.pack_limit = (self.below(5) == 0).then(|| 1 << self.below(5));
        let (mut fields, mut is_member): (Vec<_>, Vec<_>) =
            (0..1 + self.below(7)).map(|_| self.field(may_nest)).unzip();
        if !may_nest {
            self.leaves.push(name.clone());
        } else if !is_union && self.below(8) == 0 {
            fields.push("char last; double rest[];".to_owned());
            is_member.extend([true, true]);
        }
        let pack = self.pack_limit.map_or(String::new(), |limit| limit.to_string());
        let (attribute, number) = (self.attribute(), self.is_member.len());
        let body = fields.join(" ");
        _ = writeln!(
            self.source,
            "#pragma pack({pack})\n{name} {{ {body} }}{attribute}; enum {{ k{number} = sizeof({name}) }};"
        );
        self.is_member.push(is_member);
    }
}

/// The size, the alignment and then each field's offset, all in bits, by the record's name.
fn clang_layouts(triple: &str, source: &str) -> HashMap<String, Vec<u64>> {
    let mut clang = Command::new("clang-19")
        .args(["-target", triple, "-xc", "-", "-w", "-fsyntax-only", "-Xclang", "-fdump-record-layouts-simple"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("clang-19 is installed");
    // Clang reads all of its input before it writes.
    clang.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = clang.wait_with_output().unwrap();
    assert!(output.status.success());
    let dump = String::from_utf8(output.stdout).unwrap();
    let layouts = dump.split("Type: ").skip(1).map(|block| {
        let (name, rest) = block.split_once('\n').unwrap();
        let wanted =
            |line: &&str| ["Size:", "Alignment:", "FieldOffsets:"].iter().any(|label| line.trim().starts_with(label));
        let numbers = rest.lines().filter(wanted).flat_map(|line| line.split(|c: char| !c.is_ascii_digit()));
        (name.to_owned(), numbers.filter_map(|number| number.parse().ok()).collect())
    });
    layouts.collect()
}

#[test]
#[ignore = "needs clang-19"]
fn layouts_match_clang_on_every_target() {
    let triples = [
        "x86_64-linux-gnu",
        "i686-linux-gnu",
        "armv7-linux-gnueabihf",
        "aarch64-linux-gnu",
        "powerpc-linux-gnu",
        "sparcv9-linux-gnu",
    ];
    for (seed, triple) in triples.into_iter().enumerate() {
        let isa = Isa::from_name(triple).unwrap();
        let mut generator = Generator {
            state: seed as u64,
            source: PRELUDE.to_owned(),
            is_member: Vec::new(),
            leaves: Vec::new(),
            names: 0,
            pack_limit: None,
        };
        (0..RECORDS_PER_TARGET).for_each(|_| generator.record());
        let expected = clang_layouts(triple, &generator.source);
        let mut types = Types::default();
        types.parse_declarations(generator.source.as_bytes(), &[], isa).unwrap();
        for (number, is_member) in generator.is_member.iter().enumerate() {
            let ty = types.lookup_tag(&format!("s{number}"), isa).unwrap();
            let name = types.name_of(ty);
            let mut ours = vec![8 * types.size_of(ty).unwrap(), 8 * types.align_of(ty)];
            let members = types.record(ty).unwrap().fields.iter().map(|field| field.member);
            ours.extend(members.map(|member| 8 * member.offset + member.bits.map_or(0, |bits| bits.first.into())));
            let kept = [true, true].iter().chain(is_member);
            let theirs: Vec<u64> =
                expected[&name].iter().zip(kept).filter_map(|(&bits, &kept)| kept.then_some(bits)).collect();
            let declaration = || generator.source.split("#pragma").nth(number + 1).unwrap();
            assert_eq!(ours, theirs, "{triple}: {}", declaration());
        }
    }
}
