//! Kernels and their arguments.

mod launch;
mod local_memory;
mod occupancy;
mod range;
mod saxpy;

use std::ffi::{CStr, CString};
use std::fmt;
use std::sync::Arc;

use urtick_driver::{Address, Driver, Error, FunctionInfo, Native, Result, ensure, error};

use crate::command::SubmitContext;
use crate::queue::KernelNames;
use crate::queue::observe::facts::NameId;
use crate::queue::observe::{CallKind, SlowCall};
use crate::sync::OnceCell;
use crate::{Device, Program, Span};
pub use launch::LaunchOptions;
pub(crate) use launch::PreparedLaunch;
pub(crate) use local_memory::LocalMemoryCap;
use occupancy::OccupancyCache;
use range::GroupRules;
pub use range::{GroupLimits, Range};
pub use saxpy::Saxpy;

/// What a command does with memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// The command only reads the memory.
    Read,
    /// The command may write the memory.
    ReadWrite,
}

/// The value of one of a kernel's parameters.
#[non_exhaustive]
pub enum Argument<'a, D: Driver> {
    /// Plain bytes.
    Value(&'a [u8]),
    /// A pointer to the first byte of a span.
    Memory(Span<'a, D>, Access),
    /// This many bytes of the work-group's local memory. The kernel gets their offset in it.
    Local(usize),
}

impl<D: Driver> Argument<'_, D> {
    fn is_empty(&self) -> bool {
        matches!(self, Self::Value([]) | Self::Local(0))
    }

    fn fits(&self, parameter_size: usize) -> bool {
        match self {
            // The drivers read only as much as the parameter has, and UR's own suite relies on that.
            Self::Value(bytes) => bytes.len() >= parameter_size,
            Self::Memory(..) => parameter_size == size_of::<Address>(),
            // SYCL's compilers make the offset 4 bytes wide.
            Self::Local(_) => parameter_size == 4 || parameter_size == 8,
        }
    }
}

impl<D: Driver> fmt::Debug for Argument<'_, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(bytes) => f.debug_tuple("Value").field(bytes).finish(),
            Self::Memory(span, access) => {
                f.debug_tuple("Memory").field(span).field(access).finish()
            }
            Self::Local(size) => f.debug_tuple("Local").field(size).finish(),
        }
    }
}

/// A kernel of a program. It holds no arguments, so any number of threads may launch it at once.
pub struct Kernel<D: Driver> {
    /// One for each of the program's devices. They are dropped before the program.
    per_device: Vec<DeviceFunctions<D>>,
    program: Arc<Program<D>>,
    name: CString,
    /// The name again, for the streams that remember a launch of the kernel.
    names: Arc<KernelNames>,
    limits: GroupLimits,
    parameter_sizes: Option<Vec<usize>>,
    /// The observer's number for the name.
    name_id: OnceCell<NameId>,
}

/// A kernel's functions on one device. Each is looked up on first need.
struct DeviceFunctions<D: Driver> {
    plain: OnceCell<Function<D>>,
    /// The variant that takes a global offset. A compiler makes none for a kernel that never asks for
    /// its global id.
    offset_variant: OnceCell<Option<Function<D>>>,
}

struct Function<D: Driver> {
    native: D::Function,
    info: FunctionInfo,
    /// Whether the device has as much local memory as the kernel declares.
    fits_device: bool,
    occupancy: OccupancyCache,
}

impl<D: Driver> Function<D> {
    fn new(device: &Device<D>, native: D::Function, info: FunctionInfo) -> Self {
        let fits_device = info.local_memory <= device.info().local_memory;
        Self { native, info, fits_device, occupancy: OccupancyCache::default() }
    }
}

impl<D: Driver> Kernel<D> {
    /// Finds a kernel in a program that is built for at least one device.
    pub fn new(program: &Arc<Program<D>>, name: &CStr) -> Result<Self> {
        let mut kernel = Self::not_looked_up(program, name);
        let built = program.binaries().iter().position(|binary| binary.is_built());
        kernel.parameter_sizes = kernel.function(built.unwrap_or(0))?.info.parameters.clone();
        Ok(kernel)
    }

    /// A kernel for one of the vendor's own, of a program for one device.
    ///
    /// # Safety
    /// `native` is a kernel of the program's module.
    pub unsafe fn adopt(program: &Arc<Program<D>>, native: usize) -> Result<Self> {
        let [binary] = program.binaries() else {
            return Err(error!(
                InvalidDevice,
                "a native kernel is of one device, and the program of several"
            ));
        };
        // SAFETY: the caller promises that this is a kernel of the program, which the result keeps.
        let (native, info, name) = unsafe { binary.device.open()?.adopt_function(native) }?;
        let mut kernel = Self::not_looked_up(program, &name);
        kernel.parameter_sizes = info.parameters.clone();
        kernel.per_device[0].plain.get_or_init(|| Function::new(&binary.device, native, info));
        Ok(kernel)
    }

    fn not_looked_up(program: &Arc<Program<D>>, name: &CStr) -> Self {
        let empty = |_| DeviceFunctions { plain: OnceCell::new(), offset_variant: OnceCell::new() };
        Self {
            per_device: program.binaries().iter().map(empty).collect(),
            program: Arc::clone(program),
            name: name.into(),
            names: KernelNames::of(name),
            limits: program.limits(name),
            parameter_sizes: None,
            name_id: OnceCell::new(),
        }
    }

