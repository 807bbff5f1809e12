//! Host kernels, and the images that list them.
//!
//! A kernel is a C function that runs one whole work-group. An image is a table of such functions
//! in this process, so it cannot be stored. All integers are little-endian:
//!
//! ```text
//! "URTICKH1"  u32 kernels
//! each:  u64 address  u32 length  name[length]  u32 parameters  u32 size[parameters]
//! ```

use std::ffi::{CStr, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use urtick_driver::image::{integer, part};
use urtick_driver::{Address, Launch, Result, ensure};

const MAGIC: &[u8] = b"URTICKH1";

/// A launch that is still running after this long gets more threads, which then pay their way.
const ALONE: Duration = Duration::from_millis(1);

/// The work-group that a kernel is to run. Shapes have the fastest dimension first.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct WorkGroup {
    /// Which group this is.
    pub id: [usize; 3],
    /// How many groups there are.
    pub count: [usize; 3],
    /// The work-items of a group.
    pub shape: [usize; 3],
    /// The global id of the launch's first work-item.
    pub offset: [usize; 3],
    /// The group's local memory, aligned to 128. A local argument is an offset into it.
    pub local_memory: *mut u8,
}

/// A kernel. `arguments[i]` points to the value of argument `i`, aligned to 128. Groups may run
/// on several threads at once.
pub type Kernel = unsafe extern "C" fn(group: &WorkGroup, arguments: *const *const c_void);

/// An image of kernels, each with its name and the sizes of its parameters.
pub fn build(kernels: &[(&str, &[u32], Kernel)]) -> Vec<u8> {
    let count = |count: usize| (count as u32).to_le_bytes();
    let mut image = [MAGIC, &count(kernels.len())].concat();
    for &(name, parameters, kernel) in kernels {
        image.extend((Address::of(kernel as *const ()).0 as u64).to_le_bytes());
        image.extend(count(name.len()).iter().chain(name.as_bytes()));
        image.extend(count(parameters.len()));
        image.extend(parameters.iter().flat_map(|size| size.to_le_bytes()));
    }
    image
}

/// A parsed image.
pub struct Module(Vec<(Box<[u8]>, Function)>);

/// A kernel of a [`Module`].
#[derive(Clone)]
pub struct Function {
    address: Address,
    parameters: Arc<[usize]>,
}

impl Module {
    pub(crate) fn parse(image: &[u8]) -> Result<Self> {
        ensure!(
            image.starts_with(MAGIC),
            InvalidImage,
            "the host device runs only images of host functions, which begin with URTICKH1"
        );
        let mut at = MAGIC.len() as u64;
        let mut take = |length: u64| {
            at += length;
            part(image, at - length, length, "a kernel's entry")
        };
        let number = |bytes: &[u8]| integer(bytes, 0, bytes.len() as u64, "a number");
        let mut kernels = Vec::new();
        for _ in 0..number(take(4)?)? {
            let address = Address(number(take(8)?)? as usize);
            ensure!(address.0 != 0, InvalidImage, "a kernel of the image has a null address");
            let length = number(take(4)?)?;
            let name = take(length)?.into();
            let count = number(take(4)?)?;
            let sizes = take(4 * count)?.chunks(4).map(|size| Ok(number(size)? as usize));
            kernels.push((name, Function { address, parameters: sizes.collect::<Result<_>>()? }));
        }
        Ok(Self(kernels))
    }

    pub(crate) fn find(&self, name: &CStr) -> Option<&Function> {
        self.0.iter().find(|(own, _)| **own == *name.to_bytes()).map(|(_, function)| function)
    }
}

#[repr(C, align(128))]
#[derive(Clone, Copy)]
struct Block([u8; 128]);

fn blocks(bytes: usize) -> Vec<Block> {
    vec![Block([0; 128]); bytes.div_ceil(size_of::<Block>())]
}

impl Function {
    pub(crate) fn parameters(&self) -> &[usize] {
        &self.parameters
    }

    /// Copies the arguments, and returns the launch as work for a stream.
    ///
    /// # Safety
    /// The address is that of a [`Kernel`], which is sound to run so, and each argument has its
    /// parameter's size.
    pub(crate) unsafe fn bind(
        &self,
        launch: &Launch<'_>,
        threads: usize,
    ) -> impl Fn() + Send + Sync + use<> {
        let copy = |(&from, &size): (&*const c_void, &usize)| {
            let mut value = blocks(size);
            // SAFETY: the argument has `size` bytes, and `value` at least as many.
            unsafe { from.copy_to_nonoverlapping(value.as_mut_ptr().cast(), size) };
            value
        };
        let values: Vec<_> = launch.arguments.iter().zip(&*self.parameters).map(copy).collect();
        // SAFETY: as the caller promises.
        let kernel = unsafe { std::mem::transmute::<*mut (), Kernel>(self.address.as_ptr()) };
        let [count, shape] = [launch.groups, launch.group_shape].map(|it| it.map(|n| n as usize));
        let (offset, local_size) = (launch.offset, launch.local_memory as usize);

        move || {
            let (next, total) = (AtomicUsize::new(0), count.iter().product());
            // Runs groups until none is left, or `pause` says to.
            let run = |pause: &dyn Fn() -> bool| {
                let arguments: Vec<_> = values.iter().map(|value| value.as_ptr().cast()).collect();
                let mut local = blocks(local_size);
                let local_memory = local.as_mut_ptr().cast();
                while !pause() {
                    let Some(at) = Some(next.fetch_add(1, Relaxed)).filter(|&at| at < total) else {
                        break;
                    };
                    let id = [at % count[0], at / count[0] % count[1], at / count[0] / count[1]];
                    let group = WorkGroup { id, count, shape, offset, local_memory };
                    // SAFETY: as the caller of `bind` promises.
                    unsafe { kernel(&group, arguments.as_ptr()) };
                }
            };
            let began = Instant::now();
            run(&|| began.elapsed() > ALONE);
            let left = total.saturating_sub(next.load(Relaxed));
            thread::scope(|scope| {
                for _ in 1..threads.min(left) {
                    // If there is no thread to be had, the others do its share.
                    let _ = thread::Builder::new().spawn_scoped(scope, || run(&|| false));
                }
                run(&|| false);
            });
        }
    }
}

pub(crate) unsafe extern "C" fn saxpy(group: &WorkGroup, arguments: *const *const c_void) {
    // SAFETY: the arguments are an `f32` and two pointers to an element for each work-item.
    unsafe {
        let a = *(*arguments).cast::<f32>();
        let [x, y] = [1, 2].map(|index| *(*arguments.add(index)).cast::<*mut f32>());
        let first = group.id[0] * group.shape[0];
        (first..first + group.shape[0]).for_each(|i| *y.add(i) += a * *x.add(i));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_image_parses_and_any_cut_of_it_fails() {
        let image = build(&[("one", &[], saxpy), ("two", &[4, 8], saxpy)]);
        let module = Module::parse(&image).unwrap();
        assert_eq!(module.find(c"two").unwrap().parameters(), [4, 8]);
        assert!(module.find(c"tw").is_none());
        assert!((0..image.len()).all(|length| Module::parse(&image[..length]).is_err()));
    }
}
