//! Which host an address names. Grants, `[web] allow` and the request all use this, so they cannot disagree.

use std::fmt;

use url::Url;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// In lower case and ASCII, with an IP address in its usual form.
    name: String,
    port: u16,
    has_usual_port: bool,
}

impl Host {
    /// `None` unless the address is one of HTTP or HTTPS.
    pub fn of(address: &Url) -> Option<Self> {
        if !matches!(address.scheme(), "http" | "https") {
            return None;
        }
        Some(Self {
            name: address.host_str()?.trim_end_matches('.').to_owned(),
            port: address.port_or_known_default()?,
            has_usual_port: address.port().is_none(),
        })
    }

    /// Whether one grant covers both, as it does when a site moves from HTTP to HTTPS.
    pub fn is_same_site(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }

    /// Whether `entry`, which the user wrote as `HOST` or `HOST:PORT`, covers this host.
    pub fn is_named_by(&self, entry: &str) -> bool {
        let entry = entry.trim();
        let with_port = entry.rsplit_once(':').and_then(|(name, port)| Some((name, port.parse::<u16>().ok()?)));
        let name = with_port.map_or(entry, |(name, _)| name);
        url::Host::parse(name).is_ok_and(|host| host.to_string().trim_end_matches('.') == self.name)
            && with_port.is_none_or(|(_, port)| port == self.port)
    }
}

impl fmt::Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.has_usual_port {
            formatter.write_str(&self.name)
        } else {
            write!(formatter, "{}:{}", self.name, self.port)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(address: &str) -> Option<Host> {
        Host::of(&address.parse().ok()?)
    }

    #[test]
    fn an_address_names_the_host_that_is_dialled() {
        for address in [
            "http:a.test/?next=http://b.test/",
            "https://b.test@a.test/",
            "https://a.test\\@b.test/",
            " HTTPS://A.Test.:443#b.test",
            "http:/a.test",
        ] {
            assert_eq!(host(address).unwrap().to_string(), "a.test", "{address}");
        }
        assert_eq!(host("http://0x0b.1:81").unwrap().to_string(), "11.0.0.1:81");
        assert_eq!([host("ftp://a.test"), host("a.test")], [None, None]);
    }

    #[test]
    fn an_entry_names_a_host_or_one_of_its_ports() {
        let covers = |address, entry| host(address).unwrap().is_named_by(entry);
        assert!(covers("http://bücher.test", "Bücher.test:80") && covers("http://[2001:db8::1]:8", "[2001:db8:0::1]"));
        assert!(!covers("https://a.test", "a.test:80") && !covers("http://b.a.test", "a.test"));
    }
}
