use super::*;
pub fn live(_: &Cli, _: crate::postgres::Target) -> Result<Exit> {
    todo!()
}
pub fn replay(_: &Cli, _: Option<&std::path::Path>, _: crate::postgres::Target) -> Result<Exit> {
    todo!()
}
