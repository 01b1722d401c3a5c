//! The parameters of a query. Both engines take and give values in rusqlite's types.

use rusqlite::types::{Value, ValueRef};

pub(crate) type Params<'a> = &'a [&'a dyn Param];

macro_rules! params {
    ($($param:expr),+ $(,)?) => {
        &[$(&$param as &dyn $crate::params::Param),+] as $crate::params::Params<'_>
    };
}
pub(crate) use params;

pub(crate) trait Param {
    fn value(&self) -> ValueRef<'_>;
}

macro_rules! param {
    ($($kind:ty: |$it:ident| $value:expr,)+) => {$(
        impl Param for $kind {
            fn value(&self) -> ValueRef<'_> {
                let $it = self;
                $value
            }
        }
    )+};
}

param! {
    i64: |number| ValueRef::Integer(*number),
    u32: |number| ValueRef::Integer((*number).into()),
    bool: |truth| ValueRef::Integer((*truth).into()),
    str: |text| text.into(),
    String: |text| text.as_str().into(),
    Vec<u8>: |bytes| ValueRef::Blob(bytes),
    Value: |value| value.into(),
}

impl<T: Param + ?Sized> Param for &T {
    fn value(&self) -> ValueRef<'_> {
        T::value(self)
    }
}

impl<T: Param> Param for Option<T> {
    fn value(&self) -> ValueRef<'_> {
        self.as_ref().map_or(ValueRef::Null, T::value)
    }
}
