//! Whether a transform could be chance.
//!
//! A high correlation proves little: two ovals or two horizons have one. There are two tests, and either will do.
//!
//! - **Blocks agree.** A block counts if its own best shift is the transform's, and by as much as that tops its other
//!   shifts. So a block on an edge, which fits anywhere along it, counts for nothing.
//! - **One pose stands out.** A template has too few blocks, and a blurred image none that is sharp. The other poses
//!   of the same search then show what chance gives for these very images, and the best must lead them by far.

use nalgebra::Vector2;

use super::blocks::{Block, BlockMatch, CELLS_A_BLOCK};

/// A block agrees with a transform if its best match is within this many pixels of it.
pub(in crate::align) const AGREEMENT: f64 = 1.5;
/// Each pixel is in this many blocks, which thus count for that much less each.
pub(super) const LAPS: f64 = (CELLS_A_BLOCK * CELLS_A_BLOCK) as f64;
/// The pixels that make one independent sample of a field, by the width of its autocorrelation.
const PIXELS_A_SAMPLE: f64 = 4.0;
/// Copies correlate by 1, whose Fisher transform is infinite.
const GREATEST_CORRELATION: f64 = 0.99;

/// The margins that agreeing blocks must sum to, and what each block of the overlap adds to that. Between unrelated
/// images, the best pose of a search has about 1.2 in 60 blocks, and one search in a hundred has 3.
const LEAST_MARGIN: f64 = 5.0;
const LEAST_MARGIN_A_BLOCK: f64 = 0.02;
/// Those hold where wrong matches have margins of about this size, each weighted by itself.
const TYPICAL_MARGIN: f64 = 0.7;
/// No block counts for more than this, so that a few points which a transform fits at will are not enough.
const GREATEST_MARGIN: f64 = 1.5;
/// A pose is decisive with this many times that margin, or with this share of the blocks.
const DECISIVE_STRENGTH: f64 = 2.0;
const DECISIVE_SHARE: f64 = 0.6;

/// Below this correlation, a shared outline such as a round field of view leads all poses but its own turns.
const LEAST_LEADING_CORRELATION: f64 = 0.4;
/// Between unrelated images, the best pose of a search leads the next by an exponential amount, whose mean is under
/// 7% of its significance. A lead of this share is thus one in a thousand or less,
const LEAD_SHARE: f64 = 0.5;
/// and this one is as rare for the pose that leaves the images upright, as one pose in twenty is.
const UPRIGHT_LEAD_SHARE: f64 = 0.2;
/// Chance seldom gives this correlation, and then to many poses along one edge, so a smaller lead will do.
const CLOSE_CORRELATION: f64 = 0.7;
const CLOSE_LEAD_SHARE: f64 = 0.3;
/// Unrelated images reach this significance in one search of twenty.
const LEAST_SIGNIFICANCE: f64 = 5.0;
/// So many poses must follow the leaders, to show what chance gives.
const FEWEST_FOLLOWERS: usize = 2;
/// A different pose with this share of the best one's significance is nearly as good.
pub(super) const RIVAL_SHARE: f64 = 0.8;

/// What the blocks say for a transform. All are sums over the blocks, with each pixel counted once.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Evidence {
    pub blocks: f64,
    pub agreeing: f64,
    /// Of the agreeing blocks, in units of each one's spread.
    pub margin: f64,
    /// The margins of the blocks whose best match is elsewhere, and their squares.
    stray_margin: f64,
    stray_squares: f64,
    /// The correlation at the transform above its mean, and what it would be between copies.
    excess: f64,
    energy: f64,
    /// Of the correlation over all shifts.
    variance: f64,
    pixels: f64,
}

impl Evidence {
    /// Adds a block to which the transform gives the shift `expected`. Returns its best match if that agrees.
    #[inline(always)]
    pub fn add(&mut self, block: &Block, expected: Vector2<f64>) -> Option<BlockMatch> {
        self.blocks += 1.0 / LAPS;
        self.excess += block.excess_at(expected) / LAPS;
        self.energy += block.energy() / LAPS;
        self.variance += block.spread().powi(2) / LAPS;
        self.pixels += block.count() / LAPS;
        let (found, margin) = block.best_match()?;
        if (found.shift - expected).norm() > AGREEMENT {
            self.stray_margin += margin / LAPS;
            self.stray_squares += margin * margin / LAPS;
            return None;
        }
        self.agreeing += 1.0 / LAPS;
        self.margin += margin.min(GREATEST_MARGIN) / LAPS;
        Some(found)
    }

    /// Adds what other blocks say.
    pub fn include(&mut self, other: &Self) {
        self.blocks += other.blocks;
        self.agreeing += other.agreeing;
        self.margin += other.margin;
        self.stray_margin += other.stray_margin;
        self.stray_squares += other.stray_squares;
        self.excess += other.excess;
        self.energy += other.energy;
        self.variance += other.variance;
        self.pixels += other.pixels;
    }

    /// The correlation in standard deviations of that between independent fields (Fisher 1921).
    pub fn significance(&self) -> f64 {
        self.correlation().atanh() * (self.pixels / PIXELS_A_SAMPLE).sqrt()
    }

    pub fn correlation(&self) -> f64 {
        (self.excess / self.energy).clamp(0.0, GREATEST_CORRELATION)
    }

    /// For ranking poses. Long edges raise the significance, and lower the correlation in units of its own spread.
    pub fn score(&self) -> f64 {
        (self.significance() * self.excess.max(0.0) / self.variance.sqrt()).sqrt()
    }

    /// The margin over the one that is needed.
    pub fn strength(&self) -> f64 {
        // Wrong matches show what a margin is worth here. Among stars, any star gives a large one.
        let typical = (self.stray_squares + TYPICAL_MARGIN) / (self.stray_margin + 1.0);
        let worth = (typical / TYPICAL_MARGIN).max(1.0);
        self.margin / (worth * (LEAST_MARGIN + LEAST_MARGIN_A_BLOCK * self.blocks))
    }

    pub fn do_blocks_agree(&self) -> bool {
        self.strength() >= 1.0
    }

    /// Whether no other pose need be looked for. A wrong turn or scale can fit a part of the right scene, so it takes
    /// more unless `is_swept`, which says that the neighbouring ones were tried too.
    pub fn is_decisive(&self, is_swept: bool) -> bool {
        let is_whole = self.do_blocks_agree() && self.agreeing >= DECISIVE_SHARE * self.blocks;
        is_whole || (is_swept && self.strength() >= DECISIVE_STRENGTH)
    }
}

/// How many poses stand out, of some in the order of falling significance: none, or the best and those nearly as good.
///
/// `has_all_turns` says that they are the best of every turn, and `is_upright` that the first is not turned.
pub(super) fn count_leaders(poses: &[Evidence], has_all_turns: bool, is_upright: bool) -> usize {
    let Some(best) = poses.first() else { return 0 };
    let leaders = poses.iter().take_while(|each| each.significance() >= RIVAL_SHARE * best.significance()).count();
    let leads = |count: usize, share: f64| {
        poses.len() >= count + FEWEST_FOLLOWERS
            && poses[count - 1].significance() >= LEAST_SIGNIFICANCE.max((1.0 + share) * poses[count].significance())
    };
    let share = if best.correlation() >= CLOSE_CORRELATION { CLOSE_LEAD_SHARE } else { LEAD_SHARE };
    if best.correlation() >= LEAST_LEADING_CORRELATION && leads(leaders, share) {
        leaders
    } else {
        usize::from(has_all_turns && leads(1, if is_upright { UPRIGHT_LEAD_SHARE } else { LEAD_SHARE }))
    }
}
