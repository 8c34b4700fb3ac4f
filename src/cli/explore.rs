use super::*;
#[derive(clap::Args)]
pub struct Args {}
pub fn run(_: &Args, _: &crate::postgres::Target, _: &Output) -> Result<Exit> {
    todo!()
}
