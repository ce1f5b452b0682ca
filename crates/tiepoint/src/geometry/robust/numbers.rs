//! Arrays of any length, as the loop sees a datum or a hypothesis.

/// A fixed number of values. Stable Rust cannot size an array by an associated constant, so this names the array.
pub(crate) trait Numbers<T>: Copy + AsRef<[T]> + AsMut<[T]> + 'static {
    const LEN: usize;
    /// As many values of another type, such as a vector with one of each in every lane.
    type Of<U: Copy>: Copy + AsRef<[U]> + AsMut<[U]>;

    fn filled<U: Copy>(value: U) -> Self::Of<U>;
}

impl<T: Copy + 'static, const N: usize> Numbers<T> for [T; N] {
    const LEN: usize = N;
    type Of<U: Copy> = [U; N];

    #[inline(always)]
    fn filled<U: Copy>(value: U) -> [U; N] {
        [value; N]
    }
}
