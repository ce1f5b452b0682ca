//! Typed device memory, and views of it.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;

use super::driver::Memory;
use super::pool::Lease;

/// Drivers move memory in words of this many bytes.
pub(super) const WORD: usize = 4;
/// Every adapter can bind a buffer from a multiple of this many bytes on.
pub(super) const BINDING_ALIGNMENT: usize = 256;

/// Elements of `T` in device memory, at first arbitrary. The memory returns to its pool with the last clone or view.
#[derive(Clone)]
pub(crate) struct Buffer<T> {
    bytes: Bytes,
    element: PhantomData<T>,
}

impl<T: Pod> Buffer<T> {
    pub(super) fn new(lease: Lease) -> Self {
        let bytes = Bytes { offset: 0, len: lease.len(), lease: Arc::new(lease) };
        Self { bytes, element: PhantomData }
    }

    pub fn len(&self) -> usize {
        self.bytes.len / size_of::<T>()
    }

    /// Some of the elements, in the same memory.
    ///
    /// # Panics
    ///
    /// If `range` is not within the buffer.
    pub fn view(&self, range: Range<usize>) -> Self {
        let len = self.len();
        assert!(range.start <= range.end && range.end <= len, "{range:?} is not within a buffer of {len}");
        let mut view = self.clone();
        view.bytes.offset += range.start * size_of::<T>();
        view.bytes.len = range.len() * size_of::<T>();
        view
    }

    /// The same memory as elements of `U`.
    ///
    /// # Panics
    ///
    /// If it does not make a whole number of them.
    pub fn cast<U: Pod>(&self) -> Buffer<U> {
        let len = self.bytes.len;
        assert!(len.is_multiple_of(size_of::<U>()), "{len} bytes do not make elements of {}", size_of::<U>());
        Buffer { bytes: self.bytes.clone(), element: PhantomData }
    }

    /// The same memory as 32-bit words, which is how kernels read bytes. The rest of a last partial word is arbitrary.
    pub fn words(&self) -> Buffer<u32> {
        self.bytes.assert_owns_words();
        let mut bytes = self.bytes.clone();
        bytes.len = bytes.len.next_multiple_of(WORD);
        Buffer { bytes, element: PhantomData }
    }

    pub fn bytes(&self) -> Bytes {
        self.bytes.clone()
    }
}

/// A buffer as drivers see it, without its type.
#[derive(Clone)]
pub(crate) struct Bytes {
    lease: Arc<Lease>,
    pub(super) offset: usize,
    pub(super) len: usize,
}

impl Bytes {
    /// Equal for views of the same memory, and for no others.
    pub(super) fn id(&self) -> u64 {
        self.lease.id()
    }

    pub(super) fn memory(&self) -> &Memory {
        self.lease.memory()
    }

    /// The length rounded up to whole words, for which a pool always leaves room.
    pub(super) fn padded_len(&self) -> usize {
        self.len.next_multiple_of(WORD)
    }

    pub(super) fn assert_starts_on_word(&self) {
        assert!(self.offset.is_multiple_of(WORD), "a transfer starts within a word, at byte {}", self.offset);
    }

    /// Writing whole words must spoil nothing beside this view.
    pub(super) fn assert_owns_words(&self) {
        self.assert_starts_on_word();
        let end = self.offset + self.len;
        assert!(end.is_multiple_of(WORD) || end == self.lease.len(), "a view ends within a word, at byte {end}");
    }
}
