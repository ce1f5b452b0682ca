//! `tiepoint align`.

#[derive(clap::Args)]
pub struct Align;

impl Align {
    pub fn run(&self, _: &crate::Context) -> anyhow::Result<()> {
        anyhow::bail!("not built yet")
    }
}
