//! Files as scripts hold them, and their methods.

#![expect(unsafe_code)]

use std::cell::{RefCell, RefMut};
use std::io::SeekFrom;
use std::ptr::NonNull;

use super::{read, report_ending};
use crate::heap::{Gc, Opaque, Table, Userdata, Value};
use crate::interop::FileAddress;
use crate::platform::stream::{Buffering, DEFAULT_BUFFER_BYTES, Kind, Stream};
use crate::runtime::{Call, Raised, Result, Returned, Vm, builtin};
use crate::stdlib::State;
use crate::stdlib::buffer::Buffer;
use crate::stdlib::support::{CallExt, put, put_string, table_of};

/// The name of the type, and the key of its metatable in the registry.
const TYPE_NAME: &str = "FILE*";

/// Shorter pieces of one `write` are joined first, since each call to C takes a lock.
const LONGEST_JOINED: usize = 1024;

/// None once the file is closed.
type Slot = RefCell<Option<Stream>>;

#[derive(Clone, Copy)]
pub struct File {
    userdata: Gc<Opaque<Userdata>>,
    /// The data of `userdata`, cached to avoid a downcast at each use.
    slot: NonNull<Slot>,
}

impl From<File> for Value {
    fn from(file: File) -> Value {
        file.userdata.into()
    }
}

pub fn metatable(vm: &mut Vm) -> Result<Gc<Table>> {
    let methods = [
        ("close", builtin!(|call: &mut Call| File::argument(call)?.close(call))),
        ("flush", builtin!(|call: &mut Call| File::open_argument(call)?.flush(call))),
        ("lines", builtin!(lines)),
        ("read", builtin!(|call: &mut Call| File::open_argument(call)?.read(call, 2))),
        ("seek", builtin!(seek)),
        ("setvbuf", builtin!(setvbuf)),
        ("write", builtin!(|call: &mut Call| File::open_argument(call)?.write(call, 2))),
    ];
    let (methods, release) = (table_of(vm, &methods)?, builtin!(release));
    let metatable = table_of(vm, &[("__gc", release), ("__close", release), ("__tostring", builtin!(describe))])?;
    put(vm, metatable, "__index", methods)?;
    put_string(vm, metatable, "__name", TYPE_NAME)?;
    put(vm, vm.registry, TYPE_NAME, metatable)?;
    vm.extension::<FileAddress>().0 =
        Some(|value| Some(File::of(value)?.get_slot().try_borrow().ok()?.as_ref()?.address() as u64));
    Ok(metatable)
}

#[cold]
fn closed_error(vm: &mut Vm) -> Raised {
    vm.fail("attempt to use a closed file")
}

impl File {
    pub fn new(vm: &mut Vm, stream: Stream) -> File {
        let metatable = State::of(vm).files.metatable;
        File::of(vm.heap.new_userdata(Slot::new(Some(stream)), metatable).into()).expect("it holds a slot")
    }

    #[inline]
    pub fn of(value: Value) -> Option<File> {
        let userdata = value.as_userdata()?;
        Some(File { userdata, slot: userdata.get_data_pointer()? })
    }

    #[inline]
    fn get_slot(&self) -> &Slot {
        // SAFETY: `self.userdata` owns the slot, so it is valid whenever that `Gc` may be dereferenced.
        unsafe { self.slot.as_ref() }
    }

    /// Argument 1.
    #[inline]
    pub fn argument(call: &mut Call) -> Result<File> {
        File::of(call.arg(1)).ok_or_else(|| call.expected(1, TYPE_NAME))
    }

    #[inline]
    pub fn open_argument(call: &mut Call) -> Result<File> {
        File::argument(call)?.check_open(call.vm)
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        self.get_slot().borrow().is_some()
    }

    #[inline]
    pub fn check_open(self, vm: &mut Vm) -> Result<File> {
        if self.is_open() { Ok(self) } else { Err(closed_error(vm)) }
    }

