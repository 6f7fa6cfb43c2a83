//! Memory that a context and its host own together, and that lasts until both have let go.

#![expect(unsafe_code)]

use std::sync::Arc;

use super::memory::release_large;
use super::region::Holder;
use super::{Extent, Fault, Origin, OutOfMemory, Region, RegionId, Regions};

/// Keeps some memory where it is.
pub type Share = Arc<dyn Send + Sync>;

pub(super) struct Shared {
    share: Share,
    /// What counts against the context's limit.
    pub(super) bytes: usize,
    /// The host lent it, and may take it back.
    is_loan: bool,
}

/// The address of a large block that nothing else frees.
struct LargeBlock(u64);

impl Drop for LargeBlock {
    fn drop(&mut self) {
        // SAFETY: the block's region gave it up, and has let go of its share, as has the host.
        unsafe { release_large(std::ptr::with_exposed_provenance_mut(self.0 as usize)) }
    }
}

impl Regions {
    /// A loan that lasts until [`Regions::recall`], or until the region is collected.
    ///
    /// # Safety
    ///
    /// The extent is valid as described until then.
    pub unsafe fn lend_shared(&mut self, extent: Extent, share: Share) -> Result<RegionId, OutOfMemory> {
        let id = self.insert(Region::new(extent, Holder::Shared, RegionId::RAW))?;
        self.shared.insert(id, Shared { share, bytes: 0, is_loan: true });
        Ok(id)
    }

    /// Whether [`Regions::lend_shared`] made the region, and it has not been recalled.
    pub fn can_recall(&self, id: RegionId) -> bool {
        self.shared.get(&id).is_some_and(|shared| shared.is_loan)
    }

    /// Ends a loan of which [`Regions::can_recall`] is true, unless some of it is locked.
    pub fn recall(&mut self, id: RegionId) -> Result<(), Fault> {
        if self.is_locked(id) {
            return Err(Fault::Borrowed);
        }
        self.expire(id);
        self.shared.remove(&id);
        Ok(())
    }

    /// A share in a region's memory. A small block is still reused once its region is collected, so the caller keeps
    /// that alive too. None if the memory is someone else's.
    pub fn share(&mut self, id: RegionId) -> Option<Share> {
        let region = self[id];
        let is_window = self.get_link(id).is_some_and(|link| link.origin == Origin::Window);
        let (share, bytes): (Share, usize) = match region.holder {
            Holder::Linked if is_window => return self.share(region.parent),
            Holder::Shared => return self.shared.get(&id).map(|shared| shared.share.clone()),
            Holder::Small => return self.small_blocks.chunk_of(region.start).map(|chunk| chunk as Share),
            Holder::Large => (Arc::new(LargeBlock(region.start)), region.len as usize),
            // An owner of no bytes is only a token.
            Holder::Owner if self.owners.get(&id)?.bytes > 0 => {
                let owner = self.owners.remove(&id)?;
                let bytes = owner.bytes;
                (Arc::new(owner), bytes)
            }
            Holder::Owner | Holder::Outside | Holder::Text | Holder::Linked | Holder::Free => return None,
        };
        self.slot(id).holder = Holder::Shared;
        self.shared.insert(id, Shared { share: share.clone(), bytes, is_loan: false });
        Some(share)
    }
}
