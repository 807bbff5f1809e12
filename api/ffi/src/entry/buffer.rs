//! Buffers, and the commands on ranges of them.

use rt::{Allocation, MemoryKind, Span};

use super::context::Context;
use super::enqueue::{Events, Target};
use super::prelude::*;
use super::usm::Pattern;

const HOST_POINTER: u32 = UR_MEM_FLAG_USE_HOST_POINTER | UR_MEM_FLAG_ALLOC_COPY_HOST_POINTER;

/// A buffer, or a part of one.
pub(crate) struct Buffer<D: Driver> {
    whole: rt::Buffer<D>,
    offset: usize,
    size: usize,
    flags: ur_mem_flags_t,
    /// Where maps go: the application's memory with `USE_HOST_POINTER`, or `pinned`.
    host: Option<Address>,
    /// With `ALLOC_HOST_POINTER`.
    pinned: Option<Allocation<D>>,
    mappings: Mutex<Vec<Mapping>>,
    context: Shared<Context<D>>,
}
object!(Buffer, ur_mem_handle_t_, UR_RESULT_ERROR_INVALID_MEM_OBJECT);

struct Mapping {
    address: Address,
    offset: usize,
    size: usize,
    writes: bool,
    /// What `address` points into, unless that is the application's own memory.
    staging: Option<Vec<u8>>,
}

impl<D: Driver> Buffer<D> {
    pub fn new(whole: rt::Buffer<D>, context: Shared<Context<D>>, flags: ur_mem_flags_t) -> Self {
        let (size, mappings) = (whole.size(), Mutex::default());
        Self { whole, offset: 0, size, flags, host: None, pinned: None, mappings, context }
    }

    /// Its address on a device, or without one on the context's only device.
    pub fn native(&self, device: Option<&Arc<rt::Device<D>>>) -> Result<Address> {
        let ((Some(device), _) | (None, [device])) = (device, self.context.inner.devices()) else {
            return Err(failure!(
                UR_RESULT_ERROR_INVALID_NULL_HANDLE,
                "hDevice is null, and the context has several"
            ));
        };
        Ok(self.whole.native(device)? + self.offset)
    }

    pub fn span(&self) -> Result<Span<'_, D>> {
        Ok(self.whole.span().slice(self.offset, self.size)?)
    }

    fn range(&self, offset: usize, size: usize) -> Result<Span<'_, D>> {
        Ok(self.span()?.slice(offset, size)?)
    }

    /// # Safety
    /// The application's memory stays valid until the command is done, as UR has it.
    pub unsafe fn read(&self, Part(offset, size): Part, to: Address) -> Result<Command<'_, D>> {
        // SAFETY: as the caller promises.
        Ok(Command::copy(unsafe { Span::raw(to, size) }, self.range(offset, size)?))
    }

    /// # Safety
    /// As for [`read`](Self::read).
    pub unsafe fn write(&self, Part(offset, size): Part, from: Address) -> Result<Command<'_, D>> {
        // SAFETY: as the caller promises.
        Ok(Command::copy(self.range(offset, size)?, unsafe { Span::raw(from, size) }))
    }

    pub fn copy_to<'a>(
        &'a self,
        to: &'a Self,
        from_offset: usize,
        Part(offset, size): Part,
    ) -> Result<Command<'a, D>> {
        Ok(Command::copy(to.range(offset, size)?, self.range(from_offset, size)?))
    }

    pub fn fill<'a>(
        &'a self,
        pattern: Pattern<'a>,
        Part(offset, size): Part,
    ) -> Result<Command<'a, D>> {
        let length = pattern.0.len();
        require!(
            length.is_power_of_two() && offset.is_multiple_of(length),
            UR_RESULT_ERROR_INVALID_SIZE,
            "the pattern's size, {length}, must be a power of two that divides the offset, {offset}"
        );
        // UR's specification refuses this, but libsycl passes on the fill of an empty accessor.
        if size == 0 {
            return Ok(Command::nothing());
        }
        Ok(Command::fill(self.range(offset, size)?, pattern.within(size)?))
    }
}

/// An offset and a size, in bytes.
pub(crate) struct Part(usize, usize);

take!([] Part = |offset: usize, size: usize| Part(offset.0, size.0));

