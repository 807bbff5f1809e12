//! Names the library as the driver is named, so that once it is loaded it is found by that name.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libcuda.so.1");
}
