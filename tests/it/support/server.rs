//! A PostgreSQL that stands for the user's own: on loopback, with passwords and TLS.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid};
use tempfile::TempDir;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use super::{PG_BIN, Ran, eventually};

pub const PASSWORD: &str = "hunter2-s3cret";
pub const NOBODY: u32 = 65534;

/// A new cluster as a tar archive. `initdb` takes most of a second, so it runs once for all tests.
static CLUSTER: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let dir = server_folder();
    let flags = "--no-sync --username=postgres --locale=C --encoding=UTF8 --wal-segsize=2 data";
    let made = program("initdb", dir.path())
        .args(flags.split(' '))
        .output();
    Ran::from(made.unwrap()).exits(0);

    let packed = tar(dir.path()).args(["cf", "-", "data"]).output().unwrap();
    assert!(packed.status.success());
    packed.stdout
});

pub struct Server {
    pub port: u16,
    child: Child,
    dir: TempDir,
}

pub struct Session {
    client: Client,
    runtime: tokio::runtime::Runtime,
}

impl Server {
    /// With a role `ann` that may create schemas, and one `bob` that needs no password and may not.
    pub fn start(settings: &[&str]) -> Self {
        let dir = server_folder();
        let certified = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let rules = "local all all trust\nhostnossl all plain 127.0.0.1/32 trust\nhostssl all plain 127.0.0.1/32 reject\nhost all bob 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n";
        for (name, text) in [
            ("server.crt", certified.cert.pem()),
            ("server.key", certified.signing_key.serialize_pem()),
            ("hba", rules.into()),
        ] {
            fs::write(dir.path().join(name), text).unwrap();
            fs::set_permissions(dir.path().join(name), fs::Permissions::from_mode(0o600)).unwrap();
            give(&dir.path().join(name));
        }
        unpack_cluster(dir.path());

        let port = free_port();
        let server = Self {
            port,
            child: launch(dir.path(), port, settings),
            dir,
        };
        server.admin().sql(&format!("CREATE ROLE ann LOGIN PASSWORD '{PASSWORD}'; CREATE ROLE bob LOGIN; GRANT CREATE ON DATABASE postgres TO ann"));
        server
    }

    pub fn restart_as_standby(&mut self) {
        self.stop(Signal::SIGINT);
        fs::write(self.dir.path().join("data/standby.signal"), "").unwrap();
        self.child = launch(self.dir.path(), self.port, &[]);
        self.admin();
    }

    pub fn url(&self) -> String {
        format!("postgres://ann:{PASSWORD}@127.0.0.1:{}/postgres", self.port)
    }

    pub fn socket_folder(&self) -> &Path {
        self.dir.path()
    }

    pub fn certificate(&self) -> PathBuf {
        self.dir.path().join("server.crt")
    }

    pub fn admin(&self) -> Session {
        self.session("postgres")
    }

    pub fn admin_of(&self, database: &str) -> Session {
        self.session_in(database, "postgres")
    }

    /// PgBouncer in front of it, in this `pool_mode`.
    pub fn pooler(&self, mode: &str) -> Pooler {
        let (folder, port) = (self.dir.path(), free_port());
        let settings = format!(
            "[databases]\npostgres = host={0} port={1} user=ann\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = {mode}\n",
            folder.display(),
            self.port
        );
        fs::write(folder.join("pooler.ini"), settings).unwrap();

        let mut command = unprivileged(Command::new("pgbouncer"), folder);
        let child = command
            .arg("pooler.ini")
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        eventually("PgBouncer listens", || {
            std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
        });

        Pooler {
            url: format!("postgres://ann@127.0.0.1:{port}/postgres"),
            child,
        }
    }

    pub fn session(&self, role: &str) -> Session {
        self.session_in("postgres", role)
    }

    fn session_in(&self, database: &str, role: &str) -> Session {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        let mut config = tokio_postgres::Config::new();
        config
            .host_path(self.dir.path())
            .port(self.port)
            .user(role)
            .dbname(database);
        let mut connected = None;
        eventually("the server takes connections", || {
            connected = runtime.block_on(config.connect(NoTls)).ok();
            connected.is_some()
        });
        let (client, connection) = connected.unwrap();
        runtime.spawn(connection);
        Session { client, runtime }
    }

    pub fn scratch_schemas(&self) -> Vec<String> {
        self.admin()
            .sql("SELECT nspname FROM pg_namespace WHERE nspname LIKE 'leaselab%'")
    }

    fn stop(&mut self, signal: Signal) {
        _ = kill(Pid::from_raw(self.child.id() as i32), signal);
        _ = self.child.wait();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop(Signal::SIGQUIT);
    }
}

pub struct Pooler {
    pub url: String,
    child: Child,
}

impl Drop for Pooler {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Session {
    /// The first column of each row, or the server's message.
    pub fn try_sql(&self, sql: &str) -> Result<Vec<String>, String> {
        let messages = self.runtime.block_on(self.client.simple_query(sql));
        let messages = messages.map_err(|error| {
            error
                .as_db_error()
                .map_or_else(|| error.to_string(), |error| error.message().into())
        })?;
        let first = |message| {
            if let SimpleQueryMessage::Row(row) = message {
                Some(row.get(0).unwrap_or("null").to_owned())
            } else {
                None
            }
        };
        Ok(messages.into_iter().filter_map(first).collect())
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> Vec<String> {
        self.try_sql(sql).unwrap()
    }
}

fn server_folder() -> TempDir {
    let dir = tempfile::Builder::new()
        .prefix("server-")
        .tempdir_in("/tmp")
        .unwrap();
    give(dir.path());
    dir
}

fn tar(folder: &Path) -> Command {
    unprivileged(Command::new("tar"), folder)
}

fn unpack_cluster(folder: &Path) {
    let mut tar = tar(folder)
        .args(["xf", "-"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();

    tar.stdin.take().unwrap().write_all(&CLUSTER).unwrap();
    assert!(tar.wait().unwrap().success());
}

fn give(path: &Path) {
    if Uid::effective().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}

fn free_port() -> u16 {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

fn program(name: &str, folder: &Path) -> Command {
    unprivileged(Command::new(PG_BIN.join(name)), folder)
}

fn unprivileged(mut command: Command, folder: &Path) -> Command {
    command
        .current_dir(folder)
        .env("LC_ALL", "C")
        .stdin(Stdio::null());
    if Uid::effective().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn launch(folder: &Path, port: u16, settings: &[&str]) -> Child {
    let at = folder.display();
    let own = format!(
        "port={port} listen_addresses=127.0.0.1 unix_socket_directories={at} hba_file={at}/hba fsync=off ssl=on ssl_cert_file={at}/server.crt ssl_key_file={at}/server.key"
    );
    let settings = own
        .split(' ')
        .chain(settings.iter().copied())
        .map(|setting| format!("--{setting}"));
    program("postgres", folder)
        .args(["-D", "data"])
        .args(settings)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap()
}
