//! `tiepoint fundamental`.

#[derive(clap::Args)]
pub struct Fundamental;

impl Fundamental {
    pub fn run(&self, _: &crate::Context) -> anyhow::Result<()> {
        anyhow::bail!("not built yet")
    }
}
