//! An engine's hold on the device, and the owners of what lies there. The driver never runs on a small stack.

#![expect(unsafe_code)]

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{DerefMut, Range};
use std::sync::{Arc, Mutex};

use once_cell::sync::OnceCell;

use crate::backend::ptx::{Device, Failure, Module, Placement, cuda};
use crate::platform::fork::{GlobalMutex, ProcessClaim};
use crate::runtime::on_guarded_stack;
use crate::subscriber::enter_span;

type Opener = dyn Fn() -> Result<Box<dyn Device>, Failure> + Send + Sync;

/// Opens the device when it is first needed, once. Clones share it.
#[derive(Clone)]
pub struct Driver {
    open: Arc<Opener>,
    /// A child of `fork` must not wait for `session`, since the thread that was creating it is gone.
    claim: Arc<ProcessClaim>,
    session: Arc<OnceCell<Result<Arc<Session>, Failure>>>,
}

pub struct Session {
    device: Arc<dyn Device>,
    /// Whoever holds this may launch.
    pub workspace: Mutex<Workspace>,
    /// The end of each managed array, by its start.
    managed_ranges: GlobalMutex<BTreeMap<u64, u64>>,
}

/// Memory that one batch after another reuses, since allocating on the device is slow.
#[derive(Default)]
pub struct Workspace {
    pub buffers: Vec<Option<Buffer>>,
    /// Packed records on their way up, and columns on their way down.
    pub staging: Vec<u8>,
}

pub struct Buffer {
    device: Arc<dyn Device>,
    address: u64,
    bytes: u64,
}

/// The memory of an array that both sides use in place.
pub struct ManagedBuffer {
    session: Arc<Session>,
    buffer: Buffer,
}

pub struct Loaded {
    session: Arc<Session>,
    handle: u64,
    module: Module,
}

impl Default for Driver {
    fn default() -> Self {
        #[cfg(feature = "gpu-simulator")]
        if std::env::var_os("TRUFA_SIMULATE_GPU").is_some() {
            return Self::new(|| Ok(Box::new(crate::backend::ptx::simulator::Simulator::default())));
        }
        Self::new(cuda::open)
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Driver").field("started", &self.started()).finish()
    }
}

impl Driver {
    pub fn new(open: impl Fn() -> Result<Box<dyn Device>, Failure> + Send + Sync + 'static) -> Self {
        Self { open: Arc::new(open), claim: Arc::default(), session: Arc::default() }
    }

    /// Waits for the device.
    fn start(&self) -> Result<&Arc<Session>, Failure> {
        if !self.claim.acquire() {
            return Err(Failure::Forked);
        }
        let open = || {
            let _span = enter_span(|| tracing::info_span!(target: "trufa", "start_gpu"));
            let (workspace, managed_ranges) = Default::default();
            Ok(Arc::new(Session { device: (self.open)()?.into(), workspace, managed_ranges }))
        };
        let session = self.session.get_or_init(|| on_guarded_stack(open));
        session.as_ref().map_err(Clone::clone)
    }

    /// How starting it went, if that has ended.
    pub(super) fn started(&self) -> Option<Result<(), Failure>> {
        if self.claim.is_inherited() {
            return Some(Err(Failure::Forked));
        }
        self.session.get().map(|session| session.as_ref().map(drop).map_err(Clone::clone))
    }

    /// Starts the driver, and names the device or says why there is none.
    pub fn device_name(&self) -> Result<String, String> {
        self.start().map(|session| on_guarded_stack(|| session.device.name())).map_err(|failure| failure.to_string())
    }

    pub(super) fn load(&self, module: Module) -> Result<Loaded, Failure> {
        let session = self.start()?.clone();
        let handle = on_guarded_stack(|| {
            let _span = enter_span(|| tracing::info_span!(target: "trufa", "load_ptx"));
            session.device.load(&module.to_string())
        })?;
        Ok(Loaded { handle, session, module })
    }

    pub(super) fn allocate_managed(&self, bytes: u64) -> Result<ManagedBuffer, Failure> {
        let session = self.start()?.clone();
        let buffer = Buffer::new(&session.device, bytes, Placement::Managed)?;
        session.managed_ranges().insert(buffer.address, buffer.address + bytes);
        Ok(ManagedBuffer { session, buffer })
    }

    /// Whether these bytes all lie in one managed array.
    pub(super) fn is_managed(&self, bytes: &Range<u64>) -> bool {
        let Some(Ok(session)) = self.session.get() else { return false };
        session.managed_ranges().range(..=bytes.start).next_back().is_some_and(|(_, &end)| bytes.end <= end)
    }
}

impl Loaded {
    pub fn session(&self) -> &Session {
        &self.session
    }

    pub fn handle(&self) -> u64 {
        self.handle
    }

    pub fn code(&self) -> &Module {
        &self.module
    }
}

impl ManagedBuffer {
    pub fn address(&self) -> u64 {
        self.buffer.address
    }
}

impl Session {
    pub fn device(&self) -> &Arc<dyn Device> {
        &self.device
    }

    fn managed_ranges(&self) -> impl DerefMut<Target = BTreeMap<u64, u64>> {
        self.managed_ranges.lock()
    }
}

impl Buffer {
    pub fn new(device: &Arc<dyn Device>, bytes: u64, placement: Placement) -> Result<Self, Failure> {
        Ok(Self { address: on_guarded_stack(|| device.allocate(bytes, placement))?, device: device.clone(), bytes })
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn size(&self) -> u64 {
        self.bytes
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: `self` owns the memory, and a batch ends before it lets go of its buffers and arrays.
        on_guarded_stack(|| unsafe { self.device.free(self.address) });
    }
}

impl Drop for ManagedBuffer {
    fn drop(&mut self) {
        self.session.managed_ranges().remove(&self.buffer.address);
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: `self` owns the module, and a batch borrows it until its launches have ended.
        on_guarded_stack(|| unsafe { self.session.device.unload(self.handle) });
    }
}
