use super::*;
#[derive(clap::Args)]
pub struct Args {}
pub fn run(_: &Args, _: bool) -> Result<Exit> {
    todo!()
}
