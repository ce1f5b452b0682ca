//! The best few of a stream of hypotheses.

/// A hypothesis or a model with its score. Higher is better.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scored<T> {
    pub model: T,
    pub score: f32,
}

pub(crate) struct Ranking<T> {
    /// The best first; of equals, the earlier.
    best: Vec<Scored<T>>,
    capacity: usize,
    to_beat: f32,
}

impl<T> Ranking<T> {
    /// Keeps up to `capacity` whose scores are above `to_beat`.
    pub fn new(capacity: usize, to_beat: f32) -> Self {
        Self { best: Vec::with_capacity(capacity + 1), capacity, to_beat }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The score that an offer must exceed to be kept.
    pub fn to_beat(&self) -> f32 {
        self.to_beat
    }

    pub fn offer(&mut self, model: T, score: f32) {
        if score > self.to_beat {
            let place = self.best.partition_point(|known| known.score >= score);
            self.best.insert(place, Scored { model, score });
            self.best.truncate(self.capacity);
            if let Some(last) = self.best.get(self.capacity - 1) {
                self.to_beat = last.score;
            }
        }
    }

    /// The best first.
    pub fn best(&self) -> &[Scored<T>] {
        &self.best
    }
}
