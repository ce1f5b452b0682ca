//! The parts of two images that a transform brings together.

use crate::matrix::{Matrix, homogeneous, inverse, project};

/// The width and height of the first image and of the second.
pub(crate) type Sizes = [[usize; 2]; 2];

/// A convex polygon, which may be empty.
#[derive(Clone, Debug)]
pub(crate) struct Region {
    pub corners: Vec<[f64; 2]>,
}

impl Region {
    /// An image of this size, to the outer edges of its pixels.
    pub fn of_image(size: [usize; 2]) -> Self {
        Self::of_box([-0.5; 2], size.map(|length| length as f64 - 0.5))
    }

    pub fn of_box([left, top]: [f64; 2], [right, bottom]: [f64; 2]) -> Self {
        Self { corners: vec![[left, top], [right, top], [right, bottom], [left, bottom]] }
    }

    /// The part of the second image that shows the first.
    pub fn overlap(sizes: Sizes, matrix: &Matrix) -> Self {
        Self::of_image(sizes[1]).within(&inverse(matrix), sizes[0], 0.0)
    }

    /// The part of the first image that the second shows.
    pub fn overlap_in_first(sizes: Sizes, matrix: &Matrix) -> Self {
        Self::overlap(sizes, matrix).mapped(&inverse(matrix))
    }

    /// The part that `matrix` takes to an image of `size`, or to within `margin` pixels of it.
    ///
    /// A homography may do so on both sides of its horizon. The side with the larger part counts.
    pub fn within(&self, matrix: &Matrix, size: [usize; 2], margin: f64) -> Self {
        let [front, back] = [*matrix, -matrix].map(|signed| {
            let mut region = self.clone();
            for (axis, length) in size.into_iter().enumerate() {
                let last = length as f64 - 0.5 + margin;
                // For the mapped point (x, y, w), a ≤ x/w ≤ b is linear where w > 0.
                region =
                    region.where_positive(|point| (signed * homogeneous(point)).dot(&side(axis, 1.0, 0.5 + margin)));
                region = region.where_positive(|point| (signed * homogeneous(point)).dot(&side(axis, -1.0, last)));
            }
            region
        });
        if back.area() > front.area() { back } else { front }
    }

    /// Cuts off the part where a linear function is negative (Sutherland and Hodgman 1974).
    pub fn where_positive(&self, value_at: impl Fn([f64; 2]) -> f64) -> Self {
        let mut corners = Vec::with_capacity(self.corners.len() + 1);
        for [from, to] in self.sides() {
            let [here, there] = [from, to].map(&value_at);
            if here >= 0.0 {
                corners.push(from);
            }
            if here * there < 0.0 {
                let share = here / (here - there);
                corners.push([0, 1].map(|axis| from[axis] + share * (to[axis] - from[axis])));
            }
        }
        Self { corners }
    }

    fn sides(&self) -> impl Iterator<Item = [[f64; 2]; 2]> {
        (0..self.corners.len()).map(|index| [self.corners[index], self.corners[(index + 1) % self.corners.len()]])
    }

    /// Under a homography whose horizon it does not cross.
    pub fn mapped(&self, matrix: &Matrix) -> Self {
        Self { corners: self.corners.iter().map(|&corner| project(matrix, corner)).collect() }
    }

    pub fn area(&self) -> f64 {
        self.sides().map(|[[x, y], [u, v]]| x * v - y * u).sum::<f64>().abs() / 2.0
    }

    /// The side of a square of the same area.
    pub fn extent(&self) -> f64 {
        self.area().sqrt()
    }

    /// The least and the greatest coordinates.
    pub fn bounds(&self) -> [[f64; 2]; 2] {
        let along = |axis: usize| self.corners.iter().map(move |corner| corner[axis]);
        let least = [0, 1].map(|axis| along(axis).fold(f64::INFINITY, f64::min));
        let greatest = [0, 1].map(|axis| along(axis).fold(f64::NEG_INFINITY, f64::max));
        [least, greatest]
    }

    /// The least and the greatest x at this y. The first is the greater if it does not reach there.
    pub fn row(&self, y: f64) -> [f64; 2] {
        let mut ends = [f64::INFINITY, f64::NEG_INFINITY];
        for [from, to] in self.sides().filter(|[from, to]| (from[1] <= y) != (to[1] <= y)) {
            let x = from[0] + (y - from[1]) / (to[1] - from[1]) * (to[0] - from[0]);
            ends = [ends[0].min(x), ends[1].max(x)];
        }
        ends
    }

    /// That of its box.
    pub fn centre(&self) -> [f64; 2] {
        let [least, greatest] = self.bounds();
        [0, 1].map(|axis| (least[axis] + greatest[axis]) / 2.0)
    }

    /// Its corners and the middles of its sides, where a smooth error is at its worst.
    pub fn outposts(&self) -> impl Iterator<Item = [f64; 2]> {
        self.sides().flat_map(|[[x, y], [u, v]]| [[x, y], [(x + u) / 2.0, (y + v) / 2.0]])
    }

    /// How far apart two homographies put a point of this region, at most.
    pub fn largest_gap(&self, one: &Matrix, other: &Matrix) -> f64 {
        let gap = |point| distance(project(one, point), project(other, point));
        self.outposts().map(gap).fold(0.0, f64::max)
    }

    /// Whether [`Self::largest_gap`] is under `bound`. One point is most often enough to deny it.
    pub fn is_gap_under(&self, one: &Matrix, other: &Matrix, bound: f64) -> bool {
        !self.outposts().any(|point| distance(project(one, point), project(other, point)) >= bound)
    }
}

/// The line `sign · coordinate + offset · w`.
fn side(axis: usize, sign: f64, offset: f64) -> nalgebra::Vector3<f64> {
    let mut line = nalgebra::Vector3::new(0.0, 0.0, offset);
    line[axis] = sign;
    line
}

pub(crate) fn distance([x, y]: [f64; 2], [u, v]: [f64; 2]) -> f64 {
    ((x - u).powi(2) + (y - v).powi(2)).sqrt()
}
