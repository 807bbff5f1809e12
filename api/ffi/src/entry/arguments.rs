//! A kernel's arguments, whether they are set one by one or come with the launch.

use rt::{Access, Argument};
use smallvec::SmallVec;

use super::buffer::Buffer;
use super::kernel::Kernel;
use super::prelude::*;

/// No kernel has more parameters than a GPU takes bytes of arguments. These are the limits where
/// the driver cannot tell the parameters.
const MAX_COUNT: usize = 4096;
const MAX_SIZE: usize = 32 << 10;
/// A launch with more arguments than this allocates.
const INLINE: usize = 32;

type Bytes = SmallVec<[u8; 32]>;

/// An argument that has the bytes of its value, or with `B` a slice borrows them.
pub(crate) enum Stored<D: Driver, B = Bytes> {
    Value(B),
    Pointer([u8; size_of::<Address>()]),
    Local(usize),
    /// SYCL caches kernels for good, so an argument must not keep a buffer's memory.
    Buffer(Weak<Handle<Buffer<D>>>, Access),
}

impl<D: Driver, B> Stored<D, B> {
    #[inline(always)]
    fn map<'a, C>(&'a self, value: impl FnOnce(&'a B) -> C) -> Stored<D, C> {
        match self {
            Self::Value(bytes) => Stored::Value(value(bytes)),
            Self::Pointer(bytes) => Stored::Pointer(*bytes),
            Self::Local(size) => Stored::Local(*size),
            Self::Buffer(buffer, access) => Stored::Buffer(buffer.clone(), *access),
        }
    }
}

impl<D: Driver> Stored<D, &[u8]> {
    /// # Safety
    /// The value has this size, and outlives the result.
    pub unsafe fn value(value: Address, size: usize) -> Result<Self> {
        require!(
            size <= MAX_SIZE,
            UR_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE,
            "no kernel takes an argument of {size} bytes"
        );
        // SAFETY: as the caller promises.
        Ok(Self::Value(unsafe { std::slice::from_raw_parts(value.as_ptr(), size) }))
    }

    pub fn pointer(pointer: Address) -> Self {
        Self::Pointer(pointer.0.to_ne_bytes())
    }

    pub fn buffer(buffer: Option<Lent<'_, Buffer<D>>>, flags: ur_mem_flags_t) -> Result<Self> {
        check_flags("memory flags", flags, UR_MEM_FLAGS_MASK)?;
        let access = if flags == UR_MEM_FLAG_READ_ONLY { Access::Read } else { Access::ReadWrite };
        Ok(buffer.map_or(Self::pointer(Address(0)), |it| Self::Buffer(Arc::downgrade(&it), access)))
    }

    /// # Safety
    /// The description keeps UR's contract, and its value outlives the result.
    unsafe fn described(it: &ur_exp_kernel_arg_properties_t) -> Result<Self> {
        // SAFETY: the type says which field of the value is set.
        unsafe {
            match it.type_ {
                UR_EXP_KERNEL_ARG_TYPE_VALUE => Self::value(
                    crate::take::address(Named(it.value.value, "an argument's value"))?,
                    it.size,
                ),
                UR_EXP_KERNEL_ARG_TYPE_POINTER => Ok(Self::pointer(Address::of(it.value.pointer))),
                UR_EXP_KERNEL_ARG_TYPE_LOCAL => Ok(Self::Local(it.size)),
                UR_EXP_KERNEL_ARG_TYPE_MEM_OBJ => {
                    let ur_exp_kernel_arg_mem_obj_tuple_t { hMem, flags } = it.value.memObjTuple;
                    Self::buffer(Take::take((Named(hMem, "an argument's buffer"), ()))?.0, flags)
                }
                UR_EXP_KERNEL_ARG_TYPE_SAMPLER => {
                    Err(failure!(UR_RESULT_ERROR_UNSUPPORTED_FEATURE, "urtick has no samplers"))
                }
                other => Err(Failure::unknown("kind of argument", other)),
            }
        }
    }
}

