//! A throwaway S3 service with a bucket `logs`.

use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::binferry::Binferry;
use super::{Process, free_port, output_of, wait_until};

pub struct Seaweed {
    _process: Process,
    pub port: u16,
    _home: TempDir,
}

impl Seaweed {
    pub fn start() -> Self {
        let installed = std::env::var("TEST_SEAWEEDFS").expect("SeaweedFS is missing; scripts/test installs it");
        let home = tempfile::tempdir().unwrap();
        let (folder, port) = (home.path().display(), free_port());
        let parts = [
            "master.port",
            "master.port.grpc",
            "volume.port",
            "volume.port.grpc",
            "filer.port",
            "filer.port.grpc",
            "s3.port.grpc",
        ];
        let options = format!(
            "server -s3 -dir={folder} -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none \
             -master.volumeSizeLimitMB=64 -volume.max=100 -s3.port.iceberg=0 -filer.localSocket={folder}/filer.sock \
             -s3.localSocket={folder}/s3.sock -s3.port={port}"
        );
        let mut command = Command::new(format!("{installed}/bin/weed"));
        command.args(options.split(' ')).args(parts.map(|part| format!("-{part}={}", free_port())));
        command.env("AWS_ACCESS_KEY_ID", "testkey").env("AWS_SECRET_ACCESS_KEY", "testsecret").current_dir(home.path());
        let seaweed =
            Self { _process: Process::start(command.stdout(Stdio::null()).stderr(Stdio::null())), port, _home: home };
        let puts = |path: &str| seaweed.request(path).args(["-X", "PUT"]).output().unwrap().status.success();
        wait_until("the bucket", || puts(""));
        seaweed
    }

    /// A signed request for a key, or for the bucket.
    fn request(&self, key: &str) -> Command {
        let mut curl = Command::new("curl");
        curl.args([
            "--fail",
            "--silent",
            "--noproxy",
            "*",
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
            "--user",
            "testkey:testsecret",
        ]);
        curl.args([
            "-H",
            "x-amz-content-sha256: UNSIGNED-PAYLOAD",
            &format!("http://127.0.0.1:{}/logs{key}", self.port),
        ]);
        curl
    }

    /// A key may have curl's ranges, as in `name.[001-100]`.
    pub fn put(&self, key: &str, file: &std::path::Path) {
        output_of(self.request(&format!("/{key}")).args([
            "-X",
            "PUT",
            "--data-binary",
            &format!("@{}", file.display()),
        ]));
    }

    /// One that goes to this port, which may be a proxy's.
    pub fn reach(binferry: &Binferry, port: u16) -> Binferry {
        binferry.with_all(&format!(
            "AWS_ENDPOINT_URL=http://127.0.0.1:{port}; AWS_ACCESS_KEY_ID=testkey; AWS_SECRET_ACCESS_KEY=testsecret; AWS_EC2_METADATA_DISABLED=true"
        ))
    }
}
