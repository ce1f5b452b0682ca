//! Features as a NumPy archive, our own format, which holds all that [`Features`] does.

use super::bytes::Cause;
use super::npz::{Archive, ArchiveWriter};
use crate::features::{DescriptorValues, Descriptors, Features, Keypoint};

pub(super) fn write(features: &Features) -> Result<Vec<u8>, Cause> {
    let keypoints = features.keypoints()?;
    let count = features.len();
    let column = |field: fn(&Keypoint) -> f32| keypoints.iter().map(field).collect::<Vec<f32>>();
    let positions: Vec<f32> = keypoints.iter().flat_map(|keypoint| [keypoint.x, keypoint.y]).collect();

    let mut archive = ArchiveWriter::new()?;
    archive.add("xy", &[count, 2], &positions)?;
    archive.add("scale", &[count], &column(|keypoint| keypoint.scale))?;
    archive.add("angle", &[count], &column(|keypoint| keypoint.angle))?;
    archive.add("response", &[count], &column(|keypoint| keypoint.response))?;
    archive.add("sign", &[count], &column(|keypoint| keypoint.sign))?;
    if let Some(descriptors) = features.descriptors() {
        let shape = [count, descriptors.dimension()];
        match descriptors.values()? {
            DescriptorValues::U8(values) => archive.add("descriptors", &shape, values)?,
            DescriptorValues::F32(values) => archive.add("descriptors", &shape, values)?,
        }
        archive.add_word("kind", &descriptors.kind().to_string())?;
        archive.add_word("normalization", &descriptors.normalization().to_string())?;
    }
    if let Some(covariances) = features.covariances() {
        archive.add("covariances", &[count, 3], covariances.as_flattened())?;
    }
    if let Some((width, height)) = features.image_size() {
        archive.add("image_size", &[2], &[width as i64, height as i64])?;
    }
    if let Some((black, white)) = features.range() {
        archive.add("range", &[2], &[black, white])?;
    }
    archive.finish()
}

pub(super) fn read(file: &[u8]) -> Result<Features, Cause> {
    let mut archive = Archive::parse(file)?;
    let keypoints = read_keypoints(&mut archive)?;
    let count = keypoints.len();
    let descriptors = read_descriptors(&mut archive, count)?;
    let mut features = Features::new(keypoints, descriptors)?;
    if let Some(covariances) = archive.optional("covariances", &[Some(count), Some(3)])? {
        features = features.with_covariances(covariances.floats()?.as_chunks().0.to_vec())?;
    }
    if let Some(size) = read_two_numbers(&mut archive, "image_size")? {
        if !size.iter().all(|side| (1.0..=u32::MAX.into()).contains(side)) {
            return Err(format!("the image_size {size:?} is not a size").into());
        }
        features = features.with_image_size(size[0] as usize, size[1] as usize);
    }
    if let Some([black, white]) = read_two_numbers(&mut archive, "range")? {
        features = features.with_range(black, white);
    }
    Ok(features)
}

fn read_keypoints(archive: &mut Archive<'_>) -> Result<Vec<Keypoint>, Cause> {
    let positions = archive.required("xy", &[None, Some(2)])?.floats()?;
    let positions: &[[f32; 2]] = positions.as_chunks().0;
    let mut column = |name: &str, default: f32| match archive.optional(name, &[Some(positions.len())])? {
        Some(array) => array.floats(),
        None => Ok(vec![default; positions.len()]),
    };
    let scales = column("scale", 1.0)?;
    let angles = column("angle", 0.0)?;
    let responses = column("response", 0.0)?;
    let signs = column("sign", 0.0)?;
    let mut keypoints = Vec::with_capacity(positions.len());
    for (row, &[x, y]) in positions.iter().enumerate() {
        keypoints.push(Keypoint {
            x,
            y,
            scale: scales[row],
            angle: angles[row],
            response: responses[row],
            sign: signs[row],
        });
    }
    Ok(keypoints)
}

fn read_descriptors(archive: &mut Archive<'_>, count: usize) -> Result<Option<Descriptors>, Cause> {
    let Some(array) = archive.optional("descriptors", &[Some(count), None])? else { return Ok(None) };
    let length = array.shape[1];
    let descriptors = match array.as_bytes() {
        Some(values) => Descriptors::from_u8(length, values.to_vec())?,
        None => Descriptors::from_f32(length, array.floats()?)?,
    };
    let Some(kind) = archive.optional("kind", &[])? else { return Ok(Some(descriptors)) };
    let normalization = archive.required("normalization", &[])?;
    Ok(Some(descriptors.with_kind(kind.word().parse()?, normalization.word().parse()?)))
}

fn read_two_numbers(archive: &mut Archive<'_>, name: &str) -> Result<Option<[f64; 2]>, Cause> {
    let Some(array) = archive.optional(name, &[Some(2)])? else { return Ok(None) };
    let numbers: Vec<f64> = array.numbers()?.collect();
    Ok(Some([numbers[0], numbers[1]]))
}
