//! Allocation of the virtual objects in a frame state.

#![expect(unsafe_code)]

use smallvec::SmallVec;

use crate::compiler::code::{Form, ObjectDescriptor, Source, Word};
use crate::compiler::helpers::views;
use crate::heap::{BodyRef, Value};
use crate::pointer::{Pointer, RegionId, move_bytes};
use crate::runtime::Vm;

pub(super) struct MaterializedObjects {
    saved: *const u64,
    objects: SmallVec<Value, 8>,
}

impl MaterializedObjects {
    pub(super) fn value(&self, source: Source) -> Value {
        let word = |word| match word {
            Word::Constant([low, high]) => u64::from(high) << 32 | u64::from(low),
            // SAFETY: the plan and the code's exit were made from one list of values.
            Word::Saved(index) => unsafe { self.saved.add(index as usize).read() },
        };
        match source {
            // SAFETY: the graph builder listed the two words of one value.
            Source::Value { tag, payload } => unsafe { Value::from_words(word(tag), word(payload)) },
            Source::Object(index) => self.objects[index as usize],
            // SAFETY: it is only written to a function's slot, whose tag word holds a link.
            Source::Linked(index, link) => unsafe {
                Value::from_words(word(link), self.objects[index as usize].payload())
            },
        }
    }

    /// Allocates everything before filling anything, since objects may hold each other.
    ///
    /// # Safety
    /// `saved` holds the values that the exit with these `plans` saved, for as long as the result is used.
    pub(super) unsafe fn new(vm: &mut Vm, plans: &[ObjectDescriptor], saved: *const u64) -> MaterializedObjects {
        let placeholder = (!plans.is_empty()).then(|| vm.heap.new_upvalue(Value::NIL));
        let allocate = |plan: &ObjectDescriptor| match &plan.form {
            &Form::Table { shape, elements } => {
                let table = vm.heap.new_shaped_table(shape, Form::field_capacity(shape, elements), elements);
                table.expect("it fits a cell").into()
            }
            Form::Closure(proto) => vm
                .heap
                .new_function(BodyRef::new(*proto), plan.fields.len(), |_, _| placeholder.expect("there is a plan"))
                .into(),
            Form::Upvalue => vm.heap.new_upvalue(Value::NIL).into(),
            Form::View { .. } | Form::Element { .. } | Form::Projected(_) | Form::Borrowed(_) | Form::Text => {
                Value::NIL
            }
            Form::Struct(plan) | Form::Packed(plan) => {
                let region = RegionId(crate::compiler::helpers::allocate_struct(vm, plan) as u32);
                // SAFETY: the region is a new instance of `plan.ty`.
                unsafe { Pointer::new(plan.ty, region, vm.heap.regions[region].start) }.into()
            }
        };
        let mut rebuilt = MaterializedObjects { saved, objects: plans.iter().map(allocate).collect() };
        (0..plans.len()).for_each(|index| rebuilt.create_derived(vm, plans, index));
        plans.iter().zip(&rebuilt.objects).for_each(|(plan, &object)| rebuilt.fill(vm, plan, object));
        rebuilt
    }

    /// Creates the object at `index` from its fields, unless it exists already.
    fn create_derived(&mut self, vm: &mut Vm, plans: &[ObjectDescriptor], index: usize) {
        if !self.objects[index].is_nil() {
            return;
        }
        let ObjectDescriptor { form, fields } = &plans[index];
        for &field in fields {
            if let Source::Object(field) = field {
                self.create_derived(vm, plans, field as usize);
            }
        }
        if let Form::Borrowed(plan) = form {
            let values: SmallVec<Value, 8> = fields.iter().map(|&field| self.value(field)).collect();
            // SAFETY: these are the form's fields, and a change would have created the view first.
            let region = unsafe { views::create_borrowed_region(vm, plan, values.as_ptr(), values.len()) };
            // SAFETY: the region covers the reference, whose address is the first field.
            self.objects[index] = unsafe { Pointer::new(plan.ty, RegionId(region as u32), values[0].payload()) }.into();
            return;
        }
        let (first, second) = (self.value(fields[0]), fields.get(1).map_or(Value::NIL, |&field| self.value(field)));
        let Some(parent) = first.as_native() else {
            let start = std::ptr::with_exposed_provenance(first.payload() as usize);
            // SAFETY: no container has changed since the code read the string's address and length.
            self.objects[index] = unsafe { views::create_string(vm, start, second.payload() as usize) }.into();
            return;
        };
        let (region, address) = (parent.region().0.into(), parent.address());
        let view = match *form {
            // SAFETY: the form describes a member of `parent`.
            Form::View { ty, offset } => unsafe { parent.at(offset, ty) },
            Form::Element { ty, stride, length } => {
                let address = address.wrapping_add(second.payload().wrapping_mul(stride));
                let region = if length.is_some() {
                    region
                } else {
                    // SAFETY: compiled code has checked that the array had this element.
                    unsafe { views::create_element_region(vm, region, address, stride) }
                };
                // SAFETY: compiled code has checked the index, and `region` contains the element.
                unsafe { Pointer::new(ty, RegionId(region as u32), address) }
            }
            Form::Projected(path) => {
                let (vm, metadata) = vm.split_metadata();
                let path = metadata.get_path(&vm.types, path);
                // SAFETY: the fields are the path's container and key.
                let region = unsafe {
                    views::create_projected_region(vm, path, region, address, second.tag(), second.payload())
                };
                let region = RegionId(region as u32);
                // SAFETY: the region covers the projection's target.
                unsafe { Pointer::new(path.projection.target, region, vm.heap.regions[region].start) }
            }
            _ => unreachable!("only a view is derived from native data"),
        };
        self.objects[index] = view.into();
    }

    fn fill(&self, vm: &mut Vm, plan: &ObjectDescriptor, object: Value) {
        for (index, value) in plan.fields.iter().map(|&source| self.value(source)).enumerate() {
            match (&plan.form, object.as_table(), object.as_function(), object.as_upvalue()) {
                (&Form::Table { elements, .. }, Some(table), ..) => match index {
                    0 => table.restore_metatable(value.as_table()),
                    _ if index <= elements => {
                        table.set_int(&mut vm.heap, index as i64, value).expect("`index` is in the array part")
                    }
                    _ => table.set_field(&mut vm.heap, index - 1 - elements, value),
                },
                (_, _, Some(closure), _) => {
                    closure.join_upvalue(&mut vm.heap, index, value.as_upvalue().expect("closures hold upvalues"))
                }
                (.., Some(upvalue)) => upvalue.set(&mut vm.heap, value),
                (form, ..) if form.is_derived() => {}
                (Form::Packed(plan), ..) => {
                    let word = value.payload();
                    let source = std::ptr::from_ref(&word).expose_provenance() as u64;
                    // SAFETY: the struct is fresh, and is no larger than the word.
                    unsafe { move_bytes(object.payload(), source, plan.size) };
                }
                (Form::Struct(plan), ..) => {
                    let (offset, access) = plan.fields()[index];
                    // SAFETY: the struct is fresh, and has this field.
                    unsafe { access.write(object.payload() + offset, value) };
                }
                _ => unreachable!("each object was made from its form"),
            }
        }
    }
}