impl<D: Driver> Api<D> {
    pub fn urMemBufferCreate(
        context: Lent<Context<D>>,
        flags: u32,
        size: usize,
        properties: Option<&ur_buffer_properties_t>,
        out: Out<ur_mem_handle_t>,
    ) -> Result {
        check_flags("memory flags", flags, UR_MEM_FLAGS_MASK)?;
        let host =
            properties.map(|it| it.pHost.cast_const().cast::<u8>()).filter(|it| !it.is_null());
        require!(
            host.is_some() == (flags & HOST_POINTER != 0),
            UR_RESULT_ERROR_INVALID_HOST_PTR,
            "pHost must be given with a host-pointer flag, and only then"
        );
        let whole = match host {
            Some(host) => {
                // SAFETY: with these flags, the application's memory has the buffer's size.
                let data = unsafe { slice(size, Named(host, "pHost")) }?;
                rt::Buffer::with_data(&context.inner, data)
            }
            None => rt::Buffer::new(&context.inner, size),
        };
        let whole = whole.map_err(Failure::sized(UR_RESULT_ERROR_INVALID_BUFFER_SIZE))?;
        let mut buffer = Buffer::new(whole, context.share(), flags);
        if flags & UR_MEM_FLAG_USE_HOST_POINTER != 0 {
            buffer.host = host.map(Address::of);
        } else if flags & UR_MEM_FLAG_ALLOC_HOST_POINTER != 0 {
            let pinned = Allocation::new(
                &context.inner,
                context.inner.any_device(),
                MemoryKind::Host,
                size,
            )?;
            (buffer.host, buffer.pinned) = (Some(pinned.address()), Some(pinned));
        }
        out.put(Handle::create(buffer))
    }

    pub fn urMemBufferPartition(
        buffer: Lent<Buffer<D>>,
        flags: u32,
        kind: u32,
        &ur_buffer_region_t { origin, size, .. }: &ur_buffer_region_t,
        out: Out<ur_mem_handle_t>,
    ) -> Result {
        check_flags("memory flags", flags, UR_MEM_FLAGS_MASK)?;
        if kind != UR_BUFFER_CREATE_TYPE_REGION {
            return Err(Failure::unknown("kind of sub-buffer", kind));
        }
        require!(size > 0, UR_RESULT_ERROR_INVALID_BUFFER_SIZE, "the region is empty");
        buffer
            .range(origin, size)
            .map_err(|why| why.with_code(UR_RESULT_ERROR_INVALID_BUFFER_SIZE))?;
        let one_way = buffer.flags & (UR_MEM_FLAG_READ_ONLY | UR_MEM_FLAG_WRITE_ONLY);
        require!(
            one_way == 0 || flags & !one_way == 0,
            UR_RESULT_ERROR_INVALID_VALUE,
            "a sub-buffer cannot allow more than its buffer does"
        );
        out.put(Handle::create(Buffer {
            whole: buffer.whole.clone(),
            offset: buffer.offset + origin,
            size,
            flags: flags | one_way,
            host: buffer.host.map(|host| host + origin),
            pinned: buffer.pinned.clone(),
            mappings: Mutex::default(),
            context: Arc::clone(&buffer.context),
        }))
    }

    pub fn urMemRetain(buffer: Lent<Buffer<D>>) -> Result {
        buffer.retain()
    }

    pub fn urMemRelease(buffer: Released<Buffer<D>>) -> Result {
        buffer.release()
    }

    pub fn urMemGetInfo(buffer: Lent<Buffer<D>>, name: u32, info: Info) -> Result {
        match name {
            UR_MEM_INFO_SIZE => info.value(buffer.size),
            UR_MEM_INFO_CONTEXT => info.value(buffer.context.raw()),
            UR_MEM_INFO_REFERENCE_COUNT => info.value(buffer.count()),
            _ => Err(Failure::unknown("memory query", name)),
        }
    }

    pub fn urEnqueueMemBufferRead(
        target: Target<D>,
        buffer: Lent<Buffer<D>>,
        blocking: bool,
        part: Part,
        to: Address,
        events: Events<D>,
    ) -> Result {
        // SAFETY: UR has the application keep its memory valid until the command is done.
        target.enqueue(
            UR_COMMAND_MEM_BUFFER_READ,
            unsafe { buffer.read(part, to) }?,
            events.blocking(blocking),
        )
    }

