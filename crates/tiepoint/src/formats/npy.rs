//! NumPy's `.npy` arrays, and `.npz` archives of them.

use std::io::{Cursor, Read, Write};

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipArchive, ZipWriter};

use super::{Cause, Result};

pub(super) const NPY_MAGIC: &[u8] = b"\x93NUMPY";
pub(super) const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
/// Goes up when an archive changes so that an older reader would misread it. New arrays leave it as it is.
const FORMAT_VERSION: u32 = 1;

/// A number as NumPy stores it.
pub(super) trait Scalar: Copy {
    const TYPE: &str;
    fn append(self, out: &mut Vec<u8>);
}

macro_rules! scalars {
    ($($type:ty = $name:literal),*) => {$(
        impl Scalar for $type {
            const TYPE: &str = $name;
            fn append(self, out: &mut Vec<u8>) {
                out.extend(self.to_le_bytes());
            }
        }
    )*};
}
scalars!(u8 = "|u1", u32 = "<u4", i64 = "<i8", f32 = "<f4", f64 = "<f8");

/// The bytes of an `.npy` file.
pub(super) fn encode<T: Scalar>(shape: &[usize], values: impl IntoIterator<Item = T>) -> Vec<u8> {
    let mut out = encode_header(T::TYPE, shape);
    out.reserve(shape.iter().product::<usize>() * size_of::<T>());
    values.into_iter().for_each(|value| value.append(&mut out));
    out
}

/// The bytes of an `.npy` file that holds one string.
pub(super) fn encode_word(word: &str) -> Vec<u8> {
    let mut out = encode_header(&format!("<U{}", word.chars().count()), &[]);
    word.chars().for_each(|letter| u32::from(letter).append(&mut out));
    out
}

fn encode_header(element: &str, shape: &[usize]) -> Vec<u8> {
    let shape: String = shape.iter().map(|length| format!("{length}, ")).collect();
    let fields = format!("{{'descr': '{element}', 'fortran_order': False, 'shape': ({shape}), }}");
    // The values start on a multiple of 64 bytes, after 10 bytes of preamble and a line end.
    let length = (fields.len() + 11).next_multiple_of(64) - 10;
    [NPY_MAGIC, &[1, 0], &(length as u16).to_le_bytes(), format!("{fields:0$}\n", length - 1).as_bytes()].concat()
}

/// An array of numbers or letters, whatever byte order and axis order its file had.
pub(super) struct Array {
    pub shape: Vec<usize>,
    kind: TypeChar,
    /// Bytes in one value.
    size: usize,
    /// Little-endian, with the last axis the fastest.
    bytes: Vec<u8>,
}

impl Array {
    pub fn parse(file: &[u8]) -> Result<Self, Cause> {
        // The crate allocates the header's stated length, and takes very long over nested brackets.
        let fields = match *file.strip_prefix(NPY_MAGIC).ok_or("not a NumPy array")? {
            [1, _, low, high, ref rest @ ..] | [2 | 3, _, low, high, 0, 0, ref rest @ ..] => {
                rest.get(..u16::from_le_bytes([low, high]).into())
            }
            _ => None,
        };
        let fields = fields.ok_or("the array's header at offset 6 is damaged")?;
        if fields.iter().filter(|byte| b"([{".contains(byte)).count() > 2 {
            return Err("the array does not hold plain numbers".into());
        }
        let mut rest = file;
        let header = NpyHeader::from_reader(&mut rest).map_err(|_| "the array's header at offset 10 is damaged")?;
        let DType::Plain(element) = header.dtype() else { return Err("the array does not hold plain numbers".into()) };
        let (kind, field) = (element.type_char(), usize::try_from(element.size_field())?);
        let (size, per_element) = match (kind, field) {
            (TypeChar::Int | TypeChar::Uint, 1 | 2 | 4 | 8) | (TypeChar::Float, 4 | 8) => (field, 1),
            (TypeChar::UnicodeStr, _) => (4, field),
            _ => return Err(format!("the array has the type {element}; save it as float32").into()),
        };
        let shape = header.shape().iter().map(|&length| length.try_into()).collect::<Result<Vec<usize>, _>>()?;
        let count = shape.iter().fold(per_element, |count, &length| count.saturating_mul(length));
        if count.checked_mul(size) != Some(rest.len()) {
            let (offset, found) = (file.len() - rest.len(), rest.len());
            return Err(format!("{found} bytes from offset {offset} do not make {shape:?} of {element}").into());
        }
        let mut bytes = rest.to_vec();
        if header.order() == Order::Fortran && per_element == 1 {
            for (index, value) in bytes.chunks_exact_mut(size).enumerate() {
                let digits = shape.iter().rev();
                let (_, at) =
                    digits.fold((index, 0), |(left, at), length| (left / length, at * length + left % length));
                value.copy_from_slice(&rest[at * size..][..size]);
            }
        }
        if element.endianness() == Endianness::Big {
            bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        Ok(Self { shape, kind, size, bytes })
    }

    /// The values, if they are `uint8`.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        (self.kind == TypeChar::Uint && self.size == 1).then_some(&self.bytes)
    }

