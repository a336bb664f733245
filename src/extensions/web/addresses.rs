//! Which addresses `web_fetch` may connect to.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::{Result, ensure};

use crate::policy::Host;

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            // "This network", multicast and above, carrier-grade NAT, IETF assignments, and benchmarking.
            let is_special =
                matches!(address.octets(), [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]);
            !(is_special
                || address.is_private()
                || address.is_loopback()
                || address.is_link_local()
                || address.is_documentation())
        }
        IpAddr::V6(address) => match address.segments() {
            // A NAT64 address reaches the IPv4 address that it ends in.
            [0x64, 0xff9b, 0, 0, 0, 0, ..] => is_public(Ipv4Addr::from_bits(address.to_bits() as u32).into()),
            // Teredo and 6to4 can tunnel to a private address, and 2001:db8 is for documentation.
            [0x2001, 0 | 0xdb8, ..] | [0x2002, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

/// `resolved` are the host's addresses. `allowed` is `[web] allow`.
pub(super) fn require_allowed(host: &Host, resolved: &[SocketAddr], allowed: &[String]) -> Result<()> {
    let is_allowed = allowed.iter().any(|entry| host.is_named_by(entry));
    ensure!(
        is_allowed || resolved.iter().all(|address| is_public(address.ip())),
        "Refused: {host} is a private or local address. The user can add it to `[web] allow`."
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Opens no connection, and looks up no name.
    fn allows(url: &str, resolved: &[&str], allowed: &str) -> bool {
        let resolved: Vec<SocketAddr> =
            resolved.iter().map(|address| SocketAddr::new(address.parse().unwrap(), 80)).collect();
        require_allowed(&Host::of(&url.parse().unwrap()).unwrap(), &resolved, &[allowed.to_owned()]).is_ok()
    }

    #[test]
    fn only_public_addresses_pass() {
        let private = "0.0.0.0 10.1.2.3 127.0.0.2 169.254.1.1 172.31.0.1 192.168.0.1 100.64.0.1 198.18.0.1 224.0.0.1 \
            255.255.255.255 :: ::1 fe80::1 fd00::1 ff02::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: 2001::1";
        for address in private.split(' ') {
            assert!(!allows("http://a.test", &[address], ""), "{address}");
        }
        for address in ["11.0.0.1", "172.32.0.1", "100.128.0.1", "2a00::1", "::ffff:11.0.0.1", "64:ff9b::b00:1"] {
            assert!(allows("http://a.test", &[address], ""), "{address}");
        }
        assert!(!allows("http://a.test", &["11.0.0.1", "10.0.0.1"], ""), "one private answer is enough");
    }

    #[test]
    fn the_user_allows_a_host_or_one_of_its_ports() {
        let verdicts = ["Wiki.Test", "wiki.test:81", "wiki.test:80", "test"]
            .map(|entry| allows("http://wiki.test:81", &["10.0.0.1"], entry));
        assert_eq!(verdicts, [true, true, false, false]);
    }
}
