//! Names the library as the real one is, so that once it is loaded it is found by that name.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libhsa-runtime64.so.1");
}
