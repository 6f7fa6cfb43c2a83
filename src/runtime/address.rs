//! The addresses that scripts see. Without native access they are pseudonyms, which say nothing of the process's layout.

use std::hash::BuildHasher;

use super::Vm;
use crate::heap::Value;
use crate::pointer::RegionId;

/// A pseudonym keeps these bits of an allocation's address, so that alignment can be tested. ASLR does not change them.
const PAGE_OFFSET_MASK: u64 = 0xfff;

impl Vm {
    /// What a script sees of the address in `value`'s payload. Within one allocation, distances are preserved.
    pub fn get_visible_address(&self, value: Value) -> u64 {
        let (address, mut start) = (value.payload(), value.payload());
        let mut region_id = value.as_native().map_or(RegionId::RAW, |pointer| pointer.region());
        while region_id != RegionId::RAW {
            let region = &self.heap.regions[region_id];
            let is_own_region = value.as_native().is_some_and(|pointer| pointer.region() == region_id);
            if region.is_unbounded() || !(is_own_region || region.contains(start, 0)) {
                break;
            }
            (start, region_id) = (region.start, region.get_parent());
        }
        self.disguise_address(start).wrapping_add(address.wrapping_sub(start))
    }

    /// What a script sees of the start of an allocation.
    pub fn disguise_address(&self, address: u64) -> u64 {
        if self.native_access || address == 0 {
            return address;
        }
        // The two high bits stay clear, so that an offset cannot make it negative.
        self.address_hasher.hash_one(address) >> 2 & !PAGE_OFFSET_MASK | address & PAGE_OFFSET_MASK
    }
}
