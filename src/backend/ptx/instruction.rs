//! The PTX instructions that we emit, with one printer for each kind of operand.

use std::fmt::{self, Display, Formatter};

use smallvec::SmallVec;

use crate::ir::MemoryKind;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Class {
    Predicate,
    Bits32,
    Bits64,
    Single,
    Double,
}

impl Class {
    pub const ALL: [Self; 5] = [Self::Predicate, Self::Bits32, Self::Bits64, Self::Single, Self::Double];

    /// The type that its registers are declared and copied with.
    pub fn suffix(self) -> Suffix {
        match self {
            Self::Predicate => Suffix::Pred,
            Self::Bits32 => Suffix::B32,
            Self::Bits64 => Suffix::B64,
            Self::Single => Suffix::F32,
            Self::Double => Suffix::F64,
        }
    }
}

/// Defines an enum whose variants print as fixed words.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($variant:ident $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Debug)]
        pub enum $name {
            $($variant,)*
        }

        impl Display for $name {
            fn fmt(&self, f: &mut Formatter) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$variant => $word,)*
                })
            }
        }
    };
}

words! {
    /// The type that ends an instruction's name.
    Suffix {
        Pred ".pred", B32 ".b32", B64 ".b64", F32 ".f32", F64 ".f64",
        S8 ".s8", S16 ".s16", S32 ".s32", S64 ".s64", U8 ".u8", U16 ".u16", U32 ".u32", U64 ".u64",
    }
}

words! {
    /// An operation on registers. Of the float comparisons, only `SetUnorderedOrNe` holds for a NaN.
    Opcode {
        Move "mov", Select "selp", Permute "prmt",
        Add "add", Sub "sub", Mul "mul.lo", MulAdd "mad.lo", Div "div", Min "min", Max "max", Neg "neg", Abs "abs",
        And "and", Or "or", Xor "xor", Not "not", Shl "shl", Shr "shr",
        FAdd "add.rn", FSub "sub.rn", FMul "mul.rn", FDiv "div.rn", Sqrt "sqrt.rn",
        SetEq "setp.eq", SetNe "setp.ne", SetLt "setp.lt", SetLe "setp.le", SetUnorderedOrNe "setp.neu",
    }
}

words! {
    /// How a conversion rounds. The last three round to a whole number.
    Rounding { Exact "", Nearest ".rn", Truncate ".rzi", Floor ".rmi", Ceil ".rpi", }
}

words! {
    Special { Thread "%tid.x", Block "%ctaid.x", BlockSize "%ntid.x", Blocks "%nctaid.x", }
}

/// The one place where a kind becomes a type. Loads and stores in every space use it, so they cannot disagree.
impl From<MemoryKind> for Suffix {
    fn from(kind: MemoryKind) -> Self {
        match kind {
            MemoryKind::I8 => Self::S8,
            MemoryKind::U8 => Self::U8,
            MemoryKind::I16 => Self::S16,
            MemoryKind::U16 => Self::U16,
            MemoryKind::I32 => Self::S32,
            MemoryKind::U32 => Self::U32,
            MemoryKind::I64 => Self::S64,
            MemoryKind::F32 => Self::F32,
            MemoryKind::F64 => Self::F64,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Register {
    pub class: Class,
    pub number: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Register(Register),
    Integer(i64),
    /// The bits of a double.
    Float(u64),
    Special(Special),
}

impl From<Register> for Operand {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

impl From<i64> for Operand {
    fn from(value: i64) -> Self {
        Self::Integer(value)
    }
}

/// What a launcher passes to an entry. A *row* is an iteration, counted from the launch's first.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Parameter {
    /// One of the kernel's own.
    Argument(usize),
    /// The iteration in row 0.
    First,
    Rows,
    /// The address of the first row that has failed, which starts as `Rows`. Writing 0 there stops the launch.
    Failed,
    /// The address of the columns that stores are staged in, and how many rows each has room for.
    Scratch,
    Capacity,
    /// The address of each thread's state: the first word of every thread, then the second, and so on. The last word
    /// of a pick is 0, or 1 more than the row that it took last.
    Partials,
    /// A word of the state before the launch.
    Initial(usize),
    /// For a site that steps, its address in row 0. For any other, what to add to the host's address.
    Base(usize),
    Stride(usize),
    /// The bytes that a checked site may read.
    Start(usize),
    Length(usize),
}

#[derive(Clone, Copy, Debug)]
pub enum Address {
    Global { base: Register, offset: i64 },
    Parameter(Parameter),
}

#[derive(Clone, Copy, Debug)]
pub struct Label(pub u32);

/// An instruction runs only if its guard's predicate has this value.
#[derive(Clone, Copy, Debug)]
pub struct Guard {
    pub predicate: Register,
    pub value: bool,
}

#[derive(Clone, Debug)]
pub enum Instruction {
    Compute {
        opcode: Opcode,
        suffix: Suffix,
        to: Register,
        sources: SmallVec<Operand, 3>,
    },
    Convert {
        rounding: Rounding,
        to: (Suffix, Register),
        from: (Suffix, Register),
    },
    /// An integer is extended to the register's width by its own sign. The address must be a multiple of the size.
    Load {
        kind: MemoryKind,
        to: Register,
        from: Address,
    },
    /// Reads a word that other threads and the host write.
    LoadVolatile {
        to: Register,
        from: Address,
    },
    Store {
        kind: MemoryKind,
        to: Address,
        from: Register,
    },
    /// Atomically lowers an unsigned word to `value`.
    Lower {
        word: Address,
        value: Register,
    },
    Branch(Label),
    Label(Label),
    Return,
}

impl Display for Class {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Predicate => "%p",
            Self::Bits32 => "%r",
            Self::Bits64 => "%rd",
            Self::Single => "%f",
            Self::Double => "%fd",
        })
    }
}

