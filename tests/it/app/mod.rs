//! The terminal UI, and the challenges, playlists and lessons that it presents.

mod challenges;
mod command_line;
mod first_minute;
mod lessons;
mod manual;
mod presenting;
mod screen;
mod screen_real_workers;
mod screen_search;
mod screen_tasks;
