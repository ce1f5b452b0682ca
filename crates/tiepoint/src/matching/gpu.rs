//! Matching on a GPU.
//!
//! Each distinct set of a batch is packed once into an *arena*, padded to whole tiles. A table of pairs then drives
//! one search over all of them. To fill the GPU, the columns of a pair are cut into *splits* and its rows into
//! *bands*; each leaves a partial result, which a last kernel merges.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::{Gate, Nearest, Set};
use crate::device::{Buffer, Commands, Gpu, Kernel, Limits, Session, kernel};
use crate::features::Stored;
use crate::{Element, Engine, Result};

const TILE: usize = 64;
/// Workgroups that a large GPU runs at once.
const WAVE: usize = 396;
/// Partial results stay a bounded multiple of the input.
const MOST_PARTS: usize = 32;
/// Longer work is cut into batches, so that Ctrl-C is heard and memory stays small.
const BATCH_ROWS: usize = 1 << 19;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Pair {
    first_start: u32,
    first_count: u32,
    second_start: u32,
    second_count: u32,
    row_offset: u32,
    column_offset: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Shape {
    depth: u32,
    is_float: u32,
    splits: u32,
    bands: u32,
    rows: u32,
    columns: u32,
}

pub(super) fn search<T>(
    engine: &Engine,
    gpu: &Arc<Gpu>,
    mut pairs: &[[Set; 2]],
    gate: Option<&Gate>,
    finish: impl Fn(&[Nearest], Element) -> T,
) -> Result<Vec<T>> {
    let mut results = Vec::with_capacity(pairs.len());
    while let Some([set, _]) = pairs.first() {
        let (dimension, element) = (set.descriptors.dimension(), set.descriptors.element());
        let mut room = BATCH_ROWS.min(gpu.limits().binding / (4 * dimension.max(128)));
        let fits = |[first, second]: &&[Set; 2]| {
            room = room.saturating_sub(padded(first) + padded(second));
            room > 0 && (first.descriptors.dimension(), first.descriptors.element()) == (dimension, element)
        };
        let batch;
        (batch, pairs) = pairs.split_at(pairs.iter().take_while(fits).count().max(1));
        let (mut session, result, table) = search_batch(engine, gpu, batch, gate)?;
        let rows: Vec<Nearest> = session.read(&result, 0..result.bytes() / size_of::<Nearest>())?;
        drop(session);
        results.extend(
            table.iter().map(|pair| finish(&rows[pair.row_offset as usize..][..pair.first_count as usize], element)),
        );
    }
    Ok(results)
}

#[cfg(feature = "cuda")]
impl Engine {
    /// The number of matches, and their pairs, distances and ratios on the device.
    pub(crate) fn match_resident(
        &self,
        gpu: &Arc<Gpu>,
        first: &crate::Features,
        second: &crate::Features,
        options: &crate::MatchOptions,
    ) -> Result<(usize, [Buffer; 3])> {
        crate::Options::check(options)?;
        let (sets, rows) = ([Set::of(first)?, Set::of(second)?], first.len());
        super::check_compatible(sets[0].descriptors, sets[1].descriptors)?;
        let (mut session, nearest, _) = search_batch(self, gpu, &[sets], None)?;
        let (pairs, distances, ratios) =
            (session.allocate::<[i64; 2]>(rows)?, session.allocate::<f32>(rows)?, session.allocate::<f32>(rows)?);
        let (count, mut commands) = (session.allocate::<u32>(1)?, Commands::default());
        let is_float = sets[0].descriptors.element() == Element::F32;
        let tests = [
            rows as u32,
            is_float.into(),
            options.mutual.into(),
            options.ratio.to_bits(),
            options.max_distance.unwrap_or(f32::MAX).to_bits(),
        ];
        commands.stage("select");
        commands.dispatch(kernel!("match_select"), [1; 3], &[&nearest, &pairs, &distances, &ratios, &count], &tests);
        session.run(&commands)?;
        Ok((session.read::<u32>(&count, 0..1)?[0] as usize, [pairs, distances, ratios]))
    }
}

fn padded(set: &Set) -> usize {
    set.len().max(1).next_multiple_of(TILE)
}

/// A set on the device, and its first row in the arena.
struct Resident<'a> {
    set: Set<'a>,
    start: usize,
    values: Buffer,
    signs: Option<Vec<i32>>,
}

fn make_resident<'a>(gpu: &Arc<Gpu>, sets: &mut Vec<Resident<'a>>, set: Set<'a>) -> Result<u32> {
    let is_same = |known: &&Resident| {
        Arc::ptr_eq(&known.set.descriptors.stored, &set.descriptors.stored)
            && known.set.signed.map(|features| Arc::as_ptr(&features.keypoints))
                == set.signed.map(|features| Arc::as_ptr(&features.keypoints))
    };
    if let Some(known) = sets.iter().find(is_same) {
        return Ok(known.start as u32);
    }
    let start = sets.last().map_or(0, |last| last.start + padded(&last.set));
    let values = match &*set.descriptors.stored {
        Stored::U8(values) => values.device(gpu)?,
        Stored::F32(values) => values.device(gpu)?,
    };
    sets.push(Resident { set, start, values, signs: set.signed.map(|_| set.signs()).transpose()? });
    Ok(start as u32)
}

