//! Reads PTX text, and gives each instruction the meaning that NVIDIA's PTX ISA manual does.
//!
//! It shares nothing with the emitter. It refuses what it does not know and what the manual leaves to the device, such
//! as a float product without a rounding, which may be fused.

use hashbrown::HashMap;

/// What a result is when the manual does not say, and what a register holds before it is written.
pub const UNSPECIFIED: u64 = 0xBAD0_BAD1_BAD2_BAD3;

/// They take the first slots of a thread, and the parameters follow.
pub const SPECIALS: [&str; 4] = ["%tid.x", "%ctaid.x", "%ntid.x", "%nctaid.x"];

#[derive(Clone, Copy)]
pub struct Type {
    /// `b`, `u`, `s`, `f`, or `p` for a predicate.
    letter: u8,
    pub bits: u32,
}

impl Type {
    fn parse(name: &str) -> Result<Self, String> {
        match (name, name.get(1..).and_then(|bits| bits.parse().ok())) {
            ("pred", _) => Ok(Self { letter: b'p', bits: 1 }),
            (_, Some(bits @ (8 | 16 | 32 | 64))) if name.starts_with(['b', 'u', 's', 'f']) => {
                Ok(Self { letter: name.as_bytes()[0], bits })
            }
            _ => Err(format!("unknown type '{name}'")),
        }
    }

    pub fn truncate(self, bits: u64) -> u64 {
        bits & u64::MAX >> (64 - self.bits)
    }

    /// Its own bits of a register, extended by its sign.
    pub fn extend(self, bits: u64) -> u64 {
        let unused = 64 - self.bits;
        if self.letter == b's' { ((bits << unused) as i64 >> unused) as u64 } else { self.truncate(bits) }
    }

    fn order(self, a: u64, b: u64) -> Option<std::cmp::Ordering> {
        match self.letter {
            b'f' => f64::from_bits(a).partial_cmp(&f64::from_bits(b)),
            b's' => Some((self.extend(a) as i64).cmp(&(self.extend(b) as i64))),
            _ => Some(self.truncate(a).cmp(&self.truncate(b))),
        }
    }
}

type Function = Box<dyn Fn(u64, u64, u64) -> u64 + Send + Sync>;

/// Operands are slots. An address is a slot and an offset.
pub enum Action {
    Compute { to: usize, function: Function, sources: [usize; 3] },
    Load { ty: Type, to: usize, from: (usize, i64) },
    Store { ty: Type, to: (usize, i64), from: usize },
    Minimum { word: (usize, i64), value: usize },
    Branch(usize),
    Return,
}

pub struct Line {
    pub guard: Option<(usize, bool)>,
    pub action: Action,
}

#[derive(Default)]
pub struct Program {
    pub parameters: Vec<Type>,
    /// What each special register, parameter, register and immediate starts as.
    pub slots: Vec<u64>,
    pub lines: Vec<Line>,
    names: HashMap<String, (usize, Type)>,
}

/// The entries of a module, by name.
pub fn module(text: &str) -> Result<HashMap<String, Program>, String> {
    let mut parts = text.split(".visible .entry ");
    if !parts.next().is_some_and(|header| header.contains(".address_size 64")) {
        return Err("addresses are not 64 bits".into());
    }
    let entry = |text: &str| {
        let (name, rest) = text.split_once('(').ok_or("no parameters")?;
        let (parameters, body) = rest.split_once(')').zip(rest.split_once('{')).ok_or("no body")?;
        Ok((name.to_owned(), Program::parse(parameters.0, body.1.trim_end().trim_end_matches('}'))?))
    };
    parts.map(entry).collect()
}

impl Program {
    fn parse(parameters: &str, body: &str) -> Result<Self, String> {
        let mut program = Self::default();
        SPECIALS.iter().for_each(|name| program.declare(name.to_string(), Type { letter: b'u', bits: 32 }));
        for parameter in parameters.split(',') {
            let (ty, name) = parameter.trim().trim_start_matches(".param .").split_once(' ').ok_or("bad parameter")?;
            program.parameters.push(Type::parse(ty)?);
            program.declare(name.into(), Type::parse(ty)?);
        }
        let (mut labels, mut instructions) = (HashMap::new(), Vec::new());
        for line in body.lines().map(str::trim).filter(|line| !line.is_empty()) {
            if let Some(label) = line.strip_suffix(':') {
                labels.insert(label, instructions.len());
            } else if let Some(declaration) = line.strip_prefix(".reg .") {
                let [ty, prefix, count, ..] = declaration.split([' ', '<', '>']).collect::<Vec<_>>()[..] else {
                    return Err(format!("bad declaration '{line}'"));
                };
                for number in 0..count.parse::<u32>().map_err(|error| error.to_string())? {
                    program.declare(format!("{prefix}{number}"), Type::parse(ty)?);
                }
            } else {
                instructions.push(line.strip_suffix(';').ok_or("no semicolon")?);
            }
        }
        for text in instructions {
            let line = program.line(text, &labels).map_err(|problem| format!("{problem} in '{text}'"))?;
            program.lines.push(line);
        }
        Ok(program)
    }