    /// Nothing may raise an error that runs a handler while this is held, since the handler could use the file.
    #[inline]
    pub fn stream(&self, vm: &mut Vm) -> Result<RefMut<'_, Stream>> {
        RefMut::filter_map(self.get_slot().borrow_mut(), Option::as_mut).ok().ok_or_else(|| closed_error(vm))
    }

    /// Closes it, unless it is a standard file. No one hears of a failure.
    pub fn release(self) {
        self.get_slot().borrow_mut().take_if(|stream| stream.kind() != Kind::Standard);
    }

    pub fn close(self, call: &mut Call) -> Result<Returned> {
        self.check_open(call.vm)?;
        let Some(stream) = self.get_slot().borrow_mut().take_if(|stream| stream.kind() != Kind::Standard) else {
            let message = call.vm.heap.new_string("cannot close standard file");
            return call.all(&[Value::NIL, message.into()]);
        };
        stream.close().transpose().map_or(Ok(true.into()), |ending| report_ending(call, ending))
    }

    pub fn flush(self, call: &mut Call) -> Result<Returned> {
        let flushed = self.stream(call.vm)?.flush();
        call.report(flushed.map(|()| true), None)
    }

    /// Writes the arguments from `first` on. Those before a bad one are written.
    pub fn write(self, call: &mut Call, first: usize) -> Result<Returned> {
        let pieces = call.args().skip(first - 1);
        let mut stream = self.stream(call.vm)?;
        if let [only] = pieces.as_slice(&call.vm.heap)
            && let Some(text) = only.as_string()
        {
            let written = stream.write(text.as_bytes(&call.vm.heap));
            return call.report(written.map(|()| self), None);
        }
        let good = pieces.iter().take_while(|piece| piece.is_number() || piece.as_string().is_some()).count();
        let written = Buffer::with(call.vm, move |vm, joined| {
            let mut written = Ok(());
            for piece in pieces.iter().take(good) {
                match piece.as_string().filter(|text| text.len() > LONGEST_JOINED) {
                    Some(text) => {
                        written = written
                            .and_then(|()| stream.write(joined.bytes()))
                            .and_then(|()| stream.write(text.as_bytes(&vm.heap)));
                        joined.room(vm, 0)?.clear();
                    }
                    None => _ = joined.push_text(vm, piece)?,
                }
                if piece.as_float().is_some() && joined.bytes().ends_with(b".0") {
                    // Unlike `tostring`, `write` adds no ".0".
                    let length = joined.bytes().len() - 2;
                    joined.room(vm, 0)?.truncate(length);
                }
            }
            Ok(written.and_then(|()| stream.write(joined.bytes())))
        })?;
        if good < pieces.len() {
            return Err(call.expected(first + good, "string"));
        }
        call.report(written.map(|()| self), None)
    }
}

fn release(call: &mut Call) -> Result<Returned> {
    File::argument(call)?.release();
    Ok(Returned::NONE)
}

fn describe(call: &mut Call) -> Result<Returned> {
    let address = File::argument(call)?.get_slot().borrow().as_ref().map(Stream::address);
    let address = address.map(|address| call.vm.disguise_address(address as u64));
    call.text(address.map_or("file (closed)".into(), |address| format!("file ({address:#x})")).as_bytes())
}

fn lines(call: &mut Call) -> Result<Returned> {
    let file = File::open_argument(call)?;
    Ok(read::line_iterator(call, file, false)?.into())
}

fn seek(call: &mut Call) -> Result<Returned> {
    let file = File::open_argument(call)?;
    type Origin = fn(i64) -> SeekFrom;
    let origins: [(&str, Origin); _] =
        [("cur", SeekFrom::Current), ("set", |offset| SeekFrom::Start(offset as u64)), ("end", SeekFrom::End)];
    let to = call.choice(2, Some(origins[0].1), &origins)?(call.int_or(3, 0)?);
    let position = file.stream(call.vm)?.seek(to);
    call.report(position, None)
}

fn setvbuf(call: &mut Call) -> Result<Returned> {
    let file = File::open_argument(call)?;
    let buffering =
        call.choice(2, None, &[("no", Buffering::None), ("full", Buffering::Full), ("line", Buffering::Line)])?;
    let size = call.int_or(3, DEFAULT_BUFFER_BYTES.into())?;
    let changed = file.stream(call.vm)?.set_buffering(buffering, size as usize);
    call.report(changed.map(|()| true), None)
}
