//! A kernel's arguments, whether they are set one by one or come with the launch.
//!
//! They have three forms:
//!
//! | Form | Holds |
//! |---|---|
//! | [`StoredArguments`] | what `urKernelSetArg*` has put on the kernel. They own their bytes. |
//! | [`GatheredArguments`] | those with a launch's own [`GivenArguments`] laid over them. They borrow their bytes. |
//! | [`RuntimeArguments`] | either of the above in the runtime's terms, with each buffer as a span |
//!
//! A loop of launches allocates here only for more than [`INLINE_ARGUMENTS`] or more than eight buffers,
//! for a value whose size changes, or if an argument is set while another thread launches the kernel.
//!
//! The last two forms are about a kilobyte each, too large to return cheaply. So the caller makes
//! an empty list, and has it filled.

use rt::Access;
use smallvec::SmallVec;

use super::buffer::Buffer;
use super::kernel::Kernel;
use super::prelude::*;

/// The most arguments of a kernel whose parameters the driver cannot tell. No kernel has more
/// parameters than a GPU takes bytes of arguments.
const MAX_ARGUMENT_COUNT: usize = 4096;
/// The largest argument of a kernel whose parameters the driver cannot tell.
const MAX_ARGUMENT_BYTES: usize = 32 << 10;
/// A launch with more arguments than this allocates.
const INLINE_ARGUMENTS: usize = 32;

/// What a kernel gets for local memory of no bytes: the offset 0. There are enough zeros for any
/// parameter, because an argument that is left out may be another than it is taken for.
static EMPTY_LOCAL_MEMORY: [u8; MAX_ARGUMENT_BYTES] = [0; MAX_ARGUMENT_BYTES];

const NULL_POINTER: [u8; size_of::<Address>()] = [0; _];

type OwnedBytes = Box<[u8]>;

/// One argument. `Bytes` holds a value's bytes: it is [`OwnedBytes`] or `&[u8]`.
pub(crate) enum KernelArgument<D: Driver, Bytes> {
    /// Plain bytes, which may be a pointer's.
    Value(Bytes),
    /// So many bytes of local memory.
    Local(usize),
    /// SYCL caches kernels for good, so an argument must not keep a buffer's memory alive.
    Buffer(Weak<Handle<Buffer<D>>>, Access),
}

impl<D: Driver, Bytes: AsRef<[u8]>> KernelArgument<D, Bytes> {
    /// A copy of the argument, whose value is held by what `hold` makes of its bytes.
    #[inline]
    fn map_bytes<'a, T>(&'a self, hold: impl FnOnce(&'a [u8]) -> T) -> KernelArgument<D, T> {
        match self {
            Self::Value(bytes) => KernelArgument::Value(hold(bytes.as_ref())),
            Self::Local(size) => KernelArgument::Local(*size),
            Self::Buffer(buffer, access) => KernelArgument::Buffer(buffer.clone(), *access),
        }
    }

    #[inline]
    fn as_borrowed(&self) -> KernelArgument<D, &[u8]> {
        self.map_bytes(|bytes| bytes)
    }

    fn to_stored(&self) -> KernelArgument<D, OwnedBytes> {
        self.map_bytes(OwnedBytes::from)
    }
}

impl<'a, D: Driver> KernelArgument<D, &'a [u8]> {
    /// # Safety
    /// `value` has `size` readable bytes, which outlive the result.
    #[inline]
    pub unsafe fn value(value: Address, size: usize) -> Result<Self> {
        require!(
            size <= MAX_ARGUMENT_BYTES,
            UR_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE,
            "no kernel takes an argument of {size} bytes"
        );
        // SAFETY: the caller promises that there are `size` bytes, which outlive the result.
        Ok(Self::Value(unsafe { std::slice::from_raw_parts(value.as_ptr(), size) }))
    }

    /// A buffer argument. Without a buffer, the kernel gets a null pointer.
    pub fn buffer(buffer: Option<Borrowed<'_, Buffer<D>>>, flags: ur_mem_flags_t) -> Result<Self> {
        check_flags("memory flags", flags, UR_MEM_FLAGS_MASK)?;
        let Some(buffer) = buffer else { return Ok(Self::Value(&NULL_POINTER)) };
        let access = if flags == UR_MEM_FLAG_READ_ONLY { Access::Read } else { Access::ReadWrite };
        Ok(Self::Buffer(Arc::downgrade(&buffer), access))
    }