impl Display for Register {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}{}", self.class, self.number)
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Register(register) => register.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Float(bits) => write!(f, "0d{bits:016X}"),
            Self::Special(special) => special.fmt(f),
        }
    }
}

impl Display for Parameter {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Argument(index) => write!(f, "argument{index}"),
            Self::First => f.write_str("first"),
            Self::Rows => f.write_str("rows"),
            Self::Failed => f.write_str("failed"),
            Self::Scratch => f.write_str("scratch"),
            Self::Capacity => f.write_str("capacity"),
            Self::Partials => f.write_str("partials"),
            Self::Initial(word) => write!(f, "initial{word}"),
            Self::Base(site) => write!(f, "base{site}"),
            Self::Stride(site) => write!(f, "stride{site}"),
            Self::Start(site) => write!(f, "start{site}"),
            Self::Length(site) => write!(f, "length{site}"),
        }
    }
}

impl Address {
    pub fn at(base: Register) -> Self {
        Self::Global { base, offset: 0 }
    }

    fn space(self) -> &'static str {
        if matches!(self, Self::Global { .. }) { ".global" } else { ".param" }
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Global { base, offset: 0 } => write!(f, "[{base}]"),
            Self::Global { base, offset } => write!(f, "[{base}+{offset}]"),
            Self::Parameter(parameter) => write!(f, "[{parameter}]"),
        }
    }
}

impl Display for Label {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "$L{}", self.0)
    }
}

impl Display for Guard {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "@{}{}", if self.value { "" } else { "!" }, self.predicate)
    }
}

impl Display for Instruction {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Compute { opcode, suffix, to, sources } => {
                write!(f, "{opcode}{suffix} {to}")?;
                sources.iter().try_for_each(|source| write!(f, ", {source}"))?;
                f.write_str(";")
            }
            Self::Convert { rounding, to, from } => write!(f, "cvt{rounding}{}{} {}, {};", to.0, from.0, to.1, from.1),
            Self::Load { kind, to, from } => write!(f, "ld{}{} {to}, {from};", from.space(), Suffix::from(*kind)),
            Self::LoadVolatile { to, from } => write!(f, "ld.volatile{}.u64 {to}, {from};", from.space()),
            Self::Store { kind, to, from } => write!(f, "st{}{} {to}, {from};", to.space(), Suffix::from(*kind)),
            Self::Lower { word, value } => write!(f, "red{}.min.u64 {word}, {value};", word.space()),
            Self::Branch(label) => write!(f, "bra {label};"),
            Self::Label(label) => write!(f, "{label}:"),
            Self::Return => f.write_str("ret;"),
        }
    }
}
