//! From one normalisation of a histogram descriptor to another.

use crate::{DescriptorKind, DescriptorValues, Descriptors, Element, Error, Normalization, Result};

/// Lowe's limit on a value of a unit descriptor.
const CLAMP: f32 = 0.2;
/// A byte is a value times this.
const BYTE_SCALE: f32 = 512.0;

impl Descriptors {
    /// The same SIFT or GLOH descriptors under another normalisation and element type.
    ///
    /// A root is never taken twice. Descriptors of other kinds can only change their element type, and only if
    /// none of their values is negative.
    pub fn converted(&self, normalization: Normalization, element: Element) -> Result<Self> {
        let (from, kind, length) = (self.normalization(), self.kind(), self.dimension());
        if (from, self.element()) == (normalization, element) {
            return Ok(self.clone());
        }
        let mut values: Vec<f32> = match self.values()? {
            DescriptorValues::U8(values) => values.iter().map(|&value| f32::from(value) / BYTE_SCALE).collect(),
            DescriptorValues::F32(values) => values.to_vec(),
        };
        let is_histogram = matches!(kind, DescriptorKind::Sift | DescriptorKind::Gloh);
        let is_possible = from == normalization || (is_histogram && normalization != Normalization::Raw);
        if !is_possible || values.iter().any(|&value| value < 0.0) {
            let cause = format!("descriptors of {self} cannot become {element} with normalization {normalization}");
            return Err(Error::InvalidInput(cause));
        }
        if from != normalization {
            values.chunks_exact_mut(length).for_each(|descriptor| renormalize(descriptor, from, normalization));
        }
        let converted = match element {
            Element::U8 => Self::from_u8(length, values.iter().map(|value| (value * BYTE_SCALE + 0.5) as u8).collect()),
            Element::F32 => Self::from_f32(length, values),
        };
        Ok(converted?.with_kind(kind, normalization))
    }
}

fn renormalize(descriptor: &mut [f32], from: Normalization, to: Normalization) {
    let mut map_to_unit = |map: fn(f32) -> f32| {
        descriptor.iter_mut().for_each(|value| *value = map(*value));
        let norm = descriptor.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt().max(1e-30);
        descriptor.iter_mut().for_each(|value| *value = (f64::from(*value) / norm) as f32);
    };
    match from {
        Normalization::Raw => {
            map_to_unit(|value| value);
            map_to_unit(|value| value.min(CLAMP));
        }
        Normalization::Root => map_to_unit(|value| value * value),
        Normalization::Plain => {}
    }
    // The roots of values have unit length exactly when the values sum to 1.
    if to == Normalization::Root {
        map_to_unit(f32::sqrt);
    }
}