    fn declare(&mut self, name: String, ty: Type) {
        self.names.insert(name, (self.slots.len(), ty));
        self.slots.push(ty.truncate(UNSPECIFIED));
    }

    fn named(&self, name: &str) -> Result<(usize, Type), String> {
        self.names.get(name).copied().ok_or_else(|| format!("'{name}' is not declared"))
    }

    fn operand(&mut self, text: &str) -> Result<usize, String> {
        let float = text.strip_prefix("0d").and_then(|digits| u64::from_str_radix(digits, 16).ok());
        let Some(bits) = float.or(text.parse::<i64>().ok().map(|value| value as u64)) else {
            return Ok(self.named(text)?.0);
        };
        self.slots.push(bits);
        Ok(self.slots.len() - 1)
    }

    fn address(&self, text: &str) -> Result<(usize, i64), String> {
        let inside = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).ok_or("bad address")?;
        let (base, offset) = inside.split_once('+').unwrap_or((inside, "0"));
        Ok((self.named(base)?.0, offset.parse::<i32>().map_err(|error| error.to_string())?.into()))
    }

    fn line(&mut self, text: &str, labels: &HashMap<&str, usize>) -> Result<Line, String> {
        let (guard, text) = match text.strip_prefix('@').and_then(|rest| rest.split_once(' ')) {
            Some((name, rest)) => (Some((self.named(name.trim_start_matches('!'))?.0, !name.starts_with('!'))), rest),
            None => (None, text),
        };
        let (name, operands) = text.split_once(' ').unwrap_or((text, ""));
        let (name, operands): (Vec<&str>, Vec<&str>) = (name.split('.').collect(), operands.split(", ").collect());
        let action = match (&name[..], &operands[..]) {
            (["ret"], _) => Action::Return,
            (["bra"], [label]) => Action::Branch(*labels.get(label).ok_or("unknown label")?),
            (["ld", "param", ty], [to, from]) => {
                let (ty, (from, declared)) = (Type::parse(ty)?, self.named(from.trim_matches(['[', ']']))?);
                if ty.bits > declared.bits {
                    return Err("a load beyond the parameter".into());
                }
                Action::Compute {
                    to: self.named(to)?.0,
                    function: function(move |a, _, _| ty.extend(a)),
                    sources: [from; 3],
                }
            }
            (["ld", "global", ty] | ["ld", "volatile", "global", ty], [to, from]) => {
                Action::Load { ty: Type::parse(ty)?, to: self.named(to)?.0, from: self.address(from)? }
            }
            (["st", "global", ty], [to, from]) => {
                Action::Store { ty: Type::parse(ty)?, to: self.address(to)?, from: self.named(from)?.0 }
            }
            (["red", "global", "min", "u64"], [word, value]) => {
                Action::Minimum { word: self.address(word)?, value: self.named(value)?.0 }
            }
            ([operation @ .., ty], [to, given @ ..]) => {
                let ((to, register), compute) = (self.named(to)?, meaning(operation, Type::parse(ty)?)?);
                let mut sources = [0; 3];
                for (source, text) in sources.iter_mut().zip(given) {
                    *source = self.operand(text)?;
                }
                Action::Compute { to, function: function(move |a, b, c| register.truncate(compute(a, b, c))), sources }
            }
            _ => return Err("unknown instruction".into()),
        };
        Ok(Line { guard, action })
    }
}

fn function(body: impl Fn(u64, u64, u64) -> u64 + Send + Sync + 'static) -> Function {
    Box::new(body)
}

fn float(body: fn(f64, f64) -> f64) -> Function {
    function(move |a, b, _| body(f64::from_bits(a), f64::from_bits(b)).to_bits())
}

