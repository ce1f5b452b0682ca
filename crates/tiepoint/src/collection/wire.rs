//! Tasks and outcomes as bytes, for workers in other processes.
//!
//! A message is a row of arrays, each led by its length in bytes. The first is the version, since both ends must run
//! the same one to give the same results.

use std::path::{Path, PathBuf};

use bytemuck::Pod;

use super::ColmapOptions;
use super::extract::Photo;
use super::folder::path_from_bytes;
use super::task::{Outcome, Task, features};
use super::verify::TwoView;
use crate::{DescriptorValues, Descriptors, Engine, Error, Result};

const VERSION: &str = env!("CARGO_PKG_VERSION");

struct Writer(Vec<u8>);

impl Writer {
    fn new() -> Self {
        let mut writer = Self(Vec::new());
        writer.text(VERSION);
        writer
    }

    fn array<T: Pod>(&mut self, values: &[T]) -> &mut Self {
        self.0.extend((size_of_val(values) as u64).to_le_bytes());
        self.0.extend_from_slice(bytemuck::cast_slice(values));
        self
    }

    fn number(&mut self, value: usize) -> &mut Self {
        self.array(&[value as u64])
    }

    fn text(&mut self, text: &str) -> &mut Self {
        self.array(text.as_bytes())
    }

    fn path(&mut self, path: Option<&Path>) -> &mut Self {
        self.array(path.map_or(&[], |path| path.as_os_str().as_encoded_bytes()))
    }
}

struct Reader<'a>(&'a [u8]);

fn damaged() -> Error {
    Error::InvalidInput("a message between the coordinator and a worker is damaged".into())
}

impl<'a> Reader<'a> {
    fn new(bytes: &'a [u8]) -> Result<Self> {
        let mut reader = Self(bytes);
        match reader.text()? {
            version if version == VERSION => Ok(reader),
            version => Err(Error::InvalidInput(format!(
                "tiepoint {VERSION} cannot work with tiepoint {version}; install one version everywhere"
            ))),
        }
    }

    fn array<T: Pod>(&mut self) -> Result<Vec<T>> {
        let (length, rest) = self.0.split_first_chunk().ok_or_else(damaged)?;
        let (bytes, rest) = rest.split_at_checked(u64::from_le_bytes(*length) as usize).ok_or_else(damaged)?;
        self.0 = rest;
        Ok(bytemuck::pod_collect_to_vec(bytes))
    }

    fn optional<T: Pod>(&mut self) -> Result<Option<T>> {
        Ok(self.array()?.pop())
    }

    fn number(&mut self) -> Result<usize> {
        Ok(self.optional::<u64>()?.ok_or_else(damaged)? as usize)
    }

    fn text(&mut self) -> Result<String> {
        String::from_utf8(self.array()?).map_err(|_| damaged())
    }

    fn path(&mut self) -> Result<Option<PathBuf>> {
        Ok(Some(self.array()?).filter(|bytes| !bytes.is_empty()).map(|bytes| path_from_bytes(&bytes)))
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.number()?).map(|_| item(self)).collect()
    }
}

pub(super) fn encode_task(task: &Task, options: &ColmapOptions) -> Result<Vec<u8>> {
    let (mut out, settings) = (Writer::new(), options.to_text());
    settings.iter().fold(out.number(settings.len()), |out, (name, value)| out.text(name).text(value));
    match task {
        Task::Extract { photo, mask } => _ = out.text("extract").path(Some(photo)).path(mask.as_deref()),
        Task::Match { images, pairs } => {
            out.text("match").array(pairs).number(images.len());
            for image in images {
                let descriptors: &Descriptors = image.descriptors().ok_or_else(damaged)?;
                out.array(&image.keypoints()?.iter().map(|at| [at.x, at.y]).collect::<Vec<_>>())
                    .number(descriptors.dimension());
                match descriptors.values()? {
                    DescriptorValues::U8(values) => out.array(values),
                    DescriptorValues::F32(values) => out.array(values),
                };
            }
        }
    }
    Ok(out.0)
}

fn decode_task(bytes: &[u8]) -> Result<(Task, ColmapOptions)> {
    let (mut input, mut options) = (Reader::new(bytes)?, ColmapOptions::default());
    input.list(|input| options.set_text(&input.text()?, &input.text()?))?;
    if input.text()? == "extract" {
        return Ok((Task::Extract { photo: input.path()?.ok_or_else(damaged)?, mask: input.path()? }, options));
    }
    let pairs: Vec<[u32; 2]> = input.array()?;
    let images = input.list(|input| features(input.array()?.into_iter(), input.number()?, input.array()?))?;
    if pairs.as_flattened().iter().any(|&image| image as usize >= images.len()) {
        return Err(damaged());
    }
    Ok((Task::Match { images, pairs }, options))
}

fn encode_outcome(outcome: &Outcome) -> Vec<u8> {
    let mut out = Writer::new();
    match outcome {
        Outcome::Extracted(Photo { file_bytes, size, camera, focal, gps, keypoints, dimension, descriptors }) => {
            out.text("extracted").array(&[*file_bytes]).number(size[0]).number(size[1]).text(camera);
            out.array(focal.as_slice()).array(gps.as_slice()).array(keypoints).number(*dimension).array(descriptors)
        }
        Outcome::Skipped(cause) => out.text("skipped").text(cause),
        Outcome::Matched(views) => views.iter().fold(out.text("matched").number(views.len()), |out, view| {
            out.array(&view.matches)
                .array(&view.inliers)
                .array(view.fundamental.as_slice())
                .array(view.homography.as_slice())
        }),
    };
    out.0
}

pub(super) fn decode_outcome(bytes: &[u8]) -> Result<Outcome> {
    let mut input = Reader::new(bytes)?;
    Ok(match input.text()?.as_str() {
        "extracted" => Outcome::Extracted(Photo {
            file_bytes: input.optional()?.ok_or_else(damaged)?,
            size: [input.number()?, input.number()?],
            camera: input.text()?,
            focal: input.optional()?,
            gps: input.optional()?,
            keypoints: input.array()?,
            dimension: input.number()?,
            descriptors: input.array()?,
        }),
        "skipped" => Outcome::Skipped(input.text()?),
        _ => Outcome::Matched(input.list(|input| {
            Ok(TwoView {
                matches: input.array()?,
                inliers: input.array()?,
                fundamental: input.optional()?,
                homography: input.optional()?,
            })
        })?),
    })
}

/// Runs a task of [`Coordinator::next_encoded`](super::Coordinator::next_encoded). For the Python package alone.
pub fn run_encoded_task(engine: &Engine, task: &[u8]) -> Result<Vec<u8>> {
    let (task, options) = decode_task(task)?;
    // A worker that does not see the folder must not report every photo as unreadable.
    if let Task::Extract { photo, .. } = &task
        && let Some(folder) = photo.parent().filter(|folder| !folder.is_dir())
    {
        return Err(Error::format(
            folder,
            "a worker does not see this folder; it must have the same path on every machine",
        ));
    }
    Ok(encode_outcome(&task.run(engine, &options)?))
}
