//! Kernels and their arguments.

use std::ffi::{CStr, CString, c_void};
use std::sync::Arc;

use smallvec::SmallVec;
use urtick_driver::{
    Address, DeviceInfo, Driver, FunctionInfo, Kernels, Launch, Native, Result, ensure, error,
};
use urtick_trace::record;

use crate::range::Shaper;
use crate::sync::OnceCell;
use crate::trace::Tracer;
use crate::work::Site;
use crate::{Device, GroupLimits, Program, Range, Span};

/// The alignment of SYCL's widest type, 16 doubles.
const MAX_LOCAL_ALIGNMENT: usize = 128;

/// What a command does with memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// It only reads it.
    Read,
    /// It may write it.
    ReadWrite,
}

/// What a launch can have beyond its range.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct LaunchOptions {
    /// Whether all work-groups run at once, so that they can wait for each other. There may be no
    /// more than [`Kernel::max_cooperative_groups`].
    pub cooperative: bool,
    /// The work-groups of a cluster in each dimension, which divide the launch's.
    pub cluster: Option<[u32; 3]>,
    /// Bytes at the start of the work-group's local memory, before any local argument.
    pub scratch: usize,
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
    fn suits(&self, parameter: usize) -> bool {
        match self {
            // The drivers read as much as the parameter has, and UR's own suite relies on that.
            Self::Value(bytes) => bytes.len() >= parameter,
            Self::Memory(..) => parameter == size_of::<Address>(),
            // SYCL's compilers make the offset 4 bytes wide.
            Self::Local(_) => parameter == 4 || parameter == 8,
        }
    }
}

/// A kernel of a program. It holds no arguments, so any number of threads may launch it at once.
pub struct Kernel<D: Driver> {
    /// For each of the program's images: the kernel, and its twin that takes a global offset.
    functions: Vec<OnceCell<Function<D>>>,
    twins: Vec<OnceCell<Option<Function<D>>>>,
    program: Arc<Program<D>>,
    name: CString,
    limits: GroupLimits,
    parameters: Option<Vec<usize>>,
    /// The number of its name in the trace.
    traced_as: OnceCell<u32>,
}

type Function<D> = (<D as Kernels>::Function, FunctionInfo);

impl<D: Driver> Kernel<D> {
    /// Finds a kernel in a program that is built for at least one device.
    pub fn new(program: &Arc<Program<D>>, name: &CStr) -> Result<Self> {
        let mut kernel = Self::named(program, name);
        let built = program.all_images().iter().position(|image| image.modules().is_ok());
        kernel.parameters = kernel.function(built.unwrap_or(0))?.1.parameters.clone();
        Ok(kernel)
    }

    /// A kernel for one of the vendor's own, of a program for one device.
    ///
    /// # Safety
    /// `native` is a kernel of the program's module.
    pub unsafe fn adopt(program: &Arc<Program<D>>, native: usize) -> Result<Self> {
        let [image] = program.all_images() else {
            return Err(error!(
                InvalidDevice,
                "a native kernel is of one device, and the program of several"
            ));
        };
        // SAFETY: as the caller promises.
        let (function, info, name) = unsafe { image.device.open()?.adopt_function(native) }?;
        let kernel = Self { parameters: info.parameters.clone(), ..Self::named(program, &name) };
        kernel.functions[0].get_or_init(|| (function, info));
        Ok(kernel)
    }

    fn named(program: &Arc<Program<D>>, name: &CStr) -> Self {
        let images = program.all_images();
        Self {
            functions: images.iter().map(|_| OnceCell::new()).collect(),
            twins: images.iter().map(|_| OnceCell::new()).collect(),
            program: Arc::clone(program),
            name: name.into(),
            limits: program.limits(name),
            parameters: None,
            traced_as: OnceCell::new(),
        }
    }

    /// The vendor's handle for it on a device.
    pub fn native(&self, device: &Device<D>) -> Result<usize> {
        device.driver.native(Native::Function(&self.function(self.program.index_of(device)?)?.0))
    }

    /// How many work-groups of this size, with this much local memory beyond the kernel's own, a
    /// device can run at once. It is zero if one does not fit.
    pub fn max_cooperative_groups(
        &self,
        device: &Device<D>,
        group_size: usize,
        local_memory: usize,
    ) -> Result<u32> {
        let ((function, info), limits) =
            (self.function(self.program.index_of(device)?)?, device.info());
        ensure!(
            limits.can.cooperative_launch,
            Unsupported,
            "{} has no cooperative launches",
            limits.name
        );
        ensure!(group_size > 0, InvalidGroupSize, "a work-group has at least one work-item");
        if group_size > info.max_group_size
            || local_memory.saturating_add(info.local_memory) > limits.local_memory
        {
            return Ok(0);
        }
        Ok(device.driver.occupancy(function, group_size as u32, local_memory as u32)?
            * limits.compute_units)
    }

