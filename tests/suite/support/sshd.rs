use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::{Process, free_port, shell, wait_until};

/// An OpenSSH server whose one account, `ferry`, can do nothing but SFTP. Its password is `open sesame`, and its key
/// is the file `key`, with the passphrase `let me in`. The account exists only for this server.
pub struct Sshd {
    process: Option<Process>,
    pub port: u16,
    home: TempDir,
}

impl Sshd {
    /// The account may only read.
    pub fn start() -> Self {
        Self::start_with("-R")
    }

    pub fn start_writable() -> Self {
        Self::start_with("")
    }

    fn start_with(options: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        let port = free_port();
        shell(
            home.path(),
            &format!(
                r#"for type in ed25519 ecdsa; do ssh-keygen -q -t $type -N '' -f host_$type; done
            ssh-keygen -q -t ed25519 -N 'let me in' -f key
            ssh-keygen -q -t ed25519 -N '' -f stranger
            echo "ferry:$(openssl passwd -6 'open sesame'):$(id -u):$(id -g)::$PWD:/bin/false" > passwd
            echo "sshd:*:65534:65534::/run/sshd:/bin/false" >> passwd
            echo "ferry:x:$(id -g):" > group
            [ "$(id -u)" != 0 ] || mkdir -p /run/sshd
            printf '%s\n' "ListenAddress 127.0.0.1:{port}" "HostKey $PWD/host_ed25519" "HostKey $PWD/host_ecdsa" "PidFile none" \
                "AuthorizedKeysFile $PWD/key.pub" "StrictModes no" "UsePAM no" "PermitRootLogin yes" \
                "Subsystem sftp internal-sftp" "ForceCommand internal-sftp {options}" > config"#
            ),
        );
        let mut sshd = Self { process: None, port, home };
        sshd.restart();
        sshd
    }

    /// Sessions outlive the listener, so they are ended too.
    pub fn restart(&mut self) {
        if let Some(old) = self.process.take() {
            shell(
                Path::new("/"),
                &format!(
                    "for child in $(cat /proc/{0}/task/{0}/children); do kill -9 -- -$child || true; done",
                    old.0.id()
                ),
            );
        }
        let mut command = Command::new("/usr/sbin/sshd");
        command.args(["-D", "-e", "-f"]).arg(self.path("config")).stderr(Stdio::null());
        command
            .env("LD_PRELOAD", "libnss_wrapper.so")
            .env("NSS_WRAPPER_PASSWD", self.path("passwd"))
            .env("NSS_WRAPPER_GROUP", self.path("group"));
        self.process = Some(Process::start(&mut command));
        wait_until("sshd", || TcpStream::connect(("127.0.0.1", self.port)).is_ok());
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn fingerprint(&self, key: &str) -> String {
        shell(self.home.path(), &format!("ssh-keygen -lf {key}.pub")).split(' ').nth(1).unwrap().to_owned()
    }
}
