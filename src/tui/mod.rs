#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ThemeName {
    Auto,
}
pub fn wants_colour() -> bool {
    true
}