    /// Reads one of the arguments that come with a launch.
    ///
    /// # Safety
    /// The description keeps UR's contract, and a value that it points to outlives the result.
    #[inline]
    unsafe fn from_description(description: &'a ur_exp_kernel_arg_properties_t) -> Result<Self> {
        match description.type_ {
            UR_EXP_KERNEL_ARG_TYPE_VALUE => {
                // SAFETY: the argument's type says that the union holds `value`.
                let value = unsafe { description.value.value };
                let value = Named::new(value, "an argument's value").address()?;
                // SAFETY: under UR's contract the value has the description's size.
                unsafe { Self::value(value, description.size) }
            }
            UR_EXP_KERNEL_ARG_TYPE_POINTER => {
                let pointer_bytes = Address::of(&raw const description.value.pointer);
                // SAFETY: the argument's type says that the union holds `pointer`, whose bytes are a
                // part of the description and so live for `'a`.
                unsafe { Self::value(pointer_bytes, size_of::<Address>()) }
            }
            UR_EXP_KERNEL_ARG_TYPE_LOCAL => Ok(Self::Local(description.size)),
            UR_EXP_KERNEL_ARG_TYPE_MEM_OBJ => {
                // SAFETY: the argument's type says that the union holds `memObjTuple`.
                let memory = unsafe { description.value.memObjTuple };
                let handle = Named::new(memory.hMem, "an argument's buffer");
                // SAFETY: under UR's contract a handle is null, or live during the call.
                let buffer = unsafe { Borrowed::optional(handle) }?;
                Self::buffer(buffer, memory.flags)
            }
            UR_EXP_KERNEL_ARG_TYPE_SAMPLER => {
                Err(failure!(UR_RESULT_ERROR_UNSUPPORTED_FEATURE, "urtick has no samplers"))
            }
            other => Err(Failure::unknown("kind of argument", other)),
        }
    }

    /// Fails unless the kernel can take this argument at `index`.
    #[inline]
    fn check(&self, kernel: &rt::Kernel<D>, index: usize) -> Result {
        // Only the kind and the size are checked, so any pointer stands for a buffer, and any local
        // memory for an empty one.
        let argument = match self {
            Self::Value(bytes) => rt::Argument::Value(bytes),
            Self::Local(_) => rt::Argument::Local(1),
            Self::Buffer(..) => rt::Argument::Value(&NULL_POINTER),
        };
        kernel.check_argument(index, &argument)?;
        require!(
            index < MAX_ARGUMENT_COUNT,
            UR_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX,
            "no kernel has an argument {index}"
        );
        Ok(())
    }
}

/// The arguments that come with a launch. Their descriptions keep UR's contract.
pub(crate) struct GivenArguments<'a>(&'a [ur_exp_kernel_arg_properties_t]);

impl GivenArguments<'_> {
    pub const NONE: Self = Self(&[]);
}

take!(['a] GivenArguments<'a> = |count: u32, first: *const ur_exp_kernel_arg_properties_t| {
    // SAFETY: under UR's contract the pointer is null, or has `count` elements.
    GivenArguments(unsafe { first.slice(count.value as usize) }?)
});

/// A kernel's arguments by index, with `None` for one that is not set. Up to `INLINE` of them take
/// no allocation.
pub(crate) struct ArgumentList<D: Driver, Bytes, const INLINE: usize>(
    SmallVec<[Option<KernelArgument<D, Bytes>>; INLINE]>,
);

/// The arguments that a kernel or a recorded launch keeps.
pub(crate) type StoredArguments<D> = ArgumentList<D, OwnedBytes, 0>;
/// A kernel's arguments, which its launches share. With no weak count, this `Arc` needs no atomic
/// exchange to find that it is the only one.
pub(crate) type SharedArguments<D> = triomphe::Arc<StoredArguments<D>>;
/// The arguments of one launch, which borrow their values.
pub(crate) type GatheredArguments<'a, D> = ArgumentList<D, &'a [u8], INLINE_ARGUMENTS>;
/// The arguments of one launch, as the runtime takes them.
pub(crate) type RuntimeArguments<'a, D> = SmallVec<[rt::Argument<'a, D>; INLINE_ARGUMENTS]>;
/// A reference to the buffer of each buffer argument, in order, which keeps it alive for a launch.
/// `None` stands for a buffer that was released.
pub(crate) type ArgumentBuffers<D> = SmallVec<[Option<Shared<Buffer<D>>>; 8]>;

impl<D: Driver, Bytes: AsRef<[u8]>, const INLINE: usize> ArgumentList<D, Bytes, INLINE> {
    pub fn new() -> Self {
        Self(SmallVec::new_const())
    }

