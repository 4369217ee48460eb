//! Ports for programs that bind them long after they are chosen.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

use anyhow::{Context, Result};

/// Below those that the system hands out, so that no connection takes one in the meantime.
const PORTS: Range<u16> = 20_000..32_000;

/// A TCP port on loopback that no other call gives while this process lives, in any process.
pub fn free_port() -> Result<u16> {
    let candidates = std::iter::repeat_with(|| fastrand::u16(PORTS));
    candidates.take(1000).find(|&port| reserve(port)).context("found no free port")
}

/// Holds the UDP port of that number for good, which leaves the TCP port to its program.
fn reserve(port: u16) -> bool {
    let address = (Ipv4Addr::LOCALHOST, port);
    UdpSocket::bind(address).map(std::mem::forget).is_ok() && TcpListener::bind(address).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_that_was_given_is_not_given_again() {
        assert!(!reserve(free_port().unwrap()));
    }
}