/// The arguments that come with a launch.
pub(crate) struct Given<'a>(&'a [ur_exp_kernel_arg_properties_t]);

impl Given<'_> {
    pub const NONE: Self = Self(&[]);
}

take!(['a,] Given<'a> = |count: u32, first: *const ur_exp_kernel_arg_properties_t| {
    // SAFETY: there are this many.
    Given(unsafe { slice(count.0 as usize, first) }?)
});

/// A kernel's arguments, by index. Up to `N` take no allocation.
pub(crate) struct Arguments<D: Driver, B = Bytes, const N: usize = 8>(
    SmallVec<[Option<Stored<D, B>>; N]>,
);

/// Those of one launch, which borrow their values.
pub(crate) type Gathered<'a, D> = Arguments<D, &'a [u8], INLINE>;

impl<D: Driver> Clone for Arguments<D> {
    fn clone(&self) -> Self {
        self.copy()
    }
}

impl<D: Driver> Arguments<D> {
    /// Those that were set on the kernel, with the given ones in their place.
    pub fn of(kernel: &Kernel<D>, given: Given<'_>) -> Result<Self> {
        let (set, mut arguments) = (kernel.arguments(), Gathered::new());
        arguments.gather(&kernel.inner, set.as_deref(), given).map(|()| arguments.copy())
    }

    pub fn set(&mut self, kernel: &rt::Kernel<D>, index: u32, new: Stored<D, &[u8]>) -> Result {
        match (self.slot(kernel, index, &new)?, &new) {
            (Some(Stored::Value(kept)), Stored::Value(bytes)) if kept.len() == bytes.len() => {
                kept.copy_from_slice(bytes)
            }
            (slot, _) => *slot = Some(new.map(|bytes| Bytes::from_slice(bytes))),
        }
        Ok(())
    }
}

impl<'a, D: Driver> Gathered<'a, D> {
    /// As [`Arguments::of`], in an empty list, which is too large to return cheaply.
    #[inline(always)]
    pub fn gather(
        &mut self,
        kernel: &rt::Kernel<D>,
        set: Option<&'a Arguments<D>>,
        Given(given): Given<'a>,
    ) -> Result {
        for stored in set.map_or(&[][..], |set| &set.0) {
            self.0.push(stored.as_ref().map(|it| it.map(|bytes| &bytes[..])));
        }
        for argument in given {
            // SAFETY: it was taken from the caller, who keeps UR's contract until the call returns.
            let stored = unsafe { Stored::described(argument) }?;
            let slot = self.slot(kernel, argument.index, &stored)?;
            *slot = Some(stored);
        }
        Ok(())
    }
}

impl<D: Driver, B: AsRef<[u8]>, const N: usize> Arguments<D, B, N> {
    pub fn new() -> Self {
        Self(SmallVec::new_const())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    fn copy(&self) -> Arguments<D> {
        let copy = |stored: &Stored<D, B>| stored.map(|bytes| Bytes::from_slice(bytes.as_ref()));
        Arguments(self.0.iter().map(|it| it.as_ref().map(copy)).collect())
    }

    /// The place for an argument, if the kernel takes it.
    fn slot(
        &mut self,
        kernel: &rt::Kernel<D>,
        index: u32,
        stored: &Stored<D, &[u8]>,
    ) -> Result<&mut Option<Stored<D, B>>> {
        let index = index as usize;
        kernel.check_argument(
            index,
            &match stored {
                Stored::Value(bytes) => Argument::Value(bytes),
                Stored::Local(size) => Argument::Local(*size),
                Stored::Pointer(_) | Stored::Buffer(..) => {
                    Argument::Value(&[0; size_of::<Address>()])
                }
            },
        )?;
        require!(
            index < MAX_COUNT,
            UR_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX,
            "no kernel has an argument {index}"
        );
        if self.0.len() <= index {
            self.0.resize_with(index + 1, || None);
        }
        Ok(&mut self.0[index])
    }

    /// A reference to each of its buffers, unless that was released.
    pub fn buffers(&self) -> Buffers<D> {
        let mut buffers = Buffers::new();
        self.find_buffers(&mut buffers);
        buffers
    }

    #[inline(always)]
    pub fn find_buffers(&self, buffers: &mut Buffers<D>) {
        for stored in &self.0 {
            if let Some(Stored::Buffer(buffer, _)) = stored {
                buffers.push(buffer.upgrade());
            }
        }
    }

    /// Puts the runtime's form of them, given their [`buffers`](Self::buffers), into a list that is
    /// too large to return cheaply.
    #[inline(always)]
    pub fn lend<'a>(
        &'a self,
        kernel: &rt::Kernel<D>,
        buffers: &'a Buffers<D>,
        arguments: &mut SmallVec<[Argument<'a, D>; INLINE]>,
    ) -> Result {
        let mut buffers = buffers.iter();
        for (index, argument) in self.0.iter().enumerate() {
            let refuse =
                |code, why| failure!(code, "argument {index} of {:?} {why}", kernel.name());
            arguments.push(match argument {
                None => Err(refuse(UR_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX, "is not set"))?,
                Some(Stored::Value(bytes)) => Argument::Value(bytes.as_ref()),
                Some(Stored::Pointer(bytes)) => Argument::Value(bytes),
                Some(Stored::Local(size)) => Argument::Local(*size),
                Some(Stored::Buffer(_, access)) => match buffers.next() {
                    Some(Some(buffer)) => Argument::Memory(buffer.span()?, *access),
                    _ => Err(refuse(
                        UR_RESULT_ERROR_INVALID_MEM_OBJECT,
                        "is a buffer that was released",
                    ))?,
                },
            });
        }
        Ok(())
    }
}

pub(crate) type Buffers<D> = SmallVec<[Option<Shared<Buffer<D>>>; 8]>;

impl<D: Driver> Kernel<D> {
    /// Those that have been set, if any. They stay as they are, whatever is set later.
    #[inline(always)]
    pub fn arguments(&self) -> Option<Arc<Arguments<D>>> {
        self.arguments.lock().clone()
    }

    fn set(&self, index: u32, stored: Stored<D, &[u8]>) -> Result {
        let mut arguments = self.arguments.lock();
        let arguments = arguments.get_or_insert_with(|| Arc::new(Arguments::new()));
        Arc::make_mut(arguments).set(&self.inner, index, stored)
    }
}

impl<D: Driver> Api<D> {
    pub fn urKernelSetArgValue(
        kernel: Lent<Kernel<D>>,
        index: u32,
        size: usize,
        _: Option<Address>,
        value: Address,
    ) -> Result {
        // SAFETY: the value has this size.
        kernel.set(index, unsafe { Stored::value(value, size) }?)
    }

    pub fn urKernelSetArgPointer(
        kernel: Lent<Kernel<D>>,
        index: u32,
        _: Option<Address>,
        pointer: Option<Address>,
    ) -> Result {
        kernel.set(index, Stored::pointer(pointer.unwrap_or_default()))
    }

    pub fn urKernelSetArgLocal(
        kernel: Lent<Kernel<D>>,
        index: u32,
        size: usize,
        _: Option<Address>,
    ) -> Result {
        kernel.set(index, Stored::Local(size))
    }

    pub fn urKernelSetArgMemObj(
        kernel: Lent<Kernel<D>>,
        index: u32,
        properties: Option<&ur_kernel_arg_mem_obj_properties_t>,
        buffer: Option<Lent<Buffer<D>>>,
    ) -> Result {
        kernel.set(index, Stored::buffer(buffer, properties.map_or(0, |it| it.memoryAccess))?)
    }
}