    /// One more than the highest index that is set.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    fn to_stored(&self) -> StoredArguments<D> {
        let slots = self.0.iter().map(|slot| slot.as_ref().map(KernelArgument::to_stored));
        ArgumentList(slots.collect())
    }

    /// The place of the argument at `index`. The list grows to have one.
    #[inline]
    fn slot(&mut self, index: usize) -> &mut Option<KernelArgument<D, Bytes>> {
        if self.0.len() <= index {
            self.0.resize_with(index + 1, || None);
        }
        &mut self.0[index]
    }

    /// A reference to each buffer among the arguments.
    pub fn buffers(&self) -> ArgumentBuffers<D> {
        let upgrade = |argument: &KernelArgument<D, Bytes>| match argument {
            KernelArgument::Buffer(buffer, _) => Some(buffer.upgrade()),
            _ => None,
        };
        self.0.iter().flatten().filter_map(upgrade).collect()
    }

    /// Fills the empty `converted` with the runtime's form of the arguments. It borrows their buffers
    /// from `buffers`, which is left `None` if all arguments are plain values.
    #[inline(always)]
    pub fn convert<'a>(
        &'a self,
        kernel: &rt::Kernel<D>,
        buffers: &'a mut Option<ArgumentBuffers<D>>,
        converted: &mut RuntimeArguments<'a, D>,
    ) -> Result {
        let mut are_all_values = self.0.len() >= kernel.parameters().map_or(0, <[_]>::len);
        for slot in &self.0 {
            let bytes = match slot {
                Some(KernelArgument::Value(bytes)) => bytes.as_ref(),
                // A placeholder, which `replace_placeholders` overwrites.
                _ => {
                    are_all_values = false;
                    &[]
                }
            };
            converted.push(rt::Argument::Value(bytes));
        }
        if are_all_values { Ok(()) } else { self.replace_placeholders(kernel, buffers, converted) }
    }

    /// Completes a [`convert`](Self::convert) with the arguments that are not plain values, and those that
    /// are not set.
    #[inline(never)]
    fn replace_placeholders<'a>(
        &self,
        kernel: &rt::Kernel<D>,
        buffers: &'a mut Option<ArgumentBuffers<D>>,
        converted: &mut RuntimeArguments<'a, D>,
    ) -> Result {
        let mut buffers = buffers.insert(self.buffers()).iter();
        for (index, (slot, argument)) in self.0.iter().zip(converted.iter_mut()).enumerate() {
            *argument = match slot {
                Some(KernelArgument::Value(_)) => continue,
                Some(KernelArgument::Local(0)) => rt::Argument::Value(&EMPTY_LOCAL_MEMORY),
                Some(KernelArgument::Local(size)) => rt::Argument::Local(*size),
                Some(KernelArgument::Buffer(_, access)) => {
                    let Some(Some(buffer)) = buffers.next() else {
                        let code = UR_RESULT_ERROR_INVALID_MEM_OBJECT;
                        let problem = "is a buffer that was released";
                        return Err(bad_argument(code, kernel.name(), index, problem));
                    };
                    rt::Argument::Memory(buffer.span()?, *access)
                }
                None => unset_argument(kernel, index)?,
            };
        }
        for index in self.0.len()..kernel.parameters().map_or(0, <[_]>::len) {
            converted.push(unset_argument(kernel, index)?);
        }
        Ok(())
    }
}

/// The value of an argument that is not set, if it can be local memory that libsycl has left out.
#[cold]
fn unset_argument<'a, D: Driver>(
    kernel: &rt::Kernel<D>,
    index: usize,
) -> Result<rt::Argument<'a, D>> {
    // SYCL's compilers make the parameter for local memory an offset of 4 bytes.
    let may_be_offset = kernel.parameters().is_none_or(|sizes| sizes.get(index) == Some(&4));
    if may_be_offset && oneapi::release().omits_empty_local_memory() {
        return Ok(rt::Argument::Value(&EMPTY_LOCAL_MEMORY));
    }
    let code = UR_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX;
    Err(bad_argument(code, kernel.name(), index, "is not set"))
}

#[cold]
fn bad_argument(code: ur_result_t, kernel: &CStr, index: usize, problem: &str) -> Failure {
    failure!(code, "argument {index} of {kernel:?} {problem}")
}

impl<'a, D: Driver> GatheredArguments<'a, D> {
    /// Fills this empty list with the `stored` arguments, and lays the `given` ones over them.
    #[inline(always)]
    pub fn gather(
        &mut self,
        kernel: &rt::Kernel<D>,
        stored: Option<&'a StoredArguments<D>>,
        GivenArguments(given): GivenArguments<'a>,
    ) -> Result {
        if let Some(ArgumentList(stored)) = stored {
            for slot in stored {
                self.0.push(slot.as_ref().map(KernelArgument::as_borrowed));
            }
        }
        for description in given {
            // SAFETY: given arguments keep UR's contract until the call returns, which `'a` is in.
            let argument = unsafe { KernelArgument::from_description(description) }?;
            let index = description.index as usize;
            argument.check(kernel, index)?;
            *self.slot(index) = Some(argument);
        }
        Ok(())
    }
}

