//! What became of the hot parts of a run and why, as data and as text.

use std::cmp::Reverse;
use std::fmt;
use std::time::Duration;

use super::{LoopKey, Vm};

/// A loop with less than this share of the time gets one line, and none if it was never compiled.
const WORTH_DETAIL: f64 = 0.01;

/// How far a hot function or loop may be compiled, or was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tier {
    /// Nothing is compiled. Without the `jit` feature this is the only tier.
    Interpreter,
    /// JIT-compiled machine code that runs one iteration at a time.
    Scalar,
    /// As `Scalar`, and loops whose iterations are independent are vectorized with SIMD instructions.
    Vector,
}

/// A line of a script.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Location {
    /// The chunk's name, as error messages show it.
    pub file: String,
    /// Counted from 1.
    pub line: u32,
}

/// A line of a script, with its text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Quote {
    /// Where it is.
    pub location: Location,
    /// Up to 160 bytes of it, without its indentation.
    pub source: String,
}

/// A loop that ran often enough to be compiled, or that took time in the interpreter.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HotLoop {
    /// Where it starts.
    pub location: Location,
    /// The text of that line.
    pub source: String,
    /// The highest tier that its latest code runs in.
    pub tier: Tier,
    /// What it became, or what kept it from the next tier.
    pub note: String,
    /// The line that kept it from the next tier, unless that is its own.
    pub cause: Option<Quote>,
    /// What to change, if anything helps.
    pub advice: Option<String>,
    /// The CPU time sampled while it was the innermost loop in progress, with the calls that it made.
    pub time: Duration,
    /// The position of its back edge, which tells it from other loops on its line.
    edge: usize,
}

/// Why a loop is not compiled.
#[derive(Clone, Debug)]
pub enum StaysInterpreted {
    TierLimit,
    Hooked,
    FewIterations,
    TooLarge,
    /// The compiler's words.
    Failed(String),
}

impl HotLoop {
    pub(crate) fn new((location, edge): &LoopKey, source: String) -> HotLoop {
        let (note, cause, advice, time) = Default::default();
        HotLoop { location: location.clone(), source, tier: Tier::Interpreter, note, cause, advice, time, edge: *edge }
    }

    pub(crate) fn interpreted(self, reason: &StaysInterpreted) -> HotLoop {
        let (note, advice) = match reason {
            StaysInterpreted::TierLimit if cfg!(feature = "jit") => {
                ("that is the highest tier allowed".into(), Some("allow the vector tier, which is the default"))
            }
            StaysInterpreted::TierLimit => ("this build has no JIT compiler".into(), None),
            StaysInterpreted::Hooked => (
                "the JIT compiler is disabled while a debug hook is set".into(),
                Some("remove the hook with 'debug.sethook()'"),
            ),
            StaysInterpreted::FewIterations => {
                ("it has not run enough iterations for on-stack replacement by JIT code".into(), None)
            }
            StaysInterpreted::TooLarge => {
                ("it is too large for the JIT compiler".into(), Some("move parts of its body into functions"))
            }
            StaysInterpreted::Failed(words) => (format!("it could not be compiled: {words}"), None),
        };
        HotLoop { tier: Tier::Interpreter, note, cause: None, advice: advice.map(String::from), ..self }
    }
}

/// A megamorphic member access: one in compiled code that has met more than three layouts, or something that no layout describes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct GenericSite {
    /// Where it is.
    pub location: Location,
    /// None if the name is computed.
    pub member: Option<String>,
    /// The layouts that it has recorded.
    pub layouts: Vec<String>,
}

/// A place where compiled code was thrown away, because what it relied on kept turning out false.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Deoptimization {
    /// Where the check failed.
    pub location: Location,
    /// The text of that line.
    pub source: String,
    /// How many times code was thrown away for it.
    pub count: u32,
}

/// What became of the hot parts of a context's scripts. It displays as `--explain` prints it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Explanation {
    /// All the CPU time that was sampled. It is zero unless the context has been profiled.
    pub time: Duration,
    /// Those with the most time come first, and otherwise they are in the order of their places.
    pub loops: Vec<HotLoop>,
    /// The megamorphic member sites, in the order of their locations.
    pub sites: Vec<GenericSite>,
    /// Where speculation failed. Reaching code for the first time does not count.
    pub deoptimizations: Vec<Deoptimization>,
}

