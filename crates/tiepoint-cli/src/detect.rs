//! `tiepoint detect`.

#[derive(clap::Args)]
pub struct Detect;

impl Detect {
    pub fn run(&self, _: &crate::Context) -> anyhow::Result<()> {
        anyhow::bail!("not built yet")
    }
}
