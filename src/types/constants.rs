//! Named integers: an enumeration's, or those declared inside a record.

use hashbrown::HashMap;

/// Up to this many, comparing names in order beats hashing.
const LONGEST_SCAN: usize = 16;

/// The first declaration of a name stands.
#[derive(Debug, Default)]
pub struct Constants {
    few: Vec<(Box<[u8]>, i64)>,
    others: HashMap<Box<[u8]>, i64>,
}

impl Constants {
    pub fn get(&self, name: &[u8]) -> Option<i64> {
        let among_few = self.few.iter().find(|(known, _)| **known == *name).map(|&(_, value)| value);
        among_few.or_else(|| self.others.get(name).copied())
    }

    /// About how much memory they hold.
    pub(super) fn bytes(&self) -> usize {
        let names = self.few.iter().map(|(name, _)| name).chain(self.others.keys());
        names.map(|name| 2 * size_of::<(Box<[u8]>, i64)>() + name.len()).sum()
    }
}

impl From<Vec<(Box<str>, i64)>> for Constants {
    fn from(declared: Vec<(Box<str>, i64)>) -> Constants {
        let mut declared = declared.into_iter().map(|(name, value)| (name.into_boxed_bytes(), value));
        Constants { few: declared.by_ref().take(LONGEST_SCAN).collect(), others: declared.rev().collect() }
    }
}
