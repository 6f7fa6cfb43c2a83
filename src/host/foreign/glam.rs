//! `glam`'s vectors and quaternions, with their components as members and their arithmetic as operators.

#![expect(unsafe_code)]

use std::ptr;

use glam::{DQuat, DVec2, DVec3, DVec4, IVec2, IVec3, IVec4, Quat, UVec2, UVec3, UVec4, Vec2, Vec3, Vec3A, Vec4};

use super::derived::{Direct, Exports, Field, Layout, Probe, Shape, TypeRef, from_members, member};
use super::{Class, Foreign, MethodTable, Methods};
use crate::host::function::direct::{decode_value, describe_value};
use crate::host::{FromValue, IntoValue, Lender, Result, Scope, Value};
use crate::interop::Passing;

/// A vector, or a number that stands for each of its components.
struct Operand<V>(V);

macro_rules! components {
    ($ty:ident, $scalar:ty, $make:ident, $($name:ident)*) => {
        // SAFETY: each offset is taken from a value, in which the components are plain fields or lie behind a `Deref`
        // that only reinterprets it. Any other bytes count as hidden.
        unsafe impl Foreign for $ty {
            type Loan<'a> = &'a ();

            fn layout() -> Layout {
                let sample = $ty::default();
                let offset = |component: &$scalar| ptr::from_ref(component).addr() - ptr::from_ref(&sample).addr();
                let (ty, doc, is_readonly) = (TypeRef::of::<$scalar>(), "", false);
                let fields = vec![$(Field { name: stringify!($name), doc, ty, offset: offset(&sample.$name), is_readonly }),*];
                let shape = Shape::Struct { fields, hidden_fields: Vec::new() };
                Layout::new::<$ty>(shape).declared(None, "", vec![Exports::of::<$ty>()])
            }

            fn build(value: Value, cx: &mut Scope) -> Result<$ty> {
                from_members(&value, cx, |cx| Ok($ty::$make($(member(&value, stringify!($name), cx)?),*)))
            }

            fn duplicate(&self) -> Option<$ty> {
                Some(*self)
            }
        }

        impl Class for $ty {}

        impl<'loan> IntoValue<'loan> for $ty {
            fn into_value(self, cx: &mut Lender<'_, 'loan>) -> Result<Value> {
                cx.wrap(self)
            }

            #[inline(always)]
            fn get_direct_result() -> Option<Direct<Self>> {
                Direct::for_value()
            }
        }

        impl FromValue for $ty {
            fn from_value(value: Value, cx: &mut Scope) -> Result<$ty> {
                Probe::<$ty>(std::marker::PhantomData).copy_out(value, cx)
            }

            #[inline(always)]
            fn get_direct_parameter() -> Option<Direct<Self>> {
                Direct::for_value()
            }
        }
    };
}

macro_rules! vector {
    ($ty:ident, $scalar:ty, [$($name:ident)*], |$table:ident| $methods:block) => {
        components!($ty, $scalar, new, $($name)*);

        impl FromValue for Operand<$ty> {
            fn from_value(value: Value, cx: &mut Scope) -> Result<Self> {
                match value.as_f64() {
                    Some(_) => <$scalar>::from_value(value, cx).map($ty::splat).map(Operand),
                    None => $ty::from_value(value, cx).map(Operand),
                }
            }

            #[inline(always)]
            fn get_direct_parameter() -> Option<Direct<Self>> {
                let describe = |scope: &Scope| match describe_value::<$ty>(scope)? {
                    Passing::Value { ty, .. } => Some(Passing::Value { ty, accepts_number: true }),
                    _ => None,
                };
                // SAFETY: the caller guarantees that the word holds a vector. An operand is never a result.
                Some(Direct { describe, decode: |word| Operand(unsafe { decode_value(word) }), encode: |_, _| Ok(0) })
            }
        }

        impl Methods for $ty {
            fn export($table: &mut MethodTable) {
                $table.function("new", |$($name: $scalar),*| $ty::new($($name),*));
                $table.method("min", |a: $ty, b: Operand<$ty>| a.min(b.0));
                $table.method("max", |a: $ty, b: Operand<$ty>| a.max(b.0));
                Probe::<$ty>(std::marker::PhantomData).export_equality::<$ty>($table);
                $table.operator("tostring", |vector: $ty| vector.to_string());
                $methods
            }
        }
    };
}

macro_rules! floats {
    ($($ty:ident $scalar:ident $names:tt $($cross:ident)?;)*) => {$(
        vector!($ty, $scalar, $names, |table| {
            table.operator("add", |a: Operand<$ty>, b: Operand<$ty>| a.0 + b.0);
            table.operator("sub", |a: Operand<$ty>, b: Operand<$ty>| a.0 - b.0);
            table.operator("mul", |a: Operand<$ty>, b: Operand<$ty>| a.0 * b.0);
            table.operator("div", |a: Operand<$ty>, b: Operand<$ty>| a.0 / b.0);
            table.operator("unm", |a: $ty| -a);
            table.method("dot", $ty::dot);
            table.method("length", $ty::length);
            table.method("distance", $ty::distance);
            table.method("normalize", $ty::normalize_or_zero);
            table.method("lerp", $ty::lerp);
            $(table.method("cross", $ty::$cross);)?
        });
    )*};
}

floats! {
    Vec2 f32 [x y]; Vec3 f32 [x y z] cross; Vec3A f32 [x y z] cross; Vec4 f32 [x y z w];
    DVec2 f64 [x y]; DVec3 f64 [x y z] cross; DVec4 f64 [x y z w];
}

// Integers wrap, as Lua's do, so that no script can make the host panic.
macro_rules! integers {
    ($($ty:ident $scalar:ident $names:tt;)*) => {$(
        vector!($ty, $scalar, $names, |table| {
            table.operator("add", |a: Operand<$ty>, b: Operand<$ty>| a.0.wrapping_add(b.0));
            table.operator("sub", |a: Operand<$ty>, b: Operand<$ty>| a.0.wrapping_sub(b.0));
            table.operator("mul", |a: Operand<$ty>, b: Operand<$ty>| a.0.wrapping_mul(b.0));
        });
    )*};
}

integers! {
    IVec2 i32 [x y]; IVec3 i32 [x y z]; IVec4 i32 [x y z w];
    UVec2 u32 [x y]; UVec3 u32 [x y z]; UVec4 u32 [x y z w];
}

macro_rules! quaternion {
    ($ty:ident, $scalar:ty, $vector:ident) => {
        components!($ty, $scalar, from_xyzw, x y z w);

        impl Methods for $ty {
            fn export(table: &mut MethodTable) {
                table.function("new", $ty::from_xyzw);
                table.function("from_axis_angle", $ty::from_axis_angle);
                table.method("rotate", |rotation: $ty, vector: $vector| rotation * vector);
                table.method("inverse", $ty::inverse);
                table.method("normalize", $ty::normalize);
                table.method("slerp", $ty::slerp);
                table.operator("mul", |a: $ty, b: $ty| a * b);
                Probe::<$ty>(std::marker::PhantomData).export_equality::<$ty>(table);
                table.operator("tostring", |rotation: $ty| rotation.to_string());
            }
        }
    };
}

quaternion!(Quat, f32, Vec3);
quaternion!(DQuat, f64, DVec3);
