//! Programs: building and linking them, and their global variables.

use rt::Span;

use super::context::Context;
use super::device::Device;
use super::enqueue::{Events, Target};
use super::metadata::Metadata;
use super::prelude::*;

pub(crate) struct Program<D: Driver> {
    pub inner: Arc<rt::Program<D>>,
    pub context: Shared<Context<D>>,
}
object!(Program, ur_program_handle_t_, UR_RESULT_ERROR_INVALID_PROGRAM);

/// An image for each of some devices.
pub(crate) struct Images<'a, D: Driver>(Vec<(Lent<'a, Device<D>>, &'a [u8])>);

take!(['a, D: Driver,] Images<'a, D> = |
    count: u32, devices: *mut ur_device_handle_t, lengths: *mut usize, images: *mut *const u8
| {
    let count = count.0 as usize;
    // SAFETY: each array is null or has `count` elements, and each image is null or has its length.
    unsafe {
        let devices = slice(count, devices.constant())?;
        let images = slice(count, lengths.constant())?.iter().zip(slice(count, images.constant())?);
        let pair = |(&device, (&length, &image))| {
            Ok((Lent::new(Named(device, "a device"))?, slice(length, Named(image, "an image"))?))
        };
        Images(devices.iter().zip(images).map(pair).collect::<Result<_>>()?)
    }
});

/// The options of a build.
pub(crate) struct Options(String);

take!([] Options = |text: *const c_char| {
    // SAFETY: the promise is passed on.
    let (text, ()): (Option<&CStr>, _) = unsafe { Take::take((text, ())) }?;
    Options(text.unwrap_or_default().to_string_lossy().into())
});

/// An argument that from 2026.0 on has flags before it. The one flag lets symbols stay unresolved
/// until a dynamic link, which there never is here.
pub(crate) struct Flagged<T>(T);

take!([] Flagged<Options> = |text: *const c_char| {
    // SAFETY: the promise is passed on.
    Flagged(unsafe { Take::take((text, ())) }?.0)
});
take!([] Flagged<Options> = |flags: u32, text: *const c_char| {
    check_flags("program flags", flags.0, UR_EXP_PROGRAM_FLAGS_MASK)?;
    // SAFETY: the promise is passed on.
    Flagged(unsafe { Take::take((text, ())) }?.0)
});
take!(['a, D: Driver,] Flagged<Link<'a, D>> = |count: u32, first: *const ur_program_handle_t, text: *const c_char, out: *mut ur_program_handle_t| {
    // SAFETY: the promise is passed on.
    Flagged(unsafe { Take::take((count, (first, (text, (out, ()))))) }?.0)
});
take!(['a, D: Driver,] Flagged<Link<'a, D>> = |flags: u32, count: u32, first: *const ur_program_handle_t, text: *const c_char, out: *mut ur_program_handle_t| {
    // SAFETY: the promise is passed on.
    let (link, ()) = unsafe { Take::take((count, (first, (text, (out, ()))))) }?;
    check_flags("program flags", flags.0, UR_EXP_PROGRAM_FLAGS_MASK)?;
    Flagged(link)
});

/// The programs to link, the options, and where the result goes, which is null until there is one.
pub(crate) struct Link<'a, D: Driver>(Handles<'a, Program<D>>, Options, Out<ur_program_handle_t>);

take!(['a, D: Driver,] Link<'a, D> = |count: u32, first: *const ur_program_handle_t, text: *const c_char, out: *mut ur_program_handle_t| {
    // SAFETY: the promise is passed on.
    unsafe {
        let out = Out::take((out, ()))?.0.clear(std::ptr::null_mut());
        Link(Take::take((count, (first, ())))?.0, Take::take((text, ()))?.0, out)
    }
});

impl<D: Driver> Link<'_, D> {
    /// A program that fails to link is given out too, for its log.
    fn link(self, context: &Lent<'_, Context<D>>, devices: &[&Arc<rt::Device<D>>]) -> Result {
        let Self(programs, Options(options), out) = self;
        let programs: Vec<_> = programs.0.iter().map(|program| &*program.inner).collect();
        let inner = rt::Program::combine(&context.inner, &programs, devices)?;
        let built = devices.iter().try_for_each(|device| inner.build(device, &options));
        out.put(Program::create(inner, context.share()))?;
        built.map_err(|why| {
            Failure::from(why)
                .recode(UR_RESULT_ERROR_PROGRAM_BUILD_FAILURE, UR_RESULT_ERROR_PROGRAM_LINK_FAILURE)
        })
    }
}

impl<D: Driver> Program<D> {
    pub fn create(inner: rt::Program<D>, context: Shared<Context<D>>) -> ur_program_handle_t {
        Handle::create(Self { inner: Arc::new(inner), context })
    }

    /// The first device that it is built for, or else its first.
    pub fn device(&self) -> &Arc<rt::Device<D>> {
        let is_built =
            |device: &&Arc<rt::Device<D>>| matches!(self.inner.last_build(device), Ok(Some(_)));
        let first = self.inner.devices().find(is_built).or(self.inner.devices().next());
        first.expect("a program has a device")
    }

    /// The `size` bytes from `offset` on of a global variable, on the device of a queue.
    fn variable(
        &self,
        target: &Target<'_, D>,
        name: &CStr,
        size: usize,
        offset: usize,
    ) -> Result<Span<'_, D>> {
        let (address, whole) = self.inner.global(target.queue.inner.device(), name)?;
        // SAFETY: the variable lives as long as its program, which waits for the work that uses it.
        Ok(unsafe { Span::raw(address, whole) }.slice(offset, size)?)
    }
}

/// A program, and the name of a variable in it.
pub(crate) struct Variable<'a, D: Driver>(Lent<'a, Program<D>>, &'a CStr);

take!(['a, D: Driver,] Variable<'a, D> = |program: ur_program_handle_t, name: *const c_char| {
    // SAFETY: the promise is passed on.
    unsafe { Variable(Lent::new(program)?, Take::take((name, ()))?.0) }
});

impl<D: Driver> Api<D> {
    pub fn urProgramCreateWithBinary(
        context: Lent<Context<D>>,
        images: Images<D>,
        metadata: Metadata,
        out: Out<ur_program_handle_t>,
    ) -> Result {
        let images: Vec<_> =
            images.0.iter().map(|(device, image)| (device.inner(), *image)).collect();
        let mut inner = rt::Program::new(&context.inner, &images)?;
        metadata.apply(&mut inner)?;
        out.put(Program::create(inner, context.share()))
    }

    pub fn urProgramBuild(
        _: Lent<Context<D>>,
        program: Lent<Program<D>>,
        Options(options): Options,
    ) -> Result {
        Ok(program.inner.devices().try_for_each(|it| program.inner.build(it, &options))?)
    }

    pub fn urProgramBuildExp(
        program: Lent<Program<D>>,
        devices: Handles<Device<D>>,
        Flagged(Options(options)): Flagged<Options>,
    ) -> Result {
        Ok(devices.0.iter().try_for_each(|it| program.inner.build(it.inner(), &options))?)
    }

    pub fn urProgramCompile(
        _: Lent<Context<D>>,
        program: Lent<Program<D>>,
        Options(options): Options,
    ) -> Result {
        Ok(program.inner.devices().try_for_each(|it| program.inner.compile(it, &options))?)
    }

    pub fn urProgramCompileExp(
        program: Lent<Program<D>>,
        devices: Handles<Device<D>>,
        Flagged(Options(options)): Flagged<Options>,
    ) -> Result {
        Ok(devices.0.iter().try_for_each(|it| program.inner.compile(it.inner(), &options))?)
    }

    pub fn urProgramLink(context: Lent<Context<D>>, link: Link<D>) -> Result {
        let first = link.0.0.first().map(Lent::share);
        link.link(&context, &Vec::from_iter(first.iter().flat_map(|it| it.inner.devices())))
    }

    pub fn urProgramLinkExp(
        context: Lent<Context<D>>,
        devices: Handles<Device<D>>,
        Flagged(link): Flagged<Link<D>>,
    ) -> Result {
        link.link(&context, &Vec::from_iter(devices.0.iter().map(|device| device.inner())))
    }

    pub fn urProgramGetGlobalVariablePointer(
        device: Lent<Device<D>>,
        program: Lent<Program<D>>,
        name: &CStr,
        size: Option<Out<usize>>,
        out: Out<*mut c_void>,
    ) -> Result {
        let (address, bytes) = program.inner.global(device.inner(), name)?;
        size.map_or(Ok(()), |size| size.put(bytes)).and(out.put(address.as_ptr()))
    }

    pub fn urEnqueueDeviceGlobalVariableWrite(
        target: Target<D>,
        Variable(program, name): Variable<D>,
        blocking: bool,
        size: usize,
        offset: usize,
        from: Address,
        events: Events<D>,
    ) -> Result {
        // SAFETY: UR has the application keep its memory valid until the command is done.
        let copy = Command::copy(program.variable(&target, name, size, offset)?, unsafe {
            Span::raw(from, size)
        });
        target.enqueue(UR_COMMAND_DEVICE_GLOBAL_VARIABLE_WRITE, copy, events.blocking(blocking))
    }

    pub fn urEnqueueDeviceGlobalVariableRead(
        target: Target<D>,
        Variable(program, name): Variable<D>,
        blocking: bool,
        size: usize,
        offset: usize,
        to: Address,
        events: Events<D>,
    ) -> Result {
        // SAFETY: UR has the application keep its memory valid until the command is done.
        let copy = Command::copy(
            unsafe { Span::raw(to, size) },
            program.variable(&target, name, size, offset)?,
        );
        target.enqueue(UR_COMMAND_DEVICE_GLOBAL_VARIABLE_READ, copy, events.blocking(blocking))
    }

    pub fn urProgramRetain(program: Lent<Program<D>>) -> Result {
        program.retain()
    }

    pub fn urProgramRelease(program: Released<Program<D>>) -> Result {
        program.release()
    }

    pub fn urProgramGetInfo(program: Lent<Program<D>>, name: u32, info: Info) -> Result {
        let devices: Vec<_> = program.inner.devices().map(Device::handle_of).collect();
        let images =
            || program.inner.images().ok_or_else(|| Failure::unanswered("program query", name));
        match name {
            UR_PROGRAM_INFO_REFERENCE_COUNT => info.value(program.count()),
            UR_PROGRAM_INFO_CONTEXT => info.value(program.context.raw()),
            UR_PROGRAM_INFO_NUM_DEVICES => info.value(devices.len() as u32),
            UR_PROGRAM_INFO_DEVICES => info.list(&devices),
            UR_PROGRAM_INFO_IL => info.list::<u8>(&[]),
            UR_PROGRAM_INFO_BINARY_SIZES => {
                info.list(&images()?.iter().map(|image| image.len()).collect::<Vec<_>>())
            }
            // SAFETY: for this query the application gives pointers to that many bytes.
            UR_PROGRAM_INFO_BINARIES => unsafe { info.scatter(&images()?) },
            UR_PROGRAM_INFO_NUM_KERNELS | UR_PROGRAM_INFO_KERNEL_NAMES => {
                Err(Failure::unanswered("program query", name))
            }
            _ => Err(Failure::unknown("program query", name)),
        }
    }

    pub fn urProgramGetBuildInfo(
        program: Lent<Program<D>>,
        device: Lent<Device<D>>,
        name: u32,
        info: Info,
    ) -> Result {
        let build = program.inner.last_build(device.inner())?;
        let (status, kind) = match &build {
            None => (UR_PROGRAM_BUILD_STATUS_NONE, UR_PROGRAM_BINARY_TYPE_NONE),
            Some(build) if build.failure.is_some() => {
                (UR_PROGRAM_BUILD_STATUS_ERROR, UR_PROGRAM_BINARY_TYPE_NONE)
            }
            Some(build) if build.is_object => {
                (UR_PROGRAM_BUILD_STATUS_SUCCESS, UR_PROGRAM_BINARY_TYPE_COMPILED_OBJECT)
            }
            Some(_) => (UR_PROGRAM_BUILD_STATUS_SUCCESS, UR_PROGRAM_BINARY_TYPE_EXECUTABLE),
        };
        match name {
            UR_PROGRAM_BUILD_INFO_STATUS => info.value(status),
            UR_PROGRAM_BUILD_INFO_BINARY_TYPE => info.value(kind),
            UR_PROGRAM_BUILD_INFO_OPTIONS => {
                info.text(build.map(|build| build.options).unwrap_or_default())
            }
            UR_PROGRAM_BUILD_INFO_LOG => {
                info.text(build.and_then(|build| build.failure).unwrap_or_default())
            }
            _ => Err(Failure::unknown("build query", name)),
        }
    }
}
