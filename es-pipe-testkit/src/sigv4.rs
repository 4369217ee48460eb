//! AWS's Signature Version 4, worked out apart from the product's libraries.

use hmac::{Hmac, KeyInit, Mac};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sha2::{Digest, Sha256};

use crate::Request;

pub(crate) const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// What a signature covers. The path and the query are as they are sent.
pub(crate) struct Signed<'a> {
    pub(crate) method: &'a str,
    pub(crate) path: &'a str,
    pub(crate) query: &'a str,
    /// In the order of their names.
    pub(crate) headers: Vec<(&'a str, &'a str)>,
    pub(crate) body: &'a [u8],
    pub(crate) time: &'a str,
}

impl Signed<'_> {
    /// The value of `Authorization`.
    pub(crate) fn authorization(
        &self,
        (id, secret): (&str, &str),
        region: &str,
        service: &str,
    ) -> String {
        let encode = |text: &str| utf8_percent_encode(text, RESERVED).to_string();
        let path = match service {
            "s3" => self.path.to_owned(),
            _ => Vec::from_iter(self.path.split('/').map(encode)).join("/"),
        };
        // A `+` stays a plus here, so a client that sends one for a space does not pass.
        let recode = |text| encode(&percent_decode_str(text).decode_utf8_lossy());
        let pairs =
            self.query.split_terminator('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let mut pairs = Vec::from_iter(pairs.map(|(name, value)| [recode(name), recode(value)]));
        pairs.sort();
        let query = Vec::from_iter(pairs.iter().map(|pair| pair.join("="))).join("&");
        let headers =
            String::from_iter(self.headers.iter().map(|(name, value)| format!("{name}:{value}\n")));
        let names = Vec::from_iter(self.headers.iter().map(|(name, _)| *name)).join(";");
        let request = [self.method, &path, &query, &headers, &names, &sha256(self.body)].join("\n");

        let scope = format!("{}/{region}/{service}/aws4_request", &self.time[..8]);
        let text =
            format!("AWS4-HMAC-SHA256\n{}\n{scope}\n{}", self.time, sha256(request.as_bytes()));
        let signature = scope.split('/').chain([&*text]).fold(
            format!("AWS4{secret}").into_bytes(),
            |key, step| {
                let mac = Hmac::<Sha256>::new_from_slice(&key).expect("any length of key");
                mac.chain_update(step).finalize().into_bytes().to_vec()
            },
        );
        format!(
            "AWS4-HMAC-SHA256 Credential={id}/{scope}, SignedHeaders={names}, Signature={}",
            hex(&signature)
        )
    }
}

impl Request {
    /// Whether it bears the signature of this key id and secret, over its host, its time, any
    /// session's token, and its body as it was sent.
    pub fn is_signed_with(&self, key: (&str, &str), region: &str, service: &str) -> bool {
        let (Some(given), Some(time)) = (self.header("authorization"), self.header("x-amz-date"))
        else {
            return false;
        };
        let names = ["host", "x-amz-content-sha256", "x-amz-date", "x-amz-security-token"];
        let headers =
            names.into_iter().filter_map(|name| Some((name, self.header(name)?))).collect();
        let path = self.target.split('?').next().unwrap_or_default();
        let signed = Signed {
            method: &self.method,
            path,
            query: &self.query,
            headers,
            body: &self.wire_body,
            time,
        };
        self.header("x-amz-content-sha256") == Some(&sha256(&self.wire_body))
            && signed.authorization(key, region, service) == given
    }
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
