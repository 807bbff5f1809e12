//! Programs: creating, compiling, linking and building them.

use super::context::Context;
use super::device::Device;
use super::metadata::Metadata;
use super::prelude::*;

pub(crate) struct Program<D: Driver> {
    pub inner: Arc<rt::Program<D>>,
    pub context: Shared<Context<D>>,
}
object!(Program, ur_program_handle_t_, UR_RESULT_ERROR_INVALID_PROGRAM);

impl<D: Driver> Program<D> {
    /// Makes a program whose one reference is the application's.
    pub fn create(inner: rt::Program<D>, context: Shared<Context<D>>) -> ur_program_handle_t {
        Handle::create(Self { inner: Arc::new(inner), context })
    }

    /// The device for a call that names none: the first that the program is built for, or else the
    /// program's first.
    pub fn default_device(&self) -> &Arc<rt::Device<D>> {
        for device in self.inner.devices() {
            if let Ok(Some(_)) = self.inner.last_build(device) {
                return device;
            }
        }
        self.inner.devices().next().expect("a program has a device")
    }
}

/// A binary for each of some devices.
pub(crate) struct DeviceBinaries<'a, D: Driver>(Vec<(&'a Arc<rt::Device<D>>, &'a [u8])>);

take!(['a, D: Driver] DeviceBinaries<'a, D> = |
    count: u32,
    devices: *mut ur_device_handle_t,
    lengths: *mut usize,
    binaries: *mut *const u8
| {
    let count = count.value as usize;
    // SAFETY: under UR's contract the array is null, or has `count` handles.
    let devices = unsafe { devices.cast_const().slice(count) }?;
    // SAFETY: under UR's contract the array is null, or has `count` lengths.
    let lengths = unsafe { lengths.cast_const().slice(count) }?;
    // SAFETY: under UR's contract the array is null, or has `count` pointers.
    let binaries = unsafe { binaries.cast_const().slice(count) }?;
    let mut pairs = Vec::new();
    for index in 0..count {
        // SAFETY: under UR's contract a handle is null, or live during the call.
        let device = unsafe { Borrowed::<Device<D>>::new(Named::new(devices[index], "a device")) }?;
        // SAFETY: under UR's contract a binary is null, or has the length at its index.
        let binary = unsafe { Named::new(binaries[index], "a binary").slice(lengths[index]) }?;
        pairs.push((&device.object().inner, binary));
    }
    DeviceBinaries(pairs)
});

/// The options of a compilation, link or build. A null pointer stands for none.
pub(crate) struct BuildOptions(String);

impl BuildOptions {
    /// # Safety
    /// `text` is null or a C string.
    unsafe fn new(text: Named<*const c_char>) -> Self {
        // SAFETY: the caller promises that the pointer is null or a C string.
        let text = unsafe { text.optional_c_str() };
        Self(text.unwrap_or_default().to_string_lossy().into())
    }
}

take!([] BuildOptions = |text: *const c_char| {
    // SAFETY: under UR's contract the options are null or a C string.
    unsafe { BuildOptions::new(text) }
});

/// The arguments that both link calls end with.
pub(crate) struct LinkArguments<'a, D: Driver> {
    programs: Handles<'a, Program<D>>,
    options: BuildOptions,
    /// Holds null until there is a linked program.
    out: Out<ur_program_handle_t>,
}

impl<D: Driver> LinkArguments<'_, D> {
    /// # Safety
    /// The arguments keep UR's contract for as long as the result exists.
    unsafe fn new(
        count: Named<u32>,
        first: Named<*const ur_program_handle_t>,
        options: Named<*const c_char>,
        out: Named<*mut ur_program_handle_t>,
    ) -> Result<Self> {
        // SAFETY: under UR's contract the pointer is null or writable.
        let out = unsafe { Out::new(out) }?;
        // UR wants null there after any failure, so that comes before the other checks.
        out.put(std::ptr::null_mut());
        // SAFETY: under UR's contract the array has `count` handles, each null or live.
        let programs = unsafe { Handles::new(count.value, first.non_null()?) }?;
        // SAFETY: under UR's contract the options are null or a C string.
        let options = unsafe { BuildOptions::new(options) };
        Ok(Self { programs, options, out })
    }

    /// Links the programs for some devices. A program that fails to link is handed out too, so
    /// that the application can read its log.
    fn link(self, context: &Shared<Context<D>>, devices: &[&Arc<rt::Device<D>>]) -> Result {
        let BuildOptions(options) = &self.options;
        let parts: Vec<_> = self.programs.objects().map(|program| &*program.inner).collect();
        let linked = rt::Program::combine(&context.inner, &parts, devices)?;
        let built = devices.iter().try_for_each(|device| linked.build(device, options));
        self.out.put(Program::create(linked, Arc::clone(context)));
        built.map_err(|error| {
            Failure::from(error).replace_code(
                UR_RESULT_ERROR_PROGRAM_BUILD_FAILURE,
                UR_RESULT_ERROR_PROGRAM_LINK_FAILURE,
            )
        })
    }
}

