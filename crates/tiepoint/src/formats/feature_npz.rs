//! Features as a NumPy archive, our own format, which holds all that [`Features`] does.

use super::Cause;
use super::npy::{Archive, encode, encode_archive, encode_word};
use crate::{DescriptorValues, Descriptors, Features, Keypoint, Result};

type Field = fn(&mut Keypoint) -> &mut f32;

const COLUMNS: [(&str, Field); 4] = [
    ("scale", |keypoint| &mut keypoint.scale),
    ("angle", |keypoint| &mut keypoint.angle),
    ("response", |keypoint| &mut keypoint.response),
    ("sign", |keypoint| &mut keypoint.sign),
];

pub(super) fn write(features: &Features) -> Result<Vec<u8>, Cause> {
    let (keypoints, count) = (features.keypoints()?, features.len());
    let mut arrays = vec![("xy", encode(&[count, 2], keypoints.iter().flat_map(|keypoint| [keypoint.x, keypoint.y])))];
    for (name, field) in COLUMNS {
        arrays.push((name, encode(&[count], keypoints.iter().map(|&(mut keypoint)| *field(&mut keypoint)))));
    }
    if let Some(descriptors) = features.descriptors() {
        let shape = [count, descriptors.dimension()];
        let values = match descriptors.values()? {
            DescriptorValues::U8(values) => encode(&shape, values.iter().copied()),
            DescriptorValues::F32(values) => encode(&shape, values.iter().copied()),
        };
        arrays.push(("descriptors", values));
        arrays.push(("kind", encode_word(&descriptors.kind().to_string())));
        arrays.push(("normalization", encode_word(&descriptors.normalization().to_string())));
    }
    let covariances = features.covariances().map(|rows| encode(&[count, 3], rows.as_flattened().iter().copied()));
    arrays.extend(covariances.map(|array| ("covariances", array)));
    arrays.extend(features.image_size().map(|(x, y)| ("image_size", encode(&[2], [x as i64, y as i64]))));
    arrays.extend(features.range().map(|(black, white)| ("range", encode(&[2], [black, white]))));
    encode_archive(arrays)
}

pub(super) fn read(file: &[u8]) -> Result<Features, Cause> {
    let mut archive = Archive::parse(file)?;
    let xy = archive.required("xy", &[None, Some(2)])?.floats()?;
    let mut keypoints: Vec<_> = xy.as_chunks().0.iter().map(|&[x, y]| Keypoint::new(x, y, 1.0, 0.0)).collect();
    let count = Some(keypoints.len());
    for (name, field) in COLUMNS {
        if let Some(column) = archive.optional(name, &[count])? {
            keypoints.iter_mut().zip(column.floats()?).for_each(|(keypoint, value)| *field(keypoint) = value);
        }
    }
    let mut features = Features::new(keypoints, read_descriptors(&mut archive, count)?)?;
    if let Some(covariances) = archive.optional("covariances", &[count, Some(3)])? {
        features = features.with_covariances(covariances.floats()?.as_chunks().0.to_vec())?;
    }
    let mut pair = |name| -> Result<Option<Vec<f64>>, Cause> {
        archive.optional(name, &[Some(2)])?.map(|array| Ok(array.numbers()?.collect())).transpose()
    };
    if let Some(size) = pair("image_size")? {
        if !size.iter().all(|side| (1.0..=u32::MAX.into()).contains(side)) {
            return Err(format!("the image_size {size:?} is not a size").into());
        }
        features = features.with_image_size(size[0] as usize, size[1] as usize);
    }
    Ok(pair("range")?.into_iter().fold(features, |features, range| features.with_range(range[0], range[1])))
}

fn read_descriptors(archive: &mut Archive<'_>, count: Option<usize>) -> Result<Option<Descriptors>, Cause> {
    let Some(array) = archive.optional("descriptors", &[count, None])? else { return Ok(None) };
    let descriptors = match array.as_bytes() {
        Some(values) => Descriptors::from_u8(array.shape[1], values.to_vec())?,
        None => Descriptors::from_f32(array.shape[1], array.floats()?)?,
    };
    let Some(kind) = archive.optional("kind", &[])? else { return Ok(Some(descriptors)) };
    let normalization = archive.required("normalization", &[])?;
    Ok(Some(descriptors.with_kind(kind.word().parse()?, normalization.word().parse()?)))
}
