//! Rust values that scripts hold without seeing inside, such as files.

use std::any::Any;
use std::cell::Cell;
use std::ptr::NonNull;

use super::{Gc, Heap, Marker, NoGc, Opaque, Table, Traced, Value};

pub struct Userdata {
    metatable: Cell<Option<Gc<Table>>>,
    data: Box<dyn Any>,
}

impl Traced for Userdata {
    fn trace(&self, marker: &mut Marker) {
        marker.value(self.metatable.get().into());
    }
}

impl Userdata {
    pub fn metatable(&self) -> Option<Gc<Table>> {
        self.metatable.get()
    }
}

impl Gc<Opaque<Userdata>> {
    pub fn data<T: Any>(self, no_gc: &impl AsRef<NoGc>) -> Option<&T> {
        self.as_ref(no_gc).data.downcast_ref()
    }

    /// The address of the data, for a caller that roots the userdata across collections. It is valid for reads.
    #[inline]
    pub fn get_data_pointer<T: Any>(self) -> Option<NonNull<T>> {
        self.data.downcast_ref().map(NonNull::from_ref)
    }

    pub fn set_metatable(self, heap: &mut Heap, metatable: Option<Gc<Table>>) {
        self.metatable.set(metatable);
        heap.barrier(self.erase());
        heap.note_finalizer(self.erase(), Value::userdata(self), metatable);
    }
}

impl Heap {
    /// `data` moves between threads with the heap, so it must be safe to send along with it.
    pub fn new_userdata(&mut self, data: impl Any, metatable: Option<Gc<Table>>) -> Gc<Opaque<Userdata>> {
        let userdata = self.new_opaque(Userdata { metatable: Cell::new(None), data: Box::new(data) });
        userdata.set_metatable(self, metatable);
        userdata
    }
}
