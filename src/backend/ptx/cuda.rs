//! The first NVIDIA device, through a driver that is loaded when it is first asked for.
//!
//! Each call makes the device's primary context current and then puts back the one before, so any thread may call, and
//! a host that uses CUDA itself is not disturbed.

#![expect(unsafe_code)]

use std::ffi::{CString, c_void};
use std::ptr::{null_mut, with_exposed_provenance_mut};

use cudarc::driver::result::stream::StreamKind;
use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute, CUresult};

use super::{Device, Failure, Placement, THREADS_PER_BLOCK};
use crate::platform::fork::ProcessClaim;

/// A child of `fork` must not call the driver, whose threads are gone and whose locks may be held.
static DRIVER_CLAIM: ProcessClaim = ProcessClaim::new();

struct Cuda {
    device: sys::CUdevice,
    context: sys::CUcontext,
    /// Everything runs in order on the first. The second overtakes it with signals.
    streams: [sys::CUstream; 2],
    /// Whether the host may touch shared memory while a kernel runs, as another context's script might.
    shares_memory: bool,
}

// SAFETY: the driver's handles may be used from any thread, and from several at once.
unsafe impl Send for Cuda {}
// SAFETY: as above.
unsafe impl Sync for Cuda {}

impl From<DriverError> for Failure {
    fn from(error: DriverError) -> Self {
        match error.0 {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Self::OutOfMemory,
            CUresult::CUDA_ERROR_NO_DEVICE => Self::NoDevice,
            CUresult::CUDA_ERROR_STUB_LIBRARY => Self::NoDriver,
            _ => Self::Other(error.error_name().map_or("unknown error".into(), |name| name.to_string_lossy().into())),
        }
    }
}

/// Takes some hundreds of milliseconds if there is a device.
pub fn open() -> Result<Box<dyn Device>, Failure> {
    if !DRIVER_CLAIM.acquire() {
        return Err(Failure::Forked);
    }
    // SAFETY: this loads the system's driver. Every other call into cudarc panics if there is none.
    if !unsafe { sys::is_culib_present() } {
        return Err(Failure::NoDriver);
    }
    result::init()?;
    if result::device::get_count()? == 0 {
        return Err(Failure::NoDevice);
    }
    let (device, sharing) =
        (result::device::get(0)?, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS);
    // SAFETY: the driver has just named this device.
    let (shares, context) =
        unsafe { (result::device::get_attribute(device, sharing)?, result::primary_ctx::retain(device)?) };
    let mut cuda = Cuda { device, context, streams: [null_mut(); 2], shares_memory: shares != 0 };
    for index in 0..cuda.streams.len() {
        cuda.streams[index] = cuda.enter(|| result::stream::create(StreamKind::NonBlocking))?;
    }
    Ok(Box::new(cuda))
}

fn c_string(text: &str) -> CString {
    CString::new(text).expect("PTX has no zero bytes")
}

impl Cuda {
    fn enter<T>(&self, calls: impl FnOnce() -> Result<T, DriverError>) -> Result<T, Failure> {
        if DRIVER_CLAIM.is_inherited() {
            return Err(Failure::Forked);
        }
        // SAFETY: `self` retains the context.
        unsafe { sys::cuCtxPushCurrent_v2(self.context) }.result()?;
        let outcome = calls();
        // SAFETY: this pops what was just pushed.
        unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) };
        Ok(outcome?)
    }

    /// # Safety
    /// As for [`Device::upload`].
    unsafe fn copy_in(&self, stream: sys::CUstream, to: u64, from: *const u8, bytes: u64) -> Result<(), Failure> {
        // SAFETY: the caller's promise, which lasts until the stream has finished.
        self.enter(|| unsafe {
            sys::cuMemcpyHtoDAsync_v2(to, from.cast(), bytes as usize, stream).result()?;
            result::stream::synchronize(stream)
        })
    }
}

