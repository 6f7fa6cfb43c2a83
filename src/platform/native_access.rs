//! The capability to make the calls whose soundness depends on files outside the process.

#![expect(unsafe_code)]

/// Proof that the host has granted native access. Loading a library and mapping a file require it.
#[derive(Clone, Copy, Debug)]
pub struct NativeAccess(());

impl NativeAccess {
    /// # Safety
    /// The initializers of each library that is loaded with the result must be sound to run, and no file that is mapped
    /// with it may change while it is mapped.
    pub unsafe fn new() -> NativeAccess {
        NativeAccess(())
    }
}
