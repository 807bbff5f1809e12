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

pub(crate) enum Stored<D: Driver> {
    Value(SmallVec<[u8; 32]>),
    Local(usize),
    /// SYCL caches kernels for good, so an argument must not keep a buffer's memory.
    Buffer(Weak<Handle<Buffer<D>>>, Access),
}

// Derived, this would ask for `D: Clone`.
impl<D: Driver> Clone for Stored<D> {
    fn clone(&self) -> Self {
        match self {
            Self::Value(bytes) => Self::Value(SmallVec::from_slice(bytes)),
            Self::Local(size) => Self::Local(*size),
            Self::Buffer(buffer, access) => Self::Buffer(buffer.clone(), *access),
        }
    }
}

impl<D: Driver> Stored<D> {
    /// # Safety
    /// The value has this size.
    pub unsafe fn value(value: Address, size: usize) -> Result<Self> {
        require!(
            size <= MAX_SIZE,
            UR_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE,
            "no kernel takes an argument of {size} bytes"
        );
        // SAFETY: as the caller promises.
        Ok(Self::Value(SmallVec::from_slice(unsafe {
            std::slice::from_raw_parts(value.as_ptr(), size)
        })))
    }

    pub fn pointer(pointer: Address) -> Self {
        Self::Value(SmallVec::from_slice(&pointer.0.to_ne_bytes()))
    }

    pub fn buffer(buffer: Option<Lent<'_, Buffer<D>>>, flags: ur_mem_flags_t) -> Result<Self> {
        check_flags("memory flags", flags, UR_MEM_FLAGS_MASK)?;
        let access = if flags == UR_MEM_FLAG_READ_ONLY { Access::Read } else { Access::ReadWrite };
        Ok(buffer.map_or(Self::pointer(Address(0)), |it| Self::Buffer(Arc::downgrade(&it), access)))
    }

    /// # Safety
    /// The description keeps UR's contract.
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

/// A kernel's arguments, by index.
pub(crate) struct Arguments<D: Driver>(SmallVec<[Option<Stored<D>>; 8]>);

impl<D: Driver> Clone for Arguments<D> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<D: Driver> Arguments<D> {
    pub fn new() -> Self {
        Self(SmallVec::new())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Those that were set on the kernel, with the given ones in their place.
    pub fn of(kernel: &Kernel<D>, given: Given<'_>) -> Result<Self> {
        let mut arguments = Self::new();
        arguments.gather(kernel, given).map(|()| arguments)
    }

    /// The same in an empty list, which is too large to return cheaply.
    #[inline(always)]
    pub fn gather(&mut self, kernel: &Kernel<D>, Given(given): Given<'_>) -> Result {
        for stored in &kernel.arguments.lock().0 {
            self.0.push(stored.clone());
        }
        for argument in given {
            // SAFETY: it was taken from the caller, who keeps UR's contract.
            let stored = unsafe { Stored::described(argument) }?;
            self.set(&kernel.inner, argument.index, stored)?;
        }
        Ok(())
    }

    pub fn set(&mut self, kernel: &rt::Kernel<D>, index: u32, stored: Stored<D>) -> Result {
        let index = index as usize;
        kernel.check_argument(
            index,
            &match &stored {
                Stored::Value(bytes) => Argument::Value(bytes),
                Stored::Local(size) => Argument::Local(*size),
                Stored::Buffer(..) => Argument::Value(&[0; size_of::<Address>()]),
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
        self.0[index] = Some(stored);
        Ok(())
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
        arguments: &mut SmallVec<[Argument<'a, D>; 16]>,
    ) -> Result {
        let mut buffers = buffers.iter();
        for (index, argument) in self.0.iter().enumerate() {
            let refuse =
                |code, why| failure!(code, "argument {index} of {:?} {why}", kernel.name());
            arguments.push(match argument {
                None => Err(refuse(UR_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX, "is not set"))?,
                Some(Stored::Value(bytes)) => Argument::Value(bytes),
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

pub(crate) type Buffers<D> = SmallVec<[Option<Shared<Buffer<D>>>; 4]>;

impl<D: Driver> Kernel<D> {
    fn set(&self, index: u32, stored: Stored<D>) -> Result {
        self.arguments.lock().set(&self.inner, index, stored)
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
