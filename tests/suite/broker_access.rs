//! Client certificates, and accounts that may only write.

use lapin::types::FieldTable;

use crate::support::binferry::{Binferry, fixture};
use crate::support::rabbit::Rabbit;
use crate::support::{make_certificates, shell};

fn replaying() -> Binferry {
    Binferry::on(fixture("values-people")).with_all("REPLAY=1; RETRY_TIMEOUT=2")
}

#[test]
fn a_certificate_from_a_private_authority_logs_in() {
    let rabbit = Rabbit::with_plugins(
        "ssl_options.cacertfile = $HOME/ca.pem\nssl_options.verify = verify_peer\nssl_options.fail_if_no_peer_cert = true\n\
         auth_mechanisms.1 = EXTERNAL\nauth_mechanisms.2 = PLAIN\nssl_cert_login_from = common_name",
    );
    let trusting = replaying().with("PRODUCER_CA_FILE", rabbit.ca());
    let folder = rabbit.folder().display();
    make_certificates(&trusting.path(""));
    shell(
        &trusting.path(""),
        &format!(
            "mv client.pem stranger.pem; mv client.key stranger.key; cp {folder}/client.* .
             openssl rsa -in client.key -traditional -aes256 -passout pass:hunter2 -out locked.key
             cat client.key client.pem | sed 's/$/\\r/' > both.pem"
        ),
    );
    let certificate = "PRODUCER_CERT_FILE=client.pem; PRODUCER_KEY_FILE=client.key";
    for (scheme, port, name) in
        [("amqps", rabbit.tls_port, "queue"), ("rabbitmq-stream+tls", rabbit.stream_tls_port, "stream")]
    {
        let to = |address: &str| {
            trusting.with("PRODUCER_HOST", format!("{scheme}://{address}:{port}")).with("PRODUCER_QUEUE_NAME", name)
        };
        let mut binferry = to("localhost");
        if name == "stream" && rabbit.control("version").starts_with("3.10.") {
            binferry.with_all(certificate).once().fails(75, &["login by certificate", "Upgrade RabbitMQ"]);
            binferry = to("admin:s3cret@localhost");
        }
        binferry.with_all(certificate).once().ok();
        binferry.with("PRODUCER_CERT_FILE", "both.pem").once().ok();
        let locked = binferry.with_all("PRODUCER_CERT_FILE=client.pem; PRODUCER_KEY_FILE=locked.key");
        locked.with("PRODUCER_KEY_PASSWORD", "hunter2").once().ok();
        to("admin:s3cret@localhost").with_all(certificate).once().ok();
        assert_eq!(if name == "queue" { rabbit.take(name) } else { rabbit.read_stream(name) }.len(), 4 * 7);

        // With a user in the URL, the certificate is not the login.
        to("admin:wrong@localhost").with_all(certificate).once().fails(2, &["the password"]);
        to("127.0.0.1").with_all(certificate).once().fails(2, &["not trusted"]);
        binferry.with_all(certificate).with("PRODUCER_CA_FILE", "").once().fails(2, &["not trusted"]);
        binferry.once().fails(2, &["wants a client certificate", "PRODUCER_CERT_FILE"]);
        let stranger = binferry.with_all("PRODUCER_CERT_FILE=stranger.pem; PRODUCER_KEY_FILE=stranger.key");
        stranger.once().fails(2, &["wants a client certificate"]);
        stranger.with("PRODUCER_KEY_FILE", "client.key").once().fails(2, &["not that of the first certificate"]);
        locked.once().fails(2, &["PRODUCER_KEY_PASSWORD"]);
    }
    for url in [rabbit.url(), rabbit.stream_url()] {
        trusting.with("PRODUCER_HOST", url).with_all(certificate).once().fails(2, &["PRODUCER_CERT_FILE needs"]);
    }
}

#[test]
fn an_account_that_may_only_write_delivers_to_what_exists() {
    let rabbit = Rabbit::with_plugins("");
    rabbit.control("add_user writer pw");
    rabbit.control("set_permissions writer ^$ ^(amq\\.default|stream)$ ^$");
    let as_writer = |url: String| {
        let url = url.replace("admin:s3cret", "writer:pw");
        Binferry::on(fixture("values-people")).with("RETRY_TIMEOUT", "2").with("PRODUCER_HOST", url)
    };

    let binferry = as_writer(rabbit.url());
    binferry.once().fails(2, &["RABBITMQ_DECLARE=false"]);
    let binferry = binferry.with("RABBITMQ_DECLARE", "false");
    binferry.once().fails(75, &["no such queue"]);
    rabbit.declare("dumont", true, FieldTable::default());
    binferry.once().ok();
    assert_eq!(rabbit.take("dumont").len(), 7);

    let binferry = as_writer(rabbit.stream_url()).with("PRODUCER_QUEUE_NAME", "stream");
    binferry.once().fails(2, &["permission to create", "RABBITMQ_DECLARE=false"]);
    binferry.with("PRODUCER_HOST", rabbit.stream_url()).run(["check"]).ok();
    for _ in 0..2 {
        binferry.with("RABBITMQ_DECLARE", "false").once().ok().never_says(&["WARN"]);
    }
    assert_eq!(rabbit.read_stream("stream").len(), 7);
}