// SAFETY: each method forwards to the driver function with the same contract.
unsafe impl Device for Cuda {
    fn name(&self) -> String {
        result::device::get_name(self.device).unwrap_or_else(|_| "an NVIDIA GPU".into())
    }

    fn load(&self, text: &str) -> Result<u64, Failure> {
        let text = c_string(text);
        // SAFETY: PTX is passed as a C string.
        self.enter(|| unsafe { result::module::load_data(text.as_ptr().cast()) })
            .map(|it| it.expose_provenance() as u64)
    }

    unsafe fn unload(&self, module: u64) {
        // SAFETY: the caller's promise.
        _ = self.enter(|| unsafe { result::module::unload(with_exposed_provenance_mut(module as usize)) });
    }

    fn allocate(&self, bytes: u64, placement: Placement) -> Result<u64, Failure> {
        if placement == Placement::Managed && !self.shares_memory {
            return Err(Failure::Other("it cannot share memory with the host".into()));
        }
        // SAFETY: only an address is returned, and using it takes an unsafe call.
        self.enter(|| unsafe {
            match placement {
                Placement::Device => result::malloc_sync(bytes as usize),
                Placement::Managed => {
                    result::malloc_managed(bytes as usize, sys::CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL)
                }
            }
        })
    }

    unsafe fn free(&self, address: u64) {
        // SAFETY: the caller's promise.
        _ = self.enter(|| unsafe { result::free_sync(address) });
    }

    unsafe fn upload(&self, to: u64, from: *const u8, bytes: u64) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        unsafe { self.copy_in(self.streams[0], to, from, bytes) }
    }

    unsafe fn download(&self, to: &mut [u8], from: u64) -> Result<(), Failure> {
        // SAFETY: `to` is borrowed until the stream has finished, and the caller guarantees `from`.
        self.enter(|| unsafe {
            result::memcpy_dtoh_async(to, from, self.streams[0])?;
            result::stream::synchronize(self.streams[0])
        })
    }

    fn prefetch(&self, address: u64, bytes: u64) {
        _ = self.enter(|| {
            // SAFETY: it changes no byte, and the driver checks the range.
            unsafe { sys::cuMemPrefetchAsync(address, bytes as usize, self.device, self.streams[0]) }.result()
        });
    }

    unsafe fn launch(&self, module: u64, entry: &str, blocks: u32, arguments: &mut [u64]) -> Result<(), Failure> {
        // The driver copies as many bytes as each parameter has, which are the low ones.
        let mut pointers: Vec<*mut c_void> = arguments.iter_mut().map(|word| std::ptr::from_mut(word).cast()).collect();
        // SAFETY: the caller's promise.
        self.enter(|| unsafe {
            let function = result::module::get_function(with_exposed_provenance_mut(module as usize), c_string(entry))?;
            result::launch_kernel(
                function,
                (blocks, 1, 1),
                (THREADS_PER_BLOCK, 1, 1),
                0,
                self.streams[0],
                &mut pointers,
            )
        })
    }

    fn is_done(&self) -> Result<bool, Failure> {
        // SAFETY: `self` owns the stream.
        self.enter(|| match unsafe { sys::cuStreamQuery(self.streams[0]) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            status => status.result().map(|()| true),
        })
    }

    unsafe fn signal(&self, address: u64) -> Result<(), Failure> {
        // A copy needs no multiprocessor, so it gets through when the kernel has them all.
        // SAFETY: the caller's promise.
        unsafe { self.copy_in(self.streams[1], address, [0; 8].as_ptr(), 8) }
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        if DRIVER_CLAIM.is_inherited() {
            return;
        }
        for &stream in self.streams.iter().filter(|stream| !stream.is_null()) {
            // SAFETY: `self` owns the stream.
            _ = self.enter(|| unsafe { result::stream::destroy(stream) });
        }
        // SAFETY: `open` retained the context, and this is its last use.
        _ = unsafe { result::primary_ctx::release(self.device) };
    }
}
