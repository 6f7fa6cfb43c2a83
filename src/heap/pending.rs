//! The values of ephemeron entries whose keys are not marked yet, indexed by key.

use hashbrown::HashMap;

use super::Value;
use super::string::spread;

/// The index is split so that no single rehash takes long, even with millions of keys.
const SHARD_COUNT: usize = 64;

/// A value, and the index of the previous entry of the same key.
type Entry = (Value, Option<u32>);

/// A multimap that frees its memory in a few blocks, whatever it holds.
#[derive(Default)]
pub(super) struct PendingValues {
    /// The index in `entries` of each key's newest value. It is empty until the first insertion.
    shards: Vec<HashMap<usize, u32>>,
    entries: Vec<Entry>,
    /// The keys that rehashing has moved. The marker resets it when it charges that work to a slice.
    pub rehashed_count: usize,
}

fn get_shard_index(key: usize) -> usize {
    spread(key as u64) as usize % SHARD_COUNT
}

impl PendingValues {
    #[inline]
    pub fn is_unused(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn insert(&mut self, key: usize, value: Value) {
        self.shards.resize_with(SHARD_COUNT, HashMap::new);
        let shard = &mut self.shards[get_shard_index(key)];
        if shard.len() == shard.capacity() {
            self.rehashed_count += shard.len();
        }
        let index = u32::try_from(self.entries.len()).expect("a cycle scans fewer than 2^32 ephemeron entries");
        self.entries.push((value, shard.insert(key, index)));
    }

    /// Moves the values of `key` to `output`.
    pub fn release(&mut self, key: usize, output: &mut Vec<Value>) {
        let newest = self.shards.get_mut(get_shard_index(key)).and_then(|shard| shard.remove(&key));
        let indices = std::iter::successors(newest, |&index| self.entries[index as usize].1);
        output.extend(indices.map(|index| self.entries[index as usize].0));
    }

    pub fn iter_keys(&self) -> impl Iterator<Item = usize> {
        self.shards.iter().flat_map(|shard| shard.keys().copied())
    }
}