/// A script's text, with escapes for what could end a line, drive a terminal or be refused by XML.
pub struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '\t' => f.write_str(" "),
            _ if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') => c.escape_default().fmt(f),
            _ => c.fmt(f),
        })
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(["interpreter", "scalar", "vector"][*self as usize])
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", Printable(&self.file), self.line)
    }
}

impl Explanation {
    /// None if nothing was sampled.
    fn share(&self, time: Duration) -> Option<f64> {
        (!self.time.is_zero()).then(|| time.div_duration_f64(self.time))
    }

    fn write_loop(&self, f: &mut fmt::Formatter, hot: &HotLoop) -> fmt::Result {
        let (HotLoop { location, source, tier, note, cause, advice, time, .. }, share) = (hot, self.share(hot.time));
        write!(f, "  {location}: {tier}: {}", Printable(note))?;
        share.iter().try_for_each(|share| write!(f, " [{:.0}%, {} ms]", share * 100.0, time.as_millis()))?;
        writeln!(f)?;
        if share.is_some_and(|share| share < WORTH_DETAIL) {
            return Ok(());
        }
        let lines = [(location, source)].into_iter().chain(cause.iter().map(|cause| (&cause.location, &cause.source)));
        for (location, source) in lines.filter(|line| !line.1.is_empty()) {
            writeln!(f, "    {:>5} | {}", location.line, Printable(source))?;
        }
        advice.iter().try_for_each(|advice| writeln!(f, "      try: {advice}"))
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "hot loops:{}", if self.loops.is_empty() { " none was compiled" } else { "" })?;
        self.loops.iter().try_for_each(|hot| self.write_loop(f, hot))?;
        if !self.sites.is_empty() {
            writeln!(f, "megamorphic member sites:")?;
            for GenericSite { location, member, layouts } in &self.sites {
                let member = member.as_ref().map_or("a computed name".into(), |name| format!("'{name}'"));
                let met = if layouts.is_empty() { "a metamethod or a dictionary".into() } else { layouts.join("; ") };
                writeln!(f, "  {location}: {} met {}", Printable(&member), Printable(&met))?;
            }
            writeln!(f, "      try: make tables that meet at one line with the same fields in the same order")?;
        }
        if !self.deoptimizations.is_empty() {
            writeln!(f, "deoptimizations:")?;
            for Deoptimization { location, source, count } in &self.deoptimizations {
                let times = if *count == 1 { "once".into() } else { format!("{count} times") };
                writeln!(
                    f,
                    "  {location}: compiled again {times} after deoptimization on new types, layouts or branches"
                )?;
                writeln!(f, "    {:>5} | {}", location.line, Printable(source))?;
            }
        }
        Ok(())
    }
}

impl Vm {
    /// What the compiler has to say, with the times of any samples, and the loops that only those know of.
    pub fn explain(&mut self) -> Explanation {
        let mut explanation = self.compiler.clone().map(|compiler| compiler.explain(self)).unwrap_or_default();
        let (total, mut times) = self.loop_times();
        explanation.time = total;
        for hot in &mut explanation.loops {
            let Some((sampled, _)) = times.remove(&(hot.location.clone(), hot.edge)) else { continue };
            hot.time = sampled.time;
            if sampled.hooked > sampled.time / 2 {
                *hot = hot.clone().interpreted(&StaysInterpreted::Hooked);
            }
        }
        for (key, (sampled, source)) in times {
            let reason = match self.compiler {
                None => StaysInterpreted::TierLimit,
                Some(_) if !sampled.hooked.is_zero() => StaysInterpreted::Hooked,
                Some(_) => StaysInterpreted::FewIterations,
            };
            if explanation.share(sampled.time) >= Some(WORTH_DETAIL) {
                explanation
                    .loops
                    .push(HotLoop { time: sampled.time, ..HotLoop::new(&key, source).interpreted(&reason) });
            }
        }
        explanation.loops.sort_by_key(|hot| Reverse(hot.time));
        explanation
    }
}
