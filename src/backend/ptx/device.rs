//! What a launcher needs of a GPU. Device addresses and modules are plain numbers here, and owned a layer above.

#![expect(unsafe_code)]

use std::fmt;

/// Four warps are enough to fill a multiprocessor, and small blocks spread a short launch over more of them.
pub const THREADS_PER_BLOCK: u32 = 128;

#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Failure {
    NoDriver,
    NoDevice,
    OutOfMemory,
    /// The driver does not work in a child of the process that started it.
    Forked,
    /// The driver's words.
    Other(String),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoDriver => f.write_str("no NVIDIA driver is installed"),
            Self::NoDevice => f.write_str("the driver finds no device"),
            Self::OutOfMemory => f.write_str("the device has too little memory"),
            Self::Forked => f.write_str("the driver was started before the process forked"),
            Self::Other(words) => write!(f, "the device failed ({words})"),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Placement {
    Device,
    /// The host uses the same address, and each page moves to whichever side touches it.
    Managed,
}

/// Copies, prefetches and launches take effect in the order of their calls.
///
/// # Safety
/// An implementation must behave as its methods document. The host dereferences the addresses of managed allocations.
pub unsafe trait Device: Send + Sync {
    fn name(&self) -> String;

    /// Assembles PTX, and returns the module.
    fn load(&self, text: &str) -> Result<u64, Failure>;

    /// # Safety
    /// `load` returned the module, and nothing uses it now or later.
    unsafe fn unload(&self, module: u64);

    /// Returns the address of `bytes` bytes, at least one, which is a multiple of 256.
    fn allocate(&self, bytes: u64, placement: Placement) -> Result<u64, Failure>;

    /// # Safety
    /// `allocate` returned the address, and nothing uses its memory now or later.
    unsafe fn free(&self, address: u64);

    /// # Safety
    /// The host's bytes are readable, and the device's lie in one allocation.
    unsafe fn upload(&self, to: u64, from: *const u8, bytes: u64) -> Result<(), Failure>;

    /// # Safety
    /// The device's bytes lie in one allocation, which the host does not write meanwhile.
    unsafe fn download(&self, to: &mut [u8], from: u64) -> Result<(), Failure>;

    /// Starts to move shared pages to the device. It is only a hint.
    fn prefetch(&self, address: u64, bytes: u64);

    /// Starts an entry on `blocks` blocks of [`THREADS_PER_BLOCK`] threads. If this fails, nothing has run.
    ///
    /// # Safety
    /// The module is loaded, there is an argument for each parameter, and with them the entry touches only live
    /// allocations that the host leaves alone until [`Device::is_done`].
    unsafe fn launch(&self, module: u64, entry: &str, blocks: u32, arguments: &mut [u64]) -> Result<(), Failure>;

    /// Whether all launches have ended.
    fn is_done(&self) -> Result<bool, Failure>;

    /// Zeroes a 64-bit word without waiting for the launch in progress.
    ///
    /// # Safety
    /// The word lies in an allocation.
    unsafe fn signal(&self, address: u64) -> Result<(), Failure>;
}
