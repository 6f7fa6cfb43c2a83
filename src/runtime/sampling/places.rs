//! Numbers for the functions, lines and loops that samples fall in. They hold text, so they outlive what they describe.

use std::hash::Hash;
use std::ops::{Index, RangeInclusive};

use hashbrown::HashMap;

use crate::runtime::{Location, Script, Site};

/// What is cached for each loaded function is forgotten past this many, since a host may load scripts for ever.
const MOST_CACHED: usize = 1 << 14;

/// Distinct values, numbered from zero.
pub struct Numbered<T> {
    values: Vec<T>,
    numbers: HashMap<T, u32>,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Numbered { values: Vec::new(), numbers: HashMap::new() }
    }
}

impl<T: Clone + Eq + Hash> Numbered<T> {
    pub fn number(&mut self, value: T) -> u32 {
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() as u32 - 1
        })
    }
}

impl<T> Index<u32> for Numbered<T> {
    type Output = T;

    fn index(&self, number: u32) -> &T {
        &self.values[number as usize]
    }
}

/// A line of one function, in one loop; or all of a function that is not written in Lua.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place(u32);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Details {
    pub function: u32,
    pub line: Option<u32>,
    pub source: String,
    /// The innermost loop around it.
    pub in_loop: Option<u32>,
}

/// Tells a loop from all others: where it starts, and the position of its back edge.
pub type LoopKey = (Location, usize);

struct Known {
    function: u32,
    /// Inner loops come before those around them.
    loops: Vec<(RangeInclusive<usize>, u32)>,
    places: HashMap<usize, Place>,
}

#[derive(Default)]
pub struct Places {
    /// Their names, and where they are defined.
    pub functions: Numbered<(String, Option<Location>)>,
    /// With the text of their first lines.
    pub loops: Numbered<(LoopKey, String)>,
    details: Numbered<Details>,
    scripts: HashMap<(u64, u32), Known>,
    natives: HashMap<(usize, Option<Place>), Place>,
}

impl Index<Place> for Places {
    type Output = Details;

    fn index(&self, place: Place) -> &Details {
        &self.details[place.0]
    }
}

impl Places {
    /// Without a site, it is the function's first line.
    pub fn in_script(&mut self, script: &dyn Script, site: Option<&Site>) -> Place {
        if self.scripts.len() > MOST_CACHED {
            self.scripts.clear();
        }
        let Places { functions, loops, details, scripts, .. } = self;
        let location = |line| Location { file: script.chunk().into(), line };
        let known = scripts.entry(script.serial()).or_insert_with(|| {
            let numbered = script.loops().into_iter().map(|(nodes, line)| {
                let number = loops.number(((location(line), *nodes.end()), script.quote(line)));
                (nodes, number)
            });
            let function = functions.number((script.name().into(), Some(location(script.first_line()))));
            Known { function, loops: numbered.collect(), places: HashMap::new() }
        });
        let position = site.map_or(usize::MAX, |site| script.position(site));
        *known.places.entry(position).or_insert_with(|| {
            let line = site.and_then(|site| script.line(site)).unwrap_or(script.first_line());
            let later = &known.loops[known.loops.partition_point(|(nodes, _)| *nodes.end() < position)..];
            let in_loop = later.iter().find(|(nodes, _)| nodes.contains(&position)).map(|found| found.1);
            let (function, source) = (known.function, script.quote(line));
            Place(details.number(Details { function, line: Some(line), source, in_loop }))
        })
    }

    /// A native function is named once for each line that calls it, since finding its name takes a search.
    pub fn in_native(&mut self, body: usize, caller: Option<Place>, name: impl FnOnce() -> String) -> Place {
        if self.natives.len() > MOST_CACHED {
            self.natives.clear();
        }
        let known = self.natives.get(&(body, caller)).copied();
        let place = known.unwrap_or_else(|| self.named(name()));
        self.natives.insert((body, caller), place);
        place
    }

    pub fn named(&mut self, name: String) -> Place {
        let function = self.functions.number((name, None));
        Place(self.details.number(Details { function, line: None, source: String::new(), in_loop: None }))
    }
}