    /// Its name in the image.
    pub fn name(&self) -> &CStr {
        &self.name
    }

    /// What its source says of its work-groups.
    pub fn limits(&self) -> &GroupLimits {
        &self.limits
    }

    /// The size of each parameter, if the driver can tell.
    pub fn parameters(&self) -> Option<&[usize]> {
        self.parameters.as_deref()
    }

    /// Its needs and limits on a device.
    pub fn info(&self, device: &Device<D>) -> Result<&FunctionInfo> {
        Ok(&self.function(self.program.index_of(device)?)?.1)
    }

    /// The work-group that a launch gets if it names none.
    pub fn default_group(&self, device: &Device<D>, global: [usize; 3]) -> Result<[usize; 3]> {
        let range = Range { global: global.map(|size| size.max(1)), group: None, offset: [0; 3] };
        let max_size = self.info(device)?.max_group_size;
        Ok(Shaper::new(device.info(), &self.limits, max_size).cut(&range)?.0)
    }

    /// Checks an argument against its parameter, as far as the driver can tell.
    pub fn check_argument(&self, index: usize, argument: &Argument<'_, D>) -> Result<()> {
        let name = &self.name;
        let is_empty = matches!(argument, Argument::Value([]) | Argument::Local(0));
        ensure!(!is_empty, InvalidArgumentSize, "argument {index} of {name:?} has no bytes");
        let Some(parameters) = &self.parameters else { return Ok(()) };
        let count = parameters.len();
        ensure!(
            index < count,
            InvalidArgumentIndex,
            "{name:?} has {count} parameters, so no argument {index}"
        );
        let size = parameters[index];
        ensure!(
            argument.suits(size),
            InvalidArgumentSize,
            "argument {index} of {name:?} must have {size} bytes"
        );
        Ok(())
    }

    /// Checks that it can be launched at a site with so many arguments, and finds its image there.
    #[inline(always)]
    pub(crate) fn check_site(&self, site: &mut Site<'_, D>, given: usize) -> Result<usize> {
        site.context.check_same(self.program.context(), "the kernel")?;
        let image = self.program.index_of(site.device)?;
        site.hold(&self.program);
        let needed = self.parameters().map_or(0, <[_]>::len);
        ensure!(
            given >= needed,
            InvalidArgumentIndex,
            "argument {given} of {:?} is not set",
            self.name
        );
        Ok(image)
    }

    /// Checks a launch whose range is not empty. It is ready once it is [resolved](ReadyLaunch::resolve).
    #[inline(always)]
    pub(crate) fn prepare<'a>(
        &'a self,
        site: &mut Site<'_, D>,
        range: &Range,
        options: &LaunchOptions,
        arguments: &'a [Argument<'a, D>],
    ) -> Result<ReadyLaunch<'a, D>> {
        let (image, device) = (self.check_site(site, arguments.len())?, site.device.info());
        // A compiler makes no twin for a kernel that never asks for its global id.
        let twin = if D::OFFSET_TWIN && range.offset != [0; 3] { self.twin(image)? } else { None };
        let fits = twin.is_none() || range.offset.iter().all(|&id| u32::try_from(id).is_ok());
        ensure!(fits, InvalidValue, "the global offset {:?} does not fit in 32 bits", range.offset);
        let (function, info) = match twin {
            Some(twin) => twin,
            None => self.function(image)?,
        };
        let (group, groups) = Shaper::new(device, &self.limits, info.max_group_size).cut(range)?;

        if options.cooperative || options.cluster.is_some() {
            check_options(device, options, groups)?;
        }

        let launch = Launch {
            groups: groups.map(|count| count as u32),
            group_shape: group.map(|size| size as u32),
            offset: range.offset,
            local_memory: 0,
            cooperative: options.cooperative,
            cluster: options.cluster,
            arguments: &[],
        };
        Ok(ReadyLaunch {
            kernel: self,
            function,
            info,
            launch,
            scratch: options.scratch,
            arguments,
            words: SmallVec::new(),
            is_twin: twin.is_some(),
        })
    }

    #[inline(always)]
    fn function(&self, image: usize) -> Result<&Function<D>> {
        match self.functions[image].get() {
            Some(function) => Ok(function),
            None => self.find_function(image),
        }
    }

    #[cold]
    fn find_function(&self, image: usize) -> Result<&Function<D>> {
        self.functions[image].get_or_try_init(|| {
            let missing = || error!(NoSuchKernel, "the program has no kernel {:?}", self.name);
            self.look_up(image, &self.name)?.ok_or_else(missing)
        })
    }

    fn twin(&self, image: usize) -> Result<Option<&Function<D>>> {
        let twin = self.twins[image].get_or_try_init(|| {
            let name = CString::new([self.name.to_bytes(), b"_with_offset"].concat());
            self.look_up(image, &name.unwrap_or_default())
        });
        twin.map(Option::as_ref)
    }

    fn look_up(&self, image: usize, name: &CStr) -> Result<Option<Function<D>>> {
        self.program.all_images()[image].find(|driver, module| driver.function(module, name))
    }
}

