//! Names the cause when a local file cannot be read.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use crate::base::error::{Error, Remedy};

pub fn file_error(path: &Path, error: &io::Error) -> Error {
    let shown = path.display();
    match error.kind() {
        io::ErrorKind::NotFound => Error::usage(format!(
            "{shown} does not exist; give the folder in which the server writes its binlogs (see log_bin_basename)"
        )),
        io::ErrorKind::NotADirectory => {
            Error::usage(format!("{shown} is not a folder; give the folder that holds the binlogs"))
        }
        io::ErrorKind::PermissionDenied => {
            let uid = rustix::process::geteuid().as_raw();
            let gid = rustix::process::getegid().as_raw();
            let Some((owned, owner)) =
                path.ancestors().find_map(|path| Some((path.display(), fs::metadata(path).ok()?)))
            else {
                return Error::lasting(format!("permission denied on {shown} for uid {uid}"));
            };
            let group = owner.gid();
            let mode = owner.mode() & 0o777;
            let message = format!(
                "permission denied on {shown}: binferry runs as uid {uid}, gid {gid}, and {owned} belongs to uid {}, gid \
                 {group}, with mode {mode:04o}",
                owner.uid()
            );
            Error::lasting(message).with_remedy(join_group(group))
        }
        _ => Error::io(format_args!("read {shown}"), error),
    }
}

/// Run binferry in the group that owns the binlogs.
fn join_group(group: u32) -> Remedy {
    format!(
        "Give binferry that group (`group_add: [\"{group}\"]` in compose, `--group-add {group}` for docker run, \
         `usermod -aG {group} USER` on a host) and let the group read, or set BINLOG_SOURCE=server"
    )
    .into()
}