take!(['a, D: Driver] LinkArguments<'a, D> = |
    count: u32,
    first: *const ur_program_handle_t,
    options: *const c_char,
    out: *mut ur_program_handle_t
| {
    // SAFETY: the arguments keep UR's contract during the call.
    unsafe { LinkArguments::new(count, first, options, out) }?
});

/// Arguments that have program flags before them from oneAPI 2026.0 on, and none in 2025.3. Each
/// `T` has two `take!`s, one for each form.
///
/// The flags are only checked. The one flag lets symbols stay unresolved until a dynamic link,
/// which this adapter never does.
pub(crate) struct Flagged<T>(T);

take!([] Flagged<BuildOptions> = |options: *const c_char| {
    // SAFETY: under UR's contract the options are null or a C string.
    Flagged(unsafe { BuildOptions::new(options) })
});
take!([] Flagged<BuildOptions> = |flags: u32, options: *const c_char| {
    check_flags("program flags", flags.value, UR_EXP_PROGRAM_FLAGS_MASK)?;
    // SAFETY: under UR's contract the options are null or a C string.
    Flagged(unsafe { BuildOptions::new(options) })
});
take!(['a, D: Driver] Flagged<LinkArguments<'a, D>> = |
    count: u32,
    first: *const ur_program_handle_t,
    options: *const c_char,
    out: *mut ur_program_handle_t
| {
    // SAFETY: the arguments keep UR's contract during the call.
    Flagged(unsafe { LinkArguments::new(count, first, options, out) }?)
});
take!(['a, D: Driver] Flagged<LinkArguments<'a, D>> = |
    flags: u32,
    count: u32,
    first: *const ur_program_handle_t,
    options: *const c_char,
    out: *mut ur_program_handle_t
| {
    // SAFETY: the arguments keep UR's contract during the call.
    let arguments = unsafe { LinkArguments::new(count, first, options, out) }?;
    check_flags("program flags", flags.value, UR_EXP_PROGRAM_FLAGS_MASK)?;
    Flagged(arguments)
});

impl<D: Driver> Api<D> {
    pub fn urProgramCreateWithBinary(
        context: Borrowed<Context<D>>,
        DeviceBinaries(binaries): DeviceBinaries<D>,
        metadata: Metadata,
        out: Out<ur_program_handle_t>,
    ) -> Result {
        let mut inner = rt::Program::new(&context.inner, &binaries)?;
        metadata.apply(&mut inner)?;
        out.put(Program::create(inner, context.to_shared()));
        Ok(())
    }

    pub fn urProgramRetain(program: Borrowed<Program<D>>) -> Result {
        program.retain();
        Ok(())
    }

    pub fn urProgramRelease(program: Released<Program<D>>) -> Result {
        program.release();
        Ok(())
    }

    pub fn urProgramBuild(
        _context: Borrowed<Context<D>>,
        program: Borrowed<Program<D>>,
        BuildOptions(options): BuildOptions,
    ) -> Result {
        for device in program.inner.devices() {
            device.make_current()?;
            program.inner.build(device, &options)?;
        }
        Ok(())
    }

    pub fn urProgramBuildExp(
        program: Borrowed<Program<D>>,
        devices: Handles<Device<D>>,
        Flagged(BuildOptions(options)): Flagged<BuildOptions>,
    ) -> Result {
        for device in devices.objects() {
            device.inner.make_current()?;
            program.inner.build(&device.inner, &options)?;
        }
        Ok(())
    }

    pub fn urProgramCompile(
        _context: Borrowed<Context<D>>,
        program: Borrowed<Program<D>>,
        BuildOptions(options): BuildOptions,
    ) -> Result {
        for device in program.inner.devices() {
            program.inner.compile(device, &options)?;
        }
        Ok(())
    }

    pub fn urProgramCompileExp(
        program: Borrowed<Program<D>>,
        devices: Handles<Device<D>>,
        Flagged(BuildOptions(options)): Flagged<BuildOptions>,
    ) -> Result {
        for device in devices.objects() {
            program.inner.compile(&device.inner, &options)?;
        }
        Ok(())
    }

    /// Links for the devices of the first program.
    pub fn urProgramLink(context: Borrowed<Context<D>>, arguments: LinkArguments<D>) -> Result {
        let devices = match arguments.programs.objects().next() {
            Some(first) => first.inner.devices().collect(),
            None => Vec::new(),
        };
        arguments.link(&context, &devices)
    }

    pub fn urProgramLinkExp(
        context: Borrowed<Context<D>>,
        devices: Handles<Device<D>>,
        Flagged(arguments): Flagged<LinkArguments<D>>,
    ) -> Result {
        let devices: Vec<_> = devices.objects().map(|device| &device.inner).collect();
        arguments.link(&context, &devices)
    }
}
