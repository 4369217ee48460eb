//! The flags for logging in to a server and trusting it: one set for the output, one for the input.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use es_pipe::client::AwsService;
use es_pipe::{ConnectionOptions, Credentials};

use crate::units;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Connection to the output (or to the input, if the output is local)")]
pub(crate) struct ConnectionArgs {
    /// API key, encoded or as ID:KEY
    #[arg(short, long, value_name = "KEY", value_parser = NonEmptyStringValueParser::new())]
    #[arg(conflicts_with_all = ["username", "password"])]
    apikey: Option<String>,

    /// User to log in as
    #[arg(short, long, value_name = "USER", requires = "password")]
    username: Option<String>,

    /// That user's password
    #[arg(short, long, value_name = "PASSWORD", requires = "username", allow_hyphen_values = true)]
    password: Option<String>,

    /// Sign requests for Amazon OpenSearch Service: es for a domain, aoss for a serverless collection
    #[arg(long, value_name = "es|aoss", conflicts_with_all = ["apikey", "username"])]
    aws_sigv4: Option<AwsService>,

    /// Trust the CA in this PEM file, instead of the system's
    #[arg(long, value_name = "FILE")]
    ca_cert: Option<PathBuf>,

    /// Present the certificate in this PEM file
    #[arg(long, value_name = "FILE")]
    client_cert: Option<PathBuf>,

    /// That certificate's key, if it has a file of its own
    #[arg(long, value_name = "FILE", requires = "client_cert")]
    client_key: Option<PathBuf>,

    /// Accept any server certificate
    #[arg(short = 'k', long)]
    insecure: bool,

    /// Longest wait for a whole reply, on either side [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = timeout)]
    pub(crate) timeout: Option<Duration>,
}

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Connection to the input")]
pub(crate) struct InputConnectionArgs {
    /// --apikey, for the input
    #[arg(long, value_name = "KEY", value_parser = NonEmptyStringValueParser::new())]
    #[arg(conflicts_with_all = ["input_username", "input_password"])]
    input_apikey: Option<String>,

    /// --username, for the input
    #[arg(long, value_name = "USER", requires = "input_password")]
    input_username: Option<String>,

    /// --password, for the input
    #[arg(long, value_name = "PASSWORD", requires = "input_username", allow_hyphen_values = true)]
    input_password: Option<String>,

    /// --aws-sigv4, for the input
    #[arg(long, value_name = "es|aoss", conflicts_with_all = ["input_apikey", "input_username"])]
    input_aws_sigv4: Option<AwsService>,

    /// --ca-cert, for the input
    #[arg(long, value_name = "FILE")]
    input_ca_cert: Option<PathBuf>,

    /// --client-cert, for the input
    #[arg(long, value_name = "FILE")]
    input_client_cert: Option<PathBuf>,

    /// --client-key, for the input
    #[arg(long, value_name = "FILE", requires = "input_client_cert")]
    input_client_key: Option<PathBuf>,

    /// --insecure, for the input
    #[arg(long)]
    input_insecure: bool,
}

impl ConnectionArgs {
    /// The options for the output.
    pub(crate) fn options(&self) -> ConnectionOptions {
        self.apply(ConnectionOptions::default())
    }

    fn apply(&self, mut options: ConnectionOptions) -> ConnectionOptions {
        let basic = self.username.as_ref().zip(self.password.as_ref());
        let basic = basic.map(|(username, password)| Credentials::basic(username, password));
        if let Some(credentials) = self.apikey.as_ref().map(Credentials::api_key).or(basic) {
            options = options.with_credentials(credentials);
        }
        if let Some(aws_sigv4) = self.aws_sigv4 {
            options = options.with_aws_sigv4(aws_sigv4);
        }
        if let Some(file) = &self.ca_cert {
            options = options.with_ca_file(file);
        }
        if let Some(file) = &self.client_cert {
            options = options.with_client_certificate(file, self.client_key.clone());
        }
        if let Some(timeout) = self.timeout {
            options = options.with_timeout(timeout);
        }
        if self.insecure { options.with_insecure(true) } else { options }
    }
}

impl InputConnectionArgs {
    pub(crate) fn apply(&self, options: ConnectionOptions) -> ConnectionOptions {
        let own = ConnectionArgs {
            apikey: self.input_apikey.clone(),
            username: self.input_username.clone(),
            password: self.input_password.clone(),
            aws_sigv4: self.input_aws_sigv4,
            ca_cert: self.input_ca_cert.clone(),
            client_cert: self.input_client_cert.clone(),
            client_key: self.input_client_key.clone(),
            insecure: self.input_insecure,
            timeout: None,
        };
        own.apply(options)
    }
}

fn timeout(text: &str) -> Result<Duration, String> {
    let timeout = units::duration(text)?;
    if timeout.is_zero() {
        Err("write a duration above zero, such as 90s".into())
    } else {
        Ok(timeout)
    }
}