    pub fn urEnqueueMemBufferWrite(
        target: Target<D>,
        buffer: Lent<Buffer<D>>,
        blocking: bool,
        part: Part,
        from: Address,
        events: Events<D>,
    ) -> Result {
        // SAFETY: UR has the application keep its memory valid until the command is done.
        target.enqueue(
            UR_COMMAND_MEM_BUFFER_WRITE,
            unsafe { buffer.write(part, from) }?,
            events.blocking(blocking),
        )
    }

    pub fn urEnqueueMemBufferCopy(
        target: Target<D>,
        from: Lent<Buffer<D>>,
        to: Lent<Buffer<D>>,
        from_offset: usize,
        part: Part,
        events: Events<D>,
    ) -> Result {
        target.enqueue(UR_COMMAND_MEM_BUFFER_COPY, from.copy_to(&to, from_offset, part)?, events)
    }

    pub fn urEnqueueMemBufferFill(
        target: Target<D>,
        buffer: Lent<Buffer<D>>,
        pattern: Pattern,
        part: Part,
        events: Events<D>,
    ) -> Result {
        target.enqueue(UR_COMMAND_MEM_BUFFER_FILL, buffer.fill(pattern, part)?, events)
    }

    /// A map is a copy to the host. One into staging memory always blocks, as a copy to pageable
    /// memory does on a GPU anyway, so that the memory never has to outlive its mapping.
    pub fn urEnqueueMemBufferMap(
        target: Target<D>,
        buffer: Lent<Buffer<D>>,
        blocking: bool,
        flags: u32,
        Part(offset, size): Part,
        events: Events<D>,
        out: Out<*mut c_void>,
    ) -> Result {
        check_flags("map flags", flags, UR_MAP_FLAGS_MASK)?;
        let from = buffer.range(offset, size)?;
        let (address, staging) = match buffer.host {
            Some(host) => (host + offset, None),
            None => stage(size)?,
        };
        let command = match flags {
            UR_MAP_FLAG_WRITE_INVALIDATE_REGION => Command::nothing(),
            // SAFETY: staging memory outlives the copy, and the application answers for its own.
            _ => Command::copy(unsafe { Span::raw(address, size) }, from),
        };
        target.enqueue(
            UR_COMMAND_MEM_BUFFER_MAP,
            command,
            events.blocking(blocking || staging.is_some()),
        )?;
        let writes = flags & !UR_MAP_FLAG_READ != 0;
        buffer.mappings.lock().push(Mapping { address, offset, size, writes, staging });
        out.put(address.as_ptr())
    }

    pub fn urEnqueueMemUnmap(
        target: Target<D>,
        buffer: Lent<Buffer<D>>,
        address: Address,
        events: Events<D>,
    ) -> Result {
        let mut mappings = buffer.mappings.lock();
        let index = mappings.iter().rposition(|mapping| mapping.address == address);
        let unmapped = || {
            failure!(
                UR_RESULT_ERROR_INVALID_MEM_OBJECT,
                "{:#x} is no mapping of this buffer",
                address.0
            )
        };
        let mapping = mappings.remove(index.ok_or_else(unmapped)?);
        drop(mappings);
        let command = match mapping.writes {
            // SAFETY: staging memory outlives the copy, and the application answers for its own.
            true => Command::copy(buffer.range(mapping.offset, mapping.size)?, unsafe {
                Span::raw(address, mapping.size)
            }),
            false => Command::nothing(),
        };
        target
            .enqueue(UR_COMMAND_MEM_UNMAP, command, events.blocking(mapping.staging.is_some()))
            .inspect_err(|_| buffer.mappings.lock().push(mapping))
    }
}

/// Host memory for a mapping, aligned as a device's is.
fn stage(size: usize) -> Result<(Address, Option<Vec<u8>>)> {
    let mut memory = Vec::<u8>::new();
    let reserved = memory.try_reserve_exact(size + rt::ALLOCATION_ALIGNMENT);
    require!(
        reserved.is_ok(),
        UR_RESULT_ERROR_OUT_OF_HOST_MEMORY,
        "the host has no room to map {size} bytes"
    );
    let first = Address::of(memory.as_mut_ptr());
    Ok((Address(first.0.next_multiple_of(rt::ALLOCATION_ALIGNMENT)), Some(memory)))
}