/// The kernel for all distances, its words in a row, and the workgroups along the rows if they need no bands.
fn choose_kernel(
    limits: Limits,
    pairs: &[[Set; 2]],
    bytes: usize,
    most_rows: usize,
) -> (&'static Kernel, usize, Option<usize>) {
    let is_float = pairs[0][0].descriptors.element() == Element::F32;
    let suits_tensor =
        limits.tensor_cores && !is_float && pairs.iter().all(|pair| pair.iter().any(|set| set.signed.is_none()));
    match bytes {
        ..=128 if suits_tensor => (kernel!(cuda "match_tensor_128"), 32, Some(most_rows.div_ceil(256))),
        ..=288 if suits_tensor => (kernel!(cuda "match_tensor_288"), 72, Some(most_rows.div_ceil(128))),
        _ => (if is_float { kernel!("match_floats") } else { kernel!("match_bytes") }, bytes.div_ceil(32) * 8, None),
    }
}

fn search_batch(
    engine: &Engine,
    gpu: &Arc<Gpu>,
    pairs: &[[Set; 2]],
    gate: Option<&Gate>,
) -> Result<(Session, Buffer, Vec<Pair>)> {
    let (mut sets, mut table, mut rows, mut columns) = (Vec::new(), Vec::new(), 0, 0);
    for &[first, second] in pairs {
        table.push(Pair {
            first_start: make_resident(gpu, &mut sets, first)?,
            first_count: first.len() as u32,
            second_start: make_resident(gpu, &mut sets, second)?,
            second_count: second.len() as u32,
            row_offset: rows as u32,
            column_offset: columns as u32,
        });
        (rows, columns) = (rows + padded(&first), columns + padded(&second));
    }
    let is_float = pairs[0][0].descriptors.element() == Element::F32;
    let bytes = pairs[0][0].descriptors.dimension() * if is_float { 4 } else { 1 };
    let [most_rows, most_columns] =
        [0, 1].map(|side| pairs.iter().map(|pair| padded(&pair[side])).max().unwrap_or(TILE));
    let (dense, depth, row_groups) = choose_kernel(gpu.limits(), pairs, bytes, most_rows);
    let most_parts = MOST_PARTS.min(gpu.limits().binding / (16 * rows.max(columns))).max(1);
    let across = row_groups.unwrap_or((most_rows / TILE).min(most_parts));
    // Long work runs in several waves, which evens out its tail.
    let waves = if row_groups.is_some() && rows * most_columns < 1 << 28 { 1 } else { 4 };
    let splits = (waves * WAVE / (across * pairs.len())).min(most_columns.div_ceil(256)).clamp(1, most_parts);
    let spans = most_columns.min(most_rows).div_ceil(512).min(most_parts);
    let (splits, bands) =
        if gate.is_some() { (spans, spans) } else { (splits, if row_groups.is_some() { 1 } else { across }) };
    let [depth_word, splits_word, bands_word, rows_word, columns_word] =
        [depth, splits, bands, rows, columns].map(|value| value as u32);
    let shape = Shape {
        depth: depth_word,
        is_float: is_float.into(),
        splits: splits_word,
        bands: bands_word,
        rows: rows_word,
        columns: columns_word,
    };

    let mut session = engine.session(gpu)?;
    let arena_rows = sets.last().map_or(0, |last| last.start + padded(&last.set)) + 8;
    let (arena, norms) = (session.allocate::<u32>(arena_rows * depth)?, session.allocate::<[i32; 2]>(arena_rows)?);
    let (row_parts, column_parts) =
        (session.allocate::<Nearest>(splits * rows)?, session.allocate::<u64>(bands * columns)?);
    let (result, table_buffer) = (session.allocate::<Nearest>(rows)?, session.upload(&table)?);
    let mut commands = Commands::default();
    commands.stage("pack");
    for Resident { set, start, values, signs } in &sets {
        let packing = [*start, set.len(), padded(set), bytes, depth, is_float.into(), signs.is_some().into()];
        let signs = signs.as_ref().map_or_else(|| Ok(table_buffer.clone()), |signs| session.upload(signs))?;
        let groups = padded(set) / 32;
        commands.dispatch(
            kernel!("match_pack"),
            [groups.min(256), groups.div_ceil(256), 1],
            &[values, &signs, &arena, &norms],
            &packing.map(|value| value as u32),
        );
    }
    commands.stage("match");
    if let Some(gate) = gate {
        let probes = session.upload(&gate.probes.concat())?;
        let settings = [gate.test as u32, shape.depth, shape.is_float, shape.splits, shape.rows, shape.columns];
        let guidance: [u32; 10] =
            std::array::from_fn(|at| gate.bounds.get(at).map_or_else(|| settings[at - 4], |bound| bound.to_bits()));
        let groups = [most_rows.max(most_columns) / TILE, spans, 2];
        commands.dispatch(
            kernel!("match_guided"),
            groups,
            &[&table_buffer, &arena, &norms, &probes, &row_parts, &column_parts],
            &guidance,
        );
    } else {
        commands.clear(&column_parts);
        commands.dispatch(
            dense,
            [across, splits, pairs.len()],
            &[&table_buffer, &arena, &norms, &row_parts, &column_parts],
            &shape,
        );
    }
    commands.stage("merge");
    let groups = [(most_rows / TILE).min(256), (most_rows / TILE).div_ceil(256), pairs.len()];
    commands.dispatch(kernel!("match_finish"), groups, &[&table_buffer, &row_parts, &column_parts, &result], &shape);
    session.run(&commands)?;
    Ok((session, result, table))
}
