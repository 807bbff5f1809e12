//! The bindings for CUDA, CUPTI, NVML, HIP and HSA.

use std::fmt::Write as _;

use anyhow::Result;

use super::header::{Header, builder};
use super::listing_macro;
use crate::sdk::{HIP_VERSIONS, Sdk};

/// The functions that the CUDA back end cannot do without.
const CUDA_REQUIRED: &str = "cuInit cuDriverGetVersion cuGetErrorName cuGetErrorString \
    cuDeviceGetCount cuDeviceGet cuDeviceGetAttribute cuDeviceGetName cuDeviceGetUuid_v2 \
    cuDeviceTotalMem_v2 cuDevicePrimaryCtxRetain cuDevicePrimaryCtxRelease_v2 cuCtxGetCurrent \
    cuCtxSetCurrent cuCtxSynchronize cuCtxGetStreamPriorityRange cuThreadExchangeStreamCaptureMode \
    cuStreamCreateWithPriority cuStreamDestroy_v2 cuStreamQuery cuStreamSynchronize \
    cuStreamWaitEvent cuEventCreate cuEventDestroy_v2 cuEventRecord cuEventQuery \
    cuEventSynchronize cuEventElapsedTime cuMemGetInfo_v2 cuMemAlloc_v2 cuMemAllocManaged \
    cuMemHostAlloc cuMemFree_v2 cuMemFreeHost cuMemcpyAsync cuMemcpy2DAsync_v2 cuMemsetD8Async \
    cuMemsetD16Async cuMemsetD32Async cuMemsetD2D8Async cuMemsetD2D16Async cuMemsetD2D32Async \
    cuMemPrefetchAsync cuMemAdvise cuModuleLoadDataEx cuModuleUnload cuModuleGetFunction \
    cuFuncGetAttribute cuFuncSetAttribute cuLaunchKernel cuLaunchCooperativeKernel \
    cuLaunchHostFunc cuOccupancyMaxActiveBlocksPerMultiprocessor cuModuleGetGlobal_v2 \
    cuLinkCreate_v2 cuLinkAddData_v2 cuLinkComplete cuLinkDestroy cuPointerGetAttributes \
    cuMemHostRegister_v2 cuMemHostUnregister cuDeviceGetP2PAttribute cuCtxEnablePeerAccess \
    cuCtxDisablePeerAccess cuMemGetAllocationGranularity cuMemAddressReserve cuMemAddressFree \
    cuMemCreate cuMemRelease cuMemMap cuMemUnmap cuMemSetAccess cuStreamGetFlags cuStreamGetCtx \
    cuGraphCreate cuGraphDestroy cuGraphAddEmptyNode cuGraphAddKernelNode cuGraphAddMemcpyNode \
    cuGraphAddMemsetNode cuGraphAddChildGraphNode cuGraphInstantiateWithFlags cuGraphExecDestroy \
    cuGraphExecKernelNodeSetParams cuGraphLaunch cuGraphAddEventRecordNode \
    cuGraphExecEventRecordNodeSetEvent cuStreamIsCapturing cuStreamBeginCapture_v2 cuStreamEndCapture \
    cuGraphGetNodes cuGraphDebugDotPrint cuIpcGetMemHandle cuIpcOpenMemHandle_v2 cuIpcCloseMemHandle \
    cuIpcGetEventHandle cuIpcOpenEventHandle";
/// The functions that older CUDA drivers lack.
const CUDA_OPTIONAL: &str = "cuFuncGetParamInfo cuFuncGetName cuLaunchKernelEx cuGraphAddNode_v2 cuEventElapsedTime_v2 \
    cuStreamGetCtx_v2";

/// The CUDA back end's functions for images and external objects, which it cannot do without either.
const CUDA_IMAGES: &str = "cuArray3DCreate_v2 cuArrayDestroy cuMipmappedArrayCreate \
    cuMipmappedArrayGetLevel cuMipmappedArrayDestroy cuSurfObjectCreate cuSurfObjectDestroy \
    cuTexObjectCreate cuTexObjectDestroy cuMemcpy3DAsync_v2 cuImportExternalMemory \
    cuExternalMemoryGetMappedBuffer cuExternalMemoryGetMappedMipmappedArray cuDestroyExternalMemory \
    cuImportExternalSemaphore cuWaitExternalSemaphoresAsync cuSignalExternalSemaphoresAsync \
    cuDestroyExternalSemaphore";

/// The header has only these functions' second versions, which came with CUDA 12. The first
/// versions take the same parameters, and read the start of the same struct.
const CUDA_FIRST_VERSIONS: [&str; 2] = ["cuGraphAddKernelNode", "cuGraphExecKernelNodeSetParams"];

