//! Where a context's scripts spent their time, as data and as a table.

use std::fmt;
use std::time::Duration;

use super::{Location, Printable, Tier};

/// The table has this many functions, and this many lines.
const ROWS: usize = 20;
const TIERS: [Tier; 3] = [Tier::Interpreter, Tier::Scalar, Tier::Vector];

/// The CPU time of one function. It displays as its name and its place.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FunctionTime {
    /// What its definition calls it. The runtime's own work has names in parentheses, such as `(collector)`.
    pub name: String,
    /// Where it is defined, if it is written in Lua. A main chunk is at line 0.
    pub location: Option<Location>,
    /// The time in its own lines, wherever they were inlined.
    pub own: Duration,
    /// That, and the time in what it called.
    pub total: Duration,
    in_tiers: [Duration; 3],
}

/// The CPU time of one line in one tier.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LineTime {
    /// Where it is.
    pub location: Location,
    /// An index into [`Profile::functions`].
    pub function: usize,
    /// Its text.
    pub source: String,
    /// None for time in the native functions that it called, and in the collector and the compiler.
    pub tier: Option<Tier>,
    /// It leaves out the Lua functions that the line called.
    pub time: Duration,
}

/// The CPU time of one chain of calls.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StackTime {
    /// Indices into [`Profile::functions`], with callers first.
    pub functions: Vec<usize>,
    /// The line in the last function, if that is written in Lua.
    pub line: Option<u32>,
    /// The tier of the last function, if that is written in Lua.
    pub tier: Option<Tier>,
    /// It leaves out longer chains.
    pub time: Duration,
}

/// What sampling has found. It displays as `--profile` prints it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// All the CPU time that was sampled.
    pub time: Duration,
    /// Those with the most time of their own come first.
    pub functions: Vec<FunctionTime>,
    /// Those with the most time come first.
    pub lines: Vec<LineTime>,
    /// What a flame graph is drawn from.
    pub stacks: Vec<StackTime>,
}

impl FunctionTime {
    pub(super) fn new(name: String, location: Option<Location>) -> FunctionTime {
        let (own, total, in_tiers) = Default::default();
        FunctionTime { name, location, own, total, in_tiers }
    }

    pub(super) fn add(&mut self, time: Duration, is_own: bool, tier: Option<Tier>) {
        self.total += time;
        if is_own {
            self.own += time;
            tier.into_iter().for_each(|tier| self.in_tiers[tier as usize] += time);
        }
    }

    /// The part of its own time that it ran in `tier`.
    pub fn own_in(&self, tier: Tier) -> Duration {
        self.in_tiers[tier as usize]
    }
}

impl fmt::Display for FunctionTime {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Printable(&self.name).fmt(f)?;
        match &self.location {
            Some(Location { file, line: 0 }) => write!(f, " ({})", Printable(file)),
            Some(location) => write!(f, " ({location})"),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.time.is_zero() {
            return writeln!(f, "profile: the run was too short to sample");
        }
        let share = |time: Duration| match time {
            Duration::ZERO => "-".into(),
            _ => format!("{:.1}%", time.div_duration_f64(self.time) * 100.0),
        };
        writeln!(f, "profile: {} ms of CPU time", self.time.as_millis())?;
        writeln!(f, "     own   total  interpreter  scalar  vector  function")?;
        for function in self.functions.iter().take(ROWS) {
            let (own, total) = (share(function.own), share(function.total));
            let [interpreter, scalar, vector] = TIERS.map(|tier| share(function.own_in(tier)));
            writeln!(f, "  {own:>6}  {total:>6}  {interpreter:>11}  {scalar:>6}  {vector:>6}  {function}")?;
        }
        writeln!(f, "\n     own  tier         line")?;
        self.lines.iter().take(ROWS).try_for_each(|LineTime { location, source, tier, time, .. }| {
            let tier = tier.map_or("native".into(), |tier| tier.to_string());
            writeln!(f, "  {:>6}  {tier:<11}  {location}: {}", share(*time), Printable(source))
        })
    }
}
