//! NumPy's `.npy` arrays.

use npyz::{AutoSerialize, DType, Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};

use super::bytes::Cause;

pub(super) const NPY_MAGIC: &[u8] = b"\x93NUMPY";
/// Room for a header, which is padded to a multiple of 64 bytes.
const USUAL_HEADER_BYTES: usize = 128;
/// NumPy's strings are UTF-32.
const LETTER_BYTES: usize = 4;

/// The bytes of an `.npy` file.
pub(super) fn encode<T: AutoSerialize>(shape: &[usize], values: &[T]) -> Result<Vec<u8>, Cause> {
    let shape: Vec<u64> = shape.iter().map(|&length| length as u64).collect();
    let mut file = Vec::with_capacity(USUAL_HEADER_BYTES + size_of_val(values));
    let mut writer = WriteOptions::<T>::new().default_dtype().shape(&shape).writer(&mut file).begin_nd()?;
    for value in values {
        writer.push(value)?;
    }
    writer.finish()?;
    Ok(file)
}

/// The bytes of an `.npy` file that holds one string.
pub(super) fn encode_word(word: &str) -> Result<Vec<u8>, Cause> {
    let dtype = DType::Plain(format!("<U{}", word.chars().count()).parse()?);
    let mut file = Vec::new();
    let mut writer = WriteOptions::<str>::new().dtype(dtype).shape(&[]).writer(&mut file).begin_nd()?;
    writer.push(word)?;
    writer.finish()?;
    Ok(file)
}

/// An array of numbers or letters, whatever byte order and axis order its file had.
pub(super) struct Array {
    pub shape: Vec<usize>,
    kind: TypeChar,
    /// Bytes in one number or letter.
    value_size: usize,
    /// Little-endian, with the last axis the fastest.
    bytes: Vec<u8>,
}

impl Array {
    pub fn parse(file: &[u8]) -> Result<Self, Cause> {
        check_header(file)?;
        let mut data = file;
        let header = NpyHeader::from_reader(&mut data).map_err(|_| "the array's header at offset 10 is damaged")?;
        let DType::Plain(element) = header.dtype() else { return Err("the array does not hold plain numbers".into()) };
        let kind = element.type_char();
        let size_field = usize::try_from(element.size_field())?;
        // For a string the field counts letters, and otherwise bytes.
        let (value_size, values_per_element) = match (kind, size_field) {
            (TypeChar::Int | TypeChar::Uint, 1 | 2 | 4 | 8) | (TypeChar::Float, 4 | 8) => (size_field, 1),
            (TypeChar::UnicodeStr, _) => (LETTER_BYTES, size_field),
            _ => return Err(format!("the array has the type {element}; save it as float32").into()),
        };
        let shape = header.shape().iter().map(|&length| length.try_into()).collect::<Result<Vec<usize>, _>>()?;
        let count = shape.iter().fold(values_per_element, |count, &length| count.saturating_mul(length));
        if count.checked_mul(value_size) != Some(data.len()) {
            let offset = file.len() - data.len();
            return Err(format!("{} bytes from offset {offset} do not make {shape:?} of {element}", data.len()).into());
        }

        let is_transposed = header.order() == Order::Fortran && values_per_element == 1;
        let mut bytes = if is_transposed { from_fortran_order(data, &shape, value_size) } else { data.to_vec() };
        if element.endianness() == Endianness::Big {
            for value in bytes.chunks_exact_mut(value_size) {
                value.reverse();
            }
        }
        Ok(Self { shape, kind, value_size, bytes })
    }

    /// The values, if they are `uint8`.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        if self.kind == TypeChar::Uint && self.value_size == 1 { Some(&self.bytes) } else { None }
    }

    /// The values, of whatever type of number they are.
    pub fn numbers(&self) -> Result<impl Iterator<Item = f64>, Cause> {
        if self.kind == TypeChar::UnicodeStr {
            return Err("an array holds text in place of numbers".into());
        }
        Ok(self.bytes.chunks_exact(self.value_size).map(|value| self.number(value)))
    }

    fn number(&self, bytes: &[u8]) -> f64 {
        let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        match self.kind {
            TypeChar::Float if bytes.len() == 4 => f32::from_bits(bits as u32).into(),
            TypeChar::Float => f64::from_bits(bits),
            TypeChar::Int => {
                // Shifting up and down again extends the sign.
                let unused_bits = 64 - 8 * bytes.len();
                ((bits << unused_bits) as i64 >> unused_bits) as f64
            }
            _ => bits as f64,
        }
    }

    pub fn floats(&self) -> Result<Vec<f32>, Cause> {
        Ok(self.numbers()?.map(|value| value as f32).collect())
    }

    pub fn word(&self) -> String {
        let codes = self.bytes.as_chunks::<LETTER_BYTES>().0.iter().map(|&code| u32::from_le_bytes(code));
        codes.filter(|&code| code > 0).filter_map(char::from_u32).collect()
    }
}

/// `npyz` allocates the header's stated length, and takes very long over nested brackets, so those are refused first.
fn check_header(file: &[u8]) -> Result<(), Cause> {
    // The version's two bytes come first. The length has two bytes in version 1, and four in the later ones.
    let fields = match *file.strip_prefix(NPY_MAGIC).ok_or("not a NumPy array")? {
        [1, _, low, high, ref rest @ ..] | [2 | 3, _, low, high, 0, 0, ref rest @ ..] => {
            rest.get(..u16::from_le_bytes([low, high]).into())
        }
        _ => None,
    };
    let fields = fields.ok_or("the array's header at offset 6 is damaged")?;
    // One opens the dictionary, and one the shape.
    let brackets = fields.iter().filter(|byte| b"([{".contains(byte)).count();
    if brackets > 2 { Err("the array does not hold plain numbers".into()) } else { Ok(()) }
}

/// Values whose first axis is the fastest, rearranged so that the last is.
fn from_fortran_order(data: &[u8], shape: &[usize], value_size: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(data.len());
    for index in 0..data.len() / value_size {
        // The index has one digit for each axis, and the source's has the same digits in reverse.
        let mut remaining = index;
        let mut source = 0;
        for length in shape.iter().rev() {
            source = source * length + remaining % length;
            remaining /= length;
        }
        bytes.extend_from_slice(&data[source * value_size..][..value_size]);
    }
    bytes
}