/// The functions that every CUPTI since 12.0 has.
const CUPTI_REQUIRED: &str = "cuptiGetVersion cuptiGetResultString cuptiSubscribe cuptiUnsubscribe \
    cuptiGetCallbackName cuptiGetContextId cuptiGetStreamIdEx cuptiActivityRegisterCallbacks \
    cuptiActivityEnable cuptiActivityDisable cuptiActivityConfigureUnifiedMemoryCounter \
    cuptiActivityFlushAll cuptiActivityGetNextRecord cuptiActivityGetNumDroppedRecords \
    cuptiActivityPushExternalCorrelationId cuptiActivityPopExternalCorrelationId";
/// The functions that older versions of CUPTI lack.
const CUPTI_OPTIONAL: &str = "cuptiActivityEnableDriverApi";

/// The functions by which NVML finds a GPU.
const NVML_REQUIRED: &str =
    "nvmlInit_v2 nvmlDeviceGetHandleByUUID nvmlDeviceGetHandleByPciBusId_v2";
/// The functions that each read one figure, which a trace can do without.
const NVML_OPTIONAL: &str = "nvmlDeviceGetPowerUsage nvmlDeviceGetEnforcedPowerLimit \
    nvmlDeviceGetTotalEnergyConsumption nvmlDeviceGetClockInfo nvmlDeviceGetMaxClockInfo \
    nvmlDeviceGetCurrentClocksEventReasons nvmlDeviceGetCurrentClocksThrottleReasons \
    nvmlDeviceGetPowerManagementLimitConstraints nvmlDeviceGetPowerManagementLimit \
    nvmlDeviceGetFanSpeed";

/// The functions that the HIP back end cannot do without.
const HIP_REQUIRED: &str = "hipInit hipRuntimeGetVersion hipDrvGetErrorName hipGetLastError \
    hipPeekAtLastError hipGetDeviceCount hipGetDevicePropertiesR0600 hipDeviceGetAttribute \
    hipGetDevice hipSetDevice hipDeviceSynchronize hipDeviceGetStreamPriorityRange \
    hipStreamCreateWithPriority hipStreamDestroy hipStreamQuery hipStreamSynchronize \
    hipStreamWaitEvent hipEventCreateWithFlags hipEventDestroy hipEventRecord hipEventQuery \
    hipEventElapsedTime hipMemGetInfo hipMalloc hipMallocManaged hipHostMalloc hipFree hipHostFree \
    hipMemcpyAsync hipMemcpy2DAsync hipMemsetD8Async hipMemsetD16Async hipMemsetD32Async \
    hipModuleLoadData hipModuleUnload hipModuleGetFunction hipFuncGetAttribute \
    hipModuleLaunchKernel hipModuleLaunchCooperativeKernel hipLaunchHostFunc hipModuleGetGlobal \
    hipModuleOccupancyMaxActiveBlocksPerMultiprocessor hipPointerGetAttributes \
    hipMemGetAddressRange hipHostRegister hipHostUnregister hipDeviceCanAccessPeer \
    hipDeviceGetP2PAttribute hipDeviceEnablePeerAccess hipDeviceDisablePeerAccess \
    hipMemGetAllocationGranularity hipMemAddressReserve hipMemAddressFree hipMemCreate \
    hipMemRelease hipMemMap hipMemUnmap hipMemSetAccess hipStreamGetFlags hipStreamGetDevice \
    hipGraphGetNodes hipGraphCreate hipGraphDestroy hipGraphAddEmptyNode hipGraphAddKernelNode \
    hipGraphAddMemcpyNode hipGraphAddMemcpyNode1D hipGraphAddMemsetNode hipGraphAddChildGraphNode \
    hipGraphInstantiateWithFlags hipGraphExecDestroy hipGraphExecKernelNodeSetParams hipGraphLaunch \
    hipGraphAddEventRecordNode hipGraphExecEventRecordNodeSetEvent hipStreamIsCapturing \
    hipMemset2DAsync hipDeviceGetPCIBusId hipStreamBeginCapture hipStreamEndCapture \
    hipGraphDebugDotPrint";
/// The HIP back end's functions for images and external objects, which it cannot do without either.
const HIP_IMAGES: &str = "hipArray3DCreate hipArrayDestroy hipCreateSurfaceObject \
    hipDestroySurfaceObject hipTexObjectCreate hipTexObjectDestroy hipDrvMemcpy3DAsync \
    hipImportExternalMemory hipExternalMemoryGetMappedBuffer hipDestroyExternalMemory \
    hipImportExternalSemaphore hipWaitExternalSemaphoresAsync hipSignalExternalSemaphoresAsync \
    hipDestroyExternalSemaphore";
/// The functions that the HIP back end uses only if the library has them.
const HIP_OPTIONAL: &str = "hipThreadExchangeStreamCaptureMode hipMemPrefetchAsync hipMemAdvise";

