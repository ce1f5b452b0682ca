//! `tiepoint flow`.

#[derive(clap::Args)]
pub struct Flow;

impl Flow {
    pub fn run(&self, _: &crate::Context) -> anyhow::Result<()> {
        anyhow::bail!("not built yet")
    }
}
