//! The C types and dispatch tables of oneAPI's Unified Runtime (UR), one module per release.
//!
//! Releases that all call themselves "0.12" lay their tables out differently, so a module is named
//! after the oneAPI release whose headers it was generated from. Each has UR's types and
//! constants, a `Dispatch` table, and a macro that lists every entry point by table:
//!
//! ```text
//! tables_2025_3!(callback)
//! callback! { urGetAdapterProcAddrTable { urAdapterGet(name: Type, ...); ... } ... }
//! ```

pub mod v2025_3;

/// One of the tables that the loader asks an adapter for: a run of slots in `Dispatch`.
#[derive(Clone, Copy, Debug)]
pub struct Table {
    /// The exported function that fills it.
    pub getter: &'static str,
    /// The offset of each of its slots in `Dispatch`, in bytes. They are consecutive.
    pub slots: &'static [usize],
}

macro_rules! dispatch_table {
    ($($getter:ident { $($name:ident($($parameter:ident: $type:ty),*);)* })*) => {
        use ::core::ffi::*;

        /// UR's `ur_dditable_t`, to which the first word of every handle points. In C it is a
        /// struct of tables; as they hold only pointers, this flat form has the same layout.
        #[repr(C)]
        #[derive(Clone, Copy, Default)]
        pub struct Dispatch {
            $($(pub $name: Option<unsafe extern "C" fn($($parameter: $type),*) -> ur_result_t>,)*)*
        }

        /// The tables that make up [`Dispatch`], in order.
        pub const TABLES: &[$crate::Table] = &[$($crate::Table {
            getter: stringify!($getter),
            slots: &[$(::core::mem::offset_of!(Dispatch, $name)),*],
        }),*];
    };
}
use dispatch_table;
