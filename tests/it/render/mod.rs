//! What is drawn from a finished run: the step view and the exports.

mod exports;
mod step_view;
