//! The files that users write and keep: designs, scenarios, dumps and traces.

mod designs;
mod dumps;
mod files;
mod stored;
mod traces;
mod typed_values;
