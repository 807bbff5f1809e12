//! The Rust API, used as a SYCL-like runtime would: two queues that overlap copies with kernels.
//!
//! Run it with `cargo run --example pipeline`. It takes a CUDA device if there is one.

use urtick_cuda::CudaDriver;
use urtick_host::HostDriver;
use urtick_runtime::{
    Allocation, Command, Context, Driver, MemoryKind, Platform, Queue, QueueOptions, Result, Saxpy,
};

const CHUNKS: usize = 4;
const CHUNK_BYTES: usize = 4 << 20;

/// Adds twice a vector of ones to zeros, chunk by chunk, and returns the sum of the result.
fn pipeline<D: Driver>(platform: &Platform<D>) -> Result<f64> {
    let device = &platform.devices()[0];
    let context = Context::new(std::slice::from_ref(device))?;
    let mut options = QueueOptions::default();
    options.profiling = true;
    let copies = Queue::new(&context, device, options)?;
    let kernels = Queue::new(&context, device, options)?;
    let saxpy = Saxpy::new(&kernels)?;

    let allocate = |kind| Allocation::new(&context, device, kind, CHUNKS * CHUNK_BYTES);
    let input = allocate(MemoryKind::Host)?;
    let (x, y) = (allocate(MemoryKind::Device)?, allocate(MemoryKind::Device)?);
    // A command that nothing will wait for or time needs no event.
    copies.post(Command::fill(input.span(), &1_f32.to_ne_bytes()), &[])?;
    copies.post(Command::fill(y.span(), &[0]), &[])?;

    let begin = copies.submit(Command::tag(), &[])?;
    let mut events = Vec::new();
    for offset in (0..CHUNKS).map(|chunk| chunk * CHUNK_BYTES) {
        let [input, x, y] = [&input, &x, &y].map(|all| all.span().slice(offset, CHUNK_BYTES));
        let (input, x, y) = (input?, x?, y?);
        let copied = copies.submit(Command::copy(x, input), &[])?;
        let computed = saxpy.submit(&kernels, 2.0, x, y, &[&copied])?;
        events.extend([("copy", copied), ("kernel", computed)]);
    }

    let mut result = vec![0_f32; y.size() / size_of::<f32>()];
    kernels.read(&mut result, y.span(), &[])?;
    println!("{}", device.info().name);
    for (name, event) in &events {
        let times = event.times()?;
        println!(
            "{name:>8} starts at {:>10.1?} and takes {:.1?}",
            times.start - begin.end()?,
            times.duration()
        );
    }
    Ok(result.into_iter().map(f64::from).sum())
}

fn main() -> Result<()> {
    let sum = match Platform::<CudaDriver>::discover() {
        Ok(gpus) => pipeline(&gpus)?,
        Err(_) => pipeline(&Platform::<HostDriver>::discover()?)?,
    };
    println!("the sum is {sum}");
    Ok(())
}

#[test]
fn the_sum_is_right() {
    let sum = pipeline(&Platform::<HostDriver>::discover().unwrap()).unwrap();
    assert_eq!(sum, (2 * CHUNKS * CHUNK_BYTES / 4) as f64);
}
