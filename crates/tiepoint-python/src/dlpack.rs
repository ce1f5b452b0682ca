//! CUDA arrays in and out, by DLPack.

use std::ffi::{CStr, c_void};
use std::sync::Arc;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use tiepoint::{CudaArray, CudaImage, CudaSample, Device};

use crate::errors::raise;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<CudaMemory>()
}

const CAPSULE: &CStr = c"dltensor";
const CUDA: i32 = 2;
const CUDA_MANAGED: i32 = 13;

/// DLPack's `DLManagedTensor`, with its `DLTensor` written out.
#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device: [i32; 2],
    dimensions: i32,
    /// 0 for signed, 1 for unsigned and 2 for floating point.
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
    owner: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Tensor)>,
}

/// A capsule and a range. The capsule is only borrowed, so its producer still frees it.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct CudaArgument<'py> {
    capsule: Bound<'py, PyCapsule>,
    range: Option<(f64, f64)>,
}

impl CudaArgument<'_> {
    pub fn image(&self) -> PyResult<CudaImage> {
        // SAFETY: a capsule of this name holds a `DLManagedTensor` for as long as it lives.
        let tensor =
            unsafe { ffi::PyCapsule_GetPointer(self.capsule.as_ptr(), CAPSULE.as_ptr()).cast::<Tensor>().as_ref() };
        let tensor = tensor.ok_or_else(|| PyErr::fetch(self.capsule.py()))?;
        if !matches!(tensor.device[0], CUDA | CUDA_MANAGED) || !matches!(tensor.dimensions, 2 | 3) {
            return Err(PyValueError::new_err("an image on the GPU must be a CUDA array of H × W or H × W × C"));
        }
        let sample = match (tensor.code, tensor.bits, tensor.lanes) {
            (1, 8, 1) => CudaSample::U8,
            (1, 16, 1) => CudaSample::U16,
            (0, 16, 1) => CudaSample::I16,
            (2, 16, 1) => CudaSample::F16,
            (2, 32, 1) => CudaSample::F32,
            (2, 64, 1) => CudaSample::F64,
            _ => {
                return Err(PyTypeError::new_err(
                    "an image on the GPU must be uint8, uint16, int16, float16, float32 or float64",
                ));
            }
        };
        let entry = |entries: *const i64, axis: usize| {
            // SAFETY: the shape, and the strides unless they are null, have one entry for each dimension.
            if axis < tensor.dimensions as usize { unsafe { *entries.add(axis) } } else { 1 }
        };
        let shape = [0, 1, 2].map(|axis| entry(tensor.shape, axis));
        let strides = if tensor.strides.is_null() {
            [shape[1] * shape[2], shape[2], 1]
        } else {
            [0, 1, 2].map(|axis| entry(tensor.strides, axis))
        };
        let (ordinal, address) = (tensor.device[1] as usize, tensor.data as u64 + tensor.byte_offset);
        // SAFETY: the producer vouches for the memory while the capsule lives, which is for the whole call.
        let image = unsafe { CudaImage::new(ordinal, address, sample, shape.map(|side| side as usize), strides) };
        self.range
            .into_iter()
            .try_fold(image.map_err(raise)?, |image, (black, white)| image.with_range(black, white))
            .map_err(raise)
    }
}

/// Device memory that holds a result.
#[pyclass(module = "tiepoint._native", frozen)]
pub struct CudaMemory(Arc<CudaArray>);

/// What an exported [`Tensor`] points into.
struct Export {
    _memory: Arc<CudaArray>,
    shape: Vec<i64>,
    strides: Vec<i64>,
}

unsafe extern "C" fn delete_tensor(tensor: *mut Tensor) {
    // SAFETY: both boxes were leaked by `capsule`, and DLPack calls the deleter once.
    unsafe { drop(Box::from_raw(Box::from_raw(tensor).owner.cast::<Export>())) }
}

unsafe extern "C" fn delete_capsule(capsule: *mut ffi::PyObject) {
    // SAFETY: a consumer renames the capsule when it takes over the tensor; until then it is still ours.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, CAPSULE.as_ptr()) == 1 {
            delete_tensor(ffi::PyCapsule_GetPointer(capsule, CAPSULE.as_ptr()).cast());
        }
    }
}

#[pymethods]
impl CudaMemory {
    fn ordinal(&self) -> usize {
        if let Device::Cuda(ordinal) = self.0.device() { ordinal } else { 0 }
    }

    /// A view from the element `offset` on. Strides count elements.
    fn capsule<'py>(
        &self,
        py: Python<'py>,
        offset: u64,
        shape: Vec<i64>,
        strides: Vec<i64>,
        dtype: &str,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (code, bits) = match dtype {
            "uint8" => (1, 8),
            "int64" => (0, 64),
            _ => (2, 32),
        };
        let export = Box::new(Export { _memory: self.0.clone(), shape, strides });
        let tensor = Box::new(Tensor {
            data: (self.0.address() + offset * u64::from(bits / 8)) as *mut c_void,
            device: [CUDA, self.ordinal() as i32],
            dimensions: export.shape.len().min(export.strides.len()) as i32,
            code,
            bits,
            lanes: 1,
            shape: export.shape.as_ptr(),
            strides: export.strides.as_ptr(),
            byte_offset: 0,
            owner: Box::into_raw(export).cast(),
            deleter: Some(delete_tensor),
        });
        // SAFETY: the name is static, and the call returns a new reference or null with an exception set.
        unsafe {
            Bound::from_owned_ptr_or_err(
                py,
                ffi::PyCapsule_New(Box::into_raw(tensor).cast(), CAPSULE.as_ptr(), Some(delete_capsule)),
            )
        }
    }
}

impl From<CudaArray> for CudaMemory {
    fn from(array: CudaArray) -> Self {
        Self(Arc::new(array))
    }
}