impl<D: Driver> Clone for StoredArguments<D> {
    fn clone(&self) -> Self {
        self.to_stored()
    }
}

impl<D: Driver> StoredArguments<D> {
    /// Copies the arguments that are set on a kernel, with the `given` ones laid over them.
    pub fn snapshot(kernel: &Kernel<D>, given: GivenArguments<'_>) -> Result<Self> {
        let stored = kernel.stored_arguments();
        let mut gathered = GatheredArguments::new();
        gathered.gather(&kernel.inner, stored.as_deref(), given)?;
        Ok(gathered.to_stored())
    }

    /// Sets an argument, or fails and leaves the old one. Those already here must be for `kernel` too.
    #[inline(always)]
    pub fn set(
        &mut self,
        kernel: &rt::Kernel<D>,
        index: u32,
        argument: KernelArgument<D, &[u8]>,
    ) -> Result {
        // libsycl sets every argument before every launch. An argument whose kind and size stay the same
        // has been checked already, and is overwritten in place.
        match (self.0.get_mut(index as usize), &argument) {
            (Some(Some(KernelArgument::Value(old))), KernelArgument::Value(new))
                if old.len() == new.len() =>
            {
                old.copy_from_slice(new);
                Ok(())
            }
            (Some(Some(KernelArgument::Local(old))), KernelArgument::Local(new)) if old == new => {
                Ok(())
            }
            _ => self.replace(kernel, index as usize, argument),
        }
    }

    /// Checks and stores an argument that is new, is a buffer, or has changed its kind or size.
    #[inline(never)]
    fn replace(
        &mut self,
        kernel: &rt::Kernel<D>,
        index: usize,
        argument: KernelArgument<D, &[u8]>,
    ) -> Result {
        argument.check(kernel, index)?;
        *self.slot(index) = Some(argument.to_stored());
        Ok(())
    }
}

impl<D: Driver> Kernel<D> {
    /// The arguments that have been set, if any. The result is not changed by later calls.
    #[inline]
    pub fn stored_arguments(&self) -> Option<SharedArguments<D>> {
        self.arguments.get().map(|arguments| arguments.lock().clone())
    }

    #[inline(always)]
    fn set_argument(&self, index: u32, argument: KernelArgument<D, &[u8]>) -> Result {
        let none = || BriefMutex::new(SharedArguments::new(StoredArguments::new()));
        let mut shared = self.arguments.get_or_init(none).lock();
        let arguments = match SharedArguments::get_mut(&mut shared) {
            Some(arguments) => arguments,
            // A launch on another thread is still using the list, which is therefore copied.
            None => rt::on_cold_path(|| SharedArguments::make_mut(&mut shared)),
        };
        arguments.set(&self.inner, index, argument)
    }
}

impl<D: Driver> Api<D> {
    pub fn urKernelSetArgValue(
        kernel: Borrowed<Kernel<D>>,
        index: u32,
        size: usize,
        _properties: Option<Address>,
        value: Address,
    ) -> Result {
        // SAFETY: under UR's contract the value has `size` bytes during the call.
        let argument = unsafe { KernelArgument::value(value, size) }?;
        kernel.set_argument(index, argument)
    }

    pub fn urKernelSetArgPointer(
        kernel: Borrowed<Kernel<D>>,
        index: u32,
        _properties: Option<Address>,
        pointer: Option<Address>,
    ) -> Result {
        let bytes = pointer.unwrap_or_default().0.to_ne_bytes();
        kernel.set_argument(index, KernelArgument::Value(&bytes))
    }

    pub fn urKernelSetArgLocal(
        kernel: Borrowed<Kernel<D>>,
        index: u32,
        size: usize,
        _properties: Option<Address>,
    ) -> Result {
        kernel.set_argument(index, KernelArgument::Local(size))
    }

    pub fn urKernelSetArgMemObj(
        kernel: Borrowed<Kernel<D>>,
        index: u32,
        properties: Option<&ur_kernel_arg_mem_obj_properties_t>,
        buffer: Option<Borrowed<Buffer<D>>>,
    ) -> Result {
        let flags = properties.map_or(0, |properties| properties.memoryAccess);
        kernel.set_argument(index, KernelArgument::buffer(buffer, flags)?)
    }
}
