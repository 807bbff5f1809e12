//! Kernels and their arguments.

use std::ffi::{CStr, CString, c_void};
use std::sync::Arc;

use once_cell::sync::OnceCell;
use smallvec::SmallVec;
use urtick_driver::{Address, Driver, FunctionInfo, Launch, Result, ensure, error};

use crate::range::Shaper;
use crate::{Device, GroupLimits, Program, Queue, Range, Span};

/// The alignment of SYCL's widest type, 16 doubles.
const MAX_LOCAL_ALIGNMENT: usize = 128;

/// What a command does with memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It only reads it.
    Read,
    /// It may write it.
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
    fn suits(&self, parameter: usize) -> bool {
        match self {
            Self::Value(bytes) => bytes.len() == parameter,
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
}

type Function<D> = (<D as Driver>::Function, FunctionInfo);

impl<D: Driver> Kernel<D> {
    /// Finds a kernel in a program that is built for at least one device.
    pub fn new(program: &Arc<Program<D>>, name: &CStr) -> Result<Self> {
        let images = program.all_images();
        let mut kernel = Self {
            functions: images.iter().map(|_| OnceCell::new()).collect(),
            twins: images.iter().map(|_| OnceCell::new()).collect(),
            program: Arc::clone(program),
            name: name.into(),
            limits: program.limits(name),
            parameters: None,
        };
        let built = images.iter().position(|image| image.module().is_ok()).unwrap_or(0);
        kernel.parameters = kernel.function(built)?.1.parameters.clone();
        Ok(kernel)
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

    /// Checks a launch and finds its addresses. There is none to make if the range is empty.
    pub(crate) fn prepare<'a>(
        &'a self,
        queue: &Queue<D>,
        range: &Range,
        arguments: &'a [Argument<'a, D>],
    ) -> Result<Option<ReadyLaunch<'a, D>>> {
        let (name, device) = (&self.name, queue.device().info());
        queue.context().check_same(self.program.context(), "the kernel")?;
        let image = self.program.index_of(queue.device())?;
        let (given, needed) = (arguments.len(), self.parameters().map_or(0, <[_]>::len));
        ensure!(given >= needed, InvalidArgumentIndex, "argument {given} of {name:?} is not set");
        if range.global.contains(&0) {
            return Ok(None);
        }

        // A compiler makes no twin for a kernel that never asks for its global id.
        let twin = if D::OFFSET_TWIN && range.offset != [0; 3] { self.twin(image)? } else { None };
        let fits = twin.is_none() || range.offset.iter().all(|&id| u32::try_from(id).is_ok());
        ensure!(fits, InvalidValue, "the global offset {:?} does not fit in 32 bits", range.offset);
        let (function, info) = twin.map_or_else(|| self.function(image), Ok)?;
        let (group, groups) = Shaper::new(device, &self.limits, info.max_group_size).cut(range)?;

        let mut local_memory = 0_usize;
        let mut words = SmallVec::new();
        for (index, argument) in arguments.iter().enumerate() {
            self.check_argument(index, argument)?;
            words.push(match *argument {
                Argument::Value(_) => 0,
                Argument::Memory(span, access) => span.resolve(queue, access)?.0 as u64,
                Argument::Local(size) => {
                    // The alignment of the elements divides the size.
                    let alignment = (1 << size.trailing_zeros()).min(MAX_LOCAL_ALIGNMENT);
                    let offset = local_memory.next_multiple_of(alignment);
                    local_memory = offset.saturating_add(size);
                    let needed = local_memory.saturating_add(info.local_memory);
                    ensure!(
                        needed <= device.local_memory,
                        OutOfResources,
                        "{name:?} needs {needed} bytes of local memory, and the device has {}",
                        device.local_memory
                    );
                    offset as u64
                }
            });
        }
        let launch = Launch {
            groups: groups.map(|count| count as u32),
            group_shape: group.map(|size| size as u32),
            offset: range.offset,
            local_memory: local_memory as u32,
            arguments: &[],
        };
        Ok(Some(ReadyLaunch { function, launch, arguments, words, is_twin: twin.is_some() }))
    }

    fn function(&self, image: usize) -> Result<&Function<D>> {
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
        let image = &self.program.all_images()[image];
        image.device.driver.function(image.module()?, name)
    }
}

/// A launch that is checked, and needs only a stream.
pub(crate) struct ReadyLaunch<'a, D: Driver> {
    function: &'a D::Function,
    launch: Launch<'static>,
    arguments: &'a [Argument<'a, D>],
    /// For each argument that is not plain bytes, its pointer or offset. The host and all devices
    /// are little-endian, so a parameter of 4 bytes gets the low half.
    words: SmallVec<[u64; 16]>,
    is_twin: bool,
}

impl<D: Driver> ReadyLaunch<'_, D> {
    pub fn issue(&self, driver: &D, stream: &D::Stream) -> Result<()> {
        let values = self.arguments.iter().zip(&self.words);
        let mut pointers: SmallVec<[*const c_void; 17]> = values
            .map(|(argument, word)| match argument {
                Argument::Value(bytes) => bytes.as_ptr().cast(),
                _ => std::ptr::from_ref(word).cast(),
            })
            .collect();
        let offset = self.launch.offset.map(|id| id as u32);
        if self.is_twin {
            pointers.push(offset.as_ptr().cast());
        }
        // SAFETY: the program waits for this work before it unloads its module, and the caller of
        // `Command::launch` answers for what the kernel does with its arguments.
        unsafe {
            driver.launch(stream, self.function, &Launch { arguments: &pointers, ..self.launch })
        }
    }
}