    /// The vendor's handle for the kernel on a device.
    pub fn native(&self, device: &Device<D>) -> Result<usize> {
        device.driver.native(Native::Function(&self.function_on(device)?.native))
    }

    /// How many work-groups of this size, with this much local memory beyond the kernel's own, a
    /// device can run at once. It is zero if not even one fits.
    pub fn max_cooperative_groups(
        &self,
        device: &Device<D>,
        group_size: usize,
        local_memory: usize,
    ) -> Result<u32> {
        let Function { native, info, .. } = self.function_on(device)?;
        let limits = device.info();
        let name = &limits.name;
        ensure!(limits.can.cooperative_launch, Unsupported, "{name} has no cooperative launches");
        ensure!(group_size > 0, InvalidGroupSize, "a work-group has at least one work-item");
        let all_local_memory = local_memory.saturating_add(info.local_memory);
        let has_room =
            all_local_memory <= limits.local_memory && local_memory <= device.local_memory();
        if group_size > info.max_group_size || !has_room {
            return Ok(0);
        }
        let per_unit = device.driver.occupancy(native, group_size as u32, local_memory as u32)?;
        Ok(per_unit * limits.compute_units)
    }

    /// The kernel's name in the program.
    pub fn name(&self) -> &CStr {
        &self.name
    }

    /// What the kernel's source says of its work-groups.
    pub fn limits(&self) -> &GroupLimits {
        &self.limits
    }

    /// The size of each parameter, if the driver can tell.
    pub fn parameters(&self) -> Option<&[usize]> {
        self.parameter_sizes.as_deref()
    }

    /// The kernel's needs and limits on a device.
    pub fn info(&self, device: &Device<D>) -> Result<&FunctionInfo> {
        Ok(&self.function_on(device)?.info)
    }

    /// The work-group that a launch gets if it names none.
    pub fn default_group(&self, device: &Device<D>, global: [usize; 3]) -> Result<[usize; 3]> {
        let range = Range { global: global.map(|size| size.max(1)), group: None, offset: [0; 3] };
        let rules = GroupRules::new(device.info(), &self.limits, self.info(device)?);
        Ok(rules.grid(&range)?.group_shape)
    }

    /// Checks an argument against its parameter, as far as the driver can tell.
    #[inline(always)]
    pub fn check_argument(&self, index: usize, argument: &Argument<'_, D>) -> Result<()> {
        let fits = |sizes: &[usize]| sizes.get(index).is_some_and(|&size| argument.fits(size));
        if argument.is_empty() || !self.parameters().is_none_or(fits) {
            return Err(self.argument_error(index, argument));
        }
        Ok(())
    }

    /// The error for an argument that its parameter cannot take.
    #[cold]
    fn argument_error(&self, index: usize, argument: &Argument<'_, D>) -> Error {
        let name = &self.name;
        if argument.is_empty() {
            return error!(InvalidArgumentSize, "argument {index} of {name:?} has no bytes");
        }
        let sizes = self.parameters().unwrap_or_default();
        let count = sizes.len();
        match sizes.get(index) {
            Some(size) => {
                error!(InvalidArgumentSize, "argument {index} of {name:?} must have {size} bytes")
            }
            None => {
                error!(
                    InvalidArgumentIndex,
                    "{name:?} has {count} parameters, so no argument {index}"
                )
            }
        }
    }

    /// Checks that the kernel can be submitted with so many arguments. Returns the index of the
    /// submission's device among the program's.
    #[inline(always)]
    pub(crate) fn check_launch(
        &self,
        submit_context: &mut SubmitContext<'_, D>,
        argument_count: usize,
    ) -> Result<usize> {
        submit_context.context.check_same(self.program.context(), "the kernel")?;
        let device_index = self.program.index_of(submit_context.device)?;
        submit_context.keep_alive(&self.program);
        let name = &self.name;
        ensure!(
            argument_count >= self.parameters().map_or(0, <[_]>::len),
            InvalidArgumentIndex,
            "argument {argument_count} of {name:?} is not set"
        );
        Ok(device_index)
    }

    fn function_on(&self, device: &Device<D>) -> Result<&Function<D>> {
        self.function(self.program.index_of(device)?)
    }

    #[inline(always)]
    fn function(&self, device_index: usize) -> Result<&Function<D>> {
        self.per_device[device_index].plain.get_or_try_init(|| {
            let function = self.look_up(device_index, &self.name)?;
            function
                .ok_or_else(|| error!(NoSuchKernel, "the program has no kernel {:?}", self.name))
        })
    }

    fn offset_variant(&self, device_index: usize) -> Result<Option<&Function<D>>> {
        let variant = self.per_device[device_index].offset_variant.get_or_try_init(|| {
            let name = CString::new([self.name.to_bytes(), b"_with_offset"].concat());
            self.look_up(device_index, &name.unwrap_or_default())
        })?;
        Ok(variant.as_ref())
    }

    #[cold]
    fn look_up(&self, device_index: usize, name: &CStr) -> Result<Option<Function<D>>> {
        let binary = &self.program.binaries()[device_index];
        let _call = SlowCall::begin(&binary.device, CallKind::LoadKernel);
        let found = binary.find_in_modules(|driver, module| driver.function(module, name))?;
        Ok(found.map(|(native, info)| Function::new(&binary.device, native, info)))
    }
}

impl<D: Driver> fmt::Debug for Kernel<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel")
            .field("name", &self.name)
            .field("parameters", &self.parameter_sizes)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}
