//! Which origin each stretch of machine code has.

use hashbrown::HashSet;
use iced_x86::{Decoder, DecoderOptions};

use crate::ir::HOISTED;

/// The offsets at which the origin changes, in order.
#[derive(Clone, Default)]
pub struct Origins(Vec<(u32, u32)>);

impl FromIterator<(u32, u32)> for Origins {
    fn from_iter<I: IntoIterator<Item = (u32, u32)>>(starts: I) -> Self {
        let mut starts: Vec<_> = starts.into_iter().map(|(offset, origin)| (offset, origin & !HOISTED)).collect();
        starts.dedup_by_key(|start| start.1);
        Self(starts)
    }
}

impl Origins {
    /// The origin that starts at `offset`.
    pub fn starting_at(&self, offset: u64) -> Option<u32> {
        self.0.binary_search_by_key(&offset, |start| start.0.into()).ok().map(|index| self.0[index].1)
    }

    /// The offsets and origins for addresses at which `code` is interrupted. A processor finishes the instruction that
    /// it is waiting for first, so time belongs to the one before the address, unless a jump may have led there.
    pub fn when_interrupted(&self, code: &[u8]) -> Vec<(u32, u32)> {
        let instructions = Decoder::new(64, code, DecoderOptions::NONE).into_iter();
        let targets: HashSet<u64> = instructions.map(|instruction| instruction.near_branch_target()).collect();
        self.0
            .iter()
            .map(|&(offset, origin)| (offset + u32::from(!targets.contains(&u64::from(offset))), origin))
            .collect()
    }
}

/// Writes a comment into a listing wherever the source line changes.
pub struct Commentary<'a> {
    /// The text for each origin.
    lines: &'a [String],
    last: &'a str,
}

impl<'a> Commentary<'a> {
    pub fn new(lines: &'a [String]) -> Self {
        Self { lines, last: "" }
    }

    pub fn write(&mut self, origin: Option<u32>, listing: &mut String) {
        if let Some(line) = origin.and_then(|origin| self.lines.get(origin as usize)).filter(|&line| line != self.last)
        {
            *listing += &format!("; {line}\n");
            self.last = line;
        }
    }
}
