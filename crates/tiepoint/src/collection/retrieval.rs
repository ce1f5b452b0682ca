//! Finding the photos that look alike, by VLAD trained on the collection itself.
//!
//! A photo's signature holds, for each word of a small vocabulary, the sum of the residuals of the descriptors nearest
//! to it (Jégou et al. 2010), brought to unit length word by word so that repeated texture does not dominate
//! (Arandjelović and Zisserman 2013). Sums are integers and signatures bytes, so every device ranks alike. Signatures
//! wait in a temporary table, and only two blocks of them are in memory at a time.

use fearless_simd::dispatch;
use rayon::prelude::*;

use super::database::{Database, Entry};
use super::pairing::Best;
use crate::{DescriptorValues, Descriptors, Engine, Features, Result};

const WORDS: usize = 256;
/// The vocabulary is trained on this many descriptors, from at most so many photos.
const TRAINING: (usize, usize) = (32_768, 256);
const TRAINING_ROUNDS: usize = 8;
/// Signatures in one block.
const BLOCK: usize = 128;

/// The `count` most similar photos of each. `progress` gets the number of photos that have been ranked, in halves.
pub(super) fn most_similar(
    engine: &Engine,
    database: &Database,
    entries: &[Entry],
    count: usize,
    progress: &mut dyn FnMut(usize),
) -> Result<Vec<Vec<u32>>> {
    let Some(vocabulary) = train(engine, database, entries)? else { return Ok(vec![Vec::new(); entries.len()]) };
    let create =
        "DROP TABLE IF EXISTS temp.signatures; CREATE TEMP TABLE signatures (place INTEGER PRIMARY KEY, data BLOB)";
    database.query(|connection| connection.execute_batch(create))?;
    let mut done = 0;
    for batch in entries.chunks(engine.threads().min(16)) {
        let loaded = batch.iter().map(|entry| database.features(entry)).collect::<Result<Vec<_>>>()?;
        let sign = |features: &Features| signature(engine, &as_bytes(features)?, &vocabulary);
        for signature in engine.parallel(|| loaded.par_iter().map(sign).collect::<Result<Vec<_>>>())? {
            let bytes = bytemuck::cast_slice::<i8, u8>(&signature);
            database.query(|connection| {
                connection.execute("INSERT INTO signatures VALUES (?1, ?2)", (done as i64, bytes))
            })?;
            done += 1;
        }
        progress(done);
    }
    let mut best = vec![Best::new(count); entries.len()];
    let load = |start: usize| {
        let sql = "SELECT data FROM signatures WHERE place >= ?1 ORDER BY place LIMIT ?2";
        let signature = |row: &rusqlite::Row| Ok(bytemuck::cast_vec::<u8, i8>(row.get(0)?));
        let block: Vec<Vec<i8>> = database.query(|connection| {
            connection.prepare_cached(sql)?.query_map([start as i64, BLOCK as i64], signature)?.collect()
        })?;
        Ok::<_, crate::Error>(
            block
                .into_iter()
                .map(|signature| ((dot(engine, &signature, &signature) as f32).sqrt().max(1.0), signature))
                .collect::<Vec<_>>(),
        )
    };
    for top in (0..entries.len()).step_by(BLOCK) {
        let rows = load(top)?;
        for left in (top..entries.len()).step_by(BLOCK) {
            engine.checkpoint()?;
            let columns = load(left)?;
            let cosines = |(norm, row): &(f32, Vec<i8>)| -> Vec<f32> {
                columns
                    .iter()
                    .map(|(other_norm, column)| dot(engine, row, column) as f32 / (norm * other_norm))
                    .collect()
            };
            for (a, cosines) in (top..).zip(engine.parallel(|| Ok(rows.par_iter().map(cosines).collect::<Vec<_>>()))?) {
                for (b, cosine) in (left..).zip(cosines).filter(|&(b, _)| b > a) {
                    best[a].offer(cosine, b as u32);
                    best[b].offer(cosine, a as u32);
                }
            }
        }
        progress(entries.len() + top + rows.len());
    }
    database.query(|connection| connection.execute_batch("DROP TABLE temp.signatures"))?;
    Ok(best.into_iter().map(Best::into_photos).collect())
}

