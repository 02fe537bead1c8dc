//! The gateway's own addresses, as the rules know them.

use url::Url;

use super::schema::ConfigFile;
use super::settings::Fixed;
use crate::policy::address::host_of;
use crate::policy::gateway_addresses::{GatewayAddresses, is_loopback};

/// As far as the configuration tells. A port 0 is known only once the gateway listens.
pub(super) fn configured(file: &ConfigFile, fixed: &Fixed) -> GatewayAddresses {
    let listeners = [fixed.listen, fixed.admin_listen];
    let urls = file.public_url.iter().chain(&file.admin_url).filter_map(|url| Url::parse(&url.0).ok());
    let names = listeners.iter().map(ToString::to_string).chain(file.allowed_hosts.iter().cloned());
    let names = names.chain(machine_names());
    let named = names.filter_map(|name| Url::parse(&format!("http://{name}")).ok());
    let hosts = named.chain(urls.clone()).map(|url| host_of(&url)).filter(|host| !is_loopback(host));
    let ports: Vec<_> = listeners.iter().map(|own| own.port()).filter(|port| *port != 0).collect();
    GatewayAddresses { loopback_ports: ports.clone(), ports, hosts: hosts.collect(), urls: urls.collect() }
}

/// Many machines resolve their own name to loopback.
fn machine_names() -> [String; 3] {
    let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let short = name.split('.').next().unwrap_or_default();
    [format!("{short}.local"), short.to_owned(), name]
}

pub(super) fn listening_on(known: &GatewayAddresses, ports: &[u16]) -> GatewayAddresses {
    let mut ports = [&known.ports, ports].concat();
    ports.sort_unstable();
    ports.dedup();
    GatewayAddresses { loopback_ports: ports.clone(), ports, ..known.clone() }
}

/// For an agent that has reached the gateway by this host and port, as through a tunnel or a container's port.
/// `None` if that tells nothing new.
pub(super) fn reached_by(
    known: &GatewayAddresses,
    host: &str,
    port: Option<u16>,
) -> Option<GatewayAddresses> {
    let port_or_usual = || port.map_or([80, 443], |port| [port; 2]);
    if is_loopback(host) {
        let [port, _] = port_or_usual();
        let more = || GatewayAddresses {
            loopback_ports: [&known.loopback_ports[..], &[port]].concat(),
            ..known.clone()
        };
        return (!known.knows(host, port)).then(more);
    }
    // The agent is on another machine, whose own ports are free.
    let mut seen = GatewayAddresses { loopback_ports: Vec::new(), ..known.clone() };
    seen.hosts.push(host.to_owned());
    if !port_or_usual().iter().any(|port| seen.knows(host, *port)) {
        seen.urls.extend(
            port_or_usual().iter().filter_map(|port| Url::parse(&format!("http://{host}:{port}")).ok()),
        );
    }
    Some(seen)
}