/// The source of the CUDA back end's `sys.rs`.
pub fn cuda(sdk: &Sdk) -> Result<String> {
    let builder = builder()
        .header(sdk.cuda().join("include/cuda.h").to_string_lossy())
        .allowlist_type("CU(stream_flags|event_flags|memAttach_flags|ipcMem_flags)")
        .allowlist_var("CU_MEMHOST(ALLOC|REGISTER)_PORTABLE")
        .allowlist_var("CUDA_ARRAY3D_(LAYERED|SURFACE_LDST|CUBEMAP|TEXTURE_GATHER)")
        .allowlist_var("CU_TRSF_(READ_AS_INTEGER|NORMALIZED_COORDINATES|SEAMLESS_CUBEMAP)")
        .allowlist_function(CUDA_FIRST_VERSIONS.map(name_in_header).join("|"));
    let required = format!("{CUDA_REQUIRED} {CUDA_IMAGES}");
    types_and_functions(builder, "cuda_functions", &required, CUDA_OPTIONAL)
}

/// The source of the CUDA back end's `cupti/sys.rs`.
pub fn cupti(sdk: &Sdk) -> Result<String> {
    let builder = builder()
        .header(sdk.cupti_headers().join("cupti_activity.h").to_string_lossy())
        .header(sdk.cupti_headers().join("cupti_version.h").to_string_lossy())
        .clang_arg(format!("-I{}", sdk.cupti_headers().display()))
        .clang_arg(format!("-I{}", sdk.cuda().join("include").display()))
        .allowlist_type("CUpti_Activity(Kernel9|Memcpy5|MemcpyPtoP4|Memset4|ExternalCorrelation)")
        .allowlist_type("CUpti_Activity(API|UnifiedMemoryCounter2|Flag|MemoryKind|MemcpyKind)")
        .blocklist_type("CU(context|ctx_st|stream|stream_st)")
        .raw_line("use crate::sys::{CUcontext, CUstream};");
    types_and_functions(builder, "cupti_functions", CUPTI_REQUIRED, CUPTI_OPTIONAL)
}

/// The source of the CUDA back end's `nvml/sys.rs`.
pub fn nvml(sdk: &Sdk) -> Result<String> {
    let builder = builder()
        .header(sdk.nvml_headers().join("nvml.h").to_string_lossy())
        .allowlist_var("nvmlClocks(EventReasonSw|EventReasonApplications|ThrottleReasonHw).*");
    types_and_functions(builder, "nvml_functions", NVML_REQUIRED, NVML_OPTIONAL)
}

/// The source of the HIP back end's `sys.rs`.
pub fn hip(sdk: &Sdk) -> Result<String> {
    let include = sdk.hip_headers();
    let builder = builder()
        .header(include.join("hip/hip_runtime_api.h").to_string_lossy())
        .clang_args(["-D__HIP_PLATFORM_AMD__", &format!("-I{}", include.display())])
        .allowlist_var("hip(Event(Default|Disable.*)|Stream(Default|NonBlocking))")
        .allowlist_var("HIP_TRSF_(READ_AS_INTEGER|NORMALIZED_COORDINATES)")
        .allowlist_var("hip(HostMalloc(Portable|Coherent)|HostRegisterPortable|MemAttachGlobal)");
    let required = format!("{HIP_REQUIRED} {HIP_IMAGES}");
    types_and_functions(builder, "hip_functions", &required, HIP_OPTIONAL)
}

/// The source of the stand-in HSA library's `sys.rs`. That library defines the functions itself, so
/// it needs only the types.
pub fn hsa(sdk: &Sdk) -> Result<String> {
    let include = sdk.hip(HIP_VERSIONS[0]).join("include/hsa");
    let builder = builder()
        .header(include.join("hsa_ext_amd.h").to_string_lossy())
        .allowlist_type("hsa_(status|queue|packet_type|signal_condition|device_type|profile)_t")
        .allowlist_type("hsa_(system|agent|amd_agent|isa|executable_symbol)_info_t")
        .allowlist_type("hsa_(kernel_dispatch|barrier_and|amd_barrier_value)_packet_t")
        .allowlist_type("hsa_amd_svm_(attribute_pair|attribute|model)_t")
        .allowlist_type("hsa_amd_(segment|memory_pool_(link_)?info|agent_memory_pool_info)_t");
    Ok(Header::parse(builder)?.item_source())
}

/// A header's types, and then a macro that lists the required and the optional functions.
fn types_and_functions(
    builder: bindgen::Builder,
    macro_name: &str,
    required: &str,
    optional: &str,
) -> Result<String> {
    let functions: Vec<_> =
        required.split_whitespace().chain(optional.split_whitespace()).collect();
    let header = Header::parse(builder.allowlist_function(functions.join("|")))?;

    let mut listing = String::new();
    for (group, functions) in [("required", required), ("optional", optional)] {
        writeln!(listing, "            {group} {{")?;
        for function in functions.split_whitespace() {
            let parameters = header.parameters(&name_in_header(function))?;
            writeln!(listing, "                {function}({parameters});")?;
        }
        writeln!(listing, "            }}")?;
    }
    Ok(format!("{}\n\n{}", header.item_source(), listing_macro(macro_name, &listing)))
}

fn name_in_header(function: &str) -> String {
    if CUDA_FIRST_VERSIONS.contains(&function) {
        format!("{function}_v2")
    } else {
        function.to_owned()
    }
}
