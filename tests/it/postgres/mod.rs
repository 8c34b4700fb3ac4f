//! The server: finding, starting and connecting to it, its clock, and leaving nothing behind.

mod cleanup;
mod clock;
mod confinement;
#[cfg(feature = "download")]
mod download;
mod edges;
mod migrations;
mod network;
mod own_server;
mod proxy;
mod supervisor;
mod tls;