fn meaning(operation: &[&str], ty: Type) -> Result<Function, String> {
    use std::cmp::Ordering::{Equal, Greater, Less};
    let test = |wanted: &'static [_]| function(move |a, b, _| wanted.contains(&ty.order(a, b)).into());
    Ok(match (operation, ty.letter, ty.bits) {
        (["mov"], ..) => function(move |a, _, _| ty.truncate(a)),
        (["selp"], ..) => function(|a, b, c| if c == 1 { a } else { b }),
        (["cvt", rest @ .., to], ..) => conversion(rest, Type::parse(to)?, ty)?,
        (["setp", "eq"], ..) => test(&[Some(Equal)]),
        (["setp", "ne"], ..) => test(&[Some(Less), Some(Greater)]),
        (["setp", "neu"], b'f', 64) => test(&[Some(Less), Some(Greater), None]),
        (["setp", "lt"], b's' | b'u' | b'f', _) => test(&[Some(Less)]),
        (["setp", "le"], b's' | b'u' | b'f', _) => test(&[Some(Less), Some(Equal)]),
        (["add", "rn"], b'f', 64) => float(|a, b| a + b),
        (["sub", "rn"], b'f', 64) => float(|a, b| a - b),
        (["mul", "rn"], b'f', 64) => float(|a, b| a * b),
        (["div", "rn"], b'f', 64) => float(|a, b| a / b),
        (["sqrt", "rn"], b'f', 64) => float(|a, _| a.sqrt()),
        (["neg"], b'f', 64) => float(|a, _| -a),
        (["abs"], b'f', 64) => float(|a, _| a.abs()),
        (["add"], b's' | b'u', _) => function(|a, b, _| a.wrapping_add(b)),
        (["sub"], b's' | b'u', _) => function(|a, b, _| a.wrapping_sub(b)),
        (["mul", "lo"], b's' | b'u', _) => function(|a, b, _| a.wrapping_mul(b)),
        (["mad", "lo"], b's' | b'u', _) => function(|a, b, c| a.wrapping_mul(b).wrapping_add(c)),
        (["div"], b'u', 64) => function(|a, b, _| a.checked_div(b).unwrap_or(UNSPECIFIED)),
        (["min"], b's' | b'u', _) => function(move |a, b, _| if ty.order(a, b) == Some(Less) { a } else { b }),
        (["max"], b's' | b'u', _) => function(move |a, b, _| if ty.order(a, b) == Some(Greater) { a } else { b }),
        (["neg"], b's', _) => function(|a, _, _| a.wrapping_neg()),
        (["abs"], b's', 64) => function(|a, _, _| (a as i64).unsigned_abs()),
        (["and"], b'b' | b'p', _) => function(|a, b, _| a & b),
        (["or"], b'b' | b'p', _) => function(|a, b, _| a | b),
        (["xor"], b'b' | b'p', _) => function(|a, b, _| a ^ b),
        (["not"], b'b' | b'p', _) => function(|a, _, _| !a),
        // A count beyond the width is taken as the width.
        (["shl"], b'b', 64) => function(|a, b, _| a.checked_shl(b as u32).unwrap_or(0)),
        (["shr"], b'b' | b'u', 64) => function(|a, b, _| a.checked_shr(b as u32).unwrap_or(0)),
        (["shr"], b's', 64) => function(|a, b, _| (a as i64 >> (b as u32).min(63)) as u64),
        (["prmt"], b'b', 32) => function(|a, b, selectors| {
            let byte = |place: u64| {
                let selector = selectors >> (4 * place);
                let byte = (b << 32 | a).to_le_bytes()[selector as usize & 7];
                u64::from(if selector & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }) << (8 * place)
            };
            (0..4).map(byte).sum()
        }),
        _ => return Err("unknown instruction".into()),
    })
}

fn conversion(rounding: &[&str], to: Type, from: Type) -> Result<Function, String> {
    Ok(match (rounding, (to.letter, to.bits), (from.letter, from.bits)) {
        ([], (b's' | b'u', _), (b's' | b'u', _)) => function(move |a, _, _| to.extend(from.extend(a))),
        ([], (b'f', 64), (b'f', 32)) => function(|a, _, _| f64::from(f32::from_bits(a as u32)).to_bits()),
        (["rn"], (b'f', 32), (b'f', 64)) => function(|a, _, _| (f64::from_bits(a) as f32).to_bits().into()),
        (["rn"], (b'f', 64), (b's', 64)) => function(|a, _, _| (a as i64 as f64).to_bits()),
        (["rzi"], (b's', 64), (b'f', 64)) => {
            function(|a, _, _| if f64::from_bits(a).is_nan() { 1 << 63 } else { f64::from_bits(a) as i64 as u64 })
        }
        (["rmi"], (b'f', 64), (b'f', 64)) => float(|a, _| a.floor()),
        (["rpi"], (b'f', 64), (b'f', 64)) => float(|a, _| a.ceil()),
        _ => return Err("unknown conversion".into()),
    })
}
