//! A stand-in for systemd-logind on a private system bus. It keeps locks and announces; it ends
//! nothing.

use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use tokio::runtime::Runtime;
use zbus::message::Header;
use zbus::{Connection, connection, interface};

use crate::daemons::{locked, write};
use crate::sandbox::HOME;
use crate::{Bed, logind_conf, uptime};

pub(crate) const BUS_ADDRESS: &str = "unix:path=/run/dbus/system_bus_socket";
const PATH: &str = "/org/freedesktop/login1";
const BUS_CONFIG: &str = r#"<busconfig>
  <listen>ADDRESS</listen>
  <auth>EXTERNAL</auth>
  <policy context="default">
    <allow user="*"/> <allow own="*"/> <allow send_destination="*"/> <allow receive_sender="*"/>
  </policy>
</busconfig>
"#;

/// An inhibitor lock. Times are [`uptime`] seconds.
#[derive(Clone, Debug)]
pub struct Lock {
    pub what: String,
    pub who: String,
    pub why: String,
    pub mode: String,
    pub pid: u32,
    pub taken: f64,
    pub released: Option<f64>,
}

struct State {
    delay_max: Duration,
    shutting_down: bool,
    locks: Vec<Lock>,
}

type Shared = Arc<Mutex<State>>;

#[derive(Debug, zbus::DBusError)]
#[zbus(prefix = "org.freedesktop.login1")]
enum Refusal {
    #[zbus(error)]
    ZBus(zbus::Error),
    OperationInProgress(String),
}

struct LoginManager(Shared);

#[interface(name = "org.freedesktop.login1.Manager")]
impl LoginManager {
    async fn inhibit(
        &self,
        what: String,
        who: String,
        why: String,
        mode: String,
        #[zbus(header)] header: Header<'_>,
        #[zbus(connection)] bus: &Connection,
    ) -> Result<zbus::OwnedFd, Refusal> {
        let pid = process_of_sender(bus, &header).await?;
        let mut state = locked(&self.0);
        if state.shutting_down && what.split(':').any(|operation| operation == "shutdown") {
            let message = "The operation inhibition has been requested for is already running";
            return Err(Refusal::OperationInProgress(message.to_owned()));
        }
        let (mut ours, theirs) = io::pipe().map_err(zbus::Error::from)?;
        let (index, shared) = (state.locks.len(), self.0.clone());
        state.locks.push(Lock {
            what,
            who,
            why,
            mode,
            pid,
            taken: uptime(),
            released: None,
        });
        thread::spawn(move || {
            // Returns once the holder has closed every copy of its end.
            let _ = ours.read_to_end(&mut Vec::new());
            locked(&shared).locks[index].released = Some(uptime());
        });
        Ok(OwnedFd::from(theirs).into())
    }

    fn list_inhibitors(&self) -> Vec<(String, String, String, String, u32, u32)> {
        held(&self.0)
            .into_iter()
            .map(|lock| (lock.what, lock.who, lock.why, lock.mode, 0, lock.pid))
            .collect()
    }

    async fn power_off(
        &self,
        _interactive: bool,
        #[zbus(connection)] bus: &Connection,
    ) -> Result<(), Refusal> {
        Ok(announce(bus, &self.0, true).await?)
    }

    async fn reboot(
        &self,
        _interactive: bool,
        #[zbus(connection)] bus: &Connection,
    ) -> Result<(), Refusal> {
        Ok(announce(bus, &self.0, true).await?)
    }

    async fn cancel_scheduled_shutdown(
        &self,
        #[zbus(connection)] bus: &Connection,
    ) -> Result<bool, Refusal> {
        let was_shutting_down = locked(&self.0).shutting_down;
        announce(bus, &self.0, false).await?;
        Ok(was_shutting_down)
    }

    // As in logind, this is declared constant although a reload changes it, and no signal tells of
    // that.
    #[zbus(property(emits_changed_signal = "const"), name = "InhibitDelayMaxUSec")]
    fn inhibit_delay_max_usec(&self) -> u64 {
        locked(&self.0)
            .delay_max
            .as_micros()
            .try_into()
            .unwrap_or(u64::MAX)
    }

    #[zbus(property(emits_changed_signal = "false"))]
    fn preparing_for_shutdown(&self) -> bool {
        locked(&self.0).shutting_down
    }
}

struct UnitManager(Shared);

#[interface(name = "org.freedesktop.systemd1.Manager")]
impl UnitManager {
    fn kill_unit(&self, unit: &str, _whom: &str, signal: i32) -> zbus::fdo::Result<()> {
        if (unit, signal) != ("systemd-logind.service", 1) {
            return Err(zbus::fdo::Error::NotSupported(
                "the testbed only passes SIGHUP to logind".to_owned(),
            ));
        }
        locked(&self.0).delay_max = logind_conf::delay_max(&logind_conf::FOLDERS);
        Ok(())
    }
}

async fn process_of_sender(bus: &Connection, header: &Header<'_>) -> zbus::Result<u32> {
    let (name, sender) = (
        Some("org.freedesktop.DBus"),
        header.sender().map(ToString::to_string).unwrap_or_default(),
    );
    let reply = bus
        .call_method(
            name,
            "/org/freedesktop/DBus",
            name,
            "GetConnectionUnixProcessID",
            &sender,
        )
        .await?;
    reply.body().deserialize()
}

