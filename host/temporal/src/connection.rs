//! Connecting to the cluster, and putting what goes wrong into words.

use std::io::ErrorKind;
use std::time::Duration;

use greentic_document::Problem;
use greentic_policy::{ExposeSecret, SecretResolver};
use greentic_runtime::Host;
use temporalio_client::errors::ClientConnectError;
use temporalio_client::tonic::{Code, IntoRequest, Status};
use temporalio_client::{Client, ClientOptions, ClientTlsOptions, ConnectionOptions, TlsOptions};
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeNamespaceRequest;
use url::Url;

use crate::{Certificates, Settings};

const TIME_TO_ANSWER: Duration = Duration::from_secs(5);

pub enum Fault {
    /// It may pass by itself.
    OutOfReach(Problem),
    /// The operator must change something.
    Refused(Problem),
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        let (Fault::OutOfReach(problem) | Fault::Refused(problem)) = fault;
        problem
    }
}

pub(crate) struct Cluster {
    pub(crate) settings: Settings,
    pub(crate) host: Host,
    target: Url,
}

impl Cluster {
    pub(crate) fn new(settings: Settings, host: Host) -> Result<Self, Problem> {
        Ok(Self { target: settings.target()?, settings, host })
    }

    /// Also checks that the namespace is there, and open to us.
    pub(crate) async fn connect(&self) -> Result<Client, Fault> {
        let options = ConnectionOptions::new(self.target.clone())
            .maybe_tls_options((self.target.scheme() == "https").then(|| tls(&self.settings.certificates)))
            .maybe_api_key(self.api_key().await.map_err(Fault::Refused)?)
            .connect_timeout(TIME_TO_ANSWER)
            // With balancing, the SDK connects in the background and does not say why that failed.
            .dns_load_balancing(None)
            .build();
        let namespace = self.settings.namespace.clone();
        self.in_time(async {
            let connecting = Client::connect(options, ClientOptions::new(namespace.clone()).build());
            let client = connecting.await.map_err(|error| self.fault_in_connecting(error))?;
            let request = DescribeNamespaceRequest { namespace, ..Default::default() }.into_request();
            let mut service = client.connection().workflow_service();
            service.describe_namespace(request).await.map_err(|status| self.fault_of(&status))?;
            Ok(client)
        })
        .await
    }

    /// It is read each time, so that a new key needs no restart.
    pub(crate) async fn api_key(&self) -> Result<Option<String>, Problem> {
        let Some(source) = &self.settings.api_key else { return Ok(None) };
        let named = |Problem { message, fix }| Problem { message: format!("--temporal-api-key: {message}"), fix };
        let key = self.host.secrets().resolve(source).await.map_err(named)?;
        match key.expose_secret().trim() {
            key if key.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(Some(key.to_owned())),
            _ => Err(named(Problem::new("the key holds a character that no header can"))),
        }
    }

    /// The SDK would try again for longer than a client should wait.
    pub(crate) async fn in_time<T>(&self, request: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        tokio::time::timeout(TIME_TO_ANSWER, request)
            .await
            .unwrap_or_else(|_| Err(self.out_of_reach("it does not answer")))
    }

    pub(crate) fn fault_of(&self, status: &Status) -> Fault {
        let check_access = "check --temporal-namespace, and --temporal-api-key or --temporal-cert";
        let check_address =
            "check that the address is its gRPC frontend, usually on port 7233, and whether that uses TLS";
        // The gRPC library takes a proxy's error page for a damaged message, and gives the page's status only in its text.
        let of_proxy = status.message().split_once("response with status: ").map(|(_, http)| http);
        match (status.code(), of_proxy) {
            (_, Some(http)) if http.starts_with("40") => {
                self.refused(format_args!("a proxy answers {http}"), check_access)
            }
            (_, Some(http)) => self.out_of_reach(format_args!("a proxy answers {http}")),
            (Code::Unauthenticated | Code::PermissionDenied, _) => self.refused(status.message(), check_access),
            (Code::NotFound, _) => {
                self.refused(status.message(), "create the namespace, or name another with --temporal-namespace")
            }
            (Code::Unimplemented, _) => self.refused(status.message(), check_address),
            // The wrong port looks like this, and so does a connection that breaks.
            (Code::Internal | Code::Unknown, _) => {
                Fault::OutOfReach(Problem::from(self.out_of_reach(status.message())).fix(check_address))
            }
            _ => self.out_of_reach(status.message()),
        }
    }

    pub(crate) fn out_of_reach(&self, cause: impl std::fmt::Display) -> Fault {
        Fault::OutOfReach(Problem::new(format!("cannot reach Temporal at {}: {cause}", self.address())))
    }

    fn refused(&self, cause: impl std::fmt::Display, fix: &str) -> Fault {
        Fault::Refused(Problem::new(format!("cannot use Temporal at {}: {cause}", self.address())).fix(fix))
    }

    fn fault_in_connecting(&self, error: ClientConnectError) -> Fault {
        if let ClientConnectError::SystemInfoCallError(status) = &error {
            return self.fault_of(status);
        }
        let error = anyhow::Error::from(error);
        // TLS reports its faults as invalid data, and a certificate that cannot be read involves no I/O at all.
        let mut kinds = error.chain().filter_map(|cause| cause.downcast_ref().map(std::io::Error::kind));
        match kinds.next_back() {
            Some(ErrorKind::InvalidData) | None => self.refused(
                error.root_cause(),
                "check --temporal-ca, --temporal-cert and --temporal-key, or write http:// for a cluster that has no TLS",
            ),
            Some(_) => self.out_of_reach(error.root_cause()),
        }
    }

    fn address(&self) -> &str {
        self.target.as_str().trim_end_matches('/')
    }
}

fn tls(Certificates { authority, own }: &Certificates) -> TlsOptions {
    let own = own.as_ref().map(|(certificate, key)| {
        ClientTlsOptions::builder()
            .client_cert(certificate.clone())
            .client_private_key(key.expose_secret().as_bytes().to_vec())
            .build()
    });
    TlsOptions::builder().maybe_server_root_ca_cert(authority.clone()).maybe_client_tls_options(own).build()
}
