//! Adds samples up by function, line, stack and loop.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{LoopKey, PERIOD, Samples};
use crate::runtime::{FunctionTime, LineTime, Location, Profile, StackTime, Vm};

fn time(periods: u64) -> Duration {
    Duration::from_nanos(periods * PERIOD.as_nanos() as u64)
}

/// The time during which a loop was the innermost one in progress.
#[derive(Clone, Default)]
pub struct LoopTime {
    pub time: Duration,
    /// The part during which some thread had a debug hook.
    pub hooked: Duration,
}

impl LoopTime {
    pub(super) fn add(&mut self, periods: u64, is_hooked: bool) {
        self.time += time(periods);
        self.hooked += time(if is_hooked { periods } else { 0 });
    }
}

impl Vm {
    /// All the time that was sampled, and each loop that has some of it, with the text of its first line.
    pub fn loop_times(&mut self) -> (Duration, BTreeMap<LoopKey, (LoopTime, String)>) {
        let Samples { places, stacks, loops, .. } = self.extension();
        let described = loops.iter().map(|(&number, time)| {
            let (key, source) = places.loops[number].clone();
            (key, (time.clone(), source))
        });
        (time(stacks.values().sum()), described.collect())
    }

    pub fn profile(&mut self) -> Profile {
        let Samples { places, stacks, .. } = self.extension();
        let (mut functions, mut lines, mut merged) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for ((stack, tier), &periods) in &*stacks {
            let numbers: Vec<u32> = stack.iter().map(|&place| places[place].function).collect();
            // A function that recurses is counted once.
            for &number in BTreeSet::from_iter(&numbers) {
                let function = functions.entry(number).or_insert_with(|| {
                    let (name, location) = places.functions[number].clone();
                    FunctionTime::new(name, location)
                });
                function.add(time(periods), numbers.last() == Some(&number), *tier);
            }
            let mut details = stack.iter().rev().map(|&place| &places[place]);
            if let Some((newest, line)) = details.clone().find_map(|details| Some((details, details.line?))) {
                *lines.entry((newest.function, line, *tier, &newest.source)).or_default() += periods;
            }
            *merged.entry((numbers, details.next().and_then(|newest| newest.line), *tier)).or_default() += periods;
        }

        let mut functions = Vec::from_iter(functions);
        functions.sort_by_key(|(_, function)| Reverse((function.own, function.total)));
        let ranks: BTreeMap<u32, usize> = functions.iter().map(|function| function.0).zip(0..).collect();
        let line_time = |((function, line, tier, source), periods): ((u32, u32, _, &String), _)| {
            let file = places.functions[function].1.as_ref().map(|start| start.file.clone()).unwrap_or_default();
            let (location, function) = (Location { file, line }, ranks[&function]);
            LineTime { location, function, source: source.clone(), tier, time: time(periods) }
        };
        let mut lines: Vec<LineTime> = lines.into_iter().map(line_time).collect();
        lines.sort_by_key(|line| Reverse(line.time));
        let stack_time = |((numbers, line, tier), periods): ((Vec<u32>, _, _), _)| StackTime {
            functions: numbers.iter().map(|number| ranks[number]).collect(),
            line,
            tier,
            time: time(periods),
        };
        Profile {
            time: time(stacks.values().sum()),
            functions: functions.into_iter().map(|function| function.1).collect(),
            lines,
            stacks: merged.into_iter().map(stack_time).collect(),
        }
    }
}
