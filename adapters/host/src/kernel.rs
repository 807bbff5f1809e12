//! Modules and kernels.

use std::ffi::CStr;

use urtick_driver::{FunctionInfo, Kernels, Launch, Result};

use crate::image::{self, Function, Module};
use crate::{HostDriver, Stream};

impl Kernels for HostDriver {
    const OFFSET_TWIN: bool = false;

    type Module = Module;
    type Function = Function;

    fn check_image(image: &[u8]) -> Result<()> {
        Module::parse(image).map(drop)
    }

    fn load_module(&self, image: &[u8], _: &str) -> Result<Module> {
        Module::parse(image)
    }

    fn function(&self, module: &Module, name: &CStr) -> Result<Option<(Function, FunctionInfo)>> {
        Ok(module.find(name).map(|function| {
            let mut info = FunctionInfo::default();
            info.max_group_size = self.info.max_group_size;
            info.parameters = Some(function.parameters().to_vec());
            (function.clone(), info)
        }))
    }

    unsafe fn launch(
        &self,
        stream: &Stream,
        function: &Function,
        launch: &Launch<'_>,
    ) -> Result<()> {
        // SAFETY: the caller's promise is the one that `bind` asks for.
        let call = unsafe { function.bind(launch, self.threads()) };
        stream.push(call)
    }

    fn builtin_image(&self) -> Result<Vec<u8>> {
        Ok(image::build(&[("saxpy", &[4, 8, 8], image::saxpy)]))
    }
}
