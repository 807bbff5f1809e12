//! The metadata that SYCL's compiler attaches to a program.

use std::ffi::CString;

use super::prelude::*;

/// The entries of a program's metadata, each named `subject@property`.
pub(crate) struct Metadata<'a>(Vec<(&'a [u8], Value<'a>)>);

enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

take!(['a,] Metadata<'a> = |properties: *const ur_program_properties_t| {
    // SAFETY: the properties are null or valid, as are the entries that they count. The type of an
    // entry says which field of its value is set.
    unsafe {
        let (count, first) = properties.0.as_ref().map_or((0, std::ptr::null()), |it| (it.count, it.pMetadatas));
        require!(count > 0 || first.is_null(), UR_RESULT_ERROR_INVALID_SIZE, "pMetadatas is given with a count of 0");
        let mut entries = Vec::new();
        for entry in slice(count as usize, Named(first, "pMetadatas"))? {
            let name = crate::take::address(Named(entry.pName, "the name of a metadata entry"))?;
            let value = match entry.type_ {
                UR_PROGRAM_METADATA_TYPE_UINT32 => Value::Number(entry.value.data32.into()),
                UR_PROGRAM_METADATA_TYPE_UINT64 => Value::Number(entry.value.data64),
                UR_PROGRAM_METADATA_TYPE_BYTE_ARRAY => {
                    Value::Bytes(slice(entry.size, Named(entry.value.pData.cast_const().cast(), "pData"))?)
                }
                _ => continue,
            };
            entries.push((CStr::from_ptr(name.as_ptr()).to_bytes(), value));
        }
        Metadata(entries)
    }
});

impl Value<'_> {
    /// A byte array begins with its size in bits, in 8 bytes.
    fn payload(&self) -> Option<&[u8]> {
        match self {
            Self::Bytes(bytes) => bytes.get(8..),
            Self::Number(_) => None,
        }
    }

    fn number(&self) -> Option<u64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Bytes(_) => Some(u64::from_le_bytes(self.payload()?.try_into().ok()?)),
        }
    }

    /// One to three `u32`, the fastest dimension first.
    fn shape(&self) -> Option<[usize; 3]> {
        let (sizes @ ([_] | [_, _] | [_, _, _]), []) = self.payload()?.as_chunks() else {
            return None;
        };
        Some(
            [0, 1, 2]
                .map(|axis| sizes.get(axis).map_or(1, |&size| u32::from_le_bytes(size) as usize)),
        )
    }
}

impl Metadata<'_> {
    pub fn apply<D: Driver>(&self, program: &mut rt::Program<D>) -> Result {
        for (name, value) in &self.0 {
            let Some(at) = name.iter().rposition(|&byte| byte == b'@') else { continue };
            let subject = CString::new(&name[..at]).unwrap_or_default();
            let limits = program.limits_mut(&subject);
            let understood = match &name[at + 1..] {
                b"reqd_work_group_size" => value.shape().map(|it| limits.required = Some(it)),
                b"max_work_group_size" => value.shape().map(|it| limits.max_shape = Some(it)),
                b"max_linear_work_group_size" => {
                    value.number().map(|it| limits.max_size = Some(it as usize))
                }
                b"reqd_sub_group_size" => {
                    value.number().map(|it| limits.sub_group_size = Some(it as u32))
                }
                b"global_id_mapping" => value.payload().map(|symbol| {
                    let symbol = symbol.split(|&byte| byte == 0).next().unwrap_or_default();
                    program.name_global(&subject, &CString::new(symbol).unwrap_or_default());
                }),
                _ => Some(()),
            };
            require!(
                understood.is_some(),
                UR_RESULT_ERROR_INVALID_VALUE,
                "the metadata \"{}\" has a malformed value",
                name.escape_ascii()
            );
        }
        Ok(())
    }
}
