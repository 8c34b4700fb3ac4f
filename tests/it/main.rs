//! Tests that drive the real binary against a real PostgreSQL, grouped as `src/` is.
//! They are one crate, so that it links once.

mod app;
mod check;
mod engine;
mod explore;
mod format;
mod layers;
mod postgres;
mod render;
mod support;