    /// The values, of whatever type of number they are.
    pub fn numbers(&self) -> Result<impl Iterator<Item = f64>, Cause> {
        if self.kind == TypeChar::UnicodeStr {
            return Err("an array holds text in place of numbers".into());
        }
        Ok(self.bytes.chunks_exact(self.size).map(|value| {
            let bits = value.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
            let unused = 64 - 8 * self.size;
            match (self.kind, self.size) {
                (TypeChar::Float, 4) => f32::from_bits(bits as u32).into(),
                (TypeChar::Float, _) => f64::from_bits(bits),
                (TypeChar::Int, _) => ((bits << unused) as i64 >> unused) as f64,
                _ => bits as f64,
            }
        }))
    }

    pub fn floats(&self) -> Result<Vec<f32>, Cause> {
        Ok(self.numbers()?.map(|value| value as f32).collect())
    }

    pub fn word(&self) -> String {
        let letters = self.bytes.as_chunks().0.iter().map(|&code| u32::from_le_bytes(code));
        letters.filter(|&code| code > 0).filter_map(char::from_u32).collect()
    }
}

/// The bytes of an `.npz` file of `.npy` files, with the format version. It holds no time, so it is repeatable.
pub(super) fn encode_archive(arrays: Vec<(&str, Vec<u8>)>) -> Result<Vec<u8>, Cause> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let plain = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for (name, file) in [("format_version", encode(&[], [FORMAT_VERSION]))].into_iter().chain(arrays) {
        let options = plain.last_modified_time(DateTime::default()).large_file(file.len() >= u32::MAX as usize);
        archive.start_file(format!("{name}.npy"), options)?;
        archive.write_all(&file)?;
    }
    Ok(archive.finish()?.into_inner())
}

/// An `.npz` file of a version that we know.
pub(super) struct Archive<'a>(ZipArchive<Cursor<&'a [u8]>>);

impl<'a> Archive<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self, Cause> {
        let damaged = |error| format!("the archive is damaged, or cut short at offset {}: {error}", file.len());
        let mut archive = Self(ZipArchive::new(Cursor::new(file)).map_err(damaged)?);
        match archive.required("format_version", &[])?.numbers()?.next().unwrap_or_default() {
            version if version == f64::from(FORMAT_VERSION) => Ok(archive),
            version => Err(format!("its format version is {version}, and this tiepoint reads {FORMAT_VERSION}").into()),
        }
    }

    /// The array `name`, if there is one. It must have `shape`, where `None` stands for any length.
    pub fn optional(&mut self, name: &str, shape: &[Option<usize>]) -> Result<Option<Array>, Cause> {
        let Some(index) = self.0.index_for_name(&format!("{name}.npy")) else { return Ok(None) };
        let mut read = || -> Result<Array, Cause> {
            let (mut member, mut file) = (self.0.by_index(index)?, Vec::new());
            let offset = member.header_start();
            member.read_to_end(&mut file).map_err(|error| format!("{error} after offset {offset}"))?;
            Array::parse(&file)
        };
        let array = read().map_err(|cause| format!("in the array {name}: {cause}"))?;
        let fits = |(found, wanted): (&usize, &Option<usize>)| wanted.is_none_or(|wanted| wanted == *found);
        if array.shape.len() != shape.len() || !array.shape.iter().zip(shape).all(fits) {
            let wanted: Vec<_> = shape.iter().map(|length| length.map_or("any".into(), |n| n.to_string())).collect();
            return Err(format!("the array {name} has the shape {:?}, not [{}]", array.shape, wanted.join(", ")).into());
        }
        Ok(Some(array))
    }

    pub fn required(&mut self, name: &str, shape: &[Option<usize>]) -> Result<Array, Cause> {
        Ok(self.optional(name, shape)?.ok_or_else(|| format!("the archive has no array named {name}"))?)
    }
}