/// The words of a signature have length 127, so the sum stays below 2²³.
fn dot(engine: &Engine, a: &[i8], b: &[i8]) -> i32 {
    dispatch!(engine.simd(), _ => a.iter().zip(b).map(|(&a, &b)| i32::from(a) * i32::from(b)).sum())
}

/// The descriptors as bytes. Floats have unit length, and may be negative.
fn as_bytes(features: &Features) -> Result<Descriptors> {
    let Some(descriptors) = features.descriptors() else { return Descriptors::from_u8(1, Vec::new()) };
    match descriptors.values()? {
        DescriptorValues::U8(_) => Ok(descriptors.clone()),
        DescriptorValues::F32(values) => Descriptors::from_u8(
            descriptors.dimension(),
            values.iter().map(|value| (128.5 + 255.0 * value) as u8).collect(),
        ),
    }
}

fn bytes(descriptors: &Descriptors) -> Result<&[u8]> {
    Ok(if let DescriptorValues::U8(values) = descriptors.values()? { values } else { &[] })
}

/// For each word, the number of descriptors nearest to it and their sum.
fn gather(engine: &Engine, descriptors: &Descriptors, vocabulary: &Descriptors) -> Result<Vec<(u32, Vec<u32>)>> {
    let mut cells = vec![(0, vec![0; vocabulary.dimension()]); vocabulary.len()];
    if descriptors.is_empty() {
        return Ok(cells);
    }
    for (descriptor, [nearest, _]) in
        bytes(descriptors)?.chunks(descriptors.dimension()).zip(engine.nearest_two(descriptors, vocabulary)?)
    {
        let Some(nearest) = nearest else { continue };
        let (count, sums) = &mut cells[nearest.index as usize];
        *count += 1;
        sums.iter_mut().zip(descriptor).for_each(|(sum, &value)| *sum += u32::from(value));
    }
    Ok(cells)
}

/// k-means on an even sample. None if no photo has a feature.
fn train(engine: &Engine, database: &Database, entries: &[Entry]) -> Result<Option<Descriptors>> {
    let photos = entries.iter().step_by(entries.len().div_ceil(TRAINING.1).max(1));
    let (share, mut sample, mut dimension) = (TRAINING.0 / photos.len().max(1), Vec::new(), 1);
    for entry in photos {
        engine.checkpoint()?;
        let descriptors = as_bytes(&database.features(entry)?)?;
        dimension = descriptors.dimension();
        sample
            .extend(bytes(&descriptors)?.chunks(dimension).step_by(descriptors.len().div_ceil(share).max(1)).flatten());
    }
    let sample = Descriptors::from_u8(dimension, sample)?;
    if sample.is_empty() {
        return Ok(None);
    }
    let mut words: Vec<u8> =
        bytes(&sample)?.chunks(dimension).step_by(sample.len().div_ceil(WORDS)).flatten().copied().collect();
    for _ in 0..TRAINING_ROUNDS {
        let cells = gather(engine, &sample, &Descriptors::from_u8(dimension, words.clone())?)?;
        for (word, (count, sums)) in words.chunks_mut(dimension).zip(cells).filter(|(_, cell)| cell.0 > 0) {
            word.iter_mut().zip(sums).for_each(|(value, sum)| *value = ((sum + count / 2) / count) as u8);
        }
    }
    Descriptors::from_u8(dimension, words).map(Some)
}

fn signature(engine: &Engine, descriptors: &Descriptors, vocabulary: &Descriptors) -> Result<Vec<i8>> {
    let mut signature = Vec::with_capacity(vocabulary.len() * vocabulary.dimension());
    for (word, (count, sums)) in
        bytes(vocabulary)?.chunks(vocabulary.dimension()).zip(gather(engine, descriptors, vocabulary)?)
    {
        let residual: Vec<f32> =
            sums.iter().zip(word).map(|(&sum, &value)| sum as f32 - count as f32 * f32::from(value)).collect();
        let length = residual.iter().map(|value| value * value).sum::<f32>().sqrt().max(1.0);
        signature.extend(residual.iter().map(|value| (127.0 * value / length).round() as i8));
    }
    Ok(signature)
}
