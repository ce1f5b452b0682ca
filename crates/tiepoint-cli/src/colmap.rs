//! `tiepoint colmap`.

#[derive(clap::Args)]
pub struct Colmap;

impl Colmap {
    pub fn run(&self, _: &crate::Context) -> anyhow::Result<()> {
        anyhow::bail!("not built yet")
    }
}