async fn announce(bus: &Connection, state: &Shared, shutting_down: bool) -> zbus::Result<()> {
    locked(state).shutting_down = shutting_down;
    bus.emit_signal(
        None::<&str>,
        PATH,
        "org.freedesktop.login1.Manager",
        "PrepareForShutdown",
        &shutting_down,
    )
    .await
}

fn held(state: &Shared) -> Vec<Lock> {
    locked(state)
        .locks
        .iter()
        .filter(|lock| lock.released.is_none())
        .cloned()
        .collect()
}

async fn serve(state: &Shared) -> zbus::Result<Connection> {
    connection::Builder::address(BUS_ADDRESS)
        .serve_at(PATH, LoginManager(state.clone()))
        .serve_at("/org/freedesktop/systemd1", UnitManager(state.clone()))
        .name("org.freedesktop.login1")
        .name("org.freedesktop.systemd1")
        .build()
        .await
}

/// The test's side of logind.
pub struct Logind {
    bus: Mutex<Connection>,
    state: Shared,
    runtime: Runtime,
}

impl Logind {
    fn start() -> zbus::Result<Self> {
        let delay_max = logind_conf::delay_max(&logind_conf::FOLDERS);
        let state = Arc::new(Mutex::new(State {
            delay_max,
            shutting_down: false,
            locks: Vec::new(),
        }));
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()?;
        Ok(Self {
            bus: Mutex::new(runtime.block_on(serve(&state))?),
            state,
            runtime,
        })
    }

    /// Sends `PrepareForShutdown(true)`, and returns the [`uptime`] just before.
    pub fn announce_shutdown(&self) -> f64 {
        self.signal(true)
    }

    /// Sends `PrepareForShutdown(false)`, and returns the [`uptime`] just before.
    pub fn cancel_shutdown(&self) -> f64 {
        self.signal(false)
    }

    fn signal(&self, shutting_down: bool) -> f64 {
        let now = uptime();
        self.runtime
            .block_on(announce(&locked(&self.bus), &self.state, shutting_down))
            .expect("cannot signal on the bus");
        now
    }

    /// The locks held now.
    pub fn locks(&self) -> Vec<Lock> {
        held(&self.state)
    }

    /// `InhibitDelayMaxSec` as last loaded. The stand-in reports it, and leaves judging by it to
    /// the test.
    pub fn delay_max(&self) -> Duration {
        locked(&self.state).delay_max
    }
}

impl Bed {
    pub(crate) fn start_logind(&self) {
        for (name, text) in &self.options.logind_drop_ins {
            write(&Path::new("/etc/systemd/logind.conf.d").join(name), text);
        }
        std::fs::create_dir("/run/dbus").expect("cannot make the folder of the bus");
        write(
            &self.path("bus.conf"),
            BUS_CONFIG.replace("ADDRESS", BUS_ADDRESS),
        );
        self.start_bus();
        self.logind
            .get_or_init(|| Logind::start().expect("cannot start the stand-in logind"));
    }

    fn start_bus(&self) {
        self.daemons.start(
            "dbus-daemon",
            &[format!("--config-file={HOME}/bus.conf"), "--nofork".into()],
        );
        let socket = BUS_ADDRESS.trim_start_matches("unix:path=");
        self.wait_until("the system bus", || UnixStream::connect(socket).is_ok());
    }

    /// Kills the system bus and starts another. logind joins it with its locks.
    pub fn restart_bus(&self) {
        self.daemons.kill("dbus-daemon");
        self.start_bus();
        let Logind {
            bus,
            state,
            runtime,
        } = self.logind();
        runtime.block_on(async {
            let joined = serve(state).await.expect("cannot join the new bus");
            *locked(bus) = joined;
        });
    }

    /// Has logind leave the bus and come back. Like the real one, it keeps its locks, forgets a
    /// shutdown, and tells nobody.
    pub fn restart_logind(&self) {
        let Logind {
            bus,
            state,
            runtime,
        } = self.logind();
        let old = locked(bus).clone();
        runtime.block_on(async {
            for name in ["org.freedesktop.login1", "org.freedesktop.systemd1"] {
                old.release_name(name).await.expect("cannot leave the bus");
            }
            locked(state).shutting_down = false;
            let joined = serve(state).await.expect("cannot join the bus");
            *locked(bus) = joined;
        });
    }

    #[track_caller]
    pub fn logind(&self) -> &Logind {
        self.logind
            .get()
            .expect("logind comes with `Options::node`")
    }

    /// Waits until `who`, such as `kubelet`, holds a lock.
    #[track_caller]
    pub fn wait_for_lock(&self, who: &str) -> Lock {
        self.wait_for(&format!("a lock of {who}"), || {
            self.logind()
                .locks()
                .into_iter()
                .find(|lock| lock.who == who)
        })
    }

    /// Waits until nobody holds a delay lock, which is when a real machine would go down.
    #[track_caller]
    pub fn wait_for_release(&self) {
        self.wait_until("the delay locks to go", || {
            self.logind()
                .locks()
                .iter()
                .all(|lock| lock.mode != "delay")
        });
    }

    /// Waits for someone to hold a lock, announces a shutdown and waits for every delay lock to go.
    /// Returns the [`uptime`] of the announcement.
    #[track_caller]
    pub fn shut_down(&self) -> f64 {
        self.wait_until("someone to take a lock", || {
            !self.logind().locks().is_empty()
        });
        let announced = self.logind().announce_shutdown();
        self.wait_for_release();
        announced
    }
}
