//! `tiepoint homography`.

#[derive(clap::Args)]
pub struct Homography;

impl Homography {
    pub fn run(&self, _: &crate::Context) -> anyhow::Result<()> {
        anyhow::bail!("not built yet")
    }
}
