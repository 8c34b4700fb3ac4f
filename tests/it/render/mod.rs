//! What is drawn from a finished run: the step view and the exports.

mod exports;
mod sql_on_screen;
mod step_view;
