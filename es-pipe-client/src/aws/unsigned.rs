//! What stands for signing in a build without it.

use bytes::Bytes;
use es_pipe_core::{Error, Result};
use reqwest::header::HeaderMap;
use secrecy::SecretString;
use url::Url;

use super::AwsService;

pub(crate) enum Signing {}

impl Signing {
    pub(crate) fn new(_: AwsService) -> Result<Self> {
        Err(Error::usage("signing for AWS needs the aws feature, which this build lacks"))
    }

    pub(crate) fn secret(&self) -> Option<SecretString> {
        match *self {}
    }

    pub(crate) async fn headers(&self, _: reqwest::Method, _: &Url, _: Bytes) -> Result<HeaderMap> {
        match *self {}
    }
}
