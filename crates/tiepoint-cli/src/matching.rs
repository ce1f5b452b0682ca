//! `tiepoint match`.

#[derive(clap::Args)]
pub struct Match;

impl Match {
    pub fn run(&self, _: &crate::Context) -> anyhow::Result<()> {
        anyhow::bail!("not built yet")
    }
}