fn check_options(device: &DeviceInfo, options: &LaunchOptions, groups: [usize; 3]) -> Result<()> {
    let (name, can) = (&device.name, device.can);
    ensure!(
        can.cooperative_launch || !options.cooperative,
        Unsupported,
        "{name} has no cooperative launches"
    );
    let Some(cluster) = options.cluster else { return Ok(()) };
    ensure!(can.cluster_launch, Unsupported, "{name} has no cluster launches");
    let divides = (0..3).all(|axis| groups[axis].is_multiple_of(cluster[axis] as usize));
    ensure!(divides, InvalidValue, "clusters of {cluster:?} do not divide {groups:?} work-groups");
    Ok(())
}

/// A launch whose range is checked. It may be used only after [`resolve`](Self::resolve).
pub(crate) struct ReadyLaunch<'a, D: Driver> {
    kernel: &'a Kernel<D>,
    function: &'a D::Function,
    info: &'a FunctionInfo,
    launch: Launch<'static>,
    scratch: usize,
    arguments: &'a [Argument<'a, D>],
    /// For each argument that is not plain bytes, its pointer or offset. The host and all devices
    /// are little-endian, so a parameter of 4 bytes gets the low half.
    words: SmallVec<[u64; 8]>,
    is_twin: bool,
}

impl<D: Driver> ReadyLaunch<'_, D> {
    /// Checks the arguments, and finds their addresses. This is done in place, as the list of those
    /// is too large to move cheaply.
    #[inline(always)]
    pub fn resolve(&mut self, site: &mut Site<'_, D>) -> Result<()> {
        let mut local_memory = self.scratch;
        for (index, argument) in self.arguments.iter().enumerate() {
            self.kernel.check_argument(index, argument)?;
            self.words.push(match *argument {
                Argument::Value(_) => continue,
                Argument::Memory(span, access) => span.resolve(site, access)?.0 as u64,
                Argument::Local(size) => {
                    // The alignment of the elements divides the size.
                    let alignment = (1 << size.trailing_zeros()).min(MAX_LOCAL_ALIGNMENT);
                    let offset =
                        local_memory.checked_next_multiple_of(alignment).unwrap_or(usize::MAX);
                    local_memory = offset.saturating_add(size);
                    offset as u64
                }
            });
        }
        let (needed, most) =
            (local_memory.saturating_add(self.info.local_memory), site.device.info().local_memory);
        let name = &self.kernel.name;
        ensure!(
            needed <= most,
            OutOfResources,
            "{name:?} needs {needed} bytes of local memory, and the device has {most}"
        );
        self.launch.local_memory = local_memory as u32;
        Ok(())
    }

    pub fn record(&self, tracer: &Tracer) -> record::Kernel {
        record::Kernel {
            name: *self.kernel.traced_as.get_or_init(|| tracer.name(&self.kernel.name)),
            grid: self.launch.groups,
            block: self.launch.group_shape,
            registers: self.info.registers,
            local_memory: self.launch.local_memory + self.info.local_memory as u32,
        }
    }

    #[inline(always)]
    pub fn with(&self, take: impl FnOnce(&D::Function, Launch<'_>) -> Result<()>) -> Result<()> {
        let (mut words, mut pointers) = (self.words.iter(), SmallVec::<[*const c_void; 32]>::new());
        for argument in self.arguments {
            pointers.push(match argument {
                Argument::Value(bytes) => bytes.as_ptr().cast(),
                _ => words.next().map_or(std::ptr::null(), |word| std::ptr::from_ref(word).cast()),
            });
        }
        let offset = self.launch.offset.map(|id| id as u32);
        if self.is_twin {
            pointers.push(offset.as_ptr().cast());
        }
        take(self.function, Launch { arguments: &pointers, ..self.launch })
    }
}
