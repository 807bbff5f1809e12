//! Samplers: their descriptions, which a bindless image's handle is made with, and UR's objects.
//!
//! An object only answers queries. A kernel could use it only with SYCL 2020's images.

use rt::bindless::{self, Addressing, Filter};

use super::context::Context;
use super::prelude::*;

pub(crate) struct Sampler<D: Driver> {
    context: Shared<Context<D>>,
    is_normalized: bool,
    addressing: ur_sampler_addressing_mode_t,
    filter: ur_sampler_filter_mode_t,
}
object!(Sampler, ur_sampler_handle_t_, UR_RESULT_ERROR_INVALID_SAMPLER);

fn addressing(mode: ur_sampler_addressing_mode_t) -> Result<Addressing> {
    match mode {
        // "None" promises that all coordinates lie inside the image.
        UR_SAMPLER_ADDRESSING_MODE_NONE | UR_SAMPLER_ADDRESSING_MODE_CLAMP_TO_EDGE => {
            Ok(Addressing::ClampToEdge)
        }
        UR_SAMPLER_ADDRESSING_MODE_CLAMP => Ok(Addressing::Border),
        UR_SAMPLER_ADDRESSING_MODE_REPEAT => Ok(Addressing::Repeat),
        UR_SAMPLER_ADDRESSING_MODE_MIRRORED_REPEAT => Ok(Addressing::Mirror),
        _ => Err(Failure::unknown("addressing mode", mode)),
    }
}

fn filter(mode: ur_sampler_filter_mode_t) -> Result<Filter> {
    match mode {
        UR_SAMPLER_FILTER_MODE_NEAREST => Ok(Filter::Nearest),
        UR_SAMPLER_FILTER_MODE_LINEAR => Ok(Filter::Linear),
        _ => Err(Failure::unknown("filter mode", mode)),
    }
}

take!([] bindless::Sampler = |description: *const ur_sampler_desc_t| {
    // SAFETY: under UR's contract the pointer is null, or valid during the call.
    let description = unsafe { description.reference() }?;
    let chain = description.pNext;
    // SAFETY: the chain is valid, and the structure's type is the one that this `stype` names.
    let modes: Option<&ur_exp_sampler_addr_modes_t> =
        unsafe { find_in_chain(chain, UR_STRUCTURE_TYPE_EXP_SAMPLER_ADDR_MODES) };
    // SAFETY: the chain is valid, and the structure's type is the one that this `stype` names.
    let levels: Option<&ur_exp_sampler_mip_properties_t> =
        unsafe { find_in_chain(chain, UR_STRUCTURE_TYPE_EXP_SAMPLER_MIP_PROPERTIES) };
    // SAFETY: the chain is valid, and the structure's type is the one that this `stype` names.
    let cubemap: Option<&ur_exp_sampler_cubemap_properties_t> =
        unsafe { find_in_chain(chain, UR_STRUCTURE_TYPE_EXP_SAMPLER_CUBEMAP_PROPERTIES) };
    let [x, y, z] = modes.map_or([description.addressingMode; 3], |modes| modes.addrModes);

    let mut sampler = bindless::Sampler::default();
    sampler.addressing = [addressing(x)?, addressing(y)?, addressing(z)?];
    sampler.is_normalized = description.normalizedCoords;
    sampler.filter = filter(description.filterMode)?;
    if let Some(levels) = levels {
        sampler.level_filter = filter(levels.mipFilterMode)?;
        sampler.min_level = levels.minMipmapLevelClamp;
        sampler.max_level = levels.maxMipmapLevelClamp;
        sampler.max_anisotropy = levels.maxAnisotropy as u32;
    }
    sampler.is_seamless = cubemap.is_some_and(|cubemap| {
        cubemap.cubemapFilterMode == UR_EXP_SAMPLER_CUBEMAP_FILTER_MODE_SEAMLESS
    });
    sampler
});

impl<D: Driver> Api<D> {
    pub fn urSamplerCreate(
        context: Borrowed<Context<D>>,
        description: &ur_sampler_desc_t,
        out: Out<ur_sampler_handle_t>,
    ) -> Result {
        addressing(description.addressingMode)?;
        filter(description.filterMode)?;
        out.put(Handle::create(Sampler {
            context: context.to_shared(),
            is_normalized: description.normalizedCoords,
            addressing: description.addressingMode,
            filter: description.filterMode,
        }));
        Ok(())
    }

    pub fn urSamplerRetain(sampler: Borrowed<Sampler<D>>) -> Result {
        sampler.retain();
        Ok(())
    }

    pub fn urSamplerRelease(sampler: Released<Sampler<D>>) -> Result {
        sampler.release();
        Ok(())
    }

    pub fn urSamplerGetInfo(sampler: Borrowed<Sampler<D>>, query: u32, reply: Reply) -> Result {
        match query {
            UR_SAMPLER_INFO_REFERENCE_COUNT => reply.value(sampler.reference_count()),
            UR_SAMPLER_INFO_CONTEXT => reply.value(sampler.context.as_raw()),
            UR_SAMPLER_INFO_NORMALIZED_COORDS => reply.flag(sampler.is_normalized),
            UR_SAMPLER_INFO_ADDRESSING_MODE => reply.value(sampler.addressing),
            UR_SAMPLER_INFO_FILTER_MODE => reply.value(sampler.filter),
            _ => Err(Failure::unknown("sampler query", query)),
        }
    }
}
