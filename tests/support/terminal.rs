use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

/// Only so that a test which has gone wrong fails and does not hang.
const PATIENCE: Duration = Duration::from_secs(120);

/// A command whose three streams are a real terminal.
pub(crate) struct Terminal {
    child: Child,
    keyboard: File,
    output: Receiver<Vec<u8>>,
    screen: Vec<u8>,
    seen: usize,
}

impl Terminal {
    pub(crate) fn start(mut command: Command) -> Self {
        let controller = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&controller).and_then(|()| unlockpt(&controller)).unwrap();
        let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
        let device =
            File::from(rustix::fs::open(ptsname(&controller, []).unwrap(), flags, rustix::fs::Mode::empty()).unwrap());
        let copy = || device.try_clone().unwrap();
        let child = command.stdin(copy()).stdout(copy()).stderr(copy()).spawn().unwrap();
        let (keyboard, (sender, output)) = (File::from(controller), channel());
        let mut screen = keyboard.try_clone().unwrap();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(read @ 1..) = screen.read(&mut buffer) {
                sender.send(buffer[..read].to_vec()).ok();
            }
        });
        Self { child, keyboard, output, screen: Vec::new(), seen: 0 }
    }

    /// Waits for `prompt`, then types a line.
    #[track_caller]
    pub(crate) fn answer(&mut self, prompt: &str, line: &str) -> &mut Self {
        while !String::from_utf8_lossy(&self.screen[self.seen..]).contains(prompt) {
            let more = self.output.recv_timeout(PATIENCE);
            self.screen.extend(
                more.unwrap_or_else(|_| panic!("no {prompt:?} in:\n{}", String::from_utf8_lossy(&self.screen))),
            );
        }
        self.seen = self.screen.len();
        writeln!(self.keyboard, "{line}").unwrap();
        self
    }

    /// The exit code, and all that the screen showed.
    pub(crate) fn finish(&mut self) -> (i32, String) {
        while let Ok(more) = self.output.recv_timeout(PATIENCE) {
            self.screen.extend(more);
        }
        (self.child.wait().unwrap().code().unwrap_or(-1), String::from_utf8_lossy(&self.screen).replace("\r\n", "\n"))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
